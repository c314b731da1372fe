"""Which of PyTensor's back ends compiles the graphs, and on how many threads."""

import contextlib
import contextvars
import functools
import os
import typing
from collections.abc import Iterator
from typing import Any, Literal

import numba
import pytensor
import scipy.linalg  # noqa: F401  (loads the BLAS that compiled code calls)
from pytensor.compile.mode import Mode, get_mode
from pytensor.link.vm import VMLinker
from pytensor.scan.op import Scan
from threadpoolctl import ThreadpoolController

from mfng.errors import UserError, suggest
from mfng.graph.rewrite import CONTIGUOUS_ROWS, PAIRWISE_ARITHMETIC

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


def compile_mode(backend: str) -> Mode:
    if backend == "python":
        return Mode(VMLinker(use_cloop=False, c_thunks=False), "fast_compile").including(
            PAIRWISE_ARITHMETIC
        )
    mode = Mode("cvm", "fast_run")
    if backend == "numba":
        mode = get_mode("NUMBA").including(CONTIGUOUS_ROWS)
    # Our loops hoist their own invariants, and looking again takes seconds.
    return mode.excluding("all_pushout_opt", "scan_merge")


def scan_mode() -> Mode | None:
    """PyTensor 3.0 compiles the inside of a Python-mode scan to C unless told otherwise."""
    inherits_mode = hasattr(Scan, "link_mode")
    return compile_mode("python") if current_backend() == "python" and not inherits_mode else None


def without_c_compiler() -> contextlib.AbstractContextManager[None]:
    """And 3.4 does so whenever it can find a compiler."""
    return pytensor.config.change_flags(cxx="")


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
    threads, before = thread_count(), numba.get_num_threads()
    numba.set_num_threads(min(threads, before))
    try:
        # Not set_num_threads, after which threadpoolctl 3.8 ignores every other thread's limits.
        with _blas().limit(limits=1) if threads > 1 else contextlib.nullcontext():
            yield
    finally:
        numba.set_num_threads(before)
