"""Moving a model's offsets without changing its distribution."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import pushforward
from pytensor.graph.traversal import ancestors

from mfng.energy.graph import energy_graph
from mfng.energy.probe import Probe, agree
from mfng.graph.function import compute, constant
from mfng.graph.lock import exclusive
from mfng.graph.rewrite import simplify, substitute
from mfng.graph.tree import Tree, tree_map
from mfng.model import Arrays, Model, copy_model, once_a_model, set_arrays


@dataclass
class Biases:
    """The parameter that adds to each layer's field, and whether these can absorb any move."""

    by_layer: dict[str, str]
    absorb_offsets: bool


@once_a_model
def find_biases(model: Model) -> Biases:
    probe = Probe(model)
    state, widths = probe.random_state(rows=2), [layer.width for layer in model.layers]
    by_layer, unseen = {}, set(ancestors(list(probe.graph.nonlinear.values())))  # by the slopes
    for name, parameter in probe.model.params.items():
        may_fit = parameter.get_value(borrow=True).size in widths and parameter.ndim > 0
        if may_fit and parameter not in unseen and not probe.graph.is_scaled_by_inputs(parameter):
            change, effect = probe.response(parameter, state)
            moved = [layer for layer in effect if not agree(effect[layer], 0)]
            fits = len(moved) == 1 and effect[moved[0]].shape[1] == change.size
            if fits and agree(effect[moved[0]], change.ravel()):
                by_layer[moved[0]] = name
    # A move can be absorbed if it shifts each field alike in every state: pairwise energies.
    offsets = [probe.model.offsets[name] for name in probe.graph.layers]
    absorb = not any(map(probe.graph.is_scaled_by_inputs, offsets)) and all(
        offset not in unseen and agree(shift, shift[0] if layer in by_layer else 0)
        for offset in offsets
        for layer, shift in probe.response(offset, state)[1].items()
    )
    return Biases(by_layer, absorb)


def shift_biases(model: Model, params: Tree, moves: Tree) -> Tree:
    """The parameters that keep the distribution when ``moves`` are added to the offsets. Those of
    inputs never move.
    """
    graph, biases = energy_graph(model), find_biases(model).by_layer
    if not biases:
        return params
    offsets = {name: model.offsets[name] for name in graph.layers}
    tangents = tree_map(lambda offset: offset.type(), offsets)
    # Any one state will do, since the shift is the same in all of them.
    row = {name: offset.type()[None] for name, offset in model.offsets.items()}
    slopes = graph.at([graph.slopes[layer] for layer in biases], row)
    shifts = pushforward(slopes, list(offsets.values()), list(tangents.values()), "ignore")
    inputs = {tangents[name]: moves[name] for name in tangents}
    inputs |= {row[name].owner.inputs[0]: moves[name] for name in offsets}
    inputs |= {row[x].owner.inputs[0]: pt.ones_like(model.offsets[x]) for x in graph.inputs}
    inputs |= {model.params[name]: x.astype(model.dtype) for name, x in params.items()}
    placed = substitute(simplify([x.sum(axis=0).astype(model.dtype) for x in shifts]), inputs)
    return params | {
        name: params[name]
        - (shift if params[name].ndim == 1 else shift.reshape(params[name].shape))
        for name, shift in zip(biases.values(), placed, strict=True)
    }


def move_offsets(model: Model, offsets: Arrays) -> None:
    """Set the offsets, and the biases so that the distribution stays as it is."""
    targets = {name: constant(offsets[name], model.dtype) for name in energy_graph(model).layers}
    params = shift_biases(model, model.params, tree_map(pt.sub, targets, model.offsets))
    values = {f"params/{name}": x for name, x in compute(params).items()}
    values |= {f"offsets/{name}": x.get_value() for name, x in (model.offsets | targets).items()}
    set_arrays(model, values)


@exclusive()
def uncentered(model: Model) -> Model:
    """A float64 copy with the same distribution, and zero offsets if its energy allows."""
    twin = copy_model(model, "float64")
    if any(x.get_value().any() for x in twin.offsets.values()) and find_biases(twin).absorb_offsets:
        move_offsets(twin, {layer.name: np.zeros(layer.width) for layer in twin.layers})
    return twin
