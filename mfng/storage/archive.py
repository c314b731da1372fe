"""Plain arrays and a JSON header in one .npz file, written atomically and read without pickle."""

import contextlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from mfng.errors import UserError
from mfng.model import Arrays
from mfng.tables.arrays import refuse_if_beyond_memory

FORMAT_VERSION = 2  # 1 lacks only the columns' frame_type
HEADER = "mfng"


def with_prefix(items: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {prefix + name: value for name, value in items.items()}


def strip_prefix(items: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name[len(prefix) :]: x for name, x in items.items() if name.startswith(prefix)}


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Could not write {path}: {error.strerror or error}. What was saved before is "
            "unharmed. Make room on the disk, or choose another place."
        ) from None


def write_atomically(
    path: Path, write: bytes | Callable[[IO[bytes]], object], keep_as: Path | None = None
) -> None:
    """``path`` is always whole. ``keep_as`` takes the file that it replaces."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                _ = write(stream) if callable(write) else stream.write(write)
                stream.flush()
                os.fsync(stream.fileno())
            if keep_as and path.exists():
                path.replace(keep_as)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _save(stream: IO[bytes], header: dict[str, Any] | None, arrays: Arrays) -> None:
    entries: dict[str, Any] = {name: np.asarray(value) for name, value in arrays.items()}
    for name, value in entries.items():
        if value.dtype.hasobject:
            raise UserError(f"'{name}' cannot be saved: only arrays, numbers and text can.")
    if header is not None:
        entries[HEADER] = np.array(json.dumps({"version": FORMAT_VERSION} | header).encode())
    np.savez(stream, **entries)


def write_archive(
    path: Path, header: dict[str, Any] | None, arrays: Arrays, keep_as: Path | None = None
) -> None:
    write_atomically(path, lambda stream: _save(stream, header, arrays), keep_as)


def archive_bytes(header: dict[str, Any] | None, arrays: Arrays) -> bytes:
    stream = io.BytesIO()
    _save(stream, header, arrays)
    return stream.getvalue()


def read_archive(path: Path | IO[bytes], remedy: str) -> tuple[dict[str, Any] | None, Arrays]:
    try:
        with (
            path.open("rb") if isinstance(path, Path) else path as stream,
            np.lib.npyio.NpzFile(stream) as archive,
        ):
            refuse_if_beyond_memory(archive, path)
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
        header = json.loads(arrays.pop(HEADER).item()) if HEADER in arrays else None
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        raise UserError(
            f"{path} is damaged, or is not an .npz file of plain arrays. {remedy}"
        ) from None
    if header is not None and header["version"] > FORMAT_VERSION:
        raise UserError(f"{path} has format {header['version']}, from a newer mfng. Upgrade mfng.")
    return header, arrays
