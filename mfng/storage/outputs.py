"""Where results may be written."""

from pathlib import Path
from typing import Any

from mfng.datasets.sources import File
from mfng.errors import UserError
from mfng.model import Model, history

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def check_output(path: Path, suffixes: tuple[str, ...], *inputs: Any) -> None:
    """Before any work is done. ``inputs`` are paths, datasets and models."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path}: end the name with one of {', '.join(suffixes)}.")
    for source in inputs:
        source = history(source).source if isinstance(source, Model) else source
        source = source.path if isinstance(source, File) else source
        if isinstance(source, str | Path):
            read = [Path(source), *Path(source).glob("checkpoint.*")]
            if path.resolve() in [file.resolve() for file in read]:
                raise UserError(f"{path} is also an input, and would be lost. Choose another name.")
