"""Datasets from the user's own arrays and files."""

import json
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import pydantic
import scipy.sparse

from mfng.component import Count, Natural, Real
from mfng.datasets.mnist import MNIST
from mfng.errors import SettingError, UserError
from mfng.formats import DATASETS, handler
from mfng.tables.arrays import is_idx, read_idx, read_mat, read_npy, read_npz
from mfng.tables.frames import declare, from_frame
from mfng.tables.sheets import read_parquet, read_workbook
from mfng.tables.survey import blank_as_no
from mfng.tables.table import Binarize, Dataset, Table, refuse_if_too_large, select_rows, table_of

ColumnKey = pydantic.StrictStr | Annotated[pydantic.StrictInt, pydantic.Field(ge=1)]

_NOT_TABLES = (".yaml", ".yml", ".json", ".jsonl", ".html", ".xml", ".py", ".pdf", ".xls", ".ods")


def _is_fasta(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(re.match(rb">.*\n[A-Za-z.-]{10,}\r?\n", stream.read(100_000)))


def _flattened(cells: np.ndarray, axis: Sequence[int] | None, source: str) -> np.ndarray:
    """The axes that hold the variables become the columns, and the others the rows."""
    axes = [x - 1 for x in axis] if axis else list(range(1, cells.ndim))
    if max(axes, default=0) >= cells.ndim or len(set(axes)) < len(axes):
        raise UserError(f"{source} has shape {cells.shape}. Count its axes from 1, each once.")
    moved = np.moveaxis(cells, axes, range(-len(axes), 0))
    return moved.reshape(-1, math.prod(cells.shape[x] for x in axes))


def _from_array(
    cells: Any, source: str, transpose: bool = False, axis: Sequence[int] | None = None
) -> Table:
    if scipy.sparse.issparse(cells):
        refuse_if_too_large(cells.shape[::-1] if transpose else cells.shape, source)
        return Table(scipy.sparse.csr_array(cells.T if transpose else cells), source)
    if not isinstance(cells, pd.DataFrame):
        is_masked = np.ma.isMaskedArray(cells)
        cells = cells.astype(float).filled(np.nan) if is_masked else np.asanyarray(cells)
        shape = cells.shape if cells.ndim > 2 and not axis else ()
        if cells.ndim and cells.size and (axis or cells.ndim != 2):
            cells = _flattened(cells, axis, source)
        if cells.dtype.kind not in "OU" or cells.ndim != 2:
            return Table(cells.T if transpose else cells, source, shape=shape)
    return from_frame(pd.DataFrame(cells.T if transpose else cells), source)


def _checked_weights(table: Table, weights: Table) -> np.ndarray:
    if len(weights.columns) != 1 or len(weights) != len(table):
        raise UserError(
            f"{weights.source} should be one column of {len(table)} weights, one for each row."
        )
    values = weights.take(slice(None))[:, 0].astype(float)
    words = weights.words.get(weights.columns[0], [])
    wrong = np.isin(values, [i for i, word in enumerate(words) if isinstance(word, str)])
    for row in np.flatnonzero(wrong | ~((values >= 0) & np.isfinite(values)))[:1]:
        raise UserError(f"{weights.name_cell(row, 0)}: a weight must be a number, 0 or more.")
    if not values.any():
        raise UserError(f"{weights.source}: every weight is 0. Check that it is the right column.")
    spread = np.zeros(table.cells.shape[0])
    spread[table.rows] = values
    return spread


@dataclass(kw_only=True, eq=False)
class _Selection(Dataset):
    start: Natural = 0
    stop: Natural | None = None
    binarize: Binarize = None
    columns: Sequence[ColumnKey] | None = None
    drop: Sequence[ColumnKey] = ()
    transpose: bool = False
    weights: Any = None
    standardize: bool = False
    categories: Mapping[ColumnKey, Sequence[Any]] | None = None
    blank_is_no: Sequence[ColumnKey] = ()
    axis: Sequence[Count] | None = None
    bins: Mapping[ColumnKey, Sequence[Real]] | None = None

    def _weigh(self, table: Table) -> Table:
        if isinstance(self.weights, str | int):
            column = table.find_column(self.weights)
            weights = table.with_columns([column])
            table = table.with_columns(table.columns[table.columns != column])
        elif isinstance(self.weights, Dataset):
            weights = table_of(self.weights)
        else:
            weights = _from_array(self.weights, "'weights'")
        return replace(table, weights=_checked_weights(table, weights))

    def _select(self, table: Table) -> Table:
        for key in self.blank_is_no:
            table = blank_as_no(table, table.find_column(key))
        chosen = table.columns if self.columns is None else map(table.find_column, self.columns)
        dropped = set(map(table.find_column, self.drop))
        kept = [x for x in dict.fromkeys(chosen) if x not in dropped]
        declined = frozenset(table.columns.tolist()).difference(kept)
        table = replace(table.with_columns(kept), declined=declined)
        for key, values in (self.categories or {}).items():
            declare(table, table.find_column(key), values)
        for key, edges in (self.bins or {}).items():
            column = table.find_column(key)
            if column in table.words or not len(edges) or (np.diff(edges) <= 0).any():
                raise UserError(
                    f"{table.source}: to be cut into bins, {table.name_column(column)} needs to "
                    "hold numbers alone, and to have one or more edges, in rising order."
                )
            table = replace(table, bins=table.bins | {column: list(map(float, edges))})
        if self.weights is not None:
            table = self._weigh(table)
        table = replace(select_rows(table, self.start, self.stop), standardize=self.standardize)
        if self.binarize:
            for column in table.words.keys() & set(table.columns):
                raise UserError(
                    f"{table.source}: {table.name_column(column)} holds text, which cannot be "
                    "binarized. Drop it."
                )
            brightest = max(np.nanmax(table.take(chunk)) for chunk in table.chunks())
            table = replace(table, binarize=self.binarize, white=255 if brightest > 1 else 1)
            if 1 < brightest < 128:
                raise UserError(
                    f"{table.source}: grey values are to run to 1 or to 255, and its largest is "
                    f"{brightest:g}. Divide them by that."
                )
        return table


@dataclass(eq=False)
class Array(_Selection):
    """Rows in memory. A run folder keeps a copy.

    Args:
        data: An array, a SciPy sparse matrix or a DataFrame. NaN is a missing cell.
        start: The first row to use, counted from 0.
        stop: The first row not to use.
        binarize: For grey values: "threshold", or "sample" to draw anew for each batch.
        columns: Use only these, in this order. Columns go by name, or by number from 1.
        drop: Leave these out.
        transpose: Whether the source has a row for each variable.
        weights: A column, an array or a dataset, with a weight for each row.
        standardize: Have a new model work in standard units on the real columns.
        categories: The values that some columns may take, seen or not, as {column: [values]}.
            A DataFrame's categorical columns bring their own.
        blank_is_no: Columns of ticks, in which an empty cell means no.
        axis: For an array with more than two, those that hold the variables, counted from 1. By
            default all but the first.
        bins: Cut numbers into the states of categorical units, at rising {column: [edges]}. Each
            edge belongs to the bin below. A new model learns how the values lie within each bin.

    Example:
        >>> import mfng, numpy as np
        >>> len(mfng.datasets.Array(np.eye(5), stop=3))
        3
    """

    data: Any

    def __call__(self) -> Table:
        return self._select(_from_array(self.data, "The array", self.transpose, self.axis))


@dataclass(eq=False)
class File(_Selection):
    """Rows from a file. docs/data.md describes the formats.

    Args:
        path: Delimited text, or an .xlsx, .parquet, .npy, .npz, .mat or IDX file.
        header: Whether the first row of a text holds names. By default this is judged.
        separator: Between the cells of a text, likewise.
        decimal: "." or ",", likewise.
        key: The name of the array in a .npz or .mat file, or of the sheet in a workbook.
        start: The first row to use, counted from 0.
        stop: The first row not to use.
        binarize: For grey values: "threshold", or "sample" to draw anew for each batch.
        columns: Use only these, in this order. Columns go by name, or by number from 1.
        drop: Leave these out.
        transpose: Whether the source has a row for each variable.
        weights: A column, an array or a dataset, with a weight for each row.
        standardize: Have a new model work in standard units on the real columns.
        categories: The values that some columns may take, seen or not, as {column: [values]}.
            A DataFrame's categorical columns bring their own.
        blank_is_no: Columns of ticks, in which an empty cell means no.
        axis: For an array with more than two, those that hold the variables, counted from 1. By
            default all but the first.
        bins: Cut numbers into the states of categorical units, at rising {column: [edges]}. Each
            edge belongs to the bin below. A new model learns how the values lie within each bin.

    Example:
        >>> import mfng, pandas as pd
        >>> pd.DataFrame({"a": [0, 1], "b": [1, 1]}).to_csv("rows.csv", index=False)
        >>> len(mfng.datasets.File("rows.csv"))
        2
    """

    path: Path
    header: bool | None = None
    separator: Annotated[str, pydantic.Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise SettingError("path", f"There is no file {self.path}. Check the path.")

    def __call__(self) -> Table:
        path, suffix = self.path, self.path.suffix.lower()
        if other := handler(DATASETS, path):
            raise UserError(f"{path} is not a table. Use mfng.{other.__name__}.")
        if suffix in _NOT_TABLES:
            raise UserError(
                f"{path} is not a kind of data that mfng reads. Save it as CSV, .xlsx or .npy."
            )
        if suffix == ".npy":
            cells = read_npy(path)
        elif suffix == ".npz":
            cells = read_npz(path, self.key, self.transpose)
        elif suffix == ".mat":
            cells = read_mat(path, self.key)
        elif suffix in (".parquet", ".pq"):
            cells = read_parquet(path)
        elif suffix in (".xlsx", ".xlsm"):
            return self._select(read_workbook(path, self.key, self.header, self.transpose))
        elif is_idx(path):
            cells = read_idx(path)
        elif _is_fasta(path):
            raise UserError(f"{path} looks like an alignment. Give it the suffix .fasta.")
        else:
            from mfng.tables.text.reader import read_text  # whose libraries are slow to import

            return self._select(
                read_text(path, self.header, self.separator, self.decimal, self.transpose)
            )
        return self._select(_from_array(cells, str(path), self.transpose, self.axis))


def as_dataset(data: Any, **options: Any) -> Dataset:
    """A dataset, an array, a file's path, "mnist:train" or "mnist:test"."""
    if isinstance(data, Dataset):
        for name in options:
            raise UserError(f"A dataset has its own options for reading. Give it '{name}'.")
        return data
    if isinstance(data, str) and data.lower().startswith("mnist:"):
        return MNIST(data.lower().removeprefix("mnist:"), **options)  # type: ignore[arg-type]
    if isinstance(data, str | Path):
        dataset: Dataset = (handler(DATASETS, Path(data)) or File)(Path(data), **options)
        return dataset
    return Array(data, **options)


def checksum(dataset: Dataset) -> int | None:
    """For files, which may change behind a run's back."""
    if not isinstance(dataset, File) and type(dataset) not in DATASETS.values():
        return None
    table, total = table_of(dataset), 0
    for chunk in table.chunks():
        total = zlib.crc32(table.take(chunk).tobytes(), total)
    if table.words:
        words = [table.words.get(column) for column in table.columns]
        total = zlib.crc32(json.dumps(words).encode(), total)
    return total if table.weights is None else zlib.crc32(table.weights.tobytes(), total)
