"""Running one job in a process of its own, with its own threads and its own compile cache."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytensor

from mfng.storage.locks import try_lock

Files = dict[str, bytes]
FILES_VARIABLE = "MFNG_JOB_FOLDER"
PARENT_VARIABLE = "MFNG_JOB_PARENT"  # a job saves and ends when this process does
LOG = "log.txt"
worker_environment = threading.local()  # variables for the jobs that one local worker starts
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")


@contextlib.contextmanager
def _own_cache() -> Iterator[Path]:
    """The first cache folder that no running job holds. Later jobs find it warm."""
    for number in itertools.count():
        folder = Path(pytensor.config.base_compiledir, "mfng_workers", str(number))
        with try_lock(folder) as is_ours:
            if is_ours:
                yield folder
                return
        if is_ours is None:  # without locks, only a fresh folder is safe
            with tempfile.TemporaryDirectory(prefix="mfng-") as fresh:
                yield Path(fresh)
                return


def share_gpu() -> None:
    """By default the first process to use JAX claims most of the card's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def job_environment(folder: Path, cache: Path, threads: int) -> dict[str, str]:
    flags = [
        flag
        for flag in os.environ.get("PYTENSOR_FLAGS", "").split(",")
        if flag and "compiledir=" not in flag
    ]
    return {
        **os.environ,
        **{f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES},
        "PYTENSOR_FLAGS": ",".join([*flags, f'base_compiledir="{cache}"']),
        FILES_VARIABLE: str(folder.absolute()),
        PARENT_VARIABLE: str(os.getpid()),
        **vars(worker_environment),
    }


def run_in_folder(folder: Path, arguments: Sequence[str], threads: int) -> int:
    """The job's exit status. Its output goes to the log in the folder."""
    command = [sys.executable, "-m", "mfng.cluster.job", str(folder), *arguments]
    with _own_cache() as cache, (folder / LOG).open("ab") as output:
        environment = job_environment(folder, cache, threads)
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        ) as job:
            return job.wait()


def read_files(path: Path, name: str = "") -> Files:
    """A file, or a folder's files but for the hidden ones, by relative name."""
    if path.is_file():
        return {name: path.read_bytes()}
    files = (file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    return {f"{name}/{file.name}".lstrip("/"): file.read_bytes() for file in files}


def run_on_files(arguments: Sequence[str], threads: int, *bundles: Files) -> tuple[int, Files]:
    """Run a job on a copy of some files, and return those that it made or changed."""
    files = {name: content for bundle in bundles for name, content in bundle.items()}
    with tempfile.TemporaryDirectory(prefix="mfng-") as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        status = run_in_folder(Path(folder), arguments, threads)
        return status, {n: x for n, x in read_files(Path(folder)).items() if files.get(n) != x}


def last_words(log: bytes, status: int) -> str:
    lines = log.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines and status > 0 else f"The job ended with status {status}."
