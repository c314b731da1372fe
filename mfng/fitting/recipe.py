"""The few settings that depend on the data, and the trainer that they make."""

import itertools
import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.linalg

from mfng.fitting.kinds import Plan
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.models.dbm import DBM
from mfng.models.table import TableMachine
from mfng.tables.table import Dataset, Table
from mfng.training.kronecker_direction import KroneckerNaturalGradient
from mfng.training.phases import Gibbs, MeanField, PersistentChains
from mfng.training.schedules import Linear
from mfng.training.trainer import Trainer
from mfng.units import unit_widths

_PARAMETERS_A_NAT = 20_000  # a step's noise, and so its KL, grows with the size of the model
_LEAST_PENALTY = 1e-12  # not 0, so that all recipes share one compiled update


@dataclass(eq=False)
class Loaded(Dataset):
    """A table that has been read already."""

    table: Any

    def __call__(self) -> Table:
        table: Table = self.table
        return table


def _features(plan: Plan) -> dict[str, np.ndarray]:
    """For the layer with bins. Its other units' features are their categories."""
    pairs = zip(plan.table.columns, plan.levels, plan.kinds, strict=True)
    blocks = [plan.features.get(x, np.eye(n)) for x, n, kind in pairs if kind == "categorical"]
    for layer in plan.layers() if plan.features else ():
        if layer.name in ("v", "categorical"):
            widths = unit_widths(layer.units, layer.size)
            padded = [
                np.pad(x, [(0, n - len(x)), (0, 0)]) for x, n in zip(blocks, widths, strict=True)
            ]
            return {layer.name: scipy.linalg.block_diag(*padded).astype(np.float32)}
    return {}


@dataclass(frozen=True)
class Recipe:
    """No `hidden` layers make a pairwise model. With some, `couplings` is the l1 of those among the
    visible units, or 0 for none.
    """

    hidden: tuple[int, ...]
    updates: int
    l1: float
    l2: float
    learning_rate: float = 0.03
    couplings: float = 0.0

    LATER_RATE: ClassVar = 0.7  # a factor, for a model that has been trained before

    @property
    def architecture(self) -> tuple[tuple[int, ...], bool]:
        return self.hidden, bool(self.couplings)

    def weights(self, plan: Plan) -> int:
        sizes = [sum(layer.width for layer in plan.layers()), *self.hidden]
        lateral = sizes[0] ** 2 if self.couplings or not self.hidden else 0
        return lateral + sum(a * b for a, b in itertools.pairwise(sizes))

    def model(self, plan: Plan) -> Model:
        layers = plan.layers()
        size = sum(layer.size for layer in layers)
        if not self.hidden:
            return BoltzmannMachine(size, units=layers[0].units)  # type: ignore[arg-type]
        # From much smaller weights, a small model is slow to leave zero, and l1 holds it there.
        scales = [round(below**-0.5, 3) for below in (size, *self.hidden[:-1])]
        if self.couplings or plan.features:
            features = _features(plan) or None
            return TableMachine(
                layers, list(self.hidden), bool(self.couplings), features, weight_scale=min(scales)
            )
        visible = layers if layers[1:] else layers[0].units
        return DBM([size, *self.hidden], weight_scale=scales, visible=visible)

    def penalties(self, model: Model) -> dict[str, Any]:
        l1 = self.l1 or _LEAST_PENALTY
        by_name = {"J": self.couplings} | {x: l1 for x in model.params if x.startswith("W")}
        return {"l1": by_name if self.couplings else l1, "l2": self.l2 or _LEAST_PENALTY}

    def trainer(self, dataset: Dataset, plan: Plan, seed: int, **settings: Any) -> Trainer:
        model = settings.get("model") or self.model(plan)
        upper = [x for x in model.params if re.fullmatch(r"(W|bias|bias_h)([2-9]|\d\d+)", x)]
        # A TableMachine's update has a high fixed cost, so it takes fewer and bolder ones.
        is_bold = isinstance(model, TableMachine)
        batch, sweeps, damping = (256, 2, 0.06) if is_bold else (128, 3, 0.15)
        usual: dict[str, Any] = {
            "model": model,
            # Means would understate how much coupled units vary together.
            "positive_phase": Gibbs(6) if plan.has_gaps and is_bold else MeanField(5),
            "batch_size": batch,
            "negative_phase": PersistentChains(batch, sweeps, marginalize=True),
            "direction": KroneckerNaturalGradient(damping),
            "learning_rate": self.learning_rate,
            "schedule": Linear(warmup=0.02),
            "rate_multipliers": dict.fromkeys(upper, 0.3),
            "max_kl": round(1 + self.weights(plan) / _PARAMETERS_A_NAT, 1),
            **self.penalties(model),
            "updates": self.updates,
            "seed": seed,
        }
        return Trainer(dataset, **usual | settings)

    def __str__(self) -> str:
        sizes = ", ".join(map(str, self.hidden)) or "no"
        lateral = f", visible couplings of l1 {self.couplings:.2g}" * bool(self.couplings)
        return (
            f"{sizes} hidden units, l1 {self.l1:.2g}, l2 {self.l2:.2g}{lateral}, "
            f"{self.updates:,} updates"
        )
