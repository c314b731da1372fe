"""Which back end runs the graphs."""

import contextlib
import contextvars
import os
import typing
from collections.abc import Iterator
from typing import Literal

from mfng.errors import UserError, suggest

Backend = Literal["numba", "c", "jax", "python"]
BACKENDS = typing.get_args(Backend)

_chosen: contextvars.ContextVar[str | None] = contextvars.ContextVar("backend", default=None)


def current_backend() -> str:
    name = _chosen.get() or os.environ.get("MFNG_BACKEND") or "numba"
    if name not in BACKENDS:
        raise UserError(f"There is no back end '{name}'. {suggest(name, BACKENDS)}")
    return name


@contextlib.contextmanager
def use_backend(name: str | None) -> Iterator[None]:
    """Compile with this back end inside the block. `None` keeps the current one."""
    token = _chosen.set(name or _chosen.get())
    try:
        yield
    finally:
        _chosen.reset(token)
