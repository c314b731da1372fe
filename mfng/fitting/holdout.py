"""Rows kept out of training, and what independent columns score on them."""

from dataclasses import replace

import numpy as np

from mfng.coding.rows import Rows
from mfng.errors import UserError
from mfng.tables.table import Table, are_counts
from mfng.units import one_hot_sizes, unit_widths

MIN_ROWS = 5
_SHARE, _MAX_HELD_OUT = 0.15, 3000
_MAX_TRIAL_CELLS = 40_000_000  # more than a trial has the time to see


def sample_size(table: Table) -> float:
    """Whole weights count repeats of a row. Others give Kish's effective size."""
    weights = table.row_weights
    if weights is None:
        return len(table)
    return float(weights.sum() if are_counts(weights) else weights.sum() ** 2 / (weights**2).sum())


def split(table: Table, seed: int) -> tuple[Table, Table]:
    """Rows to train the trials on, and rows to judge them by."""
    generator, weights = np.random.default_rng([seed, 5]), table.row_weights
    if weights is not None:
        table, weights = table.subset(weights > 0), weights[weights > 0]
    count = int(sample_size(table)) if are_counts(weights) else len(table)
    if count < MIN_ROWS:
        raise UserError(
            f"{table.source} has {count} row{'s' * (count > 1)}, and fitting needs at least "
            f"{MIN_ROWS}. {table.remedy_for_shape}."
        )
    held = int(np.clip(round(_SHARE * count), 2, _MAX_HELD_OUT))
    if weights is not None and are_counts(weights):  # each repeat goes its own way
        drawn = generator.choice(count, held, replace=False)
        owners = table.rows[np.searchsorted(np.cumsum(weights), drawn, side="right")]
        out = np.bincount(owners, minlength=table.cells.shape[0]).astype(float)
        train, valid = (
            replace(table, weights=part, rows=table.rows[part[table.rows] > 0])
            for part in (table.weights - out, out)
        )
        return train, valid
    order = generator.permutation(len(table))
    most = max(20_000, _MAX_TRIAL_CELLS // len(table.columns))
    return table.subset(np.sort(order[held:][:most])), table.subset(np.sort(order[:held]))


def independent_scores(train: Rows, rows: Rows) -> np.ndarray:
    """Each row's log-likelihood under independent columns, with half a count for every state."""
    size, scores = sample_size(train.table), []
    for states in rows.batches(1000):
        total = 0.0
        for layer in rows.layers:
            (mean, variance), x = train.moments[layer.name], states[layer.name]
            if layer.units.value_kind == "real":
                variance = np.where(variance, variance, 1)
                terms = -((x - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
            else:
                counts = layer.units.count_levels(layer.size) or []
                levels = np.repeat(counts, unit_widths(layer.units, layer.size))
                chance = (size * mean + 0.5) / (size + levels / 2)
                off = (1 - x) * np.log1p(-chance) if layer.units.value_kind == "binary" else 0
                terms = x * np.log(chance) + off
                if one_hot_sizes(layer.units) is not None:  # zeros beside a gap rule some out
                    widths = unit_widths(layer.units, layer.size)
                    possible = np.add.reduceat((x != 0) * chance, widths.cumsum() - widths, 1)
                    terms = np.log(possible.clip(max=1))
            total += np.nansum(terms, axis=1)
        scores.append(total)
    return np.hstack(scores) + rows.log_jacobians()
