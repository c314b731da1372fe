"""Runs trainers one after another into a run folder, saving and resuming them."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfng.errors import UserError
from mfng.graph.backend import describe_backend, use_backend
from mfng.model import Arrays
from mfng.progress import Progress
from mfng.storage.archive import strip_prefix, with_prefix
from mfng.storage.describe import describe_model
from mfng.storage.run_folder import RunFolder, to_json
from mfng.training.health import Diverged
from mfng.training.run import Run

if TYPE_CHECKING:
    from mfng.training.trainer import Trainer

log = logging.getLogger("mfng")

_SECONDS_BETWEEN_CHECKS = 0.5


class Interrupted(KeyboardInterrupt):
    """A signal ended the run, after a save if it has a folder."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, to act on them between updates. A second one acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def note(number: int, _: object) -> None:
        if received:
            raise Interrupted(number)
        received.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Session:
    def __init__(self, trainers: Sequence["Trainer"], folder: RunFolder | None) -> None:
        self.trainers, self.folder = trainers, folder
        self.lines: list[dict[str, Any]] = []
        self.phase = 0
        self.earlier: Arrays = {}  # the results of finished phases
        self.earlier_columns: list[Any] = []

    def train(self, resume: bool) -> None:
        saved = self.folder.prepare(self.trainers, resume) if self.folder else None
        model = self.trainers[0].model
        if self.folder and not saved and not model._is_loaded and not model._is_untouched():
            log.warning(
                "The model already has values, so config.yaml alone will not repeat this run."
            )
        if self.folder and saved:
            self.lines = self.folder.read_metrics()
        for phase, trainer in enumerate(self.trainers):
            self.phase, model = phase, trainer.model
            if saved and self.phase < saved[0]["phase"]:
                model._set_arrays(strip_prefix(saved[1], f"earlier/{self.phase}/"))
                model._columns = saved[0]["earlier_columns"][self.phase]
            else:
                with use_backend(trainer.backend), Progress() as progress:
                    progress.announce("Compiling (quick after the first time)")
                    run = Run(trainer, self.folder.path if self.folder else None)
                    if saved and self.phase == saved[0]["phase"]:
                        run._restore(saved[0]["position"], saved[1])
                        log.info("Resuming at update %d", run.update)
                    if self.folder and not run.finished:
                        start = {"phase": self.phase, "from_update": run.update}
                        self.folder.record_backend(start | describe_backend())
                    progress.announce("Training")
                    try:
                        self._loop(run, progress)
                    finally:
                        model._set_arrays(run.model._get_arrays())
                        run._step.feed.release()
            self.earlier |= with_prefix(model._get_arrays(), f"earlier/{self.phase}/")
            self.earlier_columns.append(model._columns)

    def _loop(self, run: Run, progress: Progress) -> None:
        with _deferred_signals() as signals:
            if run.update == 0:
                self._save(run)
            elif run.finished and run._last_line_update != run.update:  # resumed, but shortened
                run._report(self._write)
                self._save(run)
            saved_at = checked_at = time.monotonic()
            while not run.finished:
                run._advance()
                if run._line_is_due:
                    run._report(self._write)
                now = time.monotonic()
                due = now - saved_at >= run.trainer.checkpoint_seconds
                if due or signals or run.finished or now - checked_at > _SECONDS_BETWEEN_CHECKS:
                    checked_at = now
                    if due or signals or not run._is_on_device:  # there it waits for a line
                        run._check_health()
                    progress.show(run._progress, f"epoch {run.epoch:.1f}, update {run.update}")
                if due or signals or run.finished:
                    self._save(run)
                    saved_at = time.monotonic()
                if signals:
                    raise Interrupted(signals[0])

    def _write(self, line: dict[str, Any]) -> None:
        if len(self.trainers) > 1:
            line = {"phase": self.phase} | line
        self.lines.append(line)
        if self.folder:
            self.folder.append_metrics(to_json(line))

    def _save(self, run: Run) -> None:
        if self.folder is None:
            return
        header, model_arrays = describe_model(run.model)
        position, arrays = run._save()
        header |= {
            "phase": self.phase,
            "position": position,
            "finished": run.finished and self.phase == len(self.trainers) - 1,
            "earlier_columns": self.earlier_columns,
        }
        self.folder.save_checkpoint(header, model_arrays | arrays | self.earlier)


def train_phases(
    trainers: Sequence["Trainer"], out: Path | None, resume: bool
) -> list[dict[str, Any]]:
    if out is None:
        if resume:
            raise UserError("To resume, name the run folder with 'out'.")
        session = _Session(trainers, None)
        session.train(resume)
        return session.lines
    folder = RunFolder(out)
    with folder.locked():
        session = _Session(trainers, folder)
        try:
            session.train(resume)
        except Diverged as error:
            raise Diverged(f"{error} The last good checkpoint stays in {out}.") from None
    return session.lines
