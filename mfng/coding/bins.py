"""A column of numbers as the ordered states of a categorical unit, and back."""

import math
from dataclasses import dataclass

import numpy as np

SPIKE_SHARE = 0.08  # of the rows, from which one value has a probability, and not a density
STRAY = 1e-5  # the chance of what training gave no reason to expect
_KEPT_VALUES = 32  # of each bin, to draw from
_SAME = 1e-6  # values that differ by less, as float32 may make them


def grid_step(values: np.ndarray) -> float:
    """The largest decimal of which all are multiples, or 0 if they have all their digits."""
    with np.errstate(over="ignore"):
        is_single = np.array_equal(values.astype(np.float32), values) and (values % 1).any()
    error = 1e-7 if is_single else 1e-15
    for places in range(16):
        scaled = values * 10.0**places
        if np.abs(scaled).max() * error > 0.05:
            break
        if np.allclose(scaled, scaled.round(), error, 0):
            return float(np.gcd.reduce(scaled.round().astype(np.int64)) / 10.0**places)
    return 0.0


def on_grid(values: np.ndarray, step: float) -> np.ndarray:
    if not step:
        return values
    places = len(np.format_float_positional(step).partition(".")[2])
    return np.asarray(((values / step).round() * step).round(places) + 0.0)


def beyond(distance: np.ndarray, step: float) -> np.ndarray:
    """About so far from a value, and on a grid halfway between two of its points."""
    return (np.floor(distance / step) + 0.5) * step if step else distance


@dataclass
class Bins:
    """A value belongs to the first bin whose edge it does not exceed.

    The likelihood spreads a bin evenly from its `low` to its `high`, which are equal for a level or
    a spike. The share `leak` lies outside of that. Samples come from each bin's `kept` quantiles,
    and from between them if it is `smooth`.
    """

    edges: list[float]
    step: float
    deviation: float
    low: list[float]
    high: list[float]
    leak: list[float]
    means: list[float]
    kept: list[list[float]]
    smooth: list[bool]

    @property
    def are_levels(self) -> bool:
        """Whether each bin is one whole number, so that the column reads and writes as labels."""
        return self.low == self.high and all(value % 1 == 0 for value in self.low)

    def states(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values))

    def log_within(self, values: np.ndarray) -> np.ndarray:
        """The log of each value's density or probability, given its bin; 0 if it is missing."""
        bins = np.searchsorted(self.edges, values)
        low, high, leak = np.array([self.low, self.high, self.leak])[:, bins]
        outside = np.maximum(low - values, values - high)
        inside = np.log1p(-leak) - np.log(np.where(high > low, high - low, 1))
        reach = self.deviation / 2
        tail = np.log(leak / reach / 2) - outside / reach
        slack = _SAME * np.minimum(np.abs(values), self.deviation * 1e3)
        return np.where(np.isnan(values), 0, np.where(outside > slack, tail, inside))

    def draw(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        values = generator.random(len(states))
        for state, (kept, is_smooth) in enumerate(zip(self.kept, self.smooth, strict=True)):
            places = values[states == state] * (len(kept) - is_smooth)
            places = places if is_smooth else np.floor(places)
            values[states == state] = np.interp(places, np.arange(len(kept)), kept)
        return on_grid(values, self.step)

    def best_guess(self, chances: np.ndarray) -> np.ndarray:
        """The mean, at the column's precision."""
        means = np.array(self.means)
        guess = chances[:, : len(means)] @ means / chances.sum(axis=1, dtype=float)
        if self.are_levels:
            return np.asarray(means[np.abs(guess[:, None] - means).argmin(axis=1)])
        return on_grid(guess.clip(means[0], means[-1]), self.step)


def learn_bins(edges: list[float], values: np.ndarray, weights: np.ndarray) -> Bins:
    """From values with no gaps. A bin that has none is as if it had one, in its middle."""
    step, bounds = grid_step(np.unique(values)), np.array([edges[0], *edges, edges[-1]])
    empty = np.setdiff1d(np.arange(len(edges) + 1), np.searchsorted(edges, values))
    middles = (bounds[empty] + bounds[empty + 1]) / 2 + (empty == len(edges)) * (step or 1)
    values, weights = np.r_[values, middles], np.r_[weights, np.full(len(empty), weights.min())]
    owners = np.searchsorted(edges, values)
    parts = [(values[owners == x], weights[owners == x]) for x in range(len(edges) + 1)]
    least, most, counts, shares = np.array(
        [(x.min(), x.max(), len(x), w.sum() / weights.sum()) for x, w in parts]
    ).T
    deviation = math.sqrt(np.cov(values, aweights=weights, ddof=0))
    is_spike = (least == most) & (shares >= SPIKE_SHARE)
    is_point = is_spike | (least == most).all()
    margin = ~is_point * beyond(np.maximum((most - least) / 2, deviation / 50), step)
    low = np.maximum(least - margin, [least[0] - step / 2, *edges])
    high = np.minimum(most + margin, [*edges, most[-1] + step / 2])
    # A new value falls beside a bin's about as often as one of them would be the outermost.
    is_apart = np.r_[least[0] != 0, low[1:] > high[:-1] + step, True]
    leak = np.where((is_apart[:-1] | is_apart[1:]) & ~is_spike, 1 / (counts + 2), STRAY)

    def quantiles(own: np.ndarray, weights: np.ndarray) -> list[float]:
        count = min(len(own), _KEPT_VALUES) if np.ptp(own) else 1
        marks = (np.arange(count) + 0.5) / count
        return list(np.quantile(own, marks, method="inverted_cdf", weights=weights).tolist())

    means = np.clip([np.average(x, weights=w) for x, w in parts], least, most)
    return Bins(
        list(edges), step, deviation, low.tolist(), high.tolist(), leak.tolist(), means.tolist(),
        [quantiles(*part) for part in parts],
        [len(np.unique(x)) > len(x) / 2 for x, _ in parts],
    )  # fmt: skip
