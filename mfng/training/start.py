"""Where training starts: parameters from the seed and the data, and centered offsets."""

import numpy as np

from mfng.coding.rows import Rows
from mfng.energy.centering import find_biases, move_offsets
from mfng.energy.checks import check_on_data
from mfng.graph.backend import use_backend
from mfng.model import (
    Model,
    draw_start,
    history,
    is_untouched,
    random_layers,
    set_arrays,
    visible_layers,
)
from mfng.models.dbm import chosen_offsets, match_variances
from mfng.sampling.base_model import conditionals_at_rest
from mfng.sampling.bounds import MeanFieldBound
from mfng.training.settings import TrainerSettings, training_rows
from mfng.training.stacking import starting_values


def _initialize(model: Model, rows: Rows, centered: bool) -> None:
    """Match the data's means, and center each layer on its mean."""
    match_variances(model, {name: variance for name, (_, variance) in rows.moments.items()})
    if centered:
        for name, (mean, _) in rows.moments.items():
            offset = np.full(mean.shape, chosen_offsets(model).get(name, mean), model.dtype)
            model.offsets[name].set_value(offset)
    natural, _ = conditionals_at_rest(model, rows.moments)
    biases = find_biases(model).by_layer
    for layer in visible_layers(model):
        if layer.name in biases and layer.name not in chosen_offsets(model):
            field, precision = natural[layer.name][0], natural[layer.name][-1]
            with np.errstate(divide="ignore"):  # only Gaussian units have a precision, or use it
                wanted = layer.units.match_moments(rows.moments[layer.name][0], 1 / precision)[0]
            bias = model.params[biases[layer.name]]
            value = bias.get_value()
            bias.set_value((value + np.reshape(wanted - field, value.shape)).astype(model.dtype))
    if centered:
        # Hidden layers rest at zero so far, which would pass their weights off as biases.
        for _ in range(3):
            for name, mean in conditionals_at_rest(model, rows.moments)[1].items():
                if name not in rows.moments:
                    offset = np.full_like(mean, chosen_offsets(model).get(name, mean))
                    model.offsets[name].set_value(offset)


def _reseed(model: Model, seed: int) -> None:
    """Draw from the seed every parameter that has not been set by hand."""
    for name, parameter in model.params.items():
        if np.array_equal(parameter.get_value(), draw_start(model, name, seed=0)):
            parameter.set_value(draw_start(model, name, seed))


def recenter(model: Model, rows: Rows, centered: bool) -> None:
    """Give a model that already has values the offsets that the run asks for."""
    has_offsets = any(
        offset.get_value().any() for offset in (model.offsets[x.name] for x in random_layers(model))
    )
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


def start_model(settings: TrainerSettings) -> Rows:
    """Give the model its first values and its coding. Returns the rows to train on."""
    model, earlier = settings.model, settings.start_from
    if earlier is not None:  # it reads its data as that one did
        first = earlier if isinstance(earlier, Model) else earlier[0]
        history(model).coding = history(first).coding or history(model).coding
        set_arrays(model, starting_values(model, earlier))
    rows, is_fresh = training_rows(settings), earlier is None and is_untouched(model)
    _reseed(model, settings.seed)
    (_initialize if is_fresh else recenter)(model, rows, settings.centering != "off")
    history(model).coding = rows.coding
    check_on_data(model, rows.states(rows.table.spread(256)))
    return rows
