"""Finding the factors of each parameter's scores, however the energy was written.

Numbers decide, not syntax: at random values, a few rows' scores are compared with the outer
products of layers' states, and failing those, of the graph's other values and their derivatives.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, toposort

from mfng.energy.graph import energy_graph
from mfng.energy.probe import random_state, random_values
from mfng.energy.scores import Scores
from mfng.energy.terms import degree
from mfng.energy.vector_scores import vector_scores
from mfng.graph.function import compute, constant
from mfng.graph.rewrite import simplify, substitute
from mfng.graph.tree import Tensor, Tree
from mfng.model import Layer, Model, once_a_model
from mfng.units import column_owners

_ROWS, _SCREENED, _MOST_AXES = 3, 32, 4
_TOLERANCE = 1e-3


class Trial:
    """A few random rows, at random parameters and offsets."""

    def __init__(self, model: Model, seed: int = 0, rows: int = _ROWS) -> None:
        generator, self.graph, self.rows = np.random.default_rng(seed), energy_graph(model), rows
        values = dict(random_values(model, generator))
        values |= {self.graph.state[n]: x for n, x in random_state(model, generator, rows).items()}
        self._values = {x: constant(value, x.dtype) for x, value in values.items()}

    def __call__(self, expressions: Sequence[Tensor]) -> list[np.ndarray]:
        placed = substitute(list(expressions), self._values)
        return list(compute({str(index): x for index, x in enumerate(placed)}).values())

    def scores(self) -> dict[str, list[np.ndarray]]:
        """By parameter, then by row."""
        graph, picks = self.graph, np.eye(self.rows)
        rows = [graph.weighted_scores(graph.state, constant(x, graph.dtype)) for x in picks]
        values = [self(list(row.values())) for row in rows]
        return dict(zip(graph.params, map(list, zip(*values, strict=True)), strict=True))


@dataclass(eq=False)
class _Candidate:
    rows: Tensor
    values: np.ndarray
    layer: Layer | None = None  # whose state it is, less `origin`
    origin: Tensor = 0


def _fit(scores: Sequence[np.ndarray], products: Iterator[np.ndarray]) -> np.ndarray | None:
    """Each entry's ratio of the two, if it is the same in all rows. NaN where both are nothing."""
    cross = own = other = np.zeros((), scores[0].dtype)
    for score, product in zip(scores, products, strict=True):
        cross, own, other = cross + score * product, own + score**2, other + product**2
    with np.errstate(all="ignore"):
        gains = np.where(other > 0, cross / other, np.nan)
        is_near = own - np.nan_to_num(gains) * cross <= _TOLERANCE / 10 * own + 1e-9 * own.mean()
    return gains if is_near.all() else None


