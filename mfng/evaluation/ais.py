"""log Z by annealed importance sampling in both directions, with checks on the answer."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from mfng.evaluation.result import Evaluation, only_log_z
from mfng.model import Arrays, Model
from mfng.progress import Progress
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import BaseArrays
from mfng.sampling.bounds import MeanFieldBound

MAX_GAP = 0.2  # nats between the two directions, and of the bound above them
MAX_STDERR = 0.1
MIN_EFFECTIVE_SHARE = 0.25
GROWTH = 4

Weights = tuple[np.ndarray, np.ndarray, Arrays]


def _summarize(log_weights: np.ndarray) -> tuple[float, float, float]:
    """The log of the mean weight, its standard error, and the effective sample size."""
    total, count = logsumexp(log_weights), len(log_weights)
    effective = float(np.exp(2 * total - logsumexp(2 * log_weights)))
    stderr = math.sqrt(max(count / effective - 1, 0) / (count - 1))
    return float(total - math.log(count)), stderr, effective


def anneal_both_ways(
    annealer: Annealer,
    base: BaseArrays,
    starts: Arrays,
    steps: int,
    seed: tuple[int, ...],
    tick: Callable[[float], None] = lambda fraction: None,
) -> Weights:
    """Each chain's estimate of log Z forward, of minus log Z in reverse, and where the first
    ended.
    """
    betas = schedule(steps)
    state, base_log_z = annealer.begin(len(next(iter(starts.values()))), base, (*seed, 1))
    ends, forward = annealer.run(state, betas, base, (*seed, 2), tick=lambda x: tick(x / 2))
    # Staying at beta = 1 for a while turns the data into samples of the model.
    backward = np.concatenate([np.ones(steps // 10), betas[::-1]])
    _, reverse = annealer.run(starts, backward, base, (*seed, 3), tick=lambda x: tick(0.5 + x / 2))
    return forward + base_log_z, reverse - base_log_z, ends


class PartitionEstimator:
    def __init__(self, model: Model) -> None:
        self.model = model
        # Replaced to spread the chains over workers.
        self.anneal: Callable[..., Weights] = lambda *x: anneal_both_ways(self.annealer, *x)

    @cached_property
    def annealer(self) -> Annealer:
        return Annealer(self.model)

    @cached_property
    def _mean_field(self) -> MeanFieldBound:
        return MeanFieldBound(self.model, conditional=False)

    def _best_bound(self, *states: Arrays) -> float:
        """From these states and from empty, full and random ones, which find modes they miss."""
        generator, starts = np.random.default_rng(0), {}
        for layer in self.model.layers:
            on = generator.random((64, layer.size)) < np.linspace(0, 1, 64)[:, None]
            extremes = layer.units.encode_values(on.astype(self.model.dtype))
            starts[layer.name] = np.vstack([extremes, *(state[layer.name] for state in states)])
        return float(np.nanmax(self._mean_field(starts)[1]))

    def estimate(
        self, base: BaseArrays, starts: Arrays, steps: int, max_steps: int, seed: int
    ) -> Evaluation:
        """Lengthen the run until no check fails, or ``max_steps`` is reached."""
        steps, bound = min(steps, max_steps), -math.inf
        while True:
            with Progress() as progress:
                text = f"AIS, {steps:,} temperatures"
                progress.announce(text)
                forward, reverse, ends = self.anneal(
                    base, starts, steps, (seed, steps), lambda x, t=text, p=progress: p.show(x, t)
                )
            bound = max(bound, self._best_bound(starts, ends))
            result = judge(forward, reverse, bound, steps)
            if not result.doubts or steps >= max_steps:
                return result
            steps = min(steps * GROWTH, max_steps)


def judge(
    forward_weights: np.ndarray, reverse_weights: np.ndarray, bound: float, steps: int
) -> Evaluation:
    if not np.isfinite([forward_weights, reverse_weights]).all():
        return only_log_z(math.nan, ["the importance weights are not finite"], ais_steps=steps)
    forward, *forward_error = _summarize(forward_weights)
    negated, *reverse_error = _summarize(reverse_weights)
    stderr, effective = (
        max(forward_error[0], reverse_error[0]),
        min(forward_error[1], reverse_error[1]),
    )
    log_z, gap, chains = max(forward, -negated), abs(forward + negated), len(forward_weights)
    doubts = []
    if gap > MAX_GAP:
        doubts.append(f"forward and reverse AIS differ by {gap:.2f} nats")
    if effective < MIN_EFFECTIVE_SHARE * chains:
        doubts.append(f"the effective sample size fell to {effective:.1f} of {chains} chains")
    elif stderr > MAX_STDERR:
        doubts.append(f"the standard error of log Z is {stderr:.2f} nats")
    if bound > log_z + MAX_GAP:
        doubts.append(
            f"a mean-field bound puts log Z {bound - log_z:.2f} nats higher, so AIS missed a mode"
        )
    return only_log_z(log_z, doubts, forward, -negated, stderr, bound, effective, ais_steps=steps)
