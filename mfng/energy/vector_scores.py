"""Each row's score for a vector that is broadcast over the rows, read off the energy graph."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot

from mfng.energy.graph import EnergyGraph
from mfng.graph.function import compute, constant
from mfng.graph.rewrite import core_op, substitute
from mfng.graph.tree import Tensor


class _Reader:
    def __init__(self, graph: EnergyGraph) -> None:
        self.graph = graph
        clients = FunctionGraph(outputs=[graph.raw_energy], clone=False).clients
        self.clients = {x: [node for node, _ in uses] for x, uses in clients.items()}

    def has_rows(self, variable: Tensor) -> bool:
        return not set(self.graph.state.values()).isdisjoint(ancestors([variable]))

    def slope(self, variable: Tensor) -> Tensor:
        """Rows do not interact, so row m of this is the derivative of row m's energy."""
        return pt.grad(self.graph.raw_energy.sum(), variable, disconnected_inputs="ignore")

    def keeps_rows(self, scores: Tensor) -> bool:
        """False for a vector that is shared by reshaping one row of states into several."""
        offsets = self.graph.offsets
        row = {n: constant(np.ones((1, len(x.get_value()))), x.dtype) for n, x in offsets.items()}
        return len(compute({"": self.graph.at(scores, row)})[""]) == 1

    def is_product_of_rows(self, node: Any, weight: Tensor) -> bool:
        if not isinstance(core_op(node), Dot) or node.inputs[1] is not weight:
            return False
        return node.inputs[0].ndim == 2 and self.has_rows(node.inputs[0])

    def vector(self, variable: Tensor) -> Tensor | None:
        """Per-row derivative by a vector that is broadcast over the rows."""
        if variable.broadcastable not in [(False,), (True, False), (False, True)]:
            return None  # it has been spread over a matrix that has no rows of states
        total = []
        for node in dict.fromkeys(self.clients[variable]):
            output = node.outputs[0] if node.outputs else None
            if isinstance(node.op, DimShuffle) and node.op.new_order in [("x", 0), (0, "x")]:
                upstream = self.vector(output)
            elif variable.broadcastable == (False, True) and self.is_product_of_rows(
                node, variable
            ):
                upstream = node.inputs[0] * self.slope(output)
            elif isinstance(node.op, Elemwise):
                upstream = self._through_elemwise(node, variable)
            else:
                return None
            if upstream is None:
                return None
            total.append(upstream)
        return pt.add(*total)

    def _through_elemwise(self, node: Any, variable: Tensor) -> Tensor | None:
        output = node.outputs[0]
        if variable.broadcastable not in [(False,), (True, False)]:
            return None
        upstream = self.slope(output) if self.has_rows(output) else self.vector(output)
        if upstream is None:
            return None
        # The local derivative, taken on a stand-in that has a row for each row of the state.
        wide = pt.matrix(dtype=variable.dtype)
        others = {x: x.type() for x in node.inputs if x is not variable}
        again = node.op(*(others.get(x, wide) for x in node.inputs))
        local = pt.grad(again.sum(), wide, disconnected_inputs="ignore")
        originals = {stand_in: x for x, stand_in in others.items()}
        return upstream * substitute(local, originals | {wide: pt.fill(upstream, variable)})


def vector_scores(graph: EnergyGraph, parameter: Tensor) -> Tensor | None:
    reader = _Reader(graph)
    rows = reader.vector(parameter) if parameter.ndim == 1 and parameter in reader.clients else None
    return rows if rows is not None and reader.keeps_rows(rows) else None
