"""Block Gibbs sampling and mean-field inference, as scans over sweeps."""

from collections.abc import Sequence

import pytensor.tensor as pt

from mfng.energy.graph import EnergyGraph
from mfng.graph import random
from mfng.graph.loops import Carry, loop
from mfng.graph.tree import Tensor, Tree
from mfng.sampling.distribution import Distribution
from mfng.sampling.lowering import Sweeps


def gibbs(
    target: Distribution, state: Tree, free: Sequence[str], steps: Tensor, key: Tensor
) -> Tree:
    """Resample the free layers ``steps`` times, each from the newest state of its neighbours."""
    if not free:
        return state
    order = target.graph.sweep_order(free)

    def sweep(step: Tensor, carry: Tree) -> Tree:
        return target.sweep(state | carry, order, random.split(key, step))

    last = loop(sweep, {name: state[name] for name in order}, steps, "gibbs")
    return state | Sweeps(target, state, order, steps, key).lower(last)


def marginalized_gibbs(
    target: Distribution, state: Tree, summed: Sequence[str], steps: Tensor, key: Tensor
) -> tuple[Tree, Tree]:
    """Resample all layers, the independent ``summed`` ones last. Returns the state, and the same
    with their conditional means, which give the same expected scores with less noise.
    """
    kept = target.graph.sweep_order(name for name in target.graph.layers if name not in summed)

    def sweep(step: Tensor, carry: dict) -> dict:
        keys = [random.split(key, 2 * step + half) for half in (0, 1)]
        moved = target.sweep({name: carry[name] for name in state}, kept, keys[0])
        means = target.sweep(moved, summed, None)
        return target.sweep(moved, summed, keys[1]) | {("mean", n): means[n] for n in summed}

    last = loop(sweep, state | {("mean", name): state[name] for name in summed}, steps, "gibbs")
    streams = {
        x: (2, half, i) for half, part in enumerate([kept, summed]) for i, x in enumerate(part)
    }
    last = Sweeps(target, state, [*kept, *summed], steps, key, streams, summed, steps - 1).lower(
        last
    )
    drawn = {name: last[name] for name in state}
    return drawn, drawn | {name: last["mean", name] for name in summed}


def mean_field(
    target: Distribution,
    state: Tree,
    free: Sequence[str],
    steps: Tensor,
    tolerance: Tensor | None = None,
) -> Tree:
    """Coordinate ascent on the variational bound, until no mean moves by ``tolerance``."""
    order = target.graph.sweep_order(free)
    if target.graph.independent(free):
        return target.sweep(state, order, None)
    start = {name: state[name] for name in order}
    if tolerance is None:
        return state | loop(
            lambda _, carry: target.sweep(state | carry, order, None), start, steps, "mean_field"
        )
    moved = ("largest", "change")  # a key that cannot be a layer's name

    def sweep(_: Tensor, carry: dict) -> dict:
        new = target.sweep(state | {name: carry[name] for name in order}, order, None)
        changes = [abs(new[name] - carry[name]).max() for name in order]
        return new | {moved: pt.max(changes)}

    first = start | {moved: pt.zeros((), target.graph.dtype)}
    last = loop(sweep, first, steps, "mean_field", stop=lambda carry: carry[moved] <= tolerance)
    return state | {name: last[name] for name in order}


def needs_sampling(graph: EnergyGraph, missing: bool) -> bool:
    """Whether units that the data leaves free enter nonlinear terms, which means cannot."""
    return any(missing or not graph.layers[name].visible for name in graph.nonlinear)


def clamp(graph: EnergyGraph, data: Tree, missing: bool) -> tuple[Distribution, Tree, list[str]]:
    """The distribution given the data, a state to start from, and the layers left free.

    Free units start at their offsets, where a centered layer sends no signal.
    """
    target = Distribution(graph, known=data if missing else {})
    rows = next(iter(data.values())).shape[0]
    free = [name for name in graph.layers if missing or name not in data]
    resting = {name: pt.alloc(x, rows, x.shape[0]) for name, x in graph.offsets.items()}
    return target, data | {name: target.keep_known(name, resting[name]) for name in free}, free


def average_means(
    target: Distribution,
    state: Tree,
    free: Sequence[str],
    names: Sequence[str],
    burn_in: Tensor,
    kept: Tensor,
    key: Tensor,
) -> Tree:
    """The named layers' conditional means, averaged over ``kept`` sweeps after ``burn_in``."""
    graph, order = target.graph, target.graph.sweep_order(free)

    def sweep(step: Tensor, carry: Carry) -> Carry:
        now = target.sweep(
            state | {name: carry[name] for name in free}, order, random.split(key, step)
        )
        means = {n: graph.layers[n].units.mean_state(target.natural(n, now)) for n in names}
        means |= {n: now[n] for n in names if n in graph.nonlinear}  # theirs cost another sweep
        return now | {
            ("mean", n): carry["mean", n] + pt.where(step >= burn_in, x, 0)
            for n, x in means.items()
        }

    zeros = {("mean", name): pt.zeros_like(state[name]) for name in names}
    last = loop(sweep, {name: state[name] for name in free} | zeros, burn_in + kept, "means")
    last = Sweeps(
        target, state, order, burn_in + kept, key, tallied=names, tally_from=burn_in
    ).lower(last)
    return {n: target.keep_known(n, last["mean", n] / kept.astype(graph.dtype)) for n in names}
