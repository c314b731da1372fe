"""log Z by annealed importance sampling in both directions, until the answer is good enough."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from mfng.evaluation.result import Evaluation
from mfng.evaluation.verdict import Round, judge, teams
from mfng.model import Arrays, Model
from mfng.progress import Progress
from mfng.sampling.annealing import Annealer, schedule, segments
from mfng.sampling.base_model import BaseArrays
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.modes import Modes, base_around, find_modes, joined, search_starts
from mfng.sampling.population import cool

GROWTH = 4
_SEGMENTS = 32
_FIXED_SHARE = 0.25  # of the temperatures, which keep the default spacing whatever a run showed
_MOST_MODES, _MODE_CHAINS, _MODE_STEPS = 16, 16, 1000


@dataclass
class Paths:
    """Chains' estimates of log Z, by their sums over the segments of the path, from hot to cold.

    The `forward` ones came to the states `ends`, and the `reverse` ones left from `origins`.
    """

    forward: np.ndarray
    reverse: np.ndarray
    ends: Arrays
    origins: Arrays


def anneal_both_ways(
    annealer: Annealer,
    base: BaseArrays,
    starts: Arrays,
    betas: np.ndarray,
    seed: tuple[int, ...],
    tick: Callable[[float], None] = lambda fraction: None,
) -> Paths:
    parts, steps, done = segments(betas, _SEGMENTS), len(betas) - 1, 0

    def walk(state: Arrays, path: Sequence[np.ndarray], key: int) -> tuple[Arrays, np.ndarray]:
        nonlocal done
        gains = []
        for index, part in enumerate(path):
            state, gain = annealer.run(state, part, base, (*seed, key, index))
            gains.append(gain)
            done += len(part) - 1
            tick(done / (2 * steps))
        return state, np.column_stack(gains)

    state, base_log_z = annealer.begin(len(next(iter(starts.values()))), base, (*seed, 1))
    ends, forward = walk(state, parts, 2)
    # Staying at beta = 1 for a while turns the data into samples of the model.
    origins = annealer.stay(starts, steps // 10 + 1, (*seed, 3))
    _, losses = walk(origins, [part[::-1] for part in reversed(parts)], 4)
    each = base_log_z[:, None] / len(parts)
    return Paths(each + forward, each - losses[:, ::-1], ends, origins)


def respace(betas: np.ndarray, paths: Paths, steps: int) -> np.ndarray:
    """So many temperatures, crowded where those of the last run added most to the variance."""
    parts = segments(betas, _SEGMENTS)
    knots = np.array([0, *(part[-1] for part in parts)])
    variances = np.nan_to_num(paths.forward.var(axis=0) + paths.reverse.var(axis=0), posinf=0)
    lengths = np.cumsum([0, *np.sqrt((variances + 1e-12) * [len(part) - 1 for part in parts])])
    places = _FIXED_SHARE * (1 - np.sqrt(1 - knots)) + (1 - _FIXED_SHARE) * lengths / lengths[-1]
    return np.interp(np.linspace(0, 1, steps + 1), places, knots)


def next_starts(paths: Paths, seed: tuple[int, ...]) -> Arrays:
    """Each reverse chain chooses, by weight, between its start and the forward ends of its team.
    That leaves the model's distribution as it is, and so brings starts from the data towards it,
    which Bennett's ratio assumes (iterated importance resampling: Andrieu et al. 2010).
    """
    forward, own = paths.forward.sum(axis=1), paths.reverse.sum(axis=1)
    generator, picks = np.random.default_rng(seed), []
    for team in teams(len(own)):
        odds = np.column_stack([own[team], np.tile(forward[team], (len(team), 1))])
        choices = (odds + generator.gumbel(size=odds.shape)).argmax(axis=1)
        picks += np.where(choices > 0, team[choices - 1], len(own) + team).tolist()
    return {name: np.vstack([x, paths.origins[name]])[picks] for name, x in paths.ends.items()}


def plan(steps: int, max_steps: int, repeats: int) -> list[int]:
    """The lengths of the runs."""
    if steps >= max_steps:
        return [max_steps] * repeats
    return [steps, *plan(GROWTH * steps, max_steps, repeats)]


class _Unvisited:
    """Keeps count of the modes that no forward chain has reached, and weighs them."""

    def __init__(self, annealer: Annealer, modes: Modes, steps: int, seed: int) -> None:
        self.annealer, self.modes, self.betas, self.seed = annealer, modes, schedule(steps), seed
        self.masses: dict[int, float] | None = None

    def _mass(self, region: int) -> float:
        base, key = self.modes.bases[region - 1], (self.seed, 6, region)
        [own] = cool(self.annealer, [base], self.betas, _MODE_CHAINS, key)
        inside = self.modes.regions(own.states) == region
        return float(logsumexp(np.where(inside, own.weights[0], -np.inf)))

    def log_mass(self, ends: Arrays) -> float:
        reached = set(self.modes.regions(ends).tolist())
        if self.masses is None:
            others = set(range(1, len(self.modes.centres))) - reached
            self.masses = {region: self._mass(region) for region in others}
        self.masses = {x: mass for x, mass in self.masses.items() if x not in reached}
        return float(logsumexp([-math.inf, *self.masses.values()]))


class PartitionEstimator:
    def __init__(self, model: Model) -> None:
        self.model = model
        # Replaced to spread the chains over workers.
        self.anneal: Callable[..., Paths] = lambda *x: anneal_both_ways(self.annealer, *x)

    @cached_property
    def annealer(self) -> Annealer:
        return Annealer(self.model)

    @cached_property
    def _mean_field(self) -> MeanFieldBound:
        return MeanFieldBound(self.model, conditional=False)

    def estimate(
        self, states: Arrays, chains: int, lengths: list[int], target_error: float, seed: int
    ) -> Evaluation:
        """``states`` are like the model's. After a pilot, runs of these ``lengths`` are added until
        the answer is reliable and meets the target.
        """
        rows = joined(self.model, states)
        base = base_around(self.model, rows.mean(axis=0), rows.var(axis=0))
        chosen = np.resize(np.random.default_rng(seed).permutation(len(rows)), chains)
        starts = {name: x[chosen] for name, x in states.items()}
        betas, rounds, so_far = schedule(lengths[0] // 4 + 1), list[Round](), ""
        paths = self.anneal(base, starts, betas, (seed, 0), lambda fraction: None)

        tried = [search_starts(self.model, seed), starts, paths.ends]
        seeds = {name: np.vstack([x[name][:128] for x in tried]) for name in starts}
        bound = float(np.fmax.reduce(self._mean_field(seeds)[1]))
        sweeps = min(lengths[0] // 100 + 1, 20)
        modes = find_modes(self.annealer, seeds, rows.mean(axis=0), _MOST_MODES, sweeps, seed)
        unvisited = _Unvisited(self.annealer, modes, min(lengths[0], _MODE_STEPS), seed)

        for number, steps in enumerate(lengths, 1):
            starts, betas = next_starts(paths, (seed, number)), respace(betas, paths, steps)
            with Progress() as progress:
                text = f"AIS run {number} of at most {len(lengths)}, {steps:,} temperatures{so_far}"
                progress.announce(text)
                paths = self.anneal(
                    base, starts, betas, (seed, number), lambda x, t=text, p=progress: p.show(x, t)
                )
            rounds.append(Round(paths.forward.sum(axis=1), paths.reverse.sum(axis=1), steps))
            result = judge(rounds, bound, unvisited.log_mass(paths.ends))
            error = result.log_z_stderr
            if error is None or (result.reliable and error <= target_error):
                break
            so_far = f" (so far, log Z is {result.log_z:.2f} +/- {error:.2f})"
        return result