def _products(values: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    return (np.multiply.outer(*x) if x[1:] else x[0] for x in zip(*values, strict=True))


def _typical(values: np.ndarray) -> float:
    """The median, which is the commonest value if most are alike, without its rounding."""
    median = float(np.quantile(values[:: len(values) // 1009 + 1], 0.5, method="lower"))
    power = math.copysign(2.0 ** round(math.log2(abs(median) or 1)), median)
    return power if math.isclose(median, power, rel_tol=1e-5) else median


class _Finder:
    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, energy_graph(model)
        self.first, self.second = Trial(model), Trial(model, seed=1, rows=2)
        self.scores, self.scores_again = self.first.scores(), self.second.scores()
        kinds = [(x, origin) for x in model.layers for origin in (model.offsets[x.name], None)]
        state = self.graph.state
        rows = [state[x.name] if origin is None else state[x.name] - origin for x, origin in kinds]
        self.states = [
            _Candidate(each, values, layer, 0 if origin is None else origin)
            for each, values, (layer, origin) in zip(rows, self.first(rows), kinds, strict=True)
        ]

    @cached_property
    def _by_rows(self) -> dict[Tensor, int]:
        """The graph's values that have an axis of rows, in its order, and that axis."""
        found = [x for node in toposort([self.graph.raw_energy]) for x in node.outputs]
        found = [x for x in found if getattr(x, "ndim", 0) and x.dtype == self.graph.dtype]
        shapes = (trial([x.shape for x in found]) for trial in (self.first, self.second))
        return {
            x: int((one != two).argmax())
            for x, one, two in zip(found, *shapes, strict=True)
            if one[one != two].tolist() == [_ROWS]
        }

    def _others(self, parameter: Tensor) -> list[_Candidate]:
        """Derivatives by what the parameter feeds, and the other values. The nearest come first."""
        fed = [x for x in self._by_rows if parameter in ancestors([x])]
        slopes = (
            pt.grad(self.graph.raw_energy.sum(), fed, disconnected_inputs="ignore") if fed else []
        )
        found = dict(zip(fed, slopes, strict=True))
        found |= {x: x for x in reversed(self._by_rows) if x not in found}
        rows = [pt.moveaxis(y, self._by_rows[x], 0) for x, y in found.items()]
        rows = [x if x.ndim == 2 else x.reshape((x.shape[0], -1)) for x in rows]
        return list(map(_Candidate, rows, self.first(rows)))

    def _matches(
        self, name: str, options: Iterator[tuple[_Candidate, ...]]
    ) -> Iterator[tuple[tuple[_Candidate, ...], Scores, np.ndarray]]:
        scores = self.scores[name]
        shape, used = scores[0].shape, np.flatnonzero(sum(map(abs, scores)))
        if not len(used) or len(shape) > _MOST_AXES:
            return
        some = np.random.default_rng(0).choice(used, _SCREENED)
        where, seen = np.unravel_index(some, shape or (1,)), [x.ravel()[some] for x in scores]
        for factors in options:
            sizes, values = tuple(x.values.shape[1] for x in factors), [x.values for x in factors]
            if math.prod(sizes) != math.prod(shape) or (
                1 in sizes[: len(sizes) // 2 * 2] and len(shape) < 2
            ):
                continue
            for order in itertools.permutations(range(len(shape))):
                flat = np.ravel_multi_index(
                    [where[x] for x in order or [0]], [shape[x] for x in order] or 1
                )
                parts = [
                    x[:, i] for x, i in zip(values, np.unravel_index(flat, sizes), strict=True)
                ]
                if _fit(seen, iter(np.prod(parts, axis=0))) is not None:
                    merged = [x.transpose(order).reshape(sizes) for x in scores]
                    if (gains := _fit(merged, _products(values))) is not None:
                        yield factors, Scores([x.rows for x in factors], shape, order, sizes), gains

    def _stays(self, name: str, scores: Scores, gains: np.ndarray) -> bool:
        """Whether the gains are the same at other parameters."""
        score = self.scores_again[name][0].transpose(scores.order).reshape(scores.sizes)
        error = abs(score - gains * next(_products(self.second(scores.factors))))
        return bool((error <= _TOLERANCE * (abs(score) + abs(score).mean() / 100)).all())

    def _gains_now(self, name: str, factors: Sequence[_Candidate], scores: Scores) -> Tensor:
        """They are the score where both factors are all ones."""
        state = {n: pt.ones_like(x)[None] for n, x in self.graph.offsets.items()}
        state |= {x.layer.name: state[x.layer.name] + x.origin for x in factors if x.layer}
        return scores.merge(self.graph.weighted_scores(state, pt.ones(1, self.graph.dtype))[name])

    def _describe(
        self, name: str, factors: Sequence[_Candidate], scores: Scores, gains: np.ndarray
    ) -> Scores | None:
        dtype, are_states = self.graph.dtype, all(x.layer for x in factors)
        typical = _typical(gains[np.isfinite(gains) & (gains != 0)])
        is_typical = ~(abs(gains - typical) > _TOLERANCE * abs(typical))
        if not is_typical.all() and np.isnan(gains).any():
            return None
        gains = np.where(is_typical, np.asarray(typical, dtype), gains)
        if not self._stays(name, scores, gains):
            if not are_states or (factors[0].layer is factors[-1].layer and len(set(factors)) > 1):
                return None
            now = self._gains_now(name, factors, scores)
            if _is_separable(gains):
                return _folded(scores, now)
            everywhere = np.arange(gains.size)
            return replace(scores, gains=now, usual=0, unusual=everywhere, excess=now.ravel() ** 2)
        if not is_typical.all():
            if _is_separable(gains):
                return _folded(scores, constant(gains, dtype))
            return _masked(scores, gains, factors[0].layer if factors[0] is factors[1] else None)
        if are_states:
            return replace(scores, gains=typical, usual=typical**2)
        last = max(axis for axis, x in enumerate(factors) if not x.layer)
        scores.factors[last] *= np.asarray(typical, dtype)
        return scores

    def _is_gated(self, parameter: Tensor) -> bool:
        """A function of the inputs may be constant in the few rows that were tried."""
        score = pt.grad(self.graph.raw_energy.sum(), parameter)
        return any(degree(score, self.graph.state[x]) == math.inf for x in self.graph.inputs)

    def _options(self, parameter: Tensor) -> Iterator[tuple[_Candidate, ...]]:
        if not self.graph.inputs or not self._is_gated(parameter):
            yield from itertools.product(self.states, repeat=1)
            yield from itertools.product(self.states, repeat=2)
        if parameter.ndim > 1:
            others = self._others(parameter)
            for pair in itertools.product(self.states, others):
                yield from (pair, pair[::-1])
            yield from itertools.product(others, repeat=2)

    def find(self, name: str) -> Scores | None:
        parameter = self.graph.params[name]
        for match in self._matches(name, self._options(parameter)):
            if scores := self._describe(name, *match):
                return scores
        rows, shape = vector_scores(self.graph, parameter), self.scores[name][0].shape
        return None if rows is None else Scores([rows], shape, (0,), shape)


def _is_separable(gains: np.ndarray) -> bool:
    if gains.ndim == 1:
        return True
    squares = gains**2
    outer = np.outer(squares.sum(axis=1), squares.sum(axis=0) / squares.sum())
    return bool(np.allclose(squares, outer, rtol=_TOLERANCE, atol=0))


def _folded(scores: Scores, gains: Tensor) -> Scores:
    """Gains that scale whole rows and columns become part of the factors."""
    if len(scores.factors) == 1:
        return replace(scores, factors=[scores.factors[0] * gains])
    (left, right), squares = scores.factors, gains**2
    down = squares.mean(axis=1) / pt.maximum(squares.mean(), np.float32(1e-30))
    factors = [left * pt.sqrt(down), right * pt.sqrt(squares.mean(axis=0))]
    return replace(scores, factors=factors, gains=pt.sign(gains))


def _masked(scores: Scores, gains: np.ndarray, within: Layer | None) -> Scores:
    """With constant gains, perhaps between the units ``within`` one layer."""
    squares, is_coupled, is_triangle = gains**2, gains != 0, False
    if within:
        owners = column_owners(within.units, within.size)
        is_same_unit = owners[:, None] == owners
        is_triangle = not (is_coupled & is_coupled.T & ~is_same_unit).any()
        squares, is_coupled = (squares + squares.T) / 2, is_coupled | is_coupled.T | is_same_unit
    usual = _typical(squares.ravel())
    unusual = np.flatnonzero(abs(squares - usual) > 1e-6 * usual)
    return replace(
        scores,
        gains=constant(gains, gains.dtype.name),
        usual=usual,
        unusual=unusual,
        excess=constant(squares.ravel()[unusual] - usual, gains.dtype.name),
        is_triangle=is_triangle,
        has_holes=not is_coupled.all(),
    )


@once_a_model
def score_structure(model: Model) -> dict[str, Scores]:
    """On the graph's placeholders, for the parameters whose scores factor."""
    finder = _Finder(model)
    found = {name: scores for name in model.params if (scores := finder.find(name))}
    factors = [x.astype(model.dtype) for scores in found.values() for x in scores.factors]
    tidy = iter(simplify(factors) if factors else [])
    return {name: replace(x, factors=[next(tidy) for _ in x.factors]) for name, x in found.items()}


def factor_scores(model: Model, state: Tree) -> dict[str, Scores]:
    graph, found = energy_graph(model), score_structure(model)
    return {name: replace(x, factors=graph.at(x.factors, state)) for name, x in found.items()}
