"""Chains that move through temperatures and collect importance weights (Neal 2001)."""

import itertools
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.graph import random
from mfng.graph.function import Function
from mfng.graph.lock import exclusive
from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor, Tree
from mfng.model import Arrays, Model, input_layers, visible_layers
from mfng.sampling.base_model import Base, BaseArrays
from mfng.sampling.chains import clamp, gibbs
from mfng.sampling.distribution import Distribution
from mfng.sampling.lowering import WEIGHT, Sweeps
from mfng.units import noise_for

_UNITS_A_CALL = 50_000_000  # short enough for Ctrl-C
_MAX_STEPS_A_CALL = 2**16


def schedule(steps: int) -> np.ndarray:
    """From 0 to 1, in ever smaller steps: the centering paper's 1 - (1 - k/K)^2."""
    return 1 - np.linspace(1, 0, steps + 1) ** 2


def segments(betas: np.ndarray, most: int) -> list[np.ndarray]:
    """Runs of about equal length, each of which starts where the last one ended."""
    edges = np.unique(np.linspace(0, len(betas) - 1, most + 1).round().astype(int))
    return [betas[first : last + 1] for first, last in itertools.pairwise(edges)]


def _stride(states: list[np.ndarray]) -> int:
    return min(max(_UNITS_A_CALL // sum(x.size for x in states), 1), _MAX_STEPS_A_CALL)


class Annealer:
    """AIS with as many layers as possible summed out. With `conditional`, given the data, and
    otherwise given the inputs alone.

    The base model's natural parameters are one row. With any data or `many_bases` they may be
    several, each for an equal run of the chains. With `missing`, data is optional.
    """

    @exclusive()
    def __init__(
        self,
        model: Model,
        conditional: bool = False,
        missing: bool = False,
        many_bases: bool = False,
    ) -> None:
        self.model, self.graph = model, energy_graph(model)
        graph, dtype = self.graph, model.dtype
        visible = visible_layers(model) if conditional else input_layers(model)
        self._data = {layer.name: pt.matrix(layer.name, dtype=dtype) for layer in visible}
        self._known = self._data if missing else {}
        self.free = clamp(graph, self._data, missing)[2] if visible else list(graph.layers)
        self._summed = graph.summable(self.free)
        self._kept = graph.sweep_order(name for name in self.free if name not in self._summed)
        self._many_bases = bool(visible) or many_bases
        shape = (None, None) if self._many_bases else (1, None)
        self._base: Base = {
            name: tuple(pt.tensor(dtype=dtype, shape=shape) for _ in graph.natural[name])
            for name in self.free
        }
        given = [*self._data.values(), *(x for natural in self._base.values() for x in natural)]
        start = {name: pt.matrix(name, dtype=dtype) for name in self.free}
        betas, key = pt.vector("betas", dtype=dtype), pt.scalar("key", dtype="uint64")
        steps = pt.lscalar("steps")
        self._advance = Function(
            [*given, *start.values(), betas, steps, key], self._run(start, betas, steps, key)
        )
        self._begin = Function([*given, *start.values(), key], self._draw(start, key))

    def _at(self, beta: Tensor) -> Distribution:
        return Distribution(self.graph, beta, self._base, self._known)

    def _draw(self, like: Tree, key: Tensor) -> Carry:
        """States from the base model, and the log of its sum over the free units."""
        base, draws, total = self._at(None), {}, pt.zeros_like(like[self.free[0]][:, 0], "float64")
        for index, name in enumerate(self.free):
            units, natural = self.graph.layers[name].units, base.barred(name, self._base[name])
            noise = noise_for(units, random.split(key, index), like[name])
            draws[name] = base.keep_known(name, units.draw_state(natural, noise))
            total += base.log_partition(name, natural).sum(axis=1, dtype="float64")
        return draws | {WEIGHT: total}

    def _run(self, start: Tree, betas: Tensor, steps: Tensor, key: Tensor) -> Carry:
        graph = self.graph
        blank = self._data | {name: pt.zeros_like(x) for name, x in start.items()}

        def kept_gain(state: Tree) -> Tensor:
            """Model minus base, for the kept layers, with the summed ones at zero."""
            if not graph.independent(self._kept):
                kept = blank | {name: state[name] for name in self._kept}
                return graph.log_weight(kept) - self._at(None).base_log_weight(state, self._kept)
            # Then it is linear in fields that never change, and needs no matrix product.
            gain = graph.log_weight(blank)
            for name in self._kept:
                pairs = zip(self._at(None).natural(name, blank), self._base[name], strict=True)
                gap = tuple(own - base for own, base in pairs)
                gain += graph.layers[name].units.log_weight(gap, state[name]).sum(axis=1)
            return gain

        def step(index: Tensor, carry: Carry) -> Carry:
            state = self._data | {name: carry[name] for name in self.free}
            before, after = self._at(betas[index]), self._at(betas[index + 1])
            # The ratio is taken at the state before this step's transition.
            change = (after.beta - before.beta) * kept_gain(state)
            for name in self._summed:
                new, old = (x.log_partition(name, x.natural(name, state)) for x in (after, before))
                change += (new - old).sum(axis=1)
            moved = after.sweep(state, self._summed + self._kept, random.split(key, index))
            return moved | {WEIGHT: carry[WEIGHT] + change}

        weight = pt.zeros_like(start[self.free[0]][:, 0], "float64")
        last = loop(step, start | {WEIGHT: weight}, steps, "anneal")
        order, state = self._summed + self._kept, self._data | start
        return Sweeps(
            self._at(None), state, order, steps, key, betas=betas, summed=self._summed
        ).lower(last)

    @cached_property
    def _sweep(self) -> Function:
        start = {name: pt.matrix(name, dtype=self.model.dtype) for name in self.free}
        steps, key = pt.lscalar("steps"), pt.scalar("key", dtype="uint64")
        target = Distribution(self.graph, known=self._known)
        last = gibbs(target, self._data | start, self.free, steps, key)
        inputs = [*self._data.values(), *start.values(), steps, key]
        return Function(inputs, {name: last[name] for name in self.free})

    def _held(self, rows: int, data: Arrays | None) -> list[np.ndarray]:
        if data:
            return [data[name] for name in self._data]
        widths = [self.graph.layers[name].width for name in self._data]
        return [np.full((rows, width), np.nan, self.model.dtype) for width in widths]

    def _given(self, rows: int, data: Arrays | None, base: BaseArrays) -> list[np.ndarray]:
        naturals = [np.atleast_2d(x) for name in self.free for x in base[name]]
        if self._many_bases:
            naturals = [np.repeat(x, rows // len(x), axis=0) for x in naturals]
        return [*self._held(rows, data), *naturals]

    def begin(
        self, rows: int, base: BaseArrays, seed: tuple[int, ...], data: Arrays | None = None
    ) -> tuple[Arrays, np.ndarray]:
        """Draws from the base model, and its log partition function for each row."""
        like = [np.empty((rows, self.graph.layers[x].width), self.model.dtype) for x in self.free]
        *states, log_z = self._begin.evaluate(
            *self._given(rows, data, base), *like, random.seed_key(*seed)
        )
        return dict(zip(self.free, states, strict=True)), log_z

    def run(
        self,
        state: Arrays,
        betas: np.ndarray,
        base: BaseArrays,
        seed: tuple[int, ...],
        data: Arrays | None = None,
    ) -> tuple[Arrays, np.ndarray]:
        """The last states, and each chain's log weight for Z(last beta) / Z(first beta)."""
        states = [state[name] for name in self.free]
        given = self._given(len(states[0]), data, base)
        stride = _stride(states)
        total = np.zeros(len(states[0]))
        for first in range(0, len(betas) - 1, stride):
            part, key = betas[first : first + stride + 1], random.seed_key(*seed, first + 1)
            padded = np.pad(part, (0, stride + 1 - len(part)))  # JAX compiles for each shape
            *states, weight = self._advance.evaluate(*given, *states, padded, len(part) - 1, key)
            total += weight
        return dict(zip(self.free, states, strict=True)), total

    def stay(
        self, state: Arrays, sweeps: int, seed: tuple[int, ...], data: Arrays | None = None
    ) -> Arrays:
        """Gibbs sweeps of the model itself, which gather no weights."""
        states = [state[name] for name in self.free]
        held, stride = self._held(len(states[0]), data), _stride(states)
        for first in range(0, sweeps, stride):
            key = random.seed_key(*seed, first + 1)
            states = self._sweep.evaluate(*held, *states, min(stride, sweeps - first), key)
        return dict(zip(self.free, states, strict=True))
