"""Independent units fitted to the data: where chains start, and the hot end of tempering."""

import numpy as np
import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.graph import random
from mfng.graph.function import compute, constant
from mfng.graph.lock import exclusive
from mfng.graph.tree import Tensor, Tree
from mfng.model import Arrays, Model, input_layers, random_layers
from mfng.units import NaturalParameters, has_precision, noise_for

Base = dict[str, NaturalParameters]
BaseArrays = dict[str, tuple[np.ndarray, ...]]
Moments = dict[str, tuple[np.ndarray, np.ndarray]]  # means and variances


@exclusive()
def natural_at_rest(model: Model, inputs: Arrays) -> BaseArrays:
    """For each row of inputs, or in one row, while all other layers sit at their offsets."""
    graph, rows = energy_graph(model), max(map(len, inputs.values()), default=1)
    rest = {name: np.tile(x.get_value(), (rows, 1)) for name, x in model.offsets.items()} | inputs
    state = {name: constant(x, model.dtype) for name, x in rest.items()}
    parts = {
        n: [pt.fill(state[n], x) for x in graph.at(list(xs), state)]
        for n, xs in graph.natural.items()
    }
    return {n: tuple(x) for n, x in compute({n: pt.stack(x) for n, x in parts.items()}).items()}


def conditionals_at_rest(model: Model, moments: Moments) -> tuple[Arrays, Arrays]:
    """Each layer's natural parameters and mean, with any inputs at their means."""
    inputs = {x.name: moments[x.name][0][None] for x in input_layers(model)}
    natural, layers = natural_at_rest(model, inputs), energy_graph(model).layers
    means = {
        name: layers[name].units.mean_state(tuple(constant(x, model.dtype) for x in parts))
        for name, parts in natural.items()
    }
    fields = {name: np.vstack(parts) for name, parts in natural.items()}
    return fields, {name: x[0] for name, x in compute(means).items()}


def base_by_inputs(model: Model, data: Arrays) -> BaseArrays:
    """A row for each of the data's. Units with a precision are made twice as variable."""
    natural = natural_at_rest(model, {x.name: data[x.name] for x in input_layers(model)})
    return {name: tuple(x / len(parts) for x in parts) for name, parts in natural.items()}


@exclusive()
def fit_base(model: Model, moments: Moments) -> BaseArrays:
    """Independent units with these means and variances. For other layers the offsets stand in:
    where they are set, they are the means under the data.
    """
    base = {}
    for layer in random_layers(model):
        offset = np.asarray(model.offsets[layer.name].get_value(), float)
        guess = offset if offset.any() else layer.units.neutral_mean(layer.width)
        mean, variance = moments.get(layer.name, (guess, np.zeros(layer.width)))
        if has_precision(layer.units):  # a base narrower than the model would miss its tails
            variance = variance + 1 / conditionals_at_rest(model, moments)[0][layer.name][1]
        else:  # so that no state is ruled out
            mean = 0.998 * mean + 0.002 * layer.units.neutral_mean(layer.width)
        base[layer.name] = layer.units.match_moments(mean, variance)
    return base


def draw_from_base(model: Model, base: Base, rows: Tensor, key: Tensor) -> Tree:
    draws = {}
    for index, layer in enumerate(random_layers(model)):
        like = pt.zeros((rows, model.offsets[layer.name].shape[0]), model.dtype)
        noise = noise_for(layer.units, random.split(key, index), like)
        draws[layer.name] = layer.units.draw_state(base[layer.name], noise).astype(model.dtype)
    return draws


def neutral_base(model: Model, share_on: float = 0.5) -> BaseArrays:
    """Binary units are on with this probability, whatever the offsets: exports have none."""
    binary = [layer for layer in model.layers if layer.units.value_kind == "binary"]
    means = {
        x.name: np.full(x.size, np.interp(share_on, (0, 1), x.units.state_range)) for x in binary
    }
    return fit_base(model, {name: (x, 0 * x) for name, x in means.items()})
