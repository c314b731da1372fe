"""mfng.probabilities."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mfng.coding.columns import (
    Column,
    column_layers,
    match_columns,
    measured,
    model_columns,
    state_columns,
)
from mfng.coding.held import find_unit
from mfng.coding.rows import Rows, encode
from mfng.coding.values import to_frame, to_series
from mfng.component import Count, Natural, checked
from mfng.datasets.sources import ColumnKey, as_dataset
from mfng.errors import UserError
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.graph.function import compute, constant
from mfng.graph.lock import exclusive
from mfng.inference.files import write_features
from mfng.model import Model, input_layers
from mfng.sampling.completion import DEFAULT_SWEEPS, Completer
from mfng.sampling.draw import CHUNK_ROWS
from mfng.storage.outputs import check_output
from mfng.storage.tables import TABLE_SUFFIXES
from mfng.tables.table import Table, table_of
from mfng.units import one_hot_sizes


def _with_empty(table: Table, columns: list[Column], wanted: list[int], target: int) -> Table:
    """With an empty column for the target, and for each wanted unit that the table lacks."""
    is_named = bool(table.names and any(x.name for x in columns))
    if is_named:
        absent = [
            x for x in wanted if columns[x].name and not table.has_column(columns[x].name or "")
        ]
    else:
        lacking = len(columns) - len(table.columns)
        absent = wanted if lacking == len(wanted) else [target] * (lacking == 1)
    cells = replace(table, rows=None).with_all_columns().take(slice(None)).astype(float)  # type: ignore[arg-type]
    table = replace(table, cells=cells)
    for column in sorted((columns[x] for x in absent), key=lambda x: x.position):
        place = table.cells.shape[1] if is_named else min(column.position, table.cells.shape[1])
        table = replace(
            table,
            cells=np.insert(table.cells, place, np.nan, axis=1),
            columns=np.union1d(table.columns + (table.columns >= place), [place]),
            names=table.names and [*table.names[:place], column.name or "", *table.names[place:]],
            words={index + (index >= place): words for index, words in table.words.items()},
        )
    place = match_columns(table, columns, is_learned=True).columns[target]
    table.cells[:, place] = np.nan
    return replace(table, words={i: x for i, x in table.words.items() if i != place})


@exclusive()
def _chances(model: Model, codes: np.ndarray, unit: int, steps: int, seed: int) -> np.ndarray:
    """Of each state of this unit: exact where the other free units can be enumerated."""
    layers, column = column_layers(model), model_columns(model)[unit]
    (layer, own), count = state_columns(model, unit), len(column.values)
    is_grouped = one_hot_sizes(layer.units) is not None

    def states(part: np.ndarray, value: float) -> dict[str, np.ndarray]:
        return encode(
            list(dict.fromkeys(layers)), np.where(np.arange(len(layers)) == unit, value, part)
        )

    evaluator, parts = (
        Evaluator(model, Settings()),
        np.array_split(codes, len(codes) // CHUNK_ROWS + 1),
    )
    has_gaps = any(np.isnan(x).any() for part in parts for x in states(part, 0).values())
    weigh = evaluator.enumeration(True, has_gaps)
    if not is_grouped and evaluator.is_exact("auto", weigh, len(codes) * count, "hidden"):
        weights = [[weigh(states(part, value)) for value in range(count)] for part in parts]
        levels = layer.units.encode_values(
            np.tile(np.arange(count, dtype=float), (layer.size, 1)).T
        )
        measure = compute({"": layer.units.log_base_measure(constant(levels, "float64"))})[""]
        return softmax(np.hstack(weights).T + measure[:, own].sum(axis=1), axis=1)
    complete = Completer(model, steps)
    means = np.vstack([complete.means(states(x, np.nan), seed)[layer.name][:, own] for x in parts])
    if column.kind == "binary":
        share_on = np.interp(means, layer.units.state_range, (0, 1))
        return np.hstack([1 - share_on, share_on])
    if means.shape[1] < count:
        raise UserError(f"{type(layer.units).__name__} units need impute with draws here.")
    return means[:, :count] / means.sum(axis=1, keepdims=True, dtype=float)


@checked
def probabilities(
    model: Model,
    data: Any,
    column: ColumnKey,
    *,
    steps: Count = DEFAULT_SWEEPS,
    seed: Natural = 0,
    out: Path | None = None,
) -> Any:
    """The probability of each category of one column, given the rest of each row: a classifier.

    Returns a DataFrame with the input's index and a column for each category, or an array if the
    data's columns have no names.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset. It may have gaps.
        column: A binary or categorical one, by name or by number from 1. The data may lack it,
            and whatever it holds there is ignored.
        steps: Sweeps for each row, where the answer cannot be exact.
        seed: Decides their draws.
        out: Write this file and return nothing.

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": ["yes", "no"] * 50, "sky": ["grey", "blue"] * 50})
        >>> model = mfng.BoltzmannMachine(2)
        >>> lines = mfng.Trainer(mfng.datasets.Array(frame), model, updates=200).train()
        >>> chances = mfng.probabilities(model, pd.DataFrame({"rain": ["no"]}), "sky")
        >>> chances.idxmax(axis=1).tolist()
        ['blue']
    """
    dataset, columns, unit = as_dataset(data), model_columns(model), find_unit(model, column)
    if measured(columns)[unit].kind == "real" or column_layers(model)[unit].given:
        raise UserError(
            f"Column {column!r} is an input or a number, not a category. For numbers, use impute."
        )
    if out:
        check_output(out, TABLE_SUFFIXES, model, dataset)
    table = table_of(dataset).with_blank_rows()
    outputs = [index for index, layer in enumerate(column_layers(model)) if not layer.given]
    rows = Rows(
        _with_empty(table, columns, outputs if input_layers(model) else [unit], unit), model
    )
    chances = _chances(model, rows.codes(slice(None)), unit, steps, seed)
    names = to_series(columns[unit], np.arange(chances.shape[1])).tolist()
    frame = (
        pd.DataFrame(chances.T, names).groupby(level=0, sort=False).sum().T
    )  # spare states repeat
    if out:
        used = table.with_columns(rows.table.columns[rows.table.columns < table.cells.shape[1]])
        return write_features(out, used, frame.to_numpy(), list(map(str, frame)))
    if table.names or isinstance(data, pd.DataFrame):
        return frame.set_axis(to_frame(table).index)
    return frame.to_numpy()
