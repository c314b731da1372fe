"""mfng.transform."""

from pathlib import Path
from typing import Any

import pandas as pd

from mfng.coding.features import feature_names, features, hidden_layer
from mfng.coding.rows import Rows
from mfng.coding.values import to_frame
from mfng.component import checked
from mfng.datasets.sources import as_dataset
from mfng.inference.files import write_features
from mfng.model import Model
from mfng.storage.outputs import check_output
from mfng.storage.tables import TABLE_SUFFIXES
from mfng.tables.table import table_of


@checked
def transform(model: Model, data: Any, *, layer: str | None = None, out: Path | None = None) -> Any:
    """Each row's features: the mean-field activations of a hidden layer.

    Returns a DataFrame, with the input's index, if its columns have names, and an array otherwise.

    Args:
        model: It is left as it is.
        data: A path, an array, a sparse matrix, a DataFrame or a dataset. It may have gaps.
        layer: The layer's name. By default, the last.
        out: Write this file and return nothing. Columns of a text file that the model does not
            use, such as identifiers, come first.

    Example:
        >>> import mfng, numpy as np
        >>> mfng.transform(mfng.DBM([4, 2]), np.eye(4)).shape
        (4, 2)
    """
    hidden, dataset = hidden_layer(model, layer), as_dataset(data)
    if out:
        check_output(out, TABLE_SUFFIXES, model, dataset)
    rows = Rows(table_of(dataset).with_blank_rows(), model)
    values, names = features(model, rows, hidden), feature_names(hidden)
    if out:
        return write_features(out, rows.table, values, names)
    if rows.table.names or isinstance(data, pd.DataFrame):
        return pd.DataFrame(values, to_frame(rows.table).index, names)
    return values
