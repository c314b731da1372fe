"""Potts models in adabmDCA's text format: lines "J i j A B value" and "h i A value"."""

import itertools
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from mfng.coding.columns import Column
from mfng.energy.pairwise import Pairwise
from mfng.errors import UserError
from mfng.families.alphabets import ALPHABETS, require_alphabet
from mfng.graph.lock import exclusive
from mfng.model import Model, history
from mfng.models.boltzmann import BoltzmannMachine
from mfng.storage.archive import write_atomically
from mfng.units import Categorical

MAX_SITES = 2000
_FORM = "Each line should be 'J i j A B value' or 'h i A value', with sites from 0."


@exclusive()
def write_parameters(path: Path, model: Model) -> None:
    alphabet, (matrix, fields) = require_alphabet(model), Pairwise(model)()
    count, sites = len(alphabet), len(fields) // len(alphabet)
    pairs = [f"{a} {b}" for a, b in itertools.product(alphabet, repeat=2)]
    blocks = matrix.reshape(sites, count, sites, count)

    def write(stream: IO[bytes]) -> None:
        for i, j in itertools.combinations(range(sites), 2):
            lines = "".join(f"J {i} {j} {pair} %.8g\n" for pair in pairs)
            stream.write((lines % tuple(blocks[i, :, j].ravel().tolist())).encode())
        places = itertools.product(range(sites), alphabet)
        for (site, letter), field in zip(places, fields, strict=True):
            stream.write(f"h {site} {letter} {field:.8g}\n".encode())

    write_atomically(path, write)


def _lines(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The couplings and the fields, with their sites and values as numbers."""
    kinds = dict.fromkeys("kija", "category") | {"b": "category", "value": float}
    try:
        lines = pd.read_csv(
            path, sep=r"\s+", header=None, names=list(kinds), dtype=kinds, comment="#",
            keep_default_na=False, na_values=[""], index_col=False, encoding="utf-8-sig",
        )  # fmt: skip
        pairs, singles = (lines[lines.k == kind] for kind in "Jh")
        fields = singles[["i", "j", "a"]].set_axis(["i", "a", "value"], axis=1)
        pairs, fields = pairs.astype({"i": object, "j": object}), fields.astype(object)
        pairs = pairs.astype({"i": np.int32, "j": np.int32})
        fields = fields.astype({"i": np.int32, "value": float})
    except (ValueError, TypeError, OverflowError, EOFError) as error:
        raise UserError(f"{path} holds no Potts model ({str(error).strip()}). {_FORM}") from None
    is_finite = np.isfinite(pairs.value).all() and np.isfinite(fields.value).all()
    if len(pairs) + len(fields) < len(lines) or not len(fields) or not is_finite:
        raise UserError(
            f"{path} has other lines, values that are not finite, or no fields. {_FORM}"
        )
    return pairs, fields


def read_parameters(path: Path) -> Model:
    """Couplings that are left out are zero. Those with i > j stand for their mirror images."""
    pairs, fields = _lines(path)
    letters, sites = {*fields.a, *pairs.a.unique(), *pairs.b.unique()}, int(fields.i.max()) + 1
    alphabet = min((x for x in ALPHABETS.values() if letters <= set(x)), key=len, default=None)
    if alphabet is None:
        raise UserError(f"{path}: its letters are not those of proteins, RNA or DNA. {_FORM}")
    ends = np.hstack([fields.i, pairs.i, pairs.j])
    if ends.min() < 0 or ends.max() >= min(sites, MAX_SITES) or fields.i.nunique() < sites:
        raise UserError(
            f"{path} needs fields for every site, from 0 and below {MAX_SITES:,}. Is it whole?"
        )

    def columns(places: pd.Series, names: pd.Series) -> np.ndarray:
        numbers = names.map({x: i for i, x in enumerate(alphabet)}).to_numpy(np.int32)
        return np.asarray(places.to_numpy() * len(alphabet) + numbers)

    model = BoltzmannMachine(sites, units=Categorical(len(alphabet)))
    matrix, bias = (x.get_value() for x in model.params.values())
    first, second = columns(pairs.i, pairs.a), columns(pairs.j, pairs.b)
    matrix[np.minimum(first, second), np.maximum(first, second)] = pairs.value * (
        pairs.i != pairs.j
    )
    bias[columns(fields.i, fields.a)] = fields.value
    model.params["J"].set_value(matrix + matrix.T)
    model.params["bias0"].set_value(bias)
    history(model).coding = [
        asdict(Column("categorical", list(alphabet), position=site, file_width=sites))
        for site in range(sites)
    ]
    history(model).is_loaded = True
    return model
