"""Compilation. Graphs of the same form share one compiled function, whatever their values."""

import contextlib
import importlib.util
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scan.op import Scan

from mfng.errors import UserError
from mfng.graph import host
from mfng.graph.backend import current_backend, use_backend
from mfng.graph.lock import exclusive
from mfng.graph.native.threads import thread_count
from mfng.graph.tree import Tensor, Tree

_clock = threading.local()
_MAX_COMPILED = 200
_compiled: dict[Hashable, Any] = {}  # the most recently used come last


def device_runner() -> Any:
    """The module that runs graphs under JAX."""
    if importlib.util.find_spec("jax") is None:
        raise UserError("The jax back end needs JAX: pip install 'mfng[jax]'")
    from mfng.graph.device import runner

    return runner


def describe_backend() -> dict[str, Any]:
    backend = current_backend()
    if backend == "jax":  # which chooses its own threads
        return {"backend": backend, "device": device_runner().describe_device()}
    return {"backend": backend, "device": "cpu", "threads": thread_count()}


def form_of(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Hashable:
    """A value that is equal for two graphs only if they compute the same function."""
    numbers = {variable: index for index, variable in enumerate(inputs)}

    def refer(variable: Tensor) -> Hashable:
        return variable.signature() if isinstance(variable, Constant) else numbers[variable]

    steps: list[Hashable] = [tuple(variable.type for variable in inputs)]
    for node in toposort(outputs):
        op = node.op
        kind = (op.info, form_of(op.inner_inputs, op.inner_outputs)) if isinstance(op, Scan) else op
        if isinstance(op, OpFromGraph):  # such as einsum, which PyTensor 3.0.7 compares by identity
            kind = (type(op), form_of(op.inner_inputs, op.inner_outputs))
        steps.append((kind, *map(refer, node.inputs)))
        for output in node.outputs:
            numbers[output] = len(numbers)
    return (*steps, tuple(map(refer, outputs)))


def constant(value: Any, dtype: str) -> Tensor:
    """A number or an array that stays out of the compiled code, so changing it compiles nothing."""
    return pytensor.shared(np.asarray(value, dtype))


def compile_seconds() -> float:
    """How long this thread has spent on building functions, and on their first calls."""
    return float(getattr(_clock, "seconds", 0))


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    began = time.perf_counter()
    yield
    _clock.seconds = compile_seconds() + time.perf_counter() - began


class Function:
    """Like `pytensor.function`, with named outputs, on the current back end."""

    @exclusive()
    def __init__(
        self, inputs: Sequence[Tensor], outputs: Tree, updates: dict[Tensor, Tensor] | None = None
    ) -> None:
        updates = updates or {}
        results = [*outputs.values(), *(old.type.filter_variable(updates[old]) for old in updates)]
        self._names, self._updated = list(outputs), list(updates)
        used = graph_inputs([*results, *updates])
        shared = [x for x in used if isinstance(x, SharedVariable)]
        if not all(isinstance(x.type, pytensor.tensor.TensorType) for x in shared):
            raise UserError(
                "A graph uses PyTensor's own random generators, which cannot be saved in "
                "checkpoints. Draw with context.uniform or context.normal."
            )
        self._shared = host.Shared(shared, tuple(map(shared.index, updates)))
        steady = [len(inputs) + index for index, x in enumerate(shared) if x not in updates]
        backend, inputs = current_backend(), [*inputs, *shared]
        form = (backend, form_of(inputs, results), *steady)
        runner = _compiled.pop(form, None)
        self._is_new = runner is None  # kernels and JAX compile at the first call
        if runner is None:
            arguments = [variable.type() for variable in inputs]
            results = clone_replace(results, dict(zip(inputs, arguments, strict=True)))
            module = device_runner() if backend == "jax" else host
            with _compiling():
                runner = module.Runner(arguments, results, steady)
        self._runner = _compiled[form] = runner
        if len(_compiled) > _MAX_COMPILED:
            del _compiled[next(iter(_compiled))]
        self.on_device: bool = self._runner.on_device

    def _store(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self._updated, values, strict=True):
            variable.container.storage[0] = value

    @exclusive()
    def evaluate(self, *arguments: Any) -> list[Any]:
        """The outputs, then the updated values, with nothing stored."""
        with _compiling() if self._is_new else contextlib.nullcontext():
            self._is_new = False
            return list(self._runner(arguments, self._shared))

    def __call__(self, *arguments: Any) -> dict[str, np.ndarray]:
        results = self.evaluate(*arguments)
        self._store(results[len(self._names) :])
        return dict(zip(self._names, results, strict=False))

    @exclusive()
    def repeat(self, calls: Sequence[Sequence[Any]], room: int) -> dict[str, Any]:
        """One call for each set of arguments, up to ``room``. Returns the sums of the outputs.

        A device runs them all as one, and the sums and the updated variables stay there.
        """
        sums, state = self._runner.repeat(calls, self._shared, room)
        self._store(state)
        return dict(zip(self._names, sums, strict=True))

    @exclusive()
    def warm_up(self, arguments: Sequence[Any], room: int) -> None:
        """Compile `repeat`, and change nothing."""
        with _compiling():
            self._runner.repeat([arguments], self._shared, room)


def compute(outputs: Tree, given: dict[Tensor, Any] | None = None) -> dict[str, np.ndarray]:
    """The values of expressions that are needed just once, so that compiling would not pay."""
    with use_backend("python"):
        return Function(list(given or ()), outputs)(*(given or {}).values())
