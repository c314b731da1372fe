"""mfng fit."""

import argparse
from pathlib import Path
from typing import Any

from mfng.cli.options import add_command, call, column_list, open_data
from mfng.cli.train import default_folder
from mfng.fitting.fit import fit


def _sizes(text: str) -> tuple[int, ...]:
    sizes = [] if text.lower() == "none" else [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise argparse.ArgumentTypeError("give sizes such as 400,100, or none")
    return tuple(map(int, sizes))


def fit_command(options: argparse.Namespace) -> None:
    """Train on a data file, choosing the settings by the held-out likelihood."""
    name = Path(options.data.replace(":", "_")).stem
    options.out = options.out or default_folder(name, options.resume)
    call(fit, options, data=open_data(options))
    print(f"run          {options.out}")


def register(commands: Any) -> None:
    parser = add_command(commands, fit_command, "data", "-t --time-budget", "--seed", "--backend")
    parser.add_argument(
        "--hidden",
        type=_sizes,
        metavar="400,100|none",
        help="hidden layers, or none for a pairwise model (default: one, of a chosen size)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="default: runs/ and the file's name"
    )
    parser.add_argument("--resume", action="store_true", help="go on with the fit in RUN")
    for flag, what in [("--categorical", "categories"), ("--real", "measurements")]:
        parser.add_argument(
            flag, type=column_list, default=[], metavar="A,B", help=f"columns that hold {what}"
        )
