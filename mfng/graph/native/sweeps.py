"""Gibbs sweeps through any pairwise energy, which keep each chain's fields and pay only for the
units that changed.

Each layer lists its changes as it is drawn. When a neighbour's turn comes, it adds those rows of
their couplings to its fields, a panel at a time. Every few sweeps the fields are summed afresh, so
that rounding cannot build up. `sweeping.py` prepares the arguments.
"""

from typing import Any, NamedTuple

from mfng.graph.native.draws import (
    Form,
    Layer,
    Sparse,
    Step,
    Visit,
    draw_in_turn,
    draw_together,
    weigh_summed,
)
from mfng.graph.native.kernel import kernel
from mfng.graph.native.panels import PANEL, Entries
from mfng.graph.native.vectors import (
    F32,
    F64,
    I64,
    Array,
    Cell,
    Value,
    least,
    number,
    span,
    when,
    where,
)
from mfng.graph.random import splitmix

REFRESH = 64  # sweeps
GROUP = 128  # chains that go through all sweeps together, and so share each panel of couplings
_WHOLE = 2  # the list of a layer's non-zeros; lists 0 and 1 hold its changes in alternate sweeps


class Lists(NamedTuple):
    """One thread's three lists for a layer, for each chain of a group."""

    entries: Entries
    ends: Any
    pauses: Any  # where each panel's changes end


