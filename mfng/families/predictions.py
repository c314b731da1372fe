"""mfng.contacts and mfng.mutations."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mfng.coding.couplings import block_norms
from mfng.coding.rows import encode
from mfng.component import checked
from mfng.energy.pairwise import Pairwise
from mfng.errors import UserError
from mfng.evaluation.likelihood import CHUNK_ROWS, Evaluator, Settings
from mfng.families.alphabets import UNKNOWN, require_alphabet, to_codes
from mfng.families.reading import read_alignment
from mfng.graph.lock import exclusive
from mfng.model import Model, visible_layers
from mfng.progress import log
from mfng.storage.outputs import PICTURE_SUFFIXES, check_output
from mfng.storage.tables import write_text

_SUFFIXES = (".csv", ".tsv", ".txt", *PICTURE_SUFFIXES)


def _answer(frame: pd.DataFrame, out: Path | None, picture: str) -> Any:
    if out is None:
        return frame
    if out.suffix.lower() not in PICTURE_SUFFIXES:
        return write_text(out, [list(frame), *frame.round(6).itertuples(index=False)])
    from mfng.families import pictures  # matplotlib takes a second to import
    from mfng.plots.style import save

    return save(getattr(pictures, picture)(frame), out)


@exclusive()
def _contact_scores(model: Model) -> np.ndarray:
    count, (matrix, fields) = len(require_alphabet(model)), Pairwise(model)()
    is_letter = 1.0 * (np.arange(len(fields)) % count > 0)
    norms = block_norms(
        matrix, is_letter / (count - 1), np.full(len(fields) // count, count), is_letter
    )
    totals = norms.sum(axis=0)
    return np.asarray(norms - np.outer(totals, totals) / (totals.sum() or 1))


@checked
def contacts(model: Model, *, out: Path | None = None) -> Any:
    """Pairs of sites, those most likely to touch first: a DataFrame of `i` < `j` and `score`.

    Sites count from 1. The score is the Frobenius norm of the pair's couplings, without gaps and in
    the zero-sum gauge, less the average product (Dunn et al. 2008; Ekeberg et al. 2013).

    Args:
        model: A Potts model of an alignment.
        out: Write a table or a contact map, by this file's extension, and return nothing.

    Example:
        >>> import pathlib, mfng
        >>> fields = "".join(f"h {site} U 0\\n" for site in range(4))
        >>> _ = pathlib.Path("potts.dat").write_text("J 0 2 G C 1.5\\n" + fields)
        >>> mfng.contacts(mfng.load("potts.dat"))[["i", "j"]].to_numpy()[0].tolist()
        [1, 3]
    """
    if out:
        check_output(out, _SUFFIXES, model)
    scores = _contact_scores(model)
    first, second = np.triu_indices(len(scores), 1)
    frame = pd.DataFrame({"i": first + 1, "j": second + 1, "score": scores[first, second]})
    return _answer(
        frame.sort_values("score", ascending=False, kind="stable", ignore_index=True),
        out,
        "contact_map",
    )


def _wild_type(path: Path, alphabet: str, sites: int) -> np.ndarray:
    names, letters = read_alignment(path)
    codes = to_codes(letters[0], alphabet)
    if len(codes) != sites:
        raise UserError(
            f"{path}: '{names[0]}' has {len(codes):,} sites, and the model has {sites:,}. Align it "
            "to the family."
        )
    for site in np.flatnonzero(codes == UNKNOWN)[:1]:
        raise UserError(
            f"{path}: site {site + 1} holds '{chr(letters[0, site])}', which is none of {alphabet}."
        )
    if names[1:]:
        log.warning("%s has several sequences. The wild type is the first, '%s'.", path, names[0])
    return codes


@exclusive()
def _log_weights(model: Model, codes: np.ndarray) -> np.ndarray:
    weigh = Evaluator(model, Settings()).enumeration(True, False)
    if weigh.count > 1:
        raise UserError("Mutations are scored by a Potts model or an RBM, and not by a deep model.")
    parts = np.array_split(codes.astype(float), len(codes) // CHUNK_ROWS + 1)
    return np.hstack([weigh(encode(visible_layers(model), part)) for part in parts])


@checked
def mutations(model: Model, wild_type: Path, *, out: Path | None = None) -> Any:
    """How each single substitution changes log p: a DataFrame of `mutant` and `delta_log_p`.

    A mutant reads as A12G, with the alignment's sites counted from 1. Gaps are neither replaced nor
    put in.

    Args:
        model: A Potts model or an RBM of an alignment.
        wild_type: A file whose first sequence is aligned to the family.
        out: Write a table or a heat map, by this file's extension, and return nothing.

    Example:
        >>> import pathlib, mfng
        >>> _ = pathlib.Path("potts.dat").write_text("J 0 1 G U 1.5\\nh 0 A 0\\nh 1 A 0\\n")
        >>> _ = pathlib.Path("wild.fasta").write_text(">wild\\nGU\\n")
        >>> mfng.mutations(mfng.load("potts.dat"), "wild.fasta").loc[0].tolist()
        ['G1A', np.float64(-1.5)]
    """
    if out:
        check_output(out, _SUFFIXES, model, wild_type)
    alphabet = require_alphabet(model)
    wild = _wild_type(wild_type, alphabet, sum(x.size for x in visible_layers(model)))
    options = np.arange(len(alphabet))
    sites, letters = np.nonzero((wild[:, None] > 0) & (options > 0) & (options != wild[:, None]))
    codes = np.tile(wild, (len(sites) + 1, 1))
    codes[np.arange(len(sites)), sites] = letters
    *changed, own = _log_weights(model, codes)
    names = [
        f"{alphabet[wild[i]]}{i + 1}{alphabet[x]}" for i, x in zip(sites, letters, strict=True)
    ]
    frame = pd.DataFrame({"mutant": names, "delta_log_p": np.subtract(changed, own)})
    return _answer(frame, out, "mutation_map")
