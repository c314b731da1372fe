"""Parallel tempering: replicas of each chain at several temperatures, which trade places."""

import numpy as np
import pytensor.tensor as pt

from mfng.graph import random
from mfng.graph.function import constant
from mfng.graph.tree import Tensor, Tree
from mfng.sampling.distribution import Distribution


def swap_replicas(
    target: Distribution, state: Tree, betas: np.ndarray, key: Tensor
) -> tuple[Tree, Tensor]:
    """Offer swaps to even pairs of neighbouring temperatures, then to odd ones.

    Rows are ordered by temperature, then by chain. Also returns each pair's rate of acceptance.
    """
    graph, levels = target.graph, np.arange(len(betas))
    gain = graph.log_weight(state) - target.base_log_weight(state, list(graph.layers))
    gain = gain.reshape((len(betas), -1))
    rows = pt.arange(gain.size).reshape(gain.shape)
    noise, rates = random.uniform(key, gain), []
    for parity in (0, 1):
        partner = np.clip(levels + np.where(levels % 2 == parity, 1, -1), 0, len(betas) - 1)
        gap = constant(betas - betas[partner], graph.dtype)[:, None]
        # Both members of a pair read the same draw, so they reach the same verdict.
        accept = pt.log(noise[np.minimum(levels, partner)]) < gap * (gain[partner] - gain)
        gain, rows = (pt.where(accept, x[partner], x) for x in (gain, rows))
        rates.append(accept.astype(graph.dtype).mean(axis=1)[:-1])
    return {name: x[rows.ravel()] for name, x in state.items()}, pt.where(
        levels[:-1] % 2, *rates[::-1]
    )
