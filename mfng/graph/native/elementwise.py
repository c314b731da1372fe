"""Vectorised, threaded float32 loops: sigmoid, softplus and uniform draws.

PyTensor's own call the C library for each element, and cost as much as the matrix products.
These polynomials are good to about 2e-7.
"""

import math
from typing import Any

import numba
import numpy as np
from numba import types

from mfng.graph.native.symbols import jit, publish, thread_count
from mfng.graph.random import splitmix

SIGMOID, SOFTPLUS, UNIFORM = range(3)
MIN_THREAD_WORK = 4000  # elements below which another thread does not pay

f32 = np.float32
# Taylor coefficients of 2**x on [-1/2, 1/2], and of atanh(s)/s in s**2, highest power first.
_EXP2 = tuple(f32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
_ATANH = tuple(f32(1 / k) for k in range(11, 0, -2))

# Which function; the key, for draws; the source's and the target's address; the element count.
_SIGNATURE = types.void(types.int64, types.uint64, types.voidptr, types.voidptr, types.int64)
kernel = types.ExternalFunction("mfng_map", _SIGNATURE)
_map_range = types.ExternalFunction("mfng_map_range", types.void(*_SIGNATURE.args, types.int64))
_splitmix = jit(splitmix)


@jit(fastmath={"contract"}, forceinline=True)
def _polynomial(coefficients: Any, x: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@jit(forceinline=True)
def _exp_of_minus_abs(x: Any) -> Any:
    power = -abs(x) * f32(math.log2(math.e))
    # The floor keeps products of the result clear of denormal numbers, which are slow.
    power = f32(-40) if power < f32(-40) else power
    whole = np.floor(power + f32(0.5))
    scale = np.int32((np.int32(whole) + 127) << 23).view(f32)
    return scale * _polynomial(_EXP2, power - whole)


@jit
def _apply(which: int, key: Any, source: Any, target: Any, first: int) -> None:
    if which == SIGMOID:
        for i in range(len(target)):
            small = _exp_of_minus_abs(source[i])
            target[i] = (small if source[i] < 0 else f32(1)) / (f32(1) + small)
    elif which == SOFTPLUS:
        for i in range(len(target)):
            x = source[i]
            small = _exp_of_minus_abs(x)
            ratio = small / (f32(2) + small)  # log(1 + small) = 2 atanh(ratio)
            target[i] = (x if x > 0 else f32(0)) + f32(2) * ratio * _polynomial(
                _ATANH, ratio * ratio
            )
    else:
        for i in range(len(target)):
            top = np.int32(_splitmix(key, np.uint64(first + i)) >> np.uint64(41))
            target[i] = (f32(top) + f32(0.5)) * f32(2.0**-23)


def _range(which: int, key: Any, source: Any, target: Any, first: int, last: int) -> None:
    source, target = numba.carray(source, last, f32), numba.carray(target, last, f32)
    _apply(which, key, source[first:], target[first:], first)


def _share_out(which: int, key: Any, source: Any, target: Any, count: int) -> None:
    threads: Any = np.int32(thread_count())
    parts = min(threads, count // MIN_THREAD_WORK)
    if parts <= 1:
        _map_range(which, key, source, target, 0, count)
    else:
        for part in numba.prange(parts):
            index = np.int64(part)
            _map_range(
                which, key, source, target, count * index // parts, count * (index + 1) // parts
            )


def load() -> None:
    publish(_map_range, _range)
    publish(kernel, _share_out, parallel=True)
