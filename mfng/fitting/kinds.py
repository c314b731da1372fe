"""Which columns to model, and with what kind of unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mfng.coding.columns import Kind
from mfng.errors import UserError
from mfng.model import Layer
from mfng.tables.survey import MAX_CATEGORIES, Survey, column_cells, point_at, survey, with_declared
from mfng.tables.table import Table
from mfng.units import Bernoulli, Categorical, Gaussian

MAX_GUESSED_LEVELS = 12  # of a column of whole numbers; with more it is a measurement
_MAX_COLUMNS = 100_000
_MOST_PADDING = 2  # times the packed width
_MIN_ROWS_TO_JUDGE, _ID_ROWS = 8, 200
_STRAY_WORDS = 10  # more different ones among numbers make a column of codes
_PLAIN_UNITS = {"binary": Bernoulli(), "real": Gaussian()}
_ID_NAME = re.compile(r"(?i:(^|[\W_])id$|^id[\W_])|[a-z](Id|ID)$")


@dataclass
class Plan:
    """The table's columns in the order of the model's units, and how many states each has.

    `nominal` has the positions of those that were declared categories. `groups` has, for each
    group of the "one_hot" columns, its size and its number of categories. `features` has, by
    position, a matrix of levels by features for each column that is cut into bins.
    """

    table: Table
    kinds: list[str]
    levels: list[int]
    nominal: frozenset[int] = frozenset()
    has_gaps: bool = False
    groups: Sequence[tuple[int, int]] = ()
    features: Mapping[int, np.ndarray] = field(default_factory=dict)

    def arranged(self, kinds: list[str], levels: list[int], order: Sequence[int]) -> "Plan":
        """With other kinds and levels: each kind's columns together, but otherwise in ``order``."""
        order = sorted(order, key=kinds.__getitem__)
        table = self.table.with_columns(self.table.columns[order])
        table = replace(table, standardize="real" in kinds)
        kinds, levels = [kinds[x] for x in order], [levels[x] for x in order]
        return replace(self, table=table, kinds=kinds, levels=levels)

    def layers(self) -> list[Layer]:
        """One visible layer a kind."""
        layers = []
        for kind in dict.fromkeys(self.kinds):
            levels = [n for n, each in zip(self.levels, self.kinds, strict=True) if each == kind]
            sizes = None
            if kind == "one_hot":
                sizes, levels = map(list, zip(*self.groups, strict=True))
            is_wasteful = max(levels) * len(levels) > _MOST_PADDING * sum(levels)
            units = _PLAIN_UNITS.get(kind) or Categorical(levels, is_wasteful, sizes)
            name = kind if len(set(self.kinds)) > 1 else "v"
            layers.append(Layer(name, len(levels), units, visible=True))
        return layers

    def describe(self) -> str:
        by_kind: dict[str, list[str]] = {}
        for position, kind in zip(self.table.columns, self.kinds, strict=True):
            kind = f"in {len(self.groups):,} one-hot groups" if kind == "one_hot" else kind
            label = self.table.name_column(position).removeprefix("column ")
            by_kind.setdefault("numeric" if position in self.features else kind, []).append(label)
        return ", ".join(
            f"{len(labels):,} {kind}"
            + f" ({', '.join(labels[:8])}{', ...' * (len(labels) > 8)})"
            * (set(self.kinds) != {"binary"})
            for kind, labels in by_kind.items()
        )


def _reason_to_drop(table: Table, index: int, seen: Survey) -> str | None:
    position = table.columns[index]
    if seen.values == set():
        return "is empty"
    if seen.values is not None and len(seen.values) <= 2:
        return None
    if table.names and _ID_NAME.search(table.names[position]):
        return "is named like an identifier"
    words = table.words.get(position, [])
    texts = sum(isinstance(word, str) for word in words)
    if texts > len(words) / 2 or (texts > _STRAY_WORDS and len(words) > MAX_CATEGORIES):
        is_varied = len(table) >= _MIN_ROWS_TO_JUDGE and len(words) > max(len(table) / 2, 5)
        if is_varied or len(words) > MAX_CATEGORIES:
            return f"has {len(words):,} different texts, like an identifier"
    elif not words and (
        seen.values is None or len(seen.values) == len(table) >= _MIN_ROWS_TO_JUDGE
    ):
        cells = column_cells(table.subset(slice(_ID_ROWS)), index)
        steps = np.diff(cells)
        if (cells % 1 == 0).all() and ((steps > 0) if index == 0 else (steps == 1)).all():
            return "counts upward, like an identifier"
        if (
            (cells % 1 == 0).all()
            and len(set(cells)) == len(cells)
            and position not in table.formats
        ):
            label = table.name_column(position)
            table.note(
                f"{label} has whole numbers that all differ. If it is an identifier, --drop it"
            )
    return None


