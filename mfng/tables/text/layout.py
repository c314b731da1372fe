"""Where the table lies among a file's records: below its titles, and without its empty lines."""

import itertools
import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np

from mfng.errors import UserError
from mfng.tables.text.cells import Grid
from mfng.tables.text.numbers import is_word

_HEAD_RECORDS, _BLOCK_CELLS = 300, 1_000_000
Record = list[str]
Records = Iterable[tuple[int, Record]]  # with their line numbers


def _extent(record: Record) -> int:
    """The number of cells up to the last that holds anything."""
    return next((end for end in range(len(record), 0, -1) if record[end - 1].strip()), 0)


def _count_titles(head: list[Record], width: int, needed: int) -> tuple[int, bool]:
    """How many records lie above the table, and whether the next is a header without a corner."""
    for index, record in enumerate(head[:-1]):
        filled, below = [cell for cell in record if cell.strip()], head[index + 1 :][:50]
        first_column = [other[0].strip() for other in below]
        if not any(map(is_word, filled)) or record[0].strip() in first_column:
            return index, False
        if len(record) >= needed and _extent(record) <= width:
            padded = record[0].strip() and 2 * len(filled) <= width
            headed = any(all(map(is_word, other[1:needed])) for other in below[:10])
            is_alone = first_column.count(first_column[0]) == 1
            is_comment = record[0][:1] == "#" and is_alone and all(map(is_word, below[0][:needed]))
            if not (is_comment or (padded and (len(filled) == 1 or headed))):
                return index, False
        elif len(below[0]) >= needed and _extent(below[0]) > 1:
            words_below = list(map(is_word, below[0][1:needed]))
            has_row_names = len(set(first_column)) == len(below)
            if 1 < len(record) == width - 1 and has_row_names and not all(words_below):
                return index, True
            if len(filled) > 2 and abs(len(record) - width) <= 2 and not any(words_below):
                return index, False  # a header: it is to be refused as ragged, not skipped
    return len(head) - 1, False


def find_table(records: Records, source: str) -> tuple[Any, Any, np.ndarray, list[Record], bool]:
    """A `Grid`'s codes and texts, its lines, the titles, and whether the corner is lacking."""
    head, shapes, pending, codes, texts = list[Record](), [], list[str](), [], list[np.ndarray]()
    for line, record in itertools.chain(records, [(0, [])]):
        shapes.append((len(record), _extent(record), line))
        head += [record] * (len(head) < _HEAD_RECORDS and shapes[-1][1] > 0)
        pending += record
        if len(pending) > _BLOCK_CELLS or not line:
            block, known = Grid.of(np.array([*pending, ""], object)), sum(map(len, texts))
            kind = np.min_scalar_type(known + len(block.texts))
            codes.append((block.codes[:-1] + known).astype(kind))
            texts, pending = [*texts, block.texts], []
    if not head:
        raise UserError(f"{source} is empty. Check that it is the right file.")
    counts, extents, lines = np.array(shapes).T
    filled = np.flatnonzero(extents)
    # Ties go to the lower lines, since titles come first.
    width = statistics.mode(counts[filled][::-1].tolist())
    # Some programs end every row with a separator, or every row but the header.
    needed = int(extents[counts == width].max())
    titles, lacks_corner = _count_titles(head, width, needed)
    # A title may be as wide as the header. A blank line then parts them, and numbers follow.
    if head[titles + 2 :] and filled[titles] + 1 not in filled:
        title, header, row = (x[:200] for x in head[titles : titles + 3])
        has_number = any(not is_word(x) and any(map(str.isdigit, x)) for x in row)
        titles += any(map(is_word, title)) and all(map(is_word, header)) and has_number
    kept = np.flatnonzero((extents > 0) | (counts >= width))
    kept = kept[(kept >= filled[titles]) & (kept <= filled[-1])]
    body = kept[lacks_corner:]
    for row in body[(counts[body] < needed) | (extents[body] > width)]:
        raise UserError(
            f"{source}, line {lines[row]}: this row has {counts[row]} cells where others have "
            f"{width}. Give every row as many, with a missing cell empty, or name the --separator."
        )
    flat, starts = np.concatenate(codes), np.cumsum(counts) - counts
    cells = np.full((len(kept), width), known + block.codes[-1], flat.dtype)
    for row, start, count in zip(cells, starts[kept], counts[kept].clip(max=width), strict=True):
        row[:count] = flat[start : start + count]
    cells[0] = np.roll(cells[0], lacks_corner)
    return cells, np.concatenate(texts), lines[kept], head[:titles], lacks_corner
