"""A table read as states of a model's visible layers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from mfng.coding.bins import STRAY
from mfng.coding.columns import (
    BINARY_PAIRS,
    Column,
    column_layers,
    is_measured,
    learn_columns,
    match_columns,
    model_columns,
)
from mfng.errors import UserError
from mfng.model import Arrays, Layer, Model, history, visible_layers
from mfng.tables.survey import Survey, blank_as_no, column_cells, point_at, survey, with_declared
from mfng.tables.table import Table, Value, spell
from mfng.tables.text.numbers import value_of
from mfng.units import one_hot_sizes
from mfng.units.groups import data_width, misfits, to_states

_MOMENT_CELLS = 50_000_000  # enough for a starting point; more only slows the start
_REMEDY = "Correct it, leave it empty, or train on data that has it."


def state_of(value: Value, values: list[Value]) -> int | None:
    """The state with this value, or else with the same word in another letter case."""
    if value in values:
        return values.index(value)
    if isinstance(value, str) and value.isdecimal() and any(isinstance(x, str) for x in values):
        return None  # a long code, which as a number may equal another

    def loosely(each: Value) -> Value:
        each = value_of(each) if isinstance(each, str) and each else each
        return each.casefold() if isinstance(each, str) else each

    alike = {values.index(other) for other in values if loosely(other) == loosely(value)}
    return alike.pop() if len(alike) == 1 else None


def _by_layer(layers: list[Layer], codes: np.ndarray) -> Iterator[tuple[Layer, np.ndarray]]:
    ends = np.cumsum([data_width(layer.units, layer.size) for layer in layers])
    return zip(layers, np.split(codes, ends[:-1], axis=1), strict=True)


def encode(layers: list[Layer], codes: np.ndarray) -> Arrays:
    return {layer.name: to_states(layer.units, part) for layer, part in _by_layer(layers, codes)}


def log_within(layers: list[Layer], columns: list[Column], codes: np.ndarray) -> np.ndarray:
    """The log-likelihood of rows, given their states. ``codes`` has numbers in place of bins."""
    total = np.zeros(len(codes))
    is_input = [x.given for x in layers for _ in range(data_width(x.units, x.size))]
    for column, cells, is_given in zip(columns, codes.T, is_input, strict=True):
        if column.bins and not is_given:
            total += column.bins.log_within(cells)
    for layer, part in _by_layer(layers, codes):
        if one_hot_sizes(layer.units) is not None:  # a misfit's cells count as tossed coins
            known = misfits(layer.units, part)
            total += np.where(known, math.log(STRAY) - known * math.log(2), -STRAY).sum(axis=1)
    return total


def breaks_a_group(layers: list[Layer], codes: np.ndarray) -> bool:
    return any(
        one_hot_sizes(layer.units) is not None and misfits(layer.units, part).any()
        for layer, part in _by_layer(layers, codes)
    )


def list_values(column: Column) -> list[str]:
    return list(dict.fromkeys(column.spellings or map(spell, column.values)))


def _warn_of_blanks(
    table: Table, surveys: list[Survey], columns: list[Column], learn: bool
) -> None:
    for position, seen, column in zip(table.columns, surveys, columns, strict=True):
        is_single = len(seen.values or ()) == 1 if learn else len(set(column.values)) == 1
        label = table.name_column(position)
        if is_single and seen.has_gaps and not table.binarize:
            table.note(
                f"{label} has one value and blanks, which count as unknown. If a blank means no, "
                f"train with --blank-is-no {column.name or position + 1}"
            )
        elif learn and seen.values == set():
            table.note(f"{label} is empty, so whatever the model says of it is arbitrary")


class Rows:
    """Checks every cell once, and then hands out states a batch at a time.

    With `learn`, a model that has met no data takes its coding from this table. With `ticks`, a
    blank means no in the columns where it did in training.
    """

    def __init__(self, table: Table, model: Model, learn: bool = False, ticks: bool = True) -> None:
        self.layers, self.dtype, self.columns = (
            visible_layers(model),
            model.dtype,
            model_columns(model),
        )
        table = match_columns(table, self.columns, history(model).coding is not None)
        for position, column in zip(table.columns, self.columns, strict=True):
            table = blank_as_no(table, position) if ticks and "" in column.values else table
        self.table = table
        surveys = survey(table)
        learn = learn and history(model).coding is None
        if learn:
            self.columns = learn_columns(table, with_declared(table, surveys), self.columns)
        if ticks:
            _warn_of_blanks(table, surveys, self.columns, learn)
        self.missing = self.has_gaps = any(seen.has_gaps for seen in surveys)
        self._owners = column_layers(model)
        self._signed = np.zeros(len(self.columns), bool)
        self._recoded: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.values_here = self._values_here(surveys)
        for index, values in enumerate(self.values_here):
            self._check(index, surveys[index], values)
            self._check_range(index, surveys[index])
        self._real = [i for i, column in enumerate(self.columns) if column.kind == "real"]
        self._bins = {i: column.bins for i, column in enumerate(self.columns) if column.bins}
        self._center, self._scale = np.array([(x.center, x.scale) for x in self.columns]).T
        if learn and table.standardize and self._real:
            mean, variance = self._moments(lambda part: {"": self.codes(part, dtype="float64")})[""]
            for index in self._real:
                column, (low, high) = self.columns[index], self._owners[index].units.value_range
                if (low, high) == (-math.inf, math.inf):
                    column.center = self._center[index] = float(mean[index])
                if low in (0, -math.inf) and high == math.inf and not column.whole:
                    column.scale = self._scale[index] = float(variance[index] ** 0.5 or 1)
        self._has_groups = any(one_hot_sizes(x.units) is not None for x in self.layers)
        if self._has_groups and not self.missing:  # a group that fits no category is unknown
            states = (x for chunk in table.chunks() for x in self.states(chunk).values())
            self.missing = any(np.isnan(x).any() for x in states)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def coding(self) -> list[dict[str, Any]]:
        """The columns, as a model keeps them."""
        return [asdict(column) for column in self.columns]

    def _values_here(self, surveys: list[Survey]) -> list[list[Value]]:
        """Each column's values here. A whole table may be in 0/1 for -1/1, or the reverse, but
        not single columns: a 0 among spins is not to be taken for "off"."""
        usual = [i for i, column in enumerate(self.columns) if column.values in BINARY_PAIRS]
        usual = [i for i in usual if self.columns[i].kind == "binary"]
        codings = [column.values for column in self.columns]
        if not all((surveys[i].values or set()) <= set(codings[i]) for i in usual):
            pair = BINARY_PAIRS[any(-1 in (surveys[i].values or ()) for i in usual)]
            for index in usual:
                codings[index] = pair
        return codings

    def _check(self, index: int, seen: Survey, values: list[Value]) -> None:
        column, words = self.columns[index], self.table.words.get(self.table.columns[index])
        if column.kind == "real" or column.bins:
            if any(isinstance(word, str) for word in words or ()):
                where = point_at(self.table, index, lambda value: isinstance(value, str))
                remedy = "leave it empty"
                if self._owners[index].given:
                    remedy = "give the input's layer Categorical units"
                raise UserError(f"{where} is not a number. Correct it, or {remedy}.")
            return
        if seen.values is None or any(state_of(x, values) is None for x in seen.values):
            where = point_at(self.table, index, lambda value: state_of(value, values) is None)
            listed = list_values(column) if values == column.values else list(map(spell, values))
            if column.kind == "binary" and len(listed) == 2:
                grey = "For grey values, set binarize to threshold or sample; for measurements"
                raise UserError(
                    f"{where} is neither {' nor '.join(listed)}. "
                    + (f"{grey} or categories, use other units." if not words else _REMEDY)
                )
            raise UserError(f"{where} is none of the categories {', '.join(listed)}. {_REMEDY}")
        if not words and values == BINARY_PAIRS[1]:
            self._signed[index] = True
        elif words or values != list(range(len(values))):
            stored = {words.index(x) if words else x: state_of(x, values) for x in seen.values}
            keys = sorted(stored)
            self._recoded[index] = np.array(keys), np.array([*map(stored.get, keys), np.nan])

    def _check_range(self, index: int, seen: Survey) -> None:
        column, layer = self.columns[index], self._owners[index]
        if layer.given and seen.has_gaps:
            row = np.isnan(column_cells(self.table, index)).argmax()
            raise UserError(
                f"{self.table.name_cell(int(row), index)} is empty, but it is an input of the "
                "model, which cannot be unknown. Give it a value."
            )
        low, high = layer.units.value_range
        if column.kind != "real" or not (column.whole or min(-low, high) < math.inf):
            return

        def is_wrong(value: Any) -> Any:
            code = (value - column.center) / column.scale
            return (code < low) | (code > high) | (column.whole & (code % 1 > 0))

        cells = column_cells(self.table, index) if seen.values is None else list(seen.values)
        if is_wrong(np.array(cells, float)).any():
            limit = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
            raise UserError(
                f"{point_at(self.table, index, is_wrong)} is not a {'whole ' * column.whole}number "
                f"{limit}, as {type(layer.units).__name__} units need. Correct it, or use others."
            )

    def codes(self, which: Any, seed: Any = 0, dtype: str | None = None) -> np.ndarray:
        """One column a unit: the number of its state, or its real value; NaN if it is missing."""
        table = self.table
        cells = table.take(which)
        if table.binarize:
            level: Any = np.float32(0.5)
            if table.binarize == "sample":
                level = np.random.default_rng(seed).random(cells.shape, np.float32)
            is_on = cells > level * table.white
            cells = np.where(np.isnan(cells), np.nan, is_on) if self.missing else is_on
        codes = cells.astype(dtype or self.dtype)
        if self._signed.any():
            codes[(codes == -1) & self._signed] = 0
        for index, (stored, states) in self._recoded.items():
            codes[:, index] = states[np.searchsorted(stored, cells[:, index])]  # NaN sorts last
        if real := self._real:
            codes[:, real] = (cells[:, real] - self._center[real]) / self._scale[real]
        for index, bins in self._bins.items():
            codes[:, index] = bins.states(cells[:, index].astype(float))
        return codes

    def numbers(self, which: Any, levels: bool = False) -> np.ndarray:
        """The codes for `measured` columns. With ``levels``, these too are given as numbers."""
        own = [i for i in self._bins if levels or is_measured(self.columns[i])]
        if not own:
            return self.codes(which)
        codes = self.codes(which, dtype="float64")
        codes[:, own] = self.table.take(which)[:, own]
        return codes

    def states(self, which: Any, seed: Any = 0) -> Arrays:
        return encode(self.layers, self.codes(which, seed))

    def typical(self, count: int) -> Arrays:
        """The states of up to so many rows, drawn by their weights."""
        weights, generator = self.table.row_weights, np.random.default_rng(0)
        if weights is None:
            return self.states(generator.permutation(len(self))[:count])
        return self.states(generator.choice(len(self), count, p=weights / weights.sum()))

    def batches(self, size: int) -> Iterator[Arrays]:
        for start in range(0, len(self), size):
            yield self.states(slice(start, start + size), seed=start)

    def mean(self, per_row: np.ndarray) -> float:
        return float(np.average(per_row, weights=self.table.row_weights))

    def log_jacobians(self) -> np.ndarray | float:
        """What turns the log-likelihood of each row's states into that of its own cells."""
        if (self._scale == 1).all() and not self._bins and not self._has_groups:
            return 0.0
        parts = (self.numbers(chunk, levels=True) for chunk in self.table.chunks())
        logs = np.log(self._scale) * [not layer.given for layer in self._owners]
        return np.hstack(
            [log_within(self.layers, self.columns, x) - ~np.isnan(x) @ logs for x in parts]
        )

    @cached_property
    def moments(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Mean and variance of each visible layer's state, over its observed cells."""
        return self._moments(self.states)

    def _moments(self, read: Callable[[Any], Arrays]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        which = self.table.spread(max(1000, _MOMENT_CELLS // len(self.columns)))
        weights, sums, origins = self.table.row_weights, dict[str, Any](), dict[str, Any]()
        for part in np.array_split(which, len(which) // 2000 + 1):
            share = np.ones(len(part)) if weights is None else weights[part]
            for name, states in read(part).items():
                observed = ~np.isnan(states)
                # From a value of each column, or a large mean would round its variance away.
                origin = origins.setdefault(
                    name, np.nan_to_num(np.fmax.reduce(states)).astype(float)
                )
                known = np.where(observed, states - origin, 0) if self.missing else states - origin
                count = share @ observed if self.missing else np.full(len(origin), share.sum())
                sums[name] = sums.get(name, 0) + np.array([count, share @ known, share @ known**2])
        moments = {}
        for name, (count, total, squares) in sums.items():
            mean = np.divide(total, count, out=np.full_like(total, 0.5), where=count > 0)
            second = np.divide(squares, count, out=np.full_like(total, 0.5), where=count > 0)
            variance = second - mean**2
            moments[name] = (
                origins[name] + mean,
                np.where(variance > 1e-12 * second, variance, 0),
            )  # not rounding
        return moments
