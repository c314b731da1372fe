"""Functions that run on the CPU. `device/runner.py` is their twin for JAX."""

import contextlib
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor

from mfng.graph.backend import current_backend
from mfng.graph.driver.program import Program, staged_program
from mfng.graph.native.threads import kernel_threads
from mfng.graph.tree import Tensor

Values = Sequence[Any]


@dataclass
class Shared:
    """One function's shared variables. Its last outputs are new values for those at `carried`."""

    variables: list[Tensor]
    carried: tuple[int, ...]
    uploaded: dict[Tensor, tuple[np.ndarray, Any]] = field(default_factory=dict)
    prepared: tuple[list[Any], list[Any]] | None = None  # steady values, and what follows from them

    def values(self) -> list[Any]:
        return [variable.container.storage[0] for variable in self.variables]


class Runner:
    """Its inputs are the arguments of a call, and then the values of shared variables."""

    on_device = False

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], steady: list[int]
    ) -> None:
        """``steady`` are the positions of the shared variables that no call changes."""
        backend, self._dtypes = current_backend(), [variable.dtype for variable in inputs]
        self._threads = kernel_threads if backend == "numba" else contextlib.nullcontext
        self._steady = steady
        if backend == "c":
            # Our loops hoist their own invariants, and looking again takes seconds.
            mode = pytensor.Mode("cvm", "fast_run").excluding("all_pushout_opt", "scan_merge")
            # Without a compiler, PyTensor 3.4's fused sums leave their first term as it is.
            mode = mode.excluding("local_careduce_fusion")
            function = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")
            self._prepare: Program = lambda *values: []
            self._run: Program = lambda *values: function(*map(np.asarray, values))
        else:
            self._prepare, self._run = staged_program(inputs, outputs, steady, backend == "numba")

    def _call(self, values: list[Any], shared: Shared) -> list[Any]:
        steady = [values[position] for position in self._steady]
        arrays = list(map(np.asarray, values, self._dtypes))
        if not shared.prepared or not all(map(operator.is_, steady, shared.prepared[0])):
            shared.prepared = (
                steady,
                self._prepare(*(arrays[position] for position in self._steady)),
            )
        return self._run(*arrays, *shared.prepared[1])

    def __call__(self, arguments: Values, shared: Shared) -> list[np.ndarray]:
        with self._threads(), np.errstate(all="ignore"):
            results = self._call([*arguments, *shared.values()], shared)
        return [np.array(result) for result in results]  # they may be views of what we keep

    def repeat(self, calls: Sequence[Values], shared: Shared, room: int) -> tuple[Values, Values]:
        """Returns the sums of the outputs that are not carried, and the last of those that are."""
        values, logged = shared.values(), []
        with self._threads(), np.errstate(all="ignore"):
            for arguments in calls:
                results = self._call([*arguments, *values], shared)
                logged.append(results[: len(results) - len(shared.carried)])
                for position, value in zip(shared.carried, results[len(logged[-1]) :], strict=True):
                    values[position] = np.asarray(value)
        sums = [np.sum(each, axis=0, dtype=float) for each in zip(*logged, strict=True)]
        return sums, [values[position] for position in shared.carried]
