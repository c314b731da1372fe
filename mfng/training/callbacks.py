"""Callbacks extend a run from outside its graph."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from mfng.component import Component
from mfng.model import Model

if TYPE_CHECKING:
    from mfng.training.run import Run


class Callback(Component):
    """Override `report`, `finish` or both. Their time does not count as training time."""

    @cached_property
    def state(self) -> dict[str, Any]:
        """Arrays and numbers that are saved in checkpoints. Empty when a run starts."""
        return {}

    def report(self, run: "Run", line: dict[str, Any]) -> None:
        """Called before each line of metrics is written. Add to ``line`` to log more."""

    def finish(self, run: "Run") -> None:
        """Called once when the run has ended, before its last checkpoint."""

    def _check(self, model: Model) -> None:
        """Find mistakes before training starts."""

    def _due(self, update: int) -> bool:
        """Whether this callback needs a line at an update that would have none."""
        return False
