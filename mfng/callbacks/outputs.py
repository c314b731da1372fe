"""Callbacks that write more files into the run folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic

from mfng.component import Count, Natural
from mfng.progress import log
from mfng.storage.export import export
from mfng.storage.outputs import check_output
from mfng.training.callback import Callback, Run, begin, is_due


@dataclass(eq=False)
class Snapshots(Callback):
    """Exports the model into the run folder, as `<name>_<update>.npz`.

    Args:
        name: The start of the files' names.
        at_updates: After which updates.
        every_updates: And after every so many.

    Example:
        >>> import mfng, numpy as np
        >>> data, callback = mfng.datasets.Array(np.eye(4)), mfng.Snapshots(at_updates=[1])
        >>> trainer = mfng.Trainer(data, mfng.DBM([4, 2]), callbacks=[callback], updates=2)
        >>> lines = trainer.train("run")
        >>> early = mfng.load("run/model_1.npz")
    """

    name: Annotated[str, pydantic.Field(pattern=r"^[^/\\]+$")] = "model"
    at_updates: Sequence[Natural] = ()
    every_updates: Count | None = None

    def report(self, run: Run, line: dict[str, Any]) -> None:
        if run.folder is not None and is_due(self, run.update):
            path = run.folder / f"{self.name}_{run.update}.npz"
            check_output(path, (".npz",), run.trainer)
            export(run.model, path)

    def finish(self, run: Run) -> None:
        if late := [update for update in self.at_updates if update > run.update]:
            log.warning(
                "The run ended at update %d, before the snapshot at %d.", run.update, late[0]
            )


@is_due.register
def _is_due(callback: Snapshots, update: int) -> bool:
    periodic = callback.every_updates is not None and update % callback.every_updates == 0
    return periodic or update in callback.at_updates


@dataclass(eq=False)
class SamplePicture(Callback):
    """Writes samples.png into the run folder when the run ends.

    Args:
        count: How many samples it shows.

    Example:
        >>> import mfng
        >>> callbacks = [mfng.SamplePicture(count=100)]
    """

    count: Annotated[Count, pydantic.Field(le=2500)] = 64

    def finish(self, run: Run) -> None:
        from mfng.plots import pictures, style  # matplotlib takes a second to import

        if run.folder is not None:
            style.save(pictures.samples(run.model, self.count), run.folder / "samples.png")
            log.info("Samples are in %s", run.folder / "samples.png")


@begin.register(Snapshots)
@begin.register(SamplePicture)
def _begin(callback: Callback, run: Run) -> None:
    if run.folder is None:
        log.warning("%s writes nothing without a run folder.", type(callback).__name__)
    elif isinstance(callback, Snapshots) and 0 in callback.at_updates:
        callback.report(run, {})
