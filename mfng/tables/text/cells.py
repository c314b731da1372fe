"""What the text of a cell means: a number, a word, or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mfng.tables.table import Table, Value, spell

_MARKS = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "Null", "?", "."]
MISSING = {form for x in _MARKS for form in (x, x.lower(), x.upper())}  # but Na is sodium
BOOLEANS = {"false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0}

_SPELLED_ROWS = 2000  # in which the spelling of numbers is looked up
_ESCAPED = re.compile(r"^'(?=[=+\-@])")  # as our own tables keep formulas text


def tidy(text: str) -> str:
    return _ESCAPED.sub("", unicodedata.normalize("NFC", text.strip()))


def parse(texts: Iterable[str], decimal: str) -> np.ndarray:
    """Each text as a float, NaN for a missing cell, or else as a word."""
    words = pd.Series([tidy(text) for text in texts], dtype=object)
    # Beside decimal commas a point may mark thousands, so such a cell is no number.
    swapped = {",": ".", ".": ","} if decimal == "," else {}
    plain = words.str.translate(str.maketrans({"\N{MINUS SIGN}": "-"} | swapped))
    numbers = pd.to_numeric(plain, errors="coerce").astype(float)
    is_word = numbers.isna() & ~words.isin(MISSING)
    return np.where(is_word, words.to_numpy(object), numbers.to_numpy(object))


def truth(value: Value) -> Value:
    """0 or 1 for the words that mean these, and anything else as it is."""
    return BOOLEANS.get(value.lower(), value) if isinstance(value, str) else value


def _without_case(value: Value) -> Value:
    """Male, male and MALE are one category. Aa and AA, or AaBbCc and AABBCC, may be genotypes."""
    if not isinstance(value, str) or value not in (
        value.lower(),
        value.upper(),
        value.capitalize(),
        value.title(),
    ):
        return value
    is_word = value.lower() in BOOLEANS or len(set(filter(str.isalpha, value.lower()))) >= 3
    return value.lower() if is_word else value


def _narrowest(numbers: np.ndarray) -> Any:
    """The smallest type that holds these exactly: most tables need a byte a cell."""
    with np.errstate(all="ignore"):
        kinds = (np.int8, np.float16, np.float32, np.float64)
        return next(x for x in kinds if np.array_equal(numbers.astype(x), numbers, equal_nan=True))


@dataclass
class Collector:
    """Turns blocks of text into a table. A column that holds a word is stored as level numbers."""

    shape: tuple[int, int]
    decimal: str = "."
    levels: dict[int, dict[Value, int]] = field(default_factory=dict)
    spellings: dict[int, dict[float, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.marks: dict[int, str] = {}  # of missing cells, by column
        self.first_spellings: dict[tuple[int, Value], Value] = {}
        self.cells, self.filled = np.empty(self.shape, np.int8), 0

    def add(self, block: np.ndarray) -> None:
        codes, texts = pd.factorize(block.ravel())
        codes, values = codes.reshape(block.shape), parse(texts, self.decimal)
        is_word = np.array([isinstance(value, str) for value in values])
        numbers = np.where(is_word, 0, values).astype(float)
        if not self.filled:
            self._note_spellings(codes[:_SPELLED_ROWS], texts, values)
        for code in np.flatnonzero(np.isnan(numbers)):
            if mark := texts[code].strip():
                self.marks |= dict.fromkeys(
                    np.flatnonzero((codes == code).any(axis=0)).tolist(), mark
                )
        here = slice(self.filled, self.filled + len(block))
        self._store(here, slice(None), numbers, codes)
        for column in np.flatnonzero(is_word[codes].any(axis=0)).tolist():
            if column not in self.levels:
                self.levels[column] = {}
                earlier = slice(0, self.filled)
                self._store_levels(earlier, column, self.cells[earlier, column].astype(float))
        for column in self.levels:
            self._store_levels(here, column, values[codes[:, column]])
        self.filled = here.stop

    def _store(self, rows: slice, columns: Any, numbers: np.ndarray, codes: np.ndarray) -> None:
        kind = np.result_type(self.cells, _narrowest(numbers))
        self.cells = self.cells.astype(kind, copy=False)
        self.cells[rows, columns] = numbers.astype(kind)[codes]

    def _store_levels(self, rows: slice, column: int, values: np.ndarray) -> None:
        codes, distinct = pd.factorize(values)
        known = self.levels[column]
        spelled = (
            self.first_spellings.setdefault((column, _without_case(x)), x)
            for x in distinct.tolist()
        )
        numbers = [known.setdefault(value, len(known)) for value in spelled]
        self._store(rows, column, np.array(numbers + [np.nan] * int((codes < 0).any())), codes)

    def _note_spellings(self, codes: np.ndarray, texts: np.ndarray, values: np.ndarray) -> None:
        """Such as 1.0 or +1, so that output looks like the input."""
        unusual = {
            code: (value, text.strip())
            for code, (value, text) in enumerate(zip(values, texts, strict=True))
            if isinstance(value, float) and value.is_integer() and text.strip() != spell(value)
        }
        for column in range(self.shape[1]) if unusual else ():
            found = pd.unique(codes[:, column])[::-1]
            self.spellings[column] = dict(unusual[code] for code in found if code in unusual)

    def table(self, source: str, **details: Any) -> Table:
        words = {}
        for column, known in self.levels.items():
            truths = [truth(value) for value in known]
            if set(truths) <= {0, 1}:
                cells = self.cells[:, column]
                observed = ~np.isnan(cells)
                cells[observed] = np.array(truths)[cells[observed].astype(int)]
                pairs = reversed(list(zip(truths, known, strict=True)))
                self.spellings[column] = {float(x): spell(text) for x, text in pairs}
            else:
                words[column] = list(known)
        table = Table(
            self.cells[: self.filled], source, words=words, spellings=self.spellings, **details
        )
        for column in sorted(words.keys() & self.marks.keys())[:1]:
            table.note(
                f"'{self.marks[column]}' is a missing cell, also in {table.name_column(column)}"
            )
        return table


def declared_values(categories: Iterable[Any]) -> list[Value]:
    """As cells with these contents would be read."""
    values = parse(map(str, categories), ".").tolist()
    truths = [truth(value) for value in values]
    return truths if set(truths) <= {0, 1} else [x for x in values if not pd.isna(x)]


def from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Cells that are not numbers mean what they would in a file."""
    has_names = all(isinstance(name, str) for name in frame.columns)
    names = [name.strip() for name in frame.columns] if has_names else None
    if all(kind.kind in "biuf" for kind in frame.dtypes) or frame.empty:
        return Table(frame.to_numpy(float, na_value=np.nan), source, names=names, frame=frame)
    categories = {
        column: declared_values(kind.categories)
        for column, kind in enumerate(frame.dtypes)
        if isinstance(kind, pd.CategoricalDtype)
    }
    collector = Collector(frame.shape)
    collector.add(frame.astype("string").fillna("").to_numpy(object))
    return collector.table(source, names=names, categories=categories, frame=frame)
