"""Where training starts: parameters from the seed and the data, and centered offsets."""

import numpy as np

from mfng.centering import find_biases, move_offsets
from mfng.datasets.rows import Rows
from mfng.graph.backend import use_backend
from mfng.model import Model
from mfng.sampling.base_model import conditionals_at_rest
from mfng.sampling.bounds import MeanFieldBound


def initialize(model: Model, rows: Rows, centered: bool) -> None:
    """Match the data's means, and center each layer on its mean."""
    model._adapt_to({name: variance for name, (_, variance) in rows.moments.items()})
    if centered:
        for name, (mean, _) in rows.moments.items():
            offset = np.full(mean.shape, model._start_offsets.get(name, mean), model.dtype)
            model.offsets[name].set_value(offset)
    natural, _ = conditionals_at_rest(model)
    biases = find_biases(model).by_layer
    for layer in model._visible:
        if layer.name in biases and layer.name not in model._start_offsets:
            field, precision = natural[layer.name][0], natural[layer.name][-1]
            with np.errstate(divide="ignore"):  # only Gaussian units have a precision, or use it
                wanted = layer.units._match(rows.moments[layer.name][0], 1 / precision)[0]
            bias = model.params[biases[layer.name]]
            bias.set_value((bias.get_value() + wanted - field).astype(model.dtype))
    if centered:
        # Hidden layers rest at zero so far, which would pass their weights off as biases.
        for _ in range(3):
            for name, mean in conditionals_at_rest(model)[1].items():
                if name not in rows.moments:
                    offset = np.full_like(mean, model._start_offsets.get(name, mean))
                    model.offsets[name].set_value(offset)


def reseed(model: Model, seed: int) -> None:
    """Draw from the seed every parameter that has not been set by hand."""
    for name, parameter in model.params.items():
        if np.array_equal(parameter.get_value(), model._draw_start(name, seed=0)):
            parameter.set_value(model._draw_start(name, seed))


def recenter(model: Model, rows: Rows, centered: bool) -> None:
    """Give a model that already has values the offsets that the run asks for."""
    has_offsets = any(offset.get_value().any() for offset in model.offsets.values())
    if has_offsets == centered or not find_biases(model).absorb_offsets:
        return
    if centered:
        with use_backend("python"):
            means, _ = MeanFieldBound(model, True, rows.missing)(
                rows.states(rows.table.spread(500))
            )
        move_offsets(model, {name: mean.mean(axis=0) for name, mean in means.items()})
    else:
        move_offsets(model, {layer.name: np.zeros(layer.width) for layer in model.layers})
