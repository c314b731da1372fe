"""Threads take turns. PyTensor's settings are global, and a compiled function has one set of
buffers, which all models of its form share.
"""

import contextlib
import threading
from collections.abc import Iterator

_lock = threading.RLock()


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Around whatever builds or runs a graph. It serves as a decorator too."""
    with _lock:
        yield
