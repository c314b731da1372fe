"""A few columns held at values, as one row whose other cells are missing."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mfng.coding.columns import Column, column_labels, model_columns
from mfng.coding.rows import Rows
from mfng.errors import UserError
from mfng.model import Arrays, Model
from mfng.tables.frames import from_texts
from mfng.tables.table import Table
from mfng.tables.text.numbers import MISSING


def _labels(columns: list[Column]) -> list[str]:
    labels = [""] * columns[0].file_width
    for column, label in zip(columns, column_labels(columns), strict=True):
        labels[column.position] = label
    return labels


def find_unit(model: Model, key: Any) -> int:
    """A column goes by name, or by its number in the training file."""
    labels = _labels(columns := model_columns(model))
    position = Table(np.zeros((1, len(labels))), "The model", names=labels).find_column(key)
    if not labels[position]:
        raise UserError(f"The model does not use column {key}. Give another.")
    return [column.position for column in columns].index(position)


def read_held(model: Model, assignments: Iterable[tuple[Any, Any]]) -> Arrays:
    columns, source = model_columns(model), "The given values"
    labels = _labels(columns)
    texts = np.full((1, len(labels)), "", object)
    for key, value in assignments:
        position = columns[find_unit(model, key)].position
        if texts[0, position] or str(value).strip() in MISSING:
            raise UserError(f"Give column '{labels[position]}' one value.")
        texts[0, position] = str(value)
    table = from_texts(texts, source, names=labels)
    return Rows(table.with_columns([x.position for x in columns]), model, ticks=False).states(
        slice(None)
    )
