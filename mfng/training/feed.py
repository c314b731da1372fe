"""How batches reach the update: from the host, or by row number from a copy on the device."""

import numpy as np
import pytensor.tensor as pt

from mfng.coding.rows import Rows
from mfng.graph.backend import current_backend
from mfng.graph.function import constant, device_runner
from mfng.graph.tree import Tree
from mfng.training.batches import Batches

_UPDATES_A_CALL = 128


def _fits_on_device(rows: Rows) -> bool:
    if current_backend() != "jax" or rows.table.binarize == "sample":  # drawn anew for each batch
        return False
    size = len(rows) * sum(layer.width for layer in rows.layers) * np.dtype(rows.dtype).itemsize
    return bool(size <= device_runner().room_for_data())


class Feed:
    """`data` is the batch by visible layer, as a graph of `inputs`."""

    def __init__(self, rows: Rows, batch_size: int, seed: int, rows_may_change: bool) -> None:
        self._batch_size, self._seed = batch_size, seed
        self._resident: Tree = {}
        self.use(rows)
        if not rows_may_change and _fits_on_device(rows):
            for name, states in rows.states(slice(None)).items():
                self._resident[name] = constant(np.empty((0, 0)), rows.dtype)
                device_runner().keep_on_device(self._resident[name], states)
            self.inputs, self.updates_a_call = [pt.lvector("rows")], _UPDATES_A_CALL
            self.data = {name: states[self.inputs[0]] for name, states in self._resident.items()}
        else:
            self.data = {x.name: pt.matrix(x.name, dtype=rows.dtype) for x in rows.layers}
            self.inputs, self.updates_a_call = list(self.data.values()), 1

    def use(self, rows: Rows) -> None:
        assert not self._resident
        self.batches = Batches(rows, self._batch_size, self._seed)

    def arguments(self, update: int) -> list[np.ndarray]:
        return [self.batches.indices(update)] if self._resident else self.batches.states(update)

    def release(self) -> None:
        """Free the device's copy: a callback may keep a finished run alive."""
        for states in self._resident.values():
            states.set_value(np.empty((0, 0), states.dtype))
