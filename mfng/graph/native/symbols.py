"""Kernels that compiled graphs reach through C symbols.

Were a kernel linked into the graphs, Numba would optimise it again at every level of every one.
"""

import functools
import hashlib
import multiprocessing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import pytensor
import scipy
from llvmlite import binding
from numba import types

jit = functools.partial(
    numba.njit,
    fastmath={"reassoc", "contract", "nsz"},
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)

# The symbol behind numba.get_num_threads, which itself would make its caller uncacheable.
# It is declared as Numba declares it, but only its low 32 bits are set.
thread_count = types.ExternalFunction("get_num_threads", types.intp())


@functools.cache
def source_digest() -> str:
    """Of all that kernels are made from. Numba would look at a kernel's own file alone."""
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    blas = scipy.__version__.encode() + bytes([has_wide_blas()])
    return hashlib.sha256(b"".join([blas, *(file.read_bytes() for file in files)])).hexdigest()[:16]


def has_wide_blas() -> bool:
    """Whether SciPy was built with 64-bit integers in the BLAS that kernels call."""
    return bool(scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"))


@functools.cache
def publish(external: Any, function: Callable[..., None], parallel: bool = False) -> Any:
    """Compile a kernel, or fetch it from the cache, and give it its symbol."""
    method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()  # starts the thread pool, which cached parallel code expects
    multiprocessing.set_start_method(method, force=True)  # which that has fixed, in Numba 0.68
    folder = Path(pytensor.config.base_compiledir, "mfng_kernels", source_digest())
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        options = {"cache": True, "error_model": "numpy", "parallel": parallel}
        compiled = numba.cfunc(external.sig, **options)(function)
    finally:
        numba.config.CACHE_DIR = usual
    binding.add_symbol(external.symbol, compiled.address)
    return compiled
