"""Datasets that come from models."""

from dataclasses import dataclass

import numpy as np

from mfng.coding.features import features
from mfng.coding.rows import Rows
from mfng.component import Count, Natural, Real
from mfng.errors import SettingError
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.sampling.draw import draw_states
from mfng.tables.table import Dataset, Table, table_of
from mfng.units import Bernoulli, Spin


@dataclass(eq=False)
class IsingLattice(Dataset):
    """Spins of a square lattice with periodic edges, each coupled to its four neighbours.

    Args:
        side: The length of the lattice's edge.
        coupling: Between neighbours, for spins of ±1.
        rows: How many samples to draw.
        seed: Decides them.

    Example:
        >>> import mfng
        >>> len(mfng.datasets.IsingLattice(side=2, rows=50))
        50
    """

    side: Count = 4
    coupling: Real = 0.3
    rows: Count = 5000
    seed: Natural = 0

    def __call__(self) -> Table:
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
    greedy pretraining fits the next RBM. It is computed when its trainer starts.

    Args:
        dataset: The rows of the model's visible layers.
        model: Its last layer must be hidden and binary.

    Example:
        >>> import mfng, numpy as np
        >>> features = mfng.datasets.Features(mfng.datasets.Array(np.eye(6)), mfng.DBM([6, 4]))
        >>> lines = mfng.Trainer(features, mfng.DBM([4, 2]), updates=1).train()
    """

    dataset: Dataset
    model: Model

    def __post_init__(self) -> None:
        top = self.model.layers[-1]
        if top.visible or not isinstance(top.units, Bernoulli):
            raise SettingError(
                "model", "Features needs a model whose last layer is hidden and binary."
            )

    def __call__(self) -> Table:
        means = features(
            self.model, Rows(table_of(self.dataset), self.model), self.model.layers[-1]
        )
        return Table(means, "The features", binarize="sample")
