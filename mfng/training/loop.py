"""One trainer's run: the loop around the compiled update, and the state that it carries."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mfng.datasets.sources import checksum
from mfng.errors import UserError
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Model, arrays_of, copy_model, set_arrays
from mfng.progress import log
from mfng.storage.archive import strip_prefix, with_prefix
from mfng.training import health
from mfng.training.batches import Batches
from mfng.training.callback import Run, is_due
from mfng.training.settings import TrainerSettings
from mfng.training.start import start_model
from mfng.training.update import Update

DEFAULT_EPOCHS = 10
DEFAULT_MIN_UPDATES = 3000  # ten epochs of a small table would be over before it had learned
_SECONDS_A_CALL = 0.25


class Loop(Run):
    @exclusive()
    def __init__(
        self, trainer: TrainerSettings, folder: Path | None, rows_may_change: bool = False
    ) -> None:
        self.trainer, self.folder = trainer, folder
        self.update, self.train_seconds = 0, 0.0
        self._stop_reason: str | None = None
        self._sums: dict[str, Any] = {}
        self._unread: list[dict[str, Any]] = []  # what was logged, and may still be on a device
        self._pace = math.inf  # seconds an update
        self.last_line_update = 0
        self._warned: set[str] = set()

        rows = start_model(trainer)
        for callback in trainer.callbacks:
            callback.state.clear()
        self._at_start = health.largest_values(trainer)
        self.step = Update(trainer, rows, rows_may_change)
        self._length = self._count_updates()
        self._snapshot = copy_model(trainer.model)
        self._snapshot_update = -1

    @property
    def batches(self) -> Batches:
        return self.step.feed.batches

    def _count_updates(self) -> float:
        trainer, per_epoch = self.trainer, self.batches.per_epoch
        if trainer.epochs is trainer.updates is trainer.time_budget is None:
            return max(DEFAULT_EPOCHS * per_epoch, DEFAULT_MIN_UPDATES)
        by_epochs = max(1, round(trainer.epochs * per_epoch)) if trainer.epochs else math.inf
        return min(by_epochs, trainer.updates or math.inf)

    @property
    def model(self) -> Model:
        if self._snapshot_update != self.update:
            set_arrays(self._snapshot, self.step.published())
            self._snapshot_update = self.update
        return self._snapshot

    @property
    def epoch(self) -> float:
        whole, rest = divmod(self.update, self.batches.per_epoch)
        return self.update / self.batches.per_epoch if rest else whole

    def _progress_after(self, updates: int) -> float:
        seconds = self.train_seconds + (updates and updates * self._pace)
        by_clock = seconds / self.trainer.time_budget if self.trainer.time_budget else 0
        return max((self.update + updates) / self._length, by_clock)

    @property
    def progress(self) -> float:
        return self._progress_after(0)

    @property
    def finished(self) -> bool:
        return self._stop_reason is not None or self.progress >= 1

    def stop(self, reason: str) -> None:
        self._stop_reason = reason

    def _rate_after(self, updates: int) -> float:
        progress = min(self._progress_after(updates), 1)
        return self.trainer.learning_rate * self.trainer.schedule(progress, self.update + updates)

    def _has_line(self, update: int) -> bool:
        periods = [self.batches.per_epoch, self.trainer.log_every]
        periodic = any(period and update % period == 0 for period in periods)
        return periodic or any(is_due(callback, update) for callback in self.trainer.callbacks)

    @property
    def line_is_due(self) -> bool:
        return self.finished or self._has_line(self.update)

    def advance(self, most: float = math.inf) -> None:
        """One call: an update, or on a device as many as fit before the next line of metrics."""
        began, count = time.perf_counter(), 1
        most = int(min(most, self.step.feed.updates_a_call, _SECONDS_A_CALL / self._pace))
        while count < most and self._progress_after(count) < 1:
            if self._has_line(self.update + count):
                break
            count += 1
        rates = [self._rate_after(step) for step in range(count)]
        try:
            self._unread.append(self.step.run(rates, self.update))
        except (np.linalg.LinAlgError, ArithmeticError):  # how LAPACK meets NaN in a matrix
            raise health.diverged(self.trainer, self.update + 1, "the step is not finite") from None
        seconds = time.perf_counter() - began
        self.update, self.train_seconds = self.update + count, self.train_seconds + seconds
        self._pace = max(seconds / count, 1e-9)

    def _read_logged(self) -> None:
        for logged in self._unread:
            for name, value in logged.items():
                self._sums[name] = np.add(self._sums.get(name, 0.0), value, dtype=float).tolist()
        self._unread.clear()

    def check_health(self) -> None:
        health.check_parameters(self.trainer, self._at_start, self.update)
        if self.finished:
            health.check_result(self.trainer, self.update)

    def report(self, write: Callable[[dict[str, Any]], None]) -> None:
        self.check_health()
        self._read_logged()
        line: dict[str, Any] = {
            "update": self.update,
            "epoch": self.epoch,
            "train_seconds": self.train_seconds,
            "learning_rate": self._rate_after(0),
        }
        updates = self.update - self.last_line_update
        line |= {name: np.divide(total, updates).tolist() for name, total in self._sums.items()}
        self._sums, self.last_line_update = {}, self.update
        chains = self.step.state("chains/")
        line |= {f"activity_{name}": float(states.mean()) for name, states in chains.items()}
        for kind, warning in health.warnings(self.trainer, chains, line).items():
            if warning and kind not in self._warned:
                log.warning(warning)
                self._warned.add(kind)
        for callback in self.trainer.callbacks:
            callback.report(self, line)
        if self._stop_reason:
            line["stopped"] = self._stop_reason
            log.info("Stopped: %s", self._stop_reason)
        write(line)
        if self.finished:
            for callback in self.trainer.callbacks:
                callback.finish(self)

    @cached_property
    def _checksum(self) -> int | None:
        return checksum(self.trainer.dataset)

    _SAVED = ("update", "train_seconds", "_stop_reason", "_sums", "last_line_update", "_at_start")

    def save(self) -> tuple[dict[str, Any], Arrays]:
        self._read_logged()
        arrays = with_prefix(arrays_of(self.trainer.model), "live/")
        arrays |= with_prefix(self.step.state(), "state/")
        for index, callback in enumerate(self.trainer.callbacks):
            for name, value in callback.state.items():
                if not isinstance(value, np.ndarray | np.generic | int | float | str):
                    raise UserError(
                        f"{type(callback).__name__}.state['{name}'] cannot be saved as it is. "
                        "Keep arrays, numbers and text there."
                    )
            arrays |= with_prefix(callback.state, f"callbacks/{index}/")
        position = {name.lstrip("_"): getattr(self, name) for name in self._SAVED}
        return position | {"data_checksum": self._checksum}, arrays

    def restore(self, header: dict[str, Any], arrays: Arrays) -> None:
        position, version = header["position"], header["version"]
        # Data from memory has none, and comes back as a file when its config is resumed.
        # Format 1 read numbers such as 3% as words, so its checksums of those do not compare.
        is_comparable = version > 1 or not self.batches.rows.table.formats
        if is_comparable and len({position["data_checksum"], self._checksum} - {None}) > 1:
            raise UserError(
                f"{self.batches.rows.table.source} has changed since this run began. Restore it, "
                "or start a new run from this one's model, with start_from."
            )
        for name in self._SAVED:
            setattr(self, name, position[name.lstrip("_")])
        set_arrays(self.trainer.model, strip_prefix(arrays, "live/"))
        self.step.restore(strip_prefix(arrays, "state/"))
        for index, callback in enumerate(self.trainer.callbacks):
            saved = strip_prefix(arrays, f"callbacks/{index}/")
            callback.state.update({name: x if x.ndim else x.item() for name, x in saved.items()})
        set_arrays(self._snapshot, strip_prefix(arrays, "model/"))
        self._snapshot_update = self.update
