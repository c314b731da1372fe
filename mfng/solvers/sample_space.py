"""The exact solve, through an M by M system over the samples (Woodbury's identity)."""

import numpy as np
import pytensor.tensor as pt

from mfng.graph.tree import Tensor, Tree, inner, tree_map
from mfng.metric import Metric
from mfng.solvers.base import Solution, Solver, Status, as_scalar, divide


class SampleSpace(Solver):
    """y = (g - S'(SS' + M damping I)^-1 S g) / damping, at a cost cubic in the number of chains.

    A damping of the plain number 0 gives the pseudo-inverse's solution.
    """

    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        gradient = metric._cast(gradient)
        gram, projected = metric._gram(), metric._push(gradient).astype("float64")
        if np.isscalar(damping) and damping == 0:
            return _pseudo_inverse(metric, gradient, gram, projected)
        damping = as_scalar(damping, metric._dtype)
        system = gram + pt.eye(metric._count, dtype="float64") * (metric._rows * damping)
        weights = pt.linalg.cho_solve((pt.linalg.cholesky(system), True), projected, b_ndim=1)
        explained = metric._pull(weights.astype(metric._dtype))
        finite = abs(weights).sum() < np.inf
        return Solution(
            tree_map(lambda g, e: (g - e) / damping, gradient, explained),
            pt.zeros((), "int64"),
            pt.zeros((), metric._dtype),
            pt.where(finite, Status.CONVERGED.value, Status.NOT_FINITE.value),
        )


def _pseudo_inverse(metric: Metric, gradient: Tree, gram: Tensor, projected: Tensor) -> Solution:
    """y = M S' (SS')^+2 S g."""
    eps = np.finfo(metric._dtype).eps
    values, vectors = pt.linalg.eigh(gram)
    kept = values > values.max() * metric._rows * eps
    weights = vectors @ (divide(kept, values**2) * (projected @ vectors)) * metric._rows
    value = metric._pull(weights.astype(metric._dtype))
    error = tree_map(pt.sub, metric.matvec(value), gradient)
    residual = pt.sqrt(divide(inner(error, error), inner(gradient, gradient)))
    status = pt.where(residual <= np.sqrt(eps), Status.CONVERGED.value, Status.SINGULAR.value)
    status = pt.where(residual < np.inf, status, Status.NOT_FINITE.value)
    return Solution(value, pt.zeros((), "int64"), residual, status)
