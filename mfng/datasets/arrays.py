"""Readers of binary array files."""

import gzip
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from mfng.errors import UserError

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
