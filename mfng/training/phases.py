"""Where the two halves of the gradient get their states."""

import abc
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pydantic

from mfng.component import Component, Count, Fraction, Positive
from mfng.graph import random
from mfng.graph.backend import use_backend
from mfng.graph.function import Function, constant
from mfng.graph.tree import Tree
from mfng.sampling.base_model import draw_from_base
from mfng.sampling.chains import clamp, gibbs, marginalized_gibbs, mean_field
from mfng.sampling.distribution import Distribution
from mfng.sampling.tempering import swap_replicas
from mfng.training.context import Context


class PositivePhase(Component):
    @abc.abstractmethod
    def __call__(self, context: Context) -> Tree:
        """A state of all layers that agrees with ``context.data``."""


class NegativePhase(Component):
    @abc.abstractmethod
    def __call__(self, context: Context) -> Tree:
        """Approximate samples of all layers from the model."""

    def _rows(self, batch_size: int) -> int:
        return getattr(self, "chains", batch_size)


@dataclass
class MeanField(PositivePhase):
    """`steps` sweeps of mean-field inference, or fewer once no mean moves by `tolerance`."""

    steps: Count = 5
    tolerance: Positive | None = None

    def __call__(self, context: Context) -> Tree:
        target, start, free = clamp(context._derived, context.data, context._missing)
        tolerance = None if self.tolerance is None else context.number(self.tolerance)
        means = mean_field(target, start, free, constant(self.steps, "int64"), tolerance)
        # The square of a Gaussian unit's mean is not its mean square, so those are sampled.
        real = [name for name in free if context._derived.layers[name].units._kind == "real"]
        return target.sweep(means, real, context._new_key()) if real else means


@dataclass
class Gibbs(PositivePhase):
    """`steps` sweeps of block Gibbs sampling with the data clamped."""

    steps: Count = 5

    def __call__(self, context: Context) -> Tree:
        target, start, free = clamp(context._derived, context.data, context._missing)
        return gibbs(target, start, free, constant(self.steps, "int64"), context._new_key())


def _register_chains(context: Context, rows: int) -> Tree:
    """Chains that last, started from independent units with the data's means."""
    key = constant(random.seed_key(context._seed, 1), "uint64")
    draws = draw_from_base(context.model, context._base, constant(rows, "int64"), key)
    with use_backend("python"):
        starts = Function([], draws)()
    return {name: context.state(f"chains/{name}", start) for name, start in starts.items()}


@dataclass
class PersistentChains(NegativePhase):
    """Stochastic maximum likelihood: `chains` chains, each advanced `steps` sweeps an update.

    With `marginalize`, alternate hidden layers enter the gradient as their conditional means.
    """

    chains: Count = 128
    steps: Count = 3
    marginalize: bool = False

    def __call__(self, context: Context) -> Tree:
        chains, derived = _register_chains(context, self.chains), context._derived
        target, steps = Distribution(derived), constant(self.steps, "int64")
        summed = derived.summable(
            name for name, x in derived.layers.items() if not x.visible and x.units._kind != "real"
        )
        if self.marginalize and summed:
            drawn, state = marginalized_gibbs(target, chains, summed, steps, context._new_key())
        else:
            drawn = state = gibbs(target, chains, list(chains), steps, context._new_key())
        context.update(chains, drawn)
        return state


@dataclass
class ContrastiveDivergence(NegativePhase):
    """CD-k: `steps` sweeps from the batch."""

    steps: Count = 1

    def __call__(self, context: Context) -> Tree:
        target, steps = Distribution(context._derived), constant(self.steps, "int64")
        return gibbs(target, context.positive, list(context.positive), steps, context._new_key())


@dataclass
class ParallelTempering(NegativePhase):
    """Persistent chains, each with replicas at `temperatures` values of beta from 1 down to
    `min_beta`. At 0 the units are independent, with the data's means.
    """

    chains: Count = 128
    steps: Count = 1
    temperatures: Annotated[Count, pydantic.Field(ge=2, le=1000)] = 10
    min_beta: Annotated[Fraction, pydantic.Field(lt=1)] = 0.0

    def _rows(self, batch_size: int) -> int:
        return self.chains * self.temperatures

    def __call__(self, context: Context) -> Tree:
        betas = np.linspace(1, self.min_beta, self.temperatures)
        replicas = _register_chains(context, self._rows(0))
        beta = context.number(np.repeat(betas, self.chains))[:, None]
        target = Distribution(context._derived, beta, context._base)
        state = gibbs(
            target, replicas, list(replicas), constant(self.steps, "int64"), context._new_key()
        )
        state, rates = swap_replicas(target, state, betas, context._new_key())
        context.update(replicas, state)
        context.log("swap_rate", rates.mean())
        context.log("swap_rates", rates)
        return {
            name: x.reshape((self.temperatures, -1, x.shape[1]))[0] for name, x in state.items()
        }
