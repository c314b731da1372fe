"""A table's cells as named numbers: one for a binary or real column, and one for each category."""

import numpy as np

from mfng.coding.columns import Column, column_labels, file_order, is_measured
from mfng.tables.table import spell


class Indicators:
    """In the order of the training data. `units` has each one's visible unit, and `levels` its
    category, or -1.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.columns, names, found = columns, column_labels(columns), []
        self._merged: dict[int, np.ndarray] = {}
        for unit in file_order(columns):
            column = columns[unit]
            texts = column.spellings or [spell(value) for value in column.values]
            texts = [f"{x:.4g}" for x in column.values] if is_measured(column) else texts
            # Spare states repeat a value, and so does a binary column with only one word.
            firsts = [column.values.index(value) for value in column.values]
            if len(set(firsts)) < len(firsts):
                self._merged[unit] = np.array(firsts)
            if column.kind == "categorical" or unit in self._merged:
                found += [(unit, i, f"{names[unit]}={texts[i]}") for i in dict.fromkeys(firsts)]
            else:
                suffix = f"={texts[-1]}" if column.has_words else ""
                found.append((unit, -1, names[unit] + suffix))
        units, levels, labels = zip(*found, strict=True)
        self.units, self.levels, self.labels = np.array(units), np.array(levels), list(labels)

    def of_kind(self, kind: str) -> np.ndarray:
        kinds = np.array([self.columns[unit].kind for unit in self.units])
        return np.asarray(np.where(self.levels < 0, kinds, "categorical") == kind)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        codes = codes.astype(np.float32)
        for unit, firsts in self._merged.items():
            codes[:, unit] = np.interp(codes[:, unit], np.arange(len(firsts)), firsts)
        cells = codes[:, self.units]
        return np.where((self.levels < 0) | np.isnan(cells), cells, cells == self.levels)


def standard_units(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation; the latter is 1 for a constant or an empty column."""
    seen = np.ma.masked_invalid(cells.astype(float))
    varies = seen.max(axis=0) > seen.min(axis=0)
    return seen.mean(axis=0).filled(0), np.ma.where(varies, seen.std(axis=0), 1).filled(1)
