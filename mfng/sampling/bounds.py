"""Mean-field inference as a compiled function, with its lower bound."""

import numpy as np
import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.graph.function import Function, constant
from mfng.graph.lock import exclusive
from mfng.graph.tree import Tensor, Tree
from mfng.model import Arrays, Model, visible_layers
from mfng.sampling.chains import clamp, mean_field
from mfng.sampling.distribution import Distribution

_MAX_SWEEPS = 100
_TOLERANCE = 1e-4


def _bound(target: Distribution, means: Tree, free: list[str]) -> Tensor:
    total = target.graph.log_weight(means)
    for name in free:
        entropy = target.graph.layers[name].units.mean_field_entropy(
            target.natural(name, means), means[name]
        )
        if name in target.graph.nonlinear:  # its units sit at single values
            entropy = target.graph.layers[name].units.log_base_measure(means[name])
        if name in target.known:
            entropy = pt.where(pt.isnan(target.known[name]), entropy, 0)
        total += entropy.sum(axis=1)
    return total


class MeanFieldBound:
    """Given the visible layers, the bound on log p*(v). Without `conditional` all layers are
    free, the input is a start for each of them, and the bound is on log Z.
    """

    @exclusive()
    def __init__(self, model: Model, conditional: bool = True, missing: bool = False) -> None:
        layers = visible_layers(model) if conditional else model.layers
        inputs = {layer.name: pt.matrix(layer.name, dtype=model.dtype) for layer in layers}
        target, start, free = Distribution(energy_graph(model)), inputs, list(inputs)
        if conditional:
            target, start, free = clamp(energy_graph(model), inputs, missing)
        steps, tolerance = constant(_MAX_SWEEPS, "int64"), constant(_TOLERANCE, model.dtype)
        means = mean_field(target, start, free, steps, tolerance)
        self._inputs, self._names = list(inputs), [layer.name for layer in model.layers]
        outputs = {str(index): means[name] for index, name in enumerate(self._names)}
        self._function = Function(
            list(inputs.values()), outputs | {"bound": _bound(target, means, free)}
        )

    def __call__(self, state: Arrays) -> tuple[Arrays, np.ndarray]:
        """The means of all layers, and the bound for each row."""
        *means, bound = self._function.evaluate(*(state[name] for name in self._inputs))
        return dict(zip(self._names, means, strict=True)), bound.astype(float)
