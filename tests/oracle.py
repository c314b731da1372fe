"""Brute force over a model's states. It uses `model.energy` and nothing derived from it."""

import itertools
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy.special import comb, factorial, logsumexp

import mfng
from mfng.component import arguments_of
from mfng.graph.function import Function
from mfng.model import visible_layers

ROOT = Path(__file__).resolve().parents[1]
GRID = np.arange(-9, 9.01, 0.5)  # the trapezoid rule is near exact for a Gaussian

NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(24)
HALF_LINE, HALF_LINE_WEIGHTS = 5 * (NODES + 1), 5 * NODE_WEIGHTS  # from 0 to 10
INPUTS = np.array([0.25, 1.5])  # each is taken to be equally likely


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
        size = 0.1 if name.startswith("log_variance") else scale * getattr(model, "gentleness", 1)
        parameter.set_value(
            generator.normal(0, size, parameter.get_value().shape).astype(model.dtype)
        )
    for offset in model.offsets.values():
        offset.set_value(generator.random(offset.get_value().shape).astype(model.dtype))
    return model


def unit_values(layer):
    """For each unit, the rows of the values that it can take."""
    if isinstance(layer.units, mfng.Categorical):
        arguments = arguments_of(layer.units)
        counts = np.broadcast_to(arguments["categories"], layer.size)
        return [np.eye(count if arguments["packed"] else counts.max())[:count] for count in counts]
    values = {
        mfng.Bernoulli: [0.0, 1.0],
        mfng.Spin: [-1.0, 1.0],
        mfng.Gaussian: INPUTS if layer.given else GRID,
        mfng.Rectified: HALF_LINE,
        mfng.Poisson: np.arange(30.0),
        mfng.Binomial: np.arange(getattr(layer.units, "trials", 0) + 1.0),
    }
    return [np.array(values[type(layer.units)])[:, None]] * layer.size


def cell_sizes(layer, states):
    """The weights of the quadrature over real units."""
    if isinstance(layer.units, mfng.Rectified):
        return np.interp(states, HALF_LINE, HALF_LINE_WEIGHTS)
    is_real = isinstance(layer.units, mfng.Gaussian) and not layer.given
    return np.full(states.shape, GRID[1] - GRID[0] if is_real else 1)


def base_measure(layer, states):
    if isinstance(layer.units, mfng.Binomial):
        return comb(layer.units.trials, states)
    return 1 / factorial(states) if isinstance(layer.units, mfng.Poisson) else 1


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
        self.log_measure = sum(
            np.log(cell_sizes(layer, x) * base_measure(layer, x)).sum(axis=1)
            for layer, x in zip(model.layers, self.states.values(), strict=True)
        )
        self.inputs = [layer.name for layer in model.layers if layer.given]

    def energy(self, states):
        return self._energy(*(states[layer.name] for layer in self.model.layers)).astype(float)

    def log_weights(self):
        """Measured from the state of all zeros, as the library's are."""
        rows = slice(None if self.inputs else 1)
        zero = {name: (name in self.inputs) * x[rows] for name, x in self.states.items()}
        return self.energy(zero) - self.energy(self.states) + self.log_measure

    def inputs_of(self, known):
        return {name: known[name] for name in self.inputs}

    def log_z(self, known=None):
        return logsumexp(self.log_weights()[self.matching(self.inputs_of(known))])

    def matching(self, known):
        """Which states agree with one row of each given layer, apart from its NaN cells."""
        agrees = [((self.states[n] == x) | np.isnan(x)).all(axis=1) for n, x in known.items()]
        return np.all(agrees, axis=0) if known else np.ones(len(self.log_measure), bool)

    def probabilities(self, known=None):
        if self.inputs and not known:
            rows = np.unique(np.hstack([self.states[name] for name in self.inputs]), axis=0)
            [name] = self.inputs
            return np.mean([self.probabilities({name: row}) for row in rows], axis=0)
        log_weights = np.where(self.matching(known or {}), self.log_weights(), -np.inf)
        return np.exp(log_weights - logsumexp(log_weights))

    def log_likelihood(self, known):
        mass = self.probabilities(self.inputs_of(known))[self.matching(known)].sum()
        cells = [
            cell_sizes(x, known[x.name])[~np.isnan(known[x.name])]
            for x in visible_layers(self.model)
        ]
        return np.log(mass) - np.log(np.hstack(cells)).sum()

    def sample(self, count, seed=0, known=None):
        probabilities = self.probabilities(known)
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
