"""Real-valued units."""

from typing import Literal

import numpy as np
import pytensor.tensor as pt

from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor
from mfng.units.base import NaturalParameters, Units


class Gaussian(Units):
    """Real-valued units. The energy must be a quadratic in each, with no products among them.

    Example:
        >>> import mfng
        >>> sorted(mfng.DBM([3, 2], visible=mfng.Gaussian()).params)
        ['W1', 'bias0', 'bias1', 'log_variance']
    """

    value_kind = "real"
    state_range = (-1.0, 1.0)
    noise_kind: Literal["uniform", "normal"] = "normal"

    def natural_parameters(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        precision = pt.grad(-slope.sum(), state, disconnected_inputs="ignore")
        return (
            substitute(slope, {state: pt.zeros_like(state)}),
            substitute(precision, {state: pt.ones_like(state)}),  # abs(x) ** 2 has a kink at 0
        )

    def log_weight(self, natural: NaturalParameters, state: Tensor) -> Tensor:
        return (natural[0] - natural[1] * state / 2) * state

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        return self.mean_state(natural) + noise / pt.sqrt(natural[1])

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        return natural[0] / natural[1]

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        return natural[0] * self.mean_state(natural) / 2 + self.mean_field_entropy(natural, None)

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        # The entropy, less the 1/2 that the variance adds to the energy of the mean.
        return pt.log(np.asarray(2 * np.pi, natural[1].dtype) / natural[1]) / 2

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return mean / variance, 1 / variance
