"""How near samples come to the data, and whether they gather somewhere else."""

from dataclasses import dataclass

import numpy as np

from mfng.coding.indicators import Indicators
from mfng.sampling.modes import squared_distances

_QUERIES = 500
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


def neighbours(indicators: Indicators, data: np.ndarray, samples: np.ndarray) -> Neighbours:
    """From the codes of both. A missing cell counts as its column's mean."""
    rows, drawn = (np.ma.masked_invalid(indicators(x)) for x in (data, samples[:_QUERIES]))
    mean, spread = rows.mean(axis=0).filled(0), rows.std(axis=0).filled(0)
    scale = np.where(indicators.of_kind("real") & (spread > 0), spread, 1)
    scale = np.where(indicators.of_kind("categorical"), 2**0.5, scale)  # two indicators differ
    rows, drawn = (((x - mean) / scale).filled(0).astype(np.float32) for x in (rows, drawn))

    def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.maximum(squared_distances(first, second), 0).round(2)

    some = np.random.default_rng(0).permutation(len(rows))[:_QUERIES]
    within = distances(rows[some], rows)
    within[np.arange(len(some)), some] = np.inf if len(rows) > 1 else 0
    own, nearest = within.min(axis=1), distances(drawn, rows).min(axis=1)
    # Members of such a mode are nearer to each other than to the data: by far, unless they are
    # also farther from it than its own outliers are.
    reach = nearest * np.where(nearest > np.quantile(own, 0.99), 1, 0.4) * (nearest > 1.5)
    together = distances(drawn, drawn) < np.minimum.outer(reach, reach)
    members = together[together.sum(axis=1).argmax()]
    members &= members.mean() >= _DOMINANT_SHARE
    return Neighbours(nearest, own, float(members.mean()), samples[:_QUERIES][members])
