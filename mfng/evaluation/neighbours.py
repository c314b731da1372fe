"""How near samples come to the data, and whether they gather somewhere else."""

from dataclasses import dataclass

import numpy as np

from mfng.coding.indicators import Indicators, standard_units
from mfng.evaluation.statistics import Side
from mfng.sampling.modes import squared_distances
from mfng.tables.table import are_counts

_QUERIES, _PAIRS = 500, 5_000_000
_DOMINANT_SHARE = 0.25


@dataclass(frozen=True)
class Neighbours:
    """Distances count the cells that differ; a real cell adds its squared difference in standard
    deviations. `samples` has those of samples to the nearest row of the data, and `data` those of
    its rows to the nearest other one. `far_mode` has the codes of samples that gather far from all
    rows, if they are a dominant `far_share` of all.
    """

    samples: np.ndarray
    data: np.ndarray
    far_share: float
    far_mode: np.ndarray

    def warning(self) -> str | None:
        if not self.far_share:
            return None
        return (
            f"About {self.far_share:.0%} of the model's probability lies in a mode far from the "
            "data. Train with centering, more chains and sweeps, or a lower rate."
        )


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Over the cells that both rows have, scaled up to all of them."""
    if not np.isnan(second).any() and not np.isnan(first).any():
        return squared_distances(first, second)
    (a, in_a), (b, in_b) = (
        (np.nan_to_num(x), np.isfinite(x).astype(np.float32)) for x in (first, second)
    )
    total, shared = a**2 @ in_b.T - 2 * a @ b.T + in_a @ (b**2).T, in_a @ in_b.T
    return np.where(shared > 0, total * first.shape[1] / np.maximum(shared, 1), np.inf)


def _nearest(queries: np.ndarray, rows: np.ndarray, but: np.ndarray | None = None) -> np.ndarray:
    """Each query's least distance, ``but`` for one row."""
    found = []
    for part in np.array_split(np.arange(len(queries)), len(queries) * len(rows) // _PAIRS + 1):
        distances = _distances(queries[part], rows)
        if but is not None and len(rows) > 1:
            distances[np.arange(len(part)), but[part]] = np.inf
        # Again without the products' rounding, so that only a copy is at zero.
        squares = (queries[part] - rows[distances.argmin(axis=1)]).astype(float) ** 2
        shared = np.maximum(np.isfinite(squares).sum(axis=1), 1)
        found.append(np.nansum(squares, axis=1) * rows.shape[1] / shared)
    return np.hstack(found).round(9)


def neighbours(indicators: Indicators, data: Side, samples: np.ndarray) -> Neighbours:
    """``samples`` holds codes."""
    real, seen = indicators.of_kind("real"), ~np.isnan(data.cells).all(axis=0)
    mean, scale = np.zeros(len(real), np.float32), np.ones(len(real), np.float32)
    mean[real], scale[real] = standard_units(data.cells[:, real])
    scale[indicators.of_kind("categorical")] = 2**0.5  # another category changes two indicators
    rows, drawn = (
        ((x - mean) / scale)[:, seen] for x in (data.cells, indicators(samples[:_QUERIES]))
    )
    odds = data.weights / data.weights.sum()
    some = np.random.default_rng(0).choice(len(rows), _QUERIES, p=odds)
    is_repeated = are_counts(data.weights) & (data.weights[some] > 1)
    own, nearest = _nearest(rows[some], rows, but=some) * ~is_repeated, _nearest(drawn, rows)
    # Members of such a mode are nearer to each other than to the data: by far, unless they are
    # also farther from it than its own outliers are.
    reach = nearest * np.where(nearest > np.quantile(own, 0.99), 1, 0.4) * (nearest > 1.5)
    together = _distances(drawn, drawn) < np.minimum.outer(reach, reach)
    members = together[together.sum(axis=1).argmax()]
    members &= members.mean() >= _DOMINANT_SHARE
    return Neighbours(nearest, own, float(members.mean()), samples[:_QUERIES][members])
