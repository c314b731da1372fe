"""Options that several commands share."""

import argparse
import csv
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mfng.config.load import run_dataset
from mfng.datasets.sources import as_dataset
from mfng.datasets.table import Dataset
from mfng.errors import UserError
from mfng.graph.backend import BACKENDS

DATA_HELP = "a file, mnist:train or mnist:test"


def whole(minimum: int, maximum: int = 10**9) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"give a whole number from {minimum} to {maximum:,}")
        return int(text)

    return parse


def add_command(
    commands: Any,
    run: Callable[..., Any],
    model: bool = False,
    backend: bool = True,
    trust: bool = True,
) -> argparse.ArgumentParser:
    """A subcommand named and described by its function."""
    parser: argparse.ArgumentParser = commands.add_parser(
        run.__name__.removesuffix("_command"), help=run.__doc__, description=run.__doc__
    )
    parser.set_defaults(run=run)
    if model:
        parser.add_argument(
            "model", type=Path, metavar="MODEL", help="a run folder or an exported file"
        )
    if backend:
        parser.add_argument("--backend", choices=BACKENDS, help="default: numba")
    if trust:
        parser.add_argument("--trust", action="store_true", help="let YAML call any Python code")
    return parser


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole(0, 2**62 - 1), default=0, metavar="N")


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
    add.add_argument("--key", metavar="NAME", help="the array in a .npz or .mat file")


def data_options(options: argparse.Namespace) -> dict[str, Any]:
    names = (
        "columns",
        "drop",
        "transpose",
        "weights",
        "binarize",
        "header",
        "separator",
        "decimal",
        "key",
    )
    chosen = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.weights and Path(options.weights).is_file():
        chosen["weights"] = as_dataset(options.weights)
    return chosen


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


def check_output(path: Path, suffixes: tuple[str, ...], *inputs: Path | str | None) -> None:
    """Before any work is done."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path}: end the name with one of {', '.join(suffixes)}.")
    for source in map(Path, filter(None, inputs)):
        is_checkpoint = (
            source.is_dir()
            and path.name.startswith("checkpoint.")
            and path.resolve().parent == source.resolve()
        )
        if is_checkpoint or path.resolve() == source.resolve():
            raise UserError(f"{path} is also an input, and would be lost. Choose another name.")
