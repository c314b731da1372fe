"""The few settings that depend on the data, and the trainer that they make."""

from dataclasses import dataclass
from typing import Any

from mfng.fitting.kinds import Plan
from mfng.model import Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.models.dbm import DBM
from mfng.tables.table import Dataset, Table
from mfng.training.kronecker_direction import KroneckerNaturalGradient
from mfng.training.phases import MeanField, PersistentChains
from mfng.training.schedules import Linear
from mfng.training.trainer import Trainer

_PARAMETERS_A_NAT = 20_000  # a step's noise, and so its KL, grows with the size of the model
_LEAST_PENALTY = 1e-12  # not 0, so that all recipes share one compiled update


@dataclass(eq=False)
class Loaded(Dataset):
    """A table that has been read already."""

    table: Any

    def __call__(self) -> Table:
        table: Table = self.table
        return table


@dataclass(frozen=True)
class Recipe:
    """No `hidden` layers make a pairwise model."""

    hidden: tuple[int, ...]
    updates: int
    l1: float
    l2: float
    learning_rate: float = 0.03

    def weights(self, plan: Plan) -> int:
        sizes = [sum(layer.width for layer in plan.layers()), *self.hidden]
        return sum(a * b for a, b in zip(sizes, sizes[1:] or sizes, strict=False))

    def model(self, plan: Plan) -> Model:
        layers, size = plan.layers(), len(plan.kinds)
        if not self.hidden:
            return BoltzmannMachine(size, units=layers[0].units)  # type: ignore[arg-type]
        # From much smaller weights, a small model is slow to leave zero, and l1 holds it there.
        scales = [round(below**-0.5, 3) for below in (size, *self.hidden[:-1])]
        visible = layers if layers[1:] else layers[0].units
        return DBM([size, *self.hidden], weight_scale=scales, visible=visible)

    def trainer(self, dataset: Dataset, plan: Plan, seed: int, **settings: Any) -> Trainer:
        upper = [f"{part}{i}" for i in range(2, len(self.hidden) + 1) for part in ("W", "bias")]
        usual: dict[str, Any] = {
            "model": settings.get("model") or self.model(plan),
            "positive_phase": MeanField(5),
            "negative_phase": PersistentChains(128, 3, marginalize=True),
            "direction": KroneckerNaturalGradient(damping=0.15),
            "learning_rate": self.learning_rate,
            "schedule": Linear(warmup=0.02),
            "rate_multipliers": dict.fromkeys(upper, 0.3),
            "max_kl": round(1 + self.weights(plan) / _PARAMETERS_A_NAT, 1),
            "l1": self.l1 or _LEAST_PENALTY,
            "l2": self.l2 or _LEAST_PENALTY,
            "updates": self.updates,
            "seed": seed,
        }
        return Trainer(dataset, **usual | settings)

    def __str__(self) -> str:
        sizes = ", ".join(map(str, self.hidden)) or "no"
        return f"{sizes} hidden units, l1 {self.l1:.2g}, l2 {self.l2:.2g}, {self.updates:,} updates"
