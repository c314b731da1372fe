"""The natural gradient's metric (Desjardins et al. 2013, equations 5 and 6)."""

from functools import cached_property

import pytensor.tensor as pt

from mfng.energy.graph import EnergyGraph, energy_graph, notice_changes
from mfng.energy.scores import Scores, factor_scores
from mfng.graph.loops import loop
from mfng.graph.tree import Tensor, Tree, tree_map
from mfng.model import Model
from mfng.sampling.distribution import Distribution


class ScoreMatrix:
    """S, whose M rows are the centered scores dE/dtheta of ``state``. It is never built."""

    def __init__(self, graph: EnergyGraph, state: Tree) -> None:
        self.graph, self.state = graph, state
        self.count = next(iter(state.values())).shape[0]
        self.rows = self.count.astype(graph.dtype)

    def cast(self, vector: Tree) -> Tree:
        return {name: pt.cast(vector[name], self.graph.dtype) for name in self.graph.params}

    def push(self, vector: Tree) -> Tensor:
        """S y."""
        change = self.graph.scores_times(self.state, vector)
        return change - change.sum() / self.rows

    def pull(self, weights: Tensor) -> Tree:
        """S' w. Centering the weights is the same as centering the scores."""
        return self.graph.weighted_scores(self.state, weights - weights.sum() / self.rows)

    def variances(self) -> Tree:
        squares = {name: scores.sum_of_squares() for name, scores in self.factored.items()}
        if self._unfactored:

            def add_row(row: Tensor, total: Tree) -> Tree:
                return tree_map(lambda t, score: t + score**2, total, self._score_of(row))

            zeros = {name: pt.zeros_like(self.graph.params[name]) for name in self._unfactored}
            squares |= loop(add_row, zeros, self.count, "diagonal")
        mean = self.graph.mean_score(self.state)
        return tree_map(lambda m, s: pt.maximum(s / self.rows - m**2, 0), mean, squares)

    def gram(self) -> Tensor:
        """S S', in float64."""
        parts = [scores.gram() for scores in self.factored.values()]
        if self._unfactored:
            zeros = tree_map(pt.zeros_like, self.graph.params)

            def fill_row(row: Tensor, carry: Tree) -> Tree:
                score = self._score_of(row)
                vector = zeros | {name: score[name] for name in self._unfactored}
                products = self.graph.scores_times(self.state, vector)
                return {"gram": carry["gram"][row].set(products)}

            empty = pt.zeros((self.count, self.count), self.graph.dtype)
            parts.append(loop(fill_row, {"gram": empty}, self.count, "gram")["gram"])
        gram = pt.add(*parts).astype("float64")
        means = gram.mean(axis=0)
        return gram - means - means[:, None] + means.mean()

    @cached_property
    def factored(self) -> dict[str, Scores]:
        return factor_scores(self.graph, self.state)

    @property
    def _unfactored(self) -> list[str]:
        return [name for name in self.graph.params if name not in self.factored]

    def _score_of(self, row: Tensor) -> Tree:
        single = {name: states[row][None] for name, states in self.state.items()}
        return self.graph.weighted_scores(single, pt.ones(1, self.graph.dtype))


class Metric:
    """L = S'S / M, where the M rows of S are the centered scores dE/dtheta of some samples.

    Neither L nor S is built. Vectors are dictionaries of expressions, keyed like ``model.params``.

    Args:
        model: Whose energy is differentiated.
        state: The samples: a symbolic matrix for each layer, by name.
        marginalize: Sum alternate layers out of the distribution (the paper's section 2.2). The
            scores are then those of the summed layers' conditional means.

    Example:
        >>> import mfng, pytensor.tensor as pt
        >>> model = mfng.DBM([2, 1], dtype="float64")
        >>> state = {"v": pt.as_tensor([[0, 1], [1, 1]]), "h1": pt.as_tensor([[0], [1]])}
        >>> mfng.Metric(model, state).diagonal()["bias0"].eval(mode="FAST_COMPILE").tolist()
        [0.25, 0.0]
    """

    def __init__(self, model: Model, state: Tree, marginalize: bool = False) -> None:
        notice_changes(model)
        graph = energy_graph(model)
        state = {name: pt.cast(state[name], model.dtype) for name in graph.layers}
        if marginalize:
            summed = graph.summable(graph.with_fixed_variance())
            state = Distribution(graph).sweep(state, summed, None)
        self._scores = ScoreMatrix(graph, state)

    def matvec(self, vector: Tree) -> Tree:
        """L times ``vector``: push forward, centre, pull back."""
        scores = self._scores
        change = scores.graph.scores_times(scores.state, scores.cast(vector))
        return scores.pull(change / scores.rows)

    def diagonal(self) -> Tree:
        """The diagonal of L: the variance of each parameter's score."""
        return self._scores.variances()


def scores_of(metric: Metric) -> ScoreMatrix:
    return metric._scores
