"""Where the two halves of the gradient get their states."""

import abc
import itertools
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pydantic
import pytensor.tensor as pt

from mfng.component import Component, Count, Fraction, Positive
from mfng.energy.graph import energy_graph
from mfng.energy.terms import degree
from mfng.errors import UserError
from mfng.graph import random
from mfng.graph.function import Function, compute, constant
from mfng.graph.tree import Tree
from mfng.sampling.base_model import draw_from_base
from mfng.sampling.chains import clamp, gibbs, marginalized_gibbs, mean_field, needs_sampling
from mfng.sampling.distribution import Distribution
from mfng.sampling.tempering import swap_replicas
from mfng.training.context import Context, base_model, new_key, registry

_ROWS_A_CALL = 2000


class PositivePhase(Component):
    """The base of the ways to infer the hidden units from a batch. Define `__call__`.

    Example:
        >>> import mfng, numpy as np
        >>> class FromNoise(mfng.PositivePhase):
        ...     def __call__(self, context):
        ...         rows = context.data["v"].shape[0]
        ...         state = context.data | {"h1": context.uniform((rows, 2)) < 0.5}
        ...         return context.gibbs(state, steps=2, layers=["h1"])
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.DBM([4, 2])
        >>> lines = mfng.Trainer(data, model, positive_phase=FromNoise(), updates=2).train()
    """

    @abc.abstractmethod
    def __call__(self, context: Context) -> Tree:
        """A symbolic matrix for each layer that agrees with ``context.data``, without gaps."""


class NegativePhase(Component):
    """The base of the ways to sample the model in training. Define `__call__`.

    Example:
        >>> import mfng, numpy as np, pytensor.tensor as pt
        >>> class Restarting(mfng.NegativePhase):
        ...     "Persistent chains, of which one in ten starts again from noise."
        ...     def __call__(self, context):
        ...         anew, chains, start = context.uniform((32, 1)) < 0.1, {}, {}
        ...         for layer in context.model.layers:
        ...             zeros = np.zeros((32, layer.width), context.model.dtype)
        ...             chains[layer.name] = context.state(f"chains/{layer.name}", zeros)
        ...             noise = context.uniform(zeros.shape) < 0.5
        ...             start[layer.name] = pt.where(anew, noise, chains[layer.name])
        ...         samples = context.gibbs(start, steps=3)
        ...         context.update(chains, samples)
        ...         return samples
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.DBM([4, 2])
        >>> lines = mfng.Trainer(data, model, negative_phase=Restarting(), updates=2).train()
    """

    @abc.abstractmethod
    def __call__(self, context: Context) -> Tree:
        """A symbolic matrix for each layer, whose rows are near samples of ``context.model``."""


@dataclass
class MeanField(PositivePhase):
    """Mean-field inference, with the data clamped. Where hidden or missing units enter the energy
    nonlinearly there is none, and it makes as many `Gibbs` sweeps instead.

    Args:
        steps: Sweeps through the hidden layers.
        tolerance: Stop sooner, once no mean moves by this much.

    Example:
        >>> import mfng
        >>> phase = mfng.MeanField(steps=20, tolerance=1e-3)
    """

    steps: Count = 5
    tolerance: Positive | None = None

    def __call__(self, context: Context) -> Tree:
        if needs_sampling(energy_graph(context.model), context.has_gaps):
            return Gibbs(self.steps)(context)
        target, start, free = clamp(energy_graph(context.model), context.data, context.has_gaps)
        tolerance = None if self.tolerance is None else context.number(self.tolerance)
        means = mean_field(target, start, free, constant(self.steps, "int64"), tolerance)
        # The square of a Gaussian unit's mean is not its mean square, so those are sampled.
        real = [
            name
            for name in free
            if energy_graph(context.model).layers[name].units.value_kind == "real"
        ]
        return target.sweep(means, real, new_key(context)) if real else means


@dataclass
class Gibbs(PositivePhase):
    """Block Gibbs sampling, with the data clamped.

    Args:
        steps: Sweeps through the hidden layers.

    Example:
        >>> import mfng
        >>> phase = mfng.Gibbs(steps=5)
    """

    steps: Count = 5

    def __call__(self, context: Context) -> Tree:
        target, start, free = clamp(energy_graph(context.model), context.data, context.has_gaps)
        return gibbs(target, start, free, constant(self.steps, "int64"), new_key(context))


@dataclass
class AllRows(PositivePhase):
    """The exact statistics of all rows, computed once, in place of each batch's.

    It needs complete rows, no hidden units or inputs, and an energy that is linear in its
    parameters, as a pairwise one is. The offsets then stay where they start.

    Example:
        >>> import mfng, numpy as np
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.BoltzmannMachine(4)
        >>> lines = mfng.Trainer(data, model, positive_phase=mfng.AllRows(), updates=2).train()
    """

    def __call__(self, context: Context) -> Tree:
        graph, rows = energy_graph(context.model), registry(context).rows
        weights = pt.vector(dtype=graph.dtype)
        scores = graph.weighted_scores(graph.state, weights)
        is_fixed = not any(degree(x, y) for x in scores.values() for y in graph.params.values())
        if (
            rows is None
            or rows.missing
            or context.data.keys() != graph.layers.keys()
            or not is_fixed
        ):
            raise UserError(
                "AllRows needs complete rows, no hidden units or inputs, and an energy that is "
                "linear in its parameters. Use MeanField."
            )
        shares = np.ones(len(rows)) if rows.table.weights is None else rows.table.row_weights
        add_up, totals = (
            Function([*graph.state.values(), weights], scores),
            dict.fromkeys(scores, 0),
        )
        for first, states in zip(
            itertools.count(0, _ROWS_A_CALL), rows.batches(_ROWS_A_CALL), strict=False
        ):
            part = add_up(*states.values(), shares[first : first + _ROWS_A_CALL] / shares.sum())
            totals = {name: totals[name] + x for name, x in part.items()}
        registry(context).data_score = {name: context.number(x) for name, x in totals.items()}
        return context.data


