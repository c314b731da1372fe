"""The field's measure of fit: connected two-site correlations, of fresh chains and of the data."""

import math

import numpy as np
import scipy.sparse

from mfng.sampling.annealing import Annealer
from mfng.sampling.base_model import BaseArrays
from mfng.sampling.draw import decode

STANDARD_CHAINS = 10_000
_CHAINS_A_CALL = 1000


def one_hot(codes: np.ndarray, letters: int) -> scipy.sparse.csr_array:
    columns = codes.astype(np.int32) + letters * np.arange(codes.shape[1], dtype=np.int32)
    starts = np.arange(len(codes) + 1) * codes.shape[1]
    ones = np.ones(codes.size, np.float32)
    return scipy.sparse.csr_array(
        (ones, columns.ravel(), starts), (len(codes), letters * codes.shape[1])
    )


def correlations(codes: np.ndarray, letters: int, weights: np.ndarray | None = None) -> np.ndarray:
    """f_ij(a, b) - f_i(a) f_j(b), for all i < j."""
    shares = np.full(len(codes), 1 / len(codes)) if weights is None else weights / weights.sum()
    means = (shares @ one_hot(codes, letters)).reshape(-1, letters)
    found, columns = [], np.ascontiguousarray(codes.T, np.intp)
    for site, own in enumerate(columns[:-1] * letters):
        later = columns[site + 1 :]
        counts = np.array([np.bincount(own + other, shares, letters**2) for other in later])
        apart = means[site][:, None] * means[site + 1 :, None]
        found.append((counts - apart.reshape(counts.shape)).astype(np.float32).ravel())
    return np.hstack(found or [[]])


def standard_pearson(data: np.ndarray, codes: np.ndarray, letters: int) -> float:
    """What the standard number of chains like these would give, against the data's correlations.
    Two halves tell signal from noise.
    """
    one, other = (correlations(x, letters) for x in np.array_split(codes, 2))
    noise = (one @ one + other @ other - 2 * (one @ other)) / 4 * len(codes) / STANDARD_CHAINS
    norms = max(float(one @ other + noise), 0) * float(data @ data)
    return min(float(data @ one + data @ other) / 2 / math.sqrt(norms), 1) if norms else 0.0


def fresh_chains(
    annealer: Annealer, base: BaseArrays, chains: int, sweeps: int, seed: int = 0
) -> np.ndarray:
    """The codes of chains that start from this base's independent sites."""
    parts = []
    for first in range(0, chains, _CHAINS_A_CALL):
        state, _ = annealer.begin(min(_CHAINS_A_CALL, chains - first), base, (seed, 9, first))
        parts.append(decode(annealer.model, annealer.stay(state, sweeps, (seed, 10, first))))
    return np.vstack(parts)
