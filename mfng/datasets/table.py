"""A table of numbers, as read from a source and before a model interprets it."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from mfng.component import Component
from mfng.errors import UserError

Binarize: TypeAlias = Literal["threshold", "sample"] | None

CHUNK_CELLS = 4_000_000


@dataclass
class Table:
    """`cells` is an array or a memory map, with NaN for a missing cell.

    `rows` are the indices in use, and `labels` is indexed like `cells`.
    """

    cells: Any
    source: str
    rows: np.ndarray = None  # type: ignore[assignment]
    labels: np.ndarray | None = None
    binarize: Binarize = None
    white: float = 1.0  # the grey value that is binarized to a certain 1

    def __post_init__(self) -> None:
        shape = self.cells.shape
        if self.cells.dtype.kind not in "biuf":
            raise UserError(f"{self.source} holds {self.cells.dtype} values. It needs numbers.")
        if len(shape) != 2:
            raise UserError(f"{self.source} has shape {shape}. It needs rows and columns.")
        if self.rows is None:
            self.rows = np.arange(shape[0])
        if not len(self.rows):
            raise UserError(f"{self.source} has no rows.")

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, which: Any) -> "Table":
        return replace(self, rows=self.rows[which])

    def spread(self, count: int, seed: int = 0) -> np.ndarray:
        """At most ``count`` of the rows in use, the same ones each time."""
        return np.sort(np.random.default_rng(seed).permutation(len(self))[:count])

    def take(self, which: Any) -> np.ndarray:
        return np.asarray(self.cells[self.rows[which]])

    def chunks(self) -> Iterator[slice]:
        step = max(1, CHUNK_CELLS // self.cells.shape[1])
        return (slice(start, start + step) for start in range(0, len(self), step))

    def name_cell(self, row: int, column: int) -> str:
        """For messages, counted from 1. ``row`` counts the rows in use."""
        return f"{self.source}, row {self.rows[row] + 1}, column {column + 1}"


class Dataset(Component):
    """A source of rows. It is read once, when first needed."""

    _is_ready = True  # False if it depends on a model that an earlier phase has yet to train
    _width = 0  # its columns, if so

    @abc.abstractmethod
    def _read(self) -> Table: ...

    @cached_property
    def _table(self) -> Table:
        return self._read()

    @cached_property
    def _checksum(self) -> int | None:
        """For sources that may change behind a run's back."""
        return None

    def __len__(self) -> int:
        return len(self._table)


def select_rows(table: Table, start: int, stop: int | None) -> Table:
    if not start < (len(table) if stop is None else stop) <= len(table):
        raise UserError(
            f"{table.source} has {len(table)} rows, so 'start' {start} and 'stop' {stop} do not "
            "fit. They count from 0, and 'stop' is excluded."
        )
    return table.subset(slice(start, stop))
