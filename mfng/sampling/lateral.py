"""A sweep through a layer whose units interact, one unit at a time."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt

from mfng.graph.function import constant
from mfng.graph.loops import loop
from mfng.graph.tree import Tensor, Tree
from mfng.model import Layer
from mfng.units import Categorical, Units, ragged_widths
from mfng.units.categorical import IMPOSSIBLE


class Place:
    """One unit's columns. A ragged unit is padded to the widest, with its first column again."""

    def __init__(self, layer: Layer, unit: Tensor) -> None:
        self.unit, self.width = unit, layer.units.columns_per_unit
        self.units: Units = layer.units
        self.columns = self.exists = None
        if (widths := ragged_widths(layer.units)) is not None:
            exists = np.arange(self.width) < widths[:, None]
            columns = (widths.cumsum() - widths)[:, None] + np.arange(self.width) * exists
            self.columns, self.exists = (
                constant(columns, "int64")[unit],
                constant(exists, "bool")[unit],
            )
            self.units = Categorical(self.width)

    def _by_unit(self, matrix: Tensor) -> Tensor:
        return matrix.reshape((matrix.shape[0], -1, self.width))

    def pick(self, matrix: Tensor) -> Tensor:
        if self.columns is not None:
            return matrix[:, self.columns]
        return (
            matrix[:, self.unit][:, None]
            if self.width == 1
            else self._by_unit(matrix)[:, self.unit]
        )

    def put(self, states: Tensor, new: Tensor) -> Tensor:
        if self.columns is not None:
            return states[:, self.columns].set(pt.where(self.exists, new, new[:, 0, None]))
        if self.width == 1:
            return states[:, self.unit].set(new[:, 0])
        return self._by_unit(states)[:, self.unit].set(new).reshape(states.shape)

    def inputs_from(self, states: Tensor, couplings: Tensor) -> Tensor:
        """Couplings are symmetric, and rows are faster to read than columns."""
        if self.columns is not None:
            return pt.dot(states, couplings[self.columns].T)
        if self.width == 1:
            return pt.dot(states, couplings[self.unit])[:, None]
        return pt.dot(states, couplings.reshape((-1, self.width, couplings.shape[1]))[self.unit].T)


UnitField = Callable[[Tensor, Place], Tensor]
# From so many copies of the layer's states, one below the other, their log weights by row and copy.
Weigh = Callable[[Tensor, int], Tensor]


def _choose(
    layer: Layer, place: Place, states: Tensor, field: Tensor, weigh: Weigh, noise: Tensor | None
) -> Tensor:
    """Among all values of a unit, by the differences that they make to the nonlinear terms."""
    count = max(layer.units.count_levels(layer.size) or ())
    codes = np.tile(np.arange(count, dtype=float)[:, None], layer.size)
    options = constant(place.units.encode_values(codes)[:, : place.width], states.dtype)
    tried = place.put(pt.tile(states, (count, 1)), pt.repeat(options, states.shape[0], axis=0))
    scores = pt.dot(field, options.T) + place.units.log_base_measure(options).sum(axis=1)
    scores += weigh(tried, count)
    if noise is None:
        return options[scores.argmax(axis=1)]
    below = pt.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
    return options[(below < (1 - place.pick(noise)[:, 0, None]) * below[:, -1, None]).sum(axis=1)]


def sweep_units(
    layer: Layer,
    start: Tensor,
    field: UnitField,
    noise: Tensor | None,
    known: Tensor | None,
    weigh: Weigh | None,
) -> Tensor:
    """Without ``noise`` each unit is set to its mean, or if there are nonlinear terms to ``weigh``,
    which means cannot enter, to its likeliest value.
    """

    def update(unit: Tensor, carry: Tree) -> Tree:
        states, place = carry["states"], Place(layer, unit)
        own = field(states, place)
        if place.exists is not None:
            own = pt.where(place.exists, own, np.asarray(IMPOSSIBLE, own.dtype))
        if weigh:
            new = _choose(layer, place, states, own, weigh, noise)
        elif noise is None:
            new = place.units.mean_state((own,))
        else:
            new = place.units.draw_state((own,), place.pick(noise))
        if known is not None:
            new = pt.where(pt.isnan(place.pick(known)), new, place.pick(known))
        return {"states": place.put(states, new)}

    return loop(update, {"states": start}, constant(layer.size, "int64"), "units")["states"]
