"""The product kernel's inner loops, in LLVM's portable vectors. Arrays come as addresses.

Numba's own code for these runs at half the speed or less.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

PANEL = 64  # sums that stay in vector registers while a row is added up
TILE = 8

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_TILE_ROW = ir.VectorType(_FLOAT, TILE)


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(
        ir.Constant(ir.VectorType(value.type, lanes), None), value, _INDEX(0)
    )
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_INDEX, lanes), None))


@intrinsic
def add_rows(context: Any, panel: Any, rows: Any, weights: Any, count: Any, out: Any) -> Any:
    """``out += weights[rows[:count]] @ panel[rows[:count]]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_FLOAT, PANEL)
        panel, rows, weights, out = (
            builder.inttoptr(arguments[position], kind.as_pointer())
            for position, kind in [(0, vector), (1, _INDEX), (2, _FLOAT), (4, vector)]
        )
        total = cgutils.alloca_once_value(builder, builder.load(out, align=4))
        with cgutils.for_range(builder, arguments[3]) as loop:
            row = builder.load(builder.gep(rows, [loop.index]))
            term = builder.fmul(
                _spread(builder, builder.load(builder.gep(weights, [row])), PANEL),
                builder.load(builder.gep(panel, [row]), align=4),
                flags=["contract"],
            )
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), out, align=4)
        return context.get_dummy_value()

    return numba.void(panel, rows, weights, count, out), generate


@intrinsic
def list_tile(context: Any, cells: Any, first: Any, patterns: Any, out: Any) -> Any:
    """Write the positions, from ``first``, of the non-zeros among eight cells, and count them.

    Row p of ``patterns`` lists the bits that are set in p. All eight places are written.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, first, patterns, out = arguments
        positions = ir.VectorType(_INDEX, TILE).as_pointer()
        values = builder.load(builder.inttoptr(cells, _TILE_ROW.as_pointer()), align=4)
        is_set = builder.fcmp_unordered("!=", values, ir.Constant(_TILE_ROW, None))
        pattern = builder.zext(builder.bitcast(is_set, ir.IntType(TILE)), ir.IntType(64))
        found = builder.load(builder.gep(builder.inttoptr(patterns, positions), [pattern]), align=4)
        start = _spread(builder, builder.trunc(first, _INDEX), TILE)
        builder.store(builder.add(found, start), builder.inttoptr(out, positions), align=4)
        return builder.ctpop(pattern)

    return numba.int64(cells, first, patterns, out), generate


def _tile_rows(builder: Any, start: Any, stride: Any) -> list[Any]:
    addresses = [builder.add(start, builder.mul(stride, stride.type(4 * i))) for i in range(TILE)]
    return [builder.inttoptr(address, _TILE_ROW.as_pointer()) for address in addresses]


@intrinsic
def transpose_tile(
    context: Any, source: Any, source_stride: Any, target: Any, target_stride: Any
) -> Any:
    """Eight by eight cells, by swapping ever larger blocks. Strides count cells."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [builder.load(row, align=4) for row in _tile_rows(builder, *arguments[:2])]
        for size in (1, 2, 4):
            upper = [TILE + j - size if j & size else j for j in range(TILE)]
            masks = [upper, [j + size for j in upper]]
            for i in (i for i in range(TILE) if not i & size):
                rows[i], rows[i + size] = [
                    builder.shuffle_vector(
                        rows[i], rows[i + size], ir.Constant(ir.VectorType(_INDEX, TILE), mask)
                    )
                    for mask in masks
                ]
        for row, place in zip(rows, _tile_rows(builder, *arguments[2:]), strict=True):
            builder.store(row, place, align=4)
        return context.get_dummy_value()

    return numba.void(source, source_stride, target, target_stride), generate


@intrinsic
def as_floats(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _FLOAT.as_pointer())

    return numba.types.CPointer(numba.float32)(address), generate
