"""A time budget that leaves compiling out."""

import time

from mfng.graph.function import compile_seconds

_LEAST_SECONDS = 0.1  # even a budget that is spent must end with a model


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds, self._began = seconds, time.perf_counter() - compile_seconds()

    def spent(self) -> float:
        return time.perf_counter() - compile_seconds() - self._began

    def charge(self, seconds: float) -> None:
        """For work that was done before a resumption."""
        self._began -= seconds

    def share(self, share: float, reserve: float = 0.0) -> float | None:
        """Of the seconds that are left but for a reserve, if there is a limit."""
        left = self.seconds and self.seconds - self.spent() - reserve
        return left if left is None else round(max(share * left, _LEAST_SECONDS), 2)
