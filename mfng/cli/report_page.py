"""One self-contained page about one run or several."""

import base64
import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

import mfng.plots as plots
from mfng.coding.columns import column_labels, file_order, measure, measured, model_columns
from mfng.coding.rows import Rows
from mfng.coding.values import to_series
from mfng.config.load import run_dataset
from mfng.config.saved import load
from mfng.errors import UserError
from mfng.evaluation.check import compare, default_effort
from mfng.evaluation.kernel_pca import analyze_layers
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.evaluation.result import kind_of_figure
from mfng.families.alphabets import alphabet_of
from mfng.families.fasta import to_fasta
from mfng.families.pictures import comparison, contact_map
from mfng.families.predictions import contacts
from mfng.model import Model, input_layers, visible_layers
from mfng.models.boltzmann import BoltzmannMachine
from mfng.models.dbm import DBM
from mfng.models.table import TableMachine
from mfng.plots.pictures import far_mode_figure, image_side, rows_figure
from mfng.progress import Progress
from mfng.sampling.draw import decode, draw_like, draw_states
from mfng.storage.run_folder import RunFolder
from mfng.tables.table import Dataset, table_of

_SAMPLES, _PICTURED, _SCORED_ROWS = 2000, 64, 10_000
_TABLE_ROWS, _TABLE_COLUMNS = 10, 24


def _embed(figure: Figure, description: str) -> dict[str, str]:
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return {"data": base64.b64encode(stream.getvalue()).decode(), "description": description}


def _model_name(model: Model) -> str:
    columns = len(model_columns(model))
    hidden = [layer.size for layer in model.layers if not layer.visible]
    kind = type(model).__name__
    if type(model) in (DBM, TableMachine) and "J" not in model.params:
        kind = "RBM" if len(hidden) == 1 else "DBM"
    elif type(model) is BoltzmannMachine and not hidden:
        return f"Pairwise model of {columns:,} columns"
    return f"{kind} {'-'.join(map(str, [columns, *hidden]))}"


def _scores(lines: list[dict[str, Any]], model: Model, rows: Rows | None) -> dict[str, Any]:
    """The last likelihoods that the run logged, or else a quick one of its training rows."""
    scored = next((line for line in reversed(lines) if "log_z" in line), None)
    if scored is None and rows is not None and lines:
        some = Rows(rows.table.subset(rows.table.spread(_SCORED_ROWS)), model)
        result = Evaluator(model, Settings(max_steps=2000, repeats=1)).evaluate(some)
        scored = {"train_log_likelihood": result.log_likelihood, "reliable": result.reliable}
        scored |= {"likelihood_kind": kind_of_figure(result), "epoch": lines[-1]["epoch"]}
    return {
        "scored": scored,
        "scores": {
            key.removesuffix("_log_likelihood").replace("_", " "): value
            for key, value in (scored or {}).items()
            if key.endswith("_log_likelihood") and value is not None
        },
    }


def _sample_table(model: Model, drawn: np.ndarray) -> dict[str, Any] | None:
    columns, drawn = measured(model_columns(model)), measure(model_columns(model), drawn, 0)
    if len(columns) > _TABLE_COLUMNS or all(x.kind == "binary" and not x.name for x in columns):
        return None
    order, labels = file_order(columns), column_labels(columns)
    cells = [
        [f"{float(f'{x:.5g}'):.12g}" if isinstance(x, float) else x for x in series]
        for series in (to_series(columns[x], drawn[:_TABLE_ROWS, x]) for x in order)
    ]
    return {"header": [labels[x] for x in order], "rows": list(zip(*cells, strict=True))}


def _inner_pictures(model: Model, dataset: Dataset | None) -> Iterator[dict[str, str]]:
    if image_side(model) and not input_layers(model):
        yield _embed(plots.chains(model), "Gibbs chains over time")
    if len(model.layers) > len(visible_layers(model)):
        yield _embed(plots.filters(model), "Filters, back-projected to the visible units")
        if dataset is not None:
            yield _embed(plots.activity(model, dataset), "Activity of each unit on the data")
    else:
        with contextlib.suppress(UserError):  # it is not pairwise
            yield _embed(plots.couplings(model), "Couplings between the columns")
    if dataset is not None and table_of(dataset).labels is not None and len(dataset) > 2:
        yield _embed(plots.kernel_pca(analyze_layers(model, dataset)), "Kernel PCA of each layer")


def _family_pictures(
    model: Model, rows: Rows | None, drawn: np.ndarray
) -> Iterator[dict[str, str]]:
    if rows:
        yield _embed(comparison(rows, drawn), "Correlations and principal components")
    with contextlib.suppress(UserError):  # it is not pairwise
        yield _embed(contact_map(contacts(model)), "Predicted contacts")


def _describe_run(name: str, folder: RunFolder, trust: bool) -> dict[str, Any]:
    model, lines = load(folder.path, trust), folder.read_metrics()
    run: dict[str, Any] = {"name": name, "model": _model_name(model), "figures": []}
    try:
        dataset = run_dataset(folder.path, trust)
        rows = Rows(table_of(dataset), model)
    except UserError as error:
        dataset, rows, run["note"] = None, None, f"What needs the data is left out: {error}"
    steps = default_effort(model)[1]
    if rows:
        drawn = draw_like(model, rows.typical(_SAMPLES), _SAMPLES, steps)
        result = compare(rows, drawn)
        run["check"] = result.summary()
        run["comparison"] = _embed(plots.check(result), "Samples against the data")
        if warning := result.nearest.warning():
            run["warning"] = warning
            run["figures"].append(_embed(far_mode_figure(model, result.nearest), "The far mode"))
    elif not input_layers(model):
        drawn = decode(model, draw_states(model, _PICTURED, steps))
    if input_layers(model) and not rows:
        run["figures"] += _inner_pictures(model, None)
    elif alphabet := alphabet_of(model):
        run["sequences"] = to_fasta(drawn[:_TABLE_ROWS], alphabet).decode()
        run["figures"] += _family_pictures(model, rows, drawn)
    else:
        run["table"] = _sample_table(model, drawn)
        if not run["table"]:
            run["figures"].append(
                _embed(rows_figure(model, drawn[:_PICTURED], "Samples"), "Samples")
            )
        run["figures"] += _inner_pictures(model, dataset)
    run["last"] = lines[-1] if lines else {"update": 0, "epoch": 0, "train_seconds": 0}
    return run | _scores(lines, model, rows) | {"config": folder.config.read_text("utf-8")}


def render_report(paths: Sequence[Path], trust: bool = False) -> str:
    for path in paths:
        if not RunFolder(path).config.is_file():
            raise UserError(f"{path} is not a run folder: it has no config.yaml. Check the path.")
    paths = [path.resolve() for path in paths]
    common = os.path.commonpath([path.parent for path in paths])
    folders = {str(path.relative_to(common)): path for path in paths}
    runs = []
    with Progress() as progress:
        for name, path in folders.items():
            progress.announce(f"Drawing {name}")
            runs.append(_describe_run(name, RunFolder(path), trust))
    template = (resources.files("mfng.cli") / "report_page.html").read_text("utf-8")
    learning, solver = plots.learning_curves(folders), plots.solver_curves(folders)
    is_curve = any(np.size(x.get_xdata()) > 1 for panel in learning.axes for x in panel.lines)
    return jinja2.Template(template, autoescape=True).render(
        runs=runs,
        learning=is_curve and _embed(learning, "Log-likelihood by epoch and by second"),
        solver=solver.axes and _embed(solver, "Solver iterations and residuals"),
    )
