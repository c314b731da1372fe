"""Callbacks that write more files into the run folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic

from mfng.component import Count, Natural
from mfng.storage.export import export
from mfng.training.callbacks import Callback
from mfng.training.run import Run

log = logging.getLogger("mfng")


@dataclass(eq=False)
class Snapshots(Callback):
    """Exports the model as `<name>_<update>.npz`, at the listed updates and every so many."""

    name: Annotated[str, pydantic.Field(pattern=r"^[^/\\]+$")] = "model"
    at_updates: Sequence[Natural] = ()
    every_updates: Count | None = None

    def _due(self, update: int) -> bool:
        periodic = self.every_updates is not None and update % self.every_updates == 0
        return periodic or update in self.at_updates

    def report(self, run: Run, line: dict[str, Any]) -> None:
        if run.folder is not None and self._due(run.update):
            export(run.model, run.folder / f"{self.name}_{run.update}.npz")


@dataclass(eq=False)
class SamplePicture(Callback):
    """Writes samples.png when the run ends."""

    count: Annotated[Count, pydantic.Field(le=2500)] = 64

    def finish(self, run: Run) -> None:
        from mfng.plots import pictures, style  # matplotlib takes a second to import

        if run.folder is not None:
            style.save(pictures.samples(run.model, self.count), run.folder / "samples.png")
            log.info("Samples are in %s", run.folder / "samples.png")
