"""One update: Algorithm 1 of Desjardins et al. (2013), as one graph.

    Z+ = states of all layers that agree with the batch
    Z- = the Markov chains, advanced
    g  = mean over Z+ of dE/dtheta - mean over Z- of dE/dtheta
    y  = the solution of (L + damping I) y = g, where L is the covariance of dE/dtheta over Z-
    theta = theta - rate y

Other directions replace the fourth line. Whatever the paper does not have is an `UpdateRule`.
"""

from collections.abc import Sequence

import pytensor.tensor as pt

from mfng.energy.graph import energy_graph
from mfng.errors import UserError
from mfng.graph.tree import Tree, tree_map
from mfng.training.context import Context, registry
from mfng.training.directions import Direction
from mfng.training.phases import NegativePhase, PositivePhase
from mfng.training.rules import UpdateRule


def iteration(
    context: Context,
    positive_phase: PositivePhase,
    negative_phase: NegativePhase,
    direction: Direction,
    rules: Sequence[UpdateRule],
) -> None:
    model, mean_score = context.model, energy_graph(context.model).mean_score

    context.positive = _complete(positive_phase, context)
    context.negative = _complete(negative_phase, context)

    g = tree_map(
        pt.sub,
        registry(context).data_score or mean_score(context.positive),
        mean_score(context.negative),
    )
    for rule in rules:
        g = rule.gradient(g, context)

    y = direction(g, context)
    for rule in rules:
        y = rule.direction(y, context)

    rate = context.rate
    for rule in rules:
        rate = rule.rate(rate, y, context)

    theta = tree_map(lambda old, step: old - rate * step, model.params, y)
    for rule in rules:
        theta = theta | rule.parameters(theta, context)
    context.update(model.params, theta)


def _complete(phase: PositivePhase | NegativePhase, context: Context) -> Tree:
    state, model = phase(context), context.model
    for name in model.offsets.keys() - state.keys():
        raise UserError(f"{type(phase).__name__} returns no state for layer '{name}'. Add it.")
    return {name: pt.cast(x, model.dtype) for name, x in state.items()}
