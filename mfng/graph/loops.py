"""`pytensor.scan` over a dictionary of carried values."""

from collections.abc import Callable
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.scan.utils import until

from mfng.graph.device import rewrite  # noqa: F401  (registers what the loops become under JAX)
from mfng.graph.last_step import LOOP_PREFIX, is_our_loop
from mfng.graph.rewrite import substitute
from mfng.graph.tree import Tensor

Carry = dict[Any, Tensor]


def _invariants(outputs: list[Tensor], carried: list[Tensor]) -> list[Tensor]:
    """The largest parts of a loop's body that are the same at every step."""
    varying, found = set(carried), list(outputs)
    for node in toposort(outputs):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            found += node.inputs
            # An inner loop's starts are read from how its histories are set up, so that stays.
            for history in node.inputs[1 : 1 + node.op.info.n_sit_sot] if is_our_loop(node) else ():
                varying.add(history)
                found += history.owner.inputs
    invariants: dict[Tensor, None] = {}
    for variable in found:
        if variable in varying or isinstance(variable, Constant):
            continue
        if isinstance(variable.type, pt.TensorType):
            invariants[variable] = None
        else:  # scan takes only tensors
            found += variable.owner.inputs
    return list(invariants)


def loop(
    body: Callable[[Tensor, Carry], Carry],
    start: Carry,
    steps: Tensor,
    name: str,
    stop: Callable[[Carry], Tensor] | None = None,
) -> Carry:
    """Apply ``body(index, carry)`` at least once: ``steps`` times, or until ``stop(carry)``.

    Whatever the body computes from outer variables alone is computed once, before the loop.
    """
    counter = pt.lscalar("step")
    inside = {key: pt.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for key, x in start.items()}
    carried = [counter, *inside.values()]
    after = body(counter, inside)
    results = [counter + 1, *(old.type.filter_variable(after[k]) for k, old in inside.items())]
    results += [stop(after)] if stop else []
    invariants = _invariants(results, carried)
    stand_ins = [variable.type() for variable in invariants]

    def step(*arguments: Tensor) -> Any:
        new = substitute(results, dict(zip(carried + invariants, arguments, strict=True)))
        return (new[:-1], until(new[-1])) if stop else new

    histories: Any = pytensor.scan(
        step,
        outputs_info=[pt.constant(0, dtype="int64"), *start.values()],
        non_sequences=stand_ins,
        n_steps=steps,
        name=LOOP_PREFIX + name,
        strict=True,
        return_updates=False,
    )
    last = [history[-1] for history in histories[1:]]
    return dict(
        zip(start, substitute(last, dict(zip(stand_ins, invariants, strict=True))), strict=True)
    )
