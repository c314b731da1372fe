"""Potts units."""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count
from mfng.errors import SettingError, UserError
from mfng.graph.function import constant
from mfng.graph.tree import Tensor
from mfng.units.base import MIN_PROBABILITY, NaturalParameters, Units, either, plogp

IMPOSSIBLE = -1e4  # a field that no draw or sum can notice


class Categorical(Units):
    """Potts units: each takes one of several values, and its state is one-hot.

    Args:
        categories: How many values there are: one count, or one for each unit.
        packed: Give each unit only its own columns, so that a layer costs the sum of its counts.
            Otherwise all have as many as the largest, and a state reshapes to units by categories.
        one_hot: If the data has 0/1 columns in place of each unit's one, how many for each. Where
            that is one fewer than the categories, the last category is that none is on.

    Example:
        >>> import mfng
        >>> mfng.Layer("answers", 2, mfng.Categorical([4, 3])).width
        8
        >>> mfng.Layer("answers", 2, mfng.Categorical([4, 3], packed=True)).width
        7
    """

    value_kind = "categorical"

    def __init__(
        self,
        categories: Count | Sequence[Count],
        packed: bool = False,
        one_hot: Sequence[Count] | None = None,
    ) -> None:
        self._counts = np.atleast_1d(categories)
        self._is_shared = np.ndim(categories) == 0
        if not len(self._counts) or self._counts.max() < 2:
            raise SettingError("categories", "Categorical: 'categories' should be 2 or more.")
        self.columns_per_unit = int(self._counts.max())
        self._is_ragged = packed and len(set(self._counts)) > 1
        self._one_hot = None if one_hot is None else np.array(one_hot)
        if one_hot is not None and (
            self._is_shared
            or len(one_hot) != len(self._counts)
            or not np.isin(self._counts - one_hot, (0, 1)).all()
        ):
            raise SettingError(
                "one_hot", "Categorical: 'one_hot' should list each unit's count, or one fewer."
            )

    def count_levels(self, size: int) -> list[int]:
        if not self._is_shared and len(self._counts) != size:
            raise UserError(
                f"Categorical has counts for {len(self._counts)} units, but its layer has {size}."
            )
        return list(np.broadcast_to(self._counts, size).tolist())

    def _layout(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """For each column, its category's number, and how many categories its unit has."""
        size = width // self.columns_per_unit if self._is_shared else len(self._counts)
        owners, counts = column_owners(self, size), np.array(self.count_levels(size))
        return np.arange(width) - np.searchsorted(owners, owners), counts[owners]

    def _exists(self, width: int) -> np.ndarray:
        """False for the columns that pad a unit with few categories."""
        return np.asarray(np.less(*self._layout(width)))

    def _by_unit(self, function: Callable[[Tensor, int], Tensor], matrix: Tensor) -> Tensor:
        """``function`` maps rows by units by categories to the same, and is told the last size."""

        def apply(part: Tensor, count: int) -> Tensor:
            grouped = part.reshape((part.shape[0], -1, constant(count, "int64")))
            return function(grouped, count).reshape(part.shape)

        if not self._is_ragged:
            return apply(matrix, self.columns_per_unit)
        counts = np.repeat(self._counts, self._counts)
        parts = [apply(matrix[:, np.flatnonzero(counts == x)], x) for x in np.unique(counts)]
        return pt.concatenate(parts, axis=1)[:, np.argsort(np.argsort(counts, kind="stable"))]

    def natural_parameters(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        if self._is_shared or self._is_ragged:
            return (slope,)
        exists = self._exists(len(self._counts) * self.columns_per_unit)
        return (slope + constant(np.where(exists, 0, IMPOSSIBLE), slope.dtype),)

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        def winners(scores: Tensor, count: int) -> Tensor:
            is_best = pt.eq(scores.argmax(axis=2)[:, :, None], constant(np.arange(count), "int64"))
            return either(is_best, 1, 0, noise.dtype)

        return self._by_unit(winners, natural[0] - pt.log(-pt.log(noise)))  # Gumbel-max

    def _log_probabilities(self, field: Tensor) -> Tensor:
        def normalize(fields: Tensor, count: int) -> Tensor:
            shifted = fields - fields.max(axis=2, keepdims=True)
            return shifted - pt.log(pt.exp(shifted).sum(axis=2, keepdims=True))

        return self._by_unit(normalize, field)

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        return pt.exp(self._log_probabilities(natural[0]))

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        # Each column gives the unit's whole value, so share it out by probability.
        log_probabilities = self._log_probabilities(natural[0])
        return pt.exp(log_probabilities) * (natural[0] - log_probabilities)

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return -plogp(mean)

    def encode_values(self, codes: np.ndarray) -> np.ndarray:
        spread = np.repeat(codes, unit_widths(self, codes.shape[1]), axis=1)
        one_hot = (spread == self._layout(spread.shape[1])[0].astype(codes.dtype)).astype(
            codes.dtype
        )
        return np.where(np.isnan(spread), spread, one_hot) if np.isnan(codes).any() else one_hot

    def decode_states(self, states: np.ndarray) -> np.ndarray:
        if self._is_ragged:
            parts = np.split(states, np.cumsum(self._counts)[:-1], axis=1)
            return np.column_stack([x.argmax(axis=1) for x in parts]).astype(states.dtype)
        grouped = states.reshape(len(states), -1, self.columns_per_unit)
        return grouped.argmax(axis=2).astype(states.dtype)

    def neutral_mean(self, width: int) -> np.ndarray:
        return np.asarray(self._exists(width) / self._layout(width)[1])

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        field = np.log(np.maximum(mean, MIN_PROBABILITY))
        return (np.where(self._exists(len(mean)), field, IMPOSSIBLE),)


def ragged_widths(units: Units) -> np.ndarray | None:
    """Each unit's number of columns, if these differ."""
    return units._counts if isinstance(units, Categorical) and units._is_ragged else None


def unit_widths(units: Units, size: int) -> np.ndarray:
    widths = ragged_widths(units)
    return np.full(size, units.columns_per_unit) if widths is None else widths


def column_owners(units: Units, size: int) -> np.ndarray:
    """For each column of a state, its unit."""
    return np.repeat(np.arange(size), unit_widths(units, size))


def one_hot_sizes(units: Units) -> np.ndarray | None:
    """How many 0/1 columns of the data each unit stands for, if that is how it reads them."""
    return units._one_hot if isinstance(units, Categorical) else None
