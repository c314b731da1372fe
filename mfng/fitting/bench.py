"""One architecture's compiled update and evaluator, which all of its trials share."""

import contextlib
import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from mfng.coding.rows import Rows
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.fitting.recipe import Recipe
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Model, arrays_of, copy_model, set_arrays
from mfng.tables.table import Table
from mfng.training import health
from mfng.training.schedules import Linear
from mfng.training.start import start_model
from mfng.training.trainer import Trainer
from mfng.training.update import Update

AIS_STEPS = 500
_QUICK_UNITS = 2e7  # states times units that enumeration lists in under a second
SCHEDULE = Linear(warmup=0.05)


@dataclass
class Trial:
    """The recipe's `updates` count those of its ancestors too. `work` is that of its own stretch,
    and `state` has its chains and metric.
    """

    recipe: Recipe
    model: Model
    per_row: np.ndarray
    work: float
    state: Arrays = field(default_factory=dict)


def inherit(model: Model, parent: Model) -> None:
    """Take the parent's values. Units and layers that it lacks keep their weights, but weaker."""
    old, arrays = arrays_of(parent), {name: x.copy() for name, x in arrays_of(model).items()}
    for name, values in arrays.items():
        if name.startswith("params/W"):
            values /= 2
        if name in old:
            values[tuple(map(slice, old[name].shape))] = old[name]
    set_arrays(model, arrays)


class Bench:
    @exclusive()
    def __init__(self, trainer: Trainer, valid: Table) -> None:
        self.trainer, self.model = trainer, trainer.model
        self.update = Update(trainer, start_model(trainer), False)
        self._fresh, self._fresh_state = copy_model(self.model), self.update.state()
        self._at_start = health.largest_values(trainer)
        self.valid = Rows(valid, self.model)
        settings = Settings(
            chains=64,
            steps=AIS_STEPS,
            max_steps=AIS_STEPS,
            clamped_steps=AIS_STEPS // 10,
            repeats=1,
        )
        self.evaluator = Evaluator(self.model, settings)
        whole = self.evaluator.enumeration()
        given = self.evaluator.enumeration(True, self.valid.missing)
        if whole.count * whole.width > _QUICK_UNITS:
            settings.method = "ais"
        if given.count > 1 and given.count * given.width * len(valid) > _QUICK_UNITS:
            settings.hidden = "ais"  # a mean-field bound would favour weak couplings

    def _start(self, recipe: Recipe, parent: Trial | None) -> None:
        set_arrays(self.model, arrays_of(self._fresh))
        self.update.restore(self._fresh_state)
        if parent:
            inherit(self.model, parent.model)
            if parent.recipe.architecture == recipe.architecture:
                self.update.restore(parent.state)
        for kind, setting in recipe.penalties(self.model).items():
            self.update.penalize(kind, setting)

    def run(
        self, recipe: Recipe, parent: Trial | None, updates: float, seconds: float = math.inf
    ) -> Trial:
        """Train until the first of two limits, and score the held-out rows."""
        self._start(recipe, parent)
        first, count = parent.recipe.updates if parent else 0, 0
        rate = recipe.learning_rate * (recipe.LATER_RATE if parent else 1)
        began, progress = time.perf_counter(), 0.0
        with contextlib.suppress(np.linalg.LinAlgError, ArithmeticError):  # LAPACK, at NaN
            while progress < 1:
                self.update.run([rate * SCHEDULE(progress, count)], first + count)
                count += 1
                progress = max(count / updates, (time.perf_counter() - began) / seconds)
        work = time.perf_counter() - began
        health.check_parameters(self.trainer, self._at_start, count)
        if progress < 1:
            raise health.diverged(self.trainer, count, "the step is not finite")
        health.check_result(self.trainer, count)
        self.evaluator.load(self.model)
        per_row = self.evaluator.evaluate(self.valid).per_row
        made = replace(recipe, updates=first + count)
        return Trial(made, copy_model(self.model), per_row, work, self.update.state())
