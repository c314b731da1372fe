"""Writing rows as tables or arrays."""

import codecs
import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from mfng.storage.archive import write_atomically

ARRAY_SUFFIXES = (".npy", ".npz")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data", *ARRAY_SUFFIXES)

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def is_array(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES


def usual_separator(path: Path) -> str:
    return "\t" if path.suffix.lower() in (".tsv", ".txt", ".tab") else ","


def write_text(path: Path, rows: Iterable[Iterable[Any]], separator: str | None = None) -> None:
    def write(stream: IO[bytes]) -> None:
        text = codecs.getwriter("utf-8")(stream)
        writer = csv.writer(text, delimiter=separator or usual_separator(path), lineterminator="\n")
        writer.writerows(map(_as_text, row) for row in rows)

    write_atomically(path, write)


def write_array(path: Path, numbers: np.ndarray) -> None:
    if path.suffix.lower() == ".npy":
        write_atomically(path, lambda stream: np.save(stream, numbers))
    else:
        write_atomically(path, lambda stream: np.savez_compressed(stream, data=numbers))


def write_numbers(path: Path, numbers: np.ndarray, names: Sequence[str]) -> None:
    if is_array(path):
        write_array(path, numbers)
    else:
        write_text(path, itertools.chain([names], (map(str, row) for row in numbers)))
