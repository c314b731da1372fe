"""Where results may be written."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mfng.component import Component, arguments_of
from mfng.errors import UserError
from mfng.model import Model, history
from mfng.storage.run_folder import RunFolder, expand_path

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def _files_of_run(folder: RunFolder) -> Iterator[Path]:
    """Its own, and whatever its config names. Nothing is built, and nothing imported."""
    yield from (folder.config, folder.metrics, folder.checkpoint, folder.previous)
    for text in folder.settings().values():
        yield from (start / expand_path(text) for start in (folder.path, Path()))


def files_read(source: Any) -> Iterator[Path]:
    """By a path, a loaded model, or any component, however deep."""
    if isinstance(source, Path):
        yield source
        for folder in map(RunFolder, (source, source.parent)):
            yield from _files_of_run(folder) if folder.holds_a_run else ()
    elif isinstance(source, Component):
        yield from files_read(history(source).source if isinstance(source, Model) else None)
        yield from files_read(list(arguments_of(source).values()))
    elif isinstance(source, np.memmap):
        yield Path(str(source.filename))
    elif isinstance(source, list | tuple):
        for item in source:
            yield from files_read(item)


def check_output(path: Path, suffixes: tuple[str, ...], *inputs: Any) -> None:
    """Before any work is done. The files of a run in the same folder count as inputs too."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path}: end the name with one of {', '.join(suffixes)}.")
    for file in files_read([path.parent, *inputs]) if path.exists() else ():
        with contextlib.suppress(OSError, ValueError):  # most settings are no paths
            if path.samefile(file):
                break
    else:
        return
    raise UserError(f"{path} is also an input, and would be lost. Choose another name.")
