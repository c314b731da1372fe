"""Tidying of derived graphs, done once on placeholders before they are used in loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import GraphRewriter, dfs_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot

from mfng.graph.last_step import inner_graph
from mfng.graph.ops import Product
from mfng.graph.tree import Tensor


def core_op(node: Any) -> Any:
    """What a node does to one element, or to one block."""
    op = node.op
    while isinstance(op, Blockwise):
        op = op.core_op
    return op.scalar_op if isinstance(op, Elemwise) else op


def unwrap(variable: Tensor, order: tuple[Any, ...]) -> Tensor | None:
    """The input of ``variable``, if that was made by this reordering of axes."""
    op = variable.owner.op if variable.owner else None
    return (
        variable.owner.inputs[0] if isinstance(op, DimShuffle) and op.new_order == order else None
    )


def _untranspose(matrix: Tensor) -> tuple[Tensor, bool]:
    inner = unwrap(matrix, (1, 0))
    return (matrix, False) if inner is None else (inner, True)


def _split_offset(matrix: Tensor) -> tuple[Tensor, Tensor]:
    op = matrix.owner.op if matrix.owner else None
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Sub):
        states, row = matrix.owner.inputs
        offset = unwrap(row, ("x", 0))
        whole = offset is not None and not any(states.broadcastable + offset.broadcastable)
        if whole and states.dtype == row.dtype:
            return states, offset
    return matrix, pt.constant(np.empty(0, "float32"))


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` for matrices, through the fast kernel where that applies."""
    if {left.dtype, right.dtype} != {"float32"} or any(left.broadcastable + right.broadcastable):
        return pt.dot(left, right)
    (left, transpose_a), (right, transpose_b) = _untranspose(left), _untranspose(right)
    return Product(transpose_a, transpose_b)(*_split_offset(left), right)


@node_rewriter([Dot])
def _use_product(graph: FunctionGraph, node: Any) -> list[Tensor] | None:
    product = matmul(*node.inputs)
    return [product] if isinstance(product.owner.op, Product) else None


class _LoadNumbaForms(GraphRewriter):
    """Numba takes half a second to import, so not before a graph is compiled for it."""

    def apply(self, graph: FunctionGraph) -> None:
        from mfng.graph import numba_forms  # noqa: F401


optdb.register("mfng_numba_forms", _LoadNumbaForms(), "numba", position=-1)


def simplify(outputs: Sequence[Tensor]) -> list[Tensor]:
    """Drop the clutter that differentiation leaves, and choose the fast matrix product.

    Afterwards a graph depends only on the inputs that it needs, so that loops can hoist the rest.
    """
    graph = FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)
    rewrite_graph(
        graph, include=("ShapeOpt", "canonicalize", "stabilize", "specialize"), clone=False
    )
    dfs_rewriter(_use_product).rewrite(graph)
    return list(graph.outputs)


def inline(output: Tensor) -> Tensor:
    """With operations such as einsum written out, so that all spellings are made of the same."""
    while node := next((x for x in toposort([output]) if isinstance(x.op, OpFromGraph)), None):
        inputs, outputs = inner_graph(node.op)
        inside = substitute(list(outputs), dict(zip(inputs, node.inputs, strict=True)))
        output = substitute(output, dict(zip(node.outputs, inside, strict=True)))
    return output


def substitute(outputs: Any, replacements: dict[Tensor, Tensor], retype: bool = False) -> Any:
    """``outputs``, a variable or a list of them, with some variables replaced."""
    if not isinstance(outputs, list):
        return substitute([outputs], replacements, retype)[0]
    # Unlike graph_replace, this shares all that is unchanged and replaces everything at once.
    known = {
        old: new if retype else old.type.filter_variable(new) for old, new in replacements.items()
    }
    for node in toposort(outputs, blockers=list(known)):
        if any(variable in known for variable in node.inputs):
            twin = node.clone_with_new_inputs(
                [known.get(x, x) for x in node.inputs], strict=not retype
            )
            known = dict(zip(node.outputs, twin.outputs, strict=True)) | known
    return [known.get(output, output) for output in outputs]
