"""Independent units fitted to the data: where chains start, and the hot end of tempering."""

import numpy as np
import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.graph import random
from mfng.graph.function import compute, constant
from mfng.graph.lock import exclusive
from mfng.graph.tree import Tensor, Tree
from mfng.model import Arrays, Model
from mfng.units import NaturalParameters, noise_for

Base = dict[str, NaturalParameters]
BaseArrays = dict[str, tuple[np.ndarray, ...]]


def conditionals_at_rest(model: Model) -> tuple[Arrays, Arrays]:
    """Each layer's natural parameters and mean while all layers sit at their offsets."""
    graph = energy_graph(model)
    rest = {name: constant(x.get_value()[None], model.dtype) for name, x in model.offsets.items()}
    natural = {name: tuple(graph.at(list(x), rest)) for name, x in graph.natural.items()}
    fields = compute({name: pt.stack(pt.broadcast_arrays(*x)) for name, x in natural.items()})
    means = compute({n: graph.layers[n].units.mean_state(x) for n, x in natural.items()})
    return {name: x[:, 0] for name, x in fields.items()}, {name: x[0] for name, x in means.items()}


@exclusive()
def fit_base(model: Model, moments: dict[str, tuple[np.ndarray, np.ndarray]]) -> BaseArrays:
    """Independent units with these means and variances. For other layers the offsets stand in:
    where they are set, they are the means under the data.
    """
    base = {}
    for layer in model.layers:
        offset = np.asarray(model.offsets[layer.name].get_value(), float)
        guess = offset if offset.any() else layer.units.neutral_mean(layer.width)
        mean, variance = moments.get(layer.name, (guess, np.zeros(layer.width)))
        if layer.units.value_kind == "real":  # a base narrower than the model would miss its tails
            variance = variance + 1 / conditionals_at_rest(model)[0][layer.name][1]
        else:  # so that no state is ruled out
            mean = 0.998 * mean + 0.002 * layer.units.neutral_mean(layer.width)
        base[layer.name] = layer.units.match_moments(mean, variance)
    return base


def draw_from_base(model: Model, base: Base, rows: Tensor, key: Tensor) -> Tree:
    draws = {}
    for index, layer in enumerate(model.layers):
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
