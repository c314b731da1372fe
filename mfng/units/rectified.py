"""Real units that are never negative."""

import math

import numpy as np
import pytensor.tensor as pt
import scipy.special

from mfng.graph.tree import Tensor
from mfng.units.base import NaturalParameters
from mfng.units.gaussian import Gaussian

_FAR = -30.0  # deviations, below which the normal's tail is too small to compute with


def _standard(natural: NaturalParameters) -> tuple[Tensor, Tensor]:
    """The peak in deviations from zero, and the deviation, of the Gaussian before it is cut."""
    deviation = natural[1].astype("float64") ** -0.5
    return natural[0] * deviation, deviation


def _log_mills(z: Tensor) -> Tensor:
    """log Phi(z) / phi(z)."""
    near, far = pt.maximum(z, _FAR), pt.minimum(z, _FAR)
    series = pt.log((1 - far**-2 + 3 * far**-4 - 15 * far**-6) / -far)
    exact = near**2 / 2 + pt.log(pt.erfc(-near / 2**0.5) * (math.pi / 2) ** 0.5)
    return pt.where(z > _FAR, exact, series)


class Rectified(Gaussian):
    """A Gaussian cut off at zero. The energy must be a quadratic in each unit, as for `Gaussian`.

    Example:
        >>> import mfng
        >>> model = mfng.DBM([6, 2], hidden=mfng.Rectified())
        >>> bool((mfng.transform(model, [[0, 1, 1, 0, 1, 0]]) > 0).all())
        True
    """

    value_range, state_range, noise_kind = (0, math.inf), (0.0, 1.6), "uniform"

    def log_partition(self, natural: NaturalParameters) -> Tensor:
        z, deviation = _standard(natural)
        return (_log_mills(z) + pt.log(deviation)).astype(natural[0].dtype)

    def mean_state(self, natural: NaturalParameters) -> Tensor:
        z, deviation = _standard(natural)
        return (deviation * (z + pt.exp(-_log_mills(z)))).astype(natural[0].dtype)

    def draw_state(self, natural: NaturalParameters, noise: Tensor) -> Tensor:
        (z, deviation), level = _standard(natural), noise.astype("float64")
        near = z + 2**0.5 * pt.erfcinv(level * pt.erfc(-pt.maximum(z, _FAR) / 2**0.5))
        far = z + pt.sqrt(z**2 - 2 * pt.log(level) / (1 + pt.minimum(z, _FAR) ** -2))
        return (deviation * pt.maximum(pt.where(z > _FAR, near, far), 0)).astype(noise.dtype)

    def mean_field_entropy(self, natural: NaturalParameters, mean: Tensor) -> Tensor:
        return self.log_partition(natural) - self.log_weight(natural, mean)

    def match_moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        """The ``mean`` is matched, and the ``variance`` is that before the cut."""
        peaks, wanted = np.linspace(_FAR, 8, 2000), mean / np.sqrt(variance)
        means = peaks + np.sqrt(2 / np.pi) / scipy.special.erfcx(-peaks / 2**0.5)
        z = np.where(wanted < 8, np.interp(wanted, means, peaks), wanted)
        return z / np.sqrt(variance), 1 / variance
