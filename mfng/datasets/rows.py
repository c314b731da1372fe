"""A table read as states of a model's visible layers."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mfng.datasets.columns import Column, binary_pair, learn_columns, survey
from mfng.datasets.table import Table
from mfng.errors import UserError
from mfng.model import Arrays, Model

_MOMENT_CELLS = 50_000_000  # enough for a starting point; more only slows the start


def model_columns(model: Model) -> list[Column]:
    """Until a model has met data: 0/1, category numbers from 0, and real values."""
    if model._columns is not None:
        return [Column(**column) for column in model._columns]
    return [
        Column(layer.units._kind, [float(value) for value in range(count)])
        for layer in model._visible
        for count in layer.units._levels(layer.size) or [0] * layer.size
    ]


class Rows:
    """Checks every cell once, and then hands out states a batch at a time.

    With `learn`, a model that has met no data takes its coding from this table.
    """

    def __init__(self, table: Table, model: Model, learn: bool = False) -> None:
        self.table, self.layers, self.dtype = table, model._visible, model.dtype
        self.columns, width = model_columns(model), table.cells.shape[1]
        if width != len(self.columns):
            remedy = "Transpose it" if len(table) == len(self.columns) else "Change one to fit"
            raise UserError(
                f"{table.source} has {width} columns, but the model has {len(self.columns)} "
                f"visible units. {remedy}."
            )
        surveys = survey(table)
        if learn and model._columns is None:
            self.columns = learn_columns(surveys, self.columns)
        self.missing = any(seen.has_gaps for seen in surveys)
        pair = binary_pair(surveys, self.columns)
        self._binary = np.array([column.kind == "binary" for column in self.columns])
        self._is_signed = pair[0] == -1
        self._recoded = {}
        for index, (seen, column) in enumerate(zip(surveys, self.columns, strict=True)):
            allowed = pair if column.kind == "binary" else column.values
            if column.kind != "real" and (seen.values is None or not seen.values <= set(allowed)):
                self._refuse(index, allowed)
            if column.kind == "categorical" and allowed != list(range(len(allowed))):
                self._recoded[index] = allowed

    def __len__(self) -> int:
        return len(self.table)

    def _refuse(self, column: int, allowed: list[float]) -> None:
        listed = [f"{value:g}" for value in allowed]
        reason = f"is none of the categories {', '.join(listed)}. Correct it, or allow more."
        if self._binary[column]:
            reason = (
                f"is neither {' nor '.join(listed)}. For grey values, set binarize to threshold "
                "or sample; for measurements or categories, use other units."
            )
        for chunk in self.table.chunks():
            cells = self.table.take(chunk)[:, column].astype(float)
            for row in np.flatnonzero(~np.isin(cells, allowed) & ~np.isnan(cells))[:1]:
                where = self.table.name_cell(chunk.start + row, column)
                raise UserError(f"{where}: '{cells[row]:g}' {reason}")

    def codes(self, which: Any, seed: Any = 0) -> np.ndarray:
        """One column a unit: the number of its state, or its real value; NaN if it is missing."""
        table = self.table
        cells = table.take(which)
        if table.binarize == "threshold":
            cells = np.heaviside(cells - np.float32(table.white / 2), 0)
        elif table.binarize == "sample":
            noise = np.random.default_rng(seed).random(cells.shape, np.float32)
            cells = np.heaviside(cells - noise * table.white, 0)
        codes = cells.astype(self.dtype)
        if self._is_signed:
            codes[(codes == -1) & self._binary] = 0
        for index, values in self._recoded.items():
            states = np.searchsorted(values, cells[:, index])
            codes[:, index] = np.where(np.isnan(codes[:, index]), np.nan, states)
        return codes

    def states(self, which: Any, seed: Any = 0) -> Arrays:
        ends = np.cumsum([layer.size for layer in self.layers])
        parts = np.split(self.codes(which, seed), ends[:-1], axis=1)
        return {x.name: x.units._encode(part) for x, part in zip(self.layers, parts, strict=True)}

    def batches(self, size: int) -> Iterator[Arrays]:
        for start in range(0, len(self), size):
            yield self.states(slice(start, start + size), seed=start)

    @cached_property
    def moments(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Mean and variance of each visible layer's state, over its observed cells."""
        which = self.table.spread(max(1000, _MOMENT_CELLS // len(self.columns)))
        sums = {layer.name: np.zeros((3, layer.width)) for layer in self.layers}
        for part in np.array_split(which, len(which) // 2000 + 1):
            for name, states in self.states(part).items():
                observed = ~np.isnan(states)
                known = np.where(observed, states, 0).astype(float)
                sums[name] += [observed.sum(axis=0), known.sum(axis=0), (known**2).sum(axis=0)]
        moments = {}
        for name, (count, total, squares) in sums.items():
            mean = np.divide(total, count, out=np.full_like(total, 0.5), where=count > 0)
            second = np.divide(squares, count, out=np.full_like(total, 0.5), where=count > 0)
            variance = second - mean**2
            moments[name] = mean, np.where(variance > 1e-12 * second, variance, 0)  # not rounding
        return moments
