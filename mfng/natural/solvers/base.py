"""What a solver is, and its result."""

import abc
import enum
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.component import Component
from mfng.graph.tree import Tensor, Tree
from mfng.natural.metric import Metric


class Status(enum.IntEnum):
    """How a solve ended: the value of `Solution.status`.

    Example:
        >>> import mfng
        >>> mfng.Status(1).name
        'ITERATION_LIMIT'
    """

    CONVERGED = 0
    ITERATION_LIMIT = 1
    """Raise `max_iterations`, `rtol` or the damping."""
    SINGULAR = 2
    """The system has no solution, so the value leaves a residual. Add damping."""
    NOT_FINITE = 3
    """The gradient or the metric holds NaN or infinity. Lower the learning rate."""


@dataclass
class Solution:
    """What a `Solver` returns. All but `value` are scalar expressions, or plain numbers.

    Args:
        value: The solution, keyed like ``model.params``.
        iterations: How many were taken.
        residual: The solver's estimate of it, relative to the gradient's norm.
        status: The number of a `Status`.

    Example:
        >>> import mfng, pytensor.tensor as pt
        >>> mfng.Solution({"bias": pt.zeros(3)}).status == mfng.Status.CONVERGED
        True
    """

    value: Tree
    iterations: Tensor = 0
    residual: Tensor = 0.0
    status: Tensor = Status.CONVERGED.value


class Solver(Component):
    """The base of the methods by which `NaturalGradient` solves its system. Define `__call__`.

    Example:
        >>> import mfng, numpy as np
        >>> class OneStep(mfng.Solver):
        ...     "Steepest descent from zero, with an exact line search."
        ...     def __call__(self, metric, gradient, damping=0.0, start=None):
        ...         image = metric.matvec(gradient)
        ...         squared = sum((g**2).sum() for g in gradient.values())
        ...         curvature = sum((g * image[name]).sum() for name, g in gradient.items())
        ...         length = squared / (curvature + damping * squared)
        ...         return mfng.Solution({name: length * g for name, g in gradient.items()}, 1)
        >>> data, direction = mfng.datasets.Array(np.eye(4)), mfng.NaturalGradient(solver=OneStep())
        >>> lines = mfng.Trainer(data, mfng.DBM([4, 2]), direction=direction, updates=1).train()
        >>> lines[-1]["solver_iterations"]
        1.0
    """

    @abc.abstractmethod
    def __call__(
        self, metric: Metric, gradient: Tree, damping: Tensor = 0.0, start: Tree | None = None
    ) -> Solution:
        """Build the expressions that solve (L + damping I) y = gradient.

        Args:
            metric: L.
            gradient: Expressions, keyed like ``model.params``.
            damping: A scalar expression or a number.
            start: A guess of y, which a method is free to ignore.
        """


def divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Zero where the denominator is: a loop's body runs once even if nothing is left to solve."""
    is_zero = pt.eq(denominator, 0)
    return pt.where(is_zero, 0, numerator / pt.where(is_zero, 1, denominator))


def as_scalar(value: Tensor, dtype: str) -> Tensor:
    return pt.as_tensor(np.asarray(value, dtype)) if np.isscalar(value) else pt.cast(value, dtype)
