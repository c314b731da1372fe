"""mfng.impute."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfng.coding.columns import Column, is_measured, measure, state_columns
from mfng.coding.rows import Rows, state_of
from mfng.coding.values import columns_as_read, to_frame, to_series
from mfng.component import Count, Natural, arguments_of, checked
from mfng.datasets.sources import Array, File, as_dataset
from mfng.energy.checks import check_model
from mfng.errors import UserError
from mfng.formats import DATASETS
from mfng.inference.files import Fill, filled_array, refuse_words_in_array, write_filled
from mfng.model import Model
from mfng.progress import log
from mfng.sampling.completion import DEFAULT_SWEEPS, Completer
from mfng.sampling.draw import CHUNK_ROWS, decode, draw_states
from mfng.storage.outputs import check_output
from mfng.storage.tables import TABLE_SUFFIXES
from mfng.tables.frames import declared_values
from mfng.tables.table import table_of


def _best_guesses(complete: Completer, rows: Rows, seed: int, part: slice) -> np.ndarray:
    """The likeliest category, or the mean of a number."""
    model, codes, states = complete.model, rows.numbers(part), rows.states(part)
    gappy = np.flatnonzero(np.isnan(codes).any(axis=1))
    for first in range(0, len(gappy), CHUNK_ROWS):
        some = gappy[first : first + CHUNK_ROWS]
        means = complete.means({name: x[some] for name, x in states.items()}, seed)
        guesses = decode(model, means).astype(codes.dtype)
        for index, column in enumerate(rows.columns):
            if column.bins:
                layer, own = state_columns(model, index)
                guess = column.bins.best_guess(means[layer.name][:, own])
                guesses[:, index] = guess if is_measured(column) else column.bins.states(guess)
        codes[some] = guesses
    return codes


def _fills(model: Model, rows: Rows, draws: int | None, seed: int, steps: int) -> list[Fill]:
    if not rows.has_gaps:
        log.warning("%s has no empty cell in the model's columns.", rows.table.source)
        return [rows.numbers] * (draws or 1)
    check_model(model)
    if draws is None:
        return [functools.partial(_best_guesses, Completer(model, steps), rows, seed)]
    codes = np.tile(rows.numbers(slice(None)), (draws, 1, 1))
    gappy = np.flatnonzero(np.isnan(codes[0]).any(axis=1))
    drawn = decode(model, draw_states(model, draws, steps, seed, rows.states(gappy)))
    drawn = measure(rows.columns, drawn, seed)
    codes[:, gappy] = drawn.reshape(len(gappy), draws, codes.shape[2]).swapaxes(0, 1)
    return [copy.__getitem__ for copy in codes]


def _filled_column(series: pd.Series, column: Column, known: np.ndarray, codes: np.ndarray) -> Any:
    """``known`` holds the codes of the series, and ``codes`` those with the gaps filled."""
    empty, cells = np.isnan(known), series.to_numpy(object, copy=True)
    guesses, own = to_series(column, codes[empty]), dict(zip(known, cells, strict=True))
    dtype = guesses.dtype if empty.all() or column.frame_type is None else series.dtype
    if isinstance(series.dtype, pd.CategoricalDtype):
        declared = declared_values(series.cat.categories)
        states = (state_of(value, column.values) for value in declared)
        own = dict(zip(states, series.cat.categories, strict=True)) | own
    # A value that the column holds elsewhere is filled in as it stands there.
    cells[empty] = [own.get(x, guess) for x, guess in zip(codes[empty], guesses, strict=True)]
    if isinstance(series.dtype, pd.CategoricalDtype):
        dtype = series.cat.add_categories(
            [x for x in pd.unique(cells) if x not in series.cat.categories]
        ).dtype
    return pd.Series(cells, series.index).astype(dtype)


def _filled_frame(rows: Rows, fill: Fill) -> pd.DataFrame:
    table, frame = rows.table, to_frame(rows.table)
    known, codes = rows.numbers(slice(None)), fill(slice(None))
    for unit, (position, column) in enumerate(
        zip(table.columns, columns_as_read(rows), strict=True)
    ):
        if np.isnan(known[:, unit]).any():
            filled = _filled_column(frame.iloc[:, position], column, known[:, unit], codes[:, unit])
            frame.isetitem(position, filled)
    return frame if table.frame is not None else frame.drop(columns="", errors="ignore")


@checked
def impute(
    model: Model,
    data: Any,
    draws: Count | None = None,
    seed: Natural = 0,
    *,
    steps: Count = DEFAULT_SWEEPS,
    out: Path | None = None,
) -> Any:
    """Fill each empty cell of the model's columns, given the rest of its row.

    Returns a copy in which all other cells are as they were: a DataFrame, with the input's index
    and types, if its columns have names, and an array otherwise.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset.
        draws: Return a list of this many copies, each filled with a sample. By default there is
            one, filled with best guesses: the likeliest category, or the mean of a number, which
            for a model from `fit` has the column's precision.
        seed: Decides all draws.
        steps: Sweeps for each row.
        out: Write this file and return nothing. Draws go one below the other, after a column
            `draw`.

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": ["yes", "no"] * 50, "sky": ["grey", "blue"] * 50})
        >>> model = mfng.BoltzmannMachine(2)
        >>> lines = mfng.Trainer(mfng.datasets.Array(frame), model, updates=200).train()
        >>> mfng.impute(model, pd.DataFrame({"rain": ["no"], "sky": [None]})).sky.tolist()
        ['blue']
    """
    dataset = as_dataset(data)
    if type(dataset) in DATASETS.values():
        raise UserError(
            f"impute fills the empty cells of tables, and {arguments_of(dataset)['path']} is "
            "none. Use sample, with given values."
        )
    rows = Rows(table_of(dataset).with_blank_rows(), model)
    is_transposed = isinstance(dataset, Array | File) and dataset.transpose
    if out:
        check_output(out, TABLE_SUFFIXES, model, dataset)
        refuse_words_in_array(out, rows.columns)
        fills = _fills(model, rows, draws, seed, steps)
        return write_filled(out, rows, fills, is_transposed, numbered=draws is not None)
    table, copies = rows.table, []
    for fill in _fills(model, rows, draws, seed, steps):
        if table.names or isinstance(data, pd.DataFrame):
            filled = _filled_frame(rows, fill)
        elif table.words or table.frame is not None:
            filled = _filled_frame(rows, fill).to_numpy()
        else:
            filled = filled_array(rows, fill)
        copies.append(filled.T if is_transposed else filled)
    return copies if draws else copies[0]
