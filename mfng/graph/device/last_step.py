"""The operation that stands for one of the library's scans under JAX."""

from typing import Any

from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.scan.op import Scan

from mfng.graph.tree import Tensor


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
        raise NotImplementedError("only JAX runs this")
