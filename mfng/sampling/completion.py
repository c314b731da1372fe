"""The model's means for the cells that a row leaves empty."""

import numpy as np
import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.graph import random
from mfng.graph.function import Function, constant
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Model, copy_model, visible_layers
from mfng.sampling.chains import average_means, clamp

DEFAULT_SWEEPS = 400
_RESTARTS = 4  # a chain may stay in one mode


class Completer:
    """Averages each missing unit's conditional mean over Gibbs chains with the known cells held."""

    @exclusive()
    def __init__(self, model: Model, sweeps: int = DEFAULT_SWEEPS, layer: str = "") -> None:
        """The means are those of the visible layers, unless a ``layer`` is named."""
        self.model = model = copy_model(model, "float32")
        graph, kept = energy_graph(model), max(sweeps // _RESTARTS, 1)
        data = {layer.name: pt.fmatrix(layer.name) for layer in visible_layers(model)}
        key, burn_in = pt.scalar("key", dtype="uint64"), constant(kept // 4, "int64")
        target, start, free = clamp(graph, data, missing=True)

        names = [layer] if layer else [name for name in data if name in free]
        means = average_means(target, start, free, names, burn_in, constant(kept, "int64"), key)
        self._means = Function([*data.values(), key], means)

    def means(self, data: Arrays, seed: int = 0) -> Arrays:
        runs = [self._means(*data.values(), random.seed_key(seed, i)) for i in range(_RESTARTS)]
        return data | {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
