"""MinRes (Paige and Saunders 1975) as a symbolic loop."""

import numpy as np
import pytensor.tensor as pt

from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor, Tree, length
from mfng.natural.metric import Metric
from mfng.natural.solvers.base import Solution, divide
from mfng.natural.solvers.iterative import Iterate, IterativeSolver, Operator, solve_iteratively


def _minres(operator: Operator, rhs: Tensor, norm: Tensor, goal: Tensor, steps: Tensor) -> Iterate:
    zero = pt.zeros((), norm.dtype)
    noise = np.sqrt(np.finfo(norm.dtype).eps)

    def step(index: Tensor, carry: Carry) -> Carry:
        # Lanczos: extend the orthonormal basis by one vector.
        basis = carry["basis"]
        ahead = operator(basis) - carry["behind"]
        alpha = (basis * ahead).sum()
        ahead -= alpha * basis
        beta = length(ahead)

        # Rotate the new column of the tridiagonal matrix into triangular form.
        cosine, sine = carry["cosine"], carry["sine"]
        above = cosine * carry["pending"] + sine * alpha
        unrotated = sine * carry["pending"] - cosine * alpha
        size = pt.maximum(carry["size"], pt.sqrt(alpha**2 + beta**2))
        # The operator sends the residual to zero, so no step can shrink it.
        singular = pt.sqrt(unrotated**2 + (cosine * beta) ** 2) <= noise * size
        inverse = pt.where(singular, 0, divide(1, pt.sqrt(unrotated**2 + beta**2)))
        new_cosine, new_sine = unrotated * inverse, pt.where(singular, 1, beta * inverse)

        direction = (basis - carry["older"] - above * carry["direction"]) * inverse
        # Earlier vectors are carried times the factor that they will need. Handed on
        # unchanged, they would overwrite the caller's input under PyTensor 3.0.7 and Numba.
        return {
            "value": carry["value"] + (new_cosine * carry["residual"]) * direction,
            "basis": ahead * divide(1, beta),
            "behind": beta * basis,
            "direction": direction,
            "older": (sine * beta) * carry["direction"],
            "cosine": new_cosine,
            "sine": new_sine,
            "pending": -cosine * beta,
            "size": size,
            "residual": new_sine * carry["residual"],
            "singular": singular.astype(norm.dtype),
            "iterations": index + 1,
        }

    start = dict.fromkeys(["value", "behind", "direction", "older"], pt.zeros_like(rhs))
    start["basis"] = rhs * divide(1, norm)
    start |= dict.fromkeys(["sine", "pending", "size", "singular"], zero)
    start |= {"cosine": zero - 1, "residual": norm, "iterations": pt.zeros((), "int64")}
    last = loop(
        step,
        start,
        steps,
        "minres",
        stop=lambda carry: ~(carry["residual"] > goal) | (carry["singular"] > 0),
    )
    return Iterate(last["value"], last["iterations"], last["residual"], last["singular"])


class MinRes(IterativeSolver):
    """The paper's solver: minimises the residual over a growing Krylov space. It copes with a
    singular metric.

    Args:
        rtol: Stop when the residual has fallen to this times the gradient's norm.
        max_iterations: Or after this many.
        jacobi: Scale the system to a unit diagonal first. Norms are then the scaled system's.

    Example:
        >>> import mfng
        >>> direction = mfng.NaturalGradient(damping=0.1, solver=mfng.MinRes(rtol=1e-3))
    """

    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        return solve_iteratively(_minres, self, metric, gradient, damping, start)
