"""Conditions such as >60 on a column of numbers."""

import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfng.coding.columns import Column, column_labels, measured
from mfng.coding.values import to_values
from mfng.errors import UserError

_SIGNS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_TRIES = 1000  # draws from a bin, to see whether any is in the range


@dataclass
class Range:
    column: Column
    limits: list[tuple[str, float]]

    def holds(self, codes: np.ndarray) -> np.ndarray:
        """For codes of the `measured` column."""
        values = to_values(measured([self.column])[0], codes)
        return np.asarray(np.all([_SIGNS[sign](values, x) for sign, x in self.limits], axis=0))

    def reached(self) -> np.ndarray:
        """Which of a discrete column's states can give a value in the range."""
        codes, bins = np.arange(len(self.column.values)).repeat(_TRIES), self.column.bins
        if bins and not bins.are_levels:
            codes = bins.draw(codes, np.random.default_rng(0))
        return np.asarray(self.holds(codes).reshape(-1, _TRIES).any(axis=1))

    def __str__(self) -> str:
        [label] = column_labels([self.column])
        return " and ".join(f"{label}{sign}{x:g}" for sign, x in self.limits)


def read_range(column: Column, text: Any) -> Range | None:
    """None if the text is a plain value, as the category '>50K' is."""
    text = text.strip() if isinstance(text, str) else ""
    if not text.startswith(("<", ">")) or text in column.values:
        return None
    try:
        limits = [(x, float(y.strip(" ,&"))) for x, y in re.findall("([<>]=?)([^<>]*)", text)]
    except ValueError:
        limits = []
    if column.has_words or not limits:
        raise UserError(
            f"'{text}' is no range of column '{column_labels([column])[0]}'. A range, such as >60 "
            "or >=1.5,<2, is for a column of numbers."
        )
    found = Range(column, limits)
    if column.kind != "real" and not found.reached().any():
        raise UserError(f"The model has no value with {found}. Widen the range.")
    return found
