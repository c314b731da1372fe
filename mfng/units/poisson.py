"""Counts with no upper limit."""

import math

import numpy as np
import pytensor.tensor as pt

from mfng.graph.tree import Tensor
from mfng.units.base import MIN_PROBABILITY, NaturalParameters, Units
from mfng.units.counting import draw_count


class Poisson(Units):
    """Counts from 0 up, at the rate exp(field). The energy leaves out the base measure, 1 / x!.

    Example:
        >>> import mfng
        >>> model = mfng.DBM([3, 1], visible=mfng.Poisson(), weight_scale=0)
        >>> round(mfng.evaluate(model, [[0, 1, 2]]).log_likelihood, 3)  # -3 - log 2
        -3.693
    """

    value_kind, value_range, state_range = "count", (0, math.inf), (0.0, 2.0)

    def log_base_measure(self, state: Tensor) -> Tensor:
        return -pt.gammaln(state + 1)

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        return pt.exp(natural[0])

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        field = natural[0].astype("float64")
        rate = pt.exp(field)
        return draw_count(
            noise,
            (rate, rate, rate),
            lambda k: k * field - rate + self.log_base_measure(k),
            lambda k: field - pt.log(k + 1),
        )

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return (np.log(np.maximum(mean, MIN_PROBABILITY)),)