def _guess_kind(table: Table, index: int, seen: Survey) -> Kind:
    words = table.words.get(table.columns[index], [])
    texts = [word for word in words if isinstance(word, str)]
    cells = column_cells(table, index) if texts else np.empty(0)
    if 0 < len(texts) < len(words):
        is_text = np.isin(cells, [i for i, word in enumerate(words) if isinstance(word, str)])
        rarer = str if is_text.sum() <= (~np.isnan(cells)).sum() / 2 else float
        raise UserError(
            f"{point_at(table, index, lambda value: isinstance(value, rarer))} is in a column of "
            f"{'numbers' if rarer is str else 'words'}. Correct it, leave the cell empty, or "
            f"name the column with {'--drop' if seen.values is None else '--categorical'}."
        )
    if len({text.casefold() for text in texts}) < len(texts):
        table.note(
            f"{table.name_column(table.columns[index])} has categories that differ only in letter "
            "case, and they are kept apart"
        )
    counts = np.bincount(cells[~np.isnan(cells)].astype(int))
    if (counts == 1).any() and counts.max() >= _MIN_ROWS_TO_JUDGE:
        lone = words[np.flatnonzero(counts == 1)[0]]
        label = table.name_column(table.columns[index])
        table.note(f"{label} has '{lone}' only once, as a category of its own")
    if seen.values is None:
        return "real"
    if len(seen.values) <= 2:
        return "binary"
    is_coded = all(isinstance(x, str) or x.is_integer() for x in seen.values)
    repeats = len(seen.values) <= min(MAX_GUESSED_LEVELS, max(len(table) / 2, 3))
    return "categorical" if texts or (is_coded and repeats) else "real"


def plan_columns(
    table: Table,
    categorical: Sequence[str | int] = (),
    real: Sequence[str | int] = (),
    keep_all: bool = False,
    pairwise: bool = False,
) -> Plan:
    """``keep_all`` is for columns that the user chose. A ``pairwise`` model has just one kind."""
    is_wide = len(table.columns) > len(table) and len(set(table.shape[1:3])) > 1  # no images
    if table.shape and (is_wide or len(table.columns) > _MAX_COLUMNS):
        flat = ",".join(map(str, range(2, len(table.shape) + 1)))
        raise UserError(f"{table.source}: {table.remedy_for_shape}, or --axis {flat} for images.")
    if table.shape:
        table.note(
            f"its shape is {table.shape}, and all axes but the first are the variables (--axis)"
        )
    if len(table.columns) > _MAX_COLUMNS:
        raise UserError(
            f"{table.source} has {len(table.columns):,} columns, and the limit is "
            f"{_MAX_COLUMNS:,}. Transpose it, or choose some."
        )
    declared: dict[int, Kind] = {table.find_column(key): "categorical" for key in categorical}
    declared |= {table.find_column(key): "real" for key in real}
    for position in sorted(table.declined.intersection(declared))[:1]:
        raise UserError(
            f"{table.source}: {table.name_column(position)} is left out by --columns or --drop, "
            "but named by --categorical or --real. Choose one."
        )
    table = table.with_columns(list(dict.fromkeys([*table.columns, *declared])))  # even an index
    found: list[tuple[Kind, int, int]] = []
    surveys = with_declared(table, survey(table))
    for index, (position, seen) in enumerate(zip(table.columns, surveys, strict=True)):
        kind, label = declared.get(position), table.name_column(position)
        if not kind and 0 < len(table.categories.get(position, ())) <= MAX_CATEGORIES:
            kind = "categorical" if len(seen.values or ()) != 2 else "binary"
        if not (kind or keep_all) and (reason := _reason_to_drop(table, index, seen)):
            table.note(f"{label} {reason}, so it is left out")
            continue
        if seen.values == set():
            raise UserError(f"{table.source}: {label} is empty, so it cannot be learned. Drop it.")
        kind = kind or _guess_kind(table, index, seen)
        has_text = position in table.words and position not in declared
        if seen.values is None and (kind != "real" or has_text):
            raise UserError(
                f"{table.source}: {label} has more than {MAX_CATEGORIES} categories. Drop it, or "
                "merge some."
            )
        if pairwise and kind == "real":
            raise UserError(
                f"{table.source}: {label} holds measurements, and a pairwise model needs "
                "categories. Drop it, use --binarize or --categorical, or use hidden units."
            )
        found.append((kind, int(position), max(len(seen.values or ()), 2)))
    if not found:
        raise UserError(f"{table.source} has no column to model. Check that it is the right file.")
    if pairwise and any(kind == "categorical" for kind, _, _ in found):
        found = [("categorical", position, levels) for _, position, levels in found]
    kinds, positions, levels = map(list, zip(*found, strict=True))
    nominal = {x for x, kind in declared.items() if kind == "categorical"}.union(table.categories)
    plan = Plan(
        table.with_columns(positions),
        kinds,
        levels,
        frozenset(nominal),
        any(x.has_gaps for x in surveys),
    )
    return plan.arranged(kinds, levels, range(len(kinds)))
