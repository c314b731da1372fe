"""Options that several commands share."""

import argparse
import csv
import importlib.util
import inspect
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from mfng.config.load import run_dataset
from mfng.config.saved import load
from mfng.datasets.sources import File, as_dataset
from mfng.errors import UserError
from mfng.families.alphabets import ALPHABETS
from mfng.graph.backend import BACKENDS
from mfng.model import Model
from mfng.tables.table import Dataset

DATA_HELP = "a file, mnist:train or mnist:test"


def whole(minimum: int, maximum: int = 10**9) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"give a whole number from {minimum} to {maximum:,}")
        return int(text)

    return parse


_SHARED: dict[str, dict[str, Any]] = {
    "model": {"type": Path, "metavar": "MODEL", "help": "a run folder or an exported file"},
    "config": {"type": Path, "metavar": "CONFIG"},
    "data": {"metavar": "DATA", "help": DATA_HELP},
    "--data": {"metavar": "DATA", "help": DATA_HELP},
    "--out": {"type": Path, "required": True, "metavar": "PATH"},
    "--set": {"action": "append", "default": [], "metavar": "KEY=VALUE", "help": "such as seed=2"},
    "-t --time-budget": {"type": float, "metavar": "SECONDS", "help": "without compiling"},
    "--seed": {"type": whole(0, 2**62 - 1), "default": 0, "metavar": "N"},
    "--json": {"action": "store_true"},
    "--backend": {"choices": BACKENDS, "help": "default: numba"},
    "--trust": {"action": "store_true", "help": "let YAML call any Python code"},
}
MODEL = ("model", "--trust", "--backend")
TRAINING = ("config", "--set", "-t --time-budget", "--trust", "--backend")


def add_command(commands: Any, run: Callable[..., Any], *shared: str) -> argparse.ArgumentParser:
    """A subcommand named and described by its function, with some of the `_SHARED` arguments."""
    parser: argparse.ArgumentParser = commands.add_parser(
        run.__name__.removesuffix("_command"), help=run.__doc__, description=run.__doc__
    )
    parser.set_defaults(run=run)
    for name in shared:
        parser.add_argument(*name.split(), **_SHARED[name])
    if "--trust" in shared:
        parser.add_argument(
            "--no-code", action="store_true", help="import no module from beside it"
        )
    if "data" in shared or "--data" in shared:
        add_data_options(parser)
    return parser


def call(function: Callable[..., Any], options: argparse.Namespace, **arguments: Any) -> Any:
    """With each option that the function has a parameter for, unless it is among ``arguments``."""
    wanted = inspect.signature(function).parameters
    return function(**{name: x for name, x in vars(options).items() if name in wanted} | arguments)


def add_settings(parser: argparse.ArgumentParser, owner: Any, **helps: str) -> None:
    """Flags for a function's or a class's parameters, with the defaults and choices declared
    there. It checks their values itself.
    """
    for name, text in helps.items():
        declared = inspect.signature(owner).parameters[name]
        is_choice = typing.get_origin(declared.annotation) is Literal
        kind: dict[str, Any] = {"type": number, "metavar": "N"}
        parser.add_argument(
            "--" + name.replace("_", "-"),
            default=declared.default,
            help=text if declared.default is None else f"{text} (%(default)s)",
            **{"choices": typing.get_args(declared.annotation)} if is_choice else kind,
        )


def number(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def add_workers(parser: argparse.ArgumentParser, remark: str) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=whole(1, 1024), metavar="N", help=f"local processes; {remark}"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, instead")


def column_list(text: str) -> list[str]:
    """Separated by commas. Quotes keep a comma within a name."""
    return next(csv.reader([text], skipinitialspace=True))


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading DATA (columns go by name, or by number from 1)")
    add.add_argument("--columns", type=column_list, metavar="A,B", help="use only these")
    add.add_argument("--drop", type=column_list, metavar="A,B", help="leave these out")
    add.add_argument("--transpose", action="store_true", default=None, help="rows are variables")
    add.add_argument("--weights", metavar="COLUMN|FILE", help="a weight for each row")
    add.add_argument("--binarize", choices=["threshold", "sample"], help="for grey values")
    add.add_argument("--header", action=argparse.BooleanOptionalAction, help="default: judged")
    add.add_argument("--separator", type=lambda x: x.replace("\\t", "\t"), help="default: judged")
    add.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="default: judged")
    add.add_argument("--key", metavar="NAME", help="the array in a .npz or .mat file, or the sheet")
    add.add_argument(
        "--axis", type=column_list, metavar="N", help="of an array's variables, from 1"
    )
    add.add_argument("--blank-is-no", type=column_list, metavar="A,B", help="columns of ticks")
    add.add_argument("--alphabet", choices=ALPHABETS, help="of an alignment; default: judged")
    add.add_argument("--identity", type=float, metavar="SHARE", help="weigh sequences at it (0.8)")


def data_options(options: argparse.Namespace) -> dict[str, Any]:
    known = inspect.signature(File).parameters.keys() | {"alphabet", "identity"}
    chosen = {name: x for name, x in vars(options).items() if name in known and x is not None}
    if options.weights and Path(options.weights).is_file():
        chosen["weights"] = as_dataset(options.weights)
    return chosen


def overrides_of(options: argparse.Namespace) -> list[str]:
    budget = [] if options.time_budget is None else [f"time_budget={options.time_budget}"]
    return [*options.set, *budget]


def open_model(options: argparse.Namespace) -> Model:
    return load(options.model, options.trust)


def open_data(options: argparse.Namespace) -> Dataset:
    """The data that was named, or else the run's own."""
    if options.data is not None:
        return as_dataset(options.data, **data_options(options))
    if not options.model.is_dir():
        raise UserError(f"{options.model} has no data of its own. Name some with --data.")
    if data_options(options):
        raise UserError("The options for reading data need --data.")
    return run_dataset(options.model, options.trust)


def find_config(path: Path) -> Path:
    """A bare name that is no file here may be one of the configs that ship."""
    if path.exists() or len(path.parts) != 1:
        return path
    examples = importlib.util.find_spec("mfng.examples")
    folders = (examples.submodule_search_locations if examples else None) or []
    return next((x for folder in folders if (x := Path(folder, path)).is_file()), path)
