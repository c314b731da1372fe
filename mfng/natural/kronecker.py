"""A metric that is remembered across updates: a Kronecker product of low-rank factors.

A weight's score is an outer product, so its block of L is close to A (x) B, the second moments of
the two factors (Martens and Grosse 2015). Each is modelled as a diagonal plus a few directions.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from mfng.energy.factoring import Trial, score_structure
from mfng.energy.graph import energy_graph
from mfng.energy.scores import Scores
from mfng.energy.terms import degree
from mfng.graph.loops import loop
from mfng.graph.rewrite import matmul
from mfng.graph.tree import Tensor, Tree
from mfng.model import Model, once_a_model
from mfng.natural.solvers.base import divide

Axis = tuple[str, int]  # a parameter's name, and one of its axes

_BINARY_VARIANCE = 0.25
_MAX_RATIO = 2.001  # between rows that share a factor
_MASKED_STEPS = 4


@dataclass
class Factor:
    """The second moment D + F F' of some rows, where F is `loadings`, n by rank.

    D is `damping`, scaled by how much each column varies against a binary unit, but by no less
    than `least`.
    """

    loadings: Tensor
    squares: Tensor
    damping: Tensor
    least: float = 1.0

    def __post_init__(self) -> None:
        least = np.asarray(self.least, self.loadings.dtype)
        self.precisions = 1 / (self.damping * pt.maximum(self.squares / _BINARY_VARIANCE, least))
        self.scaled = self.loadings * self.precisions[:, None]
        core = matmul(self.loadings.T, self.scaled)
        # `eye` walks the whole graph of its size, so that comes from the shortest one.
        identity = pt.eye(self.loadings.shape[1], dtype="float64")
        core = pt.linalg.inv(core.astype("float64") + identity)
        self.solved = matmul(self.scaled, core.astype(self.loadings.dtype))  # (D + F F')^-1 F

    def solve_between(self, matrix: Tensor, right: "Factor") -> Tensor:
        """self^-1 matrix right^-1, by Woodbury's identity, with one full-sized result."""
        across, scales = matmul(self.scaled.T, matrix), self.precisions[:, None]
        down = scales * matmul(matrix, right.scaled) - matmul(
            self.solved, matmul(across, right.scaled)
        )
        correction = matmul(
            pt.concatenate([self.solved, down], axis=1),
            pt.concatenate([across * right.precisions, right.solved.T]),
        )
        return matrix * scales * right.precisions - correction

    def times(self, matrix: Tensor) -> Tensor:
        along = matmul(self.loadings, matmul(self.loadings.T, matrix))
        return matrix / self.precisions[:, None] + along

    def solve_vector(self, vector: Tensor) -> Tensor:
        along = (self.scaled * vector[:, None]).sum(axis=0)
        return vector * self.precisions - (self.solved * along).sum(axis=1)

    def refit(self, rows: Tensor) -> Tensor:
        """A target for `loadings`: a step of factor analysis's fixed-point iteration.

        At rest, D + F F' has the rows' leading eigenvalues, where they exceed D.
        """
        return matmul(rows.T, matmul(rows, self.solved) / rows.shape[0].astype(rows.dtype))


def _solve_masked(goal: Tensor, left: Factor, right: Factor, mask: Tensor, mirror: Any) -> Tensor:
    """The inverse of a block is not the block of the inverse, whose step would overshoot along
    the strong directions. A few conjugate gradients, with that as preconditioner, mend it.
    """

    def step(_: Tensor, now: Tree) -> Tree:
        solved = mask * left.solve_between(mirror(now["rest"]), right)
        size = (solved * now["rest"]).sum()
        way = solved + divide(size, now["size"]) * now["way"]
        image = mask * right.times(left.times(mirror(way)).T).T
        length = divide(size, (way * image).sum())
        rest = now["rest"] - length * image
        return {"found": now["found"] + length * way, "rest": rest, "way": way, "size": size}

    zeros = pt.zeros_like(goal)
    start = {"found": zeros, "rest": goal, "way": zeros, "size": pt.zeros((), goal.dtype)}
    return loop(step, start, _MASKED_STEPS, "masked")["found"]


def solve_block(gradient: Tensor, scores: Scores, sides: list[Factor]) -> Tensor:
    """For one parameter. Gains below 1 count as 1, as small eigenvalues count as the damping."""
    goal = scores.merge(gradient)
    is_uniform = isinstance(scores.gains, float)
    if is_uniform:
        scale = np.asarray(1 / max(abs(scores.gains), 1), goal.dtype)
    else:
        scale = pt.sign(scores.gains) / pt.maximum(abs(scores.gains), 1)

    def scaled(matrix: Tensor) -> Tensor:
        return matrix if is_uniform and scale == 1 else scale * matrix

    def mirror(matrix: Tensor) -> Tensor:
        return matrix + matrix.T if scores.is_triangle else matrix

    if len(sides) == 1:
        found = sides[0].solve_vector(scaled(goal))
    elif scores.has_holes:
        found = _solve_masked(scaled(goal), sides[0], sides[1], abs(pt.sign(scale)), mirror)
    else:
        found = sides[0].solve_between(mirror(scaled(goal)), sides[1])
    return scores.unmerge(scaled(found))


def alone_random(model: Model) -> set[Axis]:
    """In a conditional model, the factors that only ever multiply functions of the inputs. Their
    means given the inputs add nothing to the metric.
    """
    graph, owners = energy_graph(model), share_factors(model)
    found, paired = set(owners.values()) if graph.inputs else set(), set()
    for name, scores in score_structure(model).items() if found else ():
        is_random = [any(degree(x, graph.state[n]) for n in graph.layers) for x in scores.factors]
        paired |= {owners[name, i] for i, x in enumerate(is_random) if not x or sum(is_random) > 1}
    return found - paired


def _alike(left: np.ndarray, right: np.ndarray) -> bool:
    ratio = (left.max() or 1) / (right.max() or 1)
    is_close = left.shape == right.shape and 1 / _MAX_RATIO < ratio < _MAX_RATIO
    return is_close and bool(np.allclose(left, ratio * right, rtol=1e-4, atol=1e-6 * left.max()))


@once_a_model
def share_factors(model: Model) -> dict[Axis, Axis]:
    """For each axis that has a factor, the first whose rows are the same but for a small factor.

    In a DBM this leaves one factor a layer. Weights come first, as their rows stay sparse.
    """
    scores = score_structure(model)
    axes = [
        (name, axis)
        for name in sorted(scores, key=lambda name: -len(scores[name].factors))
        for axis in range(len(scores[name].factors))
    ]
    values = Trial(model)([scores[name].factors[axis] for name, axis in axes])
    sizes = dict(zip(axes, map(np.abs, values), strict=True))
    return {axis: next(x for x in axes if _alike(sizes[x], sizes[axis])) for axis in axes}
