"""Compiled JAX functions whose state stays on the device."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mfng.errors import UserError
from mfng.graph.device.dispatch import lower
from mfng.graph.host import Shared, Values
from mfng.graph.tree import Tensor
from mfng.progress import log

_CPU_DATA_BYTES = 400_000_000  # there a copy of the data saves little, and costs the same memory
_MAX_DATA_BYTES = 4_000_000_000


def device() -> Any:
    chosen = jax.config.jax_default_device
    try:
        return chosen if isinstance(chosen, jax.Device) else jax.devices(chosen)[0]
    except (RuntimeError, AssertionError) as error:  # the second, if no named platform is installed
        raise UserError(
            f"JAX cannot start ({str(error) or 'no platform'}). Unset JAX_PLATFORMS, or for an "
            "NVIDIA card: pip install 'jax[cuda12]'"
        ) from None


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


def device_count() -> int:
    return 0 if device().platform == "cpu" else len(jax.devices())


@contextlib.contextmanager
def _on_jax() -> Iterator[None]:
    try:
        with jax.enable_x64():
            yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "out of memory" not in str(error).lower():
            raise
        raise MemoryError(f"on the device: {str(error).splitlines()[0]}") from None


def _upload(value: Any, dtype: str) -> Any:
    with _on_jax():
        return jax.device_put(np.array(value, dtype))


def keep_on_device(variable: Tensor, value: np.ndarray) -> None:
    """Set a shared variable, leaving no copy on the host."""
    variable.container.storage[0] = _upload(value, variable.dtype)


def _on_device(variable: Tensor, shared: Shared) -> Any:
    """A shared variable is uploaded once, and again only after it is set."""
    value = variable.container.storage[0]
    if isinstance(value, jax.Array):
        shared.uploaded.pop(variable, None)
        return value
    if shared.uploaded.get(variable, [None])[0] is not value:
        shared.uploaded[variable] = value, _upload(value, variable.dtype)
    return shared.uploaded[variable][1]


class Runner:
    """Like `host.Runner`. Steady sizes and step counts are compiled in, as JAX needs."""

    on_device = True

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], steady: list[int]
    ) -> None:
        announce()
        fixed = [i for i in steady if inputs[i].ndim == 0 and inputs[i].dtype == "int64"]
        lowered = lower(inputs, outputs)
        self._dtypes, self._fixed = [variable.dtype for variable in inputs], fixed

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

    def _values(self, arguments: Values, shared: Shared) -> list[Any]:
        return [*map(_upload, arguments, self._dtypes)] + [
            int(x.container.storage[0]) if position in self._fixed else _on_device(x, shared)
            for position, x in enumerate(shared.variables, len(arguments))
        ]

    def __call__(self, arguments: Values, shared: Shared) -> list[np.ndarray]:
        with _on_jax():
            return [np.array(x) for x in self._once(*self._values(arguments, shared))]

    def repeat(self, calls: Sequence[Values], shared: Shared, room: int) -> Any:
        # Padded, so that one compiled function serves all counts.
        padded = [*calls, *[calls[0]] * (room - len(calls))]
        stacked = [np.array(each) for each in zip(*padded, strict=True)]
        values, given = self._values(stacked, shared), len(stacked)
        with _on_jax():
            run, count = self._repeat(given), _upload(len(calls), "int64")
            return jax.block_until_ready(
                run(shared.carried, count, values[:given], *values[given:])
            )
