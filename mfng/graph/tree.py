"""Arithmetic on dictionaries of tensors, which stand in for one long vector."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op

# PyTensor's own annotations reject most of its operators, so its variables go unchecked.
Tensor: TypeAlias = Any
Tree: TypeAlias = dict[str, Tensor]


def tree_map(function: Callable[..., Tensor], *trees: Tree) -> Tree:
    return {name: function(*(tree[name] for tree in trees)) for name in trees[0]}


def inner(left: Tree, right: Tree) -> Tensor:
    return pt.add(*((left[name] * right[name]).sum() for name in left))


def length(vector: Tensor) -> Tensor:
    return pt.sqrt((vector**2).sum())


class Flatten(Op):
    """Arrays to one vector. As one node, it compiles far faster than reshapes and a join."""

    __props__ = ()

    def make_node(self, *parts: Tensor) -> Apply:
        return Apply(self, list(parts), [pt.vector(dtype=parts[0].dtype)])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.concatenate([part.ravel() for part in inputs])


class Unflatten(Op):
    """A vector to arrays shaped like the further inputs."""

    __props__ = ()

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [like.type() for like in inputs[1:]])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return list(arguments[-1][1:])

    @staticmethod
    def cut(vector: Any, *likes: Any) -> list[Any]:
        ends = np.cumsum([like.size for like in likes])
        pairs = zip(ends, likes, strict=True)
        return [vector[end - like.size : end].reshape(like.shape) for end, like in pairs]

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, part in zip(outputs, self.cut(*inputs), strict=True):
            output[0] = part.copy()


def flatten(tree: Tree) -> Tensor:
    return Flatten()(*tree.values())


def unflatten(vector: Tensor, like: Tree) -> Tree:
    return dict(zip(like, Unflatten()(vector, *like.values(), return_list=True), strict=True))
