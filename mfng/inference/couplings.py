"""mfng.couplings."""

from pathlib import Path
from typing import Any

import pandas as pd

from mfng.coding.columns import model_columns
from mfng.coding.couplings import column_couplings
from mfng.component import checked
from mfng.model import Model
from mfng.storage.outputs import PICTURE_SUFFIXES, check_output
from mfng.storage.tables import TABLE_SUFFIXES, is_array, write_array, write_text


@checked
def couplings(model: Model, *, out: Path | None = None) -> Any:
    """How strongly a pairwise model ties each pair of columns.

    For binary columns this is their log odds ratio given all the others: J in 0/1 coding. With
    categories it is the Frobenius norm of the pair's block, in the zero-sum gauge. Returns a square
    DataFrame if the columns have names, and an array otherwise.

    Args:
        model: A `BoltzmannMachine` without hidden units, as `fit` makes with hidden=().
        out: Write a table, an array or a heat map, by this file's extension, and return nothing.

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": [1, 0] * 50, "sun": [0, 1] * 50})
        >>> model = mfng.BoltzmannMachine(2)
        >>> lines = mfng.Trainer(mfng.datasets.Array(frame), model, updates=50).train()
        >>> bool(mfng.couplings(model).loc["rain", "sun"] < 0)
        True
    """
    matrix, labels = column_couplings(model)
    if out is None:
        is_named = any(column.name for column in model_columns(model))
        return pd.DataFrame(matrix, labels, labels) if is_named else matrix
    check_output(out, TABLE_SUFFIXES + PICTURE_SUFFIXES, model)
    if out.suffix.lower() in PICTURE_SUFFIXES:
        from mfng.plots import heat_map, style  # matplotlib takes a second to import

        return style.save(heat_map.couplings(model), out)
    if is_array(out):
        return write_array(out, matrix)
    lines = [[x, *map("{:.6g}".format, row + 0)] for x, row in zip(labels, matrix, strict=True)]
    return write_text(out, [["", *labels], *lines])
