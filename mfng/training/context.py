"""What the parts of an update share while they build its graph."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from mfng.derived import derive
from mfng.graph import random
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.model import Model
from mfng.sampling.base_model import Base, BaseArrays


class Context:
    """Passed to phases and directions. Whatever lasts between updates is registered here by
    name, and a checkpoint is this registry.

    `data` is the batch by visible layer. `positive` and `negative` are the full states of the
    two phases, once each has run.
    """

    def __init__(
        self, model: Model, seed: int, base: BaseArrays, data: Tree, missing: bool
    ) -> None:
        self.model = model
        self.data = data
        self.positive: Tree = {}
        self.negative: Tree = {}
        self._derived = derive(model)
        self._seed = seed
        self._missing = missing
        self._variables: Tree = {}
        self._updates: dict[Tensor, Tensor] = {}
        self._logged: Tree = {}
        # Independent units fitted to the data: where chains start, and the hot end of tempering.
        self._base: Base = {
            name: tuple(
                self.state(f"base/{name}/{i}", x.astype(model.dtype))[None]
                for i, x in enumerate(xs)
            )
            for name, xs in base.items()
        }
        self._key = self.state("random_key", random.seed_key(seed))
        self._keys_used = 0
        self.update(self._key, self._new_key())

    def state(self, name: str, start: Any) -> Tensor:
        """A variable that lasts from update to update, and is saved in checkpoints."""
        if name in self._variables:
            raise ValueError(f"The training state '{name}' is registered twice.")
        self._variables[name] = pytensor.shared(np.array(start), name=name)
        return self._variables[name]

    def _zeros_like_params(self, name: str) -> Tree:
        """One such variable a parameter."""
        return {
            key: self.state(f"{name}/{key}", np.zeros_like(parameter.get_value()))
            for key, parameter in self.model.params.items()
        }

    def update(self, variable: Tensor | Tree, value: Tensor | Tree) -> None:
        """Set what a variable, or each in a dictionary, holds after this update."""
        if isinstance(variable, dict):
            for name, each in variable.items():
                self.update(each, value[name])
        else:
            self._updates[variable] = pt.cast(value, variable.dtype)

    def number(self, value: Any) -> Tensor:
        """A setting in the model's precision that can change without compiling anew."""
        return constant(value, self.model.dtype)

    def _new_key(self) -> Tensor:
        """A random key that nothing else uses."""
        self._keys_used += 1
        return random.split(self._key, self._keys_used)

    def log(self, name: str, value: Tensor) -> None:
        """Write the mean of a scalar or a vector over the updates into each line of the metrics."""
        self._logged[name] = value
