"""Matrices cut into panels of columns, and sums of their rows.

A panel stays in cache while every chain adds up the rows that it needs, in vector registers.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mfng.graph.native.kernel import kernel
from mfng.graph.native.threads import share_out
from mfng.graph.native.vectors import (
    F32,
    I32,
    I64,
    Array,
    Cell,
    Value,
    least,
    number,
    span,
    true_lanes,
    when,
)

PANEL = 64
_TILE = 8


def aligned(*shape: int) -> np.ndarray:
    """Float32 cells that start on a cache line, with room for a vector to overhang their end."""
    size = math.prod(shape)
    cells = np.empty(size + PANEL + 16, np.float32)
    return cells[-cells.ctypes.data % 64 // 4 :][:size].reshape(shape)


def load(cells: Array, count: Value) -> Value:
    """A panel's row from ``count`` cells, and zeros."""
    row = Cell(number(0, F32, PANEL))
    with when(count.equals(PANEL)):
        row.value = cells[0, PANEL]
    with when(count < PANEL):
        part = Array.local(F32, PANEL)
        part[0] = row.value
        _copy(cells, part, count)
        row.value = part[0, PANEL]
    return row.value


def store(row: Value, cells: Array, count: Value) -> None:
    with when(count.equals(PANEL)):
        cells[0] = row
    with when(count < PANEL):
        part = Array.local(F32, PANEL)
        part[0] = row
        _copy(part, cells, count)


def _copy(source: Array, target: Array, count: Value) -> None:
    whole = count - count % _TILE
    for start, stop, lanes in [(0, whole, _TILE), (whole, count, 1)]:
        for cell in span(start, stop, lanes):
            target[cell] = source[cell, lanes]


def _transpose(
    source: Array, across: Value, target: Array, down: Any, height: Value, width: Value
) -> None:
    """target[i * down + j] = source[j * across + i], eight by eight where that fits."""
    whole_height, whole_width = height - height % _TILE, width - width % _TILE
    for i in span(0, whole_height, _TILE):
        for j in span(0, whole_width, _TILE):
            rows = [source[(j + k) * across + i, _TILE] for k in range(_TILE)]
            for size in (1, 2, 4):  # swap ever larger blocks
                upper = [_TILE + k - size if k & size else k for k in range(_TILE)]
                for k in (k for k in range(_TILE) if not k & size):
                    pair = rows[k], rows[k + size]
                    rows[k] = pair[0].shuffle(upper, pair[1])
                    rows[k + size] = pair[0].shuffle([x + size for x in upper], pair[1])
            for k in range(_TILE):
                target[(i + k) * down + j] = rows[k]
    for top, bottom, left in [(0, whole_height, whole_width), (whole_height, height, 0)]:
        for i in span(top, bottom):
            for j in span(left, width):
                target[i * down + j] = source[j * across + i]


def fill_panel(
    matrix: Array,
    height: Value,
    width: Value,
    left: Value,
    count: Value,
    panel: Array,
    flipped: bool,
) -> None:
    """With ``count`` columns of a matrix, which if ``flipped`` is stored transposed."""
    if not flipped:
        for row in span(0, height):
            (matrix + ((row + _TILE) * width + left)).prefetch(PANEL + 16)
            panel[row * PANEL] = load(matrix + (row * width + left), count)
        return
    with when(count < PANEL):
        for row in span(0, height):
            panel[row * PANEL] = number(0, F32, PANEL)
    _transpose(matrix + left * height, height, panel, PANEL, height, count)


@kernel
def _pack(
    matrix: Array, out: Array, height: Value, width: Value, columns: Value,
    first: Value, last: Value, *, flipped: bool,
) -> None:  # fmt: skip
    for panel in span(first, last):
        left = panel * columns
        target = out + panel * height * PANEL
        fill_panel(matrix, height, width, left, least(width - left, columns), target, flipped)


def as_stored(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """The matrix or its transpose, whichever is contiguous, and whether it is the second."""
    flipped = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    return np.ascontiguousarray(matrix.T if flipped else matrix), flipped


def pack(matrix: np.ndarray, columns: int = PANEL) -> np.ndarray:
    """By panel, row and lane. Each panel takes so many columns, and zeros after them."""
    (height, width), (stored, flipped) = matrix.shape, as_stored(matrix)
    out = aligned(-(-width // columns), height, PANEL)
    run = functools.partial(_pack, stored, out, height, width, columns, flipped=flipped)
    share_out(run, len(out), out.size / 3)
    return out


@kernel
def _unpack(packed: Array, out: Array, height: Value, width: Value, columns: Value) -> None:
    for row in span(0, height):
        for left in span(0, width, columns):
            cells = packed[(left // columns * height + row) * PANEL, PANEL]
            store(cells, out + (row * width + left), least(width - left, columns))


def unpack(packed: np.ndarray, width: int, columns: int = PANEL) -> np.ndarray:
    out = np.empty((packed.shape[1], width), np.float32)
    _unpack(packed, out, len(out), width, columns)
    return out


@kernel
def _transposed(source: Array, out: Array, height: Value, width: Value) -> None:
    for left in span(0, width, PANEL):
        _transpose(
            source + left * height, height, out + left, width, height, least(width - left, PANEL)
        )


def contiguous(array: Any) -> np.ndarray:
    """Like NumPy's, which is slow to transpose."""
    array = np.asarray(array)
    if array.flags.c_contiguous:
        return array
    if array.ndim != 2 or not array.flags.f_contiguous:
        return np.asarray(array, order="C")
    out = np.empty(array.shape, np.float32)
    _transposed(array.T, out, *out.shape)
    return out


class Entries(NamedTuple):
    """Lists of positions, each with a value: the non-zeros of a row, or how a state changed."""

    positions: Any
    values: Any

    @classmethod
    def empty(cls, size: int) -> "Entries":
        return cls(np.empty(size, np.int32), np.empty(size, np.float32))

    def append(self, end: Cell, position: Value, value: Value) -> None:
        self.positions[end.value], self.values[end.value] = position.to(I32), value
        end.value += 1

    def append_nonzeros(self, end: Cell, first: Value, row: Value) -> None:
        cells = Array.local(F32, row.lanes)
        cells[0] = row
        for lane in true_lanes(row.differs(0)):
            self.append(end, first + lane, cells[lane])

    def add_rows(self, start: Value, end: Value, panel: Array, total: Cell) -> None:
        for entry in span(start, end):
            total.value += self.values[entry] * panel[self.positions[entry].to(I64) * PANEL, PANEL]
