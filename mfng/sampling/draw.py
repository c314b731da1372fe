"""Samples from a trained model, as arrays."""

import numpy as np

from mfng.checks import check_model
from mfng.model import Arrays, Model
from mfng.sampling.annealing import Annealer, schedule
from mfng.sampling.base_model import fit_base

DEFAULT_STEPS = 2000
CHUNK_ROWS = 2000


def draw_states(
    model: Model,
    count: int,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
) -> Arrays:
    """States of all layers, one independent chain a row.

    Chains are cooled from independent units over half of the steps, which spreads them over the
    modes far better than starting them cold.
    """
    check_model(model)
    annealer = Annealer(model._copy("float32"))
    betas = np.concatenate([schedule(max(steps // 2, 1)), np.ones(steps // 2)])
    base, parts = fit_base(model, {}), []
    for first in range(0, count, CHUNK_ROWS):
        state, _ = annealer.begin(min(CHUNK_ROWS, count - first), base, (seed, first))
        parts.append(annealer.run(state, betas, base, (seed, first))[0])
    return {layer.name: np.concatenate([x[layer.name] for x in parts]) for layer in model.layers}


def decode(model: Model, states: Arrays) -> np.ndarray:
    """One column a visible unit: 0/1, a category's number, or a real value."""
    return np.hstack([layer.units._decode(states[layer.name]) for layer in model._visible])
