"""DataFrames as tables. Cells that are not numbers mean what they would in a file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mfng.progress import quietly
from mfng.tables.table import Table, Value
from mfng.tables.text.cells import Grid, read_cells
from mfng.tables.text.numbers import MISSING


def as_texts(frame: pd.DataFrame) -> np.ndarray:
    return np.asarray(frame.astype("string").fillna("").to_numpy(object))


def from_texts(texts: np.ndarray, source: str, **details: Any) -> Table:
    grid = Grid.of(texts)
    return read_cells(grid, Table(grid.codes, source, **details))


def _as_read(categories: Sequence[Any]) -> list[Value] | None:
    """As a column of them is read, unless that loses one, such as NA, or 3.10 beside 3.1."""
    table = from_texts(np.array([[str(x)] for x in [*categories, ""]], object), "The categories")
    cells, words = table.cells[:-1, 0].astype(float).tolist(), table.words.get(0)
    if np.isnan(cells).any() or len(set(cells)) < len(cells):
        return None
    return [words[int(x)] for x in cells] if words else cells


def declared_values(categories: Sequence[Any]) -> list[Value]:
    with quietly():
        return _as_read(categories) or list(map(str, categories))


def declare(table: Table, column: int, categories: Sequence[Any]) -> None:
    """Categories that reading would lose are taken as they are written."""
    table.categories[column] = declared_values(categories)
    with quietly():
        if _as_read(categories) is not None or not (table.text or table.frame is not None):
            return
    if table.text:
        texts = table.text.texts[table.text.codes[:, column]].astype(object)
    else:
        texts = as_texts(table.frame.iloc[:, [column]])[:, 0]
    codes, words = pd.factorize(
        np.where(np.isin(texts, list(MISSING.difference(map(str, categories)))), None, texts)
    )
    table.cells = table.cells.astype(np.result_type(table.cells, np.float32))
    table.cells[:, column], table.words[column] = np.where(codes < 0, np.nan, codes), list(words)


def from_frame(frame: pd.DataFrame, source: str) -> Table:
    has_names = all(isinstance(name, str) for name in frame.columns)
    names = [name.strip() for name in frame.columns] if has_names else None
    if all(kind.kind in "biuf" for kind in frame.dtypes) or frame.empty:
        cells = frame.to_numpy(float, na_value=np.nan)
        if not (cells[:, [kind.kind in "iu" for kind in frame.dtypes]] >= 2**53).any():
            return Table(cells, source, names=names, frame=frame)
    table = from_texts(as_texts(frame), source, names=names, frame=frame)
    for column, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.CategoricalDtype):
            declare(table, column, kind.categories)
    return table
