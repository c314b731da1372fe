"""What the parts of an update share while they build its graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.errors import UserError
from mfng.graph import random
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.model import Model
from mfng.progress import log
from mfng.sampling.base_model import Base, BaseArrays
from mfng.sampling.chains import gibbs
from mfng.sampling.distribution import Distribution


@dataclass
class Registry:
    """What the parts of an update have asked for. A checkpoint holds `variables`."""

    variables: Tree = field(default_factory=dict)
    updates: dict[Tensor, Tensor] = field(default_factory=dict)
    logged: Tree = field(default_factory=dict)
    penalties: Tree = field(default_factory=dict)  # their strengths, such as "l1/W1"
    rows: Any = None  # the training set
    data_score: Tree | None = None  # its mean dE/dtheta, if that is known without a batch


class Context:
    """Passed to phases, directions and update rules, which are called once, to build expressions.

    The trainer makes it. Whatever is registered or drawn through it resumes bit for bit.

    Args:
        model: The model in training.
        data: The batch: a matrix for each visible layer.
        has_gaps: Whether `data` may hold NaN, for missing cells.
        seed: The trainer's.
        base: Independent units with the data's means, from which chains start.

    Attributes:
        positive: The positive phase's state of all layers, once it has run.
        negative: The negative phase's, likewise.
        rate: This update's learning rate, after the schedule.

    Example:
        >>> import mfng, numpy as np
        >>> class Noisy(mfng.Direction):
        ...     def __call__(self, gradient, context):
        ...         count = context.state("noisy/count", 1.0)
        ...         context.update(count, count + 1)
        ...         context.log("count", count)
        ...         return {n: g + context.normal(g.shape) / count for n, g in gradient.items()}
        >>> data = mfng.datasets.Array(np.eye(4))
        >>> mfng.Trainer(data, mfng.DBM([4, 2]), direction=Noisy(), updates=3).train()[-1]["count"]
        3.0
    """

    def __init__(
        self, model: Model, data: Tree, has_gaps: bool, seed: int, base: BaseArrays
    ) -> None:
        self.model, self.data, self.has_gaps, self.seed = model, data, has_gaps, seed
        self.positive: Tree = {}
        self.negative: Tree = {}
        self.rate = pt.scalar("rate", dtype=model.dtype)
        self._registry = Registry()
        self._base: Base = {
            name: tuple(
                self.state(f"base/{name}/{i}", x.astype(model.dtype))[None]
                for i, x in enumerate(xs)
            )
            for name, xs in base.items()
        }
        self._key = self.state("random_key", random.seed_key(seed))
        self._keys_used = 0
        self.update(self._key, new_key(self))

    def state(self, name: str, start: Any) -> Tensor:
        """A variable that lasts from update to update, and is saved in checkpoints.

        Args:
            name: Unique among all parts of the update.
            start: A number or an array, which also sets the variable's type.
        """
        variables = self._registry.variables
        if name in variables:
            raise UserError(f"The training state '{name}' is registered twice. Rename one.")
        variables[name] = pytensor.shared(np.array(start), name=name)
        return variables[name]

    def update(self, variable: Tensor | Tree, value: Tensor | Tree) -> None:
        """Have ``variable``, or each in a dictionary, hold ``value`` after this update."""
        if isinstance(variable, dict):
            for name, each in variable.items():
                self.update(each, value[name])
        else:
            if variable.dtype.startswith("int") and pt.as_tensor(value).dtype.startswith("float"):
                log.warning(
                    "The state '%s' drops fractions. Start it at 0.0, not 0.", variable.name
                )
            self._registry.updates[variable] = pt.cast(value, variable.dtype)

    def number(self, value: Any) -> Tensor:
        """A setting's ``value`` in the model's precision, which can change without compiling."""
        return constant(value, self.model.dtype)

    def log(self, name: str, value: Tensor) -> None:
        """Write the mean over the updates of ``value``, a scalar or a vector, into each line of
        the metrics, under ``name``.
        """
        self._registry.logged[name] = pt.as_tensor(value)

    def uniform(self, shape: Any) -> Tensor:
        """Fresh draws between 0 and 1 for every update. ``shape`` may be symbolic."""
        return random.uniform(new_key(self), pt.zeros(shape, self.model.dtype))

    def normal(self, shape: Any) -> Tensor:
        """Fresh standard normal draws for every update. ``shape`` may be symbolic."""
        return random.normal(new_key(self), pt.zeros(shape, self.model.dtype))

    def gibbs(self, state: Tree, steps: int = 1, layers: Sequence[str] | None = None) -> Tree:
        """``state``, a matrix for every layer, after ``steps`` Gibbs sweeps through the named
        ``layers``, or through all but the inputs.
        """
        graph = energy_graph(self.model)
        state = {name: pt.cast(state[name], graph.dtype) for name in graph.state}
        free = list(graph.layers if layers is None else layers)
        return gibbs(Distribution(graph), state, free, constant(steps, "int64"), new_key(self))


def registry(context: Context) -> Registry:
    return context._registry


def base_model(context: Context) -> Base:
    return context._base


def new_key(context: Context) -> Tensor:
    """A random key that nothing else uses."""
    context._keys_used += 1
    return random.split(context._key, context._keys_used)


def zeros_like_params(context: Context, name: str) -> Tree:
    """A lasting variable for each parameter."""
    return {
        key: context.state(f"{name}/{key}", np.zeros_like(parameter.get_value()))
        for key, parameter in context.model.params.items()
    }
