"""The library's operations under PyTensor's Numba mode, for functions that users compile."""

import hashlib
from typing import Any

import numpy as np
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from mfng.graph.ops import Product, Squash
from mfng.graph.tree import Flatten, Unflatten

_SQUASHES = {"sigmoid": "1 / (1 + np.exp(-x0))", "softplus": "np.logaddexp(x0, np.float32(0))"}


def _generate(node: Any, *lines: str) -> Any:
    """Numba cannot loop over arrays of different ranks, so the source is written out. PyTensor
    caches the compiled code by the key, which is that source.
    """
    arguments = ", ".join(f"x{i}" for i in range(len(node.inputs)))
    source = "\n    ".join([f"def form({arguments}):", *lines])
    function = compile_numba_function_src(source, "form", {"np": np})
    return numba_njit(function), "mfng_" + hashlib.sha256(source.encode()).hexdigest()


@register_funcify_and_cache_key(Squash)
def _squash(op: Squash, node: Any, **kwargs: Any) -> Any:
    return _generate(node, f"return ({_SQUASHES[op.function]}).astype(np.float32)")


@register_funcify_and_cache_key(Product)
def _product(op: Product, node: Any, **kwargs: Any) -> Any:
    left = "np.ascontiguousarray(x0 - x1) if len(x1) else np.ascontiguousarray(x0)"
    product = f"left{'.T' * op.transpose_a} @ np.ascontiguousarray(x2){'.T' * op.transpose_b}"
    return _generate(node, f"left = {left}", f"return {product}")


@register_funcify_and_cache_key(Flatten)
def _flatten(op: Flatten, node: Any, **kwargs: Any) -> Any:
    parts = "".join(f"np.ascontiguousarray(x{i}).ravel(), " for i in range(len(node.inputs)))
    return _generate(node, f"return np.concatenate(({parts}))")


@register_funcify_and_cache_key(Unflatten)
def _unflatten(op: Unflatten, node: Any, **kwargs: Any) -> Any:
    likes = [f"x{i}" for i in range(1, len(node.inputs))]
    starts = [" + ".join(["0", *(f"{x}.size" for x in likes[:i])]) for i in range(len(likes))]
    pairs = zip(starts, likes, strict=True)
    cuts = [f"x0[{start}:][: {x}.size].copy().reshape({x}.shape)" for start, x in pairs]
    return _generate(node, f"return {', '.join(cuts)}")
