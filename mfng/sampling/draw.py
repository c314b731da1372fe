"""Samples from a trained model, as arrays."""

import functools
import math

import numpy as np
from scipy.special import logsumexp

from mfng.energy.checks import check_model
from mfng.errors import UserError
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Model, copy_model, input_layers, visible_layers
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import base_by_inputs, neutral_base
from mfng.sampling.modes import base_around, by_layer, find_modes, joined, search_starts
from mfng.sampling.paths import anneal_both_ways, respace, run_pilots
from mfng.sampling.population import Population, cool, count_rows, merge, repeat_rows
from mfng.units.groups import to_codes

DEFAULT_STEPS = 2000
CHUNK_ROWS = 2000
_MIN_CHAINS = 256  # for weights to mean something, and all that thinning uses
_PILOT_CHAINS, _PILOT_ROWS, _BALANCING_CHAINS = 32, 4, 128
_SHARES_ON = (0.1, 0.5, 0.9)  # of binary units, where the first trials start
_DECISIVE_NATS = 10
_MOST_MODES, _MIN_MODE_SHARE = 8, 0.01
_MIN_RIVALS = 8  # chains for each given row, where modes compete
_CLEARLY_LESS, _FEW_VISITS = 0.5, 16  # nats, and more if few main chains tell of a region
_OUT_OF_REGION = -1e4  # finite, since a given row's only chains may all be


