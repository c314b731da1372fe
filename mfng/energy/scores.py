"""The structure of the score matrix S, read from how the energy graph uses each parameter.

A weight that multiplies states has scores that are outer products, so the diagonal of S'S and
the Gram matrix SS' need only the two factors. Other uses fall back on one row at a time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot

from mfng.energy.graph import EnergyGraph
from mfng.graph.function import compute, constant
from mfng.graph.rewrite import matmul, simplify, substitute
from mfng.graph.tree import Tensor, Tree
from mfng.models.symmetric import symmetric


@dataclass
class Dense:
    """Scores of a vector, small enough to write out."""

    factors: list[Tensor]

    def sum_of_squares(self) -> Tensor:
        return (self.factors[0] ** 2).sum(axis=0)

    def gram(self) -> Tensor:
        return matmul(self.factors[0], self.factors[0].T)


@dataclass
class Outer:
    """Row m's score is the outer product of rows m of the two factors."""

    factors: list[Tensor]

    def sum_of_squares(self) -> Tensor:
        left, right = self.factors
        return matmul((left**2).T, right**2)

    def gram(self) -> Tensor:
        left, right = self.factors
        return matmul(left, left.T) * matmul(right, right.T)


@dataclass
class SymmetricOuter:
    """The outer product, made symmetric and with a zero diagonal."""

    factors: list[Tensor]

    def sum_of_squares(self) -> Tensor:
        a, b = self.factors
        return symmetric(matmul((a**2).T, b**2) + matmul((a * b).T, a * b)) / 2

    def gram(self) -> Tensor:
        a, b = self.factors
        crossed = matmul(a, b.T)
        return (Outer(self.factors).gram() + crossed * crossed.T) / 2 - Dense([a * b]).gram()


Scores = Dense | Outer | SymmetricOuter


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

    def keeps_rows(self, scores: Scores) -> bool:
        """False for a weight that is shared by reshaping one row of states into several."""
        offsets = self.graph.offsets
        row = {n: constant(np.zeros((1, len(x.get_value()))), x.dtype) for n, x in offsets.items()}
        factors = compute({str(i): self.graph.at(x, row) for i, x in enumerate(scores.factors)})
        return all(len(factor) == 1 for factor in factors.values())

    def is_product_of_rows(self, node: Any, weight: Tensor) -> bool:
        op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
        if not isinstance(op, Dot) or node.inputs[1] is not weight:
            return False
        return node.inputs[0].ndim == 2 and self.has_rows(node.inputs[0])

    def matrix(self, weight: Tensor) -> Scores | None:
        for couplings in self.clients:
            if getattr(couplings.tag, "symmetric_part_of", None) is weight:
                elsewhere = ancestors([self.graph.raw_energy], blockers=[couplings])
                inner = None if weight in set(elsewhere) else self.matrix(couplings)
                return inner and SymmetricOuter(inner.factors)
        if len(self.clients[weight]) != 1:
            return None
        [node] = self.clients[weight]
        if self.is_product_of_rows(node, weight):
            return Outer([node.inputs[0], self.slope(node.outputs[0])])
        if isinstance(node.op, DimShuffle) and node.op.new_order == (1, 0):
            inner = self.matrix(node.outputs[0])
            return inner and type(inner)(inner.factors[::-1])
        return None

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


def factor_scores(graph: EnergyGraph, state: Tree) -> dict[str, Scores]:
    """The scores at ``state`` of those parameters whose use in the graph lets them factor."""
    reader = _Reader(graph)
    found: dict[str, Scores] = {}
    for name, parameter in graph.params.items():
        if parameter not in reader.clients:
            continue
        if parameter.ndim == 2 and (scores := reader.matrix(parameter)):
            found[name] = scores
        elif parameter.ndim == 1 and (rows := reader.vector(parameter)) is not None:
            found[name] = Dense([rows])
    found = {name: scores for name, scores in found.items() if reader.keeps_rows(scores)}
    factors = [x.astype(graph.dtype) for scores in found.values() for x in scores.factors]
    placed = iter(graph.at(simplify(factors), state) if factors else [])
    return {name: type(s)([next(placed) for _ in s.factors]) for name, s in found.items()}
