"""Element-wise float32 expressions as one pass over memory, and uniform draws."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from mfng.graph.native import functions
from mfng.graph.native.kernel import kernel
from mfng.graph.native.panels import contiguous
from mfng.graph.native.threads import share_out
from mfng.graph.native.vectors import F32, Array, Cell, Value, number, span, where

_LANES = 16

OPERATIONS: dict[str, Any] = {
    "add": lambda *terms: functools.reduce(operator.add, terms),
    "mul": lambda *factors: functools.reduce(operator.mul, factors),
    "sub": operator.sub,
    "true_div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "sqr": lambda x: x * x,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    "sigmoid": functions.sigmoid,
    "softplus": functions.softplus,
}

Expression = int | tuple[Any, ...]  # an input's number, or an operation's name and its operands


@kernel
def _evaluate(
    inputs: list[Array], out: Array, width: Value, first: Value, last: Value,
    *, expression: Expression, spread: tuple[tuple[bool, bool], ...], axis: int | None,
) -> None:  # fmt: skip
    def value(part: Expression, row: Value, column: Value, lanes: int) -> Value:
        if isinstance(part, tuple):
            return OPERATIONS[part[0]](*(value(x, row, column, lanes) for x in part[1:]))
        down, across = spread[part]
        if across:
            return inputs[part][0 if down else row]
        return inputs[part][column if down else row * width + column, lanes]

    whole = width - width % _LANES
    for row in span(first, last):
        for start, stop, lanes in [(0, whole, _LANES), (whole, width, 1)]:
            total = Cell(number(0, F32, lanes))
            for column in span(start, stop, lanes):
                result = value(expression, row, column, lanes)
                if axis is None:
                    out[row * width + column] = result
                elif axis == 0:
                    out[column] = out[column, lanes] + result
                else:
                    total.value += result
            if axis == 1:
                out[row] += total.value.fold(operator.add)


@functools.lru_cache(1000)
def _broadcast(*shapes: tuple[int, ...]) -> tuple[tuple[int, ...], int, int, Any]:
    """The result's shape, its rows and width, and along which axes each input is spread."""
    shape = np.broadcast_shapes(*shapes)
    rows, width = (1, *shape)[-2:]
    sizes = [(1, 1, *x)[-2:] for x in shapes]
    return shape, rows, width, tuple((down != rows, across != width) for down, across in sizes)


def evaluate(expression: Expression, inputs: Sequence[Any], axis: int | None) -> np.ndarray:
    """The inputs are vectors or matrices that broadcast together, or scalars. The result is summed
    along ``axis``, if there is one.
    """
    arrays = [contiguous(x) for x in inputs]
    shape, rows, width, spread = _broadcast(*[x.shape for x in arrays])
    out = np.empty(shape, np.float32) if axis is None else np.zeros(shape[1 - axis], np.float32)
    fixed = {"expression": expression, "spread": spread, "axis": axis}
    work = 0 if axis == 0 else rows * width / 2  # all rows add to the same cells
    share_out(functools.partial(_evaluate, arrays, out, width, **fixed), rows, work)
    return out


@kernel
def _uniform(key: Array, out: Array, first: Value, last: Value) -> None:
    for cell in span(first * _LANES, last * _LANES, _LANES):
        out[cell] = functions.uniform(key[0], cell, _LANES)


def uniform(key: Any, like: np.ndarray) -> np.ndarray:
    count = -(-like.size // _LANES)
    out = np.empty(count * _LANES, np.float32)
    share_out(functools.partial(_uniform, np.array(key), out), count, out.size)
    return out[: like.size].reshape(like.shape)
