"""mfng export and sample."""

import argparse
from pathlib import Path
from typing import Any

from mfng.cli.options import add_command, add_seed, check_output, whole
from mfng.config.saved import load
from mfng.errors import UserError
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.storage.export import export
from mfng.storage.tables import TABLE_SUFFIXES, write_rows

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
MAX_PICTURED = 2500


def export_command(options: argparse.Namespace) -> None:
    """Write a model's plain weights."""
    check_output(options.out, (".npz",), options.model)
    export(load(options.model, options.trust), options.out)
    print(options.out)


def sample_command(options: argparse.Namespace) -> None:
    """Draw samples: a table, an array or a picture, by the extension of --out."""
    check_output(options.out, TABLE_SUFFIXES + PICTURE_SUFFIXES, options.model)
    is_picture = options.out.suffix.lower() in PICTURE_SUFFIXES
    if is_picture and options.n > MAX_PICTURED:
        raise UserError(
            f"A picture holds at most {MAX_PICTURED} samples. Lower -n, or write a table."
        )
    model = load(options.model, options.trust)
    codes = decode(model, draw_states(model, options.n, options.steps, options.seed))
    if is_picture:
        from mfng.plots import pictures, style  # matplotlib takes a second to import

        style.save(pictures.rows_figure(model, codes, "Samples"), options.out)
    else:
        write_rows(options.out, model, codes)
    print(options.out)


def register(commands: Any) -> None:
    add_command(commands, export_command, model=True).add_argument(
        "out", type=Path, metavar="OUT.npz"
    )

    sample = add_command(commands, sample_command, model=True)
    sample.add_argument("-n", type=whole(1, 10**7), default=64, help="how many (64)")
    sample.add_argument("--out", type=Path, required=True, metavar="FILE")
    sample.add_argument(
        "--steps",
        type=whole(1),
        default=DEFAULT_STEPS,
        metavar="N",
        help=f"sweeps of each chain ({DEFAULT_STEPS})",
    )
    add_seed(sample)
