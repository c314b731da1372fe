"""A grid of runs, each in a run folder of its own, and their ranking."""

import hashlib
import json
import math
import signal
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mfng.callbacks.likelihood import Likelihood
from mfng.cluster.grid import folder_name
from mfng.cluster.job import PAUSED, RESULT, SCORE_DATA
from mfng.cluster.launch import (
    FILES_VARIABLE,
    LOG,
    Files,
    last_words,
    read_files,
    run_in_folder,
    run_on_files,
)
from mfng.cluster.pool import Pool
from mfng.coding.rows import Rows
from mfng.config.load import load_trainers
from mfng.errors import UserError
from mfng.graph.backend import current_backend
from mfng.progress import log
from mfng.storage.archive import write_atomically
from mfng.storage.describe import Describer
from mfng.storage.run_folder import RunFolder, read_json
from mfng.tables.table import Dataset, table_of
from mfng.training.settings import coded_model
from mfng.training.trainer import Trainer

REMOTE_SLICE_SECONDS = 600  # a remote run sends its checkpoint back this often
MAX_SHIPPED_BYTES = 1_000_000_000  # a larger file must be on the workers, at the same path
_PORTABLE = "portable_"


@dataclass(eq=False)
class Point:
    values: dict[str, str]
    folder: Path
    result: dict[str, Any] | None = None
    error: str | None = None
    backend: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    portable: Files = field(default_factory=dict)  # its YAML, with paths that work on a worker
    needs: set[Path] = field(default_factory=set)

    @property
    def score(self) -> float:
        value = (self.result or {}).get("log_likelihood")
        return -math.inf if value is None else float(value)


def _shipped_name(path: Path) -> str:
    return f"files/{hashlib.sha256(bytes(path)).hexdigest()[:12]}/{path.name}"


@dataclass
class Sweep:
    config: Path
    out: Path
    overrides: Sequence[str]
    data: Dataset | None
    max_steps: int
    trust: bool
    scored_on: str = "the training data"
    _shipped: dict[Path, Any] = field(default_factory=dict)

    def _score_data(self, trainer: Trainer) -> Dataset:
        """Never a config's test set: choosing by it would spoil it."""
        if self.data is not None:
            self.scored_on = "--data"
            Rows(table_of(self.data), coded_model(trainer))
            return self.data
        for callback in trainer.callbacks:
            if isinstance(callback, Likelihood) and callback.name == "valid" and callback.dataset:
                self.scored_on = "the validation data"
                return callback.dataset
        return trainer.dataset

    def prepare(self, values: dict[str, str]) -> Point:
        """Check a point's config and write it out. A mistake is that point's failure alone."""
        point = Point(values, self.out / folder_name(values))
        overrides = [*self.overrides, *(f"{key}={value}" for key, value in values.items())]
        try:
            trainers = load_trainers(self.config, overrides, self.trust)
            data, folder = self._score_data(trainers[-1]), RunFolder(point.folder)
            with folder.locked():
                folder.prepare(trainers, resume=True)
        except UserError as error:
            point.error = " ".join(str(error).splitlines())
            return point

        point.backend = trainers[-1].backend

        def ship(path: Path) -> str | None:
            files = path.iterdir() if path.is_dir() else [path]
            if sum(file.stat().st_size for file in files) > MAX_SHIPPED_BYTES:
                return None
            point.needs.add(path)
            return f"${{{FILES_VARIABLE}}}/{_shipped_name(path)}"

        describer = Describer("score")
        score = describer.describe(data)
        for name, content in (describer.companions() | {SCORE_DATA: score.encode()}).items():
            write_atomically(point.folder / name, content)
        for name, thing, stem in [
            (folder.config.name, trainers if len(trainers) > 1 else trainers[0], "array"),
            (SCORE_DATA, data, "score"),
        ]:
            point.portable[_PORTABLE + name] = Describer(stem, ship).describe(thing).encode()
        recipe = f"{folder.config.read_text('utf-8')}{score}{self.max_steps}"
        point.settings = {
            "trust": self.trust,
            "max_steps": self.max_steps,
            "backend": current_backend(),
            "fingerprint": hashlib.sha256(recipe.encode()).hexdigest(),
        }
        self._read_result(point)
        return point

    def _read_result(self, point: Point) -> None:
        result = read_json(point.folder / RESULT) or {}
        point.result = (
            result if result.get("fingerprint") == point.settings["fingerprint"] else None
        )

    def _submit(self, pool: Pool, point: Point) -> Any:
        prefix = _PORTABLE if pool.is_remote else ""
        settings = point.settings | {
            "config": prefix + "config.yaml",
            "score_data": prefix + SCORE_DATA,
            "pause_after": REMOTE_SLICE_SECONDS if pool.is_remote else None,
        }
        arguments = ["train", json.dumps(settings)]
        if not pool.is_remote:
            return pool.submit(run_in_folder, point.folder, arguments, pool.threads)
        for path in point.needs - self._shipped.keys():
            # A task, not scattered data, so that Dask can send it again if its worker dies.
            self._shipped[path] = pool.submit(dict, read_files(path, _shipped_name(path)))
        own = read_files(point.folder) | point.portable
        del own["config.yaml"]  # the worker's has other paths
        return pool.submit(
            run_on_files, arguments, pool.threads, own, *(self._shipped[x] for x in point.needs)
        )

    def _collect(self, point: Point, outcome: Any) -> int:
        if isinstance(outcome, int):
            return outcome
        status, files = outcome
        files.pop("config.yaml", None)
        with RunFolder(point.folder).locked():
            # The checkpoint refers to the metrics, and the result to the checkpoint.
            for name in sorted(files, key=lambda name: (name == RESULT, name == "checkpoint.npz")):
                write_atomically(point.folder / Path(name).name, files[name])
        return int(status)

    def run(self, pool: Pool, points: Sequence[Point]) -> None:
        running = {self._submit(pool, x): x for x in points if not x.result and not x.error}
        log.info("%d of %d points to run, on %d workers", len(running), len(points), pool.workers)
        while running:
            for future in pool.first_done(running):
                point = running.pop(future)
                try:
                    status = self._collect(point, future.result())
                    if status in (PAUSED, -signal.SIGTERM) and pool.is_remote:
                        running[self._submit(pool, point)] = point
                        continue
                    self._read_result(point)
                    if point.result is None:
                        logged = read_files(point.folder).get(LOG, b"")
                        point.error = last_words(logged, status)
                except CancelledError:  # the scheduler is gone, which is no fault of the point
                    raise
                except Exception as error:  # Dask raises whatever befell the task or its worker
                    point.error = f"{type(error).__name__}: {error}"
                log.info("%s: %s", point.folder.name, point.error or f"{point.score:.3f}")


def ranking(points: Sequence[Point]) -> list[dict[str, Any]]:
    rows = []
    for rank, point in enumerate(sorted(points, key=lambda point: -point.score), 1):
        result = point.result or {}
        figures = {
            key: result.get(key) for key in ("log_likelihood", "reliable", "epoch", "train_seconds")
        }
        status = "done" if result else f"failed: {point.error}" if point.error else "unfinished"
        rows.append(
            {"rank": rank, **point.values, **figures, "run": point.folder.name, "status": status}
        )
    return rows
