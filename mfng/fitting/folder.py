"""The run folder of a `fit`: at any time a usable model, and the search's state to go on from."""

import contextlib
import math
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mfng.config.saved import model_from_archive
from mfng.errors import UserError
from mfng.fitting.search import Search
from mfng.model import Arrays
from mfng.progress import log
from mfng.storage.archive import read_archive, write_archive, writing
from mfng.storage.describe import describe_model
from mfng.storage.run_folder import RunFolder
from mfng.tables.table import Table
from mfng.training.trainer import Trainer

STATE = "search.npz"


def read_state(out: Path) -> tuple[dict[str, Any], Arrays] | None:
    if not (out / STATE).is_file():
        return None
    header, arrays = read_archive(out / STATE, "Choose another --out.")
    if header is None or "search" not in header:
        raise UserError(f"{out / STATE} is not from mfng fit. Choose another --out.")
    return header, arrays


def _checksum(table: Table) -> int:
    total = 0 if table.weights is None else zlib.crc32(table.weights.tobytes())
    for chunk in table.chunks():
        total = zlib.crc32(table.take(chunk).astype(float).tobytes(), total)
    return total


class FitFolder:
    """A run is made in a folder inside it, and its files then replace those of the one before."""

    def __init__(self, path: Path, search: Search, settings: dict[str, Any]) -> None:
        self.path, self.search, self.is_finished = path, search, False
        self._own: list[str] = []  # the files that may be replaced
        data = [_checksum(search.plan.table), search.plan.kinds, search.plan.levels]
        self._settings = {"data": zlib.crc32(repr(data).encode())} | settings

    def restore(self, header: dict[str, Any], arrays: Arrays) -> None:
        self._own = header["files"]
        if header["search"]["best"] is None:
            return
        for name in reversed(self._settings):
            if header["settings"][name] != self._settings[name]:
                raise UserError(
                    f"The fit in {self.path} began with other {name}. Resume it as it was, or "
                    "choose another --out."
                )
        model = model_from_archive(header, arrays, str(self.path / STATE))
        self.search.restore(header["search"], model, arrays["held_out"])
        self.search.budget.charge(min(header["spent"], header["seconds"] or math.inf))
        is_longer = (self.search.budget.seconds or 0) > (header["seconds"] or 0)
        self.is_finished = header["finished"] and not is_longer
        log.info("Resuming after %d trials", self.search.trials)

    def save(self) -> None:
        search, budget = self.search, self.search.budget
        header, arrays = describe_model(search.best.model) if search.best else ({}, {})
        header |= {"search": search.state(), "settings": self._settings, "files": self._own}
        header |= {"seconds": budget.seconds, "spent": budget.spent(), "finished": self.is_finished}
        scores = {"held_out": search.best.per_row} if search.best else {}
        write_archive(self.path / STATE, header, arrays | scores)

    @contextlib.contextmanager
    def next_run(self) -> Iterator[Path]:
        inner = self.path / ".next"
        shutil.rmtree(inner, ignore_errors=True)
        try:
            yield inner
            names = sorted(x.name for x in inner.iterdir() if not x.name.startswith("."))
            for name in names:
                if name not in self._own and (self.path / name).exists():
                    raise UserError(f"{self.path / name} would be replaced. Choose another --out.")
            stale, self._own = set(self._own) - set(names), sorted({*self._own, *names})
            self.save()
            with writing(self.path):
                for name in names:
                    (inner / name).replace(self.path / name)
                for name in stale:
                    (self.path / name).unlink(missing_ok=True)
            self._own = names
        finally:
            shutil.rmtree(inner, ignore_errors=True)

    def publish_trial(self, trainer: Trainer) -> None:
        """The best trial's model, beside the config that would train its like on all rows."""
        assert self.search.best
        header, arrays = describe_model(self.search.best.model)
        position = {"update": self.search.best.recipe.updates}
        header |= {"phase": 0, "position": position, "finished": False, "is_trial": True}
        with self.next_run() as inner:
            inner.mkdir()
            RunFolder(inner).prepare([trainer], resume=False)
            RunFolder(inner).save_checkpoint(header, arrays)
