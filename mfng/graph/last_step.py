"""The operation that stands for one of the library's scans in the driver and under JAX."""

from typing import Any

from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.scan.op import Scan

from mfng.graph.tree import Tensor

LOOP_PREFIX = "mfng_"


class LastStep(Op):
    """A scan's last values alone, from its step limit, its starts and its invariants."""

    __props__ = ("scan",)

    def __init__(self, scan: Scan) -> None:
        self.scan = scan

    def make_node(self, *inputs: Tensor) -> Apply:
        carried = self.scan.inner_inputs[: self.scan.info.n_sit_sot]
        return Apply(self, list(inputs), [variable.type() for variable in carried])

    def do_constant_folding(self, graph: FunctionGraph, node: Apply) -> bool:
        return False

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        raise NotImplementedError("only the driver and JAX run this")


def is_our_loop(node: Apply | None) -> bool:
    return bool(node and isinstance(node.op, Scan) and (node.op.name or "").startswith(LOOP_PREFIX))


def last_step(scan: Apply) -> list[Tensor]:
    count = scan.op.info.n_sit_sot
    # Each history is an empty buffer whose first entry is set to start[None].
    starts = [history.owner.inputs[1][0] for history in scan.inputs[1 : 1 + count]]
    return LastStep(scan.op).make_node(scan.inputs[0], *starts, *scan.inputs[1 + count :]).outputs


def inner_graph(op: Any) -> tuple[list[Tensor], list[Tensor]]:
    graph = op.fgraph.unfreeze() if hasattr(op.fgraph, "unfreeze") else op.fgraph  # PyTensor 3.4
    return list(graph.inputs), list(graph.outputs)
