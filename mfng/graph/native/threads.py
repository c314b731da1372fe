"""Kernels on several threads. They release the GIL, so Python's own threads serve."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from threadpoolctl import ThreadpoolController

_MIN_NANOSECONDS = 100_000  # of work, below which waking another thread does not pay
_lent = contextvars.ContextVar("threads", default=1)


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """The threads that BLAS may use, which `OMP_NUM_THREADS` and threadpoolctl set."""
    if libraries := _blas().lib_controllers:
        return int(min(library.num_threads for library in libraries))
    asked = os.environ.get("OMP_NUM_THREADS", "")  # threadpoolctl does not see Apple's Accelerate
    return int(asked) if asked.isdecimal() and int(asked) else os.cpu_count() or 1


@contextlib.contextmanager
def kernel_threads() -> Iterator[None]:
    """Lend BLAS's threads to the kernels: two pools would fight over the cores."""
    token = _lent.set(threads := thread_count())
    try:
        # Not set_num_threads, after which threadpoolctl 3.8 ignores every other thread's limits.
        with _blas().limit(limits=1) if threads > 1 else contextlib.nullcontext():
            yield
    finally:
        _lent.reset(token)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """By process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "mfng")


def share_out(work: Callable[[int, int], object], count: int, nanoseconds: float) -> None:
    """Call ``work(first, last)`` on parts of a range, which in all takes about so long."""
    parts = int(min(_lent.get(), count, (nanoseconds / _MIN_NANOSECONDS) ** 0.5 + 0.5))
    if parts <= 1:
        work(0, count)
        return
    ends = [count * part // parts for part in range(parts + 1)]
    others = [_pool(os.getpid()).submit(work, *ends[i : i + 2]) for i in range(1, parts)]
    try:
        work(*ends[:2])
    finally:
        for other in others:
            other.result()
