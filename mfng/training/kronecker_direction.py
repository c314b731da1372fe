"""The default direction: the natural gradient under a running Kronecker-factored metric."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count, Positive
from mfng.graph.tree import Tensor, Tree, tree_map
from mfng.natural.kronecker import Factor, share_factors
from mfng.natural.metric import Metric, scores_of
from mfng.progress import log
from mfng.training.context import Context
from mfng.training.directions import Direction

# The Kronecker factors forget quickly at first, and then slowly: at a pace of 0.02 they follow
# the chains closely enough to bias the step, which cost 2 nats on MNIST.
_FIRST_PACE, _QUICK_UPDATES, _PACE = 0.5, 10, 0.003
_SEED_SIZE = 0.01
_TRACKED_ROWS = 48  # from each phase: with so long a memory, more only cost time


@dataclass
class KroneckerNaturalGradient(Direction):
    """y = A^-1 G B^-1 for a weight's gradient G, where A and B are running second moments of the
    two layers that it joins.

    Args:
        damping: Stands in for all smaller eigenvalues of A and B. So in most directions a weight's
            rate is learning_rate / damping².
        rank: How many larger eigenvalues each of them keeps.

    Example:
        >>> import mfng
        >>> direction = mfng.KroneckerNaturalGradient(damping=0.3, rank=48)
    """

    damping: Positive = 0.3
    rank: Count = 32

    def _track(
        self, name: str, rows: Tensor, width: int, count: Tensor, context: Context
    ) -> Factor:
        dtype, rank = context.model.dtype, min(self.rank, width)
        noise = np.random.default_rng([context.seed, 4, width]).standard_normal((width, rank))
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
                scores_of(metric).factored[name].factors[axis],
                context.model.params[name].get_value().shape[axis],
                count,
                context,
            )
            for name, axis in dict.fromkeys(owners.values())
        }
        if plain := [name for name in gradient if (name, 0) not in owners]:
            log.warning(
                "The Kronecker direction finds no factors for %s, which so follow the plain "
                "gradient, over the damping. NaturalGradient handles any parameter.",
                ", ".join(plain),
            )  # fmt: skip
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
