"""One pass over a table: the values that each column takes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.special

from mfng.errors import UserError
from mfng.tables.table import Table, Value, spell

MAX_CATEGORIES = 100
_SAMPLED_ROWS = 100_000


@dataclass
class Survey:
    """One column's distinct values, or None if they are many, and whether it has empty cells."""

    values: set[Value] | None = field(default_factory=set)
    has_gaps: bool = False


def survey(table: Table) -> list[Survey]:
    """Of the columns in use, a chunk at a time."""
    found = [Survey() for _ in table.columns]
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
                numbers = cells[~np.isnan(cells)][: MAX_CATEGORIES + 1].astype(float).tolist()
                words = table.words.get(table.columns[column])
                seen.values.update([words[int(x)] for x in numbers] if words else numbers)
                seen.values = seen.values if len(seen.values) <= MAX_CATEGORIES else None
    return found


def with_declared(table: Table, surveys: list[Survey]) -> list[Survey]:
    """As if each declared category had been seen."""
    declared = (table.categories.get(column, ()) for column in table.columns)
    return [
        seen if seen.values is None else Survey(seen.values.union(values), seen.has_gaps)
        for seen, values in zip(surveys, declared, strict=True)
    ]


def _refuse(table: Table, chunk: slice, wrong: np.ndarray, reason: str) -> None:
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise UserError(f"{table.name_cell(chunk.start + row, column)} {reason}. Correct it.")


def column_cells(table: Table, column: int) -> np.ndarray:
    """All of one column in use, as stored."""
    single = table.with_columns([table.columns[column]])
    return np.concatenate([single.take(chunk)[:, 0] for chunk in single.chunks()]).astype(float)


def point_at(table: Table, column: int, is_wrong: Callable[[Value], bool]) -> str:
    """The place and the text of a column's first such cell, to start a message."""
    words = table.words.get(table.columns[column])
    for row, cell in enumerate(column_cells(table, column).tolist()):
        if not np.isnan(cell) and is_wrong(value := words[int(cell)] if words else cell):
            return f"{table.name_cell(row, column)}: '{spell(value)}'"
    raise AssertionError("the survey saw such a cell")


def blank_as_no(table: Table, column: int) -> Table:
    """A column of ticks, with the empty text as its second value."""
    cells = np.array(table.cells.toarray() if scipy.sparse.issparse(table.cells) else table.cells)
    is_blank, words = np.isnan(cells[:, column]), table.words.get(column)
    if words and "" in words:
        return table
    ticks = np.unique(cells[~is_blank, column].astype(float))
    spelled = table.spellings.get(column, {})
    texts = [spell(words[int(x)]) if words else spelled.get(x, spell(x)) for x in ticks.tolist()]
    if len({text.casefold() for text in texts}) > 1:
        raise UserError(
            f"{table.source}: {table.name_column(column)} holds {', '.join(texts[:5])}, so its "
            "blanks cannot be the second value. Make the ticks alike."
        )
    cells[:, column] = ~is_blank
    rows = table.with_blank_rows().rows  # in which nothing was ticked
    words = ["", *texts[:1]]
    return replace(table, cells=cells, words=table.words | {column: words}, rows=rows, blank=())


def known_numbers(
    table: Table, surveys: list[Survey], indices: list[int]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The values and weights of some columns in use, without their gaps. A long table gives a
    sample, and any values of a short list that the sample lacks.
    """
    if not indices:
        return []
    part = table.subset(table.spread(_SAMPLED_ROWS)).with_columns(table.columns[indices])
    block = np.vstack([part.take(chunk) for chunk in part.chunks()]).astype(float)
    weights = np.ones(len(part)) if part.row_weights is None else part.row_weights
    found, slight = [], weights.max() * 1e-9
    for index, cells in zip(indices, block.T, strict=True):
        is_known = ~np.isnan(cells) & (weights > 0)
        rare = np.setdiff1d(list(surveys[index].values or ()), cells[is_known])
        found.append((np.r_[cells[is_known], rare], np.r_[weights[is_known], rare * 0 + slight]))
    return found
