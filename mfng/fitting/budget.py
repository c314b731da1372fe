"""A time budget that leaves compiling out."""

import time

from mfng.graph.function import compile_seconds

_LEAST_SECONDS = 0.1  # even a budget that is spent must end with a model


class Budget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds, self._began = seconds, time.perf_counter() - compile_seconds()

    def spent(self) -> float:
        return time.perf_counter() - compile_seconds() - self._began

    def share(self, share: float) -> float | None:
        """Of the seconds that are left, if there is a limit."""
        return self.seconds and round(max(share * (self.seconds - self.spent()), _LEAST_SECONDS), 2)
