"""mfng fit."""

import argparse
import logging
from pathlib import Path
from typing import Any

from mfng.cli.models import write_couplings
from mfng.cli.options import (
    DATA_HELP,
    add_command,
    add_data_options,
    add_seed,
    column_list,
    open_data,
)
from mfng.cli.train import default_folder
from mfng.datasets.table import Dataset
from mfng.errors import UserError
from mfng.fitting.kinds import Plan, plan_columns
from mfng.fitting.search import Outcome, Search
from mfng.storage.run_folder import RunFolder

log = logging.getLogger("mfng")


def _sizes(text: str) -> tuple[int, ...]:
    sizes = [] if text.lower() == "none" else [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise argparse.ArgumentTypeError("give sizes such as 400,100, or none")
    return tuple(map(int, sizes))


def _as_planned(dataset: Dataset, plan: Plan) -> Dataset:
    """The dataset that config.yaml will name: the planned columns, in the units' order."""
    table, changes = plan.table, dict[str, Any]()
    if table.columns.tolist() != dataset._table.columns.tolist():
        names = table.names or [""] * table.cells.shape[1]
        changes["columns"] = [names[x] or x + 1 for x in table.columns.tolist()]
    if table.standardize:
        changes["standardize"] = True
    planned = type(dataset)(**dataset._arguments | changes)
    planned._table = table  # so that a large file is read once
    return planned


def _summary(out: Path, plan: Plan, outcome: Outcome) -> str:
    result = outcome.held_out
    kind = result._kind + ("" if result.reliable else " that failed a check")
    return (
        f"run          {out}\n"
        f"data         {len(plan.table):,} rows; columns: {plan.describe()}\n"
        f"chosen       {outcome.recipe} (of {outcome.trials} trials)\n"
        f"held-out     {result.log_likelihood:.3f} nats a row, on {outcome.held_out_rows:,.0f} "
        f"rows ({kind})\n"
        f"independent  {outcome.independent:.3f} nats a row, on the same rows\n"
        "The saved model was then trained with these settings on all rows."
    )


def fit_command(options: argparse.Namespace) -> None:
    """Train on a data file, choosing the settings by the held-out likelihood."""
    out = options.out or default_folder(Path(options.data.replace(":", "_")).stem)
    if RunFolder(out).holds_a_run or RunFolder(out).config.exists() or out.is_file():
        raise UserError(f"{out} is taken. Choose another --out, or delete it.")
    dataset, pairwise = open_data(options), options.hidden == ()
    plan = plan_columns(
        dataset._table, options.categorical, options.real, bool(options.columns), pairwise
    )
    search = Search(plan, options.hidden, options.seed)
    log.info("Columns: %s", plan.describe())
    if "real" in plan.kinds and not plan.table.names:
        log.info("Real columns get Gaussian units. For grey values, use --binarize.")
    log.info("Trying settings. The first trial compiles, which is quick after the first time.")
    outcome = search.run()
    trainer = outcome.recipe.trainer(_as_planned(dataset, plan), plan, options.seed)
    trainer.train(out)
    if pairwise:
        for name in ("couplings.csv", "couplings.png"):
            write_couplings(out / name, trainer.model)
    print(_summary(out, plan, outcome))
    for warning in outcome.warnings:
        log.warning("Warning: %s", warning)


def register(commands: Any) -> None:
    parser = add_command(commands, fit_command, trust=False)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument(
        "--hidden",
        type=_sizes,
        metavar="400,100|none",
        help="hidden layers, or none for a pairwise model (default: one, of a chosen size)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="RUN", help="default: runs/ and the file's name"
    )
    add_seed(parser)
    for flag, what in [("--categorical", "categories"), ("--real", "measurements")]:
        parser.add_argument(
            flag, type=column_list, default=[], metavar="A,B", help=f"columns that hold {what}"
        )
    add_data_options(parser)
