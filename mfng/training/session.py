"""Runs trainers in stages into a run folder, saving and resuming them."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.graph.function import describe_backend
from mfng.model import Arrays, arrays_of, history, is_untouched, set_arrays
from mfng.progress import Progress, log
from mfng.storage.archive import strip_prefix, with_prefix
from mfng.storage.describe import describe_model, keep_arguments_current
from mfng.storage.run_folder import Checkpoint, RunFolder, to_json
from mfng.training.callback import begin
from mfng.training.health import Diverged
from mfng.training.loop import Loop
from mfng.training.settings import TrainerSettings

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


class Session:
    def __init__(self, trainers: Sequence[TrainerSettings], folder: RunFolder | None) -> None:
        self.trainers, self.folder = trainers, folder
        self.lines: list[dict[str, Any]] = []
        self.stage = 0
        self.earlier: Arrays = {}  # the results of finished stages
        self.earlier_columns: list[Any] = []

    def train(self, resume: bool) -> None:
        for trainer in self.trainers:
            TrainerSettings.__post_init__(trainer)  # its fields may have been set since
            if self.folder:
                keep_arguments_current(trainer.model)
        saved = self.folder.prepare(self.trainers, resume) if self.folder else None
        model = self.trainers[0].model
        if self.folder and not saved and not history(model).is_loaded and not is_untouched(model):
            log.warning(
                "The model already has values, so config.yaml alone will not repeat this run."
            )
        if self.folder and saved:
            self.lines = self.folder.read_metrics()
        for self.stage, trainer in enumerate(self.trainers):  # noqa: B020
            model, prefix = trainer.model, f"earlier/{self.stage}/"
            if saved and self.stage < saved[0]["phase"]:
                set_arrays(model, strip_prefix(saved[1], prefix))
                history(model).coding = saved[0]["earlier_columns"][self.stage]
            else:
                is_resumed = saved and self.stage == saved[0]["phase"]
                with use_backend(trainer.backend), Progress() as progress:
                    self._train_stage(trainer, saved if is_resumed else None, progress)
            self.earlier |= with_prefix(arrays_of(model), prefix)
            self.earlier_columns.append(history(model).coding)

    def _train_stage(
        self, trainer: TrainerSettings, saved: Checkpoint | None, progress: Progress
    ) -> None:
        progress.announce("Compiling")
        if saved:  # the folder's copy of a DataFrame has lost its types
            history(trainer.model).coding = saved[0]["columns"]
        run = Loop(trainer, self.folder.path if self.folder else None)
        if saved:
            run.restore(*saved)
            log.info("Resuming at update %d", run.update)
        if self.folder and not run.finished:
            start = {"phase": self.stage, "from_update": run.update}
            self.folder.record_backend(start | describe_backend())
        progress.announce("Training")
        try:
            self.drive(run, progress)
        finally:
            set_arrays(trainer.model, arrays_of(run.model))
            run.step.feed.release()

    def drive(self, run: Loop, progress: Progress, until: int | None = None) -> None:
        """To the run's end, or whatever its length to the update ``until``."""
        with _deferred_signals() as signals:
            has_last_line = self.lines and run.last_line_update == run.update
            if run.update == 0:
                for callback in run.trainer.callbacks:
                    begin(callback, run)
                self._save(run)
            elif run.finished and not (until or has_last_line):  # shortened, or its log was lost
                run.report(self._write)
                self._save(run)
            saved_at = checked_at = time.monotonic()
            while run.update < until if until else not run.finished:
                run.advance(until - run.update if until else math.inf)
                if run.line_is_due:
                    run.report(self._write)
                now = time.monotonic()
                due = now - saved_at >= run.trainer.checkpoint_seconds
                if due or signals or run.finished or now - checked_at > _SECONDS_BETWEEN_CHECKS:
                    checked_at = now
                    if (
                        due or signals or not run.step.function.on_device
                    ):  # there it waits for a line
                        run.check_health()
                    progress.show(run.progress, f"epoch {run.epoch:.1f}, update {run.update}")
                if due or signals or run.finished:
                    self._save(run)
                    saved_at = time.monotonic()
                if signals:
                    raise Interrupted(signals[0])

    def _write(self, line: dict[str, Any]) -> None:
        if len(self.trainers) > 1:
            line = {"phase": self.stage} | line
        self.lines.append(line)
        if self.folder:
            self.folder.append_metrics(to_json(line))

    def _save(self, run: Loop) -> None:
        if self.folder is None:
            return
        header, model_arrays = describe_model(run.model)
        position, arrays = run.save()
        header |= {
            "phase": self.stage,
            "position": position,
            "finished": run.finished and self.stage == len(self.trainers) - 1,
            "earlier_columns": self.earlier_columns,
        }
        self.folder.save_checkpoint(header, model_arrays | arrays | self.earlier)


def train_stages(
    trainers: Sequence[TrainerSettings], out: Path | None, resume: bool
) -> list[dict[str, Any]]:
    if out is None:
        if resume:
            raise UserError("To resume, name the run folder with 'out'.")
        session = Session(trainers, None)
        session.train(resume)
        return session.lines
    folder = RunFolder(out)
    with folder.locked():
        session = Session(trainers, folder)
        try:
            session.train(resume)
        except Diverged as error:
            raise Diverged(f"{error} The last good checkpoint stays in {out}.") from None
    return session.lines


def train_further(run: Loop, updates: int) -> None:
    """For a caller that keeps the run, and may give it other rows between calls."""
    with Progress() as progress:
        Session([run.trainer], None).drive(run, progress, until=run.update + updates)
    run.check_health()
