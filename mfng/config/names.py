"""What the dotted names after !obj: and !import may reach."""

import abc
import contextlib
import contextvars
import importlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from mfng.component import Component
from mfng.errors import UserError, suggest
from mfng.progress import log

_refuses_code = contextvars.ContextVar("refuses_code", default=False)
_PYLEARN2_PACKAGES = ("pylearn2", "DBM", "MFNG")


class Translated(Component):
    """Stands in a config for what `translate` makes."""

    @abc.abstractmethod
    def translate(self) -> Any: ...


@contextlib.contextmanager
def refusing_code(refuse: bool) -> Iterator[None]:
    token = _refuses_code.set(refuse or _refuses_code.get())
    try:
        yield
    finally:
        _refuses_code.reset(token)


def _no_code() -> bool:
    return _refuses_code.get() or os.environ.get("MFNG_NO_CODE", "").lower() not in (
        "",
        "0",
        "false",
    )


def _is_beside(name: str, folder: Path) -> bool:
    """Whether the module lies in the folder. It is named, or refused, before it can run."""
    top = name.split(".")[0]
    spec, loaded = PathFinder.find_spec(top, [str(folder.absolute())]), sys.modules.get(top)
    if spec is None:
        return False
    file = Path(spec.origin or folder / top)
    if _no_code():
        raise UserError(f"'{name}' needs the code in {file}, and --no-code refuses to run it.")
    other = Path(getattr(loaded, "__file__", None) or file)
    if loaded is None:
        log.warning("Importing %s, which runs its code. --no-code would refuse.", file)
    elif file.is_file() and other.is_file() and other.read_bytes() != file.read_bytes():
        log.warning("%s is not used, because %s was imported under its name before.", file, other)
    return True


def _public_names() -> dict[str, Any]:
    modules = [importlib.import_module(name) for name in ("mfng", "mfng.datasets")]
    return {f"{x.__name__}.{name}": getattr(x, name) for x in modules for name in x.__all__}


def _import(name: str, folder: Path) -> Any:
    module_name, _, attribute = name.rpartition(".")
    importlib.invalidate_caches()
    # Otherwise a file in the folder could stand in for one that an installed module imports.
    places = [str(folder.absolute())] * _is_beside(name, folder)
    sys.path[:0] = places
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise UserError(f"'{module_name}' needs '{error.name}'. Install it.") from None
        raise UserError(
            f"There is no module '{module_name}'. Check the name, or put "
            f"{module_name.split('.')[0]}.py in {folder.absolute()}."
        ) from None
    except SyntaxError as error:
        raise UserError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
    finally:
        for place in places:
            sys.path.remove(place)
    if not hasattr(module, attribute):
        known = [name for name in vars(module) if not name.startswith("_")]
        raise UserError(f"'{module_name}' has no '{attribute}'. {suggest(attribute, known)}")
    return getattr(module, attribute)


def resolve(name: str, folder: Path, trust: bool, translations: Mapping[str, type]) -> Any:
    """mfng's classes and their subclasses; anything else only with ``trust``."""
    trust, ran = trust and not _no_code(), ""
    parts, public = name.split("."), _public_names()
    if parts[0] in _PYLEARN2_PACKAGES and parts[-1] in translations:
        found = translations[parts[-1]]
    elif parts[0] == "pylearn2":
        raise UserError(f"'{name}' has no translation. {suggest(parts[-1], translations)}")
    elif name in public:
        found = public[name]
    elif parts[0].lower() == "mfng" or len(parts) < 2 or not all(map(str.isidentifier, parts)):
        by_last = {known.rpartition(".")[2]: known for known in public}
        hint = suggest(by_last.get(parts[-1], name), public)
        raise UserError(f"There is no '{name}'. {hint}")
    elif not trust and (parts[0] in sys.stdlib_module_names or "__main__" in parts[1:]):
        found = None  # merely importing some of these has effects
    else:
        found, ran = _import(name, folder), "Its module has been imported, and so has run. "
    if trust or (inspect.isclass(found) and issubclass(found, Component)):
        return found
    raise UserError(
        f"'{name}' is neither one of mfng's classes nor a subclass of one. {ran}"
        "To let the file call any Python code, pass --trust, without --no-code."
    )
