"""Directions turn the gradient into the vector that the parameters move against."""

import abc
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.component import Component, Count, NonNegative, Positive
from mfng.errors import SettingError
from mfng.graph.tree import Tensor, Tree, tree_map
from mfng.kronecker import Factor, share_factors
from mfng.metric import Metric
from mfng.solvers.base import Solver
from mfng.solvers.sample_space import SampleSpace
from mfng.training.context import Context

# The Kronecker factors forget quickly at first, and then slowly: at a pace of 0.02 they follow
# the chains closely enough to bias the step, which cost 2 nats on MNIST.
_FIRST_PACE, _QUICK_UPDATES, _PACE = 0.5, 10, 0.003
_SEED_SIZE = 0.01
_TRACKED_ROWS = 48  # from each phase: with so long a memory, more only cost time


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
        start = context._zeros_like_params("warm_start") if self.warm_start else None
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


@dataclass
class KroneckerNaturalGradient(Direction):
    """y = A^-1 G B^-1 for a weight's gradient G, where A and B are running second moments of the
    two layers that it joins. Each keeps up to `rank` eigenvalues; the rest are `damping`.
    """

    damping: Positive = 0.3
    rank: Count = 32

    def _track(
        self, name: str, rows: Tensor, width: int, count: Tensor, context: Context
    ) -> Factor:
        dtype, rank = context.model.dtype, min(self.rank, width)
        noise = np.random.default_rng([context._seed, 4, width]).standard_normal((width, rank))
        seeds = noise * _SEED_SIZE * np.sqrt(self.damping / width)
        loadings = context.state(f"{name}/loadings", seeds.astype(dtype))
        squares = context.state(f"{name}/squares", np.zeros(width, dtype))
        new_squares = (rows**2).sum(axis=0) / rows.shape[0].astype(dtype)
        # Wide columns must be scaled from the start, or the first step is far too long.
        known_squares = pt.where(count > 0, squares, new_squares)
        factor = Factor(loadings, known_squares, context.number(self.damping))
        pace = pt.maximum(_FIRST_PACE / (1 + count / _QUICK_UPDATES), _PACE).astype(dtype)
        # The seeds let a direction that has faded away grow back.
        target = factor.refit(rows) + context.number(seeds)
        context.update(loadings, loadings + pace * (target - loadings))
        context.update(squares, known_squares + pace * (new_squares - known_squares))
        return factor

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        count = context.state("kronecker/updates", 0)
        context.update(count, count + 1)
        # With the chains beside the data, MNIST gained about a nat. Chains alone diverge.
        turn = count * _TRACKED_ROWS + np.arange(_TRACKED_ROWS)
        states = tree_map(
            lambda *phases: pt.concatenate([x[turn % x.shape[0]] for x in phases]),
            context.positive,
            context.negative,
        )
        metric, owners = Metric(context.model, states), share_factors(context.model)
        factors = {
            (name, axis): self._track(
                f"kronecker/{name}/{axis}",
                metric._factored[name].factors[axis],
                context.model.params[name].get_value().shape[axis],
                count,
                context,
            )
            for name, axis in dict.fromkeys(owners.values())
        }
        direction = {}
        for name, value in gradient.items():
            sides = [factors[owner] for (used, _), owner in owners.items() if used == name]
            if len(sides) == 2:
                direction[name] = sides[0].solve_between(value, sides[1])
            elif sides:
                direction[name] = sides[0].solve_vector(value)
            else:
                direction[name] = value / context.number(self.damping)
        return direction
