"""mfng export, couplings, sample, impute, probabilities and transform."""

import argparse
from pathlib import Path
from typing import Any

from mfng.cli.options import MODEL, add_command, add_settings, call, number, open_data, open_model
from mfng.errors import UserError
from mfng.formats import MODEL_WRITERS
from mfng.inference.couplings import coupling_errors, couplings
from mfng.inference.impute import impute
from mfng.inference.probabilities import probabilities
from mfng.inference.sample import sample
from mfng.inference.transform import transform
from mfng.storage.export import export
from mfng.storage.outputs import check_output


def export_command(options: argparse.Namespace) -> None:
    """Write a model's plain weights."""
    model = open_model(options)
    check_output(options.out, (".npz", *MODEL_WRITERS), model)
    export(model, options.out)
    print(options.out)


def couplings_command(options: argparse.Namespace) -> None:
    """Write a pairwise model's couplings: a labelled table or a heat map, by the extension."""
    model = open_model(options)
    if options.errors and options.errors.resolve() == options.out.resolve():
        raise UserError("--errors and --out name the same file. Give each its own.")
    call(couplings, options, model=model)
    print(options.out)
    if options.errors:
        call(coupling_errors, options, model=model, data=open_data(options), out=options.errors)
        print(options.errors)


def sample_command(options: argparse.Namespace) -> None:
    """Draw samples: a table, an array, a picture or FASTA, by the extension of --out."""
    given = dict(options.given or ())
    if len(given) < len(options.given or ()):
        raise UserError("--given names a column twice. Give each one value.")
    call(sample, options, model=open_model(options), given=given)
    print(options.out)


def impute_command(options: argparse.Namespace) -> None:
    """Fill a table's empty cells with their likeliest values, and leave the others as they were."""
    call(impute, options, model=open_model(options), data=open_data(options))
    print(options.out)


def probabilities_command(options: argparse.Namespace) -> None:
    """Write the probability of each category of one column, given the rest of each row."""
    call(probabilities, options, model=open_model(options), data=open_data(options))
    print(options.out)


def transform_command(options: argparse.Namespace) -> None:
    """Write each row's hidden features."""
    call(transform, options, model=open_model(options), data=open_data(options))
    print(options.out)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write COLUMN=VALUE, such as smoker=yes")
    return name, value


def register(commands: Any) -> None:
    drawing = add_command(commands, sample_command, *MODEL, "--out", "--seed")
    drawing.add_argument("-n", type=number, default=64, help="how many (64)")
    drawing.add_argument(
        "--given",
        type=_assignment,
        action="append",
        metavar="COLUMN=VALUE",
        help="hold a column, named or numbered from 1, at a value; may be repeated",
    )
    add_settings(
        drawing,
        sample,
        steps="sweeps before a chain's first sample",
        temperature="divides the energy",
        thin="take many samples from each chain, this many sweeps apart",
    )
    filling = add_command(commands, impute_command, *MODEL, "data", "--out", "--seed")
    add_settings(filling, impute, steps="sweeps a row", draws="write so many sampled copies")
    features = add_command(commands, transform_command, *MODEL, "data", "--out")
    features.add_argument("--layer", metavar="NAME", help="such as h1 (default: the last)")
    chances = add_command(commands, probabilities_command, *MODEL, "data", "--out", "--seed")
    chances.add_argument("--of", dest="column", required=True, help="by name, or by number from 1")
    add_settings(chances, probabilities, steps="sweeps a row, where the answer cannot be exact")
    pairs = add_command(commands, couplings_command, *MODEL, "--out", "--data", "--seed")
    pairs.add_argument("--spins", action="store_true", help="code binary columns as -1 and 1")
    pairs.add_argument("--fields", action="store_true", help="put the fields on the diagonal")
    pairs.add_argument("--errors", type=Path, metavar="FILE", help="also write standard errors")
    add_settings(pairs, coupling_errors, samples="of the model, for the standard errors")
    plain = add_command(commands, export_command, "model", "--trust")
    plain.add_argument("out", type=Path, metavar="OUT.npz", help="or OUT.dat, for adabmDCA")
