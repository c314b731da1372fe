"""The public surface as plain data. To pin a release: python tests/surface.py > surface.json"""

import argparse
import dataclasses
import importlib
import inspect
import json
from pathlib import Path
from unittest import mock

from mfng.cli.main import main

MODULES = ("mfng", "mfng.datasets", "mfng.plots", "mfng.estimator")


def public_objects():
    modules = map(importlib.import_module, MODULES)
    return {f"{x.__name__}.{name}": getattr(x, name) for x in modules for name in x.__all__}


def parameters(function):
    return {
        name: f"{p.kind.name} {'required' if p.default is p.empty else shown(p.default)}"
        for name, p in inspect.signature(function).parameters.items()
    }


def shown(value):
    return repr(value) if "object at" not in repr(value) else type(value).__name__


def own_members(kind):
    bases = [base for base in kind.__mro__ if base.__module__.startswith("mfng")]
    names = {name for base in bases for name in vars(base)}
    names |= {x.name for x in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    generated = ("set_", "_")  # scikit-learn adds set_*_request
    return sorted(name for name in names if not name.startswith(generated))


def python_surface():
    """Each function's, class's and method's parameters in order; None for other members."""
    found = {}
    for name, thing in public_objects().items():
        has_own_signature = callable(thing) and name not in ("mfng.UserError", "mfng.Status")
        found[name] = parameters(thing) if has_own_signature else None
        for member in [*own_members(thing), "__call__"] if inspect.isclass(thing) else ():
            value = inspect.getattr_static(thing, member, None)
            if member != "__call__" or any(member in vars(base) for base in thing.__mro__):
                found[f"{name}.{member}"] = parameters(value) if inspect.isfunction(value) else None
    return found


def command_surface():
    """Each command's flags and positional arguments, with their defaults and choices."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = StopIteration
        try:
            main([])
        except StopIteration:
            parser = parse.call_args.args[0]
    commands = next(x for x in parser._actions if isinstance(x, argparse._SubParsersAction))
    found = {}
    for name, command in [("mfng", parser), *commands.choices.items()]:
        positional = [x for x in command._actions if not x.option_strings and x is not commands]
        flags = {flag: x for x in command._actions for flag in x.option_strings}
        for flag, action in (dict(enumerate(positional)) | flags).items():
            found[f"{name} {flag}"] = {
                "default": repr(action.default),
                "required": action.required,
                "values": action.nargs,
                "choices": sorted(action.choices or ()),
            }
    return found


def surface():
    configs = Path(importlib.import_module("mfng").__file__).parents[1] / "yaml_configs"
    return {
        "python": python_surface(),
        "commands": command_surface(),
        "configs": sorted(path.name for path in configs.glob("*.yaml")),
    }


if __name__ == "__main__":
    sections = [
        f'"{title}": '
        + json.dumps(part).replace("}, ", "},\n").replace('null, "mfng', 'null,\n"mfng')
        for title, part in surface().items()
    ]
    print("{" + ",\n".join(sections) + "}")
