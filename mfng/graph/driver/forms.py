"""The Python expression for each step. Any operation without one runs its own `perform`."""

import functools
import importlib
from typing import Any

import numpy as np
import pytensor.scalar as ps
import scipy.special
from pytensor.graph import Apply
from pytensor.tensor import TensorType
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Max, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.signal.conv import AbstractConvolveNd
from pytensor.tensor.subtensor import Subtensor, indices_from_subtensor

from mfng.graph.driver.steps import Step, Steps, shuffled
from mfng.graph.native import elementwise, product
from mfng.graph.ops import Product, Squash
from mfng.graph.random import Split, Uniform, splitmix
from mfng.graph.rewrite import core_op
from mfng.graph.tree import Unflatten

_INFIX = {ps.Add: " + ", ps.Mul: " * ", ps.Sub: " - ", ps.TrueDiv: " / "}
_SHUFFLES = {
    (1, 0): ".T",
    ("x", 0): "[None]",
    (0, "x"): "[:, None]",
    ("x",): "[None]",
    ("x", "x"): "[None, None]",
}


def _fill(like: Any, value: Any) -> Any:
    if value.shape == like.shape:
        return value
    return np.full(like.shape if value.size == 1 else np.broadcast(like, value).shape, value)


def _split(key: Any, index: Any) -> Any:
    return splitmix(np.uint64(key), np.uint64(index))


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _sum_of_few(x: Any) -> Any:
    """Over the last of three axes, along which NumPy reduces ten times slower if it is short."""
    flat = x.reshape(x.shape[0] * x.shape[1], x.shape[2])
    return (flat @ np.ones(x.shape[2], x.dtype)).reshape(x.shape[:2])


def _max_of_few(x: Any) -> Any:
    return np.ascontiguousarray(x.transpose(2, 0, 1)).max(axis=0)


def _convolve(signal: Any, kernel: Any, is_full: Any, dimensions: int) -> Any:
    """PyTensor would loop over the leading axes in Python."""
    from scipy.signal import fftconvolve  # slow to import

    return fftconvolve(
        signal, kernel, "full" if np.all(is_full) else "valid", range(-dimensions, 0)
    )


def _perform(node: Apply, *values: Any) -> list[Any]:
    pairs = zip(values, node.inputs, strict=True)
    inputs = [np.asarray(value) if isinstance(x.type, TensorType) else value for value, x in pairs]
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, outputs)
    pairs = zip(outputs, node.outputs, strict=True)
    return [np.asarray(y, x.dtype) if isinstance(x.type, TensorType) else y for [y], x in pairs]


def _is_cube(x: Any) -> bool:
    return bool(x.ndim == 3 and x.dtype == "float32")


def is_square(step: Step, steps: Steps) -> bool:
    scalar, power = (
        getattr(step.node.op, "scalar_op", None),
        steps.constants.get(step.inputs[-1], 0),
    )
    is_two = isinstance(scalar, ps.Pow) and np.size(power) == 1 and power == 2
    return isinstance(scalar, ps.Sqr) or bool(is_two)


