"""Loading saved models: run folders, our exports, and plain weights from any tool."""

from pathlib import Path
from typing import Any

import numpy as np

from mfng.config.build import Builder
from mfng.config.names import refusing_code
from mfng.config.parse import parse
from mfng.errors import UserError
from mfng.formats import MODEL_READERS, handler
from mfng.model import Arrays, Model, arrays_of, at_most, history, set_arrays
from mfng.progress import log
from mfng.storage.archive import read_archive, strip_prefix
from mfng.storage.export import from_plain_weights
from mfng.storage.run_folder import RunFolder
from mfng.tables.arrays import read_npy


def load(path: str | Path, trust: bool = False, no_code: bool = False) -> Model:
    """The model in a run folder or an exported file.

    Args:
        path: Also an .npz file of plain weights, from any tool, or a Potts model in adabmDCA's .dat
            format. Pickles are never loaded.
        trust: Let the model's YAML call any Python code, not only subclasses of mfng's classes.
        no_code: Refuse a model that needs a module from beside it, which would otherwise be
            imported, and so run. The environment variable MFNG_NO_CODE=1 does the same.

    Example:
        >>> import mfng, numpy as np
        >>> np.savez("rbm.npz", W1=np.ones((3, 2)), bias0=np.zeros(3), bias1=np.zeros(2))
        >>> [layer.size for layer in mfng.load("rbm.npz").layers]
        [3, 2]
    """
    path = Path(path)
    header: dict[str, Any] | None
    if path.is_file() and (read := handler(MODEL_READERS, path)):
        foreign: Model = read(path)
        history(foreign).source = path.absolute()
        return foreign
    if path.is_dir():
        header, arrays = RunFolder(path).read_checkpoint()
        if not header["finished"]:
            update = header["position"]["update"]
            state = f"as of update {update:,}" if update else "UNTRAINED: no update had been saved"
            log.warning("The run in %s has not finished, and its model is %s.", path, state)
    elif path.is_file():
        header, arrays = read_archive(
            path, "A model is a run folder or a file from mfng export; pickles are never loaded."
        )
    else:
        raise UserError(f"There is no run folder or exported model {path}. Check the path.")
    folder = path if path.is_dir() else path.parent
    with refusing_code(no_code):
        model = model_from_archive(header, arrays, str(path), folder, trust)
    history(model).source = path.absolute()
    return model


def model_from_archive(
    header: dict[str, Any] | None,
    arrays: Arrays,
    source: str,
    folder: Path = Path(),
    trust: bool = False,
) -> Model:
    """A user's own class is looked for in ``folder``."""
    if header is None or "model" not in header:
        model = from_plain_weights(arrays, source)
    else:
        builder = Builder(folder, strip_prefix(arrays, "arguments/").__getitem__, trust)
        values = strip_prefix(arrays, "model/")
        with at_most(sum(x.size for x in values.values()), source):
            model = builder.build(parse(header["model"].encode(), f"the model in {source}"))  # type: ignore[arg-type]
        for name, fresh in arrays_of(model).items():
            if name not in values or values[name].shape != fresh.shape:
                raise UserError(
                    f"{source} holds no {name} of shape {fresh.shape}: {type(model).__name__} has "
                    "changed since it was saved. Use the class as it was."
                )
        set_arrays(model, values)
    history(model).coding = header["columns"] if header else None
    history(model).is_loaded = True
    return model


def load_saved(path: Path, trust: bool) -> Model | np.ndarray:
    """What !pkl: gives: a model or an array, and never a pickle."""
    if path.suffix.lower() == ".npy" and path.is_file():
        return read_npy(path)
    return load(path, trust)
