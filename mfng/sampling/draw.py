"""Samples from a trained model, as arrays."""

import numpy as np
from scipy.special import logsumexp

from mfng.checks import check_model
from mfng.model import Arrays, Model
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import BaseArrays, fit_base

DEFAULT_STEPS = 2000
CHUNK_ROWS = 2000
_DECISIVE_NATS = 10
_PILOT_CHAINS = 16
_SHARES_ON = (0.1, 0.9)  # of binary units, in the starts that are tried beside the offsets


def _cool(
    annealer: Annealer,
    rows: int,
    betas: np.ndarray,
    base: BaseArrays,
    seed: tuple[int, ...],
    given: Arrays | None,
) -> tuple[Arrays, np.ndarray]:
    """The chains' last states, and each one's estimate of log Z."""
    if given:
        given = {name: np.repeat(x, rows, axis=0) for name, x in given.items()}
        base = {name: tuple(np.tile(x, (rows, 1)) for x in xs) for name, xs in base.items()}
    state, log_z = annealer.begin(rows, base, seed, given)
    state, weights = annealer.run(state, betas, base, seed, given)
    return state, log_z + weights


def _choose_base(
    annealer: Annealer, betas: np.ndarray, seed: int, given: Arrays | None
) -> BaseArrays:
    """The offsets, unless a few chains find far more probability from another start.

    Offsets keep the modes in better proportion, but can lead all chains into an unlikely one.
    """
    model = annealer.model
    candidates = [fit_base(model, {})]
    binary = [layer for layer in model.layers if layer.units._kind == "binary"]
    for share in _SHARES_ON:
        means = {x.name: np.full(x.size, np.interp(share, (0, 1), x.units._range)) for x in binary}
        candidates.append(fit_base(model, {name: (x, 0 * x) for name, x in means.items()}))

    def log_z_found(base: BaseArrays) -> float:
        return float(logsumexp(_cool(annealer, _PILOT_CHAINS, betas, base, (seed, 1), given)[1]))

    found = np.array([log_z_found(base) for base in candidates])
    found[0] += _DECISIVE_NATS
    return candidates[found.argmax()]


def draw_states(
    model: Model,
    count: int,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    given: Arrays | None = None,
) -> Arrays:
    """States of all layers, one independent chain a row. ``given`` is one row of the visible
    layers, with NaN in the cells that are free.

    Chains are cooled from independent units over half of the steps, which spreads them over the
    modes far better than starting them cold.
    """
    check_model(model)
    annealer = Annealer(model._copy("float32"), conditional=bool(given), missing=bool(given))
    betas = np.concatenate([schedule(max(steps // 2, 1)), np.ones(steps // 2)])
    base, parts = _choose_base(annealer, schedule(steps // 8 + 1), seed, given), []
    for first in range(0, count, CHUNK_ROWS):
        rows = min(CHUNK_ROWS, count - first)
        parts.append(_cool(annealer, rows, betas, base, (seed, first), given)[0])
    return {layer.name: np.concatenate([x[layer.name] for x in parts]) for layer in model.layers}


def decode(model: Model, states: Arrays) -> np.ndarray:
    """One column a visible unit: 0/1, a category's number, or a real value."""
    return np.hstack([layer.units._decode(states[layer.name]) for layer in model._visible])
