"""What the solvers share: their result, and the frame around an iterative method."""

import abc
import enum
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.component import Component, Count, NonNegative
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree, flatten, length, unflatten
from mfng.metric import Metric

Operator = Callable[[Tensor], Tensor]


class Status(enum.IntEnum):
    """How a solve ended."""

    CONVERGED = 0
    ITERATION_LIMIT = 1
    """Raise `max_iterations`, `rtol` or the damping."""
    SINGULAR = 2
    """The system has no solution, so the value leaves a residual. Add damping."""
    NOT_FINITE = 3
    """The gradient or the metric holds NaN or infinity. Lower the learning rate."""


@dataclass
class Solution:
    """Symbolic results. `residual` is the solver's estimate, relative to the gradient's norm."""

    value: Tree
    iterations: Tensor
    residual: Tensor
    status: Tensor


class Solver(Component):
    @abc.abstractmethod
    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        """Solve (L + damping I) y = gradient, from the guess ``start`` if the method uses one."""


def divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Zero where the denominator is: a loop's body runs once even if nothing is left to solve."""
    is_zero = pt.eq(denominator, 0)
    return pt.where(is_zero, 0, numerator / pt.where(is_zero, 1, denominator))


def as_scalar(value: Tensor, dtype: str) -> Tensor:
    return pt.as_tensor(np.asarray(value, dtype)) if np.isscalar(value) else pt.cast(value, dtype)


@dataclass
class Iterate:
    """Where an iterative method stopped."""

    value: Tensor
    iterations: Tensor
    residual_norm: Tensor
    singular: Tensor


@dataclass
class IterativeSolver(Solver):
    """Stops when the residual falls to `rtol` times the gradient's norm.

    `jacobi` scales the system to a unit diagonal first; norms are then those of the scaled system.
    """

    rtol: NonNegative = 1e-5
    max_iterations: Count = 100
    jacobi: bool = False

    @abc.abstractmethod
    def _iterate(self, operator: Operator, rhs: Tensor, norm: Tensor, goal: Tensor) -> Iterate:
        """Solve from zero until the residual, ``norm`` at first, has fallen to ``goal``."""

    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        # One flat vector compiles in half the time that a vector for each parameter takes.
        gradient, damping = metric._cast(gradient), as_scalar(damping, metric._dtype)
        scales = None
        if self.jacobi:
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
            guess = flatten(metric._cast(start)) * (norm > 0)
            rhs -= scale(damped(guess))
            first_norm = length(rhs)
        goal = constant(self.rtol, metric._dtype) * norm
        last = self._iterate(lambda y: scale(damped(scale(y))), rhs, first_norm, goal)

        value = scale(last.value) if guess is None else guess + scale(last.value)
        status = pt.where(last.singular, Status.SINGULAR.value, Status.ITERATION_LIMIT.value)
        status = pt.where(last.residual_norm <= goal, Status.CONVERGED.value, status)
        return Solution(
            unflatten(value, gradient),
            last.iterations,
            divide(last.residual_norm, norm),
            pt.where(last.residual_norm < np.inf, status, Status.NOT_FINITE.value),
        )
