"""A model is layers, parameters and a symbolic energy."""

import abc
import contextlib
import contextvars
import copy
import functools
import math
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import psutil
import pytensor
from numpy.typing import ArrayLike
from pytensor.graph import Variable

from mfng.component import Component, Count
from mfng.errors import UserError
from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor, Tree
from mfng.units import Bernoulli, Gaussian, Units, ragged_widths

DType: TypeAlias = Literal["float32", "float64"]
Arrays: TypeAlias = dict[str, np.ndarray]
_Found = TypeVar("_Found")

_COPIES_IN_TRAINING = 6  # of each parameter, at the least: value, gradients, step and new value
_largest = contextvars.ContextVar("largest", default=(math.inf, ""))


@contextlib.contextmanager
def at_most(size: int, source: str) -> Iterator[None]:
    """While a saved model is built, refuse a parameter that its file is too small to hold."""
    token = _largest.set((size, source))
    try:
        yield
    finally:
        _largest.reset(token)


def _expressions(holder: Any) -> Iterator[Tensor]:
    if isinstance(holder, Variable) and holder.owner is not None:
        yield holder
    elif isinstance(holder, dict | list | tuple):
        for item in holder.values() if isinstance(holder, dict) else holder:
            yield from _expressions(item)


@dataclass(eq=False)
class Layer(Component):
    """A named group of units.

    Args:
        name: The layer's key in states and in `Model.offsets`.
        size: The number of units.
        units: Their kind.
        visible: Whether the layer takes columns of the data. Visible layers take them in order.
        lateral: Whether its units interact with each other, so that they are sampled in turn.
        given: Whether it is an input, on which all else is conditional. It takes columns as a
            visible layer does, and holds any real numbers, or categories if `units` says so. The
            energy may be any function of it.

    Example:
        >>> import mfng
        >>> mfng.Layer("answers", 5, mfng.Categorical(3), visible=True).width
        15
    """

    name: str
    size: Count
    units: Units = Bernoulli()
    visible: bool = False
    lateral: bool = False
    given: bool = False

    def __post_init__(self) -> None:
        if self.given:
            self.visible, self.lateral = True, False
            self.units = self.units if self.units.value_kind == "categorical" else Gaussian()
        self.units.count_levels(self.size)  # fails if the units were made for another size

    @property
    def width(self) -> int:
        """Columns of the layer's state: its size, times the categories of one-hot units."""
        widths = ragged_widths(self.units)
        return self.size * self.units.columns_per_unit if widths is None else int(widths.sum())


@dataclass
class History:
    """Where a model's values came from."""

    starts: dict[str, tuple[np.ndarray, ArrayLike]] = field(default_factory=dict)  # mean, scale
    coding: list[dict[str, Any]] | None = None  # of the training data's columns
    is_loaded: bool = False
    source: Path | None = None  # the run folder or the file that it was loaded from


class Model(Component):
    """Subclass this: pass the layers up, call `add_parameter`, and write `energy`.

    Samplers, inference, the gradient, the metric and the likelihood are derived from the energy.

    Args:
        layers: The model's layers, of which at least one is visible.
        dtype: The precision of parameters and states, "float32" or "float64".

    Attributes:
        params: The parameters by name, as PyTensor shared variables.
        offsets: What `centered` subtracts from each layer, likewise. Training sets them.

    Example:
        >>> import mfng
        >>> class Independent(mfng.Model):
        ...     def __init__(self, size: int):
        ...         super().__init__([mfng.Layer("v", size, visible=True)])
        ...         self.add_parameter("bias", size)
        ...
        ...     def energy(self, state):
        ...         return -(self.centered(state)["v"] * self.params["bias"]).sum(axis=1)
        >>> round(mfng.evaluate(Independent(3)).log_z, 4)  # 3 log 2
        2.0794
    """

    def __init__(self, layers: Sequence[Layer], dtype: DType = "float32") -> None:
        self.layers = list(layers)
        self.dtype = dtype
        if len({layer.name for layer in self.layers}) < len(self.layers):
            raise UserError(f"{type(self).__name__}: two layers share a name. Rename one.")
        if not any(layer.visible and not layer.given for layer in self.layers):
            raise UserError(f"{type(self).__name__} has no layer for the data. Set visible=True.")
        self.params: Tree = {}
        self.offsets: Tree = {}
        self._history = History()
        for layer in self.layers:
            self._refuse_if_too_large((layer.width,))
            self.offsets[layer.name] = pytensor.shared(
                np.zeros(layer.width, dtype), name=f"offset_{layer.name}"
            )

    @abc.abstractmethod
    def energy(self, state: Tree) -> Tensor:
        """The energy of each row of ``state``, which holds one matrix a layer, by name."""

    def add_parameter(
        self, name: str, shape: int | Sequence[int], mean: ArrayLike = 0.0, scale: ArrayLike = 0.0
    ) -> Tensor:
        """Create a parameter that starts at ``mean``, plus normal noise of deviation ``scale``.

        Args:
            name: Its key in `params`.
            shape: A length, or one for each axis.
            mean: A number, or an array that broadcasts to the shape.
            scale: Likewise. The trainer's seed decides the noise.
        """
        if not hasattr(self, "params"):
            raise UserError(f"{type(self).__name__} must first call super().__init__(layers).")
        if name in self.params:
            raise UserError(f"{type(self).__name__} adds the parameter '{name}' twice.")
        shape = tuple(np.atleast_1d(shape).tolist())
        self._refuse_if_too_large(shape)
        self._history.starts[name] = (np.broadcast_to(mean, shape), scale)
        self.params[name] = pytensor.shared(draw_start(self, name, seed=0), name=name)
        return self.params[name]

    def penalty(self, state: Tree) -> Tensor | None:
        """Override to add a scalar to the negative log-likelihood. ``state`` is the data phase's,
        and is held fixed: the penalty's gradient flows through the parameters only.
        """
        return None

    def monitors(self, data: Tree, samples: Tree) -> Tree:
        """Override to log scalar expressions by name. They may use the parameters, and the
        states of the positive phase, ``data``, and of the negative one, ``samples``.
        """
        return {}

    def centered(self, state: Tree) -> Tree:
        """Each layer of ``state`` minus its offset."""
        return {name: state[name] - offset for name, offset in self.offsets.items()}

    def _refuse_if_too_large(self, shape: tuple[int, ...]) -> None:
        held = sum(mean.size for mean, _ in self._history.starts.values())
        size, source = _largest.get()
        if math.prod(shape) > size and len(shape) > 1:
            raise UserError(
                f"{source} holds no array as large as {shape}, which its settings call for."
            )
        needed = (held + math.prod(shape)) * np.dtype(self.dtype).itemsize * _COPIES_IN_TRAINING
        available = psutil.virtual_memory().total
        if needed > available:
            raise UserError(
                f"{type(self).__name__} is too large: with an array of shape {shape}, training "
                f"needs {needed / 1e9:,.0f} GB or more, and this machine has "
                f"{available / 1e9:,.0f} GB. Use smaller layers."
            )


