"""log Z by annealed importance sampling in both directions, until the answer is good enough."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from mfng.evaluation.result import Evaluation
from mfng.evaluation.verdict import Round, judge
from mfng.model import Arrays, Model
from mfng.progress import Progress, log
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.modes import Modes, base_around, find_modes, joined, search_starts
from mfng.sampling.paths import Paths, anneal_both_ways, next_starts, respace, run_pilots, tilt
from mfng.sampling.population import cool

GROWTH = 4
_MOST_MODES, _MODE_CHAINS, _MODE_STEPS = 16, 16, 1000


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
        """``states`` are like the model's. After pilots, runs of these ``lengths`` are added until
        the answer is reliable and meets the target.
        """
        rows = joined(self.model, states)
        base = base_around(self.model, rows.mean(axis=0), rows.var(axis=0))
        chosen = np.resize(np.random.default_rng(seed).permutation(len(rows)), chains)
        starts = {name: x[chosen] for name, x in states.items()}
        rounds, so_far = list[Round](), ""
        tried = [search_starts(self.model, seed), starts]
        log.info("AIS: short runs to space the temperatures and to balance the modes")
        base, starts, betas, paths = run_pilots(
            self.anneal, self.model, base, starts, lengths[0] // 4 + 1, seed
        )
        tried.append(starts)
        seeds = {name: np.vstack([x[name][:128] for x in tried]) for name in starts}
        bound = float(np.fmax.reduce(self._mean_field(seeds)[1]))
        sweeps = min(lengths[0] // 100 + 1, 20)
        modes = find_modes(self.annealer, seeds, rows.mean(axis=0), _MOST_MODES, sweeps, seed)
        unvisited = _Unvisited(self.annealer, modes, min(lengths[0], _MODE_STEPS), seed)

        for number, steps in enumerate(lengths, 1):
            betas = respace(betas, paths, steps)
            with Progress() as progress:
                text = f"AIS run {number} of at most {len(lengths)}, {steps:,} temperatures{so_far}"
                progress.announce(text)
                paths = self.anneal(
                    base,
                    starts,
                    betas,
                    (seed, 8, number),
                    lambda x, t=text, p=progress: p.show(x, t),
                )
            rounds.append(Round(paths.forward.sum(axis=1), paths.reverse.sum(axis=1), steps))
            result = judge(rounds, bound, unvisited.log_mass(paths.ends))
            error = result.log_z_stderr
            # Shorter runs depend more on their starts, which the error does not show.
            wanted = target_error if steps == lengths[-1] else target_error / 2
            if error is None or (result.reliable and error <= wanted):
                break
            base, _ = tilt(self.model, base, betas, paths)
            starts = next_starts(paths, (seed, 8, number))
            so_far = f" (so far, log Z is {result.log_z:.2f} +/- {error:.2f})"
        if result.reliable and error and error > target_error:
            log.warning("Warning: log Z has not reached the target error. Raise --repeats.")
        return result
