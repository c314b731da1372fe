"""What a kind of unit must say about itself."""

import abc
import math
from typing import Literal, TypeAlias

import numpy as np
import pytensor.tensor as pt

from mfng.component import Component
from mfng.graph import random
from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor

# The field, which multiplies the state in the log-probability; for Gaussians, the precision too.
NaturalParameters: TypeAlias = tuple[Tensor, ...]

MIN_PROBABILITY = 1e-5  # keeps the field of a constant column finite


class Units(Component):
    """The base of the kinds of unit. Given all others, a unit has p(x) ∝ h(x) exp(field · x),
    where the base measure h is 1 unless `log_base_measure` says otherwise.

    A subclass defines `log_partition`, `draw_state` and `match_moments`, and overrides whatever
    else differs from a unit that is 0 or 1. Methods that take ``natural``, a tuple that starts with
    the fields, build PyTensor expressions. They return a matrix like the state, with one value a
    column, so that missing cells can be masked.

    Attributes:
        value_kind: What a column of the data holds: "binary", "categorical" (a number from 0
            for each of `count_levels`), "count" (a whole number) or "real".
        value_range: The least and the greatest count or real value, either of which may be
            infinite. Data outside it is refused.
        columns_per_unit: How many columns of the state one unit takes.
        state_range: The least and the greatest state, or typical ones if there is no bound.
        noise_kind: What `draw_state` is given: "uniform" draws between 0 and 1, or "normal" ones.

    Example:
        >>> import math, mfng, numpy as np, pytensor.tensor as pt
        >>> class Ternary(mfng.Units):
        ...     "Units that are 0, 1 or 2."
        ...     value_kind, state_range = "categorical", (0, 2)
        ...
        ...     def count_levels(self, size):
        ...         return [3] * size
        ...
        ...     def log_partition(self, natural):
        ...         return pt.logaddexp(pt.softplus(natural[0]), 2 * natural[0])
        ...
        ...     def draw_state(self, natural, noise):
        ...         above = pt.log(noise) + self.log_partition(natural)
        ...         return pt.where(above > pt.softplus(natural[0]), 2, above > 0)
        ...
        ...     def match_moments(self, mean, variance):
        ...         return (np.log((mean + 0.01) / (2.01 - mean)) / 1.4,)  # roughly
        >>> model = mfng.DBM([4, 1], visible=Ternary(), weight_scale=0, hidden_bias=0)
        >>> round(math.exp(mfng.evaluate(model).log_z))  # 3 ** 4 * 2 states
        162
    """

    value_kind: Literal["binary", "categorical", "count", "real"] = "binary"
    value_range: tuple[float, float] = (-math.inf, math.inf)
    columns_per_unit = 1
    state_range = (0.0, 1.0)
    noise_kind: Literal["uniform", "normal"] = "uniform"

    @abc.abstractmethod
    def log_partition(self, natural: NaturalParameters) -> Tensor:
        """The log of the sum of h(x) exp(`log_weight`) over a unit's states, at ``natural``."""

    @abc.abstractmethod
    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        """A sample at ``natural``, as a function of ``noise``, which is shaped like the state."""

    @abc.abstractmethod
    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        """Finite natural parameters of independent units with about this ``mean`` and
        ``variance``, in NumPy. They start the biases, the chains and AIS.
        """

    def natural_parameters(self, slope: Tensor, state: Tensor) -> NaturalParameters:
        """From ``slope``, the derivative of minus the energy by the placeholder ``state``."""
        return (slope,)

    def log_weight(self, natural: NaturalParameters, state: Tensor) -> Tensor:
        """The energy's part in the log-probability of ``state``, at ``natural``."""
        return natural[0] * state

    def log_base_measure(self, state: Tensor) -> Tensor:
        """log h(``state``): the part that no parameter touches, and that the energy leaves out."""
        return pt.zeros_like(state)

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        """The expected state at ``natural``: by default, the derivative of `log_partition`."""
        field, *others = pt.broadcast_arrays(*natural)
        stand_in = field.type()
        mean = pt.grad(self.log_partition((stand_in, *others)).sum(), stand_in)
        return substitute(mean, {stand_in: field})

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        """What the bound adds to minus the energy of ``mean``, the mean state at ``natural``."""
        return self.log_partition(natural) - self.log_weight(natural, mean)

    def count_levels(self, size: int) -> list[int] | None:
        """How many values each of ``size`` units takes, or None if they cannot be counted."""
        if self.value_kind == "count" and math.isfinite(self.value_range[1]):
            return [int(self.value_range[1]) + 1] * size
        return None if self.value_kind in ("count", "real") else [2] * size

    def neutral_mean(self, width: int) -> np.ndarray:
        """The mean of ``width`` columns that have no field."""
        return np.full(width, np.mean(self.state_range))

    def encode_values(self, codes: np.ndarray) -> np.ndarray:
        """States from ``codes``: 0/1, category numbers or real values, with NaN where missing."""
        return codes

    def decode_states(self, states: np.ndarray) -> np.ndarray:
        """Codes from ``states``, or the best guess if these are means."""
        return states if self.value_kind == "real" else states.round()


def noise_for(units: Units, key: Tensor, like: Tensor) -> Tensor:
    return (random.normal if units.noise_kind == "normal" else random.uniform)(key, like)


def has_precision(units: Units) -> bool:
    """Whether the energy is a quadratic in such units, and not linear."""
    return units.value_kind == "real" and len(units.match_moments(*np.full((2, 1), 0.5))) > 1


def has_base_measure(units: Units) -> bool:
    return type(units).log_base_measure is not Units.log_base_measure


def either(condition: Tensor, on: int, off: int, dtype: str) -> Tensor:
    """Not a cast, which PyTensor 3.0.7's Python mode does an element at a time."""
    return pt.where(condition, np.asarray(on, dtype), np.asarray(off, dtype))


def plogp(probability: Tensor) -> Tensor:
    return probability * pt.log(pt.maximum(probability, np.float32(1e-30)))
