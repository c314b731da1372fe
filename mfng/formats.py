"""Kinds of file that outer layers add, by suffix, so that the core need not import those layers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

Handlers: TypeAlias = dict[str, Callable[..., Any]]

DATASETS: Handlers = {}  # (path, **options) -> Dataset
MODEL_READERS: Handlers = {}  # (path) -> Model
MODEL_WRITERS: Handlers = {}  # (path, model)
SAMPLE_WRITERS: Handlers = {}  # (path, model) -> a function of the samples' codes

_PACKED = (".gz", ".bz2", ".xz")


def handler(handlers: Handlers, path: Path) -> Callable[..., Any] | None:
    """A packed file goes by the suffix inside."""
    inner = path.with_suffix("") if path.suffix.lower() in _PACKED else path
    return handlers.get(inner.suffix.lower())
