"""Boltzmann machines, trained with the metric-free natural gradient and centering."""

from mfng import datasets
from mfng.checks import check_model
from mfng.config.load import load_config
from mfng.config.saved import load
from mfng.errors import UserError
from mfng.evaluation.callbacks import EarlyStopping, Likelihood
from mfng.evaluation.conditioning import conditioning
from mfng.evaluation.kernel_pca import analyze_layers
from mfng.evaluation.likelihood import evaluate
from mfng.metric import Metric
from mfng.model import Layer, Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.models.dbm import DBM
from mfng.models.factored import FactoredThirdOrder
from mfng.scores import symmetric
from mfng.solvers.base import Status
from mfng.solvers.cg import CG
from mfng.solvers.minres import MinRes
from mfng.solvers.sample_space import SampleSpace
from mfng.storage.export import export
from mfng.training.callbacks import Callback
from mfng.training.directions import (
    SML,
    DiagonalNaturalGradient,
    Direction,
    KroneckerNaturalGradient,
    NaturalGradient,
)
from mfng.training.outputs import SamplePicture, Snapshots
from mfng.training.phases import (
    ContrastiveDivergence,
    Gibbs,
    MeanField,
    ParallelTempering,
    PersistentChains,
)
from mfng.training.schedules import Constant, InverseTime, Linear, Schedule
from mfng.training.trainer import Trainer
from mfng.units import Bernoulli, Categorical, Gaussian, Spin

__version__ = "0.1.0"

__all__ = [
    "CG",
    "DBM",
    "SML",
    "Bernoulli",
    "BoltzmannMachine",
    "Callback",
    "Categorical",
    "Constant",
    "ContrastiveDivergence",
    "DiagonalNaturalGradient",
    "Direction",
    "EarlyStopping",
    "FactoredThirdOrder",
    "Gaussian",
    "Gibbs",
    "InverseTime",
    "KroneckerNaturalGradient",
    "Layer",
    "Likelihood",
    "Linear",
    "MeanField",
    "Metric",
    "MinRes",
    "Model",
    "NaturalGradient",
    "ParallelTempering",
    "PersistentChains",
    "SamplePicture",
    "SampleSpace",
    "Schedule",
    "Snapshots",
    "Spin",
    "Status",
    "Trainer",
    "UserError",
    "analyze_layers",
    "check_model",
    "conditioning",
    "datasets",
    "evaluate",
    "export",
    "load",
    "load_config",
    "symmetric",
]
