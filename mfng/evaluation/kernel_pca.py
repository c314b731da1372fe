"""How well each layer represents the labels (Montavon and Müller 2012, section 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.spatial.distance import cdist

from mfng.coding.rows import Rows
from mfng.component import Count, Natural, checked
from mfng.datasets.sources import as_dataset
from mfng.energy.checks import check_model
from mfng.energy.graph import energy_graph
from mfng.errors import UserError
from mfng.graph import random
from mfng.graph.function import Function, constant
from mfng.graph.lock import exclusive
from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor
from mfng.model import Arrays, Model, copy_model
from mfng.sampling.chains import clamp
from mfng.tables.table import table_of

SCALES = (1.0, 10.0, 100.0, 1000.0, 10000.0)  # the paper's candidates for sigma squared
SWEEPS = 100
MAX_ROWS = 5000


@dataclass(frozen=True)
class LayerAnalysis:
    """`residuals[d]` is equation 5 for d components, as a share of the labels' squared norm, and
    `error` is equation 6. `projection` holds two kernel principal components of each row.
    """

    residuals: np.ndarray
    error: float
    projection: np.ndarray
    labels: np.ndarray


@exclusive()
def mean_activations(model: Model, data: Arrays, missing: bool, seed: int = 0) -> Arrays:
    """Each unit's mean over a Gibbs chain with the data clamped."""
    inputs = {name: pt.matrix(name, dtype=model.dtype) for name in data}
    target, start, free = clamp(energy_graph(model), inputs, missing)
    if not free:
        return data
    key = constant(random.seed_key(seed), "uint64")

    def sweep(step: Tensor, carry: Carry) -> Carry:
        state = start | {name: carry[name] for name in free}
        state = target.sweep(state, target.graph.sweep_order(free), random.split(key, step))
        return state | {("sum", name): carry["sum", name] + state[name] for name in free}

    zeros = {("sum", name): pt.zeros_like(start[name]) for name in free}
    last = loop(sweep, {name: start[name] for name in free} | zeros, SWEEPS, "activations")
    means = {name: last["sum", name] / SWEEPS for name in free}
    return data | Function(list(inputs.values()), means)(*data.values())


def _kernel(features: np.ndarray, scale: float) -> np.ndarray:
    return np.exp(-cdist(features, features, "sqeuclidean") / (2 * scale))


def kernel_projection(features: np.ndarray) -> np.ndarray:
    """The two leading components of a centered kernel as wide as the typical distance."""
    kernel = _kernel(features, max(2 * float(features.var(axis=0).sum()), 1e-12))
    kernel -= kernel.mean(axis=0)
    values, vectors = np.linalg.eigh(kernel - kernel.mean(axis=1, keepdims=True))
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, :-3:-1]


def analyze_features(features: np.ndarray, labels: np.ndarray) -> LayerAnalysis:
    targets = labels[:, None] == np.unique(labels)
    curves = []
    for scale in SCALES:
        components = np.linalg.eigh(_kernel(features, scale))[1][:, ::-1]
        explained = ((components.T @ targets) ** 2).sum(axis=1) / targets.sum()
        curves.append(1 - np.cumsum([0, *explained]))
    residuals = np.maximum(np.min(curves, axis=0), 0)
    return LayerAnalysis(
        residuals, float(residuals[1:].mean()), kernel_projection(features), labels
    )


@checked
def analyze_layers(
    model: Model, data: Any, labels: Any = None, rows: Count = 500, seed: Natural = 0
) -> dict[str, LayerAnalysis]:
    """How well each layer represents the labels, by the centering paper's kernel PCA.

    Returns, by layer, an object with `error` (lower is better), `residuals` for each number of
    components, and a two-column `projection` of the rows with their `labels`.

    Args:
        model: Its features are means over 100 clamped Gibbs sweeps.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset.
        labels: One for each row. MNIST brings its own.
        rows: How many to draw from the data, up to 5,000.
        seed: Decides which, and the sweeps.

    Example:
        >>> import mfng, numpy as np
        >>> list(mfng.analyze_layers(mfng.DBM([4, 2]), np.eye(4), labels=[0, 0, 1, 1]))
        ['v', 'h1']
    """
    check_model(model)
    table = table_of(as_dataset(data))
    if labels is None and table.labels is None:
        raise UserError(f"{table.source} has no labels, which the layer analysis needs. Give them.")
    labels = table.labels[table.rows] if labels is None else np.ravel(labels)  # type: ignore[index]
    if len(labels) != len(table):
        raise UserError(f"There are {len(labels)} labels for {len(table)} rows. Give one a row.")
    if not 3 <= min(rows, len(table)) <= MAX_ROWS:
        raise UserError(f"The layer analysis takes 3 to {MAX_ROWS} rows.")
    chosen = table.spread(rows, seed)
    subset = Rows(table.subset(chosen), model)
    means = mean_activations(
        copy_model(model, "float32"), subset.states(slice(None)), subset.missing, seed
    )
    return {
        x.name: analyze_features(means[x.name].astype(float), labels[chosen]) for x in model.layers
    }
