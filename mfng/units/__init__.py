"""Kinds of unit. Each is an exponential family whose natural parameters come from the energy."""

from mfng.units.base import NaturalParameters, Units, has_base_measure, has_precision, noise_for
from mfng.units.binary import Bernoulli, Spin
from mfng.units.binomial import Binomial
from mfng.units.categorical import (
    Categorical,
    column_owners,
    one_hot_sizes,
    ragged_widths,
    unit_widths,
)
from mfng.units.gaussian import Gaussian
from mfng.units.poisson import Poisson
from mfng.units.rectified import Rectified

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Gaussian",
    "NaturalParameters",
    "Poisson",
    "Rectified",
    "Spin",
    "Units",
    "column_owners",
    "has_base_measure",
    "has_precision",
    "noise_for",
    "one_hot_sizes",
    "ragged_widths",
    "unit_widths",
]
