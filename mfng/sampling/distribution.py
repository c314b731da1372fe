"""A model's distribution, perhaps tempered or given some cells, and one sweep through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field as default

import numpy as np
import pytensor.tensor as pt

from mfng.energy.graph import EnergyGraph
from mfng.graph import random
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.sampling.lateral import Place, UnitField, Weigh, sweep_units
from mfng.units import NaturalParameters, column_owners, noise_for, one_hot_sizes
from mfng.units.categorical import IMPOSSIBLE


@dataclass
class Distribution:
    """The distribution with energy (1 - beta) E0 + beta E, where E0 has independent units.

    `base` holds the natural parameters of E0; without a `beta` this is the model itself.
    `known` holds the observed cells of partly observed layers, with NaN in the others.
    """

    graph: EnergyGraph
    beta: Tensor = None
    base: dict[str, NaturalParameters] = default(default_factory=dict)
    known: Tree = default(default_factory=dict)

    def __post_init__(self) -> None:
        """A unit that is known in part is free, but for the categories that its zeros rule out."""
        self.bars: Tree = {}
        for name, cells in dict(self.known).items():
            layer = self.graph.layers.get(name)  # an input is none of them
            if layer and one_hot_sizes(layer.units) is not None:
                owners = column_owners(layer.units, layer.size)
                together = constant(owners[:, None] == np.arange(layer.size), cells.dtype)
                is_free = pt.isnan(cells).astype(cells.dtype) @ together @ together.T > 0
                barred = pt.where(is_free & pt.eq(cells, 0), IMPOSSIBLE, 0)
                self.bars[name] = barred.astype(cells.dtype)
                self.known = self.known | {name: pt.where(is_free, np.float32(np.nan), cells)}

    def barred(self, name: str, natural: Sequence[Tensor]) -> NaturalParameters:
        return (natural[0] + self.bars[name],) if name in self.bars else tuple(natural)

    def temper(self, name: str, natural: Sequence[Tensor]) -> NaturalParameters:
        if self.beta is not None:
            pairs = zip(self.base[name], natural, strict=True)
            natural = [base + self.beta * (own - base) for base, own in pairs]
        return self.barred(name, natural)

    def natural(self, name: str, state: Tree) -> NaturalParameters:
        return self.temper(name, self.graph.at(list(self.graph.natural[name]), state))

    def keep_known(self, name: str, values: Tensor) -> Tensor:
        if name not in self.known:
            return values
        return pt.where(pt.isnan(self.known[name]), values, self.known[name])

    def log_partition(self, name: str, natural: NaturalParameters) -> Tensor:
        """The log of the sum over a layer's free units, by column, to be added up."""
        units = self.graph.layers[name].units
        summed = units.log_partition(natural)
        if name not in self.known:
            return summed
        return pt.where(
            pt.isnan(self.known[name]), summed, units.log_weight(natural, self.known[name])
        )

    def base_log_weight(self, state: Tree, names: Sequence[str]) -> Tensor:
        """Minus E0, over these layers."""
        layers = self.graph.layers
        return sum(layers[n].units.log_weight(self.base[n], state[n]).sum(axis=1) for n in names)

    def sweep(self, state: Tree, free: Sequence[str], key: Tensor | None) -> Tree:
        """Update the free layers in turn: with a draw, or with their means if there is no key."""
        state = dict(state)
        for index, name in enumerate(free):
            layer = self.graph.layers[name]
            noise = (
                None
                if key is None
                else noise_for(layer.units, random.split(key, index), state[name])
            )
            if self.graph.in_turn(name):
                field, weigh = self._unit_field(name, state), self._weigh(name, state)
                known = self.known.get(name)
                state[name] = sweep_units(layer, state[name], field, noise, known, weigh)
            else:
                natural = self.natural(name, state)
                new = (
                    layer.units.mean_state(natural)
                    if noise is None
                    else layer.units.draw_state(natural, noise)
                )
                state[name] = self.keep_known(name, new).astype(self.graph.dtype)
        return state

    def _heated(self, log_weight: Tensor) -> Tensor:
        return log_weight if self.beta is None else self.beta * log_weight

    def _unit_field(self, name: str, state: Tree) -> UnitField:
        couplings = self.graph.coupling(name, name)
        if couplings is None:  # they change with the state, so each unit needs the whole graph
            return lambda states, place: place.pick(self.natural(name, state | {name: states})[0])
        [outside] = self.natural(name, state | {name: pt.zeros_like(state[name])})

        def field(states: Tensor, place: Place) -> Tensor:
            return place.pick(outside) + self._heated(place.inputs_from(states, couplings))

        return field

    def _weigh(self, name: str, state: Tree) -> Weigh | None:
        def weigh(tried: Tensor, copies: int) -> Tensor:
            others = {other: pt.tile(x, (copies, 1)) for other, x in state.items()}
            energies = self.graph.at(self.graph.nonlinear[name], others | {name: tried})
            return self._heated(-energies.reshape((copies, -1)).T)

        return weigh if name in self.graph.nonlinear else None
