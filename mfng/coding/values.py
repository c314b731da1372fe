"""Codes back to the data's own values and types."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mfng.coding.columns import Column, column_labels, file_order, frame_type, measured, respell
from mfng.coding.rows import Rows
from mfng.tables.frames import declared_values
from mfng.tables.table import Table, spell

_BOOLS = {"False": False, "True": True}


def to_values(column: Column, codes: np.ndarray) -> np.ndarray:
    """Numbers, or objects if the column holds words."""
    if column.kind == "real":
        return column.center + column.scale * codes.astype(float)
    return np.array(column.values, object if column.has_words else float)[codes.astype(int)]


def to_series(column: Column, codes: np.ndarray) -> pd.Series:
    """In the type that the column had in its DataFrame, or else as pandas would read its text."""
    kind = column.frame_type or {}
    if column.kind == "real":
        numbers = pd.Series(to_values(column, codes))
        is_whole = column.whole and ((numbers % 1 == 0) & (numbers.abs() < 2**63)).all()
        return _as_type(numbers.astype("int64") if is_whole else numbers, kind.get("dtype"))
    texts = column.spellings or [spell(value) for value in column.values]
    options: list[Any] = list(column.values)
    if "categories" in kind:
        declared = dict(zip(declared_values(kind["categories"]), kind["categories"], strict=False))
        options = [declared.get(x, text) for x, text in zip(options, texts, strict=True)]
        dtype = pd.CategoricalDtype(
            list(dict.fromkeys(kind["categories"] + options)), kind["ordered"]
        )
        return pd.Series(options, dtype=dtype).take(codes.astype(int)).reset_index(drop=True)
    if kind.get("holds") == "boolean" or (not kind and set(texts) <= _BOOLS.keys()):
        options = list(map(bool, options))
    elif kind.get("holds") == "string" or any(text.isalpha() for text in texts):
        options = texts
    elif not column.has_words and all(x % 1 == 0 for x in options):
        options = list(map(int, options))
    series = _as_type(pd.Series(options), kind.get("dtype"))
    return series.take(codes.astype(int)).reset_index(drop=True)


def _as_type(series: pd.Series, name: str | None) -> pd.Series:
    """A type that cannot hold the values gives way."""
    if name and series.dtype.kind == "f" and pd.api.types.is_integer_dtype(name):
        limits = np.iinfo(name.lower().removesuffix("[pyarrow]"))
        series = series.round().clip(limits.min, limits.max)
    with contextlib.suppress(TypeError, ValueError):
        return series.astype(name or series.dtype)
    return series


def to_table(columns: list[Column], codes: np.ndarray) -> Any:
    """In the order of the training data: a DataFrame if that had names, and an array otherwise."""
    order = file_order(columns)
    is_named = any(column.name for column in columns)
    if not is_named and not any(column.has_words or column.spellings for column in columns):
        table = codes[:, order].astype(float) if (np.diff(order) < 0).any() else codes.astype(float)
        for place, column in enumerate(columns[unit] for unit in order):
            if column.kind == "real" or column.values != list(range(len(column.values))):
                table[:, place] = to_values(column, table[:, place])
        return table
    labels = [
        (x.frame_type or {}).get("label", y)
        for x, y in zip(columns, column_labels(columns), strict=True)
    ]
    frame = pd.DataFrame({labels[x]: to_series(columns[x], codes[:, x]) for x in order})
    return frame if is_named else frame.to_numpy()


def to_frame(table: Table) -> pd.DataFrame:
    """The rows in use, with all of the source's columns."""
    if table.frame is not None:
        return table.frame.iloc[table.rows].copy()
    frame = pd.DataFrame(table.with_all_columns().take(slice(None)), dtype=float)
    for column in frame:
        spelled = table.spellings.get(column, {})
        if column in table.words:
            frame[column] = frame[column].map(dict(enumerate(table.words[column])))
        elif any(text.isalpha() for text in spelled.values()):
            frame[column] = frame[column].map({x: _BOOLS.get(y, y) for x, y in spelled.items()})
        elif (frame[column] % 1 == 0).all():
            frame[column] = frame[column].astype("int64")
    if table.names and not table.names[0] and 0 not in table.columns:
        frame.index = pd.Index(frame[0], name=None).rename(None)
    return frame.set_axis(table.names or frame.columns, axis=1)


def columns_as_read(rows: Rows) -> list[Column]:
    """The model's columns, coded and spelled as this table has them, and `measured`."""
    columns = []
    for column, values, position in zip(
        rows.columns, rows.values_here, rows.table.columns, strict=True
    ):
        if rows.table.binarize:
            values = [0.0, float(rows.table.white)]
        own = rows.table.spellings.get(position, {})
        learned = column.spellings if values == column.values else []
        spellings, kind = respell(values, own) or learned, frame_type(rows.table, position)
        columns.append(replace(column, values=values, spellings=spellings, frame_type=kind))
    return measured(columns)
