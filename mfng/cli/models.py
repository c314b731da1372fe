"""mfng export, couplings, sample, impute, probabilities and transform."""

import argparse
import re
from pathlib import Path
from typing import Any

from mfng.cli.options import MODEL, add_command, add_settings, call, number, open_data, open_model
from mfng.coding.columns import column_labels, model_columns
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
    model, given = open_model(options), dict[str, str]()
    labels = {label.casefold() for label in column_labels(model_columns(model))}
    for text in options.given or ():
        name, _, value = text.partition("=")
        if name.strip().casefold() not in labels and (sign := re.search("[<>]", name)):
            name, value = text[: sign.start()].strip(), text[sign.start() :]
        if name in given and not all(x.startswith(("<", ">")) for x in (value, given[name])):
            raise UserError("--given names a column twice. Give each one value, or two limits.")
        given[name] = given.get(name, "") + value
    call(sample, options, model=model, given=given)
    print(options.out)


def impute_command(options: argparse.Namespace) -> None:
    """Fill a table's empty cells with best guesses or samples, and keep the others as they are."""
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


def _condition(text: str) -> str:
    if not re.search("[<>=]", text):
        raise argparse.ArgumentTypeError(
            "write COLUMN=VALUE, such as smoker=yes, or a range in quotes, such as 'age>60'"
        )
    return text


def register(commands: Any) -> None:
    drawing = add_command(commands, sample_command, *MODEL, "--out", "--seed")
    drawing.add_argument("-n", type=number, default=64, help="how many (64)")
    drawing.add_argument(
        "--given",
        type=_condition,
        action="append",
        metavar="COLUMN=VALUE",
        help="hold a column, named or numbered from 1, at a value, or in a range such as 'age>60';"
        " may be repeated",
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
