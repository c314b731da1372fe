"""Plain weights: uncentered, in 0/1 coding, readable by any tool."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from mfng.coding.columns import Column, model_columns
from mfng.energy.centering import uncentered
from mfng.errors import UserError
from mfng.formats import MODEL_WRITERS
from mfng.graph.function import compute
from mfng.graph.lock import exclusive
from mfng.model import Arrays, DType, Model, history, visible_layers
from mfng.models.boltzmann import BoltzmannMachine, coupling_matrix
from mfng.models.dbm import DBM
from mfng.storage.archive import write_archive
from mfng.storage.describe import describe_model, keep_arguments_current
from mfng.units import Bernoulli, Spin


def _plain_weights(model: Model) -> Arrays | None:
    """For a binary DBM or a binary pairwise model. No other has a form that all tools share."""
    is_dbm = type(model).energy is DBM.energy and len(visible_layers(model)) == 1
    is_dbm = is_dbm and all(type(layer.units) is Bernoulli for layer in model.layers[1:])
    is_pairwise = type(model).energy is BoltzmannMachine.energy and len(model.layers) == 1
    if not (is_dbm or is_pairwise) or model.layers[0].units.value_kind != "binary":
        return None
    twin = uncentered(model)
    arrays = {name: x.get_value() for name, x in twin.params.items()}
    if isinstance(twin, BoltzmannMachine):
        arrays |= compute({"J": coupling_matrix(twin, "J")})
    if isinstance(model.layers[0].units, Spin):  # s = 2x - 1
        if is_pairwise:
            return {"J": 4 * arrays["J"], "bias0": 2 * (arrays["bias0"] - arrays["J"].sum(axis=1))}
        arrays["bias1"] = arrays["bias1"] - arrays["W1"].sum(axis=0)
        arrays |= {"W1": 2 * arrays["W1"], "bias0": 2 * arrays["bias0"]}
    return arrays


@exclusive()
def export(model: Model, path: str | Path) -> None:
    """Write a model as an .npz file that `load` and every command accept.

    A binary DBM or pairwise model becomes plain, uncentered arrays in 0/1 coding.

    Args:
        model: Any model.
        path: The file, which is written whole or not at all. With the suffix .dat, the Potts model
            of an alignment is written in adabmDCA's format.

    Example:
        >>> import mfng, numpy as np
        >>> mfng.export(mfng.DBM([6, 4]), "weights.npz")
        >>> sorted(np.load("weights.npz"))
        ['W1', 'bias0', 'bias1']
    """
    if write := MODEL_WRITERS.get(Path(path).suffix.lower()):
        write(Path(path), model)
        return
    header: dict[str, Any] | None
    arrays = _plain_weights(model)
    if arrays is None:
        keep_arguments_current(model)
        header, arrays = describe_model(model)
    else:
        arrays = {name: x.astype(model.dtype) for name, x in arrays.items()}
        is_plain = all(
            column == Column("binary", [0, 1], position=unit, file_width=len(arrays["bias0"]))
            for unit, column in enumerate(model_columns(model))
        )
        header = None if is_plain else {"columns": history(model).coding}
    write_archive(Path(path), header, arrays)


def from_plain_weights(arrays: Arrays, source: str) -> Model:
    depth = next(index for index in itertools.count(1) if f"W{index}" not in arrays) - 1
    names = [f"W{i}" for i in range(1, depth + 1)] + [f"bias{i}" for i in range(depth + 1)]
    names = names if depth else ["J", "bias0"]
    strays = [n for n in arrays if n not in names and n.rstrip("0123456789") in ("W", "bias", "J")]
    if strays or not all(name in arrays for name in names):
        raise UserError(
            f"{source} holds {', '.join(arrays) or 'nothing'}. A model needs W1...Wk and "
            "bias0...biask, or J and bias0."
        )
    for name in names:
        if arrays[name].dtype.kind not in "biuf" or not np.isfinite(arrays[name]).all():
            raise UserError(f"{source}: {name} holds something other than finite numbers.")
    sizes = [arrays[f"bias{index}"].size for index in range(depth + 1)]
    shapes = {f"W{i}": tuple(sizes[i - 1 : i + 1]) for i in range(1, depth + 1)}
    for name, shape in (shapes or {"J": (sizes[0], sizes[0])}).items():
        if arrays[name].shape != shape:
            raise UserError(
                f"{source}: {name} has shape {arrays[name].shape}, but the biases call for "
                f"{shape}. Its rows belong to the layer below."
            )
    single = all(arrays[name].dtype == np.float32 for name in names)
    dtype: DType = "float32" if single else "float64"
    model = DBM(sizes, dtype) if depth else BoltzmannMachine(sizes[0], dtype=dtype)
    for name, parameter in model.params.items():
        value = arrays[name].reshape(parameter.get_value().shape)
        if name == "J" and not (np.allclose(value, value.T) and np.allclose(value.diagonal(), 0)):
            raise UserError(
                f"{source}: J should be symmetric, with a zero diagonal, for log p* = "
                "x'Jx/2 + bias0'x."
            )
        parameter.set_value(value.astype(model.dtype))
    return model
