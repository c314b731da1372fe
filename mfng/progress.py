"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import contextlib
import contextvars
import logging
import time
from collections.abc import Iterator
from typing import Self

from tqdm.auto import tqdm

log = logging.getLogger("mfng")
results = logging.getLogger("mfng.results")  # which the command line prints to standard output

_SECONDS_BETWEEN_LINES = 20


_is_quiet = contextvars.ContextVar("is_quiet", default=False)  # so other threads still speak
log.addFilter(lambda record: not _is_quiet.get())


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For trial runs, whose progress and warnings would only confuse."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


class Progress:
    """Silent unless the logger "mfng" shows INFO, as it does on the command line."""

    def __init__(self) -> None:
        self._bar = tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining} {desc}",
            disable=None if log.isEnabledFor(logging.INFO) and not _is_quiet.get() else True,
            leave=False,
        )
        self._began = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def announce(self, text: str) -> None:
        if self._bar.disable:
            log.info(text)
        else:
            self._bar.set_description_str(text)

    def show(self, fraction: float, text: str) -> None:
        if not self._bar.disable:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(min(fraction, 1.0) - self._bar.n)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            left = (self._last_line - self._began) * max(1 / max(fraction, 1e-3) - 1, 0)
            log.info("%3.0f%% %s, %s left", 100 * fraction, text, tqdm.format_interval(left))
