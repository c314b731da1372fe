"""A model's answers, written in the user's own columns, order and spellings."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mfng.datasets.columns import Column, column_labels, file_order, respell
from mfng.datasets.rows import Rows
from mfng.datasets.table import Table, spell
from mfng.errors import UserError
from mfng.storage.tables import is_array, usual_separator, write_array, write_numbers, write_text

_BLOCK_ROWS = 2000


def to_values(column: Column, codes: np.ndarray) -> np.ndarray:
    """Numbers, or objects if the column holds words."""
    if column.kind == "real":
        return column.center + column.scale * codes.astype(float)
    return np.array(column.values, object if column.has_words else float)[codes.astype(int)]


def _to_text(column: Column, codes: np.ndarray, decimal: str = ".") -> list[str]:
    if column.kind == "real":
        places = 5 - math.floor(math.log10(column.scale))
        return [spell(x).replace(".", decimal) for x in to_values(column, codes).round(places)]
    texts = [
        text if isinstance(value, str) else text.replace(",", ".").replace(".", decimal)
        for value, text in zip(
            column.values, column.spellings or map(spell, column.values), strict=True
        )
    ]
    return [texts[code] for code in codes.astype(int)]


def refuse_words_in_array(path: Path, columns: list[Column]) -> None:
    for label, column in zip(column_labels(columns), columns, strict=True):
        if column.has_words and is_array(path):
            raise UserError(f"{path} cannot hold the text of column '{label}'. Write a .csv file.")


def write_samples(path: Path, columns: list[Column], codes: np.ndarray) -> None:
    order = file_order(columns)
    columns, codes = [columns[unit] for unit in order], codes[:, order]
    if is_array(path):
        write_array(path, np.column_stack(list(map(to_values, columns, codes.T))))
        return
    header = [column_labels(columns)] if any(column.name for column in columns) else []
    blocks = np.array_split(codes, len(codes) // _BLOCK_ROWS + 1)
    lines = (zip(*map(_to_text, columns, block.T), strict=True) for block in blocks)
    write_text(path, itertools.chain(header, *lines))


def _text_blocks(table: Table) -> Iterator[tuple[slice, np.ndarray]]:
    """Every cell of the source as text, a block of rows at a time."""
    whole = table.with_columns(np.arange(table.cells.shape[1]))

    def as_text(part: slice) -> np.ndarray:
        cells = whole.take(part)
        texts = (cells.view(np.uint8) if cells.dtype == bool else cells).astype(str)
        texts = np.where(
            np.strings.endswith(texts, ".0"), np.strings.rpartition(texts, ".")[0], texts
        )
        return np.where(texts == "nan", "", texts).astype(object)

    blocks = table.text.blocks() if table.text else map(as_text, whole.chunks())
    first = 0
    for block in blocks:
        yield slice(first, first + len(block)), block
        first += len(block)


def _as_in_this_table(rows: Rows) -> list[Column]:
    """The model's columns, coded and spelled as this table has them."""
    columns = []
    for column, values, position in zip(
        rows.columns, rows.codings, rows.table.columns, strict=True
    ):
        if rows.table.binarize:
            values = [0.0, float(rows.table.white)]
        own = rows.table.spellings.get(position, {})
        learned = column.spellings if values == column.values else []
        columns.append(replace(column, values=values, spellings=respell(values, own) or learned))
    return columns


def write_filled(
    path: Path, rows: Rows, fill: Callable[[slice], np.ndarray], transposed: bool
) -> None:
    """The source of ``rows``, with each empty cell taken from the codes that ``fill`` gives."""
    table, columns = rows.table, _as_in_this_table(rows)

    def complete(part: slice, block: np.ndarray, convert: Callable[..., Any]) -> np.ndarray:
        gaps, codes = np.isnan(table.take(part)), fill(part)
        for unit in np.flatnonzero(gaps.any(axis=0)):
            empty = gaps[:, unit]
            block[empty, table.columns[unit]] = convert(columns[unit], codes[empty, unit])
        return block

    if is_array(path):
        whole = table.with_columns(np.arange(table.cells.shape[1]))
        blocks = [complete(part, whole.take(part), to_values) for part in table.chunks()]
        numbers = np.vstack(blocks)[:, np.sort(table.columns) if table.text else slice(None)]
        write_array(path, numbers.T if transposed else numbers)
        return
    separator, decimal = usual_separator(path), "."
    if table.text:
        layout, suffix = table.text.layout, path.suffix.lower()
        is_alike = suffix == layout.path.suffix.lower() or (suffix, layout.separator) == (
            ".csv",
            ";",
        )
        separator, decimal = layout.separator if is_alike else separator, layout.decimal
    lines: Any = itertools.chain(
        [table.names] if table.names else [],
        itertools.chain.from_iterable(
            complete(part, block, lambda column, codes: _to_text(column, codes, decimal))
            for part, block in _text_blocks(table)
        ),
    )
    write_text(path, zip(*lines, strict=True) if transposed else lines, separator)


def write_features(path: Path, table: Table, features: np.ndarray, names: list[str]) -> None:
    """A text table's columns that the model does not use, such as identifiers, come first."""
    carried = [
        column
        for column in np.setdiff1d(np.arange(table.cells.shape[1]), table.columns)
        if table.text and not np.isnan(table.cells[:, column]).all()
    ]
    if is_array(path) or not carried:
        write_numbers(path, features, names)
        return
    header = [table.names[x] if table.names else str(x + 1) for x in carried] + names
    lines = (
        [*labels, *map(str, values)]
        for part, block in _text_blocks(table)
        for labels, values in zip(block[:, carried], features[part], strict=True)
    )
    write_text(path, itertools.chain([header], lines))
