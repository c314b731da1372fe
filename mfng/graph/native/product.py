"""The float32 kernel behind `Product`.

Binary states are mostly zeros, so adding up the weight rows of the active units beats a dense
product. The choice between that and BLAS is made at each call, from the states themselves.
"""

import numpy as np

from mfng.graph.native.kernel import kernel
from mfng.graph.native.panels import (
    PANEL,
    Entries,
    aligned,
    as_stored,
    contiguous,
    fill_panel,
    load,
    store,
)
from mfng.graph.native.threads import share_out
from mfng.graph.native.vectors import F32, Array, Cell, Value, least, number, span, when

_BLOCK = 128  # rows of a panel that stay in the first-level cache
_AHEAD = 4  # rows of the result that are fetched early
_MAX_DENSITY = 0.5  # above this share of non-zeros, BLAS is faster
_MIN_SPARSE_WORK = 1_000_000  # multiplications below which listing the non-zeros does not pay


@kernel
def _sparse(
    a: Array, u: Array, v: Array, b: Array, out: Array, height: Value, depth: Value, width: Value,
    entries: Entries, ends: Array, panel: Array, totals: Array, *, flipped: bool,
) -> None:  # fmt: skip
    """out = (a - u v') b."""
    end, zeros = Cell(number(0)), number(0, F32, PANEL)
    ends[0] = 0
    for top in span(0, depth, _BLOCK):
        for row in span(0, height):
            for k in span(top, least(top + _BLOCK, depth), PANEL):
                entries.append_nonzeros(
                    end, k, load(a + (row * depth + k), least(depth - k, PANEL))
                )
            ends[top // _BLOCK * height + row + 1] = end.value
    for left in span(0, width, PANEL):
        count, shift = least(width - left, PANEL), Cell(zeros)
        fill_panel(b, depth, width, left, count, panel, flipped)
        for k in span(0, depth):
            shift.value -= v[k] * panel[k * PANEL, PANEL]
        for top in span(0, depth, _BLOCK):
            is_last = top + _BLOCK >= depth
            for row in span(0, height):
                total, part = Cell(u[row] * shift.value), top // _BLOCK * height + row
                with when(top > 0):
                    total.value = totals[row * PANEL, PANEL]
                with when(is_last):
                    (out + ((row + _AHEAD) * width + left)).prefetch(PANEL + 16)
                entries.add_rows(ends[part], ends[part + 1], panel, total)
                with when(is_last):
                    store(total.value, out + (row * width + left), count)
                with when(top + _BLOCK < depth):
                    totals[row * PANEL] = total.value


def _is_sparse(a: np.ndarray) -> bool:
    """Judged on a few rows: a wrong guess costs time, not accuracy."""
    seen = a[:: len(a) // 4 + 1] != 0
    return bool(np.count_nonzero(seen) < _MAX_DENSITY * seen.size)


def product(
    a: np.ndarray, offset: np.ndarray, b: np.ndarray, flip_a: bool, flip_b: bool
) -> np.ndarray:
    """``(a - offset) @ b``, with either factor transposed after the subtraction."""
    b = b.T if flip_b else b
    (height, depth), width = a.shape[:: -1 if flip_a else 1], b.shape[1]
    if depth != len(b) or len(offset) not in (0, a.shape[1]):
        raise ValueError("The shapes in a matrix product do not match")
    work = height * depth * width
    if work < _MIN_SPARSE_WORK or min(height, width) < 8 or not _is_sparse(a):
        a = a - offset if len(offset) else a
        return dense(a.T if flip_a else a, b)
    out, (b, flipped) = np.empty((height, width), np.float32), as_stored(b)
    shift = contiguous(offset) if len(offset) else np.zeros(a.shape[1], np.float32)
    u, v = (shift, np.ones(depth, np.float32)) if flip_a else (np.ones(height, np.float32), shift)
    a = contiguous(a.T if flip_a else a)

    def rows(first: int, last: int) -> None:
        count, blocks = last - first, -(-depth // _BLOCK)
        scratch = Entries.empty(count * depth), np.empty(blocks * count + 1, np.int64)
        panels = aligned(depth, PANEL), aligned(count, PANEL)
        given = a[first:], u[first:], v, b, out[first:]
        _sparse(*given, count, depth, width, *scratch, *panels, flipped=flipped)

    share_out(rows, height, work / 150)
    return out


def dense(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """BLAS, on the threads that it has lent."""
    if a.size * b.shape[1] < _MIN_SPARSE_WORK:
        return a @ b
    out = np.empty((len(a), b.shape[1]), a.dtype)
    share_out(lambda i, j: np.matmul(a[i:j], b, out[i:j]), len(a), a.size * b.shape[1] / 40)
    return out
