"""Steps as Python functions."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from pytensor.compile.builders import OpFromGraph

from mfng.graph.driver.forms import Forms
from mfng.graph.driver.fusion import Fusion
from mfng.graph.driver.steps import Step, Steps
from mfng.graph.last_step import LastStep, inner_graph
from mfng.graph.tree import Tensor

Program = Callable[..., list[Any]]


def _loop(op: LastStep, native: bool) -> Program:
    body, count = whole_program(*inner_graph(op.scan), native), op.scan.info.n_sit_sot

    def run(steps: Any, *arguments: Any) -> list[Any]:
        carried, invariants = list(arguments[:count]), arguments[count:]
        for _ in range(steps):
            carried = body(*carried, *invariants)
            if op.scan.info.as_while and carried.pop():
                break
        return carried

    return run


def _function(forms: Forms, part: list[Step], arguments: list[str], results: list[str]) -> Program:
    fusion, lines, needed = Fusion(forms, part, results), [], {*results, *arguments}
    for step in reversed([x for x in part if x.outputs[0] not in fusion.inside]):
        # Freed early, an array's memory is still in cache when the next one takes it.
        reads = dict.fromkeys(x for x in fusion.reads(step) if x not in forms.steps.constants)
        lines += [f"del {name}" for name in reads if name not in needed]
        needed.update(reads)
        op = step.node.op
        if isinstance(op, LastStep | OpFromGraph):
            is_loop = isinstance(op, LastStep)
            inner = (
                _loop(op, forms.native)
                if is_loop
                else whole_program(*inner_graph(op), forms.native)
            )
            lines.append(f"[{', '.join(step.outputs)}] = {forms.call(inner, *step.inputs)}")
        else:
            lines.append(fusion.assignment(step))
    body = "\n    ".join([*lines[::-1], f"return [{', '.join(results)}]"])
    names = dict(forms.steps.constants)
    exec(compile(f"def run({', '.join(arguments)}):\n    {body}", "<mfng graph>", "exec"), names)
    function: Program = names["run"]
    return function


def whole_program(inputs: Sequence[Tensor], outputs: Sequence[Tensor], native: bool) -> Program:
    steps = Steps(inputs, outputs, native)
    return _function(Forms(steps, native), steps.steps, steps.inputs, steps.outputs)


def staged_program(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], steady: Collection[int], native: bool
) -> tuple[Program, Program]:
    """One function of the inputs at the positions ``steady``, which seldom change, and one of
    all inputs and then of the first's results.
    """
    steps = Steps(inputs, outputs, native)
    forms, given = Forms(steps, native), [steps.inputs[position] for position in steady]
    known, early, late = {*given, *steps.constants}, list[Step](), list[Step]()
    for step in steps.steps:
        (early if known.issuperset(step.inputs) else late).append(step)
        known.update(step.outputs if early[-1:] == [step] else ())
    wanted = {*steps.outputs, *(name for step in late for name in step.inputs)}
    handed = [name for step in early for name in step.outputs if name in wanted]
    return _function(forms, early, given, handed), _function(
        forms, late, steps.inputs + handed, steps.outputs
    )
