"""Readers of binary array files."""

import gzip
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import scipy.io
import scipy.sparse
from scipy.io.matlab import MatReadError, matfile_version

from mfng.errors import UserError, suggest
from mfng.tables.table import refuse_if_too_large

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def read_idx(path: Path) -> np.ndarray:
    """The format of MNIST's own files, packed with gzip if the name ends in .gz."""
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
        if content[:2] != b"\0\0":
            raise ValueError("it does not start like one")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4).tolist()
        cells = np.frombuffer(content, _IDX_TYPES[content[2]], math.prod(shape), 4 + 4 * len(shape))
    except (ValueError, LookupError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is not a whole IDX file ({error}). Fetch it again.") from None
    return cells.reshape(shape)


def read_npy(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise UserError(
            f"{path} is not a whole .npy array of numbers ({error}). Save it with numpy.save."
        ) from None


def _choose(arrays: dict[str, Any], key: str | None, path: Path) -> Any:
    numeric = {
        name: x for name, x in arrays.items() if hasattr(x, "dtype") and x.dtype.kind in "biuf"
    }
    if key is not None:
        if key not in numeric:
            raise UserError(f"{path} holds no numeric array '{key}'. {suggest(key, numeric)}")
        return numeric[key]
    tables = [name for name, x in numeric.items() if sum(size > 1 for size in x.shape) > 1]
    if len(tables or numeric) != 1:
        listed = ", ".join(numeric) or "no array of numbers"
        raise UserError(f"{path} holds {listed}. Name the data's array with key (--key).")
    return numeric[next(iter(tables or numeric))]


def refuse_if_beyond_memory(archive: Any, path: object) -> None:
    """From the sizes that an .npz file declares, before any of it is unpacked."""
    size = sum(entry.file_size for entry in archive.zip.infolist())
    if size > psutil.virtual_memory().total:
        raise UserError(
            f"{path} unpacks to {size / 1e9:,.0f} GB, which is more than this machine has."
        )


def read_npz(path: Path, key: str | None, transpose: bool) -> Any:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            refuse_if_beyond_memory(archive, path)
            if {"format", "shape", "data"} <= set(archive.files):
                shape = archive["shape"].tolist()
                refuse_if_too_large(shape[::-1] if transpose else shape, path)
                return scipy.sparse.load_npz(path)
            if "mfng" in archive.files or "bias0" in archive.files:
                raise UserError(f"{path} is a model, not data. Check the order of the arguments.")
            wanted = [key] if key in archive.files else archive.files
            return _choose({name: archive[name] for name in wanted}, key, path)
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
        raise UserError(
            f"{path} is not a whole .npz file of plain arrays. Save it with numpy.savez."
        ) from None


def _read_hdf5(path: Path, key: str | None) -> dict[str, Any]:
    """MATLAB's version 7.3 stores each array transposed, and a sparse one as a group."""
    import h5py

    arrays = {}
    with h5py.File(path) as file:
        for name, node in file.items():
            kind = node.attrs.get("MATLAB_class", b"")
            if key not in (None, name) and key in file:
                continue
            if "MATLAB_sparse" in node.attrs:
                parts = tuple(np.array(node.get(x, ())) for x in ("data", "ir", "jc"))
                shape = int(node.attrs["MATLAB_sparse"]), len(parts[2]) - 1
                arrays[name] = scipy.sparse.csc_array(parts, shape)
            elif isinstance(node, h5py.Dataset) and kind not in (b"char", b"string"):
                arrays[name] = node[...].T
    return arrays


def read_mat(path: Path, key: str | None) -> Any:
    try:
        with path.open("rb") as stream:
            is_hdf5 = matfile_version(stream)[0] == 2
        arrays = _read_hdf5(path, key) if is_hdf5 else scipy.io.loadmat(path, spmatrix=False)
    except (ValueError, OSError, LookupError, TypeError, zlib.error, MatReadError):
        raise UserError(f"{path} is not a whole MATLAB file. Save it again.") from None
    return _choose(arrays, key, path)


def is_idx(path: Path) -> bool:
    """The format has no extension of its own."""
    with path.open("rb") as stream:
        starts_like_one = stream.read(2) == b"\0\0"
    return starts_like_one or bool(re.search(r"ubyte|[-.]idx\d?\b", path.name.lower()))
