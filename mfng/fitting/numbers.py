"""How `fit` cuts columns of numbers into bins, and which smooth features of them it models."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mfng.coding.bins import SPIKE_SHARE, beyond, grid_step
from mfng.coding.indicators import standard_units
from mfng.fitting.holdout import sample_size
from mfng.fitting.kinds import Plan
from mfng.tables.survey import known_numbers, survey

MAX_NUMERIC_COLUMNS = 200  # more get Gaussian units, since bins would make the model too wide
_MOST_BINS, _BINS_IN_ALL = 28, 1200
_ROWS_A_LEVEL, _LEAST_SPIKE = 8, 5
_TAIL = 0.001  # the least share of the outermost bins
_BY_VALUE = 0.3  # how much the bins are of equal width in the values, not in their normal scores
_SMOOTH_SHARE, _LEVELS_FOR_A_BEND = 2 / 3, 7
_JUDGED_ROWS, _JUDGED_CELLS = 5000, 5_000_000


def _is_ordered(own: np.ndarray, others: np.ndarray) -> bool:
    """Whether small whole numbers are counts or grades, and not codes: if the other columns
    mostly follow a trend in them or, where they do not depend on them, the histogram has one peak.
    """
    known = ~np.isnan(own)
    levels, counts = np.unique(own[known], return_inverse=True, return_counts=True)[1:]
    if len(counts) < 3:
        return False
    mean, deviation = standard_units(others[known])
    others = np.nan_to_num((others[known] - mean) / deviation)
    sums = np.eye(len(counts))[levels].T @ others
    # By chance, each power of the level explains a chi-squared amount of so many degrees.
    chance, scales = (others**2).mean(axis=0).sum(), np.sqrt(counts)[:, None]
    whole = (sums**2 / counts[:, None]).sum() - (len(counts) - 1) * chance
    powers = np.linalg.qr(scales * np.arange(len(counts))[:, None] ** np.arange(3))[0]
    line, bend = ((powers.T @ (sums / scales)) ** 2).sum(axis=1)[1:] - chance
    if whole > 6 * math.sqrt(2 * (len(counts) - 1) * chance):
        return bool(line + bend * (len(counts) >= _LEVELS_FOR_A_BEND) > _SMOOTH_SHARE * whole)
    roots = np.sqrt(counts[len(counts) > 4 :])  # without a spike at zero; their noise is 1/2
    envelope = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
    return bool((envelope - roots).max() < 2)


def _unit_range(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values[0]) / (values[-1] - values[0] or 1))


def _edges(values: np.ndarray, weights: np.ndarray, size: float, count: float) -> list[float]:
    """About so many bins, narrow in the tails, and one of its own for each level or spike."""
    distinct, owners = np.unique(values, return_inverse=True)
    shares, step = np.bincount(owners, weights) / weights.sum(), grid_step(distinct)
    if len(distinct) == 1:
        return [float(distinct[0] + (step or 1) / 2)]
    gaps = np.diff(distinct)
    edges = distinct[:-1] + beyond(gaps / 2, step)
    if len(distinct) <= count and (len(distinct) * _ROWS_A_LEVEL <= size or count == math.inf):
        return list(edges.tolist())
    tail = min(max(2 / size, _TAIL), 0.2)
    ranks = np.cumsum(shares) - shares / 2
    inner = distinct.clip(*np.interp([tail, 1 - tail], ranks, distinct))
    places = (1 - _BY_VALUE) * _unit_range(ndtri(ranks.clip(tail, 1 - tail)))
    places += _BY_VALUE * _unit_range(inner)
    count = min(count, round(2.7 * size ** (1 / 3)))
    is_spike = shares >= max(SPIKE_SHARE, _LEAST_SPIKE / size)
    near = step / 2 or np.minimum(gaps / 2, 1e-6 * np.maximum(np.abs(distinct[1:]), gaps))
    edges = np.select(
        [is_spike[:-1], is_spike[1:]], [distinct[:-1] + near, distinct[1:] - near], edges
    )
    is_cut = np.diff(np.minimum(places * count, count - 1).astype(int)) > 0
    return [float(f"{x:.15g}") for x in edges[is_cut | is_spike[:-1] | is_spike[1:]]]


def _features(
    values: np.ndarray, weights: np.ndarray, edges: list[float], size: float
) -> np.ndarray:
    """A trend, and then ever weaker waves in the ranks, all uncorrelated in the data."""
    bins, count = np.searchsorted(edges, values), len(edges) + 1
    totals = np.bincount(bins, weights, count) + weights.sum() / size / 2
    shares, mean = totals / totals.sum(), np.average(values, weights=weights)
    ranks = np.cumsum(shares) - shares / 2
    means = np.bincount(bins, weights * (values - mean), count) / totals
    deviation = math.sqrt(shares @ means**2) or 1
    # The values, which linear relations need. A skewed column leans to scores with no long tail.
    skew = shares @ (means / deviation) ** 3
    trend = (means / deviation).clip(-4, 4) + min(skew**2 / 8, 2) * ndtri(ranks)
    degrees = np.arange(1, min(count - 1, int(np.clip(math.log2(size) - 4.5, 2, 7))) + 1)
    basis = np.column_stack([np.ones(count), trend, np.cos(np.pi * ranks[:, None] * degrees[1:])])
    roots = np.sqrt(shares)[:, None]
    orthogonal = np.linalg.qr(roots * basis)[0][:, 1:] / roots
    return np.asarray(orthogonal / np.maximum(np.abs(orthogonal).max(axis=0) / 4, 1) / degrees)


def with_bins(plan: Plan) -> Plan:
    """Measurements, counts and grades become categorical units whose levels are in order."""
    table, kinds, levels = plan.table, list(plan.kinds), list(plan.levels)
    real = [i for i, kind in enumerate(kinds) if kind == "real"]
    coded = [
        i
        for i, position in enumerate(table.columns)
        if kinds[i] == "categorical"
        and position not in plan.nominal
        and position not in table.words
    ]
    if len(real + coded) > MAX_NUMERIC_COLUMNS or table.words.keys() & set(table.columns[real]):
        return plan
    if coded:
        cells = table.take(table.spread(min(_JUDGED_ROWS, _JUDGED_CELLS // len(kinds) + 50)))
        cells = cells.astype(float)
        coded = [i for i in coded if _is_ordered(cells[:, i], np.delete(cells, i, axis=1))]
    chosen = sorted({*real, *coded, *np.flatnonzero(np.isin(table.columns, list(table.bins)))})
    if not chosen:
        return plan
    most, bins, features = min(_MOST_BINS, _BINS_IN_ALL // len(chosen)), {}, {}
    for index, (values, weights) in zip(
        chosen, known_numbers(table, survey(table), chosen), strict=True
    ):
        position = int(table.columns[index])
        size = max(sample_size(table) * min(len(values) / min(len(table), 100_000), 1), 2)
        count = math.inf if index in coded else most
        edges = bins[position] = table.bins.get(position) or _edges(values, weights, size, count)
        features[position] = _features(values, weights, edges, size)
        kinds[index], levels[index] = "categorical", len(edges) + 1
    plan = replace(plan, table=replace(table, bins=bins), features=features)
    return plan.arranged(kinds, levels, range(len(kinds)))
