"""A sweep through a layer whose units interact, one unit at a time."""

from collections.abc import Callable

import pytensor.tensor as pt

from mfng.graph.loops import loop
from mfng.graph.tree import Tensor, Tree
from mfng.units import Units

UnitField = Callable[[Tensor, Callable[[Tensor], Tensor], Tensor], Tensor]


def sweep_units(
    units: Units,
    start: Tensor,
    field: UnitField,
    noise: Tensor | None,
    known: Tensor | None,
) -> Tensor:
    """``field(states, pick, unit)`` gives one unit's field; ``pick`` takes its columns of a matrix.

    Without ``noise`` each unit is set to its mean.
    """
    width = units.columns_per_unit

    def by_unit(matrix: Tensor) -> Tensor:
        return matrix.reshape((matrix.shape[0], -1, width))

    def update(unit: Tensor, carry: Tree) -> Tree:
        def pick(matrix: Tensor) -> Tensor:
            return matrix[:, unit][:, None] if width == 1 else by_unit(matrix)[:, unit]

        states = carry["states"]
        natural = (field(states, pick, unit),)
        new = units.mean_state(natural) if noise is None else units.draw_state(natural, pick(noise))
        if known is not None:
            new = pt.where(pt.isnan(pick(known)), new, pick(known))
        if width == 1:
            return {"states": states[:, unit].set(new[:, 0])}
        return {"states": by_unit(states)[:, unit].set(new).reshape(states.shape)}

    return loop(update, {"states": start}, start.shape[1] // width, "units")["states"]
