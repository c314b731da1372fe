"""Callbacks extend a run from outside its graph."""

import abc
import functools
from functools import cached_property
from pathlib import Path
from typing import Any

from mfng.component import Component
from mfng.model import Model


class Run(abc.ABC):
    """What a `Callback` sees of training. The trainer makes it.

    Attributes:
        trainer: The `Trainer`.
        folder: The run folder, or None.
        update: How many updates have been made.
        train_seconds: The time that they took.

    Example:
        >>> import mfng, numpy as np
        >>> class Impatient(mfng.Callback):
        ...     def report(self, run: mfng.Run, line):
        ...         if run.epoch >= 2:
        ...             run.stop("two epochs will do")
        >>> data = mfng.datasets.Array(np.eye(4))
        >>> mfng.Trainer(data, mfng.DBM([4, 2]), callbacks=[Impatient()]).train()[-1]["epoch"]
        2
    """

    trainer: Any
    folder: Path | None
    update: int
    train_seconds: float

    @property
    @abc.abstractmethod
    def model(self) -> Model:
        """A copy of the model as it stands, averaged if the trainer averages.

        Changing it does not affect training. What it holds after `finish` is the run's result.
        """

    @property
    @abc.abstractmethod
    def epoch(self) -> float:
        """How many passes over the data have been made."""

    @property
    @abc.abstractmethod
    def finished(self) -> bool:
        """Whether this line of metrics is the last."""

    @abc.abstractmethod
    def stop(self, reason: str) -> None:
        """End the run after the current line of metrics, which records the ``reason``."""


class Callback(Component):
    """Override `report`, `finish` or both. Their time does not count as training time.

    Example:
        >>> import mfng, numpy as np
        >>> class Largest(mfng.Callback):
        ...     def report(self, run, line):
        ...         line["largest"] = float(abs(run.model.params["W1"].get_value()).max())
        >>> data = mfng.datasets.Array(np.eye(4))
        >>> lines = mfng.Trainer(data, mfng.DBM([4, 2]), callbacks=[Largest()], updates=2).train()
        >>> lines[-1]["largest"] > 0
        True
    """

    @cached_property
    def state(self) -> dict[str, Any]:
        """Arrays and numbers that are saved in checkpoints. Empty when a run starts."""
        return {}

    def report(self, run: Run, line: dict[str, Any]) -> None:
        """Called before each ``line`` of the ``run``'s metrics is written. It may add to it."""

    def finish(self, run: Run) -> None:
        """Called once when the ``run`` has ended, before its last checkpoint."""


# The callbacks that ship register with these. As methods, they would take names from subclasses.


@functools.singledispatch
def check_callback(callback: Callback, model: Model) -> None:
    """Find mistakes before training starts."""


@functools.singledispatch
def is_due(callback: Callback, update: int) -> bool:
    """Whether the callback needs a line at an update that would have none."""
    return False


@functools.singledispatch
def begin(callback: Callback, run: Run) -> None:
    """Before the first update."""
