"""A few columns held at values, as one row whose other cells are missing."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mfng.coding.columns import Column, column_labels, model_columns
from mfng.coding.rows import Rows, breaks_a_group, list_values
from mfng.errors import UserError
from mfng.model import Model
from mfng.progress import log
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


def read_held(model: Model, assignments: Iterable[tuple[Any, Any]]) -> Rows:
    columns, source = model_columns(model), "The given values"
    labels = _labels(columns)
    texts = np.full((1, len(labels)), "", object)
    for key, value in assignments:
        position = columns[find_unit(model, key)].position
        if texts[0, position] or str(value).strip() in MISSING:
            raise UserError(f"Give column '{labels[position]}' one value.")
        texts[0, position] = str(value)
    table = from_texts(texts, source, names=labels)
    rows = Rows(table.with_columns([x.position for x in columns]), model, ticks=False)
    for column, value in zip(columns, rows.numbers([0], levels=True)[0], strict=True):
        label = labels[column.position]
        if column.bins and column.bins.are_levels and value == value and value not in column.values:
            raise UserError(
                f"{source}: {value:g} is none of the levels {', '.join(list_values(column))} of "
                f"column '{label}'. Give one of them, or a range."
            )
        if column.bins and (value < column.bins.low[0] or value > column.bins.high[-1]):
            log.warning("%s=%g is beyond the training data, and acts as its extreme.", label, value)
    if breaks_a_group(rows.layers, rows.numbers([0])):
        raise UserError(f"{source} break the rule of a one-hot group. Turn one of its columns on.")
    return rows
