"""Datasets that come from models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from mfng.coding.features import features
from mfng.coding.rows import Rows
from mfng.component import Count, Natural, Real
from mfng.errors import SettingError
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import BaseArrays, neutral_base
from mfng.tables.table import Dataset, Table, table_of
from mfng.units import Bernoulli, Spin


def _cooled_spins(model: Model, rows: int, steps: int, seed: int) -> np.ndarray:
    """Not by `draw_states`, which may improve: stored runs resume on exactly these rows."""
    annealer = Annealer(model)

    def cooled(count: int, betas: np.ndarray, base: BaseArrays, key: int) -> tuple[Any, Any]:
        state, log_z = annealer.begin(count, base, (seed, key))
        state, weights = annealer.run(state, betas, base, (seed, key))
        return state["v"], logsumexp(log_z + weights)

    bases = [neutral_base(model, share) for share in (0.5, 0.1, 0.9)]
    found = np.array([cooled(16, schedule(steps // 8 + 1), base, 1)[1] for base in bases])
    base = bases[np.argmax(found - [0, 10, 10])]  # a leaning start, only if it finds far more
    betas = np.concatenate([schedule(steps // 2), np.ones(steps // 2)])
    return np.vstack([cooled(min(2000, rows - x), betas, base, x)[0] for x in range(0, rows, 2000)])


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
        spins = _cooled_spins(planted, self.rows, 20 * self.side, self.seed)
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
