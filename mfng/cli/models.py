"""mfng export, couplings, sample, impute and transform."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mfng.cli.options import (
    DATA_HELP,
    add_command,
    add_data_options,
    add_seed,
    check_output,
    open_data,
    whole,
)
from mfng.config.saved import load
from mfng.datasets.columns import column_labels, file_order, model_columns
from mfng.datasets.features import feature_names, features, hidden_layer
from mfng.datasets.given import read_given
from mfng.datasets.rows import Rows
from mfng.errors import UserError
from mfng.model import Model
from mfng.models.couplings import couplings
from mfng.sampling.completion import DEFAULT_SWEEPS, Completer
from mfng.sampling.draw import DEFAULT_STEPS, decode, draw_states
from mfng.storage.answers import refuse_words_in_array, write_features, write_filled, write_samples
from mfng.storage.export import export
from mfng.storage.tables import TABLE_SUFFIXES, is_array, write_array, write_text

log = logging.getLogger("mfng")

PICTURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
MAX_PICTURED = 2500


def export_command(options: argparse.Namespace) -> None:
    """Write a model's plain weights."""
    check_output(options.out, (".npz",), options.model)
    export(load(options.model, options.trust), options.out)
    print(options.out)


def write_couplings(path: Path, model: Model) -> None:
    columns = model_columns(model)
    matrix, order = couplings(model), file_order(columns)
    matrix, labels = matrix[np.ix_(order, order)], column_labels([columns[x] for x in order])
    if path.suffix.lower() in PICTURE_SUFFIXES:
        from mfng.plots.couplings import heat_map  # matplotlib takes a second to import
        from mfng.plots.style import save

        save(heat_map(matrix, labels, signed=columns[0].kind == "binary"), path)
    elif is_array(path):
        write_array(path, matrix)
    else:
        lines = [[x, *map("{:.6g}".format, row + 0)] for x, row in zip(labels, matrix, strict=True)]
        write_text(path, [["", *labels], *lines])


def couplings_command(options: argparse.Namespace) -> None:
    """Write a pairwise model's couplings: a labelled table or a heat map, by the extension."""
    check_output(options.out, TABLE_SUFFIXES + PICTURE_SUFFIXES, options.model)
    write_couplings(options.out, load(options.model, options.trust))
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
    columns = model_columns(model)
    refuse_words_in_array(options.out, columns)
    given = read_given(model, options.given) if options.given else None
    codes = decode(model, draw_states(model, options.n, options.steps, options.seed, given))
    if is_picture:
        from mfng.plots import pictures, style  # matplotlib takes a second to import

        style.save(pictures.rows_figure(model, codes, "Samples"), options.out)
    else:
        write_samples(options.out, columns, codes)
    print(options.out)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write COLUMN=VALUE, such as smoker=yes")
    return name, value


def _every_row(options: argparse.Namespace, model: Model) -> Rows:
    """Empty ones too, so that the output lines up with the input."""
    check_output(options.out, TABLE_SUFFIXES, options.data, options.model)
    table = open_data(options)._table
    if blank := table.cells.shape[0] - len(table):
        table.note(f"{blank} of its rows are wholly empty, and are kept in place")
    return Rows(replace(table, rows=np.arange(table.cells.shape[0])), model)


def impute_command(options: argparse.Namespace) -> None:
    """Fill a table's empty cells with their likeliest values, and leave the others as they were."""
    model = load(options.model, options.trust)
    rows = _every_row(options, model)
    refuse_words_in_array(options.out, rows.columns)
    if not rows.missing:
        log.warning("%s has no empty cell in the model's columns.", rows.table.source)
    complete = Completer(model, options.steps) if rows.missing else None

    def fill(part: slice) -> np.ndarray:
        return complete(rows.states(part), options.seed) if complete else rows.codes(part)

    write_filled(options.out, rows, fill, options.transpose)
    print(options.out)


def transform_command(options: argparse.Namespace) -> None:
    """Write each row's hidden features."""
    model = load(options.model, options.trust)
    layer, rows = hidden_layer(model, options.layer), _every_row(options, model)
    write_features(options.out, rows.table, features(model, rows, layer), feature_names(layer))
    print(options.out)


def register(commands: Any) -> None:
    sample = add_command(commands, sample_command, model=True)
    sample.add_argument("-n", type=whole(1, 10**7), default=64, help="how many (64)")
    sample.add_argument(
        "--given",
        type=_assignment,
        action="append",
        metavar="COLUMN=VALUE",
        help="hold a column, named or numbered from 1, at a value; may be repeated",
    )
    impute = add_command(commands, impute_command, model=True)
    transform = add_command(commands, transform_command, model=True)
    transform.add_argument("--layer", metavar="NAME", help="such as h1 (default: the last)")
    pairs = add_command(commands, couplings_command, model=True, backend=False)
    for parser in (sample, impute, transform, pairs):
        parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    for parser, steps in [(sample, DEFAULT_STEPS), (impute, DEFAULT_SWEEPS)]:
        parser.add_argument(
            "--steps", type=whole(1), default=steps, metavar="N", help=f"sweeps a row ({steps})"
        )
        add_seed(parser)
    for parser in (impute, transform):
        parser.add_argument("data", metavar="DATA", help=DATA_HELP)
        add_data_options(parser)
    plain = add_command(commands, export_command, model=True, backend=False)
    plain.add_argument("out", type=Path, metavar="OUT.npz")
