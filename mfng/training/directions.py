"""Directions turn the gradient into the vector that the parameters move against."""

import abc
from dataclasses import dataclass

import pytensor.tensor as pt

from mfng.component import Component, NonNegative, Positive
from mfng.errors import SettingError
from mfng.graph.tree import Tree, tree_map
from mfng.metric import Metric
from mfng.solvers.base import Solver
from mfng.solvers.sample_space import SampleSpace
from mfng.training.context import Context


class Direction(Component):
    @abc.abstractmethod
    def __call__(self, gradient: Tree, context: Context) -> Tree:
        """From the gradient of the negative log-likelihood, keyed like ``model.params``."""

    def _extra_bytes(self, chains: int) -> int:
        return 0


@dataclass
class SML(Direction):
    """The plain gradient."""

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        return gradient


@dataclass
class NaturalGradient(Direction):
    """MFNG: solve (L + damping I) y = g, with L taken over the negative phase's samples.

    `warm_start` starts an iterative solver from the previous update's solution.
    `marginalize` sums alternate layers out of the metric.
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

    def _extra_bytes(self, chains: int) -> int:
        return 48 * chains**2 if isinstance(self.solver, SampleSpace) else 0

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        metric = Metric(context.model, context.negative, self.marginalize)
        start = context.zeros_like_params("warm_start") if self.warm_start else None
        damping = context.number(self.damping) if self.damping else 0.0
        solution = self.solver(metric, gradient, damping, start)
        if start is not None:
            context.update(start, solution.value)
        if not isinstance(self.solver, SampleSpace):
            context.log("solver_iterations", solution.iterations)
            context.log("solver_residual", solution.residual)
            context.log("solver_unconverged", pt.neq(solution.status, 0))
        return solution.value


@dataclass
class DiagonalNaturalGradient(Direction):
    """MFNG-diag: y = g / (diag L + damping)."""

    damping: Positive = 0.1
    marginalize: bool = False

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        diagonal = Metric(context.model, context.negative, self.marginalize).diagonal()
        damping = context.number(self.damping)
        return tree_map(lambda g, d: g / (d + damping), gradient, diagonal)
