"""Directions turn the gradient into the vector that the parameters move against."""

import abc
from dataclasses import dataclass

import pytensor.tensor as pt

from mfng.component import Component, NonNegative, Positive
from mfng.errors import SettingError
from mfng.graph.tree import Tree, tree_map
from mfng.natural.metric import Metric
from mfng.natural.solvers.base import Solver
from mfng.natural.solvers.sample_space import SampleSpace
from mfng.training.context import Context, zeros_like_params


class Direction(Component):
    """The base of the ways to turn the gradient into a step. Define `__call__`.

    Example:
        >>> import mfng, numpy as np, pytensor.tensor as pt
        >>> class Normalized(mfng.Direction):
        ...     def __call__(self, gradient, context):
        ...         norm = pt.sqrt(sum((g**2).sum() for g in gradient.values()))
        ...         return {name: g / norm for name, g in gradient.items()}
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.DBM([4, 2])
        >>> lines = mfng.Trainer(data, model, direction=Normalized(), updates=2).train()
    """

    @abc.abstractmethod
    def __call__(self, gradient: Tree, context: Context) -> Tree:
        """What the parameters move against, from the ``gradient`` of the negative log-likelihood.
        Both are expressions, keyed like ``context.model.params``.
        """


@dataclass
class SML(Direction):
    """The plain gradient, as in stochastic maximum likelihood.

    Example:
        >>> import mfng, numpy as np
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.DBM([4, 2])
        >>> trainer = mfng.Trainer(data, model, direction=mfng.SML(), learning_rate=0.5)
    """

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        return gradient


@dataclass
class NaturalGradient(Direction):
    """MFNG: solve (L + damping I) y = g, with L taken over the negative phase's samples.

    Args:
        damping: L has rank below the number of samples, so in all other directions this is SML
            at the rate learning_rate / damping.
        solver: `SampleSpace`, `MinRes`, `CG` or your own.
        warm_start: Start an iterative solver from the previous update's solution.
        marginalize: Sum alternate layers out of the metric.

    Example:
        >>> import mfng
        >>> papers = mfng.NaturalGradient(damping=0.1, solver=mfng.MinRes(rtol=1e-5))
    """

    damping: NonNegative = 0.1
    solver: Solver = SampleSpace()
    warm_start: bool = False
    marginalize: bool = False

    def __post_init__(self) -> None:
        if self.warm_start and isinstance(self.solver, SampleSpace):
            raise SettingError(
                "warm_start", "The exact solve has no use for 'warm_start'. Remove it."
            )

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        metric = Metric(context.model, context.negative, self.marginalize)
        start = zeros_like_params(context, "warm_start") if self.warm_start else None
        damping = context.number(self.damping) if self.damping else 0.0
        solution = self.solver(metric, gradient, damping, start)
        if start is not None:
            context.update(start, solution.value)
        if not isinstance(self.solver, SampleSpace) or not self.damping:
            context.log("solver_iterations", solution.iterations)
            context.log("solver_residual", solution.residual)
            context.log("solver_unconverged", pt.neq(solution.status, 0))
        return solution.value


@dataclass
class DiagonalNaturalGradient(Direction):
    """MFNG-diag: y = g / (diag L + damping).

    Args:
        damping: Added to each score's variance.
        marginalize: Sum alternate layers out of the metric.

    Example:
        >>> import mfng
        >>> direction = mfng.DiagonalNaturalGradient(damping=0.1)
    """

    damping: Positive = 0.1
    marginalize: bool = False

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        diagonal = Metric(context.model, context.negative, self.marginalize).diagonal()
        damping = context.number(self.damping)
        return tree_map(lambda g, d: g / (d + damping), gradient, diagonal)
