"""One trainer's run: the loop around the compiled update, and the state that it carries."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mfng.errors import UserError
from mfng.model import Arrays, Model
from mfng.storage.archive import strip_prefix, with_prefix
from mfng.training import health, start
from mfng.training.batches import Batches
from mfng.training.stacking import starting_values
from mfng.training.update import build_update

if TYPE_CHECKING:
    from mfng.training.trainer import Trainer

log = logging.getLogger("mfng")

DEFAULT_EPOCHS = 10
DEFAULT_MIN_UPDATES = 3000  # ten epochs of a small table would be over before it had learned
_SECONDS_A_CALL = 0.25


class Run:
    """What a callback sees: `model`, `update`, `epoch`, `train_seconds`, `finished`, `folder`,
    `trainer` and `stop`.
    """

    def __init__(
        self, trainer: "Trainer", folder: Path | None, rows_may_change: bool = False
    ) -> None:
        self.trainer, self.folder = trainer, folder
        self.update, self.train_seconds = 0, 0.0
        self._stop_reason: str | None = None
        self._sums: dict[str, Any] = {}
        self._unread: list[dict[str, Any]] = []  # what was logged, and may still be on a device
        self._pace = math.inf  # seconds an update
        self._last_line_update = 0
        self._warned = False

        model = trainer.model
        model._columns = trainer._inherited_columns()
        rows = trainer._read_rows()
        centered = trainer.centering != "off"
        if trainer.start_from is not None:
            model._set_arrays(starting_values(model, trainer.start_from))
        is_fresh = trainer.start_from is None and model._is_untouched()
        start.reseed(model, trainer.seed)
        if is_fresh:
            start.initialize(model, rows, centered)
        else:
            start.recenter(model, rows, centered)
        model._columns = [dataclasses.asdict(column) for column in rows.columns]
        for callback in trainer.callbacks:
            callback.state.clear()
        self._at_start = health.largest_values(trainer)
        self._step = build_update(trainer, rows, rows_may_change)
        self._step.compile()  # off the clock
        self._length = self._count_updates()
        self._snapshot = model._copy()
        self._snapshot_update = -1

    @property
    def _batches(self) -> Batches:
        return self._step.feed.batches

    def _count_updates(self) -> float:
        trainer, per_epoch = self.trainer, self._batches.per_epoch
        if trainer.epochs is trainer.updates is trainer.time_budget is None:
            return max(DEFAULT_EPOCHS * per_epoch, DEFAULT_MIN_UPDATES)
        by_epochs = max(1, round(trainer.epochs * per_epoch)) if trainer.epochs else math.inf
        return min(by_epochs, trainer.updates or math.inf)

    @property
    def model(self) -> Model:
        """A copy of the model as it stands, averaged if the trainer averages.

        Changing it does not affect training. What it holds after `finish` is the run's result.
        """
        if self._snapshot_update != self.update:
            self._snapshot._set_arrays(self._step.published())
            self._snapshot_update = self.update
        return self._snapshot

    @property
    def epoch(self) -> float:
        whole, rest = divmod(self.update, self._batches.per_epoch)
        return self.update / self._batches.per_epoch if rest else whole

    def _progress_after(self, updates: int) -> float:
        seconds = self.train_seconds + (updates and updates * self._pace)
        by_clock = seconds / self.trainer.time_budget if self.trainer.time_budget else 0
        return max((self.update + updates) / self._length, by_clock)

    @property
    def _progress(self) -> float:
        return self._progress_after(0)

    @property
    def finished(self) -> bool:
        return self._stop_reason is not None or self._progress >= 1

    def stop(self, reason: str) -> None:
        """End the run after the current line of metrics."""
        self._stop_reason = reason

    def _rate_after(self, updates: int) -> float:
        progress = min(self._progress_after(updates), 1)
        return self.trainer.learning_rate * self.trainer.schedule(progress, self.update + updates)

    def _has_line(self, update: int) -> bool:
        periods = [self._batches.per_epoch, self.trainer.log_every]
        periodic = any(period and update % period == 0 for period in periods)
        return periodic or any(callback._due(update) for callback in self.trainer.callbacks)

    @property
    def _line_is_due(self) -> bool:
        return self.finished or self._has_line(self.update)

    def _advance(self, most: float = math.inf) -> None:
        """One call: an update, or on a device as many as fit before the next line of metrics."""
        began, count = time.perf_counter(), 1
        most = int(min(most, self._step.feed.updates_a_call, _SECONDS_A_CALL / self._pace))
        while count < most and self._progress_after(count) < 1:
            if self._has_line(self.update + count):
                break
            count += 1
        rates = [self._rate_after(step) for step in range(count)]
        self._unread.append(self._step.run(rates, self.update))
        seconds = time.perf_counter() - began
        self.update, self.train_seconds = self.update + count, self.train_seconds + seconds
        self._pace = max(seconds / count, 1e-9)

    @property
    def _is_on_device(self) -> bool:
        return self._step.function.on_device

    def _read_logged(self) -> None:
        for logged in self._unread:
            for name, value in logged.items():
                self._sums[name] = np.add(self._sums.get(name, 0.0), value, dtype=float).tolist()
        self._unread.clear()

    def _check_health(self) -> None:
        health.check_parameters(self.trainer, self._at_start, self.update)

    def _report(self, write: Callable[[dict[str, Any]], None]) -> None:
        self._check_health()
        self._read_logged()
        line: dict[str, Any] = {
            "update": self.update,
            "epoch": self.epoch,
            "train_seconds": self.train_seconds,
            "learning_rate": self._rate_after(0),
        }
        updates = self.update - self._last_line_update
        line |= {name: np.divide(total, updates).tolist() for name, total in self._sums.items()}
        self._sums, self._last_line_update = {}, self.update
        variables = strip_prefix(self._step.context._variables, "chains/")
        chains = {name: np.asarray(x.get_value(borrow=True)) for name, x in variables.items()}
        line |= {f"activity_{name}": float(states.mean()) for name, states in chains.items()}
        if not self._warned and (warning := health.saturation_warning(self.trainer, chains)):
            log.warning(warning)
            self._warned = True
        for callback in self.trainer.callbacks:
            callback.report(self, line)
        if self._stop_reason:
            line["stopped"] = self._stop_reason
            log.info("Stopped: %s", self._stop_reason)
        write(line)
        if self.finished:
            for callback in self.trainer.callbacks:
                callback.finish(self)

    _SAVED = ("update", "train_seconds", "_stop_reason", "_sums", "_last_line_update", "_at_start")

    def _save(self) -> tuple[dict[str, Any], Arrays]:
        self._read_logged()
        arrays = with_prefix(self.trainer.model._get_arrays(), "live/")
        arrays |= with_prefix(self._step.state(), "state/")
        for index, callback in enumerate(self.trainer.callbacks):
            for name, value in callback.state.items():
                if not isinstance(value, np.ndarray | np.generic | int | float | str):
                    raise UserError(
                        f"{type(callback).__name__}.state['{name}'] cannot be saved as it is. "
                        "Keep arrays, numbers and text there."
                    )
            arrays |= with_prefix(callback.state, f"callbacks/{index}/")
        position = {name.lstrip("_"): getattr(self, name) for name in self._SAVED}
        return position | {"data_checksum": self.trainer.dataset._checksum}, arrays

    def _restore(self, position: dict[str, Any], arrays: Arrays) -> None:
        # Data from memory has none, and comes back as a file when its config is resumed.
        if len({position["data_checksum"], self.trainer.dataset._checksum} - {None}) > 1:
            raise UserError(
                f"{self._batches.rows.table.source} has changed since this run began. Restore it, "
                "or start a new run from this one's model, with start_from."
            )
        for name in self._SAVED:
            setattr(self, name, position[name.lstrip("_")])
        self.trainer.model._set_arrays(strip_prefix(arrays, "live/"))
        self._step.restore(strip_prefix(arrays, "state/"))
        for index, callback in enumerate(self.trainer.callbacks):
            saved = strip_prefix(arrays, f"callbacks/{index}/")
            callback.state.update({name: x if x.ndim else x.item() for name, x in saved.items()})
        self._snapshot._set_arrays(strip_prefix(arrays, "model/"))
        self._snapshot_update = self.update
