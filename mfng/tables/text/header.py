"""A grid as a table with names: its header, its index column and the rows that are not data."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mfng.errors import UserError
from mfng.tables.table import Table
from mfng.tables.text.cells import Grid, read_cells
from mfng.tables.text.layout import Records, find_table
from mfng.tables.text.numbers import is_word, readings, tidy, value_of

_JUDGED_ROWS, _JUDGED_COLUMNS = 500, 200
_MIN_COUNTED_ROWS = 8  # fewer may run 1, 2, 3 by chance
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def _numbers_columns(names: list[str]) -> bool:
    """As pandas and R do with those that have no names."""
    return len(names) > 2 and names in ([str(i + k) for i in range(len(names))] for k in (0, 1))


def _stands_apart(first: float, below: list[float]) -> bool:
    """As a year or a wavelength does above measurements."""
    if len(below) < _MIN_COUNTED_ROWS or not first.is_integer():
        return False
    low, high, fractions = min(below), max(below), np.mean([x % 1 > 0 for x in below])
    return bool(fractions > 0.8 or not 2 * low - high <= first <= 2 * high - low)


def _has_header(block: np.ndarray) -> bool:
    """Each column votes on whether its first cell belongs with those below."""
    sure = likely = against = words = 0.0
    for cells in block[:, :_JUDGED_COLUMNS].T:
        first, *rest = map(value_of, cells)
        if readings(cells[0])[2] not in ["{}", *(readings(x)[2] for x in cells[1:])]:
            first = cells[0]  # such as 10% above plain numbers
        below = [value for value in rest if not pd.isna(value)]
        words += isinstance(first, str)
        if first in below:
            against += 1
        elif isinstance(first, str) and below and not any(isinstance(x, str) for x in below):
            sure += 1
        elif not pd.isna(first) and 0 < len(set(below)) <= len(below) / 2:
            likely += 1  # the column repeats a few values, and this is none of them
        elif not isinstance(first, str) and not pd.isna(first):
            is_apart = _stands_apart(first, [x for x in below if not isinstance(x, str)])
            likely, against = likely + is_apart, against + 0.5 * (not is_apart)
    names = [cell.strip() for cell in block[0] if cell.strip()]
    if _numbers_columns(names):
        return likely > 0 or against < len(names) - 1
    if sure:
        return sure + likely >= against
    return likely > against and len(set(names)) == len(names) if likely or against else words > 0


def _repeats_of_first(codes: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Files that were joined each bring their header. Rows of categories repeat more often."""
    alike = [(texts == text)[codes[1:, i]] for i, text in enumerate(texts[codes[0, :20]])]
    same = np.all(alike, axis=0)
    is_rare = 3 * same.sum() < len(same) and (same == np.any(alike, axis=0)).all()
    return 1 + np.flatnonzero(same & is_rare & (len(alike) > 1) & is_word(texts[codes[0, -1]]))


def read_records(
    records: Records, source: str, header: bool | None, transpose: bool, **style: Any
) -> Table:
    codes, texts, lines, titles, lacks_corner = find_table(records, source)
    codes, is_judged = codes.T if transpose else codes, header is None
    repeats, first = _repeats_of_first(codes, texts), [tidy(cell) for cell in texts[codes[0]]]
    rest = np.setdiff1d(np.arange(len(codes)), repeats)
    if header is None:
        header = (lacks_corner and not transpose) or _has_header(texts[codes[rest[:_JUDGED_ROWS]]])
    rest = rest[1:] if header else np.arange(len(codes))
    if not len(rest):
        raise UserError(f"{source} has a header and no rows. If that line is data, use --no-header")
    grid = Grid(codes[rest], texts, **style)
    *labels, last = texts[grid.codes[-_JUDGED_ROWS:, 0]]
    # A column of categories may well have one named "average".
    has_labels = not any(map(is_word, labels)) or len(set(labels)) > max(len(labels) / 2 + 1, 3)
    if _SUMMARY.fullmatch(last.strip()) and has_labels:
        raise UserError(f"{source}: the last row, '{last}', looks like a summary. Delete it.")
    first[0] = re.sub("^# |^Unnamed: 0$", "", first[0])  # from NumPy and pandas
    is_blank = (np.strings.strip(texts) == "")[grid.codes].all(axis=1)
    table = Table(grid.codes, source, np.flatnonzero(~is_blank), text=grid)
    table.names, table.blank = first if header else None, np.flatnonzero(is_blank).tolist()
    table.lines = None if transpose else lines[rest]
    read_cells(grid, table)
    for title in titles[-1:]:
        table.note(f"skipped the title above the table, which ends '{title[0][:60]}'")
    if header and len(repeats):
        table.note(f"the header comes {len(repeats) + 1} times, and the repeats are skipped")
    is_odd = header and not all(map(is_word, filter(None, first)))
    if is_judged and (is_odd or _numbers_columns(first)):
        chosen, other = ("a header", "no-header") if header else ("data", "header")
        table.note(f"the first row is taken for {chosen}. If it is not, use --{other}")
    steps = np.diff(table.cells[~np.isnan(table.cells[:, 0]), 0].astype(float))
    counts_rows = len(steps) >= _MIN_COUNTED_ROWS - 1 and (steps == 1).all()
    labels_rows = (counts_rows and 0 not in table.words) or (header and not first[0])
    if is_index := bool(first[1:] and labels_rows):
        table.note(f"{table.name_column(0)} only labels the rows, so it is left out")
    has_use = ~np.isnan(table.cells).all(axis=0) | (np.array(table.names or "named") != "")
    return table.with_columns(np.flatnonzero(has_use[is_index:]) + is_index)
