"""Operations that compute what PyTensor's own do, in forms that kernels can take."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy.special
from pytensor.graph import Apply, Op

from mfng.graph.tree import Tensor


class Squash(Op):
    """The sigmoid or the softplus of a float32 array."""

    __props__ = ("function",)

    def __init__(self, function: str) -> None:
        self.function = function

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return list(arguments[-1])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        [x] = inputs
        if self.function == "sigmoid":
            outputs[0][0] = scipy.special.expit(x)
        else:
            outputs[0][0] = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        return [
            pt.grad(
                None, inputs[0], known_grads={getattr(pt, self.function)(*inputs): cotangents[0]}
            )
        ]


def sigmoid(x: Tensor) -> Tensor:
    return Squash("sigmoid")(x) if x.dtype == "float32" else pt.sigmoid(x)


def softplus(x: Tensor) -> Tensor:
    return Squash("softplus")(x) if x.dtype == "float32" else pt.softplus(x)


class Product(Op):
    """``(a - offset) @ b`` in float32, with either factor transposed after the subtraction.

    Keeping the offset apart lets the native kernel see the zeros of a binary ``a``.
    An empty offset stands for none.
    """

    __props__ = ("transpose_a", "transpose_b")

    def __init__(self, transpose_a: bool, transpose_b: bool) -> None:
        self.transpose_a, self.transpose_b = transpose_a, transpose_b

    def make_node(self, *inputs: Tensor) -> Apply:
        a, offset, b = map(pt.as_tensor_variable, inputs)
        shape = self._shape(a.type.shape, b.type.shape)
        return Apply(self, [a, offset, b], [pt.tensor(dtype="float32", shape=shape)])

    def _shape(self, a: Any, b: Any) -> tuple[Any, Any]:
        return a[int(self.transpose_a)], b[int(not self.transpose_b)]

    def infer_shape(self, *arguments: Any) -> list[tuple[Any, Any]]:
        a, _, b = arguments[-1]  # PyTensor 3.0 passes one more leading argument than 3.4
        return [self._shape(a, b)]

    def factors(self, a: Any, offset: Any, b: Any) -> tuple[Any, Any]:
        a = a - offset if offset.size else a
        return a.T if self.transpose_a else a, b.T if self.transpose_b else b

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.matmul(*self.factors(*inputs))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Tensor]:
        a, offset, b = inputs
        has_offset = offset.type.shape != (0,)
        left = a - offset if has_offset else a
        plain = (left.T if self.transpose_a else left) @ (b.T if self.transpose_b else b)
        to_left, to_b = pt.grad(None, [left, b], known_grads={plain: cotangents[0]})
        return [to_left, -to_left.sum(0) if has_offset else offset.zeros_like(), to_b]


class Kernel(Op):
    """A function from `native/`, called with the inputs and with `fixed` as keywords."""

    __props__ = ("function", "kinds", "fixed")

    def __init__(self, function: Callable[..., Any], kinds: Sequence[Any], **fixed: Any) -> None:
        self.function, self.kinds, self.fixed = function, tuple(kinds), tuple(fixed.items())

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [kind() for kind in self.kinds])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, value in zip(outputs, self.function(*inputs, **dict(self.fixed)), strict=True):
            output[0] = value


class Lowered(Op):
    """Its first input, which a kernel computes faster as its second. The back end chooses."""

    __props__ = ()

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = inputs[0].copy()
