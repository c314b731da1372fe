"""mfng.fit."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mfng.component import Count, Natural, Positive, arguments_of, checked
from mfng.config.saved import load
from mfng.datasets.sources import ColumnKey, as_dataset
from mfng.errors import UserError
from mfng.fitting.budget import Budget
from mfng.fitting.folder import FitFolder, read_state
from mfng.fitting.groups import with_groups
from mfng.fitting.kinds import Plan, plan_columns
from mfng.fitting.numbers import with_bins
from mfng.fitting.recipe import Loaded
from mfng.fitting.search import Search
from mfng.inference.couplings import couplings
from mfng.model import Model
from mfng.progress import log, results
from mfng.storage.outputs import check_output
from mfng.storage.run_folder import RunFolder
from mfng.tables.table import Dataset, table_of

_COUPLINGS = ("couplings.csv", "couplings.png")


@dataclass
class Request:
    """What `fit` was asked for. No `sizes` leave the hidden layers to it."""

    sizes: tuple[int, ...] | None
    budget: Budget
    seed: int = 0
    out: Path | None = None
    resume: bool = False
    categorical: Sequence[ColumnKey] = ()
    real: Sequence[ColumnKey] = ()


def _plan(dataset: Dataset, request: Request) -> Plan:
    is_chosen, is_pairwise = bool(arguments_of(dataset).get("columns")), request.sizes == ()
    plan = plan_columns(
        table_of(dataset), request.categorical, request.real, is_chosen, is_pairwise
    )
    plan = plan if is_pairwise else with_bins(plan)
    return with_groups(plan) if request.budget.seconds and request.sizes is None else plan


def _as_planned(dataset: Dataset, plan: Plan) -> Dataset:
    """The dataset that config.yaml will name: the planned columns, in the units' order."""
    table, changes = plan.table, dict[str, Any]()
    keys = [name or x for x, name in enumerate(table.names or [""] * table.cells.shape[1], 1)]
    if table.columns.tolist() != table_of(dataset).columns.tolist():
        changes["columns"] = [keys[x] for x in table.columns]
    if table.standardize:
        changes["standardize"] = True
    if table.bins:
        changes["bins"] = {keys[x]: edges for x, edges in table.bins.items()}
    planned = type(dataset)(**arguments_of(dataset) | changes)
    table_of(planned, known=table)
    return planned


def _search_and_train(search: Search, dataset: Dataset, folder: FitFolder | None) -> Model:
    plan, published = search.plan, search.best
    log.info("Trying settings")
    for _ in search.run():
        if folder and search.best and search.best is not published:
            folder.publish_trial(search.best.recipe.trainer(dataset, plan, search.seed))
            published = search.best
        if folder:
            folder.save()
    outcome, trainer = search.outcome(), search.last_trainer(dataset)
    with folder.next_run() if folder else contextlib.nullcontext() as inner:
        trainer.train(inner)
        for name in _COUPLINGS if inner and not outcome.recipe.hidden else ():
            couplings(trainer.model, out=inner / name)  # type: ignore[operator]
    if folder:
        folder.is_finished = True
        folder.save()
    how = "further" if trainer.start_from else "with these settings"
    results.info(
        f"data         {len(plan.table):,} rows; columns: {plan.describe()}\n{outcome}\n"
        f"The saved model was then trained {how} on all rows."
    )
    for warning in outcome.warnings:
        log.warning("Warning: %s", warning)
    return trainer.model


def _fit_into(out: Path, search: Search, dataset: Dataset, request: Request) -> Model:
    for name in _COUPLINGS if request.sizes == () else ():
        check_output(out / name, (".csv", ".png"), dataset)
    settings = {"--seed": request.seed, "--hidden": repr(request.sizes)}
    settings["use of -t"] = bool(request.budget.seconds)
    with RunFolder(out).locked():
        folder = FitFolder(out, search, settings)
        if (state := read_state(out)) and request.resume:
            folder.restore(*state)
        elif RunFolder(out).holds_a_run:
            raise UserError(f"{out} holds no search of mfng fit to resume. Choose another --out.")
        if folder.is_finished:
            log.warning("The fit in %s has finished. A longer -t would continue it.", out)
            return load(out)
        folder.save()
        try:
            return _search_and_train(search, _as_planned(dataset, search.plan), folder)
        except KeyboardInterrupt:
            if RunFolder(out).has_checkpoint:
                log.warning("The best model so far is in %s. Continue with --resume.", out)
            raise


@functools.singledispatch
def fit_dataset(dataset: Dataset, request: Request) -> Model:
    """For a table. Other kinds of data register their own way."""
    plan = _plan(dataset, request)
    search = Search(plan, request.sizes, request.seed, request.budget)
    log.info("Columns: %s", plan.describe())
    if "real" in plan.kinds and not plan.table.names:
        log.info("Real columns get Gaussian units. For grey values, use --binarize.")
    if request.out:
        return _fit_into(request.out, search, dataset, request)
    try:
        return _search_and_train(search, Loaded(plan.table), None)
    except KeyboardInterrupt:
        if search.best is None:
            raise
        log.warning("Interrupted. This is the best model so far, which saw most of the rows.")
        return search.best.model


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
    resume: bool = False,
    **reading: Any,
) -> Model:
    """Train a model on a table, choosing its units and settings by the held-out likelihood.

    The logger "mfng" tells of the trials and the result at the level INFO, and warns of doubts.
    Ctrl-C leaves the best model so far in `out`, or without one returns it.

    Args:
        data: A path, an array, a sparse matrix, a DataFrame or a dataset. It may have gaps. An
            alignment gets a Potts model, or with `hidden` an RBM.
        hidden: The size of the hidden layer, or of several, or () for a pairwise model. By default
            there is one, of a chosen size.
        time_budget: Seconds for everything but compiling. Stronger models are then tried too.
            Without it the work is fixed, so that a seed always gives the same model.
        seed: Decides the held-out rows and all draws.
        out: A run folder to save the model in, with the chosen settings as config.yaml.
        categorical: Columns that hold categories, by name or by number from 1.
        real: Columns that hold measurements, likewise.
        resume: Go on with the fit in `out`. `time_budget` then counts its earlier work too.
        **reading: The options of `mfng.datasets.File` or `Array`, such as drop=["site"].

    Example:
        >>> import mfng, pandas as pd
        >>> frame = pd.DataFrame({"rain": ["yes", "no"] * 50, "sky": ["grey", "blue"] * 50})
        >>> model = mfng.fit(frame, hidden=(), time_budget=2)
        >>> mfng.evaluate(model, frame).log_likelihood > -1.3  # independent columns get -1.39
        True
    """
    if resume and not out:
        raise UserError("To resume, name the run folder with 'out'.")
    if out and (run := RunFolder(out)):
        if out.is_file() or (not resume and (run.holds_a_run or run.config.exists())):
            raise UserError(f"{out} is taken. Choose another --out, use --resume, or delete it.")
        if resume and not time_budget and (state := read_state(out)):
            time_budget = state[0]["seconds"]
    sizes = None if hidden is None else tuple(np.atleast_1d(hidden).tolist())
    request = Request(sizes, Budget(time_budget), seed, out, resume, categorical, real)
    return fit_dataset(as_dataset(data, **reading), request)
