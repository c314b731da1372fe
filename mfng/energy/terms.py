"""An energy as a sum of terms, and which of them are not linear in a layer's single units."""

import math
from collections.abc import Collection

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Prod, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from mfng.graph.function import compute, constant
from mfng.graph.rewrite import core_op, substitute
from mfng.graph.tree import Tensor
from mfng.model import Layer
from mfng.units import column_owners

_SUMS = (ps.Add, ps.Sub, ps.Neg, ps.Identity, ps.Cast, Sum)
_REARRANGEMENTS = (DimShuffle, Reshape, SpecifyShape, Subtensor)
_UNKNOWN_DEGREE = 2  # so that numbers decide
_TESTED_UNITS, _STRIDE = 48, 4.0


def _degree_of(node: Apply, degrees: list[float]) -> float:
    op = core_op(node)
    if isinstance(op, Shape | Shape_i | ps.Second) or not any(degrees):
        return degrees[1] if isinstance(op, ps.Second) else 0
    if not getattr(node.outputs[0], "dtype", "float").startswith("float"):
        return math.inf
    if isinstance(op, ps.Mul | Dot):
        return sum(degrees)
    if isinstance(op, ps.TrueDiv | ps.Switch):
        return math.inf if degrees[isinstance(op, ps.TrueDiv)] else max(degrees)
    if isinstance(op, _SUMS + _REARRANGEMENTS):
        return max(degrees)
    is_bent = isinstance(op, ps.ScalarOp | CAReduce) and not isinstance(op, Prod)
    return math.inf if is_bent else max(*degrees, _UNKNOWN_DEGREE)


def degree(expression: Tensor, variable: Tensor) -> float:
    """As a polynomial in the variable: 0 if only its shape is read, and infinite if it is none."""
    found: dict[Tensor, float] = {variable: 1}
    for node in toposort([expression]):
        own = _degree_of(node, [found.get(x, 0) for x in node.inputs])
        found |= dict.fromkeys(node.outputs, own)
    return found.get(expression, 0)


def split_terms(energy: Tensor, states: Collection[Tensor]) -> list[Tensor]:
    """Parts that add up to the energy, but for a constant."""
    node = energy.owner
    if node is None:
        return [energy]
    varying = [i for i, x in enumerate(node.inputs) if not set(ancestors([x])).isdisjoint(states)]
    op = core_op(node)
    if isinstance(op, ps.Add | ps.Sub):
        if any(node.inputs[i].broadcastable != energy.broadcastable for i in varying):
            return [energy]
        parts = [(i, part) for i in varying for part in split_terms(node.inputs[i], states)]
        return [-part if i and isinstance(op, ps.Sub) else part for i, part in parts]
    is_scaled = isinstance(op, ps.Mul) or (isinstance(op, ps.TrueDiv) and varying == [0])
    if len(varying) == 1 and (is_scaled or isinstance(op, _SUMS)) and "float" in energy.dtype:
        [index] = varying
        before, after = node.inputs[:index], node.inputs[index + 1 :]
        return [node.op(*before, x, *after) for x in split_terms(node.inputs[index], states)]
    return [energy]


def is_linear_in_units(
    term: Tensor, layer: Layer, state: Tensor, shapes: dict[Tensor, tuple[int, ...]]
) -> bool:
    """A polynomial is, if its second differences along single units vanish. ``shapes`` has the
    parameters and offsets, and with -1 for their rows, the states.
    """
    if (order := degree(term, state)) < 2 or order == math.inf:
        return order < 2
    generator, count = np.random.default_rng(0), min(layer.size, _TESTED_UNITS)
    values = {
        x: np.tile(generator.random((count, shape[1]), np.float32), (3, 1))
        if -1 in shape
        else np.resize(generator.uniform(-1, 1, 10_007).astype(x.dtype), shape)
        for x, shape in shapes.items()
    }
    units = np.linspace(0, layer.size - 1, count).round()
    moves = (column_owners(layer.units, layer.size) == units[:, None]) * values[state][:count]
    values[state] = values[state] + np.vstack([0 * moves, _STRIDE * moves, 2 * _STRIDE * moves])
    placed = substitute(term, {x: constant(value, x.dtype) for x, value in values.items()})
    energies = compute({"": placed})[""].reshape(3, count).astype(float)
    return not (abs(np.diff(energies, 2, axis=0)) > 1e-4 * abs(energies).mean()).any()


def reads_only_the_count(term: Tensor, state: Tensor) -> bool:
    """Whether the state enters through sums of one function of each of its units."""
    alike = {state}
    for node in toposort([term]):
        if alike.isdisjoint(node.inputs) or isinstance(node.op, Shape | Shape_i):
            continue
        if isinstance(node.op, Elemwise):
            if not all(x in alike or all(x.broadcastable) for x in node.inputs):
                return False
            alike.update(node.outputs)
        elif not (isinstance(node.op, Sum) and node.op.axis == (1,)):
            return False
    return True
