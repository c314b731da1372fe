"""Counts out of a number of trials."""

import math

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count
from mfng.graph.ops import softplus
from mfng.graph.tree import Tensor
from mfng.units.base import NaturalParameters, Units
from mfng.units.binary import Bernoulli
from mfng.units.counting import draw_count


class Binomial(Units):
    """Counts from 0 to `trials`. The energy leaves out the base measure, `trials` choose x.

    Args:
        trials: The greatest count. Each trial succeeds with the probability sigmoid(field).

    Example:
        >>> import math, mfng
        >>> model = mfng.BoltzmannMachine(1, units=mfng.Binomial(4))
        >>> round(16 * math.exp(mfng.evaluate(model, [[2]]).log_likelihood))
        6
    """

    value_kind = "count"

    def __init__(self, trials: Count) -> None:
        self.trials = trials
        self.value_range = self.state_range = (0.0, float(trials))

    def log_base_measure(self, state: Tensor) -> Tensor:
        whole = np.asarray(math.lgamma(self.trials + 1), state.dtype)
        return whole - pt.gammaln(state + 1) - pt.gammaln(self.trials - state + 1)

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        return np.asarray(self.trials, natural[0].dtype) * softplus(natural[0])

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        field, trials = natural[0].astype("float64"), self.trials
        p, q = pt.sigmoid(field), pt.sigmoid(-field)
        return draw_count(
            noise,
            (trials * p, trials * p * q, trials * p * q * (q - p)),
            lambda k: k * field - self.log_partition((field,)) + self.log_base_measure(k),
            lambda k: field + pt.log((trials - k) / (k + 1)),
        )

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return Bernoulli().match_moments(mean / self.trials, variance)
