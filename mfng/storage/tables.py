"""Writing rows as tables or arrays."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mfng.datasets.rows import model_columns
from mfng.model import Model
from mfng.storage.archive import write_atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".npz")

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if is_formula and not _NUMBER.fullmatch(cell) else cell


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    write_atomically(path, text.getvalue().encode())


def write_numbers(path: Path, numbers: np.ndarray, names: Sequence[str] = ()) -> None:
    suffix = path.suffix.lower()
    separator = "," if suffix == ".csv" else "\t"

    def write(stream: Any) -> None:
        if suffix == ".npy":
            np.save(stream, numbers)
        elif suffix == ".npz":
            np.savez_compressed(stream, data=numbers)
        else:
            np.savetxt(
                stream, numbers, "%.10g", separator, header=separator.join(names), comments=""
            )

    write_atomically(path, write)


def write_rows(path: Path, model: Model, codes: np.ndarray) -> None:
    """In the training data's own values, such as -1 and 1."""
    columns = [
        np.array(column.values)[states.astype(int)] if column.values else states
        for column, states in zip(model_columns(model), codes.T, strict=True)
    ]
    write_numbers(path, np.column_stack(columns))
