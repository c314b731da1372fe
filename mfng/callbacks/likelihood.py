"""Callbacks that evaluate a model as it trains."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mfng.coding.indicators import Indicators
from mfng.coding.rows import Rows
from mfng.component import Count, NonNegative, Positive
from mfng.datasets.generated import Features
from mfng.errors import SettingError
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.evaluation.neighbours import neighbours
from mfng.evaluation.result import kind_of_figure
from mfng.evaluation.statistics import side_of
from mfng.model import Model, arrays_of, input_layers, set_arrays
from mfng.progress import log
from mfng.sampling.draw import draw_like
from mfng.storage.archive import strip_prefix, with_prefix
from mfng.tables.table import Dataset, table_of
from mfng.training.callback import Callback, Run, check_callback, is_due

_MODE_SAMPLES, _MODE_STEPS = 100, 400
_ESTIMATES = ("forward", "reverse", "stderr")


@dataclass(eq=False)
class Likelihood(Callback):
    """Logs `train_log_likelihood` and `<name>_log_likelihood`, with `log_z` and `reliable`.

    If the last model has a dominant mode far from the data, it warns and draws far_mode.png.

    Args:
        dataset: Rows to score besides the training set.
        name: Of that dataset, in the metrics.
        every_epochs: How often to evaluate, besides at the end. None for never.
        every_updates: Likewise, in updates.
        rows: The most to score of each dataset.
        chains: AIS chains in each direction, where log Z cannot be enumerated.
        steps: Temperatures of the first AIS run.
        max_steps: Of the longest.

    Example:
        >>> import mfng, numpy as np
        >>> data = mfng.datasets.Array(np.eye(4))
        >>> trainer = mfng.Trainer(data, mfng.DBM([4, 2]), callbacks=[mfng.Likelihood()], updates=1)
        >>> round(trainer.train()[-1]["train_log_likelihood"], 1)
        -2.2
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
        self._settings()
        self._run: Run | None = None

    def _settings(self) -> Settings:
        return Settings(chains=self.chains, steps=self.steps, max_steps=self.max_steps)

    def _prepare(self, run: Run) -> None:
        self._run, self._evaluator = run, Evaluator(run.model, self._settings())
        self._rows = {}
        for name, dataset in [("train", run.trainer.dataset), (self.name, self.dataset)]:
            if dataset is not None:
                table = table_of(dataset)
                self._rows[name] = Rows(table.subset(table.spread(self.rows)), run.model)

    def report(self, run: Run, line: dict[str, Any]) -> None:
        period = math.floor(run.epoch / self.every_epochs + 1e-9) if self.every_epochs else 0
        if not (run.finished or is_due(self, run.update) or period > self.state.get("period", 0)):
            return
        self.state["period"] = np.array(period)
        if self._run is not run:
            self._prepare(run)
        self._evaluator.load(run.model)
        self._evaluator.settings.repeats = None if run.finished else 1
        partition = (
            None if input_layers(run.model) else self._evaluator.partition(self._rows["train"])
        )
        for name, rows in self._rows.items():
            result = self._evaluator.evaluate(rows, partition)
            line[f"{name}_log_likelihood"] = result.log_likelihood
        line |= {
            "log_z": result.log_z,
            "likelihood_kind": kind_of_figure(result),
            "reliable": result.reliable,
        }
        if result.method == "ais":
            line |= {f"log_z_{x}": getattr(result, f"log_z_{x}") for x in _ESTIMATES}
        kind = kind_of_figure(result) + ("" if result.reliable else ", unreliable")
        kind += f"; log Z is +/- {result.log_z_stderr:.2f}" if result.log_z_stderr else ""
        log.log(
            logging.INFO if result.method == "ais" else logging.DEBUG,
            "Epoch %.1f: %s log-likelihood %.3f (%s)",
            run.epoch, name, result.log_likelihood, kind,
        )  # fmt: skip
        if run.finished:
            self._look_for_far_mode(run, line)

    def _look_for_far_mode(self, run: Run, line: dict[str, Any]) -> None:
        model, rows = run.model, self._rows["train"]
        drawn = draw_like(
            model, rows.typical(_MODE_SAMPLES), _MODE_SAMPLES, min(self.steps, _MODE_STEPS)
        )
        names = Indicators(rows.columns)
        found = neighbours(names, side_of(rows, names), drawn)
        if warning := found.warning():
            line["far_mode_share"] = found.far_share
            if run.folder is not None:
                from mfng.plots import pictures, style  # matplotlib takes a second to import

                style.save(pictures.far_mode_figure(model, found), run.folder / "far_mode.png")
                warning += f" See {run.folder / 'far_mode.png'}"
            log.warning("Warning: %s", warning)


@check_callback.register
def _check_dataset(callback: Likelihood, model: Model) -> None:
    if callback.dataset is not None and not isinstance(callback.dataset, Features):
        Rows(table_of(callback.dataset), model)


@is_due.register
def _is_due(callback: Likelihood, update: int) -> bool:
    return callback.every_updates is not None and update % callback.every_updates == 0


@dataclass(eq=False)
class EarlyStopping(Likelihood):
    """Stops when held-out rows no longer gain. The run's result is then the best model seen.

    Args:
        dataset: The held-out rows.
        name: Of that dataset, in the metrics.
        every_epochs: How often to evaluate, besides at the end. None for never.
        every_updates: Likewise, in updates.
        rows: The most to score of each dataset.
        chains: AIS chains in each direction, where log Z cannot be enumerated.
        steps: Temperatures of the first AIS run.
        max_steps: Of the longest.
        patience: How many evaluations in a row may fail to beat the best.
        min_gain: By this many nats.

    Example:
        >>> import mfng
        >>> stopper = mfng.EarlyStopping(mfng.datasets.MNIST("train", start=50_000), patience=3)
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
            self.state.update(with_prefix(arrays_of(run.model), "model/"))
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
            set_arrays(run.model, strip_prefix(self.state, "model/"))
