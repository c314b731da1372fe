"""mfng.couplings and mfng.coupling_errors."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfng.coding.columns import model_columns
from mfng.coding.couplings import column_couplings, in_file_order
from mfng.coding.rows import Rows
from mfng.component import Count, Natural, checked
from mfng.datasets.sources import as_dataset
from mfng.evaluation.fisher import standard_errors
from mfng.model import Model
from mfng.storage.outputs import PICTURE_SUFFIXES, check_output
from mfng.storage.tables import TABLE_SUFFIXES, is_array, write_array, write_text
from mfng.tables.table import table_of


def _answer(model: Model, matrix: np.ndarray, labels: list[str], out: Path | None) -> Any:
    if out is None:
        is_named = any(column.name for column in model_columns(model))
        return pd.DataFrame(matrix, labels, labels) if is_named else matrix
    if is_array(out):
        return write_array(out, matrix)
    cells = [["" if np.isnan(x) else f"{x + 0:.6g}" for x in row] for row in matrix]
    return write_text(
        out, [["", *labels], *([x, *row] for x, row in zip(labels, cells, strict=True))]
    )


@checked
def couplings(
    model: Model, *, spins: bool = False, fields: bool = False, out: Path | None = None
) -> Any:
    """How strongly a pairwise model ties each pair of columns.

    For binary columns this is their log odds ratio given all the others: J in 0/1 coding. With
    categories it is the Frobenius norm of the pair's block, in the zero-sum gauge. Real columns
    that were standardised count in standard units. Returns a square DataFrame if the columns have
    names, and an array otherwise.

    Args:
        model: Any with a pairwise energy and no hidden units, as `fit` makes with hidden=().
        spins: Code binary columns as -1 and 1, which makes their couplings four times smaller.
        fields: Put each column's field h on the diagonal, so that log p is the sum of J x x over
            the pairs and of h x, but for a constant.
        out: Write a table, an array or a heat map, by this file's extension, and return nothing.

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": [1, 0] * 50, "sun": [0, 1] * 50})
        >>> model = mfng.BoltzmannMachine(2)
        >>> lines = mfng.Trainer(mfng.datasets.Array(frame), model, updates=50).train()
        >>> bool(mfng.couplings(model).loc["rain", "sun"] < 0)
        True
    """
    if out:
        check_output(out, TABLE_SUFFIXES + PICTURE_SUFFIXES, model)
    matrix, labels = column_couplings(model, spins, fields)
    if out and out.suffix.lower() in PICTURE_SUFFIXES:
        from mfng.plots import heat_map, style  # matplotlib takes a second to import

        return style.save(heat_map.draw_couplings(model, matrix, labels, spins), out)
    return _answer(model, matrix, labels, out)


@checked
def coupling_errors(
    model: Model,
    data: Any,
    *,
    spins: bool = False,
    samples: Count | None = None,
    seed: Natural = 0,
    out: Path | None = None,
) -> Any:
    """The standard errors of `couplings`, with those of the fields on the diagonal.

    They hold for the maximum of the likelihood, so a model that penalties or short training left
    more than one standard error from it is refused. A pair with fewer than 5 rows in one of its
    four states gets NaN.

    Args:
        model: A pairwise model of binary columns.
        data: The complete rows that it was trained on, in any form.
        spins: For binary columns coded as -1 and 1.
        samples: How many the Fisher information is taken over: by default 50 a coupling, 10 a row
            and 50,000, at the least.
        seed: Decides all draws.
        out: Write a table or an array, and return nothing.

    Example:
        >>> import mfng
        >>> even = [[0, 0], [0, 1], [1, 0], [1, 1]] * 100
        >>> errors = mfng.coupling_errors(mfng.BoltzmannMachine(2), even, samples=5000)
        >>> round(float(errors[0, 1]), 1)  # the root of 4 / 100, as for any log odds ratio
        0.2
    """
    dataset = as_dataset(data)
    if out:
        check_output(out, TABLE_SUFFIXES, model, dataset)
    errors = standard_errors(model, Rows(table_of(dataset), model), spins, samples, seed)
    return _answer(model, *in_file_order(model, errors), out)
