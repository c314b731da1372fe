"""The derived conditionals against the energy itself, at states that the units really take.

Derivatives cannot see a comparison, and random real values rarely meet one. So these states are
walks, a unit at a time, between the extremes of whatever is not plain arithmetic.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i

from mfng.energy.graph import EnergyGraph
from mfng.energy.probe import Probe
from mfng.errors import UserError
from mfng.graph.backend import use_backend
from mfng.graph.function import Function, compute
from mfng.graph.rewrite import core_op
from mfng.graph.tree import Tensor
from mfng.model import Arrays, Layer
from mfng.units import unit_widths

_ARITHMETIC = (Dot, Sum, DimShuffle, Reshape, ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Identity)
_MAX_BENDS = 12
_WALK_CELLS, _PLAIN_WALK_CELLS = 4_000_000, 20_000
_FAR = 30.0  # for a real unit


def not_linear(layer: Layer) -> UserError:
    return UserError(
        f"the energy is not linear in each single unit of layer '{layer.name}'. Units with "
        "endless values may not multiply themselves (mfng.symmetric removes such terms), nor pass "
        "through a comparison or a nonlinear function. For others, write such a term with ** or "
        "pt.where, so that it is recognised."
    )


def not_independent(layer: Layer) -> UserError:
    return UserError(
        f"units of layer '{layer.name}' interact with each other, so they cannot be sampled at "
        "once. Declare the layer with lateral=True."
    )


def bends(graph: EnergyGraph) -> list[Tensor]:
    """Functions of units with endless values that enter anything but sums and products. For other
    units such terms are `nonlinear` ones.
    """
    endless = [name for name, x in graph.layers.items() if x.units.count_levels(x.size) is None]
    varying, found = {graph.state[name] for name in endless}, []
    for node in toposort([graph.raw_energy]):
        inputs = [x for x in node.inputs if x in varying]
        op = core_op(node)
        if inputs and not isinstance(op, Shape | Shape_i):
            varying.update(node.outputs)
            if not isinstance(op, _ARITHMETIC) and not (
                isinstance(op, ps.TrueDiv) and node.inputs[1] not in varying
            ):
                found += [x for x in inputs if getattr(x, "dtype", "").startswith("float")]
    return list(dict.fromkeys(found))


def _extreme(layer: Layer, toward: np.ndarray) -> np.ndarray:
    """The codes whose state goes furthest in this direction."""
    levels = layer.units.count_levels(layer.size)
    if levels is None:
        return np.clip(_FAR * np.sign(toward), *layer.units.value_range)
    options = np.minimum(np.arange(max(levels))[:, None], np.array(levels) - 1).astype(float)
    widths = unit_widths(layer.units, layer.size)
    reach = np.add.reduceat(
        layer.units.encode_values(options) * toward, widths.cumsum() - widths, 1
    )
    return np.asarray(options[reach.argmax(axis=0), np.arange(layer.size)])


def _random_codes(probe: Probe, layer: Layer, rows: int) -> np.ndarray:
    levels, shape = layer.units.count_levels(layer.size), (rows, layer.size)
    return (
        probe.generator.integers(levels, size=shape)
        if levels
        else probe.generator.normal(size=shape)
    )


def _walks(
    probe: Probe, data: Arrays | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Rows of codes over all units, other codes, and which unit of each row takes the other."""
    graph, layers, generator = probe.graph, list(probe.graph.layers.values()), probe.generator
    size, found = sum(layer.size for layer in layers), bends(graph)[:_MAX_BENDS]
    rows = max((_WALK_CELLS if found else _PLAIN_WALK_CELLS) // sum(x.width for x in layers), 8)
    directions = [{x.name: np.arange(1, x.width + 1)[None] for x in layers}]  # all off, all on
    somewhere = dict(zip(graph.state.values(), probe.random_state(1).values(), strict=True))
    for bend in found:
        slopes = pt.grad(
            bend.sum(), list(somewhere), disconnected_inputs="ignore", null_gradients="return"
        )
        with contextlib.suppress(TypeError, AttributeError):  # one that has no derivative
            directions.append(compute(dict(zip(graph.state, slopes, strict=True)), somewhere))
    for direction in directions:
        low, high = (
            np.hstack([_extreme(x, sign * direction[x.name][0]) for x in layers])
            for sign in (-1, 1)
        )
        order, steps = (
            generator.permutation(size),
            np.unique(np.linspace(0, size - 1, min(rows, size)).round().astype(int)),
        )
        yield np.where(np.argsort(order) < steps[:, None], high, low), high, order[steps]
    count = min(rows, 256)
    codes, others = (
        {x.name: 1.0 * _random_codes(probe, x, count) for x in layers} for _ in range(2)
    )
    yield (
        np.hstack(list(codes.values())),
        np.hstack(list(others.values())),
        generator.integers(size, size=count),
    )
    for name in codes.keys() & (data or {}).keys():
        known = np.resize(graph.layers[name].units.decode_states(data[name]), codes[name].shape)  # type: ignore[index]
        codes[name] = np.where(np.isnan(known), codes[name], known)
    for _ in range(8 if data else 0):
        yield (
            np.hstack(list(codes.values())),
            np.hstack(list(others.values())),
            generator.integers(size, size=count),
        )


def check_real_states(probe: Probe, data: Arrays | None) -> None:
    graph, layers = probe.graph, list(probe.graph.layers.values())
    moved = {name: x.type() for name, x in graph.state.items()}
    outputs = {"energy": graph.raw_energy}
    for layer in layers:
        name, units = layer.name, layer.units
        natural = units.natural_parameters(graph.slopes[name], graph.state[name])
        gain = units.log_weight(natural, moved[name]) - units.log_weight(natural, graph.state[name])
        outputs[f"gain {name}"] = gain.sum(axis=1)
        if (term := graph.nonlinear.get(name)) is not None:
            outputs[f"gain {name}"] += term - graph.at(term, {name: moved[name]})
    with use_backend("python"):
        predict = Function([*graph.state.values(), *moved.values()], outputs)

    is_coarse = any(x.dtype == "float32" for x in bends(graph))  # the energy casts its states
    rounding = 1e-5 if is_coarse else 1e-8

    def agrees(start: Arrays, end: Arrays) -> np.ndarray:
        energy, *gains = predict.evaluate(*start.values(), *end.values())
        error = abs(energy - probe.energy(end) - sum(gains))
        return np.asarray(error <= rounding * (1 + abs(energy) + abs(sum(gains))))

    ends = np.cumsum([layer.size for layer in layers])
    for codes, others, chosen in _walks(probe, data):
        anywhere = probe.random_state(len(codes))  # for the inputs
        anywhere |= {n: 1.0 * np.resize(x, anywhere[n].shape) for n, x in (data or {}).items()}
        before, after = (
            anywhere
            | {
                x.name: x.units.encode_values(part)
                for x, part in zip(layers, np.split(1.0 * rows, ends[:-1], axis=1), strict=True)
            }
            for rows in (codes, np.where(np.arange(ends[-1]) == chosen[:, None], others, codes))
        )
        for row in np.flatnonzero(~(agrees(before, after) & agrees(after, before))):
            raise not_linear(layers[np.searchsorted(ends, chosen[row], side="right")])
        for layer in layers:  # a layer is summed out from its zero state
            blank = after | {layer.name: 0 * after[layer.name]}
            if not graph.in_turn(layer.name) and not agrees(blank, after).all():
                raise not_independent(layer)
