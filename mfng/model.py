"""A model is layers, parameters and a symbolic energy."""

import abc
import copy
import functools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np
import psutil
import pytensor
from numpy.typing import ArrayLike
from pytensor.graph import Variable

from mfng.component import Component, Count
from mfng.errors import UserError
from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor, Tree
from mfng.units import Bernoulli, Units

DType: TypeAlias = Literal["float32", "float64"]
Arrays: TypeAlias = dict[str, np.ndarray]
_Found = TypeVar("_Found")

_COPIES_IN_TRAINING = 6  # of each parameter, at the least: value, gradients, step and new value


def _expressions(holder: Any) -> Iterator[Tensor]:
    if isinstance(holder, Variable) and holder.owner is not None:
        yield holder
    elif isinstance(holder, dict | list | tuple):
        for item in holder.values() if isinstance(holder, dict) else holder:
            yield from _expressions(item)


@dataclass(eq=False)
class Layer(Component):
    """A named group of units. `lateral` declares that they interact with each other."""

    name: str
    size: Count
    units: Units = Bernoulli()
    visible: bool = False
    lateral: bool = False

    def __post_init__(self) -> None:
        if self.units._kind == "categorical":
            self.units._levels(self.size)  # fails if the units were made for another size

    @property
    def width(self) -> int:
        """Columns of the layer's state: its size, times the categories of one-hot units."""
        return self.size * self.units._columns


class Model(Component):
    """Subclass this: pass the layers up, call `add_parameter`, and write `energy`.

    Samplers, inference, the gradient, the metric and the likelihood are derived from the energy.
    """

    def __init__(self, layers: Sequence[Layer], dtype: DType = "float32") -> None:
        self.layers = list(layers)
        self.dtype = dtype
        if len({layer.name for layer in self.layers}) < len(self.layers):
            raise UserError(f"{type(self).__name__}: two layers share a name. Rename one.")
        if not any(layer.visible for layer in self.layers):
            raise UserError(f"{type(self).__name__} has no layer for the data. Set visible=True.")
        self.params: Tree = {}
        self.offsets: Tree = {}
        for layer in self.layers:
            self._refuse_if_too_large((layer.width,))
            self.offsets[layer.name] = pytensor.shared(
                np.zeros(layer.width, dtype), name=f"offset_{layer.name}"
            )
        self._starts: dict[str, tuple[np.ndarray, ArrayLike]] = {}
        self._start_offsets: dict[str, float] = {}  # layers that do not start from their means
        self._columns: list[dict[str, Any]] | None = None  # the training data's coding
        self._is_checked = False
        self._is_loaded = False

    @abc.abstractmethod
    def energy(self, state: Tree) -> Tensor:
        """The energy of each row of ``state``, which holds one matrix a layer, by name."""

    def add_parameter(
        self, name: str, shape: int | Sequence[int], mean: ArrayLike = 0.0, scale: ArrayLike = 0.0
    ) -> Tensor:
        """Create a parameter that starts at ``mean``, plus normal noise of deviation ``scale``."""
        if not hasattr(self, "params"):
            raise UserError(f"{type(self).__name__} must first call super().__init__(layers).")
        if name in self.params:
            raise UserError(f"{type(self).__name__} adds the parameter '{name}' twice.")
        shape = tuple(np.atleast_1d(shape).tolist())
        self._refuse_if_too_large(shape)
        self._starts[name] = (np.broadcast_to(mean, shape), scale)
        self.params[name] = pytensor.shared(self._draw_start(name, seed=0), name=name)
        return self.params[name]

    def penalty(self, state: Tree) -> Tensor | None:
        """Override to add a scalar to the negative log-likelihood. ``state`` is the data phase's,
        and is held fixed: the penalty's gradient flows through the parameters only.
        """
        return None

    def monitors(self, data: Tree, samples: Tree) -> Tree:
        """Override to log scalar expressions of the parameters and the two phases' states."""
        return {}

    def centered(self, state: Tree) -> Tree:
        """Each layer's state minus its offset."""
        return {name: state[name] - offset for name, offset in self.offsets.items()}

    def _refuse_if_too_large(self, shape: tuple[int, ...]) -> None:
        held = sum(mean.size for mean, _ in getattr(self, "_starts", {}).values())
        needed = (held + math.prod(shape)) * np.dtype(self.dtype).itemsize * _COPIES_IN_TRAINING
        available = psutil.virtual_memory().total
        if needed > available:
            raise UserError(
                f"{type(self).__name__} is too large: with an array of shape {shape}, training "
                f"needs {needed / 1e9:,.0f} GB or more, and this machine has "
                f"{available / 1e9:,.0f} GB. Use smaller layers."
            )

    def _draw_start(self, name: str, seed: int) -> np.ndarray:
        mean, scale = self._starts[name]
        generator = np.random.default_rng([seed, list(self._starts).index(name)])
        return np.asarray(
            mean + np.asarray(scale) * generator.standard_normal(mean.shape), self.dtype
        )

    def _adapt_to(self, variances: Arrays) -> None:
        """Set whatever should start from the variance of each visible layer's data."""

    def _is_untouched(self) -> bool:
        """Whether nothing has set the parameters or offsets since the model was built."""
        return not any(offset.get_value().any() for offset in self.offsets.values()) and all(
            np.array_equal(parameter.get_value(), self._draw_start(name, seed=0))
            for name, parameter in self.params.items()
        )

    @property
    def _visible(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.visible]

    @property
    def _variables(self) -> Tree:
        offsets = {f"offsets/{name}": offset for name, offset in self.offsets.items()}
        return {f"params/{name}": value for name, value in self.params.items()} | offsets

    def _get_arrays(self) -> Arrays:
        return {name: np.array(value.get_value()) for name, value in self._variables.items()}

    def _set_arrays(self, arrays: Arrays) -> None:
        for name, variable in self._variables.items():
            variable.set_value(np.asarray(arrays[name], self.dtype))

    def _copy(self, dtype: DType | None = None) -> Self:
        """An independent model with the same values, perhaps in another precision."""
        dtype = dtype or self.dtype
        known: dict[int, Any] = {id(self._starts): self._starts}
        for variable in self._variables.values():
            known[id(variable)] = pytensor.shared(
                np.array(variable.get_value(), dtype), name=variable.name
            )
        # Expressions that the model keeps must be built again, as their types may change.
        twins = {variable: known[id(variable)] for variable in self._variables.values()}
        for expression in _expressions(vars(self)):
            known[id(expression)] = substitute(expression, twins, retype=True)
        twin = copy.deepcopy(self, known)
        twin.dtype = dtype
        return twin


def once_a_model(find: Callable[[Model], _Found]) -> Callable[[Model], _Found]:
    """Remember what follows from a model's energy for as long as the model lives."""
    found: weakref.WeakKeyDictionary[Model, _Found] = weakref.WeakKeyDictionary()

    @functools.wraps(find)
    def remembered(model: Model) -> _Found:
        if model not in found:
            found[model] = find(model)
        return found[model]

    return remembered
