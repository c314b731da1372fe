"""Compiled JAX functions whose state stays on the device."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mfng.graph.device.dispatch import lower
from mfng.graph.tree import Tensor

log = logging.getLogger("mfng")

_CPU_DATA_BYTES = 400_000_000  # there a copy of the data saves little, and costs the same memory
_MAX_DATA_BYTES = 4_000_000_000


def device() -> Any:
    return jax.devices()[0]


def describe_device() -> str:
    return "cpu" if device().platform == "cpu" else f"{device().platform}: {device().device_kind}"


@functools.cache
def announce() -> None:
    if device().platform == "cpu":
        log.warning("JAX finds no GPU, so it runs on the CPU. `mfng info` says what is missing.")


def room_for_data() -> int:
    """Bytes."""
    memory = (device().memory_stats() or {}).get("bytes_limit")
    return min(memory // 4, _MAX_DATA_BYTES) if memory else _CPU_DATA_BYTES


def upload(value: Any, dtype: str) -> Any:
    with jax.enable_x64():
        return value if isinstance(value, jax.Array) else jax.device_put(np.array(value, dtype))


class Runner:
    """The inputs at the positions `fixed` are sizes and step counts, which JAX compiles in."""

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], fixed: list[int]
    ) -> None:
        announce()
        lowered = lower(inputs, outputs)

        def once(*arguments: Any) -> list[Any]:
            return lowered(*(np.asarray(x) if i in fixed else x for i, x in enumerate(arguments)))

        def repeat(carried: tuple[int, ...], count: Any, stacked: list[Any], *shared: Any) -> Any:
            def call(index: Any, state: list[Any]) -> tuple[list[Any], list[Any]]:
                values = dict(enumerate(shared)) | dict(zip(carried, state, strict=True))
                results = once(*(x[index] for x in stacked), *values.values())
                logged = len(results) - len(carried)
                return [x.astype(np.float64) for x in results[:logged]], results[logged:]

            def step(index: Any, carry: Any) -> Any:
                logged, state = call(index, carry[1])
                return list(map(jnp.add, carry[0], logged)), state

            start = [shared[position] for position in carried]
            zeros = [jnp.zeros(x.shape, x.dtype) for x in jax.eval_shape(call, 0, start)[0]]
            return jax.lax.fori_loop(0, count, step, (zeros, start))

        self._once = jax.jit(once, static_argnums=fixed)
        self._repeat = functools.cache(
            lambda given: jax.jit(repeat, static_argnums=[0, *(3 + i - given for i in fixed)])
        )

    def __call__(self, *arguments: Any) -> list[Any]:
        with jax.enable_x64():
            return list(self._once(*arguments))

    def repeat(
        self, count: int, stacked: list[Any], shared: list[Any], carried: tuple[int, ...]
    ) -> tuple[list[Any], list[Any]]:
        """One call for each of the first ``count`` entries of the ``stacked`` arguments. Returns
        the sums of the outputs, and the last values of the ``carried`` ones among ``shared``.
        """
        with jax.enable_x64():
            run = self._repeat(len(stacked))
            sums, state = run(carried, upload(count, "int64"), stacked, *shared)
            return jax.block_until_ready((sums, state))
