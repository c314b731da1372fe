"""mfng contacts and mutations."""

import argparse
from pathlib import Path
from typing import Any

from mfng.cli.options import MODEL, add_command, call, open_model
from mfng.families.predictions import contacts, mutations


def contacts_command(options: argparse.Namespace) -> None:
    """Rank the pairs of sites of a family's Potts model: a table or a map, by the extension."""
    call(contacts, options, model=open_model(options))
    print(options.out)


def mutations_command(options: argparse.Namespace) -> None:
    """Score each single substitution in a sequence: a table or a heat map, by the extension."""
    call(mutations, options, model=open_model(options))
    print(options.out)


def register(commands: Any) -> None:
    add_command(commands, contacts_command, *MODEL, "--out")
    scan = add_command(commands, mutations_command, *MODEL, "--out")
    scan.add_argument(
        "wild_type", type=Path, metavar="WILDTYPE.fasta", help="aligned to the family"
    )
