"""Objects written back as YAML, with every default spelled out."""

import contextlib
import inspect
import io
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import yaml

from mfng.component import Component, arguments_of
from mfng.energy.graph import fingerprint
from mfng.model import Arrays, Model, arrays_of, copy_model, history
from mfng.progress import log
from mfng.storage.archive import archive_bytes, with_prefix
from mfng.tables.table import table_of

# YAML 1.1 reads 1e-3 and 1.5e3 as text.
EXPONENT = re.compile(r"[-+]?(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)[eE][-+]?[0-9]+\Z")
FLOAT_TAG = "tag:yaml.org,2002:float"


def public_name(thing: Any) -> str:
    name = thing.__name__
    for module in ("mfng", "mfng.datasets"):
        if id(getattr(sys.modules[module], name, None)) == id(thing):
            return f"{module}.{name}"
    return f"{thing.__module__}.{thing.__qualname__}".replace("<", "").replace(">", "")


def _as_file(data: Any) -> tuple[str, bytes, dict[str, Any]] | None:
    """For data that .npy cannot hold: a suffix, the content, and how to read it back."""
    if scipy.sparse.issparse(data):
        stream = io.BytesIO()
        scipy.sparse.save_npz(stream, data.tocsr())
        return ".npz", stream.getvalue(), {}
    if isinstance(data, pd.DataFrame) or getattr(data, "dtype", None) == np.dtype(object):
        frame = pd.DataFrame(data)
        header = all(isinstance(name, str) for name in frame.columns)
        declared = [x for kind in frame.dtypes for x in map(str, getattr(kind, "categories", ()))]
        gap = "" if "NA" in declared else "NA"
        text = frame.to_csv(index=False, header=header, na_rep=gap)
        return ".csv", text.encode(), {"header": header, "separator": ",", "decimal": "."}
    return None


class Describer(yaml.SafeDumper):
    """Collects the arrays and the modules that its YAML refers to.

    Arrays and loaded models are named after `stem`. `relocate` may give other text for a path.
    """

    def __init__(
        self, stem: str = "array", relocate: Callable[[Path], str | None] = lambda path: None
    ) -> None:
        self.stem, self.relocate = stem, relocate
        self.output = io.StringIO()
        super().__init__(
            self.output, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
        )
        self.arrays: Arrays = {}
        self.models: dict[str, Model] = {}
        self.files: dict[str, bytes] = {}
        self.modules: set[str] = set()
        self.loaded_by_path = True

    def describe(self, thing: Any) -> str:
        self.open()
        self.represent(thing)
        self.close()
        return self.output.getvalue()

    def companions(self) -> dict[str, bytes]:
        """The files that must lie beside the YAML, so that it runs when its folder has moved."""
        files = {file.name: file.read_bytes() for file in self.user_modules()} | self.files
        for name, array in self.arrays.items():
            stream = io.BytesIO()
            np.save(stream, array)
            files[name] = stream.getvalue()
        return files | {name: archive_bytes(*describe_model(x)) for name, x in self.models.items()}

    def user_modules(self) -> list[Path]:
        """The single-file modules, not installed ones, whose classes were described."""
        installed = tuple(sysconfig.get_path(place) for place in ("purelib", "platlib", "stdlib"))
        files = {name: getattr(sys.modules.get(name), "__file__", None) for name in self.modules}
        return [
            Path(file)
            for name, file in files.items()
            if file
            and Path(file).stem == name
            and name != "__main__"
            and not file.startswith(installed)
        ]

    def path_text(self, path: Path) -> str:
        return self.relocate(path.absolute()) or str(path.absolute()).replace("${", "$${")

    def component(self, component: Component) -> yaml.Node:
        self.modules.add(type(component).__module__)
        if isinstance(component, Model) and history(component).is_loaded and self.loaded_by_path:
            name = f"{self.stem}_model{len(self.models)}.npz"
            self.models[name] = component
            return self.represent_scalar("!pkl:", name, '"')
        arguments = arguments_of(component)
        kind = public_name(type(component))
        if kind == "mfng.datasets.Array" and (saved := _as_file(arguments["data"])):
            suffix, content, options = saved
            name = f"{self.stem}_data{len(self.files)}{suffix}"
            self.files[name] = content
            others = {key: value for key, value in arguments.items() if key != "data"}
            reading = dict.fromkeys(["header", "separator", "decimal", "key"]) | options
            kind, arguments = "mfng.datasets.File", {"path": name} | reading | others
            if declared := table_of(component).categories:  # type: ignore[arg-type]
                arguments["categories"] = {column + 1: x for column, x in declared.items()}
        return self.represent_mapping(f"!obj:{kind}", arguments)

    def array(self, array: np.ndarray) -> yaml.Node:
        name = f"{self.stem}{len(self.arrays)}.npy"
        self.arrays[name] = array
        return self.represent_scalar("!pkl:", name, '"')

    def other(self, thing: Any) -> yaml.Node:
        if isinstance(thing, str):
            return self.represent_str(thing.replace("${", "$${"))
        if isinstance(thing, Path):
            return self.represent_str(self.path_text(thing))
        if isinstance(thing, pd.Series):
            return self.array(thing.to_numpy())
        if isinstance(thing, np.generic):
            return self.represent_data(thing.item())
        if inspect.isclass(thing) or inspect.isroutine(thing):
            self.modules.add(thing.__module__)
            return self.represent_scalar("!import", public_name(thing), '"')
        return self.represent_scalar("!unsaved", type(thing).__name__, '"')


Describer.add_implicit_resolver(FLOAT_TAG, EXPONENT, list("-+0123456789."))
Describer.add_multi_representer(Component, Describer.component)
Describer.add_multi_representer(np.ndarray, Describer.array)
Describer.add_multi_representer(object, Describer.other)
Describer.add_representer(str, Describer.other)


def describe_model(model: Model) -> tuple[dict[str, Any], Arrays]:
    """A header and arrays from which the model can be built again."""
    describer = Describer()
    describer.loaded_by_path = False
    header = {"model": describer.describe(model), "columns": history(model).coding}
    arrays = with_prefix(describer.arrays, "arguments/") | with_prefix(arrays_of(model), "model/")
    return header, arrays


def keep_arguments_current(model: Model) -> None:
    """A model is saved as its class and arguments, so those must still build its energy."""
    if type(model).__module__.startswith("mfng."):
        return
    arguments, wanted = arguments_of(model), fingerprint(model)
    for attempt in (arguments, {name: getattr(model, name, x) for name, x in arguments.items()}):
        with contextlib.suppress(Exception):  # whatever the user's constructor may raise
            if fingerprint(copy_model(type(model)(**attempt), model.dtype)) == wanted:
                arguments.update(attempt)
                return
    log.warning(
        "%s's arguments no longer build its energy, so it will load as another model. Pass all "
        "that the energy reads to its constructor.", type(model).__name__,
    )  # fmt: skip
