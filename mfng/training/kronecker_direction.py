"""The default direction: the natural gradient under a running Kronecker-factored metric."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from mfng.component import Count, Positive
from mfng.energy.graph import energy_graph
from mfng.graph.tree import Tensor, Tree, flatten, tree_map, unflatten
from mfng.natural.kronecker import Factor, alone_random, share_factors, solve_block
from mfng.natural.metric import Metric, ScoreMatrix, scores_of
from mfng.training.context import Context
from mfng.training.directions import Direction

# The Kronecker factors forget quickly at first, and then slowly: at a pace of 0.02 they follow
# the chains closely enough to bias the step, which cost 2 nats on MNIST.
_FIRST_PACE, _QUICK_UPDATES, _PACE = 0.5, 10, 0.003
_SEED_SIZE = 0.01
_TRACKED_ROWS = 48  # from each phase: with so long a memory, more only cost time
_PROBES = 8  # of parameters that have no factors
_LEAST_VARIANCE = 1 / 30  # of those, against a binary unit's
_MOST_LOADINGS = 2**21


def _tracked_states(context: Context, count: Tensor) -> Tree:
    """With the chains beside the data, MNIST gained about a nat. Chains alone diverge."""
    turn = count * _TRACKED_ROWS + np.arange(_TRACKED_ROWS)

    def both(data: Tensor, chains: Tensor) -> Tensor:
        rows = turn % data.shape[0]
        if energy_graph(context.model).inputs:  # each row, and then a chain with its inputs
            pairs = [data[rows], chains[rows * chains.shape[0] // data.shape[0]]]
            return pt.concatenate(pairs, axis=1).reshape((-1, data.shape[1]))
        return pt.concatenate([data[rows], chains[turn % chains.shape[0]]])

    return tree_map(both, context.positive, context.negative)


@dataclass
class KroneckerNaturalGradient(Direction):
    """y = A^-1 G B^-1 for a weight's gradient G, where A and B are running second moments of the
    two layers that it joins. Parameters with no such factors, such as shared weights, get a running
    covariance of their own scores.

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
        self, name: str, rows: Tensor, width: int, count: Tensor, context: Context, least: float = 1
    ) -> Factor:
        dtype = context.model.dtype
        rank = min(self.rank, width, self.rank if least == 1 else max(_MOST_LOADINGS // width, 1))
        noise = np.random.default_rng([context.seed, 4, width]).standard_normal((width, rank))
        seeds = noise * _SEED_SIZE * np.sqrt(self.damping / width)
        loadings = context.state(f"{name}/loadings", seeds.astype(dtype))
        squares = context.state(f"{name}/squares", np.zeros(width, dtype))
        # One that an older checkpoint lacks starts late, and must still start quickly.
        start = context.state(f"{name}/start", 0)
        age = pt.where(squares.any(), count - start, 0)
        context.update(start, count - age)
        new_squares = (rows**2).sum(axis=0) / rows.shape[0].astype(dtype)
        # Wide columns must be scaled from the start, or the first step is far too long.
        known_squares = pt.where(age > 0, squares, new_squares)
        factor = Factor(loadings, known_squares, context.number(self.damping), least)
        pace = pt.maximum(_FIRST_PACE / (1 + age / _QUICK_UPDATES), _PACE).astype(dtype)
        # The seeds let a direction that has faded away grow back.
        target = factor.refit(rows) + context.number(seeds)
        context.update(loadings, loadings + pace * (target - loadings))
        context.update(squares, known_squares + pace * (new_squares - known_squares))
        return factor

    def _solve_unfactored(
        self, gradient: Tree, scores: ScoreMatrix, count: Tensor, context: Context
    ) -> Tree:
        """Sums of a few rows' scores with alternate signs have the covariance of one row's."""
        size, probes = 2 * _TRACKED_ROWS // _PROBES, []
        signs = context.number((-1) ** np.arange(size) / size**0.5)
        for first in range(0, 2 * _TRACKED_ROWS, size):
            part = {name: x[first : first + size] for name, x in scores.state.items()}
            sums = scores.graph.weighted_scores(part, signs)
            probes.append(flatten({name: sums[name] for name in gradient}))
        width = sum(context.model.params[name].get_value(borrow=True).size for name in gradient)
        factor = self._track(
            "kronecker/unfactored", pt.stack(probes), width, count, context, _LEAST_VARIANCE
        )
        return unflatten(factor.solve_vector(flatten(gradient)), gradient)

    def __call__(self, gradient: Tree, context: Context) -> Tree:
        count = context.state("kronecker/updates", 0)
        context.update(count, count + 1)
        scores = scores_of(Metric(context.model, _tracked_states(context, count)))
        owners, factors = share_factors(context.model), {}
        centered = alone_random(context.model)
        for name, axis in dict.fromkeys(owners.values()):
            block = scores.factored[name]
            rows = (
                scores.center(block.factors[axis])
                if (name, axis) in centered
                else block.factors[axis]
            )
            key = f"kronecker/{name}/{axis}"
            factors[name, axis] = self._track(key, rows, block.sizes[axis], count, context)
        direction = {}
        for name, block in scores.factored.items():
            sides = [factors[owners[name, axis]] for axis in range(len(block.factors))]
            direction[name] = solve_block(gradient[name], block, sides)
        if rest := {name: gradient[name] for name in scores.unfactored}:
            direction |= self._solve_unfactored(rest, scores, count, context)
        return {name: direction[name] for name in gradient}
