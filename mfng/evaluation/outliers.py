"""How unusual each row is, among the model's samples with the same gaps."""

from typing import Any

import numpy as np
import pandas as pd

from mfng.coding.columns import measure
from mfng.coding.rows import Rows, encode, log_within
from mfng.coding.values import to_frame
from mfng.component import Count, Natural, checked
from mfng.datasets.sources import as_dataset
from mfng.errors import UserError
from mfng.evaluation.likelihood import CHUNK_ROWS, Evaluator, Settings, log_base_measure
from mfng.model import Model, input_layers
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.tables.table import table_of

_SCORED_SAMPLES, _LEAST, _MOST = 100_000, 40, 2000  # in all, and for each pattern of gaps


class _Scorer:
    """Log-likelihoods, up to what only depends on the gaps."""

    def __init__(self, model: Model, rows: Rows, count: int) -> None:
        evaluator, self.rows = Evaluator(model, Settings()), rows
        self.weigh: Any = evaluator.enumeration(True, rows.missing)
        if not evaluator.is_exact("auto", self.weigh, count, "hidden"):
            bound = MeanFieldBound(evaluator.fast, True, rows.missing)
            self.weigh = lambda states: bound(states)[1]

    def __call__(self, codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        layers, parts = self.rows.layers, np.array_split(codes, len(codes) // CHUNK_ROWS + 1)
        states = (encode(layers, part) for part in parts)
        scores = np.hstack([self.weigh(x) + log_base_measure(layers, x) for x in states])
        return np.asarray(scores + log_within(layers, self.rows.columns, numbers))


@checked
def outliers(model: Model, data: Any, seed: Natural = 0, *, steps: Count = DEFAULT_STEPS) -> Any:
    """For each row, by how many deviations its log-likelihood falls short of the mean of the
    model's samples, when they have the same cells empty. So rows with different gaps compare.

    Returns a Series with the input's index if its columns have names, and an array otherwise.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset.
        seed: Decides the samples.
        steps: Sweeps for each.

    Example:
        >>> import mfng
        >>> model = mfng.BoltzmannMachine(3)
        >>> data = mfng.datasets.Array([[0, 0, 0], [1, 1, 1]] * 50)
        >>> lines = mfng.Trainer(data, model, updates=200).train()
        >>> (mfng.outliers(model, [[1, 1, 1], [1, 0, None]], steps=20) > 1).tolist()
        [False, True]
    """
    if input_layers(model):
        raise UserError("A conditional model has no outlier scores. Use its likelihoods.")
    rows = Rows(table_of(as_dataset(data)).with_blank_rows(), model)
    codes = rows.codes(slice(None))
    patterns, own = np.unique(np.isnan(codes), axis=0, return_inverse=True)
    count = int(np.clip(_SCORED_SAMPLES // len(patterns), _LEAST, _MOST))
    drawn = decode(model, draw_states(model, count, steps, seed))
    numbers = measure(rows.columns, drawn, seed, levels=True)
    score, usual = _Scorer(model, rows, len(rows) + count * len(patterns)), []
    together = max(CHUNK_ROWS // count, 1)
    for first in range(0, len(patterns), together):
        gaps = patterns[first : first + together, None]
        hidden = (np.vstack(list(np.where(gaps, np.nan, x))) for x in (drawn, numbers))
        scores = score(*hidden).reshape(-1, count)
        usual.append([scores.mean(axis=1), scores.std(axis=1)])
    mean, deviation = np.hstack(usual)[:, own.ravel()]
    # Samples that all score alike would make any difference infinite.
    found = (mean - score(codes, rows.numbers(slice(None), levels=True))) / deviation.clip(0.1)
    if rows.table.names or isinstance(data, pd.DataFrame):
        return pd.Series(found, to_frame(rows.table).index, name="outlier_score")
    return found
