"""The frame around an iterative method: scaling, the warm start and the verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count, NonNegative
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree, flatten, length, unflatten
from mfng.natural.metric import Metric, scores_of
from mfng.natural.solvers.base import Solution, Solver, Status, as_scalar, divide

Operator = Callable[[Tensor], Tensor]


@dataclass
class Iterate:
    """Where an iterative method stopped."""

    value: Tensor
    iterations: Tensor
    residual_norm: Tensor
    singular: Tensor


# Solves operator(y) = rhs from zero, until the residual has fallen from its first norm to the
# goal, or for so many steps.
Method = Callable[[Operator, Tensor, Tensor, Tensor, Tensor], Iterate]


@dataclass
class IterativeSolver(Solver):
    rtol: NonNegative = 1e-5
    max_iterations: Count = 100
    jacobi: bool = False


def solve_iteratively(
    method: Method,
    solver: IterativeSolver,
    metric: Metric,
    gradient: Tree,
    damping: Tensor,
    start: Tree | None,
) -> Solution:
    scores = scores_of(metric)
    dtype, steps = scores.graph.dtype, constant(solver.max_iterations, "int64")
    # One flat vector compiles in half the time that a vector for each parameter takes.
    gradient, damping = scores.cast(gradient), as_scalar(damping, dtype)
    scales = None
    if solver.jacobi:
        diagonal = flatten(metric.diagonal()) + damping
        scales = pt.where(diagonal > 0, 1 / pt.sqrt(diagonal), 1)

    def scale(vector: Tensor) -> Tensor:
        return vector if scales is None else vector * scales

    def damped(vector: Tensor) -> Tensor:
        return flatten(metric.matvec(unflatten(vector, gradient))) + damping * vector

    rhs = scale(flatten(gradient))
    norm = first_norm = length(rhs)
    guess = None
    if start is not None:
        # The solution for a zero gradient is zero, which no relative tolerance would reach.
        guess = flatten(scores.cast(start)) * (norm > 0)
        rhs -= scale(damped(guess))
        first_norm = length(rhs)
    goal = constant(solver.rtol, dtype) * norm
    last = method(lambda y: scale(damped(scale(y))), rhs, first_norm, goal, steps)

    value = scale(last.value) if guess is None else guess + scale(last.value)
    status = pt.where(last.singular, Status.SINGULAR.value, Status.ITERATION_LIMIT.value)
    status = pt.where(last.residual_norm <= goal, Status.CONVERGED.value, status)
    return Solution(
        unflatten(value, gradient),
        last.iterations,
        divide(last.residual_norm, norm),
        pt.where(last.residual_norm < np.inf, status, Status.NOT_FINITE.value),
    )
