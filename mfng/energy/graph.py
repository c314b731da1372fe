"""What follows from an energy graph: conditionals, couplings, scores and who touches whom.

Everything is differentiated on fresh placeholders and substituted afterwards. Otherwise a
derivative would leak through layers that were computed from the one in question.
"""

import itertools
import zlib
from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import pullback, pushforward
from pytensor.graph.traversal import ancestors, graph_inputs, toposort

from mfng.energy.terms import degree, is_linear_in_units, reads_only_the_count, split_terms
from mfng.errors import UserError
from mfng.graph.function import constant, form_of
from mfng.graph.ops import Product
from mfng.graph.rewrite import inline, simplify, substitute
from mfng.graph.tree import Tensor, Tree
from mfng.model import Model, forget_unless, input_layers, once_a_model, random_layers
from mfng.units import NaturalParameters


def depends_on(output: Tensor, variable: Tensor) -> bool:
    """Whether the value depends on it. Ancestry would also count a borrowed shape."""
    slope = pt.grad(
        output.sum(), variable, disconnected_inputs="ignore", return_disconnected="none"
    )
    return slope is not None


class EnergyGraph:
    """Graphs derived from one model, on the placeholders `state`. Get it from `energy_graph`.

    `state` has the `inputs` too, but `layers` has only those that the model gives a distribution.
    """

    def __init__(self, model: Model) -> None:
        self.layers = {layer.name: layer for layer in random_layers(model)}
        self.inputs = {layer.name: layer for layer in input_layers(model)}
        self.params, self.offsets, self.dtype = model.params, model.offsets, model.dtype
        self.state = {name: pt.matrix(name, dtype=self.dtype) for name in self.offsets}
        # Without this, a literal such as 0.1 would turn a float32 energy into float64.
        with pytensor.config.change_flags(floatX=self.dtype):
            energy = model.energy(dict(self.state))
        if getattr(energy, "ndim", None) != 1 or not hasattr(energy, "owner"):
            raise UserError(
                f"{type(model).__name__}.energy must return a PyTensor vector, one value a row. "
                "Sum over the units only, with .sum(axis=1)."
            )
        self._couplings: dict[tuple[str, str], Tensor] = {}
        self.raw_energy = inline(energy.astype(self.dtype))

    def at(self, expression: Tensor, state: Tree) -> Tensor:
        """An expression, or a list of them, with the placeholders replaced by ``state``."""
        return substitute(expression, {self.state[name]: x for name, x in state.items()})

    def _tidy(self, graphs: Iterable[Tensor]) -> list[Tensor]:
        return simplify([graph.astype(self.dtype) for graph in graphs])

    @cached_property
    def energy(self) -> Tensor:
        return self._tidy([self.raw_energy])[0]

    def log_weight(self, state: Tree) -> Tensor:
        """log p* = E(0) - E(state). Measured from the zero state, it does not depend on offsets."""
        rows = next((state[name].shape[0] for name in self.inputs), 1)
        zero = {x: pt.zeros((rows, self.offsets[x].shape[0]), self.dtype) for x in self.layers}
        origin = self.at(self.energy, state | zero)
        return (origin if self.inputs else origin.sum()) - self.at(self.energy, state)

    @cached_property
    def _terms(self) -> dict[str, tuple[Tensor, Tensor]]:
        own = [*self.params.values(), *self.offsets.values()]
        shapes = {x: x.get_value(borrow=True).shape for x in own}
        shapes |= {x: (-1, *shapes[self.offsets[name]]) for name, x in self.state.items()}
        terms, found = split_terms(self.raw_energy, set(self.state.values())), {}
        for name, layer in self.layers.items():
            state = self.state[name]
            if layer.units.count_levels(layer.size) is None:
                continue
            if others := [x for x in terms if not is_linear_in_units(x, layer, state, shapes)]:
                linear = [x for x in terms if x not in others]
                found[name] = pt.add(pt.zeros_like(state[:, 0]), *linear), pt.add(*others)
        return found

    @cached_property
    def nonlinear(self) -> Tree:
        """For each discrete layer that has any, the terms that are not linear in its single units.
        Its `slopes` and `natural` leave them out, so samplers must add their differences.
        """
        return {name: self._tidy([others])[0] for name, (_, others) in self._terms.items()}

    def linear_energy(self, name: str) -> Tensor:
        return self._terms[name][0] if name in self._terms else self.raw_energy

    def potential(self, name: str) -> Tensor | None:
        """Minus a binary layer's `nonlinear` terms, by the number of its units that are on. None
        if they depend on more.
        """
        layer, term = self.layers[name], self._terms[name][1]
        used = [other for other, x in self.state.items() if x in set(ancestors([term]))]
        is_binary = layer.units.value_kind == "binary"
        if not is_binary or used != [name] or not reads_only_the_count(term, self.state[name]):
            return None
        counts = layer.units.encode_values(np.tri(layer.size + 1, layer.size, -1))
        return -self.at(self.nonlinear[name], {name: constant(counts, self.dtype)})

    def reads(self, expression: Tensor, name: str) -> bool:
        """Whether the value depends on this layer, even in a way that derivatives cannot see."""
        if name in self.inputs or name in self._terms:
            return degree(expression, self.state[name]) > 0
        return depends_on(expression, self.state[name])

    @cached_property
    def slopes(self) -> Tree:
        """Minus the derivative of the energy by each layer: the log-odds of a binary one."""
        slopes: Tree = {}
        for energy in dict.fromkeys(map(self.linear_energy, self.layers)):
            states = {x: self.state[x] for x in self.layers if self.linear_energy(x) is energy}
            found = pt.grad(-energy.sum(), list(states.values()), disconnected_inputs="ignore")
            slopes |= dict(zip(states, found, strict=True))
        return {name: slopes[name] for name in self.layers}

    def is_scaled_by_inputs(self, variable: Tensor) -> bool:
        """Whether an input has a say in what a parameter or an offset does to the slopes."""
        if not self.inputs:
            return False
        changes = pushforward(list(self.slopes.values()), variable, variable.type(), "ignore")
        return any(self.reads(x, name) for x in self._tidy(changes) for name in self.inputs)

    @cached_property
    def natural(self) -> dict[str, NaturalParameters]:
        """Natural parameters of each unit's distribution given all the other units."""
        return {
            name: tuple(
                self._tidy(layer.units.natural_parameters(self.slopes[name], self.state[name]))
            )
            for name, layer in self.layers.items()
        }

    def coupling(self, source: str, target: str) -> Tensor | None:
        """Row j is what unit j of one layer adds to the field of another, or of its own. None if
        that depends on any state.
        """
        if source > target:
            matrix = self.coupling(target, source)
            return None if matrix is None else matrix.T
        if (source, target) not in self._couplings:
            self._couplings[source, target] = self._coupling(source, target)
        return self._couplings[source, target]

    def _coupling(self, source: str, target: str) -> Tensor | None:
        tangent, width = self.state[source].type(), self.offsets[source].shape[0]
        [change] = self._tidy(
            [pushforward(self.slopes[target], self.state[source], tangent, "ignore")]
        )
        used = set(ancestors([change]))
        if any(x in used and self.reads(change, name) for name, x in self.state.items()):
            return None
        known = {
            self.state[n]: pt.zeros((width, x.shape[0]), self.dtype)
            for n, x in self.offsets.items()
        }
        for node in toposort([change]):  # a product with the identity is its other factor
            if (
                isinstance(node.op, Product)
                and node.inputs[0] is tangent
                and not node.op.transpose_a
            ):
                known[node.outputs[0]] = node.inputs[2].T if node.op.transpose_b else node.inputs[2]
        return substitute(change, known | {tangent: pt.eye(width, dtype=self.dtype)})

    @cached_property
    def neighbours(self) -> dict[str, set[str]]:
        def touches(name: str, other: str) -> bool:
            parts = [self.slopes[name], *self._terms.get(name, ())[1:]]
            return any(self.reads(part, other) for part in parts)

        reached = {x: {y for y in self.layers if y != x and touches(x, y)} for x in self.layers}
        return {x: reached[x] | {y for y in reached if x in reached[y]} for x in reached}

    def in_turn(self, name: str) -> bool:
        """Whether the layer's units must be drawn one at a time."""
        return self.layers[name].lateral or name in self._terms

    def independent(self, names: Iterable[str]) -> bool:
        """Whether all units of these layers are independent, given the other layers."""
        names = set(names)
        return not any(self.in_turn(n) or self.neighbours[n] & names for n in names)

    def summable(self, names: Iterable[str]) -> list[str]:
        """The independent layers among these that leave least behind when they are summed out."""

        def worth(subset: tuple[str, ...]) -> tuple[int, int]:
            layers = [self.layers[name] for name in subset]
            continuous = sum(layer.units.count_levels(layer.size) is None for layer in layers)
            return continuous, sum(layer.width for layer in layers)

        subsets: list[tuple[str, ...]] = [()]
        for name in names:
            subsets += [(*s, name) for s in subsets if self.independent([*s, name])]
            subsets = sorted(subsets, key=worth, reverse=True)[:256]  # bounds very deep models
        return list(subsets[0])

    def with_fixed_variance(self) -> list[str]:
        """All but quadratic layers that are cut off, or whose precision depends on the state."""
        return [
            name
            for name, (_, *precision) in self.natural.items()
            if not any(self.reads(p, other) for p in precision for other in self.layers)
            and not (precision and np.isfinite(self.layers[name].units.value_range).any())
        ]

    def sweep_order(self, names: Iterable[str]) -> list[str]:
        """Layers in blocks that do not touch, starting next to the data: odd, then even."""
        blocks: list[list[str]] = []
        for name in sorted(names, key=lambda name: self.layers[name].visible):
            home = next((b for b in blocks if not self.neighbours[name] & set(b)), None)
            if home is None:
                blocks.append([name])
            else:
                home.append(name)
        return list(itertools.chain(*blocks))

    @cached_property
    def _tangents(self) -> tuple[Tree, Tensor]:
        tangents = {name: parameter.type() for name, parameter in self.params.items()}
        change = pushforward(
            self.raw_energy, list(self.params.values()), list(tangents.values()), "ignore"
        )
        return tangents, self._tidy([change])[0]

    @cached_property
    def _cotangents(self) -> tuple[Tensor, list[Tensor]]:
        weights = pt.vector("weights", dtype=self.dtype)
        sums = pullback(
            self.raw_energy, list(self.params.values()), weights, disconnected_inputs="ignore"
        )
        return weights, self._tidy(sums)

    def scores_times(self, state: Tree, vector: Tree) -> Tensor:
        """S y, where row m of S is the score dE/dtheta of row m of ``state``."""
        tangents, change = self._tangents
        inputs = {self.state[name]: value for name, value in state.items()}
        return substitute(change, inputs | {tangents[name]: vector[name] for name in tangents})

    def weighted_scores(self, state: Tree, weights: Tensor) -> Tree:
        """S' w."""
        placeholder, sums = self._cotangents
        inputs = {self.state[name]: value for name, value in state.items()}
        return dict(
            zip(self.params, substitute(sums, inputs | {placeholder: weights}), strict=True)
        )

    def mean_score(self, state: Tree) -> Tree:
        rows = next(iter(state.values())).shape[0]
        return self.weighted_scores(state, pt.alloc(1 / rows.astype(self.dtype), rows))


@once_a_model
def energy_graph(model: Model) -> EnergyGraph:
    return EnergyGraph(model)


def fingerprint(model: Model) -> Hashable:
    """Equal for two models only if their energies are the same function of their parameters."""
    graph, own = EnergyGraph(model), [*model.params.values(), *model.offsets.values()]
    used = graph_inputs([graph.raw_energy])
    others = [x for x in used if isinstance(x, SharedVariable) and x not in own]
    values = [
        (x.shape, zlib.crc32(x.tobytes())) for x in (np.asarray(y.get_value()) for y in others)
    ]
    layers = [
        (x.name, x.size, x.visible, x.lateral, x.given, type(x.units), x.width)
        for x in model.layers
    ]
    form = form_of([*graph.state.values(), *own, *others], [graph.raw_energy])
    return form, tuple(values), tuple(layers)


def notice_changes(model: Model) -> None:
    """The energy may read attributes, and these may have been set since it was last derived."""
    own = [*model.params.values(), *model.offsets.values()]
    forget_unless(model, (fingerprint(model), *map(id, own)))
