"""The order of the rows: a function of the seed and the update alone, so a run can resume."""

from typing import Any

import numpy as np

from mfng.coding.rows import Rows


class Batches:
    """Every batch is whole. The rows left over in one epoch differ from those of the next."""

    def __init__(self, rows: Rows, size: int, seed: int) -> None:
        self.rows, self.seed = rows, seed
        # Weighted rows are repeated anyway, and few of them still need a full batch.
        self._count = len(rows) if rows.table.weights is None else max(len(rows), size)
        self.size = min(size, self._count)
        self.per_epoch = self._count // self.size
        self._epoch, self._order = -1, np.empty(0, int)

    def _draw(self, generator: np.random.Generator) -> Any:
        """An epoch's rows, or their number. Systematic resampling repeats them by their weights."""
        weights = self.rows.table.row_weights
        if weights is None:
            return self._count
        marks = (generator.random() + np.arange(self._count)) / self._count
        return np.searchsorted(np.cumsum(weights)[:-1], marks * weights.sum(), side="right")

    def indices(self, update: int) -> np.ndarray:
        epoch, position = divmod(update, self.per_epoch)
        if epoch != self._epoch:
            generator = np.random.default_rng([self.seed, 2, epoch])
            self._epoch, self._order = epoch, generator.permutation(self._draw(generator))
        return self._order[position * self.size : (position + 1) * self.size]

    def states(self, update: int) -> list[np.ndarray]:
        return list(self.rows.states(self.indices(update), seed=[self.seed, 3, update]).values())
