"""Datasets from the user's own arrays and files."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mfng.component import Natural
from mfng.datasets.arrays import read_idx, read_npy
from mfng.datasets.mnist import MNIST
from mfng.datasets.table import Binarize, Dataset, Table, select_rows
from mfng.errors import SettingError


def _from_array(cells: Any, source: str) -> Table:
    return Table(
        cells.reshape(len(cells), -1) if cells.ndim not in (0, 2) and len(cells) else cells, source
    )


@dataclass(kw_only=True, eq=False)
class _Selection(Dataset):
    start: Natural = 0
    stop: Natural | None = None
    binarize: Binarize = None

    def _select(self, table: Table) -> Table:
        table = select_rows(table, self.start, self.stop)
        if self.binarize:
            brightest = max(np.nanmax(table.take(chunk)) for chunk in table.chunks())
            table = replace(table, binarize=self.binarize, white=255 if brightest > 1 else 1)
        return table


@dataclass(eq=False)
class Array(_Selection):
    """Rows that are already in memory."""

    data: Any

    def _read(self) -> Table:
        return self._select(_from_array(np.asanyarray(self.data), "The array"))


@dataclass(eq=False)
class File(_Selection):
    """Rows from a .npy or IDX file."""

    path: Path

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise SettingError("path", f"There is no file {self.path}. Check the path.")

    @cached_property
    def _checksum(self) -> int:
        checksum = 0
        for chunk in self._table.chunks():
            checksum = zlib.crc32(self._table.take(chunk).tobytes(), checksum)
        return checksum

    def _read(self) -> Table:
        reader = read_npy if self.path.suffix.lower() == ".npy" else read_idx
        return self._select(_from_array(reader(self.path), str(self.path)))


def as_dataset(data: Any, **options: Any) -> Dataset:
    """A dataset, an array, a file's path, "mnist:train" or "mnist:test"."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str) and data.lower().startswith("mnist:"):
        return MNIST(data.lower().removeprefix("mnist:"), **options)  # type: ignore[arg-type]
    return File(Path(data), **options) if isinstance(data, str | Path) else Array(data, **options)