# What the library does with a model is functions, so that subclasses may use any name.


def history(model: Model) -> History:
    return model._history


def draw_start(model: Model, name: str, seed: int) -> np.ndarray:
    starts = model._history.starts
    mean, scale = starts[name]
    generator = np.random.default_rng([seed, list(starts).index(name)])
    return np.asarray(mean + np.asarray(scale) * generator.standard_normal(mean.shape), model.dtype)


def is_untouched(model: Model) -> bool:
    """Whether nothing has set the parameters or offsets since the model was built."""
    return not any(offset.get_value().any() for offset in model.offsets.values()) and all(
        np.array_equal(parameter.get_value(), draw_start(model, name, seed=0))
        for name, parameter in model.params.items()
    )


def visible_layers(model: Model) -> list[Layer]:
    """Those that take columns of the data, inputs included."""
    return [layer for layer in model.layers if layer.visible]


def input_layers(model: Model) -> list[Layer]:
    return [layer for layer in model.layers if layer.given]


def random_layers(model: Model) -> list[Layer]:
    """All that the model gives a distribution."""
    return [layer for layer in model.layers if not layer.given]


def _variables(model: Model) -> Tree:
    offsets = {f"offsets/{name}": offset for name, offset in model.offsets.items()}
    return {f"params/{name}": value for name, value in model.params.items()} | offsets


def arrays_of(model: Model) -> Arrays:
    return {name: np.array(value.get_value()) for name, value in _variables(model).items()}


def set_arrays(model: Model, arrays: Arrays) -> None:
    for name, variable in _variables(model).items():
        variable.set_value(np.asarray(arrays[name], model.dtype))


def copy_model(model: Model, dtype: DType | None = None) -> Model:
    """An independent model with the same values, perhaps in another precision."""
    dtype = dtype or model.dtype
    twins = {
        x: pytensor.shared(np.array(x.get_value(), dtype), name=x.name)
        for x in _variables(model).values()
    }
    known: dict[int, Any] = {id(variable): twin for variable, twin in twins.items()}
    known[id(model._history)] = replace(model._history)
    # Expressions that the model keeps must be built again, as their types may change.
    for expression in _expressions(vars(model)):
        known[id(expression)] = substitute(expression, twins, retype=True)
    twin = copy.deepcopy(model, known)
    twin.dtype = dtype
    return twin


_remembered: weakref.WeakKeyDictionary[Model, dict[Any, Any]] = weakref.WeakKeyDictionary()


def once_a_model(find: Callable[[Model], _Found]) -> Callable[[Model], _Found]:
    """Remember what follows from a model's energy, until `forget_unless` finds that changed."""

    @functools.wraps(find)
    def remembered(model: Model) -> Any:
        found = _remembered.setdefault(model, {})
        if find not in found:
            found[find] = find(model)
        return found[find]

    return remembered


def forget_unless(model: Model, fingerprint: Hashable) -> None:
    if _remembered.get(model, {}).get("fingerprint") != fingerprint:
        _remembered[model] = {"fingerprint": fingerprint}
