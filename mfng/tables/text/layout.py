"""Where the table lies in a text file: its separator, its titles and its rows."""

import collections
import contextlib
import csv
import gzip
import itertools
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from mfng.errors import UserError
from mfng.tables.text.cells import parse, truth

# Commas and spaces also turn up inside cells, so they must fit better to be chosen.
_SEPARATORS = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 0.9, " ": 0.5}
_HEAD_LINES, _HEAD_CHARACTERS = 50, 200_000  # both are read before the layout is judged
_BLOCK_CELLS = 1_000_000

Record = list[str]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            yield stream
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error):
        raise _not_text(path) from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise UserError(
            f"{path} is not a table ({str(error).strip()}). Look for a quote that is never closed."
        ) from None


def _not_text(path: Path) -> UserError:
    return UserError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8), or as .npy, .npz or .mat.")


def _split(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _extent(record: Record) -> int:
    """The number of cells up to the last that holds anything."""
    extent = len(record)
    while extent and not record[extent - 1].strip():
        extent -= 1
    return extent


def _swallows_rows(record: Record, separator: str, width: int) -> bool:
    return width > 1 and any("\n" in cell and cell.count(separator) >= width - 1 for cell in record)


def _commonest(counts: list[int]) -> tuple[int, int]:
    """Ties go to the lower lines, since titles come first."""
    return collections.Counter(reversed(counts)).most_common(1)[0]


def _choose_separator(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip() and not line.startswith("#")] or lines

    def fit(separator: str) -> float:
        counts = [len(record) for record in _split(lines, separator)]
        width, times = _commonest(counts)
        splits_header = counts[0] == width
        return _SEPARATORS[separator] * times * (width > 1) * (1 + splits_header)

    best = max(_SEPARATORS, key=fit)
    return best if fit(best) else ";"  # one column, which may hold decimal commas


def _choose_decimal(records: list[Record], path: Path) -> str:
    cells = {cell.strip() for record in records for cell in record}
    commas = sorted(x for x in cells if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", x))
    if len(commas) <= sum(bool(re.fullmatch(r"[-+]?\d*\.\d+([eE][-+]?\d+)?", x)) for x in cells):
        return "."
    if all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", x) for x in commas):
        raise UserError(
            f"{path}: the comma in '{commas[0]}' may mark decimals or thousands. Set decimal to "
            "a comma (--decimal ,), or save the file without thousands separators."
        )
    return ","


def is_word(cells: Any, decimal: str) -> np.ndarray:
    """False for numbers, empty cells, yes and no."""
    return np.array([isinstance(truth(value), str) for value in parse(cells, decimal)], bool)


@dataclass
class Layout:
    """`records` are the table's own among all of the file's, and `lines` their line numbers."""

    path: Path
    separator: str
    decimal: str
    width: int
    widest: int
    records: np.ndarray
    lines: np.ndarray
    titles: list[str]
    lacks_corner: bool  # R leaves out the header's cell above the row names

    def blocks(self) -> Iterator[np.ndarray]:
        """The table's cells as text, header included, some rows at a time."""
        is_first = True
        with _opened(self.path) as stream:
            for _ in itertools.islice(_split(stream, self.separator), self.records[0]):
                pass  # pandas would count the quoted parts of a title otherwise
            for frame in pd.read_csv(
                stream,
                sep=self.separator,
                skipinitialspace=True,
                header=None,
                names=range(self.widest),
                index_col=False,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                chunksize=max(_HEAD_LINES, _BLOCK_CELLS // self.widest),
            ):
                wanted = np.isin(frame.index + self.records[0], self.records)
                block = frame.to_numpy(object)[wanted, : self.width]
                if is_first and self.lacks_corner:
                    block[0] = ["", *block[0, :-1]]
                is_first = False
                if len(block):
                    yield block


def _count_titles(head: list[Record], width: int, needed: int, decimal: str) -> tuple[int, bool]:
    """How many records lie above the table, and whether the next is a header without a corner."""
    for index, record in enumerate(head[:-1]):
        filled, below = [cell for cell in record if cell.strip()], head[index + 1 :]
        first_column = [other[0].strip() for other in below]
        if not is_word(filled, decimal).any() or record[0].strip() in first_column:
            return index, False
        if len(record) >= needed and _extent(record) <= width:
            padded = record[0].strip() and 2 * len(filled) <= width
            headed = any(is_word(other[1:needed], decimal).all() for other in below[:10])
            is_comment = (
                record[0].startswith("#")
                and not any(below[0][:1] == other[:1] for other in below[1:])
                and is_word(below[0][:needed], decimal).all()
            )
            if not (is_comment or (padded and (len(filled) == 1 or headed))):
                return index, False
        elif len(below[0]) >= needed and _extent(below[0]) > 1:
            words_below = is_word(below[0][1:needed], decimal)
            has_row_names = len(set(first_column)) == len(below)
            if 1 < len(record) == width - 1 and has_row_names and not words_below.all():
                return index, True
            if len(filled) > 2 and abs(len(record) - width) <= 2 and not words_below.any():
                return index, False  # a header: it is to be refused as ragged, not skipped
    return len(head) - 1, False


def find_layout(path: Path, separator: str | None, decimal: str | None) -> Layout:
    with _opened(path) as stream:
        lines = stream.readlines(_HEAD_CHARACTERS)
        lines += filter(None, (stream.readline() for _ in range(_HEAD_LINES - len(lines))))
        if any("\0" in line for line in lines):
            raise _not_text(path)
        separator = separator or (_choose_separator(lines) if lines else ",")
        stream.seek(0)
        reader, head, shapes = _split(stream, separator), [], list[tuple[int, int, int]]()
        for record in reader:
            extent = _extent(record)
            if (
                shapes
                and reader.line_num > shapes[-1][2] + 1
                and _swallows_rows(record, separator, shapes[-1][0])
            ):
                raise csv.Error(f"a cell that ends on line {reader.line_num} swallows whole rows")
            shapes.append((extent if separator == " " else len(record), extent, reader.line_num))
            if extent and reader.line_num <= len(lines):
                head.append(record[: shapes[-1][0]])
    if not head:
        raise UserError(f"{path} is empty. Check that it is the right file.")
    counts, extents, numbers = np.array(shapes).T
    filled = np.flatnonzero(extents)
    width, _ = _commonest(counts[filled].tolist())
    # Some programs end every row with a separator, or every row but the header.
    needed = int(extents[counts == width].max())
    decimal = decimal or _choose_decimal(head, path)
    titles, lacks_corner = _count_titles(head, width, needed, decimal)

    between = np.arange(filled[titles], filled[-1] + 1)
    records = between[(extents[between] > 0) | (counts[between] >= max(width, 2))]
    for record in records[(counts[records] < needed) | (extents[records] > width)]:
        if not (lacks_corner and record == records[0]):
            raise UserError(
                f"{path}, line {numbers[record]}: this row has {counts[record]} cells where "
                f"others have {width}. Give every row as many; leave a missing cell empty."
            )
    return Layout(
        path, separator, decimal, width, int(counts[records[0] :].max()) + 1, records,
        numbers[records], [separator.join(x[: _extent(x)]) for x in head[:titles]], lacks_corner,
    )  # fmt: skip
