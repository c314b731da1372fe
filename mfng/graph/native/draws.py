"""Drawing one panel of one chain, for the sweeps' kernel."""

from typing import Any, NamedTuple

from mfng.graph.native.functions import exp_of_minus, log, sigmoid, softplus, uniform
from mfng.graph.native.panels import PANEL, Entries
from mfng.graph.native.vectors import (
    F32,
    I32,
    I64,
    Array,
    Cell,
    Value,
    lane_numbers,
    least,
    number,
    span,
    true_lanes,
    when,
    where,
    while_nonzero,
)

_LANES = 16


class Form(NamedTuple):
    """What a kernel is compiled for, of one layer."""

    off: int  # 0, or -1 for spins
    levels: int  # columns a unit, at the most
    sources: tuple[int, ...]  # the layers that it is coupled to, itself if it is lateral
    stream: tuple[int, int, int]  # its key is child [2] of child [0] * step + [1]
    has_known: bool
    is_summed: bool  # out of the importance weights
    is_tallied: bool
    is_ragged: bool = False  # its units differ in width, or are wider than a panel
    has_potential: bool = False  # on the number of its units that are on

    @property
    def columns(self) -> int:
        """A panel holds whole units, unless they are ragged."""
        return PANEL if self.is_ragged else PANEL - PANEL % self.levels


class Packed(NamedTuple):
    """Panels of a matrix with a row for each chain, or with one for all."""

    cells: Any
    rows: Any

    def at(self, panel: Value, chain: Value) -> Array:
        return self.cells + (panel * self.rows + least(chain, self.rows - 1)) * PANEL


class Sparse(NamedTuple):
    """Couplings by source unit, with the targets' places among the panels."""

    starts: Any
    targets: Entries


class Ragged(NamedTuple):
    """A unit is drawn at the turn of the panel in which it ends."""

    starts: Any  # each unit's first column, and then the width
    firsts: Any  # each panel's first unit, and then the size


class Potential(NamedTuple):
    rises: Any  # at k + 1, what a unit's field gains when k others are on
    counts: Any  # of units that are on, by chain


class Layer(NamedTuple):
    width: Any
    state: Packed
    field: Packed
    bias: Packed
    base: Any  # Packed or None, as are the next two
    known: Any
    tally: Any
    couplings: list[Any]  # for each source, its panels or a Sparse
    ragged: Any
    potential: Any


