"""A run's folder: its resolved config, its metrics and its two newest checkpoints."""

import contextlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mfng.component import Component
from mfng.errors import UserError
from mfng.model import Arrays
from mfng.progress import log
from mfng.storage.archive import read_archive, write_archive, write_atomically, writing
from mfng.storage.describe import Describer
from mfng.storage.locks import try_lock

Checkpoint = tuple[dict[str, Any], Arrays]

# Settings of a trainer that may differ when it resumes.
_MAY_CHANGE = ("backend", "checkpoint_seconds")
_LENGTH = ("epochs", "updates", "time_budget")  # unless its stage is over


def _flatten(node: yaml.Node, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, yaml.ScalarNode):
        yield name, node.value
        return
    is_list = isinstance(node, yaml.SequenceNode)
    pairs = list(enumerate(node.value)) if is_list else [(key.value, x) for key, x in node.value]
    is_object = node.tag.startswith("!obj:")
    yield name, node.tag if is_object else f"[{', '.join(str(key) for key, _ in pairs)}]"
    for key, child in pairs:
        yield from _flatten(child, f"{name}.{key}" if name else str(key))


def _settings(text: str, stage: int) -> dict[str, str]:
    """Those that must last when a run resumes in this stage, by dotted name."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        return {"config": "not YAML"}
    stems = [""]
    if isinstance(root, yaml.SequenceNode):
        stems = [f"{index}." for index in range(len(root.value))]
    free = {stem + name for stem in stems for name in _MAY_CHANGE}
    free |= {stem + name for stem in stems[stage:] for name in _LENGTH}
    return {name: value for name, value in _flatten(root, "") if name not in free} if root else {}


def expand_path(text: str) -> str:
    return os.path.expanduser(os.path.expandvars(text))


def read_json(path: Path) -> Any:
    """None for a record that is absent, or that a crash has cut short."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())


def _same(old: str, new: str | None) -> bool:
    """A config that was edited by hand may spell a value otherwise."""
    with contextlib.suppress(ArithmeticError):
        return old == new or Decimal(old) == Decimal(str(new))
    return False


