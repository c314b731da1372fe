"""Kinds of unit. Each is an exponential family whose natural parameters come from the energy."""

import abc
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import pytensor.tensor as pt
import scipy.special

from mfng.component import Component, Count
from mfng.errors import SettingError, UserError
from mfng.graph import random
from mfng.graph.function import constant
from mfng.graph.ops import sigmoid, softplus
from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor

# The field, which multiplies the state in the log-probability; for Gaussians, the precision too.
NaturalParameters: TypeAlias = tuple[Tensor, ...]

_IMPOSSIBLE = -1e4  # a field that no draw or sum can notice
_MIN_PROBABILITY = 1e-5  # keeps the field of a constant column finite


def _either(condition: Tensor, on: int, off: int, dtype: str) -> Tensor:
    """Not a cast, which PyTensor 3.0.7's Python mode does an element at a time."""
    return pt.where(condition, np.asarray(on, dtype), np.asarray(off, dtype))


def _plogp(probability: Tensor) -> Tensor:
    return probability * pt.log(pt.maximum(probability, np.float32(1e-30)))


class Units(Component):
    """The base of the unit types. States are matrices with `_columns` columns a unit.

    Symbolic methods return one value a column, so that cells can be masked before they are summed.
    """

    _columns = 1
    _range = (0.0, 1.0)  # of states and means
    _kind: Literal["binary", "categorical", "real"] = "binary"

    def _natural(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        """From ``slope``, the derivative of minus the energy by the placeholder ``state``."""
        return (slope,)

    def _noise(self, key: Tensor, like: Tensor) -> Tensor:
        return random.uniform(key, like)

    def _log_weight(self, natural: NaturalParameters, state: Tensor) -> Tensor:
        return natural[0] * state

    def _encode(self, codes: np.ndarray) -> np.ndarray:
        """States from data: 0/1, category numbers or real values, with NaN for a missing cell."""
        return codes

    def _decode(self, states: np.ndarray) -> np.ndarray:
        """Data from states, or the likeliest data from means."""
        return states

    def _levels(self, size: int) -> list[int] | None:
        """How many values each unit takes, if they can be counted."""
        return [2] * size

    def _neutral(self, width: int) -> np.ndarray:
        """The mean of units with no field."""
        return np.full(width, 0.5)

    def _soften(self, mean: np.ndarray) -> np.ndarray:
        """Means that rule no state out."""
        return 0.998 * mean + 0.002 * self._neutral(len(mean))

    @abc.abstractmethod
    def _draw(self, natural: NaturalParameters, noise: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def _mean(self, natural: NaturalParameters) -> Tensor: ...

    @abc.abstractmethod
    def _log_partition(self, natural: NaturalParameters) -> Tensor: ...

    @abc.abstractmethod
    def _entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        """What the mean-field bound adds to minus the energy of the means."""

    @abc.abstractmethod
    def _match(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        """Natural parameters of independent units with these moments."""


class Bernoulli(Units):
    """Units that are 0 or 1."""

    def _draw(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        return _either(noise < self._mean(natural), 1, 0, noise.dtype)

    def _mean(self, natural: NaturalParameters) -> Tensor:
        return sigmoid(natural[0])

    def _log_partition(self, natural: NaturalParameters) -> Tensor:
        return softplus(natural[0])

    def _entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -_plogp(mean) - _plogp(1 - mean)

    def _decode(self, states: np.ndarray) -> np.ndarray:
        return (states > 0.5).astype(states.dtype)

    def _match(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return (scipy.special.logit(np.clip(mean, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)),)


class Spin(Units):
    """Units that are -1 or +1."""

    _range = (-1.0, 1.0)

    def _draw(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        return _either(noise < sigmoid(2 * natural[0]), 1, -1, noise.dtype)

    def _mean(self, natural: NaturalParameters) -> Tensor:
        return 2 * sigmoid(2 * natural[0]) - 1

    def _log_partition(self, natural: NaturalParameters) -> Tensor:
        return softplus(2 * natural[0]) - natural[0]

    def _entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -_plogp((1 + mean) / 2) - _plogp((1 - mean) / 2)

    def _encode(self, codes: np.ndarray) -> np.ndarray:
        return 2 * codes - 1

    def _decode(self, states: np.ndarray) -> np.ndarray:
        return (states > 0).astype(states.dtype)

    def _neutral(self, width: int) -> np.ndarray:
        return np.zeros(width)

    def _match(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return (Bernoulli()._match((1 + mean) / 2, variance)[0] / 2,)


class Categorical(Units):
    """Potts units: each takes one of `categories` values, which may be a count for each unit.

    A state is one-hot, with as many columns for every unit as the largest count.
    """

    _kind = "categorical"

    def __init__(self, categories: Count | Sequence[Count]) -> None:
        self._counts = np.atleast_1d(categories)
        self._is_shared = np.ndim(categories) == 0
        if not len(self._counts) or self._counts.max() < 2:
            raise SettingError("categories", "Categorical: 'categories' should be 2 or more.")
        self._columns = int(self._counts.max())

    def _levels(self, size: int) -> list[int]:
        if not self._is_shared and len(self._counts) != size:
            raise UserError(
                f"Categorical has counts for {len(self._counts)} units, but its layer has {size}."
            )
        return list(np.broadcast_to(self._counts, size).tolist())

    def _exists(self, width: int) -> np.ndarray:
        """False for the columns that pad a unit with few categories."""
        counts = np.array(self._levels(width // self._columns))
        return (np.arange(self._columns) < counts[:, None]).ravel()

    def _grouped(self, matrix: Tensor) -> Tensor:
        return matrix.reshape((matrix.shape[0], -1, constant(self._columns, "int64")))

    def _natural(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        if self._is_shared:
            return (slope,)
        exists = self._exists(len(self._counts) * self._columns)
        return (slope + constant(np.where(exists, 0, _IMPOSSIBLE), slope.dtype),)

    def _draw(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        winner = self._grouped(natural[0] - pt.log(-pt.log(noise))).argmax(axis=2)  # Gumbel-max
        states = constant(np.arange(self._columns), "int64")
        one_hot = _either(pt.eq(winner[:, :, None], states), 1, 0, noise.dtype)
        return one_hot.reshape(noise.shape)

    def _log_probabilities(self, field: Tensor) -> Tensor:
        shifted = self._grouped(field) - self._grouped(field).max(axis=2, keepdims=True)
        return (shifted - pt.log(pt.exp(shifted).sum(axis=2, keepdims=True))).reshape(field.shape)

    def _mean(self, natural: NaturalParameters) -> Tensor:
        return pt.exp(self._log_probabilities(natural[0]))

    def _log_partition(self, natural: NaturalParameters) -> Tensor:
        # Each column gives the unit's whole value, so share it out by probability.
        log_probabilities = self._log_probabilities(natural[0])
        return pt.exp(log_probabilities) * (natural[0] - log_probabilities)

    def _entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -_plogp(mean)

    def _encode(self, codes: np.ndarray) -> np.ndarray:
        one_hot = (codes[:, :, None] == np.arange(self._columns)).astype(codes.dtype)
        one_hot[np.isnan(codes)] = np.nan
        return one_hot.reshape(len(codes), -1)

    def _decode(self, states: np.ndarray) -> np.ndarray:
        return states.reshape(len(states), -1, self._columns).argmax(axis=2).astype(states.dtype)

    def _neutral(self, width: int) -> np.ndarray:
        return self._exists(width) / np.repeat(self._levels(width // self._columns), self._columns)

    def _match(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        field = np.log(np.maximum(mean, _MIN_PROBABILITY))
        return (np.where(self._exists(len(mean)), field, _IMPOSSIBLE),)


class Gaussian(Units):
    """Real-valued units. The energy must be a quadratic in each, with no products among them."""

    _kind = "real"
    _range = (-1.0, 1.0)

    def _natural(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        precision = pt.grad(-slope.sum(), state, disconnected_inputs="ignore")
        return tuple(substitute([slope, precision], {state: pt.zeros_like(state)}))

    def _noise(self, key: Tensor, like: Tensor) -> Tensor:
        return random.normal(key, like)

    def _log_weight(self, natural: NaturalParameters, state: Tensor) -> Tensor:
        return (natural[0] - natural[1] * state / 2) * state

    def _draw(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        return self._mean(natural) + noise / pt.sqrt(natural[1])

    def _mean(self, natural: NaturalParameters) -> Tensor:
        return natural[0] / natural[1]

    def _log_partition(self, natural: NaturalParameters) -> Tensor:
        return natural[0] * self._mean(natural) / 2 + self._entropy(natural, None)

    def _entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        # The entropy, less the 1/2 that the variance adds to the energy of the mean.
        return pt.log(np.asarray(2 * np.pi, natural[1].dtype) / natural[1]) / 2

    def _levels(self, size: int) -> None:
        return None

    def _neutral(self, width: int) -> np.ndarray:
        return np.zeros(width)

    def _soften(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def _match(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        return mean / variance, 1 / variance
