"""A search for modes that annealing from one base reaches rarely or never.

Each mode gets a base of its own, and a region: the states that are nearer to it than to any other,
or to the main base. Chains cooled from the mode's base then weigh that region.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mfng.energy.graph import energy_graph
from mfng.graph.backend import use_backend
from mfng.graph.function import Function
from mfng.model import Arrays, Model
from mfng.sampling.annealing import Annealer
from mfng.sampling.base_model import BaseArrays, fit_base, neutral_base

_DIRECTIONS, _POWER_STEPS = 12, 8
_MIXED_STARTS, _RANDOM_STARTS = 48, 16
_LOOKS = 6  # at each chain, of which the first two are left out
_OWN_SHARE = 0.98  # of a mode's base; the rest is the main one's, so that it is not too narrow


def joined(model: Model, states: Arrays) -> np.ndarray:
    return np.hstack([states[layer.name] for layer in model.layers])


def by_layer(model: Model, rows: np.ndarray) -> Arrays:
    parts = np.split(rows, np.cumsum([layer.width for layer in model.layers])[:-1], axis=-1)
    return {layer.name: part for layer, part in zip(model.layers, parts, strict=True)}


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (rows**2).sum(axis=1)[:, None] - 2 * rows @ others.T + (others**2).sum(axis=1)


@dataclass
class Modes:
    """`centres` has the main base's mean in row 0, and then a row for each of the `bases`."""

    model: Model
    centres: np.ndarray
    bases: list[BaseArrays]

    def regions(self, states: Arrays) -> np.ndarray:
        """For each state, the row of its centre."""
        return squared_distances(joined(self.model, states), self.centres).argmin(axis=1)


def _strong_directions(model: Model, generator: np.random.Generator) -> np.ndarray:
    """Rows: the leading eigenvectors of the couplings, by subspace iteration. For an RBM they join
    the weights' singular vectors.
    """
    graph = energy_graph(model)
    with use_backend("python"):
        slopes = Function(list(graph.state.values()), graph.slopes)
    middle = np.concatenate([x.units.neutral_mean(x.width) for x in model.layers])

    def pushed(rows: np.ndarray) -> np.ndarray:
        state = by_layer(model, (middle + np.vstack([0 * middle, rows])).astype(model.dtype))
        fields = np.nan_to_num(joined(model, slopes(*state.values()))).astype(float)
        return fields[1:] - fields[0]

    images = generator.standard_normal((2 * _DIRECTIONS, len(middle)))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(images.T)[0].T
        images = pushed(basis)
    return np.linalg.eigh(basis @ images.T)[1][:, -_DIRECTIONS:].T @ basis


def search_starts(model: Model, seed: int) -> Arrays:
    """The signs of the strong directions and of their sums, and random states, empty to full."""
    generator = np.random.default_rng(seed)
    directions = _strong_directions(model, generator)
    mixed = generator.standard_normal((_MIXED_STARTS, len(directions))) @ directions
    noise = generator.random((_RANDOM_STARTS, directions.shape[1]))
    leanings = [directions, -directions, mixed, np.linspace(0, 1, len(noise))[:, None] - noise]
    shares, starts = by_layer(model, expit(4 * noise.shape[1] ** 0.5 * np.vstack(leanings))), {}
    for layer in model.layers:
        means = np.interp(shares[layer.name], (0, 1), layer.units.state_range).astype(model.dtype)
        starts[layer.name] = layer.units.encode_values(layer.units.decode_states(means))
    return starts


def find_modes(
    annealer: Annealer, starts: Arrays, middle: np.ndarray, most: int, sweeps: int, seed: int
) -> Modes:
    """The distinct places, away from ``middle``, where chains from ``starts`` stay. Those with the
    most probable states come first.
    """
    model, state, looks = annealer.model, starts, []
    for look in range(_LOOKS):
        state = annealer.stay(state, sweeps, (seed, 4, look))
        looks.append(joined(model, state))
    # One leap from a flat base weighs each state by its probability.
    _, heights = annealer.run(state, np.array([0.0, 1.0]), neutral_base(model), (seed, 5))
    means, variances = np.mean(looks[2:], axis=0), np.var(looks[2:], axis=0)
    wander, away = ((looks[-1] - looks[2]) ** 2).sum(axis=1), ((means - middle) ** 2).sum(axis=1)
    apart, chosen = squared_distances(means, means), list[int]()
    for index in np.argsort(-heights):
        is_new = (apart[index, chosen] > wander[index] / 2 + away[index] / 4).all()
        if is_new and away[index] > 1 + wander[index] / 2 and len(chosen) < most:
            chosen.append(index)
    bases = [
        base_around(model, middle + _OWN_SHARE * (means[index] - middle), variances[index])
        for index in chosen
    ]
    return Modes(model, np.vstack([middle, means[chosen]]), bases)


def base_around(model: Model, mean: np.ndarray, variance: np.ndarray) -> BaseArrays:
    means, variances = (by_layer(model, x.astype(float)) for x in (mean, variance))
    return fit_base(model, {name: (x, variances[name]) for name, x in means.items()})
