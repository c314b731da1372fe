"""The authors' pylearn2 configuration, translated to mfng's own objects. Nothing trains here."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mfng.callbacks.likelihood import Likelihood
from mfng.callbacks.outputs import Snapshots
from mfng.component import Component, Count, Fraction, Natural, NonNegative, Real
from mfng.config.names import Translated
from mfng.config.saved import load
from mfng.datasets import mnist
from mfng.errors import SettingError, suggest
from mfng.models import dbm
from mfng.natural.solvers.cg import CG
from mfng.natural.solvers.minres import MinRes
from mfng.progress import log
from mfng.tables.table import Dataset
from mfng.training import directions, phases, schedules
from mfng.training.callback import Callback
from mfng.training.trainer import Trainer

_OLD_NAMES = {
    "rate_multipliers": "lr_mults",
    "negative_phase": "batch_size",
    "momentum": "momentum_lambda",
}


def _section(key: str, kind: type, settings: dict[str, Any]) -> Any:
    """Check a plain dictionary of settings, so that a mistake points into it."""
    try:
        return kind(**settings)
    except SettingError as error:
        raise SettingError(
            f"{key}.{error.key}", str(error).replace(kind.__name__, f"'{key}'", 1)
        ) from None


@dataclass
class _Flags(Component):
    enable_natural: bool = False
    enable_natural_diag: bool = False
    enable_centering: bool = False
    enable_warm_start: bool = False
    mlbiases: bool = False
    precondition: Literal["None", "jacobi", None] = None
    minres: bool = False
    minresQLP: bool = False
    lincg: bool = False


@dataclass
class _SolverSettings(Component):
    rtol: NonNegative = 1e-5
    damp: NonNegative = 0.1
    maxiter: Count = 100


@dataclass
class _Rate(Component):
    type: Literal["linear", "anneal"]
    start: NonNegative
    end: NonNegative | None = None
    init: NonNegative | None = None
    floor: NonNegative = 0.0
    slope: NonNegative = 1.0

    def __post_init__(self) -> None:
        needed = "end" if self.type == "linear" else "init"
        if getattr(self, needed) is None:
            raise SettingError("type", f"An lr_spec of type {self.type} needs '{needed}'. Add it.")

    def translate(self) -> tuple[float, schedules.Schedule]:
        if self.type == "linear" and self.end is not None:
            if self.start == 0:
                return self.end, schedules.Linear(end=1, warmup=1)
            return self.start, schedules.Linear(end=self.end / self.start)
        if not (self.init and self.start):
            return self.floor, schedules.Constant()
        if not self.slope:
            return max(self.init, self.floor), schedules.Constant()
        return self.init, schedules.InverseTime(self.start / self.slope, self.floor / self.init)


@dataclass
class MNIST(Translated):
    which_set: Literal["train", "test"]
    binarize: Literal["threshold", "sample", True, False, None] = False
    start: Natural | None = None
    stop: Natural | None = None
    shuffle: bool = False
    one_hot: bool | None = False
    center: Literal[False] = False

    def translate(self) -> Dataset:
        root = os.environ.get("PYLEARN2_DATA_PATH")
        binarize: Any = "threshold" if self.binarize is True else self.binarize or None
        path = Path(root, "mnist") if root else None
        return mnist.MNIST(self.which_set, self.start or 0, self.stop, binarize, path)


@dataclass
class pylearn2_ais_callback(Translated):
    trainset: Dataset | None = None
    testset: Dataset | None = None
    ais_interval: Count = 1000

    def translate(self) -> Callback:
        return Likelihood(self.testset, every_epochs=None, every_updates=self.ais_interval)


@dataclass
class DefaultTrainingAlgorithm(Component):
    batch_size: Count | None = None
    batches_per_iter: Count = 1000
    monitoring_batches: Any = None
    monitoring_batch_size: Any = None
    monitoring_dataset: Any = None


@dataclass
class DBM(Component):
    n_u: Sequence[Count]
    lr_spec: dict[str, Any] = field(
        default_factory=lambda: {"type": "linear", "start": 1e-3, "end": 1e-3}
    )
    seed: Natural = 0
    batch_size: Count | None = None
    max_updates: Count | None = None
    iscales: dict[str, Real] = field(default_factory=dict)
    pos_mf_steps: Natural = 0
    pos_sample_steps: Natural = 1
    neg_sample_steps: Count = 1
    lr_mults: dict[str, NonNegative] = field(default_factory=dict)
    l1: dict[str, NonNegative] = field(default_factory=dict)
    l2: dict[str, NonNegative] = field(default_factory=dict)
    clip_min: dict[str, Real] = field(default_factory=dict)
    clip_max: dict[str, Real] = field(default_factory=dict)
    momentum_lambda: Fraction = 0.0
    flags: dict[str, Any] = field(default_factory=dict)
    cg_params: dict[str, Any] = field(default_factory=dict)
    my_save_path: str | None = None
    save_at: Sequence[Natural] | None = None
    save_every: Natural | None = None
    load_from: Path | None = None
    lr_timestamp: Any = None
    computational_bs: Natural = 0

    def __post_init__(self) -> None:
        self.options: _Flags = _section("flags", _Flags, self.flags)
        self.solver: _SolverSettings = _section("cg_params", _SolverSettings, self.cg_params)
        self.rate: _Rate = _section("lr_spec", _Rate, self.lr_spec)
        if not self.pos_mf_steps and not self.pos_sample_steps:
            raise SettingError("pos_sample_steps", "Set pos_mf_steps or pos_sample_steps above 0.")
        if len(self.n_u) < 2:
            raise SettingError("n_u", "'n_u' needs a hidden layer too, as in [784, 400].")
        if any(name.startswith("W") and scale < 0 for name, scale in self.iscales.items()):
            raise SettingError(
                "iscales", "The weights' 'iscales' are deviations. Make them 0 or more."
            )
        depths = range(1, len(self.n_u))
        self.model = dbm.DBM(
            self.n_u,
            weight_scale=[self.iscales.get(f"W{depth}", 0.1) for depth in depths],
            hidden_bias=[self.iscales.get(f"bias{depth}", 0.0) for depth in depths],
            visible_bias=None if self.options.mlbiases else self.iscales.get("bias0", 0.0),
        )
        for name in self.iscales.keys() - self.model.params.keys():
            raise SettingError(
                f"iscales.{name}",
                f"There is no parameter '{name}'. {suggest(name, self.model.params)}",
            )

    def direction(self) -> directions.Direction:
        flags, settings = self.options, self.solver
        if flags.enable_natural:
            kind = MinRes if flags.minres or flags.minresQLP else CG
            solver = kind(settings.rtol, settings.maxiter, flags.precondition == "jacobi")
            return directions.NaturalGradient(settings.damp, solver, flags.enable_warm_start)
        if flags.enable_natural_diag:
            return directions.DiagonalNaturalGradient(settings.damp)
        return directions.SML()

    def substitutions(self) -> list[str]:
        flags = self.options
        notes = {
            "MinRes for MinRes-QLP": flags.enable_natural and flags.minresQLP and not flags.minres,
            "hidden layers updated in turn, not at once": len(self.n_u) > 2,
            "centering that works without mlbiases": flags.enable_centering and not flags.mlbiases,
            ".npz files in the run folder for pickles": self.save_at or self.save_every,
            "whole batches for computational_bs": self.computational_bs,
        }
        return [note for note, applies in notes.items() if applies]


class Train(Translated):
    """Further settings go to `mfng.Trainer`, so that --set and -t work as they do there."""

    def __init__(
        self,
        dataset: Dataset,
        model: DBM,
        algorithm: DefaultTrainingAlgorithm | None = None,
        callbacks: Sequence[Callback] | None = None,
        extensions: Sequence[Callback] | None = None,
        save_path: str | None = None,
        save_freq: Natural = 0,
        **settings: Any,
    ) -> None:
        known = [*inspect.signature(Train).parameters, *inspect.signature(Trainer).parameters]
        for key in settings.keys() - set(known):
            raise SettingError(key, f"Train has no setting '{key}'. {suggest(key, known)}")
        self.dataset, self.old, self.settings = dataset, model, settings
        self.algorithm = algorithm or DefaultTrainingAlgorithm()
        self.callbacks = [*(callbacks or ()), *(extensions or ())]
        self.notes = model.substitutions()
        if self.algorithm.monitoring_dataset is not None:
            self.notes.append("metrics.jsonl for the monitor")
        if save_path:
            self.notes.append("the run folder's checkpoint for save_path")

    def translate(self) -> Trainer:
        old = self.old
        sizes = {old.batch_size, self.algorithm.batch_size} - {None}
        if len(sizes) != 1:
            raise SettingError(
                "model.batch_size", "Give the model and the algorithm one batch_size."
            )
        if old.save_at or old.save_every:
            name = Path(old.my_save_path or "model").name
            self.callbacks.append(Snapshots(name, old.save_at or (), old.save_every or None))
        batch_size, (rate, schedule) = sizes.pop() or 1, old.rate.translate()
        settings: dict[str, Any] = {
            "positive_phase": phases.MeanField(old.pos_mf_steps)
            if old.pos_mf_steps
            else phases.Gibbs(old.pos_sample_steps),
            "negative_phase": phases.PersistentChains(batch_size, old.neg_sample_steps),
            "direction": old.direction(),
            "learning_rate": rate,
            "schedule": schedule,
            "rate_multipliers": old.lr_mults,
            "momentum": old.momentum_lambda,
            "decoupled_penalties": True,
            "centering": "fixed" if old.options.enable_centering else "off",
            "batch_size": batch_size,
            "updates": old.max_updates,
            "start_from": old.load_from and load(old.load_from),
            "callbacks": self.callbacks,
            "log_every": self.algorithm.batches_per_iter,
        }
        settings |= {key: getattr(old, key) for key in ("seed", "l1", "l2", "clip_min", "clip_max")}
        try:
            trainer = Trainer(self.dataset, old.model, **settings | self.settings)
        except SettingError as error:
            if error.key in self.settings or error.key not in settings:
                raise
            key = _OLD_NAMES.get(error.key, error.key)
            raise SettingError(f"model.{key}", str(error).replace(error.key, key)) from None
        log.info("Translated from pylearn2, with: %s.", "; ".join(self.notes) or "no substitutions")
        return trainer


TRANSLATIONS = {
    kind.__name__: kind
    for kind in (Train, MNIST, DBM, DefaultTrainingAlgorithm, pylearn2_ais_callback)
} | {"MFNG": DBM}
