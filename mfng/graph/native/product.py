"""The native float32 kernel behind `Product`: (a - u v') b.

Binary states are mostly zeros, so adding up the weight rows of the active units beats a dense
product. The kernel chooses between that and BLAS at run time, from the states themselves.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from mfng.graph.native.symbols import jit, publish, thread_count

PANEL = 64  # sums that stay in vector registers while a row is added up
BLOCK = 80  # rows of a panel that stay in the first-level cache
MAX_DENSITY = 0.5  # above this share of non-zeros, BLAS is faster
MIN_SPARSE_WORK = 200_000  # multiplications below which listing the non-zeros does not pay
MIN_THREAD_WORK = 1_000_000  # multiplications below which another thread does not pay

_sgemm = types.ExternalFunction("mfng_sgemm", types.void(*[types.uintp] * 13))

# Addresses of a, u, v, b and out; rows, depth and columns; whether a and b are stored transposed.
_SIGNATURE = types.void(*[types.voidptr] * 5, *[types.int64] * 3, *[types.boolean] * 2)
kernel = types.ExternalFunction("mfng_product", _SIGNATURE)


@intrinsic
def _add_rows(context: Any, panel: Any, rows: Any, weights: Any, count: Any, out: Any) -> Any:
    """``out += weights[:count] @ panel[rows[:count]]``, each argument given by its address.

    Written in LLVM vectors because Numba would keep the sums in memory, at half the speed.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), PANEL)
        index = ir.IntType(32)
        panel, rows, weights, out = (
            builder.inttoptr(arguments[position], kind.as_pointer())
            for position, kind in [(0, vector), (1, index), (2, ir.FloatType()), (4, vector)]
        )
        total = cgutils.alloca_once_value(builder, builder.load(out, align=4))
        first_lane = ir.Constant(ir.VectorType(index, PANEL), None)
        with cgutils.for_range(builder, arguments[3]) as loop:
            row = builder.load(builder.gep(rows, [loop.index]))
            weight = builder.load(builder.gep(weights, [loop.index]))
            lanes = builder.insert_element(ir.Constant(vector, None), weight, index(0))
            term = builder.fmul(
                builder.shuffle_vector(lanes, lanes, first_lane),
                builder.load(builder.gep(panel, [row]), align=4),
                flags=["contract"],
            )
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), out, align=4)
        return context.get_dummy_value()

    return numba.void(panel, rows, weights, count, out), generate


@jit
def _list_nonzeros(a: Any) -> Any:
    """Positions and values of the non-zeros, block by block and row by row, and where each ends."""
    height, depth = a.shape
    ends = np.empty((depth // BLOCK + 1) * height + 1, np.uint64)
    positions = np.empty(a.size + 1, np.int32)
    values = np.empty(a.size + 1, np.float32)
    count = ends[0] = np.uint64(0)
    segment = 0
    for top in range(0, depth, BLOCK):
        for i in range(height):
            for k in range(min(BLOCK, depth - top)):
                value = a[i, np.uint64(top + k)]
                positions[count] = k
                values[count] = value
                count += np.uint64(value != 0)  # no branch to mispredict
            segment += 1
            ends[segment] = count
    return ends, positions, values


@jit
def _sparse(a: Any, u: Any, v: Any, b: Any, out: Any) -> None:
    height, depth = a.shape
    ends, positions, values = _list_nonzeros(a)
    scratch = np.zeros((BLOCK + height + 2) * PANEL, np.float32)
    first = (-np.int64(scratch.ctypes.data) % 64) // 4  # start on a cache line
    panel, shift = scratch[first:], scratch[first + BLOCK * PANEL :]
    totals = shift[PANEL:]
    every_row = np.empty(BLOCK, np.int32)
    for k in range(BLOCK):
        every_row[k] = k
    for left in range(0, b.shape[1], PANEL):
        width = min(PANEL, b.shape[1] - left)
        for j in range((height + 1) * PANEL):
            shift[j] = 0
        segment = 0
        for top in range(0, depth, BLOCK):
            rows = min(BLOCK, depth - top)
            for k in range(rows):
                for j in range(width):
                    panel[np.uint64(k * PANEL + j)] = b[np.uint64(top + k), np.uint64(left + j)]
            address = panel.ctypes.data
            _add_rows(address, every_row.ctypes.data, v[top:].ctypes.data, rows, shift.ctypes.data)
            for i in range(height):
                skip = np.uint64(4) * ends[segment]
                _add_rows(
                    address,
                    positions.ctypes.data + skip,
                    values.ctypes.data + skip,
                    ends[segment + 1] - ends[segment],
                    totals.ctypes.data + np.uint64(4 * PANEL * i),
                )
                segment += 1
        for i in range(height):
            scale = u[i]
            for j in range(width):
                out[i, np.uint64(left + j)] = totals[np.uint64(i * PANEL + j)] - scale * shift[j]


@jit
def _subtract_outer(a: Any, u: Any, v: Any) -> Any:
    out = np.empty(a.shape, np.float32)
    for i in range(a.shape[0]):
        scale = u[i]
        for k in range(a.shape[1]):
            out[i, k] = a[i, k] - scale * v[k]
    return out


@jit
def _dense(a: Any, u: Any, v: Any, b: Any, out: Any, flip_a: bool, flip_b: bool) -> None:
    a = _subtract_outer(a.T, v, u) if flip_a else _subtract_outer(a, u, v)
    # BLAS is column-major and takes everything by address, so ask it for out' = b' a'.
    integers = np.empty(7, np.int32)
    integers[0], integers[1] = (84 if flip_b else 78), (84 if flip_a else 78)  # "T" or "N"
    integers[2], integers[3], integers[4] = out.shape[1], out.shape[0], b.shape[0]
    integers[5], integers[6] = b.shape[0 if flip_b else 1], a.shape[1]
    scales = np.zeros(2, np.float32)
    scales[0] = 1
    _gemm(integers, scales, a, b, out)


@jit
def _gemm(integers: Any, scales: Any, a: Any, b: Any, out: Any) -> None:
    """A function of its own, because Numba keeps an array alive only while it is an argument."""
    flags, scale = integers.ctypes.data, scales.ctypes.data
    _sgemm(
        flags, flags + 4, flags + 8, flags + 12, flags + 16,
        scale, b.ctypes.data, flags + 20, a.ctypes.data, flags + 24,
        scale + 4, out.ctypes.data, flags + 8,
    )  # fmt: skip


@jit
def _is_sparse(a: Any) -> Any:
    """Judged on a few rows: a wrong guess costs time, not accuracy."""
    seen = nonzero = 0
    for i in range(0, a.shape[0], a.shape[0] // 16 + 1):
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
