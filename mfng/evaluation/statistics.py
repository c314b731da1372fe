"""Statistics of samples against those of the data, each with its sampling error."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mfng.coding.columns import Column
from mfng.coding.indicators import Indicators
from mfng.coding.rows import Rows
from mfng.coding.values import to_values
from mfng.errors import UserError
from mfng.tables.table import are_counts

MOST_PAIRED = 2000  # indicators; of more, the most variable ones are paired
MOST_TRIPLETS = 5000
_MOST_CELLS, _MOST_ROWS = 2e7, 100_000  # of the data
_BINS = 16
_MIN_COMPLETE_ROWS = 20

Estimate = tuple[np.ndarray, np.ndarray]  # means, and their squared standard errors


@dataclass(frozen=True)
class Comparison:
    """`noise` is how far a perfect model's figure would typically be from the data's."""

    data: np.ndarray
    model: np.ndarray
    noise: np.ndarray
    label: Callable[[int], str]

    @property
    def pearson(self) -> float:
        is_flat = len(self.data) < 2 or not (self.data.std() and self.model.std())
        return math.nan if is_flat else float(np.corrcoef(self.data, self.model)[0, 1])

    @property
    def misfit(self) -> float:
        """The root mean square error, in units of the noise's: about 1 for a perfect model."""
        return float(np.linalg.norm(self.model - self.data) / np.linalg.norm(self.noise))

    def worst(self, count: int) -> list[int]:
        """Those that are off by more than chance would explain among so many."""
        scores = np.abs(self.model - self.data) / self.noise
        limit = 1 + math.sqrt(2 * math.log(len(scores) + 10))
        return [int(x) for x in np.argsort(-scores)[:count] if scores[x] > limit]


@dataclass
class Side:
    """Indicators of the data or of samples, with NaN where they are missing."""

    cells: np.ndarray
    weights: np.ndarray

    def from_sums(self, mass: np.ndarray, first: np.ndarray, second: np.ndarray) -> Estimate:
        """From weighted sums over the rows that have the cells: of 1, a term, and its square."""
        kish = self.weights.sum() / (self.weights**2).sum()
        count = mass if are_counts(self.weights) else mass * kish
        with np.errstate(invalid="ignore", divide="ignore"):
            mean = first / mass
            # An event that was never seen is uncertain by about one row.
            return mean, (np.maximum(second / mass - mean**2, 0) + 1 / count) / count

    def average(self, terms: np.ndarray) -> Estimate:
        known, weights = np.nan_to_num(terms), self.weights
        return self.from_sums(weights @ ~np.isnan(terms), weights @ known, weights @ known**2)

    @cached_property
    def centered(self) -> np.ndarray:
        return np.asarray(self.cells - self.average(self.cells)[0], np.float32)

    @cached_property
    def variances(self) -> np.ndarray:
        return np.nan_to_num(self.average(self.centered**2)[0])

    def products(self, cells: np.ndarray) -> Estimate:
        seen, known = (~np.isnan(cells)).astype(np.float32), np.nan_to_num(cells)
        weights = self.weights[:, None].astype(np.float32)
        return self.from_sums(*((weights * x).T @ x for x in (seen, known, known**2)))


def side_of(rows: Rows, names: Indicators) -> Side:
    """Of as many rows as are quick to handle."""
    table = rows.table
    which = table.spread(int(np.clip(_MOST_CELLS / len(names.units), 500, _MOST_ROWS)))
    weights = np.ones(len(which)) if table.row_weights is None else table.row_weights[which]
    cells = names(rows.numbers(which[weights > 0]))
    if np.isnan(cells).all():
        raise UserError(f"{table.source} has no cell to compare samples with. Check the file.")
    return Side(cells, weights[weights > 0].astype(float))


def _compare(data: Estimate, model: Estimate, label: Callable[[int], str]) -> Comparison | None:
    kept = np.flatnonzero(np.isfinite(data[0]))
    noise = np.sqrt(data[1] + model[1])[kept]
    found = Comparison(data[0][kept], model[0][kept], noise, lambda index: label(kept[index]))
    return found if len(kept) else None


def means(names: Indicators, data: Side, model: Side) -> Comparison | None:
    return _compare(data.average(data.cells), model.average(model.cells), names.labels.__getitem__)


def pairs(names: Indicators, data: Side, model: Side) -> Comparison | None:
    """Covariances between different columns."""
    chosen = np.sort(np.argsort(-data.variances)[:MOST_PAIRED])
    first, second = np.nonzero(names.units[chosen][:, None] < names.units[chosen])

    def estimate(side: Side) -> Estimate:
        mean, error = side.products(side.centered[:, chosen])
        return mean[first, second], error[first, second]

    def label(index: int) -> str:
        return " & ".join(names.labels[x] for x in sorted(chosen[[first[index], second[index]]]))

    return _compare(estimate(data), estimate(model), label)


def triplets(names: Indicators, data: Side, model: Side) -> Comparison | None:
    """Third central moments of three different columns, drawn in proportion to their variances."""
    odds = data.variances.astype(float) + 1e-9
    drawn = np.random.default_rng(0).choice(len(odds), (MOST_TRIPLETS, 3), p=odds / odds.sum())
    drawn = np.unique(np.sort(drawn), axis=0)
    drawn = drawn[(np.diff(names.units[drawn]) != 0).all(axis=1)]

    def estimate(side: Side) -> Estimate:
        cells = np.ascontiguousarray(side.centered.T)
        parts = [side.average(cells[x].prod(axis=1).T) for x in np.array_split(drawn, 64)]
        return np.hstack([x[0] for x in parts]), np.hstack([x[1] for x in parts])

    return _compare(
        estimate(data), estimate(model), lambda i: " & ".join(names.labels[x] for x in drawn[i])
    )


def _shares(side: Side, values: np.ndarray, edges: np.ndarray) -> Estimate:
    seen = ~np.isnan(values)
    counts = np.histogram(values[seen], edges, weights=side.weights[seen])[0]
    return side.from_sums(side.weights[seen].sum(), counts, counts)


def active_units(names: Indicators, data: Side, model: Side) -> Comparison | None:
    """How often each number of binary columns is on, in the rows that have them all."""
    binary = names.of_kind("binary")
    counts = [side.cells[:, binary].sum(axis=1) for side in (data, model)]
    complete = np.isfinite(counts[0]).sum()
    if binary.sum() < 2 or complete < min(_MIN_COMPLETE_ROWS, len(data.cells)):
        return None
    edges = np.arange(max(np.nanmax(x) for x in counts) + 2) - 0.5
    return _compare(
        _shares(data, counts[0], edges), _shares(model, counts[1], edges), "{} active".format
    )


def histogram(
    index: int, data: Side, model: Side, name: str, column: Column
) -> tuple[np.ndarray, Comparison | None]:
    """A real column's edges, in the data's own units, and its shares between them."""
    values = [side.cells[:, index].astype(float) for side in (data, model)]
    both = np.hstack(values)
    edges = np.histogram_bin_edges(both[np.isfinite(both)], _BINS)
    if column.whole:
        step = math.ceil((edges[-1] - edges[0] + 1) / _BINS)
        edges = np.arange(math.ceil(edges[0]), edges[-1] + step + 0.25, step) - 0.5
    own = to_values(column, edges)
    return own, _compare(
        _shares(data, values[0], edges),
        _shares(model, values[1], edges),
        lambda i: f"{name} from {own[i]:.4g} to {own[i + 1]:.4g}",
    )
