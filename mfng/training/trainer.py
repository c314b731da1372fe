"""The one trainer. Algorithms differ in its phases and its direction."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil
import pydantic

from mfng.centering import find_biases
from mfng.checks import check_model
from mfng.component import Component, Count, Fraction, Natural, NonNegative, Positive, Real
from mfng.datasets.rows import Rows
from mfng.datasets.table import Dataset
from mfng.errors import SettingError, UserError, suggest
from mfng.graph.backend import Backend
from mfng.model import Model
from mfng.training.callbacks import Callback
from mfng.training.directions import Direction, KroneckerNaturalGradient
from mfng.training.phases import MeanField, NegativePhase, PersistentChains, PositivePhase
from mfng.training.schedules import Linear, Schedule
from mfng.training.session import train_phases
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
class Trainer(Component):
    """Fits `model` to `dataset`. docs/training.md explains each setting."""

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
        self._check_memory()
        self._check_data()

    def _check_data(self) -> None:
        if not self.dataset._is_ready:
            width, units = self.dataset._width, sum(layer.size for layer in self.model._visible)
            if width != units:
                raise SettingError(
                    "dataset",
                    f"The dataset has {width} columns, but the model has {units} visible units.",
                )
            return
        try:
            self._read_rows()
        except UserError as error:
            raise SettingError("dataset", str(error)) from None
        for callback in self.callbacks:
            try:
                callback._check(self._coded_model())
            except UserError as error:
                raise SettingError("callbacks", str(error)) from None

    def _coded_model(self) -> Model:
        """The model, as it will read data once it has met its training set."""
        coded = copy.copy(self.model)
        coded._columns = [asdict(column) for column in self._read_rows().columns]
        return coded

    def _check_memory(self) -> None:
        chains = self.negative_phase._rows(self.batch_size)
        needed = 4 * 6 * chains * sum(layer.width for layer in self.model.layers)
        needed += self.direction._extra_bytes(chains)
        if needed > psutil.virtual_memory().total:
            raise SettingError(
                "negative_phase",
                f"{chains:,} chains need about {needed / 1e9:,.0f} GB, which is more than this "
                "machine has. Use fewer chains.",
            )

    def _inherited_columns(self) -> list[dict[str, Any]] | None:
        """A model that starts from another reads its data as that one did."""
        if self.start_from is None:
            return self.model._columns
        return (
            self.start_from if isinstance(self.start_from, Model) else self.start_from[0]
        )._columns

    def _read_rows(self) -> Rows:
        """Checking every cell takes a while, so the result is kept while it still applies."""
        key = (self.dataset, self.model, self.model._columns)
        if getattr(self, "_rows_key", None) != key:
            self._rows, self._rows_key = Rows(self.dataset._table, self.model, learn=True), key
        return self._rows

    def train(self, out: str | Path | None = None, resume: bool = False) -> list[dict[str, Any]]:
        """Train the model in place and return the lines of metrics. ``out`` is the run folder."""
        return train_phases([self], None if out is None else Path(out), resume)
