"""Samples from a trained model, as arrays."""

import numpy as np
from scipy.special import logsumexp

from mfng.energy.checks import check_model
from mfng.graph.lock import exclusive
from mfng.model import Arrays, Model, copy_model, visible_layers
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import BaseArrays, fit_base

DEFAULT_STEPS = 2000
CHUNK_ROWS = 2000
_THINNED_CHAINS = 256
_DECISIVE_NATS = 10
_PILOT_CHAINS = 16
_SHARES_ON = (0.1, 0.9)  # of binary units, in the starts that are tried beside the offsets


def _for_chains(base: BaseArrays, given: Arrays | None) -> BaseArrays:
    rows = len(next(iter(given.values()))) if given else 1
    return {name: tuple(np.tile(x, (rows, 1)) for x in xs) for name, xs in base.items()}


def _cool(
    annealer: Annealer,
    rows: int,
    betas: np.ndarray,
    base: BaseArrays,
    seed: tuple[int, ...],
    given: Arrays | None,
) -> tuple[Arrays, np.ndarray]:
    """The chains' last states, and each one's estimate of log Z."""
    state, log_z = annealer.begin(rows, _for_chains(base, given), seed, given)
    state, weights = annealer.run(state, betas, _for_chains(base, given), seed, given)
    return state, log_z + weights


def _choose_base(
    annealer: Annealer, betas: np.ndarray, seed: int, given: Arrays | None
) -> BaseArrays:
    """The offsets, unless a few chains find far more probability from another start.

    Offsets keep the modes in better proportion, but can lead all chains into an unlikely one.
    """
    model = annealer.model
    given = given and {n: np.resize(x, (_PILOT_CHAINS, x.shape[1])) for n, x in given.items()}
    candidates = [fit_base(model, {})]
    binary = [layer for layer in model.layers if layer.units.value_kind == "binary"]
    for share in _SHARES_ON:
        means = {
            x.name: np.full(x.size, np.interp(share, (0, 1), x.units.state_range)) for x in binary
        }
        candidates.append(fit_base(model, {name: (x, 0 * x) for name, x in means.items()}))

    def log_z_found(base: BaseArrays) -> float:
        return float(logsumexp(_cool(annealer, _PILOT_CHAINS, betas, base, (seed, 1), given)[1]))

    found = np.array([log_z_found(base) for base in candidates])
    found[0] += _DECISIVE_NATS
    return candidates[found.argmax()]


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

    Chains are cooled from independent units over half of the steps, which spreads them over the
    modes far better than starting them cold.
    """
    check_model(model)
    annealer = Annealer(copy_model(model, "float32"), conditional=bool(given), missing=bool(given))
    betas = np.concatenate([schedule(max(steps // 2, 1)), np.ones(steps // 2)])
    base, parts = _choose_base(annealer, schedule(steps // 8 + 1), seed, given), []
    rows = len(next(iter(given.values()))) if given else 1
    chains = min(count, -(-_THINNED_CHAINS // rows)) if thin else count
    for first in range(0, rows * chains, CHUNK_ROWS):
        owners = np.arange(first, min(first + CHUNK_ROWS, rows * chains)) // chains
        held = given and {name: x[owners] for name, x in given.items()}
        rounds = [_cool(annealer, len(owners), betas, base, (seed, first), held)[0]]
        while thin and len(rounds) * chains < count:
            stay, key = np.ones(thin + 1), (seed, first, len(rounds))
            rounds.append(annealer.run(rounds[-1], stay, _for_chains(base, held), key, held)[0])
        parts.append({name: np.stack([x[name] for x in rounds], axis=1) for name in rounds[0]})
    return {
        x.name: np.concatenate([part[x.name] for part in parts])
        .reshape(rows, -1, x.width)[:, :count]
        .reshape(-1, x.width)
        for x in model.layers
    }


def decode(model: Model, states: Arrays) -> np.ndarray:
    """One column a visible unit: 0/1, a category's number, or a real value."""
    return np.hstack(
        [layer.units.decode_states(states[layer.name]) for layer in visible_layers(model)]
    )
