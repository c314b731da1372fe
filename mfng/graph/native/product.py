"""The native float32 kernel behind `Product`: (a - u v') b.

Binary states are mostly zeros, so adding up the weight rows of the active units beats a dense
product. The kernel chooses between that and BLAS at run time, from the states themselves.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from mfng.graph.native.symbols import has_wide_blas, jit, publish, thread_count
from mfng.graph.native.vectors import PANEL, TILE, add_rows, as_floats, list_tile, transpose_tile

BLOCK = 80  # rows of a panel that stay in the first-level cache
MAX_DENSITY = 0.5  # above this share of non-zeros, BLAS is faster
MIN_SPARSE_WORK = 200_000  # multiplications below which listing the non-zeros does not pay
MIN_THREAD_WORK = 1_000_000  # multiplications below which another thread does not pay

_EVERY_ROW = np.arange(BLOCK, dtype=np.int32)
_PATTERNS = np.array(
    [sorted(range(TILE), key=lambda bit: ~p >> bit & 1) for p in range(2**TILE)], np.int32
)

_BLAS_INT = np.int64 if has_wide_blas() else np.int32
_sgemm = types.ExternalFunction("mfng_sgemm", types.void(*[types.uintp] * 13))

# Addresses of a, u, v, b and out; rows, depth and columns; whether a and b are stored transposed.
_SIGNATURE = types.void(*[types.voidptr] * 5, *[types.int64] * 3, *[types.boolean] * 2)
kernel = types.ExternalFunction("mfng_product", _SIGNATURE)


@jit
def _address(array: Any, cells: int) -> Any:
    return np.int64(array.ctypes.data) + 4 * np.int64(cells)


@jit
def _copy(matrix: Any, target: Any, stride: int) -> None:
    """Lay the rows of a matrix, stored either way, ``stride`` cells apart in a vector."""
    height, width = matrix.shape
    down, across = matrix.strides[0] // 4, matrix.strides[1] // 4
    if across == 1:
        for i in range(height):
            row = numba.carray(as_floats(_address(matrix, i * down)), width)
            for j in range(width):
                target[np.uint64(i * stride + j)] = row[j]
        return
    whole_height, whole_width = height - height % TILE, width - width % TILE
    for j in range(0, whole_width, TILE):
        for i in range(0, whole_height, TILE):
            transpose_tile(
                _address(matrix, j * across + i), across, _address(target, i * stride + j), stride
            )
    for i in range(height):
        for j in range(whole_width if i < whole_height else 0, width):
            target[i * stride + j] = matrix[i, j]


@jit
def _list_nonzeros(cells: Any, height: int, depth: int) -> Any:
    """Positions of the non-zeros, block by block and row by row, and where each row's end."""
    ends = np.empty((depth // BLOCK + 1) * height + 1, np.int64)
    positions = np.empty(height * depth + TILE, np.int32)
    count = segment = ends[0] = 0
    for top in range(0, depth, BLOCK):
        rows = min(BLOCK, depth - top)
        whole = rows - rows % TILE
        for i in range(height):
            first = i * depth + top
            for k in range(0, whole, TILE):
                count += list_tile(
                    _address(cells, first + k), k, _PATTERNS.ctypes.data, _address(positions, count)
                )
            for k in range(whole, rows):
                positions[count] = k
                count += cells[first + k] != 0
            segment += 1
            ends[segment] = count
    return ends, positions


@jit
def _sparse(a: Any, u: Any, v: Any, b: Any, out: Any) -> None:
    height, depth = a.shape
    if a.strides[1] == 4:
        cells = numba.carray(as_floats(_address(a, 0)), height * depth)
    else:
        cells = np.empty(height * depth, np.float32)
        _copy(a, cells, depth)
    _sparse_rows(cells, u, v, b, out)


@jit
def _sparse_rows(cells: Any, u: Any, v: Any, b: Any, out: Any) -> None:
    height, depth = len(u), len(v)
    ends, positions = _list_nonzeros(cells, height, depth)
    scratch = np.empty((BLOCK + height + 2) * PANEL, np.float32)
    first = (-np.int64(scratch.ctypes.data) % 64) // 4  # start on a cache line
    panel, shift = scratch[first:], scratch[first + BLOCK * PANEL :]
    totals = shift[PANEL:]
    for j in range(BLOCK * PANEL):
        panel[j] = 0
    for left in range(0, b.shape[1], PANEL):
        width = min(PANEL, b.shape[1] - left)
        for j in range((height + 1) * PANEL):
            shift[j] = 0
        segment = 0
        for top in range(0, depth, BLOCK):
            rows, address = min(BLOCK, depth - top), _address(panel, 0)
            _copy(b[top : top + rows, left : left + width], panel, PANEL)
            add_rows(address, _EVERY_ROW.ctypes.data, _address(v, top), rows, _address(shift, 0))
            for i in range(height):
                start = ends[np.uint64(segment)]
                segment += 1
                add_rows(
                    address,
                    _address(positions, start),
                    _address(cells, i * depth + top),
                    ends[np.uint64(segment)] - start,
                    _address(totals, i * PANEL),
                )
        for i in range(height):
            scale, row = u[i], numba.carray(as_floats(_address(out, i * b.shape[1] + left)), width)
            for j in range(width):
                row[j] = totals[np.uint64(i * PANEL + j)] - scale * shift[j]


@jit
def _subtract_outer(a: Any, u: Any, v: Any) -> Any:
    out = np.empty(a.shape, np.float32)
    for i in range(a.shape[0]):
        scale, row = u[i], numba.carray(as_floats(_address(a, i * a.strides[0] // 4)), len(v))
        for k in range(len(v)):
            out[i, k] = row[k] - scale * v[k]
    return out


@jit
def _dense(a: Any, u: Any, v: Any, b: Any, out: Any, flip_a: bool, flip_b: bool) -> None:
    if u.any() and v.any():
        a = _subtract_outer(a.T, v, u).T if flip_a else _subtract_outer(a, u, v)
    # BLAS is column-major and takes everything by address, so ask it for out' = b' a'.
    integers = np.empty(7, _BLAS_INT)
    integers[0], integers[1] = (84 if flip_b else 78), (84 if flip_a else 78)  # "T" or "N"
    integers[2], integers[3], integers[4] = out.shape[1], out.shape[0], b.shape[0]
    integers[5], integers[6] = b.shape[0 if flip_b else 1], a.strides[int(flip_a)] // 4
    scales = np.zeros(2, np.float32)
    scales[0] = 1
    _gemm(integers, scales, a, b, out)


@jit
def _gemm(integers: Any, scales: Any, a: Any, b: Any, out: Any) -> None:
    """A function of its own, because Numba keeps an array alive only while it is an argument."""
    flags, scale, step = integers.ctypes.data, scales.ctypes.data, np.uintp(integers.itemsize)
    _sgemm(
        flags, flags + step, flags + 2 * step, flags + 3 * step, flags + 4 * step,
        scale, b.ctypes.data, flags + 5 * step, a.ctypes.data, flags + 6 * step,
        scale + 4, out.ctypes.data, flags + 2 * step,
    )  # fmt: skip


@jit
def _is_sparse(a: Any) -> Any:
    """Judged on a few rows: a wrong guess costs time, not accuracy."""
    seen = nonzero = 0
    for i in range(0, a.shape[0], a.shape[0] // 8 + 1):
        seen += a.shape[1]
        for k in range(a.shape[1]):
            nonzero += a[i, k] != 0
    return nonzero < MAX_DENSITY * seen


@jit
def _matrix(address: Any, height: int, width: int, flip: bool) -> Any:
    strides = (4, 4 * height) if flip else (4 * width, 4)
    flat = numba.carray(address, height * width, np.float32)
    return np.lib.stride_tricks.as_strided(flat, (height, width), strides)


def _rows(
    a: Any, u: Any, v: Any, b: Any, out: Any, height: int, depth: int, width: int,
    flip_a: bool, flip_b: bool, part: int, parts: int,
) -> None:  # fmt: skip
    """Compute one thread's share of the rows."""
    mine = slice(height * part // parts, height * (part + 1) // parts)
    a, b = _matrix(a, height, depth, flip_a), _matrix(b, depth, width, flip_b)
    u, v = numba.carray(u, height, np.float32)[mine], numba.carray(v, depth, np.float32)
    out = numba.carray(out, (height, width), np.float32)[mine]
    if height * depth * width >= MIN_SPARSE_WORK and min(height, width) >= 8 and _is_sparse(a):
        _sparse(a[mine], u, v, b, out)
    elif len(u):
        _dense(a[mine], u, v, b, out, flip_a, flip_b)


_ROWS_SIGNATURE = types.void(*_SIGNATURE.args, types.int64, types.int64)
_product_rows = types.ExternalFunction("mfng_product_rows", _ROWS_SIGNATURE)


def _share_out(
    a: Any, u: Any, v: Any, b: Any, out: Any, height: int, depth: int, width: int,
    flip_a: bool, flip_b: bool,
) -> None:  # fmt: skip
    threads: Any = np.int32(thread_count())
    parts = min(threads, height * depth * width // MIN_THREAD_WORK, height // 8)
    if parts <= 1:
        _product_rows(a, u, v, b, out, height, depth, width, flip_a, flip_b, 0, 1)
    else:
        for part in numba.prange(parts):
            _product_rows(a, u, v, b, out, height, depth, width, flip_a, flip_b, part, parts)


def load() -> None:
    sgemm = get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
    binding.add_symbol(_sgemm.symbol, sgemm)
    publish(_product_rows, _rows)
    publish(kernel, _share_out, parallel=True)
