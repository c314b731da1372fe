"""Float32 functions for kernels, as polynomials that are good to about 2e-7, and random draws."""

import math
from collections.abc import Sequence

from mfng.graph.native.vectors import F32, I32, Value, lane_numbers, where
from mfng.graph.random import GAMMA, splitmix

# Taylor coefficients of 2**x on [-1/2, 1/2], and of atanh(s)/s in s**2, highest power first.
_EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(6, -1, -1)]
_ATANH = [1 / k for k in range(11, 0, -2)]
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the last bits
_ROOT_HALF = 0x3F3504F3  # as a float's bits


def _polynomial(coefficients: Sequence[float], x: Value) -> Value:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def exp_of_minus(x: Value) -> Value:
    """For x above -80. The floor keeps clear of denormal numbers, which are slow."""
    power = x * -math.log2(math.e)
    power = where(power < -40, -40, power)
    shifted = power + _ROUNDER
    scale = ((shifted.view(I32) + 127) << 23).view(F32)
    return scale * _polynomial(_EXP2, power - (shifted - _ROUNDER))


def _log_of_ratio(s: Value) -> Value:
    """log((1 + s) / (1 - s)), for s up to 1/3."""
    return 2 * s * _polynomial(_ATANH, s * s)


def log(x: Value) -> Value:
    """For positive x."""
    bits = x.view(I32) + ((127 << 23) - _ROOT_HALF)
    near_one = ((bits & (2**23 - 1)) + _ROOT_HALF).view(F32)
    return ((bits >> 23) - 127).to(F32) * math.log(2) + _log_of_ratio(
        (near_one - 1) / (near_one + 1)
    )


def sigmoid(x: Value) -> Value:
    small = exp_of_minus(abs(x))
    return where(x < 0, small, 1) / (1 + small)


def softplus(x: Value) -> Value:
    small = exp_of_minus(abs(x))
    return where(x > 0, x, 0) + _log_of_ratio(small / (2 + small))


def uniform(key: Value, first: Value, lanes: int) -> Value:
    """The same bits as the operation `Uniform` gives, from cell ``first`` on."""
    # Skipping ahead is adding to the seed, so the lanes' steps are constants.
    top = splitmix(key + first * GAMMA, lane_numbers(lanes)) >> 41
    return (top.to(I32).to(F32) + 0.5) * 2.0**-23
