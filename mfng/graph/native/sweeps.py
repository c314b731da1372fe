"""Gibbs sweeps through any pairwise energy, which keep each chain's fields and pay only for the
units that changed.

Each layer lists its changes as it is drawn. When a neighbour's turn comes, it adds those rows of
their couplings to its fields, a panel at a time. Every few sweeps the fields are summed afresh, so
that rounding cannot build up. `sweeping.py` prepares the arguments.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mfng.graph.native.draws import (
    Form,
    Layer,
    Sparse,
    Step,
    Visit,
    draw_categories,
    draw_lateral,
    draw_together,
    weigh_summed,
)
from mfng.graph.native.kernel import kernel
from mfng.graph.native.panels import PANEL, Entries
from mfng.graph.native.ragged import draw_ragged, weigh_ragged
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
_AHEAD = 2  # chains whose data is fetched early
_LONG, _BLOCK_PANELS = 4, 2  # entries a panel; and 128 rows of one are 32 kB
_WHOLE = 2  # the list of a layer's non-zeros; lists 0 and 1 hold its changes in alternate sweeps


class Lists(NamedTuple):
    """One thread's three lists for a layer, for each chain of a group."""

    entries: Entries
    marks: Any  # where each panel's entries start, and then where the list ends


class _Sweep:
    """One sweep of one group of chains."""

    def __init__(
        self, forms: tuple[Form, ...], layers: list[Layer], lists: list[Lists], step: Step,
        top: Value, bottom: Value,
    ) -> None:  # fmt: skip
        self.forms, self.layers, self.lists, self.step = forms, layers, lists, step
        self.top, self.bottom = top, bottom
        self.is_fresh, self.now = (step.number % REFRESH).equals(0), step.number & 1
        self.panels = [
            (x.width + f.columns - 1) // f.columns for f, x in zip(forms, layers, strict=True)
        ]

    def chains(self) -> Iterator[Value]:
        return span(self.top, self.bottom)

    def mark(self, index: int, which: Any, panel: Any, chain: Value) -> Array:
        marks: Array = self.lists[index].marks
        return marks + ((which * (self.panels[index] + 1) + panel) * GROUP + chain - self.top)

    def open_list(self, index: int, which: Any, chain: Value) -> Value:
        start = (which * GROUP + (chain - self.top)) * self.layers[index].width
        self.mark(index, which, 0, chain)[0] = start
        return start

    def pending(self, source: int, target: int) -> Value:
        """Which of a source's lists the target has yet to see."""
        return where(self.is_fresh, number(_WHOLE), self.now if source < target else 1 - self.now)

    def start_afresh(self, index: int) -> None:
        for source in self.forms[index].sources:
            for chain in self.chains():
                end = Cell(self.open_list(source, _WHOLE, chain))
                for panel in span(0, self.panels[source]):
                    state = self.layers[source].state.at(panel, chain)[0, PANEL]
                    first = panel * self.forms[source].columns
                    self.lists[source].entries.append_nonzeros(end, first, state)
                    self.mark(source, _WHOLE, panel + 1, chain)[0] = end.value
        layer = self.layers[index]
        for panel in span(0, self.panels[index]):
            for chain in self.chains():
                layer.field.at(panel, chain)[0] = layer.bias.at(panel, chain)[0, PANEL]

    def scatter(self, index: int, couplings: Sparse, chain: Value, unit: Value, by: Value) -> None:
        for edge in span(couplings.starts[unit], couplings.starts[unit + 1]):
            place = couplings.targets.positions[edge].to(I64)
            field = self.layers[index].field.at(place // PANEL, chain)
            field[place % PANEL] += by * couplings.targets.values[edge]

    def add_sparse(self, index: int, source: int, couplings: Sparse) -> None:
        """A layer's own changes are scattered as they happen."""
        entries, which = self.lists[source].entries, self.pending(source, index)
        with when(self.is_fresh | (source != index)):
            for chain in self.chains():
                ends = (self.mark(source, which, x, chain)[0] for x in (0, self.panels[source]))
                for entry in span(*ends):
                    unit = entries.positions[entry].to(I64)
                    self.scatter(index, couplings, chain, unit, entries.values[entry])

    def add_dense(self, index: int, panel: Value, source: int, couplings: Array) -> None:
        rows, count = couplings + panel * self.layers[source].width * PANEL, self.panels[source]
        parts = [(self.pending(source, index), number(0), count)]
        if source == index:  # later panels' changes of the last sweep, and earlier ones' of this
            parts = [(parts[0][0], where(self.is_fresh, number(0), panel + 1), count)]
            parts.append((self.now, number(0), panel))
        for which, first, last in parts:
            # Long lists go in blocks of rows that stay in the first-level cache.
            length = (
                self.mark(source, which, last, self.top)[0]
                - self.mark(source, which, first, self.top)[0]
            )
            stride = where(length > _LONG * (last - first), number(_BLOCK_PANELS), count)
            for block in span(first, last, stride):
                for chain in self.chains():
                    field = self.layers[index].field.at(panel, chain)
                    ends = (
                        self.mark(source, which, x, chain)[0]
                        for x in (block, least(block + stride, last))
                    )
                    later = least(chain + _AHEAD, self.bottom - 1)
                    for array in self.lists[source].entries:
                        (array + self.mark(source, which, block, later)[0]).prefetch(32)
                    (field + _AHEAD * PANEL).prefetch(PANEL)
                    total = Cell(field[0, PANEL])
                    self.lists[source].entries.add_rows(next(ends), next(ends), rows, total)
                    field[0] = total.value

    def visit(
        self, index: int, panel: Value, chain: Value, key: Value, tallies: Value, weights: Any
    ) -> None:
        form, layer = self.forms[index], self.layers[index]
        visit, gain = Visit(form, layer, panel, chain, self.step), Cell(number(0, F32))
        end = Cell(self.mark(index, self.now, panel, chain)[0])
        own = dict(zip(form.sources, layer.couplings, strict=True)).get(index)
        if weights and form.is_summed:
            with when(self.step.beta(chain, 0).differs(self.step.beta(chain, 1))):
                weigh = weigh_ragged if form.is_ragged else weigh_summed
                weights.totals[chain] += weigh(visit).to(F64)

        def changed(lane: Value, change: Value, at: Visit = visit) -> None:
            unit = at.left + lane
            self.lists[index].entries.append(end, unit, change)
            if weights:
                gain.value += change * at.gap(lane, 1)
            if isinstance(own, Array):
                row = own[(panel * layer.width + unit) * PANEL, PANEL]
                visit.field[0] = visit.field[0, PANEL] + change * row
            elif own:
                self.scatter(index, own, chain, unit, change)

        draw = draw_categories if form.levels > 1 else draw_lateral if own else draw_together
        (draw_ragged if form.is_ragged else draw)(visit, key, tallies, changed)
        self.mark(index, self.now, panel + 1, chain)[0] = end.value
        if weights:
            weights.gains[chain] += gain.value.to(F64)

    def fetch_share(self, source: int, couplings: Array, panel: Value, chain: Value) -> None:
        """Drawing leaves memory idle, so each chain fetches some rows of the next panel."""
        height = self.layers[source].width
        first = panel * height + (chain - self.top) * height // GROUP
        for row in span(first, first + (height + GROUP - 1) // GROUP):
            (couplings + row * PANEL).prefetch(PANEL)

    def update(self, index: int, key: Value, tallies: Value, weights: Any) -> None:
        couplings = dict(zip(self.forms[index].sources, self.layers[index].couplings, strict=True))
        with when(self.is_fresh):
            self.start_afresh(index)
        for source, matrix in couplings.items():
            if isinstance(matrix, Sparse):
                self.add_sparse(index, source, matrix)
        for chain in self.chains():
            self.open_list(index, self.now, chain)
        for panel in span(0, self.panels[index]):
            for source, matrix in couplings.items():
                if isinstance(matrix, Array):
                    self.add_dense(index, panel, source, matrix)
            for chain in self.chains():
                self.visit(index, panel, chain, key, tallies, weights)
                for source, matrix in couplings.items():
                    if isinstance(matrix, Array):
                        self.fetch_share(source, matrix, panel + 1, chain)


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
            for index, form in enumerate(forms):
                times, plus, child = form.stream
                own_key = splitmix(splitmix(key[0], count * times + plus), number(child))
                sweep.update(index, own_key, count >= tally_from, weights)
