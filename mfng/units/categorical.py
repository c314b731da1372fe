"""Potts units."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count
from mfng.errors import SettingError, UserError
from mfng.graph.function import constant
from mfng.graph.tree import Tensor
from mfng.units.base import MIN_PROBABILITY, NaturalParameters, Units, either, plogp

_IMPOSSIBLE = -1e4  # a field that no draw or sum can notice


class Categorical(Units):
    """Potts units: each takes one of several values.

    A state is one-hot, with as many columns for every unit as the largest count.

    Args:
        categories: How many values there are: one count, or one for each unit.

    Example:
        >>> import mfng
        >>> mfng.Layer("answers", 2, mfng.Categorical([4, 3])).width
        8
    """

    value_kind = "categorical"

    def __init__(self, categories: Count | Sequence[Count]) -> None:
        self._counts = np.atleast_1d(categories)
        self._is_shared = np.ndim(categories) == 0
        if not len(self._counts) or self._counts.max() < 2:
            raise SettingError("categories", "Categorical: 'categories' should be 2 or more.")
        self.columns_per_unit = int(self._counts.max())

    def count_levels(self, size: int) -> list[int]:
        if not self._is_shared and len(self._counts) != size:
            raise UserError(
                f"Categorical has counts for {len(self._counts)} units, but its layer has {size}."
            )
        return list(np.broadcast_to(self._counts, size).tolist())

    def _exists(self, width: int) -> np.ndarray:
        """False for the columns that pad a unit with few categories."""
        counts = np.array(self.count_levels(width // self.columns_per_unit))
        return (np.arange(self.columns_per_unit) < counts[:, None]).ravel()

    def _grouped(self, matrix: Tensor) -> Tensor:
        return matrix.reshape((matrix.shape[0], -1, constant(self.columns_per_unit, "int64")))

    def natural_parameters(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        if self._is_shared:
            return (slope,)
        exists = self._exists(len(self._counts) * self.columns_per_unit)
        return (slope + constant(np.where(exists, 0, _IMPOSSIBLE), slope.dtype),)

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        winner = self._grouped(natural[0] - pt.log(-pt.log(noise))).argmax(axis=2)  # Gumbel-max
        states = constant(np.arange(self.columns_per_unit), "int64")
        one_hot = either(pt.eq(winner[:, :, None], states), 1, 0, noise.dtype)
        return one_hot.reshape(noise.shape)

    def _log_probabilities(self, field: Tensor) -> Tensor:
        shifted = self._grouped(field) - self._grouped(field).max(axis=2, keepdims=True)
        return (shifted - pt.log(pt.exp(shifted).sum(axis=2, keepdims=True))).reshape(field.shape)

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        return pt.exp(self._log_probabilities(natural[0]))

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        # Each column gives the unit's whole value, so share it out by probability.
        log_probabilities = self._log_probabilities(natural[0])
        return pt.exp(log_probabilities) * (natural[0] - log_probabilities)

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -plogp(mean)

    def encode_values(self, codes: np.ndarray) -> np.ndarray:
        one_hot = (codes[:, :, None] == np.arange(self.columns_per_unit)).astype(codes.dtype)
        one_hot[np.isnan(codes)] = np.nan
        return one_hot.reshape(len(codes), -1)

    def decode_states(self, states: np.ndarray) -> np.ndarray:
        return (
            states.reshape(len(states), -1, self.columns_per_unit)
            .argmax(axis=2)
            .astype(states.dtype)
        )

    def neutral_mean(self, width: int) -> np.ndarray:
        return self._exists(width) / np.repeat(
            self.count_levels(width // self.columns_per_unit), self.columns_per_unit
        )

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        field = np.log(np.maximum(mean, MIN_PROBABILITY))
        return (np.where(self._exists(len(mean)), field, _IMPOSSIBLE),)
