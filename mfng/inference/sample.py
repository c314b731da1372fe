"""mfng.sample."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic

from mfng.coding.columns import Column, measure, measured, model_columns, state_columns
from mfng.coding.held import find_unit, read_held
from mfng.coding.ranges import Range, read_range
from mfng.coding.rows import Rows
from mfng.coding.values import to_frame, to_table
from mfng.component import Count, Natural, Positive, checked
from mfng.datasets.sources import as_dataset
from mfng.energy.checks import check_model
from mfng.errors import UserError
from mfng.formats import SAMPLE_WRITERS
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.inference.files import refuse_words_in_array, write_samples
from mfng.model import Model, history
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.storage.outputs import PICTURE_SUFFIXES, check_output
from mfng.storage.tables import TABLE_SUFFIXES
from mfng.tables.table import table_of

MAX_PICTURED = 2500
_OUT_OF_RANGE = 30.0  # nats; more would only make annealing harder
_LEAST_SHARE = 0.002  # of the draws that must be in the ranges


class _Tilted(Model):
    """Another model's energy, divided by a temperature, and raised outside of some ranges."""

    def __init__(self, model: Model, temperature: float, ranges: dict[int, Range]) -> None:
        super().__init__(model.layers, model.dtype)
        self.params, self.offsets = model.params, model.offsets
        history(self).starts = history(model).starts
        self.inner, self.temperature, self.costs = model, temperature, dict[str, np.ndarray]()
        for index, wanted in ranges.items():
            layer, own = state_columns(model, index)
            if own.stop - own.start > 1 and not layer.given:
                costs = self.costs.setdefault(layer.name, np.zeros(layer.width))
                costs[own] = _OUT_OF_RANGE * ~wanted.reached()

    def energy(self, state: Tree) -> Tensor:
        energy = self.inner.energy(state) / constant(self.temperature, self.dtype)
        for name, costs in self.costs.items():
            energy += (state[name] * constant(costs, self.dtype)).sum(axis=1)
        return energy


def _read_given(model: Model, given: Any) -> tuple[Rows | None, dict[int, Range], Any]:
    """The rows to hold, the ranges by column, and the index of the rows."""
    given = given.dropna().to_dict() if isinstance(given, pd.Series) else given
    if given is None or isinstance(given, Mapping):
        columns, ranges, values = model_columns(model), {}, []
        units = [find_unit(model, key) for key in given or {}]
        for unit, (key, value) in zip(units, (given or {}).items(), strict=True):
            if units.count(unit) == 1 and (found := read_range(columns[unit], value)):
                ranges[unit] = found
            else:
                values.append((key, value))
        return read_held(model, values) if values else None, ranges, None
    if isinstance(given, pd.DataFrame) and all(isinstance(name, str) for name in given):
        present = {name.strip().casefold() for name in given}
        names = [x.name for x in model_columns(model) if x.name]
        given = given.assign(**{x: np.nan for x in names if x.casefold() not in present})
    table = table_of(as_dataset(given)).with_blank_rows()
    return Rows(table, model, ticks=False), {}, to_frame(table).index


def _within(
    draw: Callable[[int, int], np.ndarray], columns: list[Column], ranges: dict[int, Range],
    count: int, seed: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Codes, plain and `measured`, of so many samples in the ranges. Others are drawn again."""
    kept, tried, found, size = list[tuple[np.ndarray, ...]](), 0, 0, count
    while size > 0:
        codes = draw(size, seed + tried)
        numbers = measure(columns, codes, seed + tried)
        if not ranges:
            return codes, numbers
        is_in = np.all([x.holds(numbers[:, unit]) for unit, x in ranges.items()], axis=0)
        kept.append((codes[is_in], numbers[is_in]))
        tried, found = tried + size, found + int(is_in.sum())
        if found < count and (found + 3) / tried < _LEAST_SHARE:
            raise UserError(
                f"Only {found} of {tried:,} samples had {' and '.join(map(str, ranges.values()))}. "
                "Widen the range, or give a value."
            )
        size = math.ceil(min(1.2 * (count - found) * tried / max(found, 1), 10 * tried))
    plain, numbers = (np.vstack(parts)[:count] for parts in zip(*kept, strict=True))
    return plain, numbers


@checked
def sample(
    model: Model,
    n: Annotated[Count, pydantic.Field(le=10**7)],
    given: Any = None,
    temperature: Positive = 1,
    thin: Count | None = None,
    seed: Natural = 0,
    *,
    steps: Count = DEFAULT_STEPS,
    out: Path | None = None,
) -> Any:
    """Draw rows from a model, in the columns, values and types of its training data.

    Returns a DataFrame if those columns had names, and an array otherwise.

    Args:
        model: It is left as it is.
        n: How many.
        given: Cells to hold: {column: value}, with columns by name or by number from 1. A value
            may be a range, such as ">60" or ">=18,<65". Or rows with gaps, in any form of data;
            each is completed n times, under its own index.
        temperature: Sample from exp(-E / temperature), over all units.
        thin: Take many samples from each chain, this many sweeps apart. It is faster, but they
            are no longer independent. By default each sample has a chain of its own.
        seed: Decides all draws.
        steps: Sweeps before a chain's first sample.
        out: Write a table, an array, a picture or FASTA, by this file's extension, and return
            nothing.

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": ["yes", "no"] * 50, "sky": ["grey", "blue"] * 50})
        >>> model = mfng.BoltzmannMachine(2)
        >>> lines = mfng.Trainer(mfng.datasets.Array(frame), model, updates=200).train()
        >>> mfng.sample(model, 50, given={"rain": "yes"}, steps=10).sky.mode()[0]
        'grey'
    """
    given = as_dataset(given) if isinstance(given, str | Path) else given
    columns, is_picture = model_columns(model), out and out.suffix.lower() in PICTURE_SUFFIXES
    if out:
        check_output(out, (*TABLE_SUFFIXES, *PICTURE_SUFFIXES, *SAMPLE_WRITERS), model, given)
        refuse_words_in_array(out, columns)
    special = out and SAMPLE_WRITERS.get(out.suffix.lower())
    write = special and special(out, model)
    if is_picture and n > MAX_PICTURED:
        raise UserError(
            f"A picture holds at most {MAX_PICTURED} samples. Lower -n, or write a table."
        )
    held, ranges, index = _read_given(model, given)
    check_model(model)
    source = _Tilted(model, temperature, ranges) if ranges or temperature != 1 else model

    def draw(count: int, seed: int) -> np.ndarray:
        states = held.states(slice(None)) if held else None
        return decode(model, draw_states(source, count, steps, seed, states, thin))

    codes, numbers = _within(draw, columns, ranges, n, seed)
    if held:  # its own numbers, not others of their bins
        known = held.numbers(slice(None)).repeat(n, axis=0)
        numbers = np.where(np.isnan(known), numbers, known)
    if out is None:
        table = to_table(measured(columns), numbers)
        is_indexed = index is not None and isinstance(table, pd.DataFrame)
        return table.set_axis(index.repeat(n)) if is_indexed else table
    if write:
        return write(codes)
    if not is_picture:
        return write_samples(out, measured(columns), numbers)
    from mfng.plots import pictures, style  # matplotlib takes a second to import

    return style.save(pictures.rows_figure(model, codes, "Samples"), out)
