"""A model's energy and its derivatives as numbers, at random parameters and states."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mfng.energy.graph import energy_graph
from mfng.graph.backend import use_backend
from mfng.graph.function import Function, compute, constant
from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor
from mfng.model import Arrays, Model, copy_model, history, input_layers, once_a_model

_INPUT_RANGES = [(-2.0, 2.0), (0.1, 2.0), (0.1, 0.9), (1.1, 3.0)]


def agree(left: np.ndarray, right: np.ndarray | float) -> bool:
    return bool(np.allclose(left, right, rtol=1e-6, atol=1e-9))


def random_values(model: Model, generator: np.random.Generator) -> Iterator[tuple[Tensor, Any]]:
    """For the parameters and the offsets."""
    for name, parameter in model.params.items():
        # Signed, so as to cross any kink, except where a start away from zero may be a scale.
        start = history(model).starts[name][0]
        noise, spread = generator.uniform(-1, 1, start.shape), max((*start.shape, 1)) ** -0.5
        noise *= np.where(start, start / 2, spread) if start.any() else spread
        yield parameter, np.asarray(start + noise, model.dtype)
    for layer in model.layers:
        yield (
            model.offsets[layer.name],
            generator.uniform(0.1, 0.5, layer.width).astype(model.dtype),
        )


def _draw_state(
    model: Model, generator: np.random.Generator, rows: int, inputs: tuple[float, float]
) -> Arrays:
    ranges = {x: inputs if x.given else x.units.state_range for x in model.layers}
    return {x.name: generator.uniform(*ranges[x], (rows, x.width)) for x in model.layers}


@once_a_model
def _input_range(model: Model) -> tuple[float, float]:
    """The widest in which the energy is defined: it may take a logarithm or a logit."""
    graph, generator = energy_graph(model), np.random.default_rng(0)
    for limits in _INPUT_RANGES if input_layers(model) else ():
        values = dict(random_values(model, generator))
        values |= {graph.state[n]: x for n, x in _draw_state(model, generator, 64, limits).items()}
        placed = substitute(graph.raw_energy, {x: constant(y, x.dtype) for x, y in values.items()})
        with np.errstate(all="ignore"):
            if np.isfinite(compute({"": placed})[""]).all():
                return limits
    return _INPUT_RANGES[0]


def random_state(model: Model, generator: np.random.Generator, rows: int) -> Arrays:
    """Real values, as mean-field inference feeds them to the energy."""
    return _draw_state(model, generator, rows, _input_range(model))


class Probe:
    """Works on a float64 copy, in PyTensor's Python mode: a few rows need no compiler."""

    def __init__(self, model: Model, at_random: bool = True) -> None:
        self.generator = np.random.default_rng(0)
        self.model = copy_model(model, "float64")
        for variable, value in random_values(self.model, self.generator) if at_random else ():
            variable.set_value(value)
        self.graph = energy_graph(self.model)
        inputs = list(self.graph.state.values())
        with use_backend("python"):
            self._energy = Function(inputs, {"energy": self.graph.raw_energy})
            self._linear = {
                x: Function(inputs, {"energy": self.graph.linear_energy(x)})
                for x in self.graph.nonlinear
            }
            self._slopes = Function(inputs, self.graph.slopes)

    def random_state(self, rows: int) -> Arrays:
        return random_state(self.model, self.generator, rows)

    def energy(self, state: Arrays, linear_in: str = "") -> np.ndarray:
        """All of it, or the terms that a layer's slopes come from."""
        return self._linear.get(linear_in, self._energy)(*state.values())["energy"]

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
