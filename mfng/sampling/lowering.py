"""Sweeps through a pairwise energy, with any potential on its count, lowered to one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.link.c.type import generic

from mfng.graph.backend import current_backend
from mfng.graph.function import constant
from mfng.graph.loops import Carry
from mfng.graph.native.draws import Form
from mfng.graph.native.panels import PANEL
from mfng.graph.native.sweeping import pack_couplings, run_sweeps
from mfng.graph.ops import Kernel, Lowered
from mfng.graph.tree import Tensor, Tree
from mfng.sampling.distribution import Distribution
from mfng.units import Bernoulli, Categorical, Spin, ragged_widths, unit_widths

# A convolution or a low-rank product has far more couplings than weights, and is better left so.
_COUPLINGS_A_WEIGHT, _FEW_COUPLINGS = 8, 100_000

WEIGHT = ("log", "weight")  # a key that cannot be a layer's name


@dataclass
class Sweeps:
    """`steps` Gibbs sweeps through the layers in `order`, and what is gathered on the way.

    Layer number i draws with child i of child `step` of the key, unless `streams` says otherwise.
    The conditional means of the `tallied` layers are added up from sweep `tally_from` on. With
    `betas`, one more than the steps, the chains anneal and gather importance weights, from which
    the first layers, `summed`, are summed out.
    """

    target: Distribution
    state: Tree
    order: Sequence[str]
    steps: Tensor
    key: Tensor
    streams: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    tallied: Sequence[str] = ()
    tally_from: Tensor = 0
    betas: Tensor = None
    summed: Sequence[str] = ()

    def lower(self, general: Carry) -> Carry:
        """``general`` has the results as any back end computes them: the states by name, the
        tallies as ("mean", name), and `WEIGHT`. Where the kernel applies, it can stand in.
        """
        if current_backend() != "numba" or not self._is_pairwise():
            return general
        tallies = [("mean", name) for name in self.order if name in self.tallied]
        keys = [*self.order, *tallies, *([] if self.betas is None else [WEIGHT])]
        fast = self._call([general[key].type for key in keys])
        return general | {
            key: Lowered()(general[key], x) for key, x in zip(keys, fast, strict=True)
        }

    def _sources(self, name: str) -> list[str]:
        graph = self.target.graph
        touching = graph.neighbours[name] | ({name} if graph.in_turn(name) else set())
        return [other for other in self.order if other in touching]

    def _is_pairwise(self) -> bool:
        graph = self.target.graph
        kinds = [graph.layers[name].units for name in self.order]
        if graph.dtype != "float32" or not set(map(type, kinds)) <= {Bernoulli, Spin, Categorical}:
            return False
        if any(graph.potential(name) is None for name in self.order if name in graph.nonlinear):
            return False
        pairs = [(source, name) for name in self.order for source in self._sources(name)]
        size = sum(graph.layers[a].width * graph.layers[b].width for a, b in pairs)
        weights = sum(x.get_value(borrow=True).size for x in graph.params.values())
        is_dense = size <= _COUPLINGS_A_WEIGHT * weights + _FEW_COUPLINGS
        free = [graph.layers[name] for name in self.order]
        is_dense |= any(x.lateral and x.width > x.size for x in free)
        return is_dense and all(graph.coupling(*pair) is not None for pair in pairs)

    def _call(self, kinds: list[Any]) -> list[Tensor]:
        target, graph, state, order = self.target, self.target.graph, self.state, list(self.order)
        is_tempered = self.betas is not None or target.beta is not None
        rows = 1 if set(order) == set(graph.state) else state[order[0]].shape[0]
        blank = {
            name: pt.zeros((rows, graph.offsets[name].shape[0]), graph.dtype) for name in order
        }
        forms, given = [], []
        for index, name in enumerate(order):
            units, sources = graph.layers[name].units, self._sources(name)
            form = Form(
                off=-isinstance(units, Spin),
                levels=units.columns_per_unit,
                sources=tuple(map(order.index, sources)),
                stream=self.streams.get(name, (1, 0, index)),
                has_known=name in target.known,
                is_summed=name in self.summed,
                is_tallied=name in self.tallied,
                is_ragged=ragged_widths(units) is not None or units.columns_per_unit > PANEL,
                has_potential=name in graph.nonlinear,
            )
            packing = Kernel(pack_couplings, [generic], columns=form.columns)
            natural = graph.at(list(graph.natural[name]), state | blank)
            given += [state[name], *target.barred(name, natural)]
            given += [target.barred(name, target.base[name])[0]] if is_tempered else []
            given += [target.known[name]] if form.has_known else []
            given += [packing(graph.coupling(source, name)) for source in sources]
            if form.is_ragged:
                given.append(constant(unit_widths(units, graph.layers[name].size), "int64"))
            given += [graph.potential(name)] if form.has_potential else []
            forms.append(form)
        betas = gains = pt.constant(np.zeros(1))
        tempering = None
        if self.betas is not None:
            tempering, betas = "by step", self.betas
            gains = graph.log_weight(state) - target.base_log_weight(state, order)
        elif is_tempered:
            tempering, betas = (
                "by chain",
                pt.broadcast_to(target.beta.ravel(), [state[order[0]].shape[0]]),
            )
        counts = map(pt.as_tensor, (self.steps, self.tally_from))
        sweeping = Kernel(run_sweeps, kinds, forms=tuple(forms), tempering=tempering)
        return list(sweeping(self.key, *counts, betas, gains, *given, return_list=True))
