"""Rows as a model's hidden units see them."""

import numpy as np

from mfng.coding.rows import Rows
from mfng.energy.checks import check_model
from mfng.energy.graph import energy_graph
from mfng.errors import UserError, suggest
from mfng.model import Layer, Model
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.chains import needs_sampling
from mfng.sampling.completion import Completer


def hidden_layer(model: Model, name: str | None = None) -> Layer:
    """The last, unless one is named."""
    hidden = {layer.name: layer for layer in model.layers if not layer.visible}
    if not hidden:
        raise UserError("This model has no hidden units, so no features. Fit one that has.")
    if name is not None and name not in hidden:
        raise UserError(f"The model has no hidden layer '{name}'. {suggest(name, hidden)}")
    return hidden[name or list(hidden)[-1]]


def feature_names(layer: Layer) -> list[str]:
    return [f"{layer.name}_{unit + 1}" for unit in range(layer.width)]


def features(model: Model, rows: Rows, layer: Layer) -> np.ndarray:
    """The layer's mean-field activations, or sampled means where mean-field cannot be derived."""
    check_model(model)
    if needs_sampling(energy_graph(model), rows.missing):
        means = Completer(model, layer=layer.name).means
        return np.concatenate([means(batch)[layer.name] for batch in rows.batches(1000)])
    infer = MeanFieldBound(model, True, rows.missing)
    return np.concatenate([infer(batch)[0][layer.name] for batch in rows.batches(1000)])
