"""Chains of element-wise steps as one kernel, and sums of products as one call of BLAS."""

import collections
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum

from mfng.graph.driver.forms import Forms, is_square
from mfng.graph.driver.steps import Step
from mfng.graph.native import elementwise
from mfng.graph.ops import Squash

_MIN_CELLS = 12_000  # below which calling a kernel costs more than NumPy's passes
_MIN_SQUASHED_CELLS = 2_000


def _inner(left: Any, right: Any, axis: int | None) -> Any:
    if left.shape != right.shape:
        return (left * right).sum(axis)
    return np.vdot(left, right) if axis is None else np.vecdot(left, right)


class Fusion:
    """A step that only the next one reads is written inside that one's expression."""

    def __init__(self, forms: Forms, part: list[Step], results: list[str]) -> None:
        self.forms, self.inside = forms, dict[str, Step]()
        readers = collections.Counter([*results, *(name for x in part for name in set(x.inputs))])
        by_output = {step.outputs[0]: step for step in part if readers[step.outputs[0]] == 1}
        for step in part:
            for source in filter(None, map(by_output.get, step.inputs)):
                if self._is_inner(step, source) or self._joins(step, source):
                    self.inside[source.outputs[0]] = source
        # What a sum takes apart cannot be the last step of a kernel.
        for step in part:
            is_sum = isinstance(step.node.op, Sum) and step.inputs[0] in self.inside
            for name in self.inside[step.inputs[0]].inputs if is_sum else ():
                self.inside.pop(name, None)

    def _operation(self, step: Step) -> str | None:
        op, output = step.node.op, step.node.outputs[0]
        if not isinstance(op, Elemwise | Squash) or not self.forms.native:
            return None
        if output.dtype != "float32" or output.ndim not in (1, 2) or all(output.broadcastable):
            return None
        name = op.function if isinstance(op, Squash) else op.scalar_op.name
        name = "sqr" if is_square(step, self.forms.steps) else name
        return name if name in elementwise.OPERATIONS else None

    def _joins(self, step: Step, source: Step) -> bool:
        is_alike = self._operation(step) and self._operation(source)
        return (
            bool(is_alike)
            and source.node.outputs[0].broadcastable == step.node.outputs[0].broadcastable
        )

    def _is_inner(self, step: Step, source: Step) -> bool:
        output, op = step.node.outputs[0], step.node.op
        if not isinstance(op, Sum) or not output.dtype.startswith("float"):
            return False
        is_pair = (
            isinstance(getattr(source.node.op, "scalar_op", None), ps.Mul)
            and len(source.inputs) == 2
        )
        is_product = is_pair or is_square(source, self.forms.steps)
        last = source.node.outputs[0].ndim - 1
        return (
            is_product
            and source.node.outputs[0].dtype == output.dtype
            and (not output.ndim or op.axis == (last,))
        )

    def reads(self, step: Step) -> list[str]:
        return [
            x
            for name in step.inputs
            for x in (self.reads(self.inside[name]) if name in self.inside else [name])
        ]

    def _tree(self, step: Step, leaves: dict[str, Any]) -> tuple[Any, str]:
        """The kernel's expression, and NumPy's. ``leaves`` gathers the texts of their inputs."""
        name, parts, texts = self._operation(step), [], []
        pairs = zip(
            step.inputs, self.forms.operands(step, step.inputs), step.node.inputs, strict=True
        )
        for source, text, variable in list(pairs)[: 1 if name == "sqr" else None]:
            if source in self.inside:
                part, source = self._tree(self.inside[source], leaves)
            else:
                leaves.setdefault(
                    text, None if source in self.forms.steps.constants else variable.broadcastable
                )
                part = list(leaves).index(text)
            parts.append(part)
            texts.append(source)
        return (name, *parts), str(self.forms.expression(step, texts + step.inputs[len(texts) :]))

    def assignment(self, step: Step) -> str:
        output, forms = step.outputs[0], self.forms
        if isinstance(step.node.op, Sum) and (source := self.inside.get(step.inputs[0])):
            factors = forms.operands(source, source.inputs)
            factors = factors[:1] * 2 if is_square(source, forms.steps) else factors
            axis = -1 if step.node.outputs[0].ndim else None
            return f"{output} = {forms.call(_inner, *factors, axis)}"
        if not self._operation(step):
            return forms.assignment(step)
        leaves: dict[str, Any] = {}
        tree, plain = self._tree(step, leaves)
        whole = [
            x for x, pattern in leaves.items() if pattern == step.node.outputs[0].broadcastable
        ]
        squashes = "sigmoid" in str(tree) or "softplus" in str(tree)
        if not whole or not (
            squashes
            or any(isinstance(part, tuple) for part in tree[1:])
            or step.node.outputs[0].ndim == 2
        ):
            return f"{output} = {plain}"
        fused = forms.call(elementwise.evaluate, tree, f"[{', '.join(leaves)}]")
        least = _MIN_SQUASHED_CELLS if squashes else _MIN_CELLS
        return f"{output} = {fused} if {whole[0]}.size > {least} else {plain}"
