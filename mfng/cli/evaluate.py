"""mfng evaluate, check, layers, conditioning and report."""

import argparse
import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from mfng.cli.options import (
    MODEL,
    add_command,
    add_settings,
    add_workers,
    call,
    open_data,
    open_model,
)
from mfng.cluster.annealing import spread_annealing
from mfng.cluster.pool import open_pool
from mfng.coding.rows import Rows
from mfng.datasets.sources import as_dataset
from mfng.errors import UserError
from mfng.evaluation.check import check
from mfng.evaluation.conditioning import conditioning
from mfng.evaluation.kernel_pca import analyze_layers
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.evaluation.outliers import outliers
from mfng.evaluation.result import as_json
from mfng.inference.files import row_labels
from mfng.model import Model
from mfng.storage.archive import write_atomically
from mfng.storage.outputs import PICTURE_SUFFIXES, check_output
from mfng.storage.run_folder import to_json
from mfng.storage.tables import TABLE_SUFFIXES, is_array, write_numbers, write_text
from mfng.tables.table import Dataset, table_of


def _write_scores(
    options: argparse.Namespace, model: Model, data: Dataset, likelihoods: np.ndarray
) -> None:
    path, table = options.per_row, table_of(data).with_blank_rows()
    scores = {"outlier_score": outliers(model, data, options.seed)} if options.outliers else {}
    scores["log_likelihood"] = likelihoods
    cells = np.column_stack(list(scores.values()))
    is_wanted = (
        table.row_names is not None and not is_array(path)
        if options.labels is None
        else options.labels
    )
    if not is_wanted:
        return write_numbers(path, cells, list(scores))
    name, labels = row_labels(Rows(table, model).table)
    return write_text(
        path, [[name, *scores], *np.column_stack([labels.astype(str), cells.astype(str)])]
    )


def evaluate_command(options: argparse.Namespace) -> None:
    """Log-likelihood in nats a row; for a run, of its own data by default."""
    model = open_model(options)
    only_log_z = options.data is None and options.model.is_file() and not options.per_row
    data = None if only_log_z else open_data(options)
    if options.per_row:
        check_output(options.per_row, TABLE_SUFFIXES, data, model)
        if options.labels and is_array(options.per_row):
            raise UserError(f"{options.per_row} cannot hold labels. Write a .csv file.")
    elif options.outliers:
        raise UserError("--outliers adds a column to the file of --per-row. Name one.")
    evaluator = Evaluator(model, call(Settings, options))
    with contextlib.ExitStack() as stack:
        if options.scheduler or options.workers:
            pool = stack.enter_context(
                open_pool(options.scheduler, options.workers, options.chains)
            )
            evaluator.estimator.anneal = spread_annealing(pool, model, options.trust)
        result = evaluator.evaluate_table(None if data is None else table_of(data))
    if options.per_row:
        _write_scores(options, model, data, result.per_row)  # type: ignore[arg-type]
    print(json.dumps(as_json(result)) if options.json else result)


def check_command(options: argparse.Namespace) -> None:
    """Compare a model's samples with the data; for a run, with its own data by default."""
    model, data = open_model(options), open_data(options)
    if options.out:
        check_output(options.out, PICTURE_SUFFIXES, data, model)
    result = call(check, options, model=model, data=data)
    if options.out:
        from mfng.plots import comparison, style  # matplotlib takes a second to import

        style.save(comparison.check(result), options.out)
    print(json.dumps(result.summary()) if options.json else result)


def layers_command(options: argparse.Namespace) -> None:
    """Kernel-PCA error of each layer: how well it represents the labels. Lower is better."""
    labels = None
    if options.labels:
        table = table_of(as_dataset(options.labels))
        labels = table.take(slice(None))[:, -1]
    model = open_model(options)
    analyses = analyze_layers(model, open_data(options), labels, options.rows, options.seed)
    if options.json:
        found = {n: {"error": x.error, "residuals": list(x.residuals)} for n, x in analyses.items()}
        print(json.dumps(found))
    else:
        print("layer\tkernel-PCA error")
        print("\n".join(f"{name}\t{analysis.error:.4f}" for name, analysis in analyses.items()))


def conditioning_command(options: argparse.Namespace) -> None:
    """Estimate the condition number of the Hessian by the weights."""
    result = conditioning(open_model(options), options.samples, seed=options.seed)
    if options.json:
        print(to_json(dataclasses.asdict(result)))
    else:
        print(
            f"condition number  {result.condition_number:.4g} (an estimate that errs low: "
            f"curvatures {result.largest:.4g} and {result.smallest:.4g})\n"
            f"projected         {result.projected:.4g} (the centering paper's estimate)"
        )


def report_command(options: argparse.Namespace) -> None:
    """Write one self-contained page of HTML about a run, or compare several."""
    from mfng.cli.report_page import render_report  # matplotlib takes a second to import

    check_output(options.out, (".html", ".htm"), options.runs)
    page = render_report(options.runs, options.trust)
    write_atomically(options.out, page.encode())
    print(options.out)


def register(commands: Any) -> None:
    likelihood = add_command(commands, evaluate_command, *MODEL, "--data", "--json", "--seed")
    add_settings(
        likelihood,
        Settings,
        method="for log Z",
        hidden="for the sum over hidden units",
        chains="AIS chains in each direction",
        steps="temperatures of the first AIS run",
        max_steps="temperatures of the longest AIS run",
        target_error="add runs until log Z has this standard error",
        repeats="the most runs of the longest kind (4, or more for a lower target)",
        clamped_steps="temperatures for --hidden ais",
    )
    likelihood.add_argument("--per-row", type=Path, metavar="FILE", help="save each row's score")
    likelihood.add_argument(
        "--labels", action=argparse.BooleanOptionalAction, help="before the scores (for alignments)"
    )
    likelihood.add_argument(
        "--outliers", action="store_true", help="add a score that compares rows with different gaps"
    )
    add_workers(likelihood, "share out the AIS chains")

    comparison = add_command(commands, check_command, *MODEL, "--data", "--json", "--seed")
    add_settings(
        comparison,
        check,
        samples="how many (2,000 to 10,000, by size)",
        steps="sweeps for each (600 to 2,000)",
    )
    comparison.add_argument("--out", type=Path, metavar="PICTURE", help="also draw the comparison")

    layers = add_command(commands, layers_command, *MODEL, "--data", "--json", "--seed")
    layers.add_argument("--labels", metavar="FILE", help="one label for each row of DATA")
    add_settings(layers, analyze_layers, rows="how many of them to use")

    hessian = add_command(commands, conditioning_command, *MODEL, "--json", "--seed")
    add_settings(hessian, conditioning, samples="far more than the weights, if you can")

    report = add_command(commands, report_command, "--trust", "--backend", "--out")
    report.add_argument("runs", type=Path, nargs="+", metavar="RUN")
