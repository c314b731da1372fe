"""Independent units fitted to the data: where chains start, and the hot end of tempering."""

import numpy as np
import pytensor.tensor as pt

from mfng.derived import derive
from mfng.graph import random
from mfng.graph.backend import use_backend
from mfng.graph.function import Function, constant
from mfng.graph.tree import Tensor, Tree
from mfng.model import Arrays, Model
from mfng.units import NaturalParameters

Base = dict[str, NaturalParameters]
BaseArrays = dict[str, tuple[np.ndarray, ...]]


def conditionals_at_rest(model: Model) -> tuple[Arrays, Arrays]:
    """Each layer's natural parameters and mean while all layers sit at their offsets."""
    derived = derive(model)
    rest = {name: constant(x.get_value()[None], model.dtype) for name, x in model.offsets.items()}
    natural = {name: tuple(derived.at(list(x), rest)) for name, x in derived.natural.items()}
    with use_backend("python"):
        fields = Function(
            [], {name: pt.stack(pt.broadcast_arrays(*x)) for name, x in natural.items()}
        )()
        means = Function([], {n: derived.layers[n].units._mean(x) for n, x in natural.items()})()
    return {name: x[:, 0] for name, x in fields.items()}, {name: x[0] for name, x in means.items()}


def fit_base(model: Model, moments: dict[str, tuple[np.ndarray, np.ndarray]]) -> BaseArrays:
    """Independent units with these means and variances. For other layers the offsets stand in:
    where they are set, they are the means under the data.
    """
    base = {}
    for layer in model.layers:
        offset = np.asarray(model.offsets[layer.name].get_value(), float)
        guess = offset if offset.any() else layer.units._neutral(layer.width)
        mean, variance = moments.get(layer.name, (guess, np.zeros(layer.width)))
        if layer.units._kind == "real":  # a base narrower than the model would miss its tails
            variance = variance + 1 / conditionals_at_rest(model)[0][layer.name][1]
        base[layer.name] = layer.units._match(layer.units._soften(mean), variance)
    return base


def draw_from_base(model: Model, base: Base, rows: Tensor, key: Tensor) -> Tree:
    draws = {}
    for index, layer in enumerate(model.layers):
        like = pt.zeros((rows, model.offsets[layer.name].shape[0]), model.dtype)
        noise = layer.units._noise(random.split(key, index), like)
        draws[layer.name] = layer.units._draw(base[layer.name], noise)
    return draws
