"""Kinds of unit. Each is an exponential family whose natural parameters come from the energy."""

from mfng.units.base import NaturalParameters, Units, noise_for
from mfng.units.binary import Bernoulli, Spin
from mfng.units.categorical import Categorical
from mfng.units.gaussian import Gaussian

__all__ = [
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "NaturalParameters",
    "Spin",
    "Units",
    "noise_for",
]
