"""Conjugate gradients (Hestenes and Stiefel 1952) as a symbolic loop."""

import numpy as np
import pytensor.tensor as pt

from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor, Tree
from mfng.natural.metric import Metric
from mfng.natural.solvers.base import Solution, divide
from mfng.natural.solvers.iterative import Iterate, IterativeSolver, Operator, solve_iteratively


def _cg(operator: Operator, rhs: Tensor, norm: Tensor, goal: Tensor, steps: Tensor) -> Iterate:
    zero = pt.zeros((), norm.dtype)
    noise = 10 * np.finfo(norm.dtype).eps

    def step(index: Tensor, carry: Carry) -> Carry:
        search = carry["search"]
        image = operator(search)
        curvature = (search * image).sum()
        eigenvalue = divide(curvature, (search**2).sum())
        size = pt.maximum(carry["size"], eigenvalue)
        singular = eigenvalue <= noise * size
        length = pt.where(singular, 0, divide(carry["squared"], curvature))
        residual = carry["residual"] - length * image
        squared = (residual**2).sum()
        return {
            "value": carry["value"] + length * search,
            "residual": residual,
            "search": residual + divide(squared, carry["squared"]) * search,
            "squared": squared,
            "size": size,
            "singular": singular.astype(norm.dtype),
            "iterations": index + 1,
        }

    start = {"value": pt.zeros_like(rhs), "residual": rhs, "search": rhs}
    start |= {"squared": norm**2, "size": zero, "singular": zero}
    last = loop(
        step,
        start | {"iterations": pt.zeros((), "int64")},
        steps,
        "cg",
        stop=lambda carry: ~(pt.sqrt(carry["squared"]) > goal) | (carry["singular"] > 0),
    )
    residual_norm = pt.sqrt(last["squared"])
    return Iterate(last["value"], last["iterations"], residual_norm, last["singular"])


class CG(IterativeSolver):
    """Conjugate gradients: minimises the quadratic model over a growing Krylov space.

    Args:
        rtol: Stop when the residual has fallen to this times the gradient's norm.
        max_iterations: Or after this many.
        jacobi: Scale the system to a unit diagonal first. Norms are then the scaled system's.

    Example:
        >>> import mfng
        >>> direction = mfng.NaturalGradient(damping=0.1, solver=mfng.CG(rtol=1e-3))
    """

    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        return solve_iteratively(_cg, self, metric, gradient, damping, start)
