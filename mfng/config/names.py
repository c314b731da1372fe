"""What the dotted names after !obj: and !import may reach."""

import abc
import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mfng.component import Component
from mfng.errors import UserError, suggest

_PYLEARN2_PACKAGES = ("pylearn2", "DBM", "MFNG")


class Translated(Component):
    """Stands in a config for what `translate` makes."""

    @abc.abstractmethod
    def translate(self) -> Any: ...


def _public_names() -> dict[str, Any]:
    modules = [importlib.import_module(name) for name in ("mfng", "mfng.datasets")]
    return {f"{x.__name__}.{name}": getattr(x, name) for x in modules for name in x.__all__}


def _import(name: str, folder: Path) -> Any:
    module_name, _, attribute = name.rpartition(".")
    sys.path.insert(0, str(folder.absolute()))
    importlib.invalidate_caches()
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
        sys.path.remove(str(folder.absolute()))
    if not hasattr(module, attribute):
        known = [name for name in vars(module) if not name.startswith("_")]
        raise UserError(f"'{module_name}' has no '{attribute}'. {suggest(attribute, known)}")
    return getattr(module, attribute)


def resolve(name: str, folder: Path, trust: bool, translations: Mapping[str, type]) -> Any:
    """mfng's classes and their subclasses; anything else only with ``trust``."""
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
        found = _import(name, folder)
    if trust or (inspect.isclass(found) and issubclass(found, Component)):
        return found
    raise UserError(
        f"'{name}' is neither one of mfng's classes nor a subclass of one. "
        "If you trust this file to run any code, pass --trust."
    )