class _Sweep:
    """One sweep of one group of chains."""

    def __init__(
        self,
        forms: tuple[Form, ...],
        layers: list[Layer],
        lists: list[Lists],
        step: Step,
        top: Value,
        bottom: Value,
    ) -> None:
        self.forms, self.layers, self.lists, self.step = forms, layers, lists, step
        self.top, self.bottom = top, bottom
        self.is_fresh, self.now = (step.number % REFRESH).equals(0), step.number & 1

    def slot(self, which: Any, chain: Value) -> Value:
        return which * GROUP + (chain - self.top)

    def pending(self, source: int, target: int, chain: Value) -> tuple[Value, Value]:
        """Where a source's list of what the target has yet to see starts and ends."""
        which = where(self.is_fresh, number(_WHOLE), self.now if source < target else 1 - self.now)
        slot = self.slot(which, chain)
        return slot * self.layers[source].width, self.lists[source].ends[slot]

    def panels(self, index: int) -> Any:
        columns = self.forms[index].columns
        return span(0, (self.layers[index].width + columns - 1) // columns)

    def start_afresh(self, index: int) -> None:
        for source in self.forms[index].sources:
            layer, lists = self.layers[source], self.lists[source]
            for chain in span(self.top, self.bottom):
                end = Cell(self.slot(_WHOLE, chain) * layer.width)
                for panel in self.panels(source):
                    first = panel * self.forms[source].columns
                    lists.entries.append_nonzeros(
                        end, first, layer.state.at(panel, chain)[0, PANEL]
                    )
                lists.ends[self.slot(_WHOLE, chain)] = end.value
        layer = self.layers[index]
        for panel in self.panels(index):
            for chain in span(self.top, self.bottom):
                layer.field.at(panel, chain)[0] = layer.bias.at(panel, chain)[0, PANEL]

    def scatter(
        self, index: int, couplings: Sparse, chain: Value, unit: Value, change: Value
    ) -> None:
        for edge in span(couplings.starts[unit], couplings.starts[unit + 1]):
            place = couplings.targets.positions[edge].to(I64)
            field = self.layers[index].field.at(place // PANEL, chain)
            field[place % PANEL] += change * couplings.targets.values[edge]

    def add_sparse(self, index: int, source: int, couplings: Sparse) -> None:
        """A layer's own changes are scattered as they happen."""
        entries = self.lists[source].entries
        with when(self.is_fresh | (source != index)):
            for chain in span(self.top, self.bottom):
                for entry in span(*self.pending(source, index, chain)):
                    unit = entries.positions[entry].to(I64)
                    self.scatter(index, couplings, chain, unit, entries.values[entry])

    def add_dense(self, index: int, panel: Value, chain: Value, end: Value, pause: Array) -> None:
        layer = self.layers[index]
        field = Cell(layer.field.at(panel, chain)[0, PANEL])
        for source, couplings in zip(self.forms[index].sources, layer.couplings, strict=True):
            if isinstance(couplings, Array):
                rows, entries = (
                    couplings + panel * self.layers[source].width * PANEL,
                    self.lists[source].entries,
                )
                start, stop = self.pending(source, index, chain)
                if (
                    source == index
                ):  # later panels' changes of the last sweep, and earlier ones' of this
                    start = where(self.is_fresh, start, pause[0])
                    entries.add_rows(self.slot(self.now, chain) * layer.width, end, rows, field)
                entries.add_rows(start, stop, rows, field)
        layer.field.at(panel, chain)[0] = field.value

    def visit(
        self, index: int, panel: Value, chain: Value, key: Value, tallies: Value, weights: Any
    ) -> None:
        form, layer, lists = self.forms[index], self.layers[index], self.lists[index]
        visit, end = (
            Visit(form, layer, panel, chain, self.step),
            Cell(lists.ends[self.slot(self.now, chain)]),
        )
        pause, gain = lists.pauses + (panel * GROUP + chain - self.top), Cell(number(0, F32))
        own = dict(zip(form.sources, layer.couplings, strict=True)).get(index)
        self.add_dense(index, panel, chain, end.value, pause)
        if weights and form.is_summed:
            with when(self.step.beta(chain, 0).differs(self.step.beta(chain, 1))):
                weights.totals[chain] += weigh_summed(visit).to(F64)

        def changed(lane: Value, change: Value) -> None:
            unit = visit.left + lane
            lists.entries.append(end, unit, change)
            if weights:
                gain.value += change * visit.gap(lane, 1)
            if isinstance(own, Array):
                row = own[(panel * layer.width + unit) * PANEL, PANEL]
                visit.field[0] = visit.field[0, PANEL] + change * row
            elif own:
                self.scatter(index, own, chain, unit, change)

        (draw_in_turn if own or form.levels > 1 else draw_together)(visit, key, tallies, changed)
        lists.ends[self.slot(self.now, chain)] = pause[0] = end.value
        if weights:
            weights.gains[chain] += gain.value.to(F64)


class Weights(NamedTuple):
    """By chain: the log importance weight, and the log of the model's weight over the base's."""

    totals: Any
    gains: Any


@kernel
def sweeps(
    layers: list[Layer], lists: list[Lists], weights: Any, betas: Array, by_step: Value,
    key: Array, steps: Value, tally_from: Value, first: Value, last: Value,
    *, forms: tuple[Form, ...], variant: Any,
) -> None:  # fmt: skip
    """``variant`` tells apart the forms of the arguments that ``forms`` does not."""
    for top in span(first, last, GROUP):
        bottom = least(top + GROUP, last)
        for count in span(0, steps):
            step = Step(count, betas, by_step)
            sweep = _Sweep(forms, layers, lists, step, top, bottom)
            for chain in span(top, bottom) if weights else ():
                rise = step.beta(chain, 1) - step.beta(chain, 0)
                weights.totals[chain] += rise.to(F64) * weights.gains[chain]
            for index, (form, layer) in enumerate(zip(forms, layers, strict=True)):
                with when(sweep.is_fresh):
                    sweep.start_afresh(index)
                for source, couplings in zip(form.sources, layer.couplings, strict=True):
                    if isinstance(couplings, Sparse):
                        sweep.add_sparse(index, source, couplings)
                for chain in span(top, bottom):
                    slot = sweep.slot(sweep.now, chain)
                    lists[index].ends[slot] = slot * layer.width
                times, plus, child = form.stream
                own_key = splitmix(splitmix(key[0], count * times + plus), number(child))
                for panel in sweep.panels(index):
                    for chain in span(top, bottom):
                        sweep.visit(index, panel, chain, own_key, count >= tally_from, weights)
