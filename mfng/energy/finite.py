"""Whether Z is finite, which couplings between unbounded units can undo."""

import itertools
import math

import numpy as np

from mfng.energy.graph import energy_graph
from mfng.energy.probe import Probe
from mfng.errors import UserError
from mfng.model import Arrays, Layer, Model, random_layers
from mfng.units import has_precision

_INPUT_TRIALS = 16  # an input may turn a coupling's sign
_TRIALS = 3  # states of the other layers, which may scale the couplings


def _unbounded(model: Model) -> list[Layer]:
    return [
        layer
        for layer in random_layers(model)
        if layer.units.count_levels(layer.size) is None
        and math.inf in map(abs, layer.units.value_range)
    ]


def _second_derivatives(probe: Probe, layer: Layer, state: Arrays) -> Arrays:
    """Of minus the energy, with a row for each unit of this layer."""
    rows = {name: np.repeat(x, layer.width, axis=0) for name, x in state.items()}
    raised = probe.slopes(rows | {layer.name: rows[layer.name] + np.eye(layer.width)})
    return {name: raised[name] - x for name, x in probe.slopes(state).items()}


def check_tails(probe: Probe) -> None:
    """With no precision to hold it, a unit may only inhibit other unbounded ones."""
    layers = _unbounded(probe.model)
    loose = [x for x in layers if not has_precision(x.units)]
    for layer in loose * (_INPUT_TRIALS if probe.graph.inputs else 1):
        couplings = _second_derivatives(probe, layer, probe.random_state(1))
        for other in layers:
            is_signed = min(layer.units.value_range[0], other.units.value_range[0]) < 0
            if ((abs if is_signed else np.positive)(couplings[other.name]) > 1e-9).any():
                raise UserError(
                    f"the {type(layer.units).__name__} units of '{layer.name}' are coupled to the "
                    f"unbounded units of '{other.name}', which can make Z infinite. Use Binomial "
                    "units, or if neither side is ever negative, couplings such as -softplus(W)."
                )


def refuse_infinite_z(model: Model) -> None:
    """At the model's own values, the precisions must outweigh the couplings between their units."""
    layers = [layer for layer in _unbounded(model) if has_precision(layer.units)]
    if len(layers) < len(_unbounded(model)):
        check_tails(Probe(model, at_random=False))
    neighbours = energy_graph(model).neighbours if layers[1:] else {}
    if not any(a.name in neighbours[b.name] for a, b in itertools.combinations(layers, 2)):
        return
    probe = Probe(model, at_random=False)
    for _ in range(_TRIALS):
        state = probe.random_state(1)
        blocks = [_second_derivatives(probe, layer, state) for layer in layers]
        matrix = np.block([[row[x.name] for x in layers] for row in blocks])
        options = [matrix]
        if all(layer.units.value_range[0] >= 0 for layer in layers):  # inhibition only helps
            options.append(np.where(np.eye(len(matrix)), matrix, np.maximum(matrix, 0)))
        if np.isfinite(matrix).all() and all(np.linalg.eigvalsh(x)[-1] >= 0 for x in options):
            raise UserError(
                f"the couplings between {' and '.join(repr(x.name) for x in layers)} outweigh "
                "their precisions, so Z may be infinite. Use smaller weights, l2, or bounded units."
            )
