"""The natural gradient's metric (Desjardins et al. 2013, equations 5 and 6)."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from mfng.energy.factoring import factor_scores
from mfng.energy.graph import energy_graph, notice_changes
from mfng.energy.scores import Scores
from mfng.graph.function import constant
from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor, Tree, flatten, tree_map
from mfng.model import Model
from mfng.sampling.distribution import Distribution

_MOST_WRITTEN_OUT = 2000  # parameters


class ScoreMatrix:
    """S, whose M rows are the centered scores dE/dtheta of ``state``. It is never built."""

    def __init__(self, model: Model, state: Tree) -> None:
        self.model, self.graph, self.state = model, energy_graph(model), state
        self.count = next(iter(state.values())).shape[0]
        self.rows = self.count.astype(model.dtype)

    def cast(self, vector: Tree) -> Tree:
        return {name: pt.cast(vector[name], self.graph.dtype) for name in self.graph.params}

    def _sums(self, groups: Tensor, values: Tensor) -> Tensor:
        """For each row, over its group."""
        empty = pt.zeros((self.count + 1, *tuple(values.shape)[1:]), values.dtype)
        return empty[groups].inc(values)[groups]

    @cached_property
    def _groups(self) -> tuple[Tensor, Tensor]:
        """For each row, a number that it shares with those of the same inputs, and how many do.
        Rows that would be alone are put together.
        """
        generator, ones = np.random.default_rng(0), pt.ones(self.count, self.graph.dtype)
        keys = pt.zeros(self.count, "float64")
        for name, layer in self.graph.inputs.items():
            keys += (self.state[name] * constant(generator.random(layer.width), "float64")).sum(1)
        groups = pt.searchsorted(pt.sort(keys), keys)
        groups = pt.where(self._sums(groups, ones) > 1, groups, self.count)
        return groups, self._sums(groups, ones)

    def center(self, values: Tensor) -> Tensor:
        """Along the first axis. Within small groups, that loses variance, which is made up."""
        if not self.graph.inputs:
            return values - values.sum(axis=0) / self.rows
        groups, sizes = self._groups
        sizes = pt.shape_padright(sizes, values.ndim - 1)
        return (values - self._sums(groups, values) / sizes) * pt.sqrt(
            sizes / pt.maximum(sizes - 1, 1)
        )

    def push(self, vector: Tree) -> Tensor:
        """S y."""
        return self.center(self.graph.scores_times(self.state, vector))

    def pull(self, weights: Tensor) -> Tree:
        """S' w. Centering the weights is the same as centering the scores."""
        return self.graph.weighted_scores(self.state, self.center(weights))

    def variances(self) -> Tree:
        if self.graph.inputs:
            return self._variances_in_groups()
        squares = {name: scores.sum_of_squares() for name, scores in self.factored.items()}
        if self.unfactored:

            def add_row(row: Tensor, total: Tree) -> Tree:
                return tree_map(lambda t, score: t + score**2, total, self._score_of(row))

            zeros = {name: pt.zeros_like(self.graph.params[name]) for name in self.unfactored}
            squares |= loop(add_row, zeros, self.count, "diagonal")
        mean = self.graph.mean_score(self.state)
        return tree_map(lambda m, s: pt.maximum(s / self.rows - m**2, 0), mean, squares)

    def _variances_in_groups(self) -> Tree:
        """A group's mean score has no factors, so this takes a row at a time."""
        order, params = pt.argsort(self._groups[0]), self.graph.params
        groups, sizes = (x[order] for x in self._groups)
        ends = pt.neq(groups, pt.concatenate([groups[1:], [-1]])).astype(self.graph.dtype)

        def add_row(index: Tensor, carry: Carry) -> Carry:
            size, end, after = sizes[index], ends[index], dict(carry)
            for name, score in self._score_of(order[index]).items():
                own = carry["group", name] + score
                spread = (size * score**2 - end * own**2) / pt.maximum(size - 1, 1)
                after |= {
                    ("group", name): own * (1 - end),
                    ("all", name): carry["all", name] + spread,
                }
            return after

        zeros = {
            (part, n): pt.zeros_like(x) for part in ("group", "all") for n, x in params.items()
        }
        last = loop(add_row, zeros, self.count, "diagonal")
        return {name: pt.maximum(last["all", name] / self.rows, 0) for name in params}

    def gram(self) -> Tensor:
        """S S', in float64."""
        parts = [scores.gram() for scores in self.factored.values()]
        if self.unfactored:
            parts.append(self._gram_by_rows())
        return self.center(self.center(pt.add(*parts).astype("float64")).T)

    def _gram_by_rows(self) -> Tensor:
        """Small scores are written out. Large ones are pushed back through the energy instead."""
        params, dtype = self.graph.params, self.graph.dtype
        size = sum(params[name].get_value(borrow=True).size for name in self.unfactored)
        zeros = tree_map(pt.zeros_like, params)

        def fill_row(row: Tensor, carry: Tree) -> Tree:
            score = {n: x for n, x in self._score_of(row).items() if n in self.unfactored}
            if size <= _MOST_WRITTEN_OUT:
                return {"": carry[""][row].set(flatten(score))}
            return {"": carry[""][row].set(self.graph.scores_times(self.state, zeros | score))}

        width = constant(size, "int64") if size <= _MOST_WRITTEN_OUT else self.count
        rows = loop(fill_row, {"": pt.zeros((self.count, width), dtype)}, self.count, "gram")[""]
        return pt.dot(rows, rows.T) if size <= _MOST_WRITTEN_OUT else rows

    @cached_property
    def factored(self) -> dict[str, Scores]:
        return factor_scores(self.model, self.state)

    @property
    def unfactored(self) -> list[str]:
        return [name for name in self.graph.params if name not in self.factored]

    def _score_of(self, row: Tensor) -> Tree:
        single = {name: states[row][None] for name, states in self.state.items()}
        return self.graph.weighted_scores(single, pt.ones(1, self.graph.dtype))


class Metric:
    """L = S'S / M, where the M rows of S are the centered scores dE/dtheta of some samples.

    Neither L nor S is built. Vectors are dictionaries of expressions, keyed like ``model.params``.
    In a conditional model, scores are centered among the samples with the same inputs.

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
        state = {name: pt.cast(state[name], model.dtype) for name in graph.state}
        if marginalize:
            summed = graph.summable(graph.with_fixed_variance())
            state = Distribution(graph).sweep(state, summed, None)
        self._scores = ScoreMatrix(model, state)

    def matvec(self, vector: Tree) -> Tree:
        """L times ``vector``: push forward, centre, pull back."""
        scores = self._scores
        return scores.pull(scores.push(scores.cast(vector)) / scores.rows)

    def diagonal(self) -> Tree:
        """The diagonal of L: the variance of each parameter's score."""
        return self._scores.variances()


def scores_of(metric: Metric) -> ScoreMatrix:
    return metric._scores
