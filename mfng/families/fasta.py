"""Samples as FASTA."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mfng.families.alphabets import require_alphabet
from mfng.model import Model
from mfng.storage.archive import write_atomically

SUFFIXES = (".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".a2m")


def to_fasta(codes: np.ndarray, alphabet: str, stem: str = "sample") -> bytes:
    letters = np.frombuffer(alphabet.encode(), np.uint8)[codes.astype(int)]
    return b"".join(
        f">{stem}_{i}\n".encode() + x.tobytes() + b"\n" for i, x in enumerate(letters, 1)
    )


def sample_writer(path: Path, model: Model) -> Callable[[np.ndarray], None]:
    alphabet = require_alphabet(model)
    return lambda codes: write_atomically(path, to_fasta(codes, alphabet))