def to_json(line: dict[str, Any]) -> str:
    """Strict JSON: NumPy's numbers become plain ones, and NaN becomes null."""

    def plain(value: Any) -> Any:
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps({name: plain(value) for name, value in line.items()})


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._written: dict[Path, str] = {}
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / "checkpoint.npz"
        self.previous = path / "checkpoint.previous.npz"

    @property
    def holds_a_run(self) -> bool:
        return self.metrics.exists() or self.has_checkpoint

    @property
    def has_checkpoint(self) -> bool:
        return self.checkpoint.exists() or self.previous.exists()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with try_lock(self.path) as is_ours:
            if is_ours is False:
                raise UserError(
                    f"Another process is writing to {self.path}. Wait for it, or choose "
                    "another --out."
                )
            yield

    def settings(self) -> dict[str, str]:
        """The text of each in config.yaml, by dotted name."""
        return _settings(self.config.read_text("utf-8"), 0) if self.config.is_file() else {}

    def prepare(self, trainers: Sequence[Component], resume: bool) -> Checkpoint | None:
        """Write the config, and return the checkpoint to go on from, if there is one."""
        has_begun = self.has_checkpoint or bool(self.read_metrics())
        if has_begun and not resume:
            raise UserError(
                f"{self.path} already holds a run. Continue it with --resume, choose another "
                "--out, or delete it."
            )
        saved = self.read_checkpoint() if self.has_checkpoint else None
        if saved and saved[0].get("is_trial"):
            raise UserError(
                f"{self.path} holds a search that has not finished. Continue it with mfng fit "
                "--resume, or train this config into another --out."
            )
        # A path that was written as relative, or with a variable, stays so.
        stored = (x for name, x in self.settings().items() if name.endswith(".path") and saved)
        self._written = {(self.path / expand_path(x)).resolve(): x for x in stored}
        describer = Describer(relocate=self._name_within)
        text = describer.describe(trainers[0] if len(trainers) == 1 else list(trainers))
        files = describer.companions()
        if saved:
            self._check_same_settings(text, saved[0]["phase"])
            # A loaded model may since have been trained in place, so its first copy stands.
            files = {
                n: x
                for n, x in files.items()
                if n not in describer.models or not (self.path / n).exists()
            }
            self._refuse_to_replace(
                files, f"Resume the run as it was with: mfng train {self.config} --resume"
            )
        elif resume:
            log.info("There is no checkpoint in %s, so the run starts anew.", self.path)
        files[self.config.name] = text.encode()
        if not self.holds_a_run:
            self._refuse_to_replace(files, "Choose another --out.")
        if "__main__" in describer.modules:
            log.warning("Only this script can open %s. Move its classes into a module.", self.path)
        # Lines past the checkpoint are about to be written again.
        with writing(self.metrics), self.metrics.open("a+b") as stream:
            stream.seek(0)
            kept = stream.read(saved[0]["metrics_bytes"] if saved else 0)
            stream.truncate(kept.rfind(b"\n") + 1)
        if saved and len(kept) < saved[0]["metrics_bytes"]:
            log.warning("%s has lost lines. The run goes on without them.", self.metrics)
        for name, content in files.items():
            write_atomically(self.path / name, content)
        return saved

    def _name_within(self, path: Path) -> str | None:
        """The folder's own files go by name alone, so that it can move."""
        is_own = path.parent.resolve() == self.path.resolve()
        return path.name.replace("${", "$${") if is_own else self._written.get(path.resolve())

    def _refuse_to_replace(self, files: dict[str, bytes], remedy: str) -> None:
        for name, content in files.items():
            if (self.path / name).exists() and (self.path / name).read_bytes() != content:
                raise UserError(
                    f"{self.path / name} would be replaced by a different file. {remedy}"
                )

    def _check_same_settings(self, text: str, stage: int) -> None:
        stored = self.config.read_text("utf-8") if self.config.exists() else text
        old, new = _settings(stored, stage), _settings(text, stage)
        # A setting that only the new text has was added by a later release.
        changes = [
            f"{sign} {name}: {side.get(name, 'absent')}"
            for name in old
            if not _same(old[name], new.get(name))
            for sign, side in [("-", old), ("+", new)]
        ]
        if changes:
            raise UserError(
                f"The run in {self.path} has other settings (-) than these (+):\n"
                + "\n".join(changes[:10])
                + f"\nResume it as it was with: mfng train {self.config} --resume\n"
                "To change settings, start a new run from its model, with !pkl:."
            )

    def record_backend(self, entry: dict[str, Any]) -> None:
        """One entry each time that training starts or resumes."""
        path = self.path / "ran_on.json"
        entries = read_json(path) or []
        write_atomically(path, json.dumps([*entries, entry], indent=2).encode())

    def append_metrics(self, line: str) -> None:
        with writing(self.metrics), self.metrics.open("ab") as stream:
            stream.write(line.encode() + b"\n")

    def read_metrics(self) -> list[dict[str, Any]]:
        if not self.metrics.exists():
            return []
        *whole, _ = self.metrics.read_bytes().split(b"\n")  # the last may be half written
        try:
            return [json.loads(line) for line in whole if line.strip()]
        except ValueError as error:
            raise UserError(
                f"{self.metrics} has a line that is not JSON ({error}). Remove it."
            ) from None

    def save_checkpoint(self, header: dict[str, Any], arrays: Arrays) -> None:
        with writing(self.metrics), self.metrics.open("ab") as stream:
            os.fsync(stream.fileno())
            header = header | {"metrics_bytes": stream.tell()}
        write_archive(self.checkpoint, header, arrays, keep_as=self.previous)

    def read_checkpoint(self) -> Checkpoint:
        if not self.has_checkpoint:
            raise UserError(
                f"{self.path} holds no checkpoint. Name a run folder or an exported file."
            )
        # The newest is absent for a moment during each save.
        path = self.checkpoint if self.checkpoint.exists() else self.previous
        remedy = "Restore it from a backup."
        if path != self.previous and self.previous.exists():
            remedy = f"Delete it to go back to the one before, {self.previous.name}."
        header, arrays = read_archive(path, remedy)
        if header is None or "position" not in header:
            raise UserError(f"{path} is not a checkpoint of mfng. {remedy}")
        return header, arrays
