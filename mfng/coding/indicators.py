"""A table's cells as named numbers: one for a binary or real column, and one for each category."""

import numpy as np

from mfng.coding.columns import Column, column_labels, file_order
from mfng.tables.table import spell


class Indicators:
    """In the order of the training data. `units` has each one's visible unit, and `levels` its
    category, or -1.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.columns, names, found = columns, column_labels(columns), []
        for unit in file_order(columns):
            column = columns[unit]
            texts = column.spellings or [spell(value) for value in column.values]
            if column.kind == "categorical":
                found += [(unit, i, f"{names[unit]}={text}") for i, text in enumerate(texts)]
            else:
                suffix = f"={texts[-1]}" if column.has_words else ""
                found.append((unit, -1, names[unit] + suffix))
        units, levels, labels = zip(*found, strict=True)
        self.units, self.levels, self.labels = np.array(units), np.array(levels), list(labels)

    def of_kind(self, kind: str) -> np.ndarray:
        return np.array([self.columns[unit].kind == kind for unit in self.units])

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        cells = codes[:, self.units].astype(np.float32)
        return np.where((self.levels < 0) | np.isnan(cells), cells, cells == self.levels)
