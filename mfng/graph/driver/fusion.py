"""Chains of element-wise steps, and their sums along an axis, as one kernel or one call of BLAS."""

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


def _pattern(step: Step) -> tuple[bool, ...]:
    return tuple(step.node.outputs[0].broadcastable)


class Fusion:
    """A step that is `inside` is written within the expressions of those that read it."""

    def __init__(self, forms: Forms, part: list[Step], results: list[str]) -> None:
        self.forms, self.inside = forms, dict[str, Step]()
        readers = collections.defaultdict(list)
        for step in part:
            for name in set(step.inputs):
                readers[name].append(step)
        for source in (step for step in part if step.outputs[0] not in results):
            users = readers[source.outputs[0]]
            joins = all(self._joins(x, source) or self._is_inner(x, source) for x in users)
            if users and joins and (len(users) == 1 or self._is_cheap(source)):
                self.inside[source.outputs[0]] = source

    def _operation(self, step: Step) -> str | None:
        op, output = step.node.op, step.node.outputs[0]
        if not isinstance(op, Elemwise | Squash) or not self.forms.native:
            return None
        if output.dtype != "float32" or output.ndim not in (1, 2) or all(output.broadcastable):
            return None
        name = op.function if isinstance(op, Squash) else op.scalar_op.name
        name = "sqr" if is_square(step, self.forms.steps) else name
        return name if name in elementwise.OPERATIONS else None

    def _is_cheap(self, step: Step) -> bool:
        """To repeat, as a matrix less a row is: storing it would cost more."""
        pairs = zip(step.inputs, step.node.inputs, strict=True)
        whole = [name for name, x in pairs if getattr(x, "broadcastable", ()) == (False, False)]
        return self._operation(step) == "sub" and len(whole) == 1 and whole[0] not in self.inside

    def _joins(self, step: Step, source: Step) -> bool:
        if not self._operation(source):
            return False
        if isinstance(step.node.op, Sum):
            return step.node.outputs[0].dtype == "float32" and step.node.outputs[0].ndim == 1
        return bool(self._operation(step)) and _pattern(step) == _pattern(source)

    def _is_inner(self, step: Step, source: Step) -> bool:
        output, op = step.node.outputs[0], step.node.op
        if not isinstance(op, Sum) or not output.dtype.startswith("float"):
            return False
        is_mul = isinstance(getattr(source.node.op, "scalar_op", None), ps.Mul)
        is_pair = (is_mul and len(source.inputs) == 2) or is_square(source, self.forms.steps)
        is_last = not output.ndim or op.axis == (source.node.outputs[0].ndim - 1,)
        return is_pair and is_last and source.node.outputs[0].dtype == output.dtype

    def reads(self, step: Step) -> list[str]:
        parts = (self.reads(self.inside[x]) if x in self.inside else [x] for x in step.inputs)
        return [name for part in parts for name in part]

    def _texts(self, step: Step) -> list[str]:
        return [self._plain(self.inside[x]) if x in self.inside else x for x in step.inputs]

    def _plain(self, step: Step) -> str:
        """In NumPy."""
        source = self.inside.get(step.inputs[0])
        if source and self._is_inner(step, source):
            factors = self.forms.operands(source, self._texts(source))
            factors = factors[:1] * 2 if is_square(source, self.forms.steps) else factors
            return self.forms.call(_inner, *factors, -1 if step.node.outputs[0].ndim else None)
        return str(self.forms.expression(step, self._texts(step)))

    def _tree(self, step: Step, leaves: dict[str, Any]) -> tuple[Any, ...]:
        """For the kernel. ``leaves`` gathers the texts of its inputs, and their patterns."""
        name, parts = self._operation(step), list[Any]()
        texts = self.forms.operands(step, step.inputs)[: 1 if name == "sqr" else None]
        for text, source, variable in zip(texts, step.inputs, step.node.inputs, strict=False):
            if source in self.inside:
                parts.append(self._tree(self.inside[source], leaves))
            else:
                is_constant = source in self.forms.steps.constants
                leaves.setdefault(text, None if is_constant else variable.broadcastable)
                parts.append(list(leaves).index(text))
        return (name, *parts)

    def assignment(self, step: Step) -> str:
        is_sum = isinstance(step.node.op, Sum) and step.inputs[0] in self.inside
        if not is_sum and not self._operation(step):
            return self.forms.assignment(step)
        top, plain = self.inside[step.inputs[0]] if is_sum else step, self._plain(step)
        if is_sum and not self._joins(step, top):
            return f"{step.outputs[0]} = {plain}"
        leaves: dict[str, Any] = {}
        tree = self._tree(top, leaves)
        whole = [text for text, pattern in leaves.items() if pattern == _pattern(top)]
        squashes = "sigmoid" in str(tree) or "softplus" in str(tree)
        is_chain = any(isinstance(part, tuple) for part in tree[1:])
        if not whole or not (squashes or is_chain or len(_pattern(top)) == 2):
            return f"{step.outputs[0]} = {plain}"
        axis = step.node.op.axis[0] if is_sum else None
        fused = self.forms.call(elementwise.evaluate, tree, f"[{', '.join(leaves)}]", axis)
        least = _MIN_SQUASHED_CELLS if squashes else _MIN_CELLS
        return f"{step.outputs[0]} = {fused} if {whole[0]}.size > {least} else {plain}"
