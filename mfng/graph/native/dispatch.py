"""Numba implementations of the library's operations."""

from typing import Any

import numpy as np
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import (
    numba_njit,
    register_funcify_and_cache_key,
    register_funcify_default_op_cache_key,
)

from mfng.graph.native import elementwise, product
from mfng.graph.native.symbols import source_digest
from mfng.graph.ops import Product, Row, Squash
from mfng.graph.random import Split, Uniform, splitmix
from mfng.graph.tree import Flatten, Unflatten

_VERSION = int(source_digest(), 16)  # PyTensor caches compiled code by this key
f32 = np.float32
_splitmix = numba_njit(splitmix)


@numba_njit
def _map(which: int, key: Any, source: Any, target: Any) -> None:
    """A function of its own, because Numba keeps an array alive only while it is an argument."""
    elementwise.kernel(which, key, source.ctypes, target.ctypes, target.size)


@register_funcify_default_op_cache_key(Squash)
def _squash(op: Any, **kwargs: Any) -> Any:
    elementwise.load()
    which = {"sigmoid": elementwise.SIGMOID, "softplus": elementwise.SOFTPLUS}[op.function]

    @numba_njit
    def squash(x: Any) -> Any:
        out = np.empty(x.shape, f32)
        _map(which, np.uint64(0), np.ascontiguousarray(x), out)
        return out

    return squash, _VERSION


@register_funcify_default_op_cache_key(Split)
def _split(op: Any, **kwargs: Any) -> Any:
    @numba_njit
    def split(key: Any, index: Any) -> Any:
        return np.asarray(_splitmix(np.uint64(key.item()), np.uint64(index.item())))

    return split, _VERSION


@register_funcify_default_op_cache_key(Uniform)
def _uniform(op: Any, **kwargs: Any) -> Any:
    elementwise.load()
    shift, scale = np.uint64(64 - op.bits), 2.0**-op.bits

    @numba_njit
    def single(key: Any, like: Any) -> Any:
        out = np.empty(like.shape, f32)
        _map(elementwise.UNIFORM, np.uint64(key.item()), out, out)
        return out

    @numba_njit
    def double(key: Any, like: Any) -> Any:
        out = np.empty(like.size)
        for index in range(out.size):
            out[index] = (
                (_splitmix(np.uint64(key.item()), np.uint64(index)) >> shift) + 0.5
            ) * scale
        return out.reshape(like.shape)

    return single if op.dtype == "float32" else double, _VERSION


@numba_njit
def _call_kernel(a: Any, u: Any, v: Any, b: Any, out: Any, flip_a: bool, flip_b: bool) -> None:
    product.kernel(
        a.ctypes, u.ctypes, v.ctypes, b.ctypes, out.ctypes,
        len(u), len(v), out.shape[1], flip_a, flip_b,
    )  # fmt: skip


@register_funcify_default_op_cache_key(Product)
def _product(op: Any, **kwargs: Any) -> Any:
    product.load()
    flip_a, flip_b = op.transpose_a, op.transpose_b
    row_axis, depth_axis = int(flip_a), int(flip_b)

    @numba_njit
    def multiply(a: Any, offset: Any, b: Any) -> Any:
        if a.shape[1 - row_axis] != b.shape[depth_axis] or len(offset) not in (0, a.shape[1]):
            raise ValueError("The shapes in a matrix product do not match")
        out = np.empty((a.shape[row_axis], b.shape[1 - depth_axis]), f32)
        ones, shift = np.empty(a.shape[0], f32), np.empty(a.shape[1], f32)
        for i in range(len(ones)):
            ones[i] = 1
        for k in range(len(shift)):
            shift[k] = offset[k] if len(offset) else 0
        u, v = (shift, ones) if flip_a else (ones, shift)
        _call_kernel(np.ascontiguousarray(a), u, v, np.ascontiguousarray(b), out, flip_a, flip_b)
        return out

    return multiply, _VERSION


@register_funcify_default_op_cache_key(Row)
def _row(op: Any, **kwargs: Any) -> Any:
    @numba_njit
    def row(vector: Any) -> Any:
        return np.ascontiguousarray(vector).reshape(1, len(vector))

    return row, _VERSION


@numba_njit
def _copy(source: Any, target: Any) -> int:
    """Fill the shorter vector's length. A loop compiles far faster than a slice assignment."""
    count = min(len(source), len(target))
    for index in range(count):
        target[index] = source[index]
    return count


@numba_njit
def _cut(vector: Any, start: int, like: Any) -> Any:
    part = np.empty(like.size, vector.dtype)
    _copy(vector[start:], part)
    return part.reshape(like.shape)


def _generate(op: Any, node: Any, lines: list[str]) -> Any:
    """Numba cannot loop over arrays of different ranks, so the loop is written out."""
    name, arguments = type(op).__name__, ", ".join(f"x{i}" for i in range(len(node.inputs)))
    source = "\n    ".join([f"def {name}({arguments}):", *lines])
    function = compile_numba_function_src(source, name, globals())
    return numba_njit(function), f"mfng_{name}_{len(node.inputs)}_{_VERSION}"


@register_funcify_and_cache_key(Flatten)
def _flatten(op: Any, node: Any, **kwargs: Any) -> Any:
    parts = [f"x{i}" for i in range(len(node.inputs))]
    lines = [f"out, at = np.empty({' + '.join(f'{x}.size' for x in parts)}, x0.dtype), 0"]
    lines += [f"at += _copy(np.ascontiguousarray({x}).ravel(), out[at:])" for x in parts]
    return _generate(op, node, [*lines, "return out"])


@register_funcify_and_cache_key(Unflatten)
def _unflatten(op: Any, node: Any, **kwargs: Any) -> Any:
    likes = [f"x{i}" for i in range(1, len(node.inputs))]
    starts = [" + ".join(["0", *(f"{x}.size" for x in likes[:i])]) for i in range(len(likes))]
    cuts = [f"_cut(x0, np.int64({start}), {x})" for start, x in zip(starts, likes, strict=True)]
    return _generate(op, node, [f"return {', '.join(cuts)}"])
