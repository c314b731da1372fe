"""The order of the rows: a function of the seed and the update alone, so a run can resume."""

import numpy as np

from mfng.datasets.rows import Rows


class Batches:
    """Every batch is whole. The rows left over in one epoch differ from those of the next."""

    def __init__(self, rows: Rows, size: int, seed: int) -> None:
        self.rows, self.seed = rows, seed
        self.size = min(size, len(rows))
        self.per_epoch = len(rows) // self.size
        self._epoch, self._order = -1, np.empty(0, int)

    def indices(self, update: int) -> np.ndarray:
        epoch, position = divmod(update, self.per_epoch)
        if epoch != self._epoch:
            generator = np.random.default_rng([self.seed, 2, epoch])
            self._epoch, self._order = epoch, generator.permutation(len(self.rows))
        return self._order[position * self.size : (position + 1) * self.size]

    def states(self, update: int) -> list[np.ndarray]:
        return list(self.rows.states(self.indices(update), seed=[self.seed, 3, update]).values())
