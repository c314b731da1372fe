"""FASTA, A2M, A3M and Stockholm files, as rows of letters over the alignment's own columns."""

import io
import re
import string
import zlib
from lzma import LZMAError
from pathlib import Path

import numpy as np
from xopen import xopen

from mfng.errors import UserError
from mfng.progress import log

SUFFIXES = (
    *(".fasta", ".fa", ".fas", ".faa", ".fna", ".afa", ".mfa", ".a2m", ".a3m"),
    *(".sto", ".stk", ".sth", ".stockholm"),
)
MAX_CHARACTERS = 10**9
_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")
_SHAPE = str.maketrans(
    dict.fromkeys(string.ascii_lowercase, ".") | dict.fromkeys(string.ascii_uppercase, "-")
)
_ANNOTATIONS = ("ss_pred", "ss_conf", "ss_dssp", "sa_dssp")  # HH-suite writes them as sequences


def read_text(path: Path) -> str:
    try:
        with xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as stream:
            text: str = stream.read(MAX_CHARACTERS + 1)
    except (EOFError, LZMAError, zlib.error, OSError) as error:
        raise UserError(f"{path} cannot be read: {error}. Check the file.") from None
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} is over the limit of {MAX_CHARACTERS:,} characters.")
    text = text.replace("\n\0", "\n")  # MMseqs2 ends each alignment so
    if "\0" in text:
        raise UserError(f"{path} is not plain text. Save it as UTF-8.")
    return text


def _stockholm(text: str, path: Path) -> tuple[list[str], list[str]]:
    """Match columns are those of the RF line, or else all that hold a capital."""
    from Bio import AlignIO

    try:
        alignment = AlignIO.read(io.StringIO(text), "stockholm")
    except (ValueError, AssertionError, KeyError) as error:
        raise UserError(f"{path} is not one Stockholm alignment: {error}.") from None
    letters = _as_bytes([str(record.seq) for record in alignment])
    reference = alignment.column_annotations.get("reference_annotation")
    kept = np.array([x not in ".-_~" for x in reference or ""], bool)
    if not reference:
        kept = ((letters >= ord("A")) & (letters <= ord("Z"))).any(axis=0)
    rows = letters[:, kept] if kept.any() else letters
    if left_out := letters.shape[1] - rows.shape[1]:
        log.warning("%s: %s columns of insertions are left out.", path, f"{left_out:,}")
    return [record.id for record in alignment], [x.tobytes().decode().upper() for x in rows]


def _fasta(text: str, path: Path) -> tuple[list[str], list[str]]:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    text = re.sub(r"(?m)^[ \t]*(?:[#;].*|(?=>))", "", text)
    records = [
        ((title.split() or [str(number)])[0], "".join(letters.split()).removesuffix("*"))
        for number, (title, letters) in enumerate(SimpleFastaParser(io.StringIO(text)), 1)
    ]
    records = [record for record in records if record[0] not in _ANNOTATIONS]
    if not records:
        raise UserError(f"{path} holds no sequences. In FASTA, each starts with a line '>name'.")
    names, whole = map(list, zip(*records, strict=True))
    matches = [x.translate(_INSERTIONS) for x in whole]
    # Small letters and dots are insertions, unless only counting them lines the sequences up.
    # A2M has its dots in columns of insertions. Elsewhere, they are gaps.
    has_capitals, has_dots = any(x.strip("-") for x in matches), any("." in x for x in whole)
    shapes = {x.translate(_SHAPE) for x in whole} if has_dots else set(map(len, matches))
    if not has_capitals or len(shapes) > len(set(map(len, whole))) == 1:
        return names, [x.upper() for x in whole]
    if matches != whole:
        log.warning("%s: insertions, which are small letters and dots, are left out.", path)
    return names, matches


def _as_bytes(sequences: list[str]) -> np.ndarray:
    joined = "".join(sequences).replace(".", "-").encode("ascii", "replace")
    return np.frombuffer(joined, np.uint8).reshape(len(sequences), -1)


def read_alignment(path: Path) -> tuple[list[str], np.ndarray]:
    """The names, and the capitals and gaps as bytes."""
    text = read_text(path).lstrip()
    names, sequences = (_stockholm if text.startswith("# STOCKHOLM") else _fasta)(text, path)
    for number, (name, sequence) in enumerate(zip(names, sequences, strict=True), 1):
        if len(sequence) != len(sequences[0]) or not sequence:
            raise UserError(
                f"{path} is not aligned: sequence {number}, '{name}', has {len(sequence):,} sites, "
                f"and the first has {len(sequences[0]):,}. Align it, as with hmmalign or MAFFT."
            )
    return names, _as_bytes(sequences)
