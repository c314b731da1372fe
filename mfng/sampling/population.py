"""Weighted chains, cooled with resampling so that modes keep their true proportions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from mfng.model import Arrays
from mfng.sampling.annealing import Annealer, segments
from mfng.sampling.base_model import BaseArrays

_CHANCES_TO_RESAMPLE = 16
_MIN_EFFECTIVE_SHARE = 0.5


@dataclass
class Population:
    """`weights` has a row for each given row, or one in all, and `states` its chains in that order.
    They are logs, and a row of them adds up to an estimate of Z.
    """

    states: Arrays
    weights: np.ndarray

    @property
    def log_z(self) -> np.ndarray:
        return np.asarray(logsumexp(self.weights, axis=1))

    def take(self, picks: np.ndarray) -> Arrays:
        """The chains with these numbers in each row."""
        flat = (picks + self.weights.shape[1] * np.arange(len(picks))[:, None]).ravel()
        return {name: x[flat] for name, x in self.states.items()}

    def pick(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Systematic resampling, which repeats as few chains as the weights allow."""
        rows, chains = self.weights.shape
        owners = np.arange(rows)[:, None]
        ends = owners + softmax(np.nan_to_num(self.weights), axis=1).cumsum(axis=1)
        points = owners + (np.arange(count) + generator.random((rows, 1))) / count
        return np.clip(np.searchsorted(ends.ravel(), points) - chains * owners, 0, chains - 1)


def merge(parts: list[Population]) -> Population:
    rows = len(parts[0].weights)
    states = {
        name: np.hstack([part.states[name].reshape(rows, -1) for part in parts]).reshape(
            -1, x.shape[1]
        )
        for name, x in parts[0].states.items()
    }
    return Population(states, np.hstack([part.weights for part in parts]))


def count_rows(given: Arrays | None) -> int:
    return len(next(iter(given.values()))) if given else 1


def repeat_rows(given: Arrays | None, times: int) -> Arrays | None:
    return given and {name: np.repeat(x, times, axis=0) for name, x in given.items()}


def cool(
    annealer: Annealer,
    bases: list[BaseArrays],
    betas: np.ndarray,
    chains: int,
    seed: tuple[int, ...],
    given: Arrays | None = None,
    resample: bool = False,
) -> list[Population]:
    """From each base, so many chains for each given row. To ``resample`` is to let those with high
    weights replace those with low ones on the way (Del Moral, Doucet and Jasra 2006). A single base
    may have a row for each given one.
    """
    rows, generator = len(bases) * count_rows(given), np.random.default_rng(seed)
    held = repeat_rows(given and {n: np.tile(x, (len(bases), 1)) for n, x in given.items()}, chains)
    base = {
        n: tuple(map(np.vstack, zip(*(x[n] for x in bases), strict=True))) for n in annealer.free
    }
    states, log_z = annealer.begin(rows * chains, base, (*seed, 0), held)
    now = Population(states, log_z.reshape(rows, chains) - np.log(chains))
    for index, part in enumerate(segments(betas, _CHANCES_TO_RESAMPLE if resample else 1)):
        effective = 1 / (softmax(now.weights, axis=1) ** 2).sum(axis=1, keepdims=True)
        if (uneven := effective < _MIN_EFFECTIVE_SHARE * chains).any():
            picks = np.where(uneven, now.pick(chains, generator), np.arange(chains))
            even = now.log_z[:, None] - np.log(chains)
            now = Population(now.take(picks), np.where(uneven, even, now.weights))
        states, gains = annealer.run(now.states, part, base, (*seed, index + 1), held)
        now = Population(states, now.weights + gains.reshape(rows, chains))
    shares = {name: np.split(x, len(bases)) for name, x in now.states.items()}
    return [
        Population({name: x[index] for name, x in shares.items()}, weights)
        for index, weights in enumerate(np.split(now.weights, len(bases)))
    ]
