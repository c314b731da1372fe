"""The letters of each kind of family, with the gap first."""

import numpy as np

from mfng.coding.columns import model_columns
from mfng.errors import UserError
from mfng.model import Model

ALPHABETS = {"protein": "-ACDEFGHIKLMNPQRSTVWY", "rna": "-ACGU", "dna": "-ACGT"}
UNKNOWN = 255
_NUCLEOTIDE_SHARE = 0.9


def detect(letters: np.ndarray) -> str:
    """The kind of these bytes."""
    counts = np.bincount(letters.ravel(), minlength=256)
    if counts[list(b"-ACGTUN")].sum() - counts[ord("-")] < _NUCLEOTIDE_SHARE * (
        counts.sum() - counts[ord("-")]
    ):
        return "protein"
    return "dna" if counts[ord("T")] > counts[ord("U")] else "rna"


def to_codes(letters: np.ndarray, alphabet: str) -> np.ndarray:
    """Among nucleotides, T and U stand for each other."""
    codes = np.full(256, UNKNOWN, np.uint8)
    if alphabet != ALPHABETS["protein"]:
        codes[list(b"TU")] = len(alphabet) - 1
    codes[list(alphabet.encode())] = range(len(alphabet))
    return np.asarray(codes[letters])


def alphabet_of(model: Model) -> str | None:
    values = {tuple(column.values) for column in model_columns(model)}
    return next((x for x in ALPHABETS.values() if values == {tuple(x)}), None)


def require_alphabet(model: Model) -> str:
    if alphabet := alphabet_of(model):
        return alphabet
    raise UserError("This is not the model of an alignment. Fit one, as in mfng fit family.fasta.")