class Visit:
    """One chain's turn at one panel of a layer."""

    def __init__(self, form: Form, layer: Layer, panel: Value, chain: Value, step: "Step") -> None:
        self.form, self.layer, self.step, self.chain = form, layer, step, chain
        self.left = panel * form.columns
        self.count = least(layer.width - self.left, form.columns)
        self.state, self.field = layer.state.at(panel, chain), layer.field.at(panel, chain)
        self.base, self.known, self.tally = (
            x and x.at(panel, chain) for x in (layer.base, layer.known, layer.tally)
        )

    def noise(self, key: Value, lane: Value) -> Value:
        return uniform(key, self.chain * self.layer.width + self.left + lane, _LANES)

    def at_column(self, column: Value) -> tuple["Visit", Value]:
        """For a ragged unit's column, its panel and its lane there."""
        return Visit(self.form, self.layer, column // PANEL, self.chain, self.step), column % PANEL

    def is_on(self, lane: Value, lanes: int) -> Value:
        return self.state[lane, lanes] > (1 + self.form.off) / 2

    def own(self, lane: Value, lanes: int) -> Value:
        """The model's fields."""
        field, potential = self.field[lane, lanes], self.layer.potential
        if not potential:
            return field
        rises = potential.rises + potential.counts[self.chain]
        return field + where(self.is_on(lane, lanes), rises[0], rises[1])

    def tempered(self, lane: Value, lanes: int, later: int = 1) -> Value:
        """The fields at this step's beta, or at the one before."""
        own = self.own(lane, lanes)
        if not self.base:
            return own
        base = self.base[lane, lanes]
        return base + self.step.beta(self.chain, later) * (own - base)

    def keep_known(self, lane: Value, new: Value, otherwise: Any = None) -> Value:
        if not self.known:
            return new
        known = self.known[lane, new.lanes]
        return where(known.differs(known), new, known if otherwise is None else otherwise)

    def gap(self, lane: Value, lanes: int) -> Value:
        return self.own(lane, lanes) - self.base[lane, lanes]


class Step(NamedTuple):
    number: Value
    betas: Any
    by_step: Value  # 0 if the betas are by chain

    def beta(self, chain: Value, later: int) -> Value:
        return self.betas[where(self.by_step > 0, self.number + later, chain)]


def _larger(left: Value, right: Any) -> Value:
    return where(left > right, left, right)


def _total(vector: Value) -> Value:
    return vector.fold(lambda left, right: left + right)


def _unit_lanes(form: Form) -> tuple[int, Value]:
    """How many lanes to take at a time, and which of them belong to a categorical unit."""
    lanes = _LANES if form.levels == 1 else max(8, 2 ** (form.levels - 1).bit_length())
    return lanes, lane_numbers(lanes, I32) < form.levels


def _mean_and_log_sum(form: Form, field: Value) -> tuple[Value, Value]:
    """By lane for binary units. For a categorical one, the second is a scalar."""
    if form.levels > 1:
        inside = _unit_lanes(form)[1]
        top = where(inside, field, -1e30).fold(_larger)
        weights = where(inside, exp_of_minus(top - field), 0)
        return weights / _total(weights), top + log(_total(weights))
    if form.off:
        return 2 * sigmoid(2 * field) - 1, softplus(2 * field) - field
    return sigmoid(field), softplus(field)


def weigh_summed(visit: Visit) -> Value:
    """What summing these units out adds to the log weight, beyond the gain of their state."""
    form, step, (lanes, inside) = visit.form, visit.step, _unit_lanes(visit.form)
    rise, total = step.beta(visit.chain, 1) - step.beta(visit.chain, 0), Cell(number(0, F32, lanes))
    for lane in span(0, visit.count, lanes if form.levels == 1 else form.levels):
        after, before = (_mean_and_log_sum(form, visit.tempered(lane, lanes, x))[1] for x in (1, 0))
        held = rise * visit.gap(lane, lanes) * visit.state[lane, lanes]
        if form.levels == 1:
            inside = lane_numbers(lanes, I32) < (visit.count - lane).to(I32)
        share = (after - before) * (1 / form.levels) - held
        total.value += where(inside, visit.keep_known(lane, share, 0), 0)
    return _total(total.value)


def _mean(visit: Visit, lane: Value, field: Value) -> Value:
    return visit.keep_known(lane, _mean_and_log_sum(visit.form, field)[0])


def draw_together(visit: Visit, key: Value, tallies: Value, changed: Any) -> None:
    """Binary units that do not interact."""
    changes = Array.local(F32, PANEL)
    changes[0] = number(0, F32, PANEL)
    for lane in span(0, visit.count, _LANES):
        field, inside = (
            visit.tempered(lane, _LANES),
            lane_numbers(_LANES, I32) < (visit.count - lane).to(I32),
        )
        odds_against = exp_of_minus(_larger(2 * field if visit.form.off else field, -40))
        is_on = visit.noise(key, lane) * (1 + odds_against) < 1
        new = where(inside, visit.keep_known(lane, where(is_on, 1, visit.form.off)), 0)
        changes[lane], visit.state[lane] = new - visit.state[lane, _LANES], new
        if visit.tally:
            with when(tallies):
                visit.tally[lane] = visit.tally[lane, _LANES] + _mean(visit, lane, field)
    for lane in true_lanes(changes[0, PANEL].differs(0)):
        changed(lane, changes[lane])


def draw_lateral(visit: Visit, key: Value, tallies: Value, changed: Any) -> None:
    """Binary units in turn. The noise becomes thresholds for the fields, so that one comparison of
    vectors finds the next unit to flip.
    """
    form, thresholds, start = visit.form, Array.local(F32, PANEL), number(0)
    for lane in span(0, visit.count, _LANES):
        drawn = visit.noise(key, lane)
        thresholds[lane] = log(drawn / (1 - drawn)) * (0.5 if form.off else 1)
    old, waiting = visit.state[0, PANEL], Cell(number(-1) >> (PANEL - visit.count))
    met = Cell(visit.tempered(start, PANEL))  # the fields as each unit found them

    def draw(lane: Value, lanes: int) -> Value:
        new = where(thresholds[lane, lanes] < visit.tempered(lane, lanes), 1, form.off)
        return visit.keep_known(lane, new)

    for pending in while_nonzero(lambda: draw(start, PANEL).differs(old).mask() & waiting.value):
        lane = pending.lowest_bit()
        new = draw(lane, 1)  # not the opposite of the old state, which may start between the two
        changed(lane, new - visit.state[lane])
        if potential := visit.layer.potential:
            potential.counts[visit.chain] += (new > 0).to(I64) - visit.is_on(lane, 1).to(I64)
        visit.state[lane], waiting.value = new, waiting.value & (number(-2) << lane)
        if visit.tally:
            is_later = lane_numbers(PANEL, I32) > lane.to(I32)
            met.value = where(is_later, visit.tempered(start, PANEL), met.value)
    if visit.tally:
        with when(tallies):
            visit.tally[0] = visit.tally[0, PANEL] + _mean(visit, start, met.value)


def draw_categories(visit: Visit, key: Value, tallies: Value, changed: Any) -> None:
    """In turn, by the largest of the fields plus Gumbel noise."""
    form, noise = visit.form, Array.local(F32, 2 * PANEL)
    for lane in span(0, visit.count, _LANES):
        noise[lane] = log(-log(visit.noise(key, lane)))
    lanes, inside = _unit_lanes(form)
    news = Array.local(F32, lanes)  # stored a cell at a time: a vector may reach another chain
    for lane in span(0, visit.count, form.levels):
        field, old = visit.tempered(lane, lanes), visit.state[lane, lanes]
        scores = where(inside, field - noise[lane, lanes], -1e30)
        winner = scores.equals(scores.fold(_larger)).mask().lowest_bit()
        new = where(lane_numbers(lanes, I32).equals(winner.to(I32)), 1, 0)
        if visit.tally:
            with when(tallies):
                news[0] = _mean(visit, lane, field)
                for level in span(0, form.levels):
                    visit.tally[lane + level] += news[level]
        news[0] = new = visit.keep_known(lane, new)
        for level in true_lanes(inside & new.differs(old)):
            changed(lane + level, news[level] - visit.state[lane + level])
            visit.state[lane + level] = news[level]
