"""Units with two states."""

import numpy as np
import scipy.special

from mfng.graph.ops import sigmoid, softplus
from mfng.graph.tree import Tensor
from mfng.units.base import MIN_PROBABILITY, NaturalParameters, Units, either, plogp


class Bernoulli(Units):
    """Units that are 0 or 1.

    Example:
        >>> import mfng
        >>> mfng.Layer("v", 8, mfng.Bernoulli()).width
        8
    """

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        return either(noise < self.mean_state(natural), 1, 0, noise.dtype)

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        return sigmoid(natural[0])

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        return softplus(natural[0])

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -plogp(mean) - plogp(1 - mean)

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return (scipy.special.logit(np.clip(mean, MIN_PROBABILITY, 1 - MIN_PROBABILITY)),)


class Spin(Units):
    """Units that are -1 or +1. The data may be coded either way, and comes back as it was.

    Example:
        >>> import mfng
        >>> ising = mfng.BoltzmannMachine(16, units=mfng.Spin())
    """

    state_range = (-1.0, 1.0)

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        return either(noise < sigmoid(2 * natural[0]), 1, -1, noise.dtype)

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        return 2 * sigmoid(2 * natural[0]) - 1

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        return softplus(2 * natural[0]) - natural[0]

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -plogp((1 + mean) / 2) - plogp((1 - mean) / 2)

    def encode_values(self, codes: np.ndarray) -> np.ndarray:
        return 2 * codes - 1

    def decode_states(self, states: np.ndarray) -> np.ndarray:
        return (states > 0).astype(states.dtype)

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return (Bernoulli().match_moments((1 + mean) / 2, variance)[0] / 2,)
