"""Schedules scale the learning rate as a run goes on."""

import abc
from dataclasses import dataclass

from mfng.component import Component, Fraction, NonNegative, Positive


class Schedule(Component):
    """The base of the ways to scale the learning rate. Define `__call__`, in plain Python.

    Example:
        >>> import math, mfng, numpy as np
        >>> class Cosine(mfng.Schedule):
        ...     def __call__(self, progress, update):
        ...         return (1 + math.cos(math.pi * progress)) / 2
        >>> data, model = mfng.datasets.Array(np.eye(4)), mfng.DBM([4, 2])
        >>> mfng.Trainer(data, model, schedule=Cosine(), updates=2).train()[0]["learning_rate"]
        0.025
    """

    @abc.abstractmethod
    def __call__(self, progress: float, update: int) -> float:
        """The factor on the rate after ``update`` updates. ``progress`` runs from 0 to 1."""


@dataclass
class Constant(Schedule):
    """Leaves the rate as it is.

    Example:
        >>> import mfng
        >>> mfng.Constant()(progress=0.5, update=100)
        1.0
    """

    def __call__(self, progress: float, update: int) -> float:
        return 1.0


@dataclass
class Linear(Schedule):
    """A factor that falls from 1 over the run.

    Args:
        end: The last factor.
        warmup: The share of the run over which it first rises from 0.
        power: Above 1, this bends the line, so that more of the run is spent at low rates.

    Example:
        >>> import mfng
        >>> mfng.Linear(end=0.5)(progress=0.5, update=100)
        0.75
    """

    end: NonNegative = 0.0
    warmup: Fraction = 0.0
    power: Positive = 1.0

    def __call__(self, progress: float, update: int) -> float:
        rise = min(1.0, progress / self.warmup) if self.warmup else 1.0
        return rise * (self.end + (1 - self.end) * (1 - progress) ** self.power)


@dataclass
class InverseTime(Schedule):
    """A factor of start / update, but at most 1.

    Args:
        start: The update at which it begins to fall.
        floor: It falls no lower.

    Example:
        >>> import mfng
        >>> mfng.InverseTime(start=1000)(progress=0.1, update=4000)
        0.25
    """

    start: Positive = 1000.0
    floor: NonNegative = 0.0

    def __call__(self, progress: float, update: int) -> float:
        return max(self.floor, self.start / max(self.start, update))
