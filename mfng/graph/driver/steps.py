"""A graph as a list of steps, with nothing computed twice."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Constant
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.subtensor import Subtensor

from mfng.graph.last_step import is_our_loop, last_step
from mfng.graph.ops import Lowered
from mfng.graph.tree import Tensor


@dataclass(eq=False)
class Step:
    """`inputs` and `outputs` name values."""

    node: Apply
    inputs: list[str]
    outputs: list[str]


class Steps:
    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], native: bool) -> None:
        self.names = {variable: f"x{index}" for index, variable in enumerate(inputs)}
        self.inputs = list(self.names.values())
        self.constants: dict[str, Any] = {}
        self.steps: list[Step] = []
        self._native = native
        self._known: dict[Hashable, list[str]] = {}
        self._loops: dict[Apply, list[Tensor]] = {}
        waiting = list(outputs)[::-1]
        while waiting:  # not by recursion, as graphs are deep
            variable = waiting.pop()
            if variable not in self.names and (needed := self._visit(variable)):
                waiting += [variable, *needed[::-1]]
        self.outputs = [self.names[variable] for variable in outputs]

    def constant(self, value: Any, key: Hashable = None) -> str:
        [name] = self._known.setdefault(key or object(), [f"c{len(self.constants)}"])
        self.constants[name] = value
        return name

    def _stand_in(self, variable: Tensor) -> Tensor:
        """For a lowered graph, the form to run. For a loop's ``history[1:][-1]``, its last step."""
        node = variable.owner
        if isinstance(node.op, Lowered):
            return node.inputs[self._native]
        steps = node.inputs[0].owner if isinstance(node.op, Subtensor) else None
        if steps and isinstance(steps.op, Subtensor) and is_our_loop(scan := steps.inputs[0].owner):
            if scan not in self._loops:
                self._loops[scan] = last_step(scan)
            return self._loops[scan][steps.inputs[0].index]
        return None

    def _visit(self, variable: Tensor) -> list[Tensor]:
        """Name the variable, or else return those that must be named first."""
        if isinstance(variable, Constant):
            self.names[variable] = self.constant(variable.data, variable.signature())
            return []
        node, stand_in = variable.owner, self._stand_in(variable)
        sources = node.inputs if stand_in is None else [stand_in]
        if needed := [x for x in sources if x not in self.names]:
            return needed
        inputs = [self.names[x] for x in sources]
        if stand_in is not None:
            self.names[variable] = inputs[0]
            return []
        key = (node.op, *inputs)
        is_cast = isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, ps.Cast)
        if key in self._known:
            pass
        elif (is_cast or isinstance(node.op, DimShuffle)) and inputs[0] in self.constants:
            value = np.asarray(self.constants[inputs[0]], variable.dtype)
            self.constant(value if is_cast else shuffled(value, node.op.new_order), key)
        else:
            self._known[key] = [f"v{len(self.steps)}_{i}" for i in range(len(node.outputs))]
            self.steps.append(Step(node, inputs, self._known[key]))
        self.names.update(zip(node.outputs, self._known[key], strict=True))
        return []


def shuffled(value: Any, order: Sequence[Any]) -> Any:
    kept = [axis for axis in order if axis != "x"]
    moved = value.transpose(*kept, *(axis for axis in range(value.ndim) if axis not in kept))
    return moved.reshape([1 if axis == "x" else value.shape[axis] for axis in order])
