"""Compilation. Graphs of the same form share one compiled function, whatever their values."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scan.op import Scan

from mfng.graph import host
from mfng.graph.backend import current_backend, device_runner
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
        shared = [x for x in used if isinstance(x, SharedVariable)]
        self._shared = host.Shared(shared, tuple(map(shared.index, updates)))
        # Sizes and step counts, which JAX must know while it compiles.
        fixed = [
            len(inputs) + index
            for index, x in enumerate(shared)
            if x.ndim == 0 and x.dtype == "int64" and x not in updates
        ]
        backend, inputs = current_backend(), [*inputs, *shared]
        form = (backend, _form(inputs, results), *fixed)
        if form not in _compiled:
            arguments = [variable.type() for variable in inputs]
            results = clone_replace(results, dict(zip(inputs, arguments, strict=True)))
            module = device_runner() if backend == "jax" else host
            _compiled[form] = module.Runner(arguments, results, fixed)
        self._runner = _compiled[form]
        self.on_device: bool = self._runner.on_device

    def _store(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self._updated, values, strict=True):
            variable.container.storage[0] = value

    def evaluate(self, *arguments: Any) -> list[Any]:
        """The outputs, then the updated values, with nothing stored."""
        return list(self._runner(arguments, self._shared))

    def __call__(self, *arguments: Any) -> dict[str, np.ndarray]:
        results = self.evaluate(*arguments)
        self._store(results[len(self._names) :])
        return dict(zip(self._names, results, strict=False))

    def repeat(self, calls: Sequence[Sequence[Any]], room: int) -> dict[str, Any]:
        """One call for each set of arguments, up to ``room``. Returns the sums of the outputs.

        A device runs them all as one, and the sums and the updated variables stay there.
        """
        sums, state = self._runner.repeat(calls, self._shared, room)
        self._store(state)
        return dict(zip(self._names, sums, strict=True))

    def warm_up(self, arguments: Sequence[Any], room: int) -> None:
        """Compile `repeat`, and change nothing. Numba and JAX compile at the first call."""
        self._runner.repeat([arguments], self._shared, room)
