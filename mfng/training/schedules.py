"""Schedules scale the learning rate as a run goes on."""

import abc
from dataclasses import dataclass

from mfng.component import Component, Fraction, NonNegative, Positive


class Schedule(Component):
    @abc.abstractmethod
    def __call__(self, progress: float, update: int) -> float:
        """The factor on the rate. ``progress`` reaches 1 at the run's length or its budget."""


@dataclass
class Constant(Schedule):
    def __call__(self, progress: float, update: int) -> float:
        return 1.0


@dataclass
class Linear(Schedule):
    """From 1 to `end`, after rising from 0 over the first `warmup` of the run.

    A `power` above 1 bends the line, so that more of the run is spent at low rates.
    """

    end: NonNegative = 0.0
    warmup: Fraction = 0.0
    power: Positive = 1.0

    def __call__(self, progress: float, update: int) -> float:
        rise = min(1.0, progress / self.warmup) if self.warmup else 1.0
        return rise * (self.end + (1 - self.end) * (1 - progress) ** self.power)


@dataclass
class InverseTime(Schedule):
    """1 until update `start`, then `start` / update, but never below `floor`."""

    start: Positive = 1000.0
    floor: NonNegative = 0.0

    def __call__(self, progress: float, update: int) -> float:
        return max(self.floor, self.start / max(self.start, update))
