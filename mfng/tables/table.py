"""A table of numbers, as read from a source and before a model interprets it."""

import abc
import mmap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse

from mfng.component import Component
from mfng.errors import UserError, suggest
from mfng.progress import log

Binarize: TypeAlias = Literal["threshold", "sample"] | None
Value: TypeAlias = float | str

CHUNK_CELLS = 4_000_000
MAX_ROWS, MAX_COLUMNS = 200_000_000, 2_000_000
_KEPT_MAPPED = 256e6  # bytes of a memory map that may stay in the process


def spell(value: Value) -> str:
    is_whole = not isinstance(value, str) and value % 1 == 0 and abs(value) < 2**53
    return value if isinstance(value, str) else f"{value:.{16 if is_whole else 12}g}"


def are_counts(weights: np.ndarray | None) -> bool:
    return weights is not None and bool((weights % 1 == 0).all())


def refuse_if_too_large(shape: Sequence[int], source: object) -> None:
    for size, limit, what in zip(shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns"), strict=True):
        if size > limit:
            raise UserError(
                f"{source} has {size:,} {what}, and the limit is {limit:,}. Check that it is the "
                "right file, and whether it needs --transpose."
            )


@dataclass
class Table:
    """`cells` is an array, a memory map or a CSR matrix, with NaN for a missing cell.

    `rows` and `columns` are the indices in use. Everything else is indexed like `cells`.
    """

    cells: Any
    source: str
    rows: np.ndarray = None  # type: ignore[assignment]
    columns: np.ndarray = None  # type: ignore[assignment]
    declined: frozenset[int] = frozenset()  # the columns that the user left out
    blank: Sequence[int] = ()  # rows that are not in use because they are wholly empty
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    names: list[str] | None = None
    row_names: np.ndarray | None = None
    words: dict[int, list[Value]] = field(default_factory=dict)  # what such cells' numbers mean
    spellings: dict[int, dict[float, str]] = field(default_factory=dict)  # such as "yes" for 1
    lines: np.ndarray | None = None
    categories: dict[int, list[Value]] = field(default_factory=dict)  # declared, seen or not
    bins: dict[int, list[float]] = field(default_factory=dict)  # their edges
    frame: Any = None  # the DataFrame that it came from, if any
    text: Any = None  # the `Grid` of a text file or a sheet, likewise
    formats: dict[int, str] = field(default_factory=dict)  # of styled numbers, such as {}%
    shape: tuple[int, ...] = ()  # of an array that had more than two axes
    binarize: Binarize = None
    white: float = 1.0  # the grey value that is binarized to a certain 1
    standardize: bool = False
    notes: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        shape = self.cells.shape
        if self.cells.dtype.kind not in "biuf":
            raise UserError(f"{self.source} holds {self.cells.dtype} values. It needs numbers.")
        if len(shape) != 2:
            raise UserError(f"{self.source} has shape {shape}. It needs rows and columns.")
        refuse_if_too_large(shape, self.source)
        if self.rows is None:
            self.rows = np.arange(shape[0])
        if self.columns is None:
            self.columns = np.arange(shape[1])
        if not len(self.rows) or not len(self.columns):
            raise UserError(
                f"{self.source} has no {'columns' if len(self.rows) else 'rows'} to use."
            )
        self._uses_all_columns = np.array_equal(self.columns, np.arange(shape[1]))

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, which: Any) -> "Table":
        return replace(self, rows=self.rows[which])

    def with_blank_rows(self) -> "Table":
        """So that output lines up with the input."""
        if not self.blank:
            return self
        is_whole = len(self) + len(self.blank) == self.cells.shape[0]
        blank = [row for row in self.blank if is_whole or self.rows[0] < row < self.rows[-1]]
        if blank:
            self.note(f"{len(blank)} of its rows are wholly empty, and are kept in place")
        return replace(self, rows=np.union1d(self.rows, blank).astype(int), blank=())

    def with_all_columns(self) -> "Table":
        return self.with_columns(np.arange(self.cells.shape[1]))

    def with_columns(self, columns: Sequence[int] | np.ndarray) -> "Table":
        return replace(self, columns=np.array(columns, int))

    def spread(self, count: int, seed: int = 0) -> np.ndarray:
        """At most ``count`` of the rows in use, the same ones each time."""
        return np.sort(np.random.default_rng(seed).permutation(len(self))[:count])

    @property
    def row_weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights[self.rows]

    def take(self, which: Any) -> np.ndarray:
        block = self.cells[self.rows[which]]
        block = block.toarray() if scipy.sparse.issparse(block) else np.asarray(block)
        # Pages that were read would count as our memory. Only a read-only map can drop them.
        mapping = self.cells if getattr(self.cells, "mode", None) == "r" else None
        while isinstance(mapping, np.ndarray):
            mapping = mapping.base
        if mapping is not None and len(mapping) > _KEPT_MAPPED and hasattr(mapping, "madvise"):
            mapping.madvise(mmap.MADV_DONTNEED)
        block = block if self._uses_all_columns else block[:, self.columns]
        return block.astype(np.float32) if block.dtype == np.float16 else block

    def chunks(self) -> Iterator[slice]:
        step = max(1, CHUNK_CELLS // self.cells.shape[1])
        return (slice(start, start + step) for start in range(0, len(self), step))

    def find_column(self, key: str | int) -> int:
        """By name, in any letter case if that is clear, or by number from 1."""
        names, width = self.names or [], self.cells.shape[1]
        if isinstance(key, str):
            found = self._by_name.get(key.strip()) or self._by_name.get((key.strip().casefold(),))
            if found and len(found) > 1:
                raise UserError(f"{self.source} has several columns named '{key}'. Rename them.")
            if found:
                return found[0]
        if not str(key).strip().isdecimal():
            remedy = (
                suggest(key, filter(None, names)) if names else "It has no header: use numbers."
            )
            raise UserError(f"{self.source} has no column '{key}'. {remedy}")
        if not 1 <= int(key) <= width:
            raise UserError(f"{self.source} has no column {key}. They count from 1 to {width}.")
        return int(key) - 1

    @cached_property
    def _by_name(self) -> dict[Any, list[int]]:
        found: dict[Any, list[int]] = {}
        for column, name in enumerate(self.names or []):
            for key in (name, (name.casefold(),)):
                found.setdefault(key, []).append(column)
        return found

    def has_column(self, name: str) -> bool:
        return (name.casefold(),) in self._by_name

    def name_column(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column '{name}'" if name else f"column {column + 1}"

    def name_cell(self, row: int, column: int) -> str:
        """For messages, counted from 1. Both arguments count what is in use."""
        row = self.rows[row]
        line = (
            "" if self.lines is None or self.lines[row] == row + 1 else f" (line {self.lines[row]})"
        )
        return f"{self.source}, row {row + 1}{line}, {self.name_column(self.columns[column])}"

    @property
    def remedy_for_shape(self) -> str:
        if not self.shape:
            return "If its rows are variables, use --transpose"
        axes = ", ".join(f"--axis {i} for {size:,}" for i, size in enumerate(self.shape, 1))
        return f"Its shape is {self.shape}. Name the axis that holds the variables ({axes})"

    def note(self, text: str) -> None:
        """Tell the user, once, of a choice made in reading."""
        if text not in self.notes:
            self.notes.add(text)
            log.warning("%s: %s.", self.source, text)


class Dataset(Component):
    """The base of the sources of rows. A source is read once, when it is first needed.

    To train on a source of your own, read it into an array or a DataFrame, and use `Array`.

    Example:
        >>> import mfng, numpy as np
        >>> len(mfng.datasets.Array(np.eye(4)))
        4
    """

    @abc.abstractmethod
    def __call__(self) -> Table:
        """Read the source."""

    def __len__(self) -> int:
        return len(table_of(self))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        vars(self).pop("_table", None)  # it was read with other settings


def table_of(dataset: Dataset, known: Table | None = None) -> Table:
    """``known`` spares reading a large source again."""
    if "_table" not in vars(dataset):
        vars(dataset)["_table"] = known or dataset()
    table: Table = vars(dataset)["_table"]
    return table


def select_rows(table: Table, start: int, stop: int | None) -> Table:
    if not start < (len(table) if stop is None else stop) <= len(table):
        raise UserError(
            f"{table.source} has {len(table)} rows, so 'start' {start} and 'stop' {stop} do not "
            "fit. They count from 0, and 'stop' is excluded."
        )
    return table.subset(slice(start, stop))


def narrowest(numbers: np.ndarray) -> Any:
    """The smallest type of cell that holds these exactly: most tables need a byte."""
    with np.errstate(all="ignore"):
        kinds = (np.int8, np.float16, np.float32, np.float64)
        return next(x for x in kinds if np.array_equal(numbers.astype(x), numbers, equal_nan=True))
