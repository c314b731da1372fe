"""Boltzmann machines, trained with the metric-free natural gradient and centering."""

from mfng import datasets
from mfng.callbacks.likelihood import EarlyStopping, Likelihood
from mfng.callbacks.outputs import SamplePicture, Snapshots
from mfng.config.load import load_config
from mfng.config.saved import load
from mfng.energy.checks import check_model
from mfng.errors import UserError
from mfng.evaluation.check import check
from mfng.evaluation.conditioning import conditioning
from mfng.evaluation.kernel_pca import analyze_layers
from mfng.evaluation.likelihood import evaluate
from mfng.evaluation.outliers import outliers
from mfng.evaluation.result import Evaluation
from mfng.families.alignment import Alignment
from mfng.families.predictions import contacts, mutations
from mfng.families.stopping import FamilyStopping
from mfng.fitting.fit import fit
from mfng.inference.couplings import coupling_errors, couplings
from mfng.inference.impute import impute
from mfng.inference.probabilities import probabilities
from mfng.inference.sample import sample
from mfng.inference.transform import transform
from mfng.model import Layer, Model
from mfng.models.boltzmann import BoltzmannMachine
from mfng.models.dbm import DBM
from mfng.models.factored import FactoredThirdOrder
from mfng.models.symmetric import symmetric
from mfng.models.table import TableMachine
from mfng.natural.metric import Metric
from mfng.natural.solvers.base import Solution, Solver, Status
from mfng.natural.solvers.cg import CG
from mfng.natural.solvers.minres import MinRes
from mfng.natural.solvers.sample_space import SampleSpace
from mfng.storage.export import export
from mfng.training.callback import Callback, Run
from mfng.training.context import Context
from mfng.training.directions import SML, DiagonalNaturalGradient, Direction, NaturalGradient
from mfng.training.kronecker_direction import KroneckerNaturalGradient
from mfng.training.phases import (
    AllRows,
    ContrastiveDivergence,
    Gibbs,
    MeanField,
    NegativePhase,
    ParallelTempering,
    PersistentChains,
    PositivePhase,
)
from mfng.training.rules import UpdateRule
from mfng.training.schedules import Constant, InverseTime, Linear, Schedule
from mfng.training.trainer import Trainer
from mfng.units import Bernoulli, Binomial, Categorical, Gaussian, Poisson, Rectified, Spin, Units

__version__ = "0.1.0"

__all__ = [
    "CG",
    "DBM",
    "SML",
    "Alignment",
    "AllRows",
    "Bernoulli",
    "Binomial",
    "BoltzmannMachine",
    "Callback",
    "Categorical",
    "Constant",
    "Context",
    "ContrastiveDivergence",
    "DiagonalNaturalGradient",
    "Direction",
    "EarlyStopping",
    "Evaluation",
    "FactoredThirdOrder",
    "FamilyStopping",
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
    "NegativePhase",
    "ParallelTempering",
    "PersistentChains",
    "Poisson",
    "PositivePhase",
    "Rectified",
    "Run",
    "SamplePicture",
    "SampleSpace",
    "Schedule",
    "Snapshots",
    "Solution",
    "Solver",
    "Spin",
    "Status",
    "TableMachine",
    "Trainer",
    "Units",
    "UpdateRule",
    "UserError",
    "analyze_layers",
    "check",
    "check_model",
    "conditioning",
    "contacts",
    "coupling_errors",
    "couplings",
    "datasets",
    "evaluate",
    "export",
    "fit",
    "impute",
    "load",
    "load_config",
    "mutations",
    "outliers",
    "probabilities",
    "sample",
    "symmetric",
    "transform",
]
