"""Datasets that come from models."""

from dataclasses import dataclass

import numpy as np

from mfng.component import Count, Natural, Real
from mfng.datasets.features import features
from mfng.datasets.rows import Rows
from mfng.datasets.table import Dataset, Table
from mfng.errors import SettingError
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.sampling.draw import draw_states
from mfng.units import Bernoulli, Spin


@dataclass(eq=False)
class IsingLattice(Dataset):
    """Spins of a square lattice with periodic edges, each coupled to its four neighbours."""

    side: Count = 4
    coupling: Real = 0.3
    rows: Count = 5000
    seed: Natural = 0

    def _read(self) -> Table:
        ring = np.roll(np.eye(self.side), 1, axis=0)
        ring = ring + ring.T
        neighbours = np.kron(ring, np.eye(self.side)) + np.kron(np.eye(self.side), ring)
        planted = BoltzmannMachine(self.side**2, units=Spin())
        planted.params["J"].set_value((self.coupling * neighbours).astype(planted.dtype))
        spins = draw_states(planted, self.rows, steps=20 * self.side, seed=self.seed)["v"]
        return Table(spins.astype(np.int8), "The Ising lattice")


@dataclass(eq=False)
class Features(Dataset):
    """A model's last layer given `dataset`, sampled afresh for each batch: the data on which
    greedy pretraining fits the next RBM. It is computed when its phase starts.
    """

    dataset: Dataset
    model: Model

    _is_ready = False

    def __post_init__(self) -> None:
        top = self.model.layers[-1]
        if top.visible or not isinstance(top.units, Bernoulli):
            raise SettingError(
                "model", "Features needs a model whose last layer is hidden and binary."
            )
        self._width = top.size

    def _read(self) -> Table:
        means = features(self.model, Rows(self.dataset._table, self.model), self.model.layers[-1])
        return Table(means, "The features", binarize="sample")
