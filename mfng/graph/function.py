"""Compilation. Graphs of the same form share one compiled function, whatever their values."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scan.op import Scan

from mfng.graph.backend import (
    compile_mode,
    current_backend,
    device_runner,
    kernel_threads,
    without_c_compiler,
)
from mfng.graph.tree import Tensor, Tree

_compiled: dict[Hashable, Any] = {}


def _form(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Hashable:
    """A value that is equal for two graphs only if they compute the same function."""
    numbers = {variable: index for index, variable in enumerate(inputs)}

    def refer(variable: Tensor) -> Hashable:
        return variable.signature() if isinstance(variable, Constant) else numbers[variable]

    steps: list[Hashable] = [tuple(variable.type for variable in inputs)]
    for node in toposort(outputs):
        op = node.op
        kind = (op.info, _form(op.inner_inputs, op.inner_outputs)) if isinstance(op, Scan) else op
        steps.append((kind, *map(refer, node.inputs)))
        for output in node.outputs:
            numbers[output] = len(numbers)
    return (*steps, tuple(map(refer, outputs)))


def constant(value: Any, dtype: str) -> Tensor:
    """A number or an array that stays out of the compiled code, so changing it compiles nothing."""
    return pytensor.shared(np.asarray(value, dtype))


class Function:
    """Like `pytensor.function`, with named outputs, on the current back end."""

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Tree, updates: dict[Tensor, Tensor] | None = None
    ) -> None:
        updates = updates or {}
        results = [*outputs.values(), *(old.type.filter_variable(updates[old]) for old in updates)]
        self._names, self._updated = list(outputs), list(updates)
        used = graph_inputs([*results, *updates])
        self._shared = [x for x in used if isinstance(x, SharedVariable)]
        self._inputs = [*inputs, *self._shared]
        self.backend = current_backend()
        uses_kernel = self.backend == "numba" and any(
            variable.ndim == 2 and variable.dtype == "float32" for variable in self._inputs
        )
        self._threads = kernel_threads if uses_kernel else contextlib.nullcontext
        self._sizes = {
            x for x in self._shared if x.ndim == 0 and x.dtype == "int64" and x not in updates
        }
        self._uploaded: dict[Tensor, tuple[Any, Any]] = {}
        fixed = [i for i, x in enumerate(self._inputs) if x in self._sizes]
        form = (self.backend, _form(self._inputs, results), *fixed)
        if form not in _compiled:
            with without_c_compiler() if self.backend == "python" else contextlib.nullcontext():
                _compiled[form] = self._compile(results, fixed)
        self._function = _compiled[form]

    def _compile(self, results: list[Tensor], fixed: list[int]) -> Any:
        arguments = [variable.type() for variable in self._inputs]
        results = clone_replace(results, dict(zip(self._inputs, arguments, strict=True)))
        if self.backend == "jax":
            return device_runner().Runner(arguments, results, fixed)
        return pytensor.function(
            arguments,
            results,
            mode=compile_mode(self.backend),
            on_unused_input="ignore",
            trust_input=True,
        )

    def _on_device(self, variable: Tensor) -> Any:
        """A shared variable is uploaded once, and again only after it is set."""
        value = variable.container.storage[0]
        if variable in self._sizes:
            return int(value)
        if self._uploaded.get(variable, [None])[0] is not value:
            self._uploaded[variable] = value, device_runner().upload(value, variable.dtype)
        return self._uploaded[variable][1]

    def _upload(self, arguments: Sequence[Any]) -> list[Any]:
        pairs = zip(arguments, self._inputs, strict=False)
        return [device_runner().upload(value, variable.dtype) for value, variable in pairs]

    def _store(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self._updated, values, strict=True):
            variable.container.storage[0] = value

    def evaluate(self, *arguments: Any) -> list[Any]:
        """The outputs, then the updated values, with nothing stored."""
        if self.backend == "jax":
            values = [*self._upload(arguments), *map(self._on_device, self._shared)]
            return [np.array(result) for result in self._function(*values)]
        values = [*arguments, *(variable.container.storage[0] for variable in self._shared)]
        with self._threads(), np.errstate(all="ignore"):
            # Numba would compile again for another memory layout, or for a read-only array.
            pairs = zip(values, self._inputs, strict=True)
            values = [np.require(x, variable.dtype, ("C", "W", "E")) for x, variable in pairs]
            return [np.asarray(result) for result in self._function(*values)]

    def __call__(self, *arguments: Any) -> dict[str, np.ndarray]:
        results = self.evaluate(*arguments)
        self._store(results[len(self._names) :])
        return dict(zip(self._names, results, strict=False))

    def repeat(self, count: int, *stacked: Any) -> dict[str, Any]:
        """Under JAX only: ``count`` calls as one, on the first entries of the stacked arguments.

        Returns the sums of the outputs. They and the updated variables stay on the device.
        """
        carried = tuple(map(self._shared.index, self._updated))
        shared = list(map(self._on_device, self._shared))
        sums, state = self._function.repeat(count, self._upload(stacked), shared, carried)
        self._store(state)
        return dict(zip(self._names, sums, strict=True))
