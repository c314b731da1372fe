"""Callbacks that evaluate a model as it trains."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfng.component import Count, NonNegative, Positive
from mfng.datasets.rows import Rows
from mfng.datasets.table import Dataset
from mfng.errors import SettingError
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.model import Model
from mfng.storage.archive import strip_prefix, with_prefix
from mfng.training.callbacks import Callback
from mfng.training.run import Run

log = logging.getLogger("mfng")


@dataclass(eq=False)
class Likelihood(Callback):
    """Logs `train_log_likelihood`, and `<name>_log_likelihood` for a `dataset`, on at most `rows`
    rows of each: every `every_epochs` or `every_updates` if set, and when the run ends.
    """

    dataset: Dataset | None = None
    name: str = "test"
    every_epochs: Positive | None = 1.0
    every_updates: Count | None = None
    rows: Count = 10_000
    chains: Count = 64
    steps: Count = 2000
    max_steps: Count = 8000

    def __post_init__(self) -> None:
        self._settings = Settings(chains=self.chains, steps=self.steps, max_steps=self.max_steps)
        self._run: Run | None = None

    def _check(self, model: Model) -> None:
        if self.dataset is not None and self.dataset._is_ready:
            Rows(self.dataset._table, model)

    def _due(self, update: int) -> bool:
        return bool(self.every_updates) and update % (self.every_updates or 1) == 0

    def _prepare(self, run: Run) -> None:
        self._run, self._evaluator = run, Evaluator(run.model, self._settings)
        self._rows = {}
        for name, dataset in [("train", run.trainer.dataset), (self.name, self.dataset)]:
            if dataset is not None:
                table = dataset._table
                self._rows[name] = Rows(table.subset(table.spread(self.rows)), run.model)

    def report(self, run: Run, line: dict[str, Any]) -> None:
        period = math.floor(run.epoch / self.every_epochs + 1e-9) if self.every_epochs else 0
        if not (run.finished or self._due(run.update) or period > self.state.get("period", 0)):
            return
        self.state["period"] = np.array(period)
        if self._run is not run:
            self._prepare(run)
        self._evaluator.load(run.model)
        partition = self._evaluator.partition(self._rows["train"])
        for name, rows in self._rows.items():
            result = self._evaluator.evaluate(rows, partition)
            line[f"{name}_log_likelihood"] = result.log_likelihood
        line |= {
            "log_z": result.log_z,
            "likelihood_kind": result._kind,
            "reliable": result.reliable,
        }
        if result.method == "ais":
            line |= {"log_z_forward": result.log_z_forward, "log_z_reverse": result.log_z_reverse}
        kind = result._kind + ("" if result.reliable else ", unreliable")
        log.log(
            logging.INFO if result.method == "ais" else logging.DEBUG,
            "Epoch %.1f: %s log-likelihood %.3f (%s)",
            run.epoch, name, result.log_likelihood, kind,
        )  # fmt: skip


@dataclass(eq=False)
class EarlyStopping(Likelihood):
    """Stops after `patience` evaluations in a row that do not beat the best validation score by
    `min_gain`. The run's result is then the best model seen.
    """

    name: str = "valid"
    patience: Count = 5
    min_gain: NonNegative = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset is None:
            raise SettingError(
                "dataset", "EarlyStopping needs a 'dataset' of held-out rows. Add it."
            )

    def report(self, run: Run, line: dict[str, Any]) -> None:
        key = f"{self.name}_log_likelihood"
        line.pop(key, None)
        super().report(run, line)
        if key not in line:
            return
        best = self.state.get("best", -np.inf)
        self.state["waited"] = np.array(
            0 if line[key] > best + self.min_gain else self.state.get("waited", 0) + 1
        )
        if line[key] > best:
            self.state.update(with_prefix(run.model._get_arrays(), "model/"))
            self.state.update(best=np.array(line[key]), update=np.array(run.update))
        if self.state["waited"] >= self.patience and not run.finished:
            run.stop(f"{key} has not improved in {self.patience} evaluations")
        if run.finished and "best" in self.state:
            line |= {
                f"best_{key}": float(self.state["best"]),
                "best_update": int(self.state["update"]),
            }

    def finish(self, run: Run) -> None:
        if "best" in self.state:
            run.model._set_arrays(strip_prefix(self.state, "model/"))
