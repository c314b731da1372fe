"""Sums by enumeration, after summing out analytically whatever can be."""

import math
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from scipy.special import logsumexp

from mfng.energy.graph import energy_graph
from mfng.graph.function import Function
from mfng.model import Arrays, Model, input_layers, random_layers, visible_layers
from mfng.sampling.distribution import Distribution
from mfng.units import unit_widths

_CHUNK_UNITS = 2_000_000


class Enumeration:
    """log of the sum of p* over all units but the inputs, or with `conditional` over the unobserved
    ones. The base measure of observed units is left out.
    """

    def __init__(self, model: Model, conditional: bool = False, missing: bool = False) -> None:
        self.model, self.missing = model, missing
        self.given = [x.name for x in (visible_layers if conditional else input_layers)(model)]
        free = [
            layer.name for layer in random_layers(model) if missing or layer.name not in self.given
        ]
        self.summed = energy_graph(model).summable(free)
        self.listed = [x for x in model.layers if x.name in free and x.name not in self.summed]
        self.levels = [layer.units.count_levels(layer.size) for layer in self.listed]
        self.width = sum(layer.width for layer in model.layers)

    @cached_property
    def count(self) -> float:
        """States to list for each row."""
        if None in self.levels:
            return math.inf
        bits = sum(math.log2(n) for levels in self.levels for n in levels or ())
        return round(2**bits) if bits < 50 else math.inf

    @cached_property
    def _log_weight(self) -> Function:
        graph, dtype = energy_graph(self.model), self.model.dtype
        data = {name: pt.matrix(name, dtype=dtype) for name in self.given}
        listed = {layer.name: pt.matrix(layer.name, dtype=dtype) for layer in self.listed}
        target = Distribution(graph, known=data if self.missing else {})
        state = data | {name: target.keep_known(name, x) for name, x in listed.items()}
        rows = next(iter(state.values())).shape[0] if state else 1
        state |= {n: pt.zeros((rows, graph.offsets[n].shape[0]), dtype) for n in self.summed}
        total = graph.log_weight(state)
        for name, states in listed.items():
            measure = graph.layers[name].units.log_base_measure(states)
            measure += target.bars.get(name, 0) * states
            if name in data:
                measure = pt.where(pt.isnan(target.known[name]), measure, 0)
            total += measure.sum(axis=1)
        for name in self.summed:
            total += target.log_partition(name, target.natural(name, state)).sum(axis=1)
        return Function([*data.values(), *listed.values()], {"log_weight": total})

    def _states(self, numbers: np.ndarray) -> list[np.ndarray]:
        """The listed layers' states with these serial numbers."""
        states = []
        for layer, levels in zip(self.listed, self.levels, strict=True):
            codes = np.empty((len(numbers), layer.size), self.model.dtype)
            for unit, base in enumerate(levels or ()):
                numbers, codes[:, unit] = np.divmod(numbers, base)
            states.append(layer.units.encode_values(codes))
        return states

    def __call__(self, data: Arrays | None = None) -> np.ndarray:
        given, count = [(data or {})[name] for name in self.given], int(self.count)
        rows = len(given[0]) if given else 1
        stride = min(count, max(1, _CHUNK_UNITS // self.width))
        together = max(1, _CHUNK_UNITS // self.width // stride)
        totals = np.full(rows, -np.inf)
        for first in range(0, count, stride):
            states = self._states(np.arange(first, min(first + stride, count)))
            for top in range(0, rows, together):
                block, listed = slice(top, top + together), min(stride, count - first)
                repeated = [np.repeat(x[block], listed, axis=0) for x in given]
                tiled = [np.tile(x, (len(totals[block]), 1)) for x in states]
                weights = self._log_weight(*repeated, *tiled)["log_weight"].reshape(-1, listed)
                totals[block] = np.logaddexp(totals[block], logsumexp(weights, axis=1))
        for layer, levels in zip(self.listed, self.levels, strict=True):
            # Each completion came once for each observed value.
            if data and layer.name in self.given:
                widths = unit_widths(layer.units, layer.size)
                observed = ~np.isnan(np.add.reduceat(data[layer.name], widths.cumsum() - widths, 1))
                totals -= observed @ np.log(levels or ())
        return totals
