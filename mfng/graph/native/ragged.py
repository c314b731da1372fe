"""Categorical units of any widths, laid end to end across the panels, for the sweeps' kernel."""

from collections.abc import Iterator
from typing import Any

from mfng.graph.native.draws import Visit
from mfng.graph.native.functions import exp_of_minus, log
from mfng.graph.native.panels import PANEL
from mfng.graph.native.vectors import F32, Array, Cell, Value, number, span, when, where

_LANES = 16


def _ends(visit: Visit) -> tuple[Value, Value]:
    """The units that are drawn at this panel."""
    firsts = visit.layer.ragged.firsts + visit.left // PANEL
    return firsts[0], firsts[1]


def _columns(visit: Visit, unit: Value) -> Iterator[tuple[Value, Visit, Value]]:
    starts = visit.layer.ragged.starts
    for column in span(starts[unit], starts[unit + 1]):
        yield column, *visit.at_column(column)


def _log_sum(visit: Visit, unit: Value, later: int = 1) -> Value:
    top, total = Cell(number(-1e30, F32)), Cell(number(0, F32))
    for _, at, lane in _columns(visit, unit):
        field = at.tempered(lane, 1, later)
        top.value = where(field > top.value, field, top.value)
    for _, at, lane in _columns(visit, unit):
        total.value += exp_of_minus(top.value - at.tempered(lane, 1, later))
    return top.value + log(total.value)


def weigh_ragged(visit: Visit) -> Value:
    """What summing these units out adds to the log weight, beyond the gain of their state."""
    rise = visit.step.beta(visit.chain, 1) - visit.step.beta(visit.chain, 0)
    total = Cell(number(0, F32))
    for unit in span(*_ends(visit)):
        gain = Cell(_log_sum(visit, unit) - _log_sum(visit, unit, 0))
        for _, at, lane in _columns(visit, unit):
            gain.value = at.keep_known(
                lane, gain.value - rise * at.gap(lane, 1) * at.state[lane], 0
            )
        total.value += gain.value
    return total.value


def draw_ragged(visit: Visit, key: Value, tallies: Value, changed: Any) -> None:
    """In turn, by the largest of the fields plus Gumbel noise."""
    (first, last), starts = _ends(visit), visit.layer.ragged.starts
    noise, left = Array.local(F32, visit.form.levels + PANEL + _LANES), starts[first]
    for column in span(left, starts[last], _LANES):
        noise[column - left] = log(-log(visit.noise(key, column - visit.left)))
    for unit in span(first, last):
        best, winner = Cell(number(-1e30, F32)), Cell(starts[unit])
        for column, at, lane in _columns(visit, unit):
            score = at.tempered(lane, 1) - noise[column - left]
            winner.value = where(score > best.value, column, winner.value)
            best.value = where(score > best.value, score, best.value)
        if visit.tally:
            with when(tallies):
                total = _log_sum(visit, unit)
                for _, at, lane in _columns(visit, unit):
                    at.tally[lane] += at.keep_known(
                        lane, exp_of_minus(total - at.tempered(lane, 1))
                    )
        for column, at, lane in _columns(visit, unit):
            new = at.keep_known(lane, where(column.equals(winner.value), 1, 0))
            with when(new.differs(at.state[lane])):
                changed(lane, new - at.state[lane], at)
                at.state[lane] = new
