"""How batches reach the update: from the host, or by row number from a copy on the device."""

import numpy as np
import pytensor.tensor as pt

from mfng.datasets.rows import Rows
from mfng.graph.backend import current_backend, device_runner
from mfng.graph.function import constant
from mfng.training.batches import Batches

_UPDATES_A_CALL = 128


def _fits_on_device(rows: Rows) -> bool:
    if current_backend() != "jax" or rows.table.binarize == "sample":  # drawn anew for each batch
        return False
    size = len(rows) * sum(layer.width for layer in rows.layers) * np.dtype(rows.dtype).itemsize
    return bool(size <= device_runner().room_for_data())


class Feed:
    """`data` is the batch by visible layer, as a graph of `inputs`."""

    def __init__(self, rows: Rows, batch_size: int, seed: int) -> None:
        self._batch_size, self._seed = batch_size, seed
        names = [layer.name for layer in rows.layers]
        if _fits_on_device(rows):
            self._resident = {name: constant(np.empty((0, 0)), rows.dtype) for name in names}
            self.inputs, self.updates_a_call = [pt.lvector("rows")], _UPDATES_A_CALL
            self.data = {name: states[self.inputs[0]] for name, states in self._resident.items()}
        else:
            self._resident = {}
            self.data = {name: pt.matrix(name, dtype=rows.dtype) for name in names}
            self.inputs, self.updates_a_call = list(self.data.values()), 1
        self.use(rows)

    def use(self, rows: Rows) -> None:
        self.batches = Batches(rows, self._batch_size, self._seed)
        if self._resident:
            for name, states in rows.states(slice(None)).items():
                device_runner().keep_on_device(self._resident[name], states)

    def arguments(self, update: int) -> list[np.ndarray]:
        return [self.batches.indices(update)] if self._resident else self.batches.states(update)
