"""The exact solve, through an M by M system over the samples (Woodbury's identity)."""

import numpy as np
import pytensor.tensor as pt

from mfng.graph.tree import Tensor, Tree, inner, tree_map
from mfng.natural.metric import Metric, scores_of
from mfng.natural.solvers.base import Solution, Solver, Status, as_scalar, divide


class SampleSpace(Solver):
    """y = (g - S'(SS' + M damping I)^-1 S g) / damping, at a cost cubic in the number of chains.

    A damping of the plain number 0 gives the pseudo-inverse's solution.

    Example:
        >>> import mfng
        >>> direction = mfng.NaturalGradient(damping=0.1, solver=mfng.SampleSpace())
    """

    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        scores = scores_of(metric)
        gradient = scores.cast(gradient)
        gram, projected = scores.gram(), scores.push(gradient).astype("float64")
        if np.isscalar(damping) and damping == 0:
            return _pseudo_inverse(metric, gradient, gram, projected)
        damping = as_scalar(damping, scores.graph.dtype)
        system = gram + pt.eye(scores.count, dtype="float64") * (scores.rows * damping)
        weights = pt.linalg.cho_solve((pt.linalg.cholesky(system), True), projected, b_ndim=1)
        explained = scores.pull(weights.astype(scores.graph.dtype))
        finite = abs(weights).sum() < np.inf
        return Solution(
            tree_map(lambda g, e: (g - e) / damping, gradient, explained),
            pt.zeros((), "int64"),
            pt.zeros((), scores.graph.dtype),
            pt.where(finite, Status.CONVERGED.value, Status.NOT_FINITE.value),
        )


def _pseudo_inverse(metric: Metric, gradient: Tree, gram: Tensor, projected: Tensor) -> Solution:
    """y = M S' (SS')^+2 S g."""
    scores = scores_of(metric)
    eps = np.finfo(scores.graph.dtype).eps
    values, vectors = pt.linalg.eigh(pt.where(abs(gram) < np.inf, gram, 0))  # SciPy refuses NaN
    kept = values > values.max() * scores.rows * eps
    weights = vectors @ (divide(kept, values**2) * (projected @ vectors)) * scores.rows
    value = scores.pull(weights.astype(scores.graph.dtype))
    error = tree_map(pt.sub, metric.matvec(value), gradient)
    residual = pt.sqrt(divide(inner(error, error), inner(gradient, gradient)))
    status = pt.where(residual <= np.sqrt(eps), Status.CONVERGED.value, Status.SINGULAR.value)
    status = pt.where(residual < np.inf, status, Status.NOT_FINITE.value)
    return Solution(value, pt.zeros((), "int64"), residual, status)
