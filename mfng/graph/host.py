"""Functions that PyTensor compiles for the CPU. `device/runner.py` is their twin for JAX."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor

from mfng.graph.backend import compile_mode, current_backend, kernel_threads, without_c_compiler
from mfng.graph.tree import Tensor

Values = Sequence[Any]


@dataclass
class Shared:
    """One function's shared variables. Its last outputs are new values for those at `carried`."""

    variables: list[Tensor]
    carried: tuple[int, ...]
    uploaded: dict[Tensor, tuple[np.ndarray, Any]] = field(default_factory=dict)

    def values(self) -> list[Any]:
        return [variable.container.storage[0] for variable in self.variables]


class Runner:
    """Its inputs are the arguments of a call, and then the values of shared variables."""

    on_device = False

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], fixed: list[int]
    ) -> None:
        backend, self._dtypes = current_backend(), [variable.dtype for variable in inputs]
        uses_kernel = backend == "numba" and any(
            variable.ndim == 2 and variable.dtype == "float32" for variable in inputs
        )
        self._threads = kernel_threads if uses_kernel else contextlib.nullcontext
        with without_c_compiler() if backend == "python" else contextlib.nullcontext():
            self._function = pytensor.function(
                inputs,
                outputs,
                mode=compile_mode(backend),
                on_unused_input="ignore",
                trust_input=True,
            )

    def _call(self, *values: Any) -> list[np.ndarray]:
        with self._threads(), np.errstate(all="ignore"):
            # Numba would compile again for another memory layout, or for a read-only array.
            pairs = zip(values, self._dtypes, strict=True)
            arrays = [np.require(value, dtype, ("C", "W", "E")) for value, dtype in pairs]
            return [np.asarray(result) for result in self._function(*arrays)]

    def __call__(self, arguments: Values, shared: Shared) -> list[np.ndarray]:
        return self._call(*arguments, *shared.values())

    def repeat(self, calls: Sequence[Values], shared: Shared, room: int) -> tuple[Values, Values]:
        """Returns the sums of the outputs that are not carried, and the last of those that are."""
        values, logged = shared.values(), []
        for arguments in calls:
            results = self._call(*arguments, *values)
            logged.append(results[: len(results) - len(shared.carried)])
            for position, value in zip(shared.carried, results[len(logged[-1]) :], strict=True):
                values[position] = value
        sums = [np.sum(each, axis=0, dtype=float) for each in zip(*logged, strict=True)]
        return sums, [values[position] for position in shared.carried]
