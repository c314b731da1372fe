"""A text file as a table: its header, its index column and its cells."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mfng.errors import UserError
from mfng.tables.table import Table
from mfng.tables.text.cells import Collector, parse, tidy, truth
from mfng.tables.text.layout import Layout, find_layout, is_word

_JUDGED_ROWS, _JUDGED_COLUMNS = 500, 200
_MIN_COUNTED_ROWS = 8  # fewer may run 1, 2, 3 by chance
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def _stands_apart(first: float, below: list[float]) -> bool:
    """As a year or a wavelength does above measurements."""
    if len(below) < _MIN_COUNTED_ROWS or not first.is_integer():
        return False
    low, high = min(below), max(below)
    fractional = np.mean([not x.is_integer() for x in below]) > 0.8
    return bool(fractional or not 2 * low - high <= first <= 2 * high - low)


def _has_header(block: np.ndarray, decimal: str) -> bool:
    """Each column votes on whether its first cell belongs with those below."""
    sure = likely = against = words = 0.0
    for cells in block[:_JUDGED_ROWS, :_JUDGED_COLUMNS].T:
        first, *rest = (truth(value) for value in parse(cells, decimal))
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
    # pandas and R number the columns that have no names.
    if len(names) > 2 and names in ([str(i + k) for i in range(len(names))] for k in (0, 1)):
        return likely > 0 or against < len(names) - 1
    if sure:
        return sure + likely >= against
    if likely or against:
        return likely > against and len(set(names)) == len(names)
    return words > 0


@dataclass
class TextFile:
    layout: Layout
    transpose: bool
    has_header: bool = False

    def blocks(self) -> Iterator[np.ndarray]:
        """The cells below the header, as they were typed."""
        blocks = self.layout.blocks()
        first = np.vstack(list(blocks)).T if self.transpose else next(blocks)
        return filter(len, itertools.chain([first[self.has_header :]], blocks))


def _names(header: np.ndarray) -> list[str]:
    names = [tidy(cell) for cell in header]
    first = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    return ["" if first == "Unnamed: 0" else first, *names[1:]]


def _counts_rows(cells: np.ndarray) -> bool:
    cells = cells[~np.isnan(cells)]
    return len(cells) >= _MIN_COUNTED_ROWS and bool((np.diff(cells.astype(float)) == 1).all())


def read_text(
    path: Path, header: bool | None, separator: str | None, decimal: str | None, transpose: bool
) -> Table:
    layout = find_layout(path, separator, decimal)
    file = TextFile(layout, transpose)
    top = next(file.blocks())
    is_judged = header is None
    if header is None:
        header = (layout.lacks_corner and not transpose) or _has_header(top, layout.decimal)
    file.has_header = header
    height, width = (len(layout.records), layout.width)[:: -1 if transpose else 1]
    if height == header:
        raise UserError(
            f"{path} has a header and no rows. If that line is data, set header to false."
        )
    collector = Collector((height - header, width), layout.decimal)
    blank = []
    for block in file.blocks():
        collector.add(block)
        suspects = np.flatnonzero([not cell.strip() for cell in block[:, 0]])
        first = collector.filled - len(block)
        blank += [first + row for row in suspects if not "".join(block[row]).strip()]
    labels = set(top[header:-1, 0])  # a column of categories may well have one named "average"
    has_labels = not is_word(labels, layout.decimal).any() or len(labels) > max(len(top) / 2, 3)
    if _SUMMARY.fullmatch(block[-1, 0].strip()) and has_labels:
        raise UserError(
            f"{path}: the last row, '{block[-1, 0]}', looks like a summary of the others. Delete "
            "it, or rename it if it is data."
        )
    names = _names(top[0]) if header else None
    table = collector.table(
        str(path),
        rows=np.setdiff1d(np.arange(height - header), blank),
        blank=blank,
        names=names,
        lines=None if transpose else layout.lines[header:],
        text=file,
    )
    if layout.titles:
        table.note(f"skipped the title above the table, which ends '{layout.titles[-1][:60]}'")
    if is_judged and header and not is_word(filter(None, names or []), layout.decimal).all():
        table.note("the first row is taken for a header. If it is data, set header to false")
    first_column = table.cells[:, 0]
    is_unnamed = names is not None and not names[0]
    is_index = width > 1 and (is_unnamed or (0 not in table.words and _counts_rows(first_column)))
    if is_index:
        table.note(f"{table.name_column(0)} only labels the rows, so it is left out")
    kept = [
        column
        for column in range(is_index, width)
        if names is None or names[column] or not np.isnan(table.cells[:, column]).all()
    ]
    return table.with_columns(kept)
