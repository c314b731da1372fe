"""Finding binary columns that are one category, spread out."""

from dataclasses import replace

import numpy as np

from mfng.fitting.kinds import Plan
from mfng.tables.survey import survey

_MOST_CELLS, _MOST_COLUMNS, _LARGEST = 40_000_000, 5000, 100
_EVIDENCE = 25  # rows in which independent columns would have broken a group's rule


def _grow(first: int, others: np.ndarray, clash: np.ndarray, in_a_run: bool) -> list[int]:
    """With each of the others, in turn, that is never on beside a member."""
    members, is_barred = [first], clash[first].copy()
    for other in others:
        if not is_barred[other] and len(members) < _LARGEST:
            members.append(int(other))
            is_barred |= clash[other]
        elif in_a_run:
            break
    return members


def _judge(cells: np.ndarray, chances: np.ndarray, size: float) -> tuple[int, bool]:
    """How many of these columns make a group, and whether one of them is always on."""
    for count in range(2, len(chances) + 1):
        own, part = chances[:count], cells[:, :count]
        one_on = own / (1 - own) @ np.full(count, np.prod(1 - own))
        if part.sum(axis=1).clip(0, 1).tolist().count(0) == 0:  # gaps give NaN
            is_complete = ~np.isnan(part).any(axis=1)
            return count * (is_complete.mean() * size * (1 - one_on) >= _EVIDENCE), True
    # A rare column is apart from most others by chance, so each must show that it belongs.
    overlaps = size * chances * (np.cumsum(chances) - chances)
    weak = np.flatnonzero(overlaps[1:] < _EVIDENCE)
    return (int(weak[0]) + 1 if len(weak) else len(chances)), False


def with_groups(plan: Plan) -> Plan:
    """Neighbouring columns are tried first, and then the commonest of all that are left."""
    table, binary = plan.table, [i for i, kind in enumerate(plan.kinds) if kind == "binary"]
    if table.binarize or not 2 <= len(binary) <= _MOST_COLUMNS:
        return plan
    part = table.with_columns(table.columns[binary])
    binary = [i for i, seen in zip(binary, survey(part), strict=True) if seen.values == {0, 1}]
    binary = [i for i in binary if table.columns[i] not in table.words]
    if len(binary) < 2:
        return plan
    part = table.with_columns(table.columns[binary]).subset(
        table.spread(_MOST_CELLS // len(binary))
    )
    cells = np.vstack([part.take(chunk) for chunk in part.chunks()]).astype(np.float32)
    on, known = np.nan_to_num(cells), ~np.isnan(cells)
    chances = ((on.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)).astype(float)
    clash, size = on.T @ on > 0, len(cells) * known.mean() ** 2
    is_free, groups = np.ones(len(binary), bool), list[tuple[list[int], bool]]()
    for in_a_run in (True, False):
        order = np.arange(len(binary)) if in_a_run else np.argsort(-chances, kind="stable")
        for place, first in enumerate(order):
            if is_free[first]:
                later = order[place + 1 :]
                members = _grow(int(first), later[is_free[later]], clash, in_a_run)
                count, is_full = _judge(cells[:, members], chances[members], size)
                if count > 1:
                    groups.append((members[:count], is_full))
                    is_free[members[:count]] = False
    grouped = [binary[x] for members, _ in groups for x in members]
    kinds = np.where(np.isin(range(len(plan.kinds)), grouped), "one_hot", plan.kinds).tolist()
    sizes = [(len(members), len(members) + (not is_full)) for members, is_full in groups]
    others = np.setdiff1d(range(len(kinds)), grouped).tolist()
    return replace(plan, groups=sizes).arranged(kinds, plan.levels, others + grouped)