class Forms:
    def __init__(self, steps: Steps, native: bool) -> None:
        self.steps, self.native = steps, native

    def call(self, function: Any, *arguments: object) -> str:
        return f"{self.steps.constant(function, function)}({', '.join(map(str, arguments))})"

    def operands(self, step: Step, texts: list[str]) -> list[str]:
        """In the result's type. A constant of one cell becomes a scalar, which is quicker."""
        dtype, found = step.node.outputs[0].dtype, []
        has_array = any(name not in self.steps.constants for name in step.inputs)
        for text, variable in zip(texts, step.node.inputs, strict=True):
            if text in self.steps.constants:
                value = np.asarray(self.steps.constants[text], dtype)
                text = self.steps.constant(
                    value.flat[0] if value.size == 1 and has_array else value
                )
            elif variable.dtype != dtype:
                text = f"{text}.astype('{dtype}')"
            found.append(text)
        return found

    def _elemwise(self, step: Step, texts: list[str]) -> str | None:
        scalar, dtype = step.node.op.scalar_op, step.node.outputs[0].dtype
        if type(scalar) in _INFIX:
            return f"({_INFIX[type(scalar)].join(self.operands(step, texts))})"
        if is_square(step, self.steps):
            return self.call(np.square, self.operands(step, texts)[0])
        if isinstance(scalar, ps.Cast | ps.Identity):
            return f"{texts[0]}.astype('{dtype}', copy=False)"
        if isinstance(scalar, ps.Second):
            return self.call(_fill, *texts)
        if isinstance(scalar, ps.Switch):
            return self.call(np.where, texts[0], *self.operands(step, texts)[1:])
        if type(scalar).__name__ == "Softplus":
            return self.call(_softplus, *self.operands(step, texts))
        name, count, _ = getattr(scalar, "nfunc_spec", None) or ("", 0, 0)
        if count != len(texts) or len(step.outputs) > 1:
            return None
        module, _, name = name.rpartition(".")
        function = getattr(importlib.import_module(module or "numpy"), name)
        arguments = self.operands(step, texts) if dtype.startswith("float") else texts
        return f"{self.call(function, *arguments)}.astype('{dtype}', copy=False)"

    def _index(self, step: Step, texts: list[str]) -> str:
        def text(part: Any) -> str:
            if isinstance(part, slice):
                return ":".join(map(text, (part.start, part.stop, part.step)))
            return "" if part is None else part

        parts = indices_from_subtensor(texts[1:], step.node.op.idx_list)
        return f"{texts[0]}[{''.join(text(part) + ', ' for part in parts) or '()'}]"

    def expression(self, step: Step, texts: list[str]) -> str | None:
        """For a step with one output, from the texts of its inputs."""
        op, output, first = step.node.op, step.node.outputs[0], texts[0] if texts else ""
        op = op.core_op if isinstance(op, Blockwise) and not op.batch_ndim(step.node) else op
        dtype = getattr(output, "dtype", None)
        is_native = self.native and dtype == "float32"
        match op:
            case Elemwise():
                return self._elemwise(step, texts)
            case DimShuffle():
                is_plain = step.node.inputs[0].ndim == sum(x != "x" for x in op.new_order)
                if is_plain and op.new_order in _SHUFFLES:
                    return first + _SHUFFLES[op.new_order]
                return self.call(shuffled, first, op.new_order)
            case Sum() | Max() if is_native and op.axis == (2,) and _is_cube(step.node.inputs[0]):
                return self.call(_sum_of_few if isinstance(op, Sum) else _max_of_few, first)
            case Sum():
                return self.call(np.add.reduce, first, op.axis, repr(dtype))
            case Dot() if all(x.dtype == dtype for x in step.node.inputs):
                is_matrix = all(x.ndim == 2 for x in step.node.inputs)
                return self.call(product.dense if self.native and is_matrix else np.matmul, *texts)
            case Product() if is_native:
                return self.call(product.product, *texts, op.transpose_a, op.transpose_b)
            case Blockwise() if isinstance(core := core_op(step.node), AbstractConvolveNd):
                return self.call(_convolve, *texts, core.ndim)
            case Squash():
                return self.call(
                    {"sigmoid": scipy.special.expit, "softplus": _softplus}[op.function], first
                )
            case Uniform() if is_native:
                return self.call(elementwise.uniform, *texts)
            case Split():
                return self.call(_split, *texts)
            case Shape():
                return self.call(np.array, f"{first}.shape", "'int64'")
            case Shape_i():
                return self.call(np.int64, f"{first}.shape[{op.i}]")
            case MakeVector():
                return self.call(np.array, f"[{', '.join(texts)}]", repr(dtype))
            case Alloc():
                return self.call(np.full, f"[{', '.join(texts[1:])}]", first, repr(dtype))
            case Reshape():
                return f"{first}.reshape({texts[1]})"
            case Subtensor():
                return self._index(step, texts)
            case ScalarFromTensor():
                return f"{first}[()]"
            case TensorFromScalar():
                return self.call(np.asarray, first, repr(dtype))
            case SpecifyShape():
                return first
        return None

    def assignment(self, step: Step) -> str:
        if len(step.outputs) == 1 and (text := self.expression(step, step.inputs)):
            return f"{step.outputs[0]} = {text}"
        node = step.node
        if isinstance(node.op, Blockwise) and not node.op.batch_ndim(node):
            node = node.op.core_op.make_node(*node.inputs)
        run = Unflatten.cut if isinstance(node.op, Unflatten) else functools.partial(_perform, node)
        return f"[{', '.join(step.outputs)}] = {self.call(run, *step.inputs)}"
