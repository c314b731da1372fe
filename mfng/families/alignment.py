"""An alignment as a dataset: a categorical column for each site."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from mfng.component import Fraction, Natural
from mfng.datasets.sources import as_dataset
from mfng.errors import SettingError, UserError
from mfng.families.alphabets import ALPHABETS, UNKNOWN, detect, to_codes
from mfng.families.reading import read_alignment
from mfng.families.weights import identity_weights
from mfng.progress import log
from mfng.tables.table import Dataset, Table, table_of

MAX_WEIGHED = 500_000  # sequences, as the time grows with their square


@functools.lru_cache(2)
def _read(path: Path, version: Any, kind: str | None) -> tuple[np.ndarray, np.ndarray, str]:
    """A family's two parts read it once, and say once what was dropped."""
    names, letters = read_alignment(path)
    kind = kind or detect(letters)
    codes = to_codes(letters, ALPHABETS[kind])
    wrong = np.argwhere(codes == UNKNOWN)
    if count := len(set(wrong[:, 0])):
        example = f"'{chr(letters[tuple(wrong[0])])}' in '{names[wrong[0, 0]]}'"
        if count == len(codes):
            raise UserError(
                f"{path}: every sequence has letters that are not {kind}, such as {example}."
            )
        log.warning(
            "%s: %d sequences with other letters than %s are dropped, such as %s.",
            path,
            count,
            kind,
            example,
        )
    return np.array(names, object), codes, kind


@functools.lru_cache(2)
def _weigh(identity: float, path: Path, *reading: Any) -> np.ndarray:
    codes = _read(path, *reading)[1]
    valid = np.flatnonzero((codes != UNKNOWN).all(axis=1))
    distinct = valid[np.sort(np.unique(codes[valid], return_index=True, axis=0)[1])]
    if len(distinct) > MAX_WEIGHED and identity < 1:
        raise UserError(f"{path} is over the limit of {MAX_WEIGHED:,} sequences. Give it weights.")
    if repeats := len(valid) - len(distinct):
        log.warning(
            "%s: %s repeated sequences are dropped, by a weight of 0.", path, f"{repeats:,}"
        )
    weights = np.zeros(len(codes))
    weights[distinct] = identity_weights(codes[distinct], identity) if identity < 1 else 1
    return weights


@dataclass(eq=False)
class Alignment(Dataset):
    """Aligned protein, RNA or DNA sequences, weighted by their identity.

    Insertions are left out, and so are sequences with ambiguous letters. Repeats weigh nothing.

    Args:
        path: A FASTA, A2M, A3M or Stockholm file, packed or not.
        alphabet: "protein", "rna" or "dna". By default this is judged.
        identity: A sequence weighs one over the number of those that share at least this much of
            it. 1 gives each distinct one the same weight.
        weights: Your own instead: an array, a file or a dataset, with one for each sequence.
        held_out: The share of the sequences to keep apart.
        part: "train" for the others, or "valid" for those.
        seed: Decides which they are.

    Example:
        >>> import pathlib, mfng
        >>> _ = pathlib.Path("family.fasta").write_text(">a\\nAC-GU\\n>b\\nACaaCGU\\n")
        >>> len(mfng.Alignment("family.fasta"))
        2
    """

    path: Path
    alphabet: Literal["protein", "rna", "dna"] | None = None
    identity: Annotated[Fraction, pydantic.Field(gt=0)] = 0.8
    weights: Any = None
    held_out: Annotated[Fraction, pydantic.Field(lt=1)] = 0.0
    part: Literal["train", "valid"] = "train"
    seed: Natural = 0

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise SettingError("path", f"There is no file {self.path}. Check the path.")

    def _own_weights(self, count: int) -> np.ndarray:
        table = table_of(as_dataset(self.weights))
        weights = table.take(slice(None)).astype(float)
        if (
            weights.shape != (count, 1)
            or table.words
            or not (weights >= 0).all()
            or not 0 < weights.sum() < np.inf
        ):
            raise UserError(
                f"{table.source} should be one column of {count:,} weights of 0 or more, one for "
                f"each sequence in {self.path}."
            )
        return np.asarray(weights[:, 0])

    def __call__(self) -> Table:
        status = self.path.stat()
        reading = self.path, (status.st_ino, status.st_mtime_ns, status.st_size), self.alphabet
        names, codes, kind = _read(*reading)
        weights = (
            _weigh(self.identity, *reading)
            if self.weights is None
            else self._own_weights(len(codes))
        )
        is_used = (codes != UNKNOWN).all(axis=1)
        if self.held_out or self.part == "valid":
            order = np.random.default_rng([self.seed, 5]).permutation(
                np.flatnonzero(is_used & (weights > 0))
            )
            is_held = np.isin(np.arange(len(codes)), order[: round(self.held_out * len(order))])
            is_used &= (weights > 0) & (is_held == (self.part == "valid"))
        letters: Any = {site: list(ALPHABETS[kind]) for site in range(codes.shape[1])}
        return Table(
            np.where(codes == UNKNOWN, 0, codes),
            str(self.path),
            np.flatnonzero(is_used),
            weights=weights,
            row_names=names,
            words=letters,
            categories=letters,
        )
