"""log Z of a conditional model, which has one for each row of inputs."""

import math

import numpy as np
from scipy.special import expit, logsumexp

from mfng.evaluation.ais import GROWTH
from mfng.evaluation.result import Evaluation, only_log_z
from mfng.evaluation.verdict import MAX_GAP, MAX_STDERR
from mfng.model import Arrays, Model, input_layers
from mfng.progress import Progress
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import base_by_inputs

_LEAST_CHAINS, _CHUNK_CHAINS = 4, 2048  # for each row, and in all


class Inputs:
    """The `distinct` rows of inputs, and for each row of the data, its `place` among them."""

    def __init__(self, model: Model, data: Arrays, weights: np.ndarray | None) -> None:
        names = [layer.name for layer in input_layers(model)]
        _, firsts, self.place, self.counts = np.unique(
            np.hstack([data[name] for name in names]), True, True, True, axis=0
        )
        self.distinct = {name: data[name][firsts] for name in names}
        totals = np.bincount(self.place, weights)
        self.shares = totals / totals.sum()

    def members(self, count: int) -> np.ndarray:
        """So many rows of the data for each distinct one."""
        starts = (self.counts.cumsum() - self.counts)[:, None]
        return np.argsort(self.place)[starts + np.arange(count) % self.counts[:, None]]


def _bennett(forward: np.ndarray, reverse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log Z, by bisection, and its variance."""
    both = np.hstack([forward, reverse])
    low, high = both.min(axis=1, keepdims=True), both.max(axis=1, keepdims=True)
    for _ in range(40):
        middle = (low + high) / 2
        is_low = expit(both - middle).mean(axis=1, keepdims=True) > 0.5
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    overlap = np.maximum((expit(both - low) * expit(low - both)).sum(axis=1), 1e-6)
    return low[:, 0], np.maximum(1 / overlap - 2 / forward.shape[1], 0)


def _both_ways(
    annealer: Annealer, states: Arrays, members: np.ndarray, steps: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's estimate of its row's log Z: from the base, and back to it from the data."""
    betas, forward, reverse = schedule(steps), [], []
    parts = np.array_split(members, math.ceil(members.size / _CHUNK_CHAINS))
    with Progress() as progress:
        for index, part in enumerate(parts):
            progress.show(index / len(parts), f"AIS for each row, {steps:,} temperatures")
            data, key = {name: x[part.ravel()] for name, x in states.items()}, (seed, steps, index)
            base = base_by_inputs(annealer.model, data)
            start, log_z = annealer.begin(part.size, base, (*key, 1), data)
            forward.append(log_z + annealer.run(start, betas, base, (*key, 2), data)[1])
            origins = annealer.stay(data, steps // 10 + 1, (*key, 3), data)
            reverse.append(log_z - annealer.run(origins, betas[::-1], base, (*key, 4), data)[1])
    return np.hstack(forward).reshape(members.shape), np.hstack(reverse).reshape(members.shape)


def anneal_rows(
    annealer: Annealer,
    inputs: Inputs,
    states: Arrays,
    chains: int,
    lengths: list[int],
    target_error: float,
    seed: int,
) -> tuple[Evaluation, np.ndarray]:
    """The mean log Z over the rows, and each distinct one's. ``states`` complete the data's rows.

    Forward runs err low and reverse ones high, so their means over many rows enclose the truth.
    """
    count = min(max(_LEAST_CHAINS * chains // len(inputs.counts), _LEAST_CHAINS), chains)
    for steps in sorted({lengths[0] // GROWTH**2 + 1, lengths[0] // GROWTH + 1, *lengths}):
        forward, reverse = _both_ways(annealer, states, inputs.members(count), steps, seed)
        log_z, variances = _bennett(forward, reverse)
        low = float(inputs.shares @ (logsumexp(forward, axis=1) - math.log(count)))
        high = float(inputs.shares @ (math.log(count) - logsumexp(-reverse, axis=1)))
        stderr, gap = math.sqrt(inputs.shares**2 @ variances), abs(high - low)
        # A run shorter than was asked for must be good for single rows too.
        error = stderr if steps >= lengths[0] else 4 * math.sqrt(inputs.shares @ variances)
        if not (error > target_error or gap > min(2 * target_error, MAX_GAP)):
            break
    mean, doubts = float(inputs.shares @ log_z), []
    if not math.isfinite(mean):
        doubts.append("the importance weights are not finite")
    if stderr > MAX_STDERR:
        doubts.append(f"the standard error of log Z is {stderr:.2f} nats")
    if gap > MAX_GAP:
        doubts.append(f"the two directions of AIS differ by {gap:.2f} nats")
    interval = min(low, high, mean) - 2 * stderr, max(low, high, mean) + 2 * stderr
    ais = {"log_z_forward": low, "log_z_reverse": high, "log_z_stderr": stderr, "ais_steps": steps}
    return only_log_z(mean, doubts, log_z_interval=interval, **ais), log_z
