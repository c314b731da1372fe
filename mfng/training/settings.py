"""A trainer's settings, and the checks that come before anything compiles."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil
import pydantic

from mfng.coding.columns import model_columns
from mfng.coding.rows import Rows
from mfng.component import Component, Count, Fraction, Natural, NonNegative, Positive, Real
from mfng.datasets.generated import Features
from mfng.energy.centering import find_biases
from mfng.energy.checks import check_model
from mfng.errors import SettingError, UserError, suggest
from mfng.graph.backend import Backend
from mfng.graph.lock import exclusive
from mfng.model import Model, copy_model, history
from mfng.natural.solvers.sample_space import SampleSpace
from mfng.tables.table import Dataset, table_of
from mfng.training.callback import Callback, check_callback
from mfng.training.directions import Direction
from mfng.training.kronecker_direction import KroneckerNaturalGradient
from mfng.training.phases import (
    MeanField,
    NegativePhase,
    ParallelTempering,
    PersistentChains,
    PositivePhase,
)
from mfng.training.rules import UpdateRule
from mfng.training.schedules import Linear, Schedule
from mfng.training.stacking import starting_values

# YAML reads a bare off as False.
Centering = Annotated[
    Literal["off", "fixed", "moving"] | None,
    pydantic.BeforeValidator(lambda value: "off" if value is False else value),
]


def _refuse_path(value: Any) -> Any:
    if isinstance(value, str | Path):
        raise ValueError("a model, from !pkl: in YAML or mfng.load in Python")
    return value


@dataclass(eq=False)
class TrainerSettings(Component):
    """`Trainer` documents these."""

    dataset: Dataset
    model: Model
    _: KW_ONLY
    positive_phase: PositivePhase = field(default_factory=MeanField)
    negative_phase: NegativePhase = field(
        default_factory=lambda: PersistentChains(marginalize=True)
    )
    direction: Direction = field(default_factory=KroneckerNaturalGradient)
    learning_rate: NonNegative = 0.05
    schedule: Schedule = field(default_factory=Linear)
    rate_multipliers: dict[str, NonNegative] = field(default_factory=dict)
    max_kl: Positive | None = None
    momentum: Annotated[Fraction, pydantic.Field(lt=1)] = 0.0
    l1: NonNegative | dict[str, NonNegative] = 0.0
    l2: NonNegative | dict[str, NonNegative] = 0.0
    decoupled_penalties: bool = False
    clip_min: dict[str, Real] = field(default_factory=dict)
    clip_max: dict[str, Real] = field(default_factory=dict)
    centering: Centering = None
    centering_rate: Fraction = 0.01
    averaging: Positive | None = None
    batch_size: Count = 128
    epochs: Positive | None = None
    updates: Count | None = None
    time_budget: Positive | None = None
    start_from: Annotated[
        Model | Sequence[Model] | None, pydantic.BeforeValidator(_refuse_path)
    ] = None
    seed: Natural = 0
    backend: Backend | None = None
    callbacks: Sequence[Callback] = ()
    log_every: Count | None = None
    checkpoint_seconds: NonNegative = 60.0
    update_rules: Sequence[UpdateRule] = ()

    @exclusive()
    def __post_init__(self) -> None:
        try:
            check_model(self.model)
        except UserError as error:
            raise SettingError("model", str(error)) from None
        if self.start_from is not None:
            starting_values(self.model, self.start_from)
        for setting in ("rate_multipliers", "l1", "l2", "clip_min", "clip_max"):
            value = getattr(self, setting)
            for name in value if isinstance(value, dict) else ():
                if name not in self.model.params:
                    raise SettingError(
                        setting,
                        f"'{setting}' names '{name}', which is not a parameter of the model. "
                        + suggest(name, self.model.params),
                    )
        for name in self.clip_min.keys() & self.clip_max.keys():
            if self.clip_min[name] > self.clip_max[name]:
                raise SettingError("clip_min", f"'clip_min' exceeds 'clip_max' for '{name}'.")
        if self.centering == "moving" and not find_biases(self.model).absorb_offsets:
            raise SettingError(
                "centering",
                "Moving the offsets would change this model's distribution: that needs a pairwise "
                "energy with a bias for each layer. Set centering to fixed.",
            )
        _check_memory(self)
        _check_data(self)


def _check_data(settings: TrainerSettings) -> None:
    dataset = settings.dataset
    if isinstance(dataset, Features):  # whose model an earlier trainer has yet to train
        width, units = dataset.model.layers[-1].size, len(model_columns(settings.model))
        if width != units:
            raise SettingError(
                "dataset",
                f"The dataset has {width} columns, but the model has {units} visible units.",
            )
        return
    try:
        training_rows(settings)
    except UserError as error:
        raise SettingError("dataset", str(error)) from None
    for callback in settings.callbacks:
        try:
            check_callback(callback, coded_model(settings))
        except UserError as error:
            raise SettingError("callbacks", str(error)) from None


def _check_memory(settings: TrainerSettings) -> None:
    phase = settings.negative_phase
    has_chains = isinstance(phase, PersistentChains | ParallelTempering)
    chains = phase.chains if has_chains else settings.batch_size  # type: ignore[attr-defined]
    chains *= phase.temperatures if isinstance(phase, ParallelTempering) else 1
    needed = 4 * 6 * chains * sum(layer.width for layer in settings.model.layers)
    if isinstance(getattr(settings.direction, "solver", None), SampleSpace):
        needed += 48 * chains**2
    if needed > psutil.virtual_memory().total:
        raise SettingError(
            "negative_phase",
            f"{chains:,} chains need about {needed / 1e9:,.0f} GB, which is more than this "
            "machine has. Use fewer chains.",
        )


def training_rows(settings: TrainerSettings) -> Rows:
    """Checking every cell takes a while, so the result is kept while it still applies."""
    table = table_of(settings.dataset)
    key = (id(table), settings.model, history(settings.model).coding)
    if vars(settings).get("_rows", [None])[0] != key:
        vars(settings)["_rows"] = key, table, Rows(table, settings.model, learn=True)
    rows: Rows = vars(settings)["_rows"][2]
    return rows


def coded_model(settings: TrainerSettings) -> Model:
    """The model, as it will read data once it has met its training set."""
    coded = copy_model(settings.model)
    history(coded).coding = training_rows(settings).coding
    return coded
