"""A metric that is remembered across updates: a Kronecker product of low-rank factors.

A weight's score is an outer product, so its block of L is close to A (x) B, the second moments of
the two factors (Martens and Grosse 2015). Each is modelled as a diagonal plus a few directions.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.energy.probe import Probe, agree
from mfng.energy.scores import factor_scores
from mfng.graph.function import compute
from mfng.graph.rewrite import matmul
from mfng.graph.tree import Tensor
from mfng.model import Model, once_a_model

Axis = tuple[str, int]  # a parameter's name, and one of its axes

_BINARY_VARIANCE = 0.25
_MAX_RATIO = 2.001  # between rows that share a factor: symmetric couplings have a half


@dataclass
class Factor:
    """The second moment D + F F' of some rows, where F is `loadings`, n by rank.

    D is `damping`, scaled up for columns that vary more than a binary unit can.
    """

    loadings: Tensor
    squares: Tensor
    damping: Tensor

    def __post_init__(self) -> None:
        self.precisions = 1 / (self.damping * pt.maximum(self.squares / _BINARY_VARIANCE, 1))
        self.scaled = self.loadings * self.precisions[:, None]
        core = matmul(self.loadings.T, self.scaled)
        core = pt.linalg.inv(core.astype("float64") + pt.eye(core.shape[0], dtype="float64"))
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

    def solve_vector(self, vector: Tensor) -> Tensor:
        along = (self.scaled * vector[:, None]).sum(axis=0)
        return vector * self.precisions - (self.solved * along).sum(axis=1)

    def refit(self, rows: Tensor) -> Tensor:
        """A target for `loadings`: a step of factor analysis's fixed-point iteration.

        At rest, D + F F' has the rows' leading eigenvalues, where they exceed D.
        """
        return matmul(rows.T, matmul(rows, self.solved) / rows.shape[0].astype(rows.dtype))


def _alike(left: np.ndarray, right: np.ndarray) -> bool:
    ratio = (left.max() or 1) / (right.max() or 1)
    is_close = left.shape == right.shape and 1 / _MAX_RATIO < ratio < _MAX_RATIO
    return is_close and agree(left, ratio * right)


@once_a_model
def share_factors(model: Model) -> dict[Axis, Axis]:
    """For each axis that has a factor, the first whose rows are the same but for a small factor.

    In a DBM this leaves one factor a layer. Weights come first, as their rows stay sparse.
    """
    probe = Probe(model)
    scores = factor_scores(probe.graph, probe.graph.state)
    axes = [
        (name, axis)
        for name in sorted(scores, key=lambda name: -len(scores[name].factors))
        for axis in range(len(scores[name].factors))
    ]
    state = dict(zip(probe.graph.state.values(), probe.random_state(rows=3).values(), strict=True))
    values = compute({str(x): scores[x[0]].factors[x[1]] for x in axes}, state).values()
    sizes = dict(zip(axes, map(np.abs, values), strict=True))
    return {axis: next(x for x in axes if _alike(sizes[x], sizes[axis])) for axis in axes}
