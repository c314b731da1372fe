"""mfng.fit."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mfng.component import Count, Natural, Positive, arguments_of, checked
from mfng.datasets.sources import ColumnKey, as_dataset
from mfng.errors import UserError
from mfng.evaluation.result import kind_of_figure
from mfng.fitting.budget import Budget
from mfng.fitting.kinds import Plan, plan_columns
from mfng.fitting.recipe import Loaded
from mfng.fitting.search import Outcome, Search
from mfng.inference.couplings import couplings
from mfng.model import Model
from mfng.progress import log, results
from mfng.storage.outputs import check_output
from mfng.storage.run_folder import RunFolder
from mfng.tables.table import Dataset, table_of

_COUPLINGS = ("couplings.csv", "couplings.png")


def _as_planned(dataset: Dataset, plan: Plan) -> Dataset:
    """The dataset that config.yaml will name: the planned columns, in the units' order."""
    table, changes = plan.table, dict[str, Any]()
    if table.columns.tolist() != table_of(dataset).columns.tolist():
        names = table.names or [""] * table.cells.shape[1]
        changes["columns"] = [names[x] or x + 1 for x in table.columns.tolist()]
    if table.standardize:
        changes["standardize"] = True
    planned = type(dataset)(**arguments_of(dataset) | changes)
    table_of(planned, known=table)
    return planned


def _summary(plan: Plan, outcome: Outcome) -> str:
    result = outcome.held_out
    kind = kind_of_figure(result) + ("" if result.reliable else " that failed a check")
    return (
        f"data         {len(plan.table):,} rows; columns: {plan.describe()}\n"
        f"chosen       {outcome.recipe} (of {outcome.trials} trials)\n"
        f"held-out     {result.log_likelihood:.3f} nats a row, on {outcome.held_out_rows:,.0f} "
        f"rows ({kind})\n"
        f"independent  {outcome.independent:.3f} nats a row, on the same rows\n"
        "The saved model was then trained with these settings on all rows."
    )


@functools.singledispatch
def fit_dataset(
    dataset: Dataset, sizes: tuple[int, ...] | None, budget: Budget, seed: int, out: Path | None,
    **kinds: Sequence[ColumnKey],
) -> Model:  # fmt: skip
    """For a table. Other kinds of data register their own way."""
    for name in _COUPLINGS if out and sizes == () else ():
        check_output(out / name, (".csv", ".png"), dataset)  # type: ignore[operator]
    is_chosen = bool(arguments_of(dataset).get("columns"))
    plan = plan_columns(table_of(dataset), **kinds, keep_all=is_chosen, pairwise=sizes == ())
    search = Search(plan, sizes, seed, budget)
    log.info("Columns: %s", plan.describe())
    if "real" in plan.kinds and not plan.table.names:
        log.info("Real columns get Gaussian units. For grey values, use --binarize.")
    log.info("Trying settings")
    outcome = search.run()
    planned = _as_planned(dataset, plan) if out else Loaded(plan.table)
    trainer = outcome.recipe.trainer(planned, plan, seed, time_budget=budget.share(0.9))
    trainer.train(out)
    if out and sizes == ():
        for name in _COUPLINGS:
            couplings(trainer.model, out=out / name)
    results.info(_summary(plan, outcome))
    for warning in outcome.warnings:
        log.warning("Warning: %s", warning)
    return trainer.model


@checked
def fit(
    data: Any,
    hidden: Count | Sequence[Count] | None = None,
    time_budget: Positive | None = None,
    seed: Natural = 0,
    out: Path | None = None,
    *,
    categorical: Sequence[ColumnKey] = (),
    real: Sequence[ColumnKey] = (),
    **reading: Any,
) -> Model:
    """Train a model on a table, choosing its units and settings by the held-out likelihood.

    The logger "mfng" tells of the trials and the result at the level INFO, and warns of doubts.

    Args:
        data: A path, an array, a sparse matrix, a DataFrame or a dataset. It may have gaps. An
            alignment gets a Potts model, or with `hidden` an RBM.
        hidden: The size of the hidden layer, or of several, or () for a pairwise model. By default
            there is one, of a chosen size.
        time_budget: Seconds for everything but compiling. Without it the work is fixed, so that a
            seed always gives the same model.
        seed: Decides the held-out rows and all draws.
        out: A run folder to save the model in, with the chosen settings as config.yaml.
        categorical: Columns that hold categories, by name or by number from 1.
        real: Columns that hold measurements, likewise.
        **reading: The options of `mfng.datasets.File` or `Array`, such as drop=["site"].

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": ["yes", "no"] * 50, "sky": ["grey", "blue"] * 50})
        >>> model = mfng.fit(frame, hidden=(), time_budget=2)
        >>> mfng.evaluate(model, frame).log_likelihood > -1.3  # independent columns get -1.39
        True
    """
    budget, folder = Budget(time_budget), out and RunFolder(out)
    if out and folder and (folder.holds_a_run or folder.config.exists() or out.is_file()):
        raise UserError(f"{out} is taken. Choose another --out, or delete it.")
    sizes = None if hidden is None else tuple(np.atleast_1d(hidden).tolist())
    dataset = as_dataset(data, **reading)
    return fit_dataset(dataset, sizes, budget, seed, out, categorical=categorical, real=real)
