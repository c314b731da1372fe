"""The natural gradient's metric (Desjardins et al. 2013, equations 5 and 6)."""

from functools import cached_property

import pytensor.tensor as pt

from mfng.derived import derive
from mfng.graph.loops import loop
from mfng.graph.tree import Tensor, Tree, tree_map
from mfng.model import Model
from mfng.sampling.distribution import Distribution
from mfng.scores import Scores, factor_scores


class Metric:
    """L = S'S / M, where the M rows of S are the centered scores dE/dtheta of ``state``.

    Neither L nor S is built. Vectors are dictionaries keyed like ``model.params``.

    With `marginalize` it is the metric of the distribution with alternate layers summed out
    (the paper's section 2.2), whose scores are those of the summed layers' conditional means.
    """

    def __init__(self, model: Model, state: Tree, marginalize: bool = False) -> None:
        self._derived = derive(model)
        self._dtype = model.dtype
        self._state = {name: pt.cast(state[name], model.dtype) for name in self._derived.layers}
        if marginalize:
            summed = self._derived.summable(self._derived.with_fixed_variance())
            self._state = Distribution(self._derived).sweep(self._state, summed, None)
        self._count = next(iter(self._state.values())).shape[0]
        self._rows = self._count.astype(model.dtype)

    def matvec(self, vector: Tree) -> Tree:
        """L y: push forward, centre, pull back."""
        change = self._derived.scores_times(self._state, self._cast(vector))
        return self._pull(change / self._rows)

    def diagonal(self) -> Tree:
        squares = {name: scores.sum_of_squares() for name, scores in self._factored.items()}
        if self._unfactored:

            def add_row(row: Tensor, total: Tree) -> Tree:
                return tree_map(lambda t, score: t + score**2, total, self._score_of(row))

            zeros = {name: pt.zeros_like(self._derived.params[name]) for name in self._unfactored}
            squares |= loop(add_row, zeros, self._count, "diagonal")
        mean = self._derived.mean_score(self._state)
        return tree_map(lambda m, s: pt.maximum(s / self._rows - m**2, 0), mean, squares)

    def _cast(self, vector: Tree) -> Tree:
        return {name: pt.cast(vector[name], self._dtype) for name in self._derived.params}

    def _push(self, vector: Tree) -> Tensor:
        """S y."""
        change = self._derived.scores_times(self._state, vector)
        return change - change.sum() / self._rows

    def _pull(self, weights: Tensor) -> Tree:
        """S' w. Centering the weights is the same as centering the scores."""
        return self._derived.weighted_scores(self._state, weights - weights.sum() / self._rows)

    def _gram(self) -> Tensor:
        """S S', in float64."""
        parts = [scores.gram() for scores in self._factored.values()]
        if self._unfactored:
            zeros = tree_map(pt.zeros_like, self._derived.params)

            def fill_row(row: Tensor, carry: Tree) -> Tree:
                score = self._score_of(row)
                vector = zeros | {name: score[name] for name in self._unfactored}
                products = self._derived.scores_times(self._state, vector)
                return {"gram": carry["gram"][row].set(products)}

            empty = pt.zeros((self._count, self._count), self._dtype)
            parts.append(loop(fill_row, {"gram": empty}, self._count, "gram")["gram"])
        gram = pt.add(*parts).astype("float64")
        means = gram.mean(axis=0)
        return gram - means - means[:, None] + means.mean()

    @cached_property
    def _factored(self) -> dict[str, Scores]:
        return factor_scores(self._derived, self._state)

    @property
    def _unfactored(self) -> list[str]:
        return [name for name in self._derived.params if name not in self._factored]

    def _score_of(self, row: Tensor) -> Tree:
        single = {name: states[row][None] for name, states in self._state.items()}
        return self._derived.weighted_scores(single, pt.ones(1, self._dtype))
