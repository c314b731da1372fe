"""One interface over local processes and a Dask cluster."""

import concurrent.futures
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from mfng.cluster.launch import share_gpu
from mfng.errors import UserError

_CONNECT_SECONDS = 20


@dataclass
class Pool:
    submit: Callable[..., Any]
    first_done: Callable[[Iterable[Any]], set[Any]]
    workers: int
    threads: int  # for each job
    is_remote: bool


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def _local(workers: int) -> Iterator[Pool]:
    """Threads that each wait for a process, so that a crash takes only its own job."""
    share_gpu()
    executor = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        yield Pool(
            executor.submit,
            lambda futures: concurrent.futures.wait(futures, return_when="FIRST_COMPLETED").done,
            workers,
            threads=max(1, _cores() // workers),
            is_remote=False,
        )
    finally:
        executor.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _dask(address: str) -> Iterator[Pool]:
    try:
        import distributed
    except ModuleNotFoundError:
        raise UserError("--scheduler needs Dask: pip install 'mfng[dask]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address} ({error}). Check the address."
        ) from None
    with client:
        yield Pool(
            lambda *arguments: client.submit(*arguments, pure=False),
            lambda futures: set(
                distributed.wait(list(futures), return_when="FIRST_COMPLETED").done
            ),
            workers=max(1, sum(client.nthreads().values())),
            threads=1,  # Dask gives a task one of its worker's threads
            is_remote=True,
        )


def open_pool(
    scheduler: str | None, workers: int | None, jobs: int
) -> contextlib.AbstractContextManager[Pool]:
    return _dask(scheduler) if scheduler else _local(max(1, min(workers or _cores(), jobs)))
