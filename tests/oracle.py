"""Brute force over a model's states. It uses `model.energy` and nothing derived from it."""

import itertools
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.special import logsumexp

import mfng
from mfng.component import arguments_of
from mfng.graph.function import Function
from mfng.model import visible_layers

ROOT = Path(__file__).resolve().parents[1]
GRID = np.arange(-9, 9.01, 0.5)  # the trapezoid rule is near exact for a Gaussian


def run(outputs):
    """The values of a dictionary of expressions, on the current back end."""
    return Function([], outputs)()


def shared(arrays, dtype="float64"):
    return {name: pytensor.shared(np.array(x, dtype)) for name, x in arrays.items()}


def flat(tree):
    return np.concatenate([np.ravel(x) for x in tree.values()])


def like_params(model, vector):
    shapes = {name: x.get_value().shape for name, x in model.params.items()}
    parts = np.split(vector, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()]))
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=False)}


def randomize(model, seed=0, scale=0.7):
    generator = np.random.default_rng(seed)
    for name, parameter in model.params.items():
        size = 0.1 if name.startswith("log_variance") else scale
        parameter.set_value(
            generator.normal(0, size, parameter.get_value().shape).astype(model.dtype)
        )
    for offset in model.offsets.values():
        offset.set_value(generator.random(offset.get_value().shape).astype(model.dtype))
    return model


def unit_values(layer):
    """For each unit, the rows of the values that it can take."""
    if isinstance(layer.units, mfng.Categorical):
        counts = np.broadcast_to(arguments_of(layer.units)["categories"], layer.size)
        return [np.eye(counts.max())[:count] for count in counts]
    values = {mfng.Bernoulli: [0.0, 1.0], mfng.Spin: [-1.0, 1.0], mfng.Gaussian: GRID}
    return [np.array(values[type(layer.units)])[:, None]] * layer.size


class Oracle:
    def __init__(self, model):
        self.model = model
        inputs = {layer.name: pt.matrix(dtype=model.dtype) for layer in model.layers}
        self._energy = pytensor.function(
            list(inputs.values()), model.energy(inputs), mode=pytensor.Mode("py", None),
            allow_input_downcast=True,
        )  # fmt: skip
        each = {
            layer.name: np.array(
                [np.concatenate(x) for x in itertools.product(*unit_values(layer))]
            )
            for layer in model.layers
        }
        index = np.indices([len(x) for x in each.values()]).reshape(len(each), -1)
        self.states = {name: x[rows] for (name, x), rows in zip(each.items(), index, strict=True)}
        real = sum(x.size for x in model.layers if isinstance(x.units, mfng.Gaussian))
        self.log_cell = real * np.log(GRID[1] - GRID[0])

    def energy(self, states):
        return self._energy(*(states[layer.name] for layer in self.model.layers)).astype(float)

    def log_weights(self):
        """Measured from the state of all zeros, as the library's are."""
        zero = {name: 0 * x[:1] for name, x in self.states.items()}
        return self.energy(zero) - self.energy(self.states)

    def log_z(self):
        return logsumexp(self.log_weights()) + self.log_cell

    def matching(self, known):
        """Which states agree with one row of each given layer, apart from its NaN cells."""
        agrees = [((self.states[n] == x) | np.isnan(x)).all(axis=1) for n, x in known.items()]
        return np.all(agrees, axis=0) if known else np.ones(len(self.log_weights()), bool)

    def probabilities(self, known=None):
        log_weights = np.where(self.matching(known or {}), self.log_weights(), -np.inf)
        return np.exp(log_weights - logsumexp(log_weights))

    def log_likelihood(self, known):
        observed = sum(
            (~np.isnan(known[x.name])).sum()
            for x in visible_layers(self.model)
            if isinstance(x.units, mfng.Gaussian)
        )
        mass = np.log(self.probabilities()[self.matching(known)].sum())
        return mass - observed * np.log(GRID[1] - GRID[0])

    def sample(self, count, seed=0):
        probabilities = self.probabilities()
        chosen = np.random.default_rng(seed).choice(len(probabilities), count, p=probabilities)
        return {name: x[chosen] for name, x in self.states.items()}

    def differentiate(self, function, step=1e-5):
        """Central differences by every parameter, along the last axis."""
        model, columns = self.model, []
        start = flat({name: x.get_value() for name, x in model.params.items()})

        def at(vector):
            for name, value in like_params(model, vector).items():
                model.params[name].set_value(value)
            return function()

        for nudge in step * np.eye(len(start)):
            columns.append((at(start + nudge) - at(start - nudge)) / (2 * step))
        at(start)
        return np.stack(columns, axis=-1)

    def scores(self, states):
        return self.differentiate(lambda: self.energy(states))


def assert_moments(samples, oracle, known=None):
    """Means and all pairwise moments, across layers too, within five standard errors."""

    def features(states):
        x = np.hstack(
            [np.ones((len(next(iter(states.values()))), 1)), *(states[n] for n in oracle.states)]
        )
        return (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)

    probabilities, exact, drawn = (
        oracle.probabilities(known),
        features(oracle.states),
        features(samples),
    )
    mean = probabilities @ exact
    error = np.sqrt(np.maximum(probabilities @ exact**2 - mean**2, 0) / len(drawn))
    np.testing.assert_array_less(np.abs(drawn.mean(axis=0) - mean), 5 * error + 2 / len(drawn))
