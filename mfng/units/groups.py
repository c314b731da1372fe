"""Categorical units that stand for groups of 0/1 columns, of which at most one is on."""

import numpy as np

from mfng.units.base import Units
from mfng.units.categorical import one_hot_sizes, unit_widths


def data_width(units: Units, size: int) -> int:
    """How many columns of the data so many units take."""
    sizes = one_hot_sizes(units)
    return size if sizes is None else int(sizes.sum())


def state_places(units: Units, size: int) -> np.ndarray:
    """For each column of the data, its first in the state."""
    widths, sizes = unit_widths(units, size), one_hot_sizes(units)
    starts = widths.cumsum() - widths
    return (
        starts if sizes is None else starts.repeat(sizes) + np.hstack(list(map(np.arange, sizes)))
    )


def _by_group(units: Units, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many cells are on and how many are known, and whether no category fits them."""
    sizes = one_hot_sizes(units)
    assert sizes is not None
    on, known = (
        np.add.reduceat(1 * x, sizes.cumsum() - sizes, 1) for x in (cells == 1, cells >= 0)
    )
    return on, known, (on > 1) | ((on == 0) & (known == units.count_levels(len(sizes))))


def misfits(units: Units, cells: np.ndarray) -> np.ndarray:
    """For each row and group: how many known cells it has if no category fits them, or else 0."""
    _, known, is_misfit = _by_group(units, cells)
    return np.asarray(known * is_misfit)


def to_states(units: Units, cells: np.ndarray) -> np.ndarray:
    """In a group with gaps and no 1, the categories that remain possible are NaN. A group that fits
    no category is wholly unknown.
    """
    if (sizes := one_hot_sizes(units)) is None:
        return units.encode_values(cells)
    on, known, is_misfit = _by_group(units, cells)
    widths, counts = unit_widths(units, len(sizes)), np.array(units.count_levels(len(sizes)))
    starts, owners = widths.cumsum() - widths, np.arange(len(sizes)).repeat(sizes)
    states = np.zeros((len(cells), widths.sum()), cells.dtype)
    states[:, state_places(units, len(sizes))] = np.where(on[:, owners], cells == 1, cells)
    none_on = np.where(on, 0, np.where(known == sizes, 1, np.nan))
    states[:, (starts + sizes)[counts > sizes]] = none_on[:, counts > sizes]
    states[is_misfit.repeat(widths, axis=1)] = np.nan
    return states


def to_codes(units: Units, states: np.ndarray) -> np.ndarray:
    """One for each column of the data."""
    codes = units.decode_states(states)
    if (sizes := one_hot_sizes(units)) is None:
        return codes
    return (codes.repeat(sizes, axis=1) == np.hstack(list(map(np.arange, sizes)))).astype(
        codes.dtype
    )