def _start_chains(context: Context, count: int, replicas: int = 1) -> tuple[Tree, Tree]:
    """Where the chains start, and the variables that keep them for the next update."""
    graph = energy_graph(context.model)
    if graph.inputs:  # the metric needs two chains with the same inputs
        rows = next(iter(context.data.values())).shape[0]
        copies = pt.maximum(constant(count, "int64") // rows, 2)
        picks = pt.arange(replicas * rows * copies) // copies % rows
        target, _, free = clamp(
            graph, {n: x[picks] for n, x in context.data.items()}, context.has_gaps
        )
        start = {name: x[picks] for name, x in context.positive.items()}
        return gibbs(target, start, free, constant(1, "int64"), new_key(context)), {}
    key, rows = constant(random.seed_key(context.seed, 1), "uint64"), count * replicas
    draws = draw_from_base(context.model, base_model(context), constant(rows, "int64"), key)
    chains = {name: context.state(f"chains/{name}", x) for name, x in compute(draws).items()}
    return chains, chains


@dataclass
class PersistentChains(NegativePhase):
    """Stochastic maximum likelihood: Gibbs chains that last from update to update.

    In a conditional model each row of the batch has its own, two at the least, which start from it.

    Args:
        chains: Their number, which is independent of the batch size.
        steps: Sweeps an update.
        marginalize: Put the conditional means of alternate hidden layers in place of their
            samples, in the gradient and the metric, for less noise.

    Example:
        >>> import mfng
        >>> phase = mfng.PersistentChains(chains=256, steps=2, marginalize=True)
    """

    chains: Count = 128
    steps: Count = 3
    marginalize: bool = False

    def __call__(self, context: Context) -> Tree:
        (chains, lasting), graph = _start_chains(context, self.chains), energy_graph(context.model)
        target, steps = Distribution(graph), constant(self.steps, "int64")
        summed = graph.summable(
            name
            for name, x in graph.layers.items()
            if not x.visible and x.units.value_kind != "real"
        )
        if self.marginalize and summed:
            drawn, state = marginalized_gibbs(target, chains, summed, steps, new_key(context))
        else:
            drawn = state = gibbs(target, chains, list(graph.layers), steps, new_key(context))
        context.update(lasting, drawn)
        return state


@dataclass
class ContrastiveDivergence(NegativePhase):
    """CD-k: chains that start from the batch at every update.

    Args:
        steps: k, the number of sweeps.

    Example:
        >>> import mfng
        >>> phase = mfng.ContrastiveDivergence(steps=10)
    """

    steps: Count = 1

    def __call__(self, context: Context) -> Tree:
        target, steps = Distribution(energy_graph(context.model)), constant(self.steps, "int64")
        return gibbs(target, context.positive, list(target.graph.layers), steps, new_key(context))


@dataclass
class ParallelTempering(NegativePhase):
    """Persistent chains, each with replicas at higher temperatures that trade places with it.

    It logs `swap_rate`, and `swap_rates` for each pair. Add temperatures if one is near 0.

    Args:
        chains: Their number at each temperature.
        steps: Sweeps an update.
        temperatures: The number of evenly spaced values of beta, from 1 down.
        min_beta: The last. At 0 the units are independent, with the data's means.

    Example:
        >>> import mfng
        >>> phase = mfng.ParallelTempering(chains=64, temperatures=8)
    """

    chains: Count = 128
    steps: Count = 1
    temperatures: Annotated[Count, pydantic.Field(ge=2, le=1000)] = 10
    min_beta: Annotated[Fraction, pydantic.Field(lt=1)] = 0.0

    def __call__(self, context: Context) -> Tree:
        betas = np.linspace(1, self.min_beta, self.temperatures)
        replicas, lasting = _start_chains(context, self.chains, self.temperatures)
        chains = next(iter(replicas.values())).shape[0] // self.temperatures
        beta = pt.repeat(context.number(betas), chains)[:, None]
        target = Distribution(energy_graph(context.model), beta, base_model(context))
        free, steps = list(target.graph.layers), constant(self.steps, "int64")
        state = gibbs(target, replicas, free, steps, new_key(context))
        state, rates = swap_replicas(target, state, betas, new_key(context))
        context.update(lasting, state)
        context.log("swap_rate", rates.mean())
        context.log("swap_rates", rates)
        return {
            name: x.reshape((self.temperatures, -1, x.shape[1]))[0] for name, x in state.items()
        }
