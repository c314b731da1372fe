"""One update as one graph: penalised gradient, direction, momentum, step, recenter, average."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from mfng.centering import find_biases, shift_biases
from mfng.datasets.rows import Rows
from mfng.graph.function import Function
from mfng.graph.tree import Tensor, Tree, tree_map
from mfng.metric import Metric
from mfng.model import Arrays
from mfng.sampling.base_model import fit_base
from mfng.training.context import Context
from mfng.training.feed import Feed

if TYPE_CHECKING:
    from mfng.training.trainer import Trainer


@dataclass
class Update:
    """The compiled update, called with the rate and then with what `feed` gives for a batch."""

    function: Function
    context: Context
    average: Tree
    feed: Feed

    def run(self, rates: Sequence[float], first: int) -> dict[str, Any]:
        """Updates from number ``first``, one a rate. Returns the sums of what they log."""
        calls = [(rate, *self.feed.arguments(update)) for update, rate in enumerate(rates, first)]
        return self.function.repeat(calls, self.feed.updates_a_call)

    def compile(self) -> None:
        self.function.warm_up((0.0, *self.feed.arguments(0)), self.feed.updates_a_call)

    def state(self) -> Arrays:
        return {name: np.array(x.get_value()) for name, x in self.context._variables.items()}

    def restore(self, state: Arrays) -> None:
        for name, variable in self.context._variables.items():
            variable.set_value(state[name])

    def published(self) -> Arrays:
        """The values that stand for the model: the average, if one is kept."""
        averaged = {name: np.array(x.get_value()) for name, x in self.average.items()}
        return averaged or self.context.model._get_arrays()


def _by_parameter(setting: float | Mapping[str, float], params: Tree) -> Mapping[str, float]:
    """A single number applies to the weights, and not to the biases."""
    if not isinstance(setting, Mapping):
        setting = {name: setting for name, parameter in params.items() if parameter.ndim > 1}
    return {name: value for name, value in setting.items() if value}


def _add_penalties(vector: Tree, trainer: "Trainer", context: Context) -> Tree:
    params, vector = context.model.params, dict(vector)
    for name, strength in _by_parameter(trainer.l1, params).items():
        vector[name] += context.number(strength) * pt.sign(params[name])
    for name, strength in _by_parameter(trainer.l2, params).items():
        vector[name] += context.number(2 * strength) * params[name]
    derived = context._derived
    if (penalty := context.model.penalty(dict(derived.state))) is not None:
        slopes = pt.grad(penalty, list(params.values()), disconnected_inputs="ignore")
        for name, slope in zip(params, derived.at(slopes, context.positive), strict=True):
            vector[name] += slope.astype(context.model.dtype)
    return vector


def _direction(trainer: "Trainer", context: Context) -> Tree:
    derived = context._derived
    context.positive = trainer.positive_phase(context)
    context.negative = trainer.negative_phase(context)
    gradient = tree_map(
        pt.sub, derived.mean_score(context.positive), derived.mean_score(context.negative)
    )
    for name, value in context.model.monitors(context.positive, context.negative).items():
        context.log(name, value)
    if not trainer.decoupled_penalties:
        gradient = _add_penalties(gradient, trainer, context)
    direction = trainer.direction(gradient, context)
    if trainer.decoupled_penalties:
        direction = _add_penalties(direction, trainer, context)
    if trainer.momentum:
        velocity, keep = context._zeros_like_params("momentum"), context.number(trainer.momentum)
        direction = tree_map(lambda new, old: new + keep * (old - new), direction, velocity)
        context.update(velocity, direction)
    return direction


def _bounded(rate: Tensor, direction: Tree, max_kl: float, context: Context) -> Tensor:
    """The largest rate up to ``rate`` whose step keeps d'Ld / 2 within ``max_kl``: equation 1."""
    change = Metric(context.model, context.negative)._push(direction)
    kl = rate**2 * (change**2).mean() / 2
    context.log("step_kl", kl)
    return rate * pt.sqrt(context.number(max_kl) / pt.maximum(kl, context.number(max_kl)))


def _step(trainer: "Trainer", context: Context, direction: Tree, rate: Tensor) -> Tree:
    direction = {
        name: context.number(trainer.rate_multipliers.get(name, 1.0)) * value
        for name, value in direction.items()
    }
    if trainer.max_kl is not None:
        rate = _bounded(rate, direction, trainer.max_kl, context)
    params = tree_map(lambda old, value: old - rate * value, context.model.params, direction)
    for name, bound in trainer.clip_min.items():
        params[name] = pt.maximum(params[name], context.number(bound))
    for name, bound in trainer.clip_max.items():
        params[name] = pt.minimum(params[name], context.number(bound))
    return params


def _recenter(
    trainer: "Trainer", context: Context, params: Tree, rate: Tensor
) -> tuple[Tree, Tree]:
    """Move the offsets toward the means of the data phase."""
    offsets = context.model.offsets
    pace = context.number(trainer.centering_rate) * (rate > 0)  # a rate of 0 changes nothing
    moves = tree_map(lambda old, x: pace * (x.mean(axis=0) - old), offsets, context.positive)
    return shift_biases(context.model, params, moves), tree_map(pt.add, offsets, moves)


def _average(
    trainer: "Trainer", context: Context, params: Tree, offsets: Tree, moving: bool
) -> Tree:
    """The centering paper's running average, which remembers the last 1/`averaging` of a run."""
    model = context.model
    average = {name: context.state(f"average/{name}", x) for name, x in model._get_arrays().items()}
    count, horizon = context.state("average_count", 0), context.number(trainer.averaging)
    context.update(count, count + 1)
    weight = horizon / (count.astype(model.dtype) + horizon)
    # Biases are linear in the uncentered parameters only if they all refer to the same offsets.
    if moving:
        moves = {name: average[f"offsets/{name}"] - offsets[name] for name in offsets}
        params = shift_biases(model, params, moves)
    for name, value in params.items():
        old = average[f"params/{name}"]
        context.update(old, old + weight * (value - old))
    return average


def build_update(trainer: "Trainer", rows: Rows, rows_may_change: bool) -> Update:
    model, feed = trainer.model, Feed(rows, trainer.batch_size, trainer.seed, rows_may_change)
    context = Context(model, trainer.seed, fit_base(model, rows.moments), feed.data, rows.missing)
    moving = trainer.centering in ("moving", None) and find_biases(model).absorb_offsets
    rate = pt.scalar("rate", dtype=model.dtype)
    with pytensor.config.change_flags(floatX=model.dtype):
        params, offsets = _step(trainer, context, _direction(trainer, context), rate), model.offsets
        if moving:
            params, offsets = _recenter(trainer, context, params, rate)
            context.update(model.offsets, offsets)
        context.update(model.params, params)
        average = _average(trainer, context, params, offsets, moving) if trainer.averaging else {}
    function = Function([rate, *feed.inputs], context._logged, context._updates)
    return Update(function, context, average, feed)
