"""The structure of the score matrix S, so that its diagonal and SS' need only small factors."""

import math
from dataclasses import dataclass, field

import numpy as np
import pytensor.tensor as pt

from mfng.graph.function import constant
from mfng.graph.loops import loop
from mfng.graph.rewrite import matmul
from mfng.graph.tree import Tensor, Tree

_WRITTEN_OUT = 8192  # entries of each score at a time


@dataclass
class Scores:
    """Row m's score is `gains` times the outer product of rows m of the two `factors`, or times
    row m of the only one. That holds once the parameter's axes are in this `order`, and merged
    into `sizes`.

    The square of the gains is `usual`, plus `excess` at the flat positions `unusual`.
    """

    factors: list[Tensor]
    shape: tuple[int, ...]
    order: tuple[int, ...]
    sizes: tuple[int, ...]
    gains: Tensor = 1.0
    usual: float = 1.0
    unusual: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    excess: Tensor = None
    is_triangle: bool = False  # each pair of one layer's units has an entry on one side only
    has_holes: bool = False  # some pairs of different units have none

    def merge(self, value: Tensor) -> Tensor:
        if self.order != tuple(sorted(self.order)):
            value = value.transpose(self.order)
        elif self.shape == self.sizes:
            return value
        return value.reshape(self.sizes)

    def unmerge(self, value: Tensor) -> Tensor:
        if self.order == tuple(sorted(self.order)) and self.shape == self.sizes:
            return value
        shape = [self.shape[axis] for axis in self.order]
        return value.reshape(shape).transpose(np.argsort(self.order).tolist())

    def sum_of_squares(self) -> Tensor:
        left, *right = (x**2 for x in self.factors)
        total = matmul(left.T, *right) if right else left.sum(axis=0)
        return self.unmerge(total * pt.cast(self.gains, total.dtype) ** 2)

    def gram(self) -> Tensor:
        whole = pt.mul(*(matmul(x, x.T) for x in self.factors))
        whole = whole if self.usual == 1 else whole * constant(self.usual, whole.dtype)
        if not len(self.unusual):
            return whole
        blocks = math.ceil(len(self.unusual) / _WRITTEN_OUT)
        spare = -len(self.unusual) % blocks
        places = np.unravel_index(np.pad(self.unusual, (0, spare)).reshape(blocks, -1), self.sizes)
        excess = pt.concatenate([self.excess, pt.zeros(spare, whole.dtype)]).reshape((blocks, -1))

        def add(block: Tensor, carry: Tree) -> Tree:
            pairs = zip(self.factors, places, strict=True)
            part = pt.mul(*(x.T[constant(columns, "int64")[block]] for x, columns in pairs))
            return {"gram": carry["gram"] + pt.dot(part.T, part * excess[block][:, None])}

        return loop(add, {"gram": whole}, constant(blocks, "int64"), "gram")["gram"]
