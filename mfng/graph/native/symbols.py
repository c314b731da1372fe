"""Kernels that compiled graphs reach through C symbols.

Were a kernel linked into the graphs, Numba would optimise it again at every level of every one.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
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
def publish(external: Any, function: Callable[..., None], parallel: bool = False) -> Any:
    """Compile a kernel, or fetch it from the cache, and give it its symbol."""
    numba.get_num_threads()  # starts the thread pool, which cached parallel code expects
    compiled = numba.cfunc(external.sig, cache=True, error_model="numpy", parallel=parallel)(
        function
    )
    binding.add_symbol(external.symbol, compiled.address)
    return compiled
