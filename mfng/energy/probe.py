"""A model's energy and its derivatives as numbers, at random parameters and states."""

import numpy as np

from mfng.energy.graph import energy_graph
from mfng.graph.backend import use_backend
from mfng.graph.function import Function
from mfng.graph.tree import Tensor
from mfng.model import Arrays, Model, copy_model, history


def agree(left: np.ndarray, right: np.ndarray | float) -> bool:
    return bool(np.allclose(left, right, rtol=1e-6, atol=1e-9))


class Probe:
    """Works on a float64 copy, in PyTensor's Python mode: a few rows need no compiler."""

    def __init__(self, model: Model, at_random: bool = True) -> None:
        self.generator = np.random.default_rng(0)
        self.model = copy_model(model, "float64")
        for name, parameter in self.model.params.items() if at_random else ():
            # Signed, so as to cross any kink, except where a start away from zero may be a scale.
            start, spread = (
                history(model).starts[name][0],
                1 / np.sqrt(max((*parameter.get_value().shape, 1))),
            )
            noise = self.generator.uniform(-1, 1, start.shape)
            parameter.set_value(
                np.asarray(start + noise * np.where(start, start / 2, spread), float)
            )
        for offset in self.model.offsets.values() if at_random else ():
            offset.set_value(self.generator.uniform(0.1, 0.5, offset.get_value().shape))
        self.graph = energy_graph(self.model)
        inputs = list(self.graph.state.values())
        with use_backend("python"):
            self._energy = Function(inputs, {"energy": self.graph.raw_energy})
            self._slopes = Function(inputs, self.graph.slopes)

    def random_state(self, rows: int) -> Arrays:
        """Real values, as mean-field inference feeds them to the energy."""
        return {
            layer.name: self.generator.uniform(*layer.units.state_range, (rows, layer.width))
            for layer in self.model.layers
        }

    def energy(self, state: Arrays) -> np.ndarray:
        return self._energy(*state.values())["energy"]

    def slopes(self, state: Arrays) -> Arrays:
        return self._slopes(*state.values())

    def response(self, variable: Tensor, state: Arrays) -> tuple[np.ndarray, Arrays]:
        """A random change of a shared variable, and what it does to each layer's slope."""
        value, before = variable.get_value(), self.slopes(state)
        change = self.generator.uniform(0.5, 1, value.shape)
        variable.set_value(value + change)
        after = self.slopes(state)
        variable.set_value(value)
        return change, {name: after[name] - before[name] for name in before}
