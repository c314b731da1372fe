"""Locks on folders, which the operating system lets go of however a process ends."""

import contextlib
import errno
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from mfng.progress import log
from mfng.storage.archive import writing

_UNSUPPORTED = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}


@contextlib.contextmanager
def try_lock(folder: Path) -> Iterator[bool | None]:
    """True while we hold it, False if another does, and None on a file system without locks."""
    lock, state = filelock.FileLock(folder / ".lock", blocking=False), None
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            _probe(folder)
            state = bool(lock.acquire())
        except filelock.Timeout:
            state = False
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            log.warning("%s cannot be locked. See that only one process writes there.", folder)
    try:
        yield state
    finally:
        lock.release()


def _probe(folder: Path) -> None:
    """Without flock, filelock would by its version time out, or leave a file that outlives us."""
    if sys.platform != "win32":
        import fcntl

        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
