"""One interface over local processes and a Dask cluster."""

import concurrent.futures
import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from mfng.cluster.launch import share_gpu, worker_environment
from mfng.errors import UserError
from mfng.graph.backend import current_backend
from mfng.graph.function import device_runner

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


def _cards() -> list[str]:
    """The devices that JAX jobs would use, as CUDA_VISIBLE_DEVICES names them."""
    count = device_runner().device_count() if current_backend() == "jax" else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


@contextlib.contextmanager
def _local(workers: int | None, jobs: int) -> Iterator[Pool]:
    """Threads that each wait for a process, so that a crash takes only its own job."""
    share_gpu()
    cards = _cards()
    workers, turns = max(1, min(workers or len(cards) or _cores(), jobs)), itertools.cycle(cards)

    def take_card() -> None:
        if cards:
            worker_environment.CUDA_VISIBLE_DEVICES = next(turns)

    executor = concurrent.futures.ThreadPoolExecutor(workers, initializer=take_card)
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
def _explaining_loss(client: Any, address: str) -> Iterator[None]:
    """Dask raises errors of many kinds when its scheduler goes."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        is_cancelled = isinstance(error, concurrent.futures.CancelledError | ConnectionError)
        if client.status == "running" and not is_cancelled:
            raise
        raise UserError(
            f"The Dask scheduler at {address} was lost. Run the command again to go on."
        ) from None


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
    with client, _explaining_loss(client, address):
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
    return _dask(scheduler) if scheduler else _local(workers, jobs)
