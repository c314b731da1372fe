"""From AIS weights to log Z, its interval, and the doubts about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, stdtrit

from mfng.evaluation.result import Evaluation, only_log_z
from mfng.sampling.paths import teams

MAX_STDERR = 0.1
MAX_GAP = 0.2  # nats between the estimate and forward AIS's, and of the bound above it
MAX_MISSED = 0.1  # nats that unvisited modes may add
MIN_OVERLAP = 20  # effective paths, below which an error cannot be estimated
_CHANCE = 1  # nat
_ROUNDING = 1e-5  # of float32 sums, relative to log Z


@dataclass
class Round:
    """Each chain's estimate of log Z in one run."""

    forward: np.ndarray
    reverse: np.ndarray
    steps: int


def bennett(forward: np.ndarray, reverse: np.ndarray) -> tuple[float, float, float]:
    """Bennett's (1976) ratio for arrays of runs by chains: log Z, its standard error, and how many
    paths were such that either direction could have taken them.
    """
    from scipy.optimize import brentq  # slow to import

    def imbalance(log_z: float) -> float:
        ahead, behind = -np.logaddexp(0, log_z - forward), -np.logaddexp(0, reverse - log_z)
        return float(logsumexp(ahead) - logsumexp(behind))

    both = np.array([forward, reverse])
    log_z = brentq(imbalance, both.min() - 1, both.max() + 1)
    overlap = max(float((expit(both - log_z) * expit(log_z - both)).sum()), 1e-6)
    by_chain = (expit(forward - log_z) - expit(log_z - reverse)).sum(axis=0)
    by_team = np.array([by_chain[team].sum() for team in teams(len(by_chain))])
    stderr = math.sqrt(len(by_team) * by_team.var(ddof=1)) / overlap
    # With little overlap the paths that matter are unseen, and their count is the better guide.
    expected = math.sqrt(max(1 / overlap - 2 / forward.size, 0))
    return log_z, max(stderr, expected), 4 * overlap


def _pooled(log_weights: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """The log of the mean weight, where longer runs count for more, and the effective size."""
    shares = np.log(steps / steps.sum() / log_weights.shape[1])[:, None]
    total = logsumexp(log_weights + shares)
    return float(total), float(np.exp(2 * total - logsumexp(2 * (log_weights + shares))))


def judge(rounds: Sequence[Round], bound: float, unvisited: float = -math.inf) -> Evaluation:
    """``bound`` is below log Z, and ``unvisited`` the log of the mass in modes that no forward
    chain reached.
    """
    ahead, behind = np.array([x.forward for x in rounds]), np.array([x.reverse for x in rounds])
    steps = np.array([x.steps for x in rounds])
    if not np.isfinite([ahead, behind]).all():
        doubt = "the importance weights are not finite"
        return only_log_z(math.nan, [doubt], ais_steps=rounds[-1].steps)
    log_z, stderr, overlap = bennett(ahead, behind)
    (forward, effective), (negated, effective_behind) = (
        _pooled(ahead, steps),
        _pooled(-behind, steps),
    )
    rounding = _ROUNDING * (1 + abs(log_z))
    margin = float(stdtrit(len(teams(ahead.shape[1])) - 1, 0.975)) * stderr + rounding
    # Forward AIS alone needs no starts at equilibrium, so the interval reaches out to it.
    low, high = min(log_z - margin, forward), max(log_z + margin, forward)
    doubts = []
    if stderr > MAX_STDERR:
        doubts.append(f"the standard error of log Z is {stderr:.2f} nats")
    elif overlap < MIN_OVERLAP:
        doubts.append(f"only {overlap:.0f} chains overlap between the two directions")
    if abs(forward - log_z) > MAX_GAP:
        doubts.append(f"forward AIS alone differs by {abs(forward - log_z):.2f} nats")
    # Forward chains take a path e^x times more rarely than reverse ones if its weight is x higher.
    if (rarity := behind[-1].max() - log_z) > math.log(max(ahead.size, 100)) + _CHANCE:
        doubts.append(f"a reverse chain found a mode that is e^{rarity:.0f} times too rare forward")
    missed = float(np.logaddexp(0, unvisited - log_z))
    high += missed
    if missed > MAX_MISSED:
        doubts.append(f"AIS missed a mode, whose own chains put log Z {missed:.2f} nats higher")
        log_z, margin = max(log_z, float(np.logaddexp(forward, unvisited))), margin + MAX_GAP
    if bound > log_z + MAX_GAP:
        doubts.append(
            f"a mean-field bound puts log Z {bound - log_z:.2f} nats higher, so AIS missed a mode"
        )
    log_z = max(log_z, bound)
    return only_log_z(
        log_z,
        doubts,
        log_z_forward=forward,
        log_z_reverse=-negated,
        log_z_stderr=stderr,
        log_z_lower_bound=bound,
        effective_samples=min(effective, effective_behind),
        ais_steps=rounds[-1].steps,
        log_z_interval=(max(low, bound - rounding), max(high, log_z + margin)),
    )
