"""What may be added to the paper's update, a piece at a time."""

from collections.abc import Mapping
from dataclasses import dataclass

import pytensor.tensor as pt

from mfng.component import Component
from mfng.energy.centering import shift_biases
from mfng.energy.graph import energy_graph
from mfng.graph.tree import Tensor, Tree, tree_map
from mfng.model import arrays_of
from mfng.natural.metric import Metric, scores_of
from mfng.training.context import Context, registry, zeros_like_params


class UpdateRule(Component):
    """Changes an update at any of four points. Override those that you need.

    A trainer's `update_rules` act after its own penalties, momentum, multipliers, bound and
    clipping at each point, and before recentering and averaging. Vectors are dictionaries of
    expressions, keyed like ``model.params``.

    Example:
        >>> import mfng, numpy as np, pytensor.tensor as pt
        >>> class SignOnly(mfng.UpdateRule):
        ...     def direction(self, direction, context):
        ...         return {name: pt.sign(y) for name, y in direction.items()}
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.DBM([4, 2])
        >>> lines = mfng.Trainer(data, model, update_rules=[SignOnly()], updates=2).train()
    """

    def gradient(self, gradient: Tree, context: Context) -> Tree:
        """Change the ``gradient`` that the direction is found from, in this ``context``."""
        return gradient

    def direction(self, direction: Tree, context: Context) -> Tree:
        """Change the ``direction`` that the parameters move against, in this ``context``."""
        return direction

    def rate(self, rate: Tensor, direction: Tree, context: Context) -> Tensor:
        """Change the ``rate`` at which they move against ``direction``, in this ``context``."""
        return rate

    def parameters(self, parameters: Tree, context: Context) -> Tree:
        """Change the ``parameters`` after the step. ``context.model`` has those before it."""
        return parameters


def strengths(setting: float | Mapping[str, float], params: Tree) -> Mapping[str, float]:
    """Of a penalty, by parameter. A single number applies to the weights, and not to the biases."""
    if not isinstance(setting, Mapping):
        setting = {name: setting for name, parameter in params.items() if parameter.ndim > 1}
    return {name: value for name, value in setting.items() if value}


@dataclass
class Penalties(UpdateRule):
    """l1, l2 and the model's own."""

    l1: float | Mapping[str, float]
    l2: float | Mapping[str, float]
    decoupled: bool

    def gradient(self, gradient: Tree, context: Context) -> Tree:
        return gradient if self.decoupled else self._add(dict(gradient), context)

    def direction(self, direction: Tree, context: Context) -> Tree:
        return self._add(dict(direction), context) if self.decoupled else direction

    def _add(self, vector: Tree, context: Context) -> Tree:
        params, graph = context.model.params, energy_graph(context.model)
        numbers = registry(context).penalties
        for name, strength in strengths(self.l1, params).items():
            numbers[f"l1/{name}"] = context.number(strength)
            vector[name] += numbers[f"l1/{name}"] * pt.sign(params[name])
        for name, strength in strengths(self.l2, params).items():
            numbers[f"l2/{name}"] = context.number(strength)
            vector[name] += 2 * numbers[f"l2/{name}"] * params[name]
        if (penalty := context.model.penalty(dict(graph.state))) is not None:
            slopes = pt.grad(penalty, list(params.values()), disconnected_inputs="ignore")
            for name, slope in zip(params, graph.at(slopes, context.positive), strict=True):
                vector[name] += slope.astype(graph.dtype)
        return vector


@dataclass
class Momentum(UpdateRule):
    keep: float

    def direction(self, direction: Tree, context: Context) -> Tree:
        velocity, keep = zeros_like_params(context, "momentum"), context.number(self.keep)
        direction = tree_map(lambda new, old: new + keep * (old - new), direction, velocity)
        context.update(velocity, direction)
        return direction


@dataclass
class Multipliers(UpdateRule):
    factors: Mapping[str, float]

    def direction(self, direction: Tree, context: Context) -> Tree:
        return {n: context.number(self.factors.get(n, 1.0)) * y for n, y in direction.items()}


@dataclass
class KLBound(UpdateRule):
    """Lowers the rate until the step d has d'Ld / 2 within `nats`: the paper's equation 1."""

    nats: float

    def rate(self, rate: Tensor, direction: Tree, context: Context) -> Tensor:
        scores = scores_of(Metric(context.model, context.negative))
        kl = rate**2 * (scores.push(scores.cast(direction)) ** 2).mean() / 2
        context.log("step_kl", kl)
        return rate * pt.sqrt(context.number(self.nats) / pt.maximum(kl, context.number(self.nats)))


@dataclass
class Clipping(UpdateRule):
    low: Mapping[str, float]
    high: Mapping[str, float]

    def parameters(self, parameters: Tree, context: Context) -> Tree:
        parameters = dict(parameters)
        for bounds, limit in [(self.low, pt.maximum), (self.high, pt.minimum)]:
            parameters |= {n: limit(parameters[n], context.number(x)) for n, x in bounds.items()}
        return parameters


@dataclass
class Recentering(UpdateRule):
    """Moves the offsets toward the positive phase's means, and keeps the distribution."""

    pace: float

    def parameters(self, parameters: Tree, context: Context) -> Tree:
        offsets = {name: context.model.offsets[name] for name in energy_graph(context.model).layers}
        pace = context.number(self.pace) * (context.rate > 0)  # a rate of 0 changes nothing
        moves = tree_map(lambda old, x: pace * (x.mean(axis=0) - old), offsets, context.positive)
        context.update(offsets, tree_map(pt.add, offsets, moves))
        return shift_biases(context.model, parameters, moves)


@dataclass
class Averaging(UpdateRule):
    """The centering paper's running average, which remembers the last 1/`horizon` of a run."""

    horizon: float

    def parameters(self, parameters: Tree, context: Context) -> Tree:
        model, updates, newest = context.model, registry(context).updates, parameters
        average = {n: context.state(f"average/{n}", x) for n, x in arrays_of(model).items()}
        count, horizon = context.state("average_count", 0), context.number(self.horizon)
        context.update(count, count + 1)
        weight = horizon / (count.astype(model.dtype) + horizon)
        # Biases are linear in the uncentered parameters only if they all refer to the same offsets.
        moved = {name: updates[x] for name, x in model.offsets.items() if x in updates}
        if moved.keys() >= energy_graph(model).layers.keys():
            moves = {name: average[f"offsets/{name}"] - x for name, x in moved.items()}
            newest = shift_biases(model, parameters, moves)
        for name, value in newest.items():
            old = average[f"params/{name}"]
            context.update(old, old + weight * (value - old))
        return parameters
