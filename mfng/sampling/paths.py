"""One run of AIS in both directions, and what it teaches about how to make the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mfng.model import Arrays, Model
from mfng.sampling.annealing import Annealer, schedule, segments
from mfng.sampling.base_model import BaseArrays
from mfng.sampling.modes import by_layer, joined
from mfng.sampling.population import count_rows

_SEGMENTS, _TEAMS = 32, 16
_MOST_PILOTS, _EVEN_MODES = 8, 0.05  # the variance that modes may add to the log weights
_FIXED_SHARE = 0.25  # of the temperatures, which keep the default spacing whatever a run showed
_REGRESSED_CHAINS, _MOST_LEVERAGE = 256, 3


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

    state, base_log_z = annealer.begin(count_rows(starts), base, (*seed, 1))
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


def teams(chains: int) -> list[np.ndarray]:
    """Chains pass states on to the next run only within a team, so teams are independent."""
    return np.array_split(np.arange(chains), max(min(chains, _TEAMS), chains // 64))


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


def tilt(
    model: Model, base: BaseArrays, betas: np.ndarray, paths: Paths
) -> tuple[BaseArrays, float]:
    """A base that leans towards the modes that were reached too rarely, and the variance of the log
    weights that is due to them.

    A mode's chains carry the log of how much too rare they are. So this regresses the weights on
    the states at the cold end, with the ridge that cross-validates best, and adds the slopes to
    the fields.
    """
    some = slice(_REGRESSED_CHAINS)
    states = np.vstack([joined(model, x)[some] for x in (paths.ends, paths.origins)]).astype(float)
    gains = np.vstack([paths.forward[some], paths.reverse[some]])
    if not (np.isfinite(gains).all() and np.isfinite(states).all() and states.std(axis=0).any()):
        return base, 0.0
    states, gains = states - states.mean(axis=0), gains - gains.mean(axis=0)
    spectrum, axes = np.linalg.eigh(states @ states.T)
    weights, ridges = axes.T @ gains.sum(axis=1), spectrum.mean() * 2.0 ** np.arange(-1, 9)[:, None]
    left = ridges / (spectrum + ridges)
    errors = ((left * weights) ** 2).mean(axis=1) / left.mean(axis=1) ** 2
    slopes = states.T @ axes @ (weights / (spectrum + ridges[errors.argmin()]))
    # Modes that part at beta feel only 1 - beta of the base, and gain their weight from there to 1.
    by_segment = (states @ slopes) @ gains
    warmth = [1 - (part[0] + part[-1]) / 2 for part in segments(betas, _SEGMENTS)]
    felt = 2 * (by_segment @ warmth) / (by_segment.sum() or 1)
    changes = by_layer(model, slopes / np.clip(felt, 1 / _MOST_LEVERAGE, 1))
    leaning = {name: (field + changes[name], *rest) for name, (field, *rest) in base.items()}
    return leaning, float((weights**2).mean() - errors.min())


def run_pilots(
    anneal: Callable[..., Paths],
    model: Model,
    base: BaseArrays,
    starts: Arrays,
    steps: int,
    seed: int,
) -> tuple[BaseArrays, Arrays, np.ndarray, Paths]:
    """Short runs, until the modes are balanced. Returns the base and the starts to go on with, and
    the last run's temperatures and paths.
    """
    betas = schedule(steps)
    for pilot in range(1, _MOST_PILOTS + 1):
        paths = anneal(base, starts, betas, (seed, 7, pilot), lambda fraction: None)
        base, uneven = tilt(model, base, betas, paths)
        starts = next_starts(paths, (seed, 7, pilot))
        if uneven < _EVEN_MODES or pilot == _MOST_PILOTS:
            break
        betas = respace(betas, paths, steps)
    return base, starts, betas, paths