class _Strata:
    """Where chains are cooled from: a main base, and one for each weighty mode. Only one of them
    answers for a region, so nothing is counted twice.
    """

    def __init__(self, annealer: Annealer, steps: int, seed: int, given: Arrays | None) -> None:
        self.annealer, model, short = annealer, annealer.model, schedule(steps // 8 + 1)
        leanings = [neutral_base(model, share) for share in _SHARES_ON]
        trials = cool(annealer, leanings, short, _PILOT_CHAINS, (seed, 1))
        best = max(trial.log_z[0] for trial in trials)
        ends = np.vstack(
            [joined(model, x.states) for x in trials if not x.log_z[0] < best - _DECISIVE_NATS]
        )
        starts = search_starts(model, seed)
        sweeps = min(steps // 100 + 1, 20)
        self.modes = find_modes(annealer, starts, ends.mean(axis=0), _MOST_MODES, sweeps, seed)
        main, _, betas, paths = run_pilots(
            functools.partial(anneal_both_ways, annealer),
            model,
            base_around(model, ends.mean(axis=0), ends.var(axis=0)),
            by_layer(model, np.resize(ends, (_BALANCING_CHAINS, ends.shape[1]))),
            steps // 8 + 1,
            seed,
        )
        self.bases, self.betas = (
            [main, *self.modes.bases],
            respace(betas, paths, max(steps // 2, 1)),
        )
        few = np.linspace(0, count_rows(given), _PILOT_ROWS, endpoint=False).astype(int)
        given = given and {name: x[np.unique(few)] for name, x in given.items()}
        self.shares = self._weigh(short, seed, given) if self.modes.bases else {}
        self.rivals = _MIN_RIVALS * bool(self.shares)

    def _inside(self, chains: Population, region: int) -> Population:
        regions = self.modes.regions(chains.states).reshape(chains.weights.shape)
        return Population(chains.states, chains.weights + _OUT_OF_REGION * (regions != region))

    def _weigh(self, betas: np.ndarray, seed: int, given: Arrays | None) -> dict[int, float]:
        """The regions that get chains of their own, and about what share of the samples."""
        main, *others = cool(self.annealer, self.bases, betas, _PILOT_CHAINS, (seed, 2), given)
        own = np.array([self._inside(x, index).log_z for index, x in enumerate(others, 1)])
        shares = np.exp(own - np.maximum(main.log_z, logsumexp(own, axis=0))).max(axis=1)
        return {i: 1.0 if given else x for i, x in enumerate(shares, 1) if x > _MIN_MODE_SHARE}

    def draw(self, count: int, seed: tuple[int, ...], given: Arrays | None) -> Arrays:
        """So many states for each given row."""

        def cooled(regions: list[int], chains: float) -> list[Population]:
            bases, key = [self.bases[x] for x in regions], (*seed, regions[0])
            return cool(
                self.annealer, bases, self.betas, math.ceil(chains), key, given, resample=True
            )

        least, parts = max(_MIN_CHAINS / count_rows(given), self.rivals), []
        [main] = cooled([0], max(least, count))
        regions = self.modes.regions(main.states).reshape(main.weights.shape)
        needed = max(least / 2, _MIN_RIVALS, count * max(self.shares.values(), default=0))
        others = cooled(list(self.shares), needed) if self.shares else []
        for index, chains in zip(self.shares, others, strict=True):
            own = self._inside(chains, index)
            # If they find clearly less than the main chains, they have not covered the region.
            slack = _CLEARLY_LESS + np.log1p(_FEW_VISITS / np.maximum((regions == index).sum(1), 1))
            is_better = (own.log_z > self._inside(main, index).log_z - slack)[:, None]
            main.weights += _OUT_OF_REGION * (is_better & (regions == index))
            parts.append(Population(own.states, own.weights + _OUT_OF_REGION * ~is_better))
        whole, generator = merge([main, *parts]), np.random.default_rng(seed)
        return whole.take(generator.permuted(whole.pick(count, generator), axis=1))


class _ByInputs:
    """Each row of inputs has a base, and modes, of its own."""

    rivals = _MIN_RIVALS

    def __init__(self, annealer: Annealer, steps: int, seed: int, given: Arrays | None) -> None:
        self.annealer, self.betas = annealer, schedule(max(steps // 2, 1))

    def draw(self, count: int, seed: tuple[int, ...], given: Arrays | None) -> Arrays:
        chains = max(count, self.rivals, math.ceil(_MIN_CHAINS / count_rows(given)))
        base, generator = (
            base_by_inputs(self.annealer.model, given or {}),
            np.random.default_rng(seed),
        )
        [whole] = cool(self.annealer, [base], self.betas, chains, seed, given, resample=True)
        return whole.take(generator.permuted(whole.pick(count, generator), axis=1))


@exclusive()
def draw_states(
    model: Model,
    count: int,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    given: Arrays | None = None,
    thin: int | None = None,
) -> Arrays:
    """``count`` states of all layers, or so many for each row of ``given``: the visible layers,
    with NaN in the cells that are free. Without ``thin``, each has a chain of its own.

    Chains are cooled from independent units over half of the steps, and resampled by their weights.
    Over the other half, those that were copied drift apart.
    """
    check_model(model)
    if (inputs := input_layers(model)) and not given:
        raise UserError(
            f"This model is conditional on '{inputs[0].name}', so it has no samples without values "
            "for that. Use sample with given, or check with data."
        )
    annealer = Annealer(copy_model(model, "float32"), bool(given), bool(given), many_bases=True)
    strata, rows = (
        (_ByInputs if inputs else _Strata)(annealer, steps, seed, given),
        count_rows(given),
    )
    chains = min(count, math.ceil(_MIN_CHAINS / rows)) if thin else count
    looks, width = math.ceil(count / chains), math.ceil(chains / math.ceil(chains / CHUNK_ROWS))
    drawn = {x.name: np.empty((rows, looks, chains, x.width), np.float32) for x in model.layers}
    together = CHUNK_ROWS // max(width, strata.rivals)
    for top in range(0, rows, together):
        block = slice(top, top + together)
        part = given and {name: x[block] for name, x in given.items()}
        for first in range(0, chains, width):
            size, key = min(width, chains - first), (seed, 3, top, first)
            state = strata.draw(size, key, part)
            held = repeat_rows(part, size)
            for look in range(looks):
                sweeps = thin if look and thin else steps // 2
                state = annealer.stay(state, sweeps, (*key, look), held)
                for name, x in ((held or {}) | state).items():
                    drawn[name][block, look, first : first + size] = x.reshape(-1, size, x.shape[1])
    return {
        name: x.reshape(rows, -1, x.shape[-1])[:, :count].reshape(-1, x.shape[-1])
        for name, x in drawn.items()
    }


def draw_like(model: Model, data: Arrays, count: int, steps: int, seed: int = 0) -> np.ndarray:
    """The codes of ``count`` samples: of a conditional model, at the data's inputs in turn."""
    if not input_layers(model):
        return decode(model, draw_states(model, count, steps, seed))
    given = {
        x.name: np.resize(data[x.name] if x.given else np.float32(np.nan), (count, x.width))
        for x in visible_layers(model)
    }
    return decode(model, draw_states(model, 1, steps, seed, given))


def decode(model: Model, states: Arrays) -> np.ndarray:
    """One for each column of the data: 0/1, a category's number, or a real value."""
    return np.hstack([to_codes(layer.units, states[layer.name]) for layer in visible_layers(model)])
