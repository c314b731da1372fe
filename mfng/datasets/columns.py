"""What a table's columns hold, and how their values map to a model's units."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from mfng.datasets.table import Table
from mfng.errors import UserError

Kind: TypeAlias = Literal["binary", "categorical", "real"]

MAX_CATEGORIES = 100
BINARY_PAIRS = [[0.0, 1.0], [-1.0, 1.0]]  # off and on, which mean the same in any file


@dataclass
class Column:
    """How one unit is written: the data's value for each of its states, unless it is real."""

    kind: Kind
    values: list[float] = field(default_factory=list)


@dataclass
class Survey:
    """One column's distinct values, or None if they are many, and whether it has empty cells."""

    values: set[float] | None = field(default_factory=set)
    has_gaps: bool = False


def survey(table: Table) -> list[Survey]:
    """Go through the table once, a chunk at a time."""
    found = [Survey() for _ in range(table.cells.shape[1])]
    for chunk in table.chunks():
        block = table.take(chunk)
        block = block.view(np.uint8) if block.dtype == bool else block
        _refuse(table, chunk, np.isinf(block), "is infinite")
        if table.binarize:
            _refuse(table, chunk, (block < 0) | (block > table.white), "is outside the grey scale")
            block = np.sign(block)  # 0 or 1, like the binarized cells
        low, high, empty = np.fmin.reduce(block), np.fmax.reduce(block), np.isnan(block)
        two_valued, gaps = ((block == low) | (block == high) | empty).all(axis=0), empty.any(axis=0)
        for column, seen in enumerate(found):
            seen.has_gaps |= bool(gaps[column])
            if seen.values is not None:
                cells = np.unique(
                    [low[column], high[column]] if two_valued[column] else block[:, column]
                )
                seen.values.update(
                    cells[~np.isnan(cells)][: MAX_CATEGORIES + 1].astype(float).tolist()
                )
                seen.values = seen.values if len(seen.values) <= MAX_CATEGORIES else None
    return found


def _refuse(table: Table, chunk: slice, wrong: np.ndarray, reason: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise UserError(f"{table.name_cell(chunk.start + row, column)} {reason}. Correct it.")


def binary_pair(surveys: list[Survey], columns: list[Column]) -> list[float]:
    """One coding for a whole table, so that a 0 among spins is not taken for "off"."""
    pairs = zip(surveys, columns, strict=True)
    return BINARY_PAIRS[
        any(
            x.kind == "binary" and seen.values is not None and -1 in seen.values
            for seen, x in pairs
        )
    ]


def learn_columns(surveys: list[Survey], plain: list[Column]) -> list[Column]:
    """The training data's coding. Categories count from 0, or from 1 if no column holds a 0."""
    pair, learned = binary_pair(surveys, plain), []
    pairs = list(zip(surveys, plain, strict=True))
    has_zero = any(x.kind == "categorical" and 0 in (seen.values or ()) for seen, x in pairs)
    for seen, column in pairs:
        values = pair if column.kind == "binary" else column.values
        if column.kind == "categorical" and seen.values:
            from_one = [value + 1 for value in values]
            options = [values, from_one] if has_zero else [from_one, values]
            options.append(sorted(seen.values) if len(seen.values) == len(values) else values)
            values = next((option for option in options if seen.values <= set(option)), values)
        learned.append(Column(column.kind, values))
    return learned
