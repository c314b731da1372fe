"""A count from one uniform draw, by adding up probabilities until they pass it."""

from collections.abc import Callable

import pytensor.tensor as pt

from mfng.graph.loops import loop
from mfng.graph.tree import Tensor, Tree

_MOST_VARIANCE = 1000  # above it, the skewed normal's distribution function is within 2e-5
_MOST_STEPS = 500
_NEGLIGIBLE = -25  # a log-probability


def draw_count(
    noise: Tensor,
    cumulants: tuple[Tensor, Tensor, Tensor],
    log_probability: Callable[[Tensor], Tensor],
    log_ratio: Callable[[Tensor], Tensor],
) -> Tensor:
    """From the first three cumulants, log p(k) and log p(k + 1) / p(k), all in float64."""
    (mean, variance, third), level = cumulants, noise.astype("float64")
    z = 2**0.5 * pt.erfinv(2 * level - 1)
    wide = pt.floor(mean + pt.sqrt(variance) * z + third / variance * (z**2 - 1) / 6 + 0.5)
    is_narrow = variance < _MOST_VARIANCE
    first = pt.fill(level, pt.maximum(pt.floor(mean - 6 * pt.sqrt(variance) - 8), 0))

    def is_short(now: Tree) -> Tensor:
        return (now["left"] > 0) & ((now["count"] < mean) | (now["log_p"] > _NEGLIGIBLE))

    def step(_: Tensor, now: Tree) -> Tree:
        moves, log_p = is_short(now), now["log_p"] + log_ratio(now["count"])
        moves &= log_p > -1e300  # not past the last count
        return {
            "count": now["count"] + moves,
            "log_p": pt.where(moves, log_p, 0),
            "left": pt.where(moves, now["left"] - pt.exp(log_p), 0),
        }

    log_p = log_probability(first)
    start = {"count": first, "log_p": log_p, "left": pt.where(is_narrow, level - pt.exp(log_p), 0)}
    last = loop(step, start, _MOST_STEPS, "count", stop=lambda now: ~(now["left"] > 0).any())
    return pt.where(is_narrow, last["count"], wide).astype(noise.dtype)
