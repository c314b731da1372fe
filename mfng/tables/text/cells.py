"""A grid of texts as a table: its decimal mark, and which columns hold words."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mfng.errors import UserError
from mfng.tables.survey import MAX_CATEGORIES
from mfng.tables.table import Table, Value, narrowest, spell
from mfng.tables.text.numbers import MISSING, readings, tidy, truth, without_case

_SPELLED_ROWS = 2000  # in which the spelling of numbers is looked up
_FEW_LEVELS = 12


@dataclass
class Grid:
    """The cells as they were typed are `texts[codes]`. Each distinct text is read just once."""

    codes: np.ndarray
    texts: np.ndarray
    separator: str = ""
    decimal: str | None = None

    @classmethod
    def of(cls, cells: np.ndarray) -> Self:
        codes, texts = pd.factorize(cells.ravel())
        return cls(codes.reshape(cells.shape), texts.astype("T"), decimal=".")


def _both_readings(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With a decimal point and with a comma, and which of them needed more than `float`."""
    parts = (pd.to_numeric(part.astype(object), "coerce") for part in np.array_split(texts, 20))
    point = np.concatenate(list(parts), dtype=float)
    at = np.strings.find(texts, ".")
    may_group = (np.strings.str_len(texts) - at == 4) & (abs(point) >= 1) & (abs(point) < 1000)
    comma = np.where(at < 0, point, np.where(may_group, np.round(1000 * point), np.nan))
    is_odd = np.isnan(point)
    both = [readings(text)[:2] for text in texts[is_odd].tolist()]
    point[is_odd], comma[is_odd] = np.reshape(both, (-1, 2)).T
    return point, comma, is_odd


def _choose_decimal(grid: Grid, point: np.ndarray, comma: np.ndarray, table: Table) -> str:
    """By the cells that have one reading. Asks about a column that they do not settle."""
    needs_point, needs_comma = np.isnan(point) < np.isnan(comma), np.isnan(point) > np.isnan(comma)
    decimal = "," if needs_comma.sum() > needs_point.sum() else "."
    has_comma = abs(point) > abs(comma)
    has_two = has_comma | (abs(point) < abs(comma))
    settled = (needs_comma if decimal == "," else needs_point)[grid.codes].any(axis=0)
    for column in np.flatnonzero(has_two[grid.codes].any(axis=0) & ~settled).tolist():
        codes = grid.codes[:, column]
        code = codes[has_two[codes].argmax()]
        if not has_comma[code]:  # semicolons come with decimal commas, and points mark thousands
            is_clear = decimal == "," if grid.separator == ";" else decimal == "."
            is_clear |= decimal == "." and bool(needs_point.any())
        elif decimal == ".":
            is_clear = bool(needs_point.any()) and not needs_comma.any()
        else:  # 6,157 beside 720 is thousands
            is_clear = grid.separator != "," and has_two[codes[np.nanargmax(abs(comma[codes]))]]
        if not is_clear:
            raise UserError(
                f"{table.source}: in {table.name_column(column)}, '{grid.texts[code]}' may be "
                f"{spell(point[code])} or {spell(comma[code])}, as its mark parts decimals or "
                "thousands. Name the decimal mark with --decimal '.' or --decimal ','"
            )
    for example in grid.texts[needs_comma][: decimal == grid.separator]:
        table.note(f"'{example}' is read as a number. If it lists answers, use --decimal '.'")
    return decimal


def _column_values(texts: list[str], numbers: list[float]) -> tuple[list[Value], str | None]:
    """For a column's distinct texts, and the format of its numbers if they have a style."""
    plain = r"[-+−]?\d*[.,]?\d*([eE][-+]?\d+)?"
    pairs = list(zip(texts, numbers, strict=True))
    known = [(x, y) for x, y in pairs if x not in MISSING]
    styled = {x for x, y in known if y == y and not re.fullmatch(plain, x)}
    formats = {readings(x)[2] for x, y in known if y == y and y != 0}
    formats -= set() if any("%" in x for x in formats) else {"{}"}  # 0.5 may or may not be 50%
    are_levels = len(styled) <= _FEW_LEVELS and any(y != y for _, y in known)  # beside words
    stay = styled if len(formats) > 1 or are_levels else set()
    if len(known) <= MAX_CATEGORIES and any(x.isdecimal() and y >= 2**53 for x, y in known):
        stay = set(texts)  # codes that a float cannot tell apart
    values = [y if x in MISSING or (y == y and x not in stay) else x for x, y in pairs]
    return values, min(formats, default="{}") if styled - stay else None


def _number_levels(table: Table, column: int, values: list[Value]) -> list[float]:
    """Words are stored as the numbers of their levels, and truth values as 0 and 1."""
    first: dict[Value, Value] = {}
    values = [x if pd.isna(x) else first.setdefault(without_case(x), x) for x in values]
    levels = [x for x in dict.fromkeys(values) if not pd.isna(x)]
    number: dict[Value, Any] = {x: truth(x) for x in levels}
    if set(number.values()) <= {0, 1}:
        table.spellings[column] = {float(number[x]): spell(x) for x in reversed(levels)}
    else:
        table.words[column], number = levels, {x: index for index, x in enumerate(levels)}
    return [number.get(x, np.nan) for x in values]


def read_cells(grid: Grid, table: Table) -> Table:
    """Fill in the table's cells, words and spellings."""
    codes, is_used = grid.codes, np.zeros(len(grid.texts), bool)
    is_used[codes] = True
    texts = np.where(is_used, np.strings.strip(grid.texts), "0")
    point, comma, is_odd = _both_readings(texts)
    grid.decimal = grid.decimal or _choose_decimal(grid, point, comma, table)
    numbers = comma if grid.decimal == "," else point
    is_missing = np.isin(texts, np.array(list(MISSING), "T"))
    is_odd = (is_odd | np.isnan(numbers) | (numbers >= 2**53)) & ~is_missing

    whole = [x for x in pd.unique(codes[:_SPELLED_ROWS].ravel()) if numbers[x].is_integer()]
    unusual = {code: texts[code] for code in whole if texts[code] != spell(numbers[code])}
    for column in range(codes.shape[1]) if unusual else ():  # such as 1.0 or +1, for output
        found = pd.unique(codes[:_SPELLED_ROWS, column])[::-1]
        table.spellings[column] = {float(numbers[x]): unusual[x] for x in found if x in unusual}

    recoded, marks = {}, []
    for column in np.flatnonzero(is_odd[codes].any(axis=0)).tolist():
        positions, distinct = pd.factorize(codes[:, column])
        tidied = list(map(tidy, texts[distinct].tolist()))
        values, style = _column_values(tidied, numbers[distinct].tolist())
        table.formats |= {column: style} if style else {}
        if any(isinstance(value, str) for value in values):
            levels = np.array(_number_levels(table, column, values), float)
            recoded[column] = levels.astype(narrowest(levels))[positions]
            marks += [(x, column) for x in tidied if x and x in MISSING and column in table.words]
    numbers[np.isnan(numbers) & ~is_missing] = 0
    kind = np.result_type(narrowest(numbers), *{x.dtype for x in recoded.values()})
    table.cells = numbers.astype(kind)[codes]
    for column, stored in recoded.items():
        table.cells[:, column] = stored
    for mark, column in marks[:1]:
        table.note(f"'{mark}' is a missing cell, also in {table.name_column(column)}")
    return table
