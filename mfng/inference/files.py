"""A model's answers, written in the user's own columns, order and spellings."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mfng.coding.columns import Column, column_labels, file_order
from mfng.coding.rows import Rows
from mfng.coding.values import columns_as_read, to_values
from mfng.errors import UserError
from mfng.storage.tables import is_array, usual_separator, write_array, write_numbers, write_text
from mfng.tables.frames import as_texts
from mfng.tables.table import Table, spell

_BLOCK_ROWS = 2000

Fill = Callable[[slice], np.ndarray]  # the codes of some rows, with none missing


def _to_text(column: Column, codes: np.ndarray, decimal: str = ".") -> list[str]:
    if column.kind == "real" and column.bins:  # already at the column's precision
        return [repr(x).removesuffix(".0").replace(".", decimal) for x in codes.tolist()]
    if column.kind == "real":
        places = 5 - math.floor(math.log10(column.scale))
        return [spell(x).replace(".", decimal) for x in to_values(column, codes).round(places)]
    texts = [
        text if isinstance(value, str) else text.replace(",", ".").replace(".", decimal)
        for value, text in zip(
            column.values, column.spellings or map(spell, column.values), strict=True
        )
    ]
    return [texts[code] for code in codes.astype(int)]


def refuse_words_in_array(path: Path, columns: list[Column]) -> None:
    for label, column in zip(column_labels(columns), columns, strict=True):
        if column.has_words and is_array(path):
            raise UserError(f"{path} cannot hold the text of column '{label}'. Write a .csv file.")


def write_samples(path: Path, columns: list[Column], codes: np.ndarray) -> None:
    order = file_order(columns)
    columns, codes = [columns[unit] for unit in order], codes[:, order]
    if is_array(path):
        write_array(path, np.column_stack(list(map(to_values, columns, codes.T))))
        return
    header = [column_labels(columns)] if any(column.name for column in columns) else []
    blocks = np.array_split(codes, len(codes) // _BLOCK_ROWS + 1)
    lines = (zip(*map(_to_text, columns, block.T), strict=True) for block in blocks)
    write_text(path, itertools.chain(header, *lines))


def _text_blocks(table: Table) -> Iterator[tuple[slice, np.ndarray]]:
    """Every cell of the source as text, a block of rows at a time."""
    whole = table.with_all_columns()

    def as_text(part: slice) -> np.ndarray:
        cells = whole.take(part)
        texts = (cells.view(np.uint8) if cells.dtype == bool else cells).astype(str)
        texts = np.where(
            np.strings.endswith(texts, ".0"), np.strings.rpartition(texts, ".")[0], texts
        )
        return np.where(texts == "nan", "", texts).astype(object)

    for part in table.chunks():
        if table.text:
            yield part, table.text.texts[table.text.codes[table.rows[part]]].astype(object)
        elif table.frame is not None:
            yield part, as_texts(table.frame.iloc[table.rows[part]])
        else:
            yield part, as_text(part)


def _completed(
    rows: Rows, blocks: Iterable[tuple[slice, np.ndarray]], fill: Fill, convert: Callable[..., Any]
) -> Iterator[np.ndarray]:
    columns = columns_as_read(rows)
    for part, block in blocks:
        gaps, codes = np.isnan(rows.table.take(part)), fill(part)
        for unit in np.flatnonzero(gaps.any(axis=0)):
            empty = gaps[:, unit]
            position, column = rows.table.columns[unit], columns[unit]
            filled = convert(column, codes[empty, unit])
            if column.kind == "real" and position in rows.table.formats and block.dtype == object:
                filled = list(map(rows.table.formats[position].format, filled))
            block[empty, position] = filled
        yield block


def filled_array(rows: Rows, fill: Fill) -> np.ndarray:
    table = rows.table
    blocks = ((part, table.with_all_columns().take(part)) for part in table.chunks())
    numbers = np.vstack(list(_completed(rows, blocks, fill, to_values)))
    return numbers[:, np.sort(table.columns) if table.text else slice(None)]


def write_filled(
    path: Path, rows: Rows, fills: list[Fill], transposed: bool, numbered: bool
) -> None:
    """A copy of the source for each way to fill it, perhaps `numbered` in a first column."""
    table, separator, decimal = rows.table, usual_separator(path), "."
    if is_array(path):
        copies = (filled_array(rows, fill) for fill in fills)
        numbers = np.vstack(
            [np.insert(x, [0] * numbered, i, axis=1) for i, x in enumerate(copies, 1)]
        )
        return write_array(path, numbers.T if transposed else numbers)
    if table.text:
        layout, suffix = table.text, path.suffix.lower()
        is_semicolon_csv = (suffix, layout.separator) == (".csv", ";")
        is_alike = is_semicolon_csv or suffix == Path(table.source).suffix.lower()
        separator, decimal = layout.separator if is_alike else separator, layout.decimal
    convert = functools.partial(_to_text, decimal=decimal)
    body = (
        [*[number] * numbered, *line]
        for number, fill in enumerate(fills, 1)
        for block in _completed(rows, _text_blocks(table), fill, convert)
        for line in block
    )
    lines: Any = itertools.chain([["draw"] * numbered + table.names] if table.names else [], body)
    write_text(path, zip(*lines, strict=True) if transposed else lines, separator)


def _unused_columns(table: Table) -> list[int]:
    return [
        column
        for column in np.setdiff1d(np.arange(table.cells.shape[1]), table.columns)
        if table.text and not np.isnan(table.cells[:, column]).all()
    ]


def row_labels(table: Table) -> tuple[str, Any]:
    """A heading, and the rows' names, their first column that is not in use, or their numbers."""
    if table.row_names is not None:
        return "name", table.row_names[table.rows]
    for column in _unused_columns(table)[:1]:
        heading = table.names[column] if table.names else ""
        return heading or "name", np.hstack([x[:, column] for _, x in _text_blocks(table)])
    return "row", table.rows + 1


def write_features(path: Path, table: Table, features: np.ndarray, names: list[str]) -> None:
    """A text table's columns that the model does not use, such as identifiers, come first."""
    carried = _unused_columns(table)
    if is_array(path) or not carried:
        write_numbers(path, features, names)
        return
    header = [table.names[x] if table.names else str(x + 1) for x in carried] + names
    lines = (
        [*labels, *map(str, values)]
        for part, block in _text_blocks(table)
        for labels, values in zip(block[:, carried], features[part], strict=True)
    )
    write_text(path, itertools.chain([header], lines))
