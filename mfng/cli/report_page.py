"""One self-contained page about one run or several."""

import base64
import io
import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

import mfng.plots as plots
from mfng.config.load import run_dataset
from mfng.config.saved import load
from mfng.errors import UserError
from mfng.evaluation.kernel_pca import analyze_layers
from mfng.model import visible_layers
from mfng.progress import Progress
from mfng.storage.run_folder import RunFolder


def _embed(figure: Figure, description: str) -> dict[str, str]:
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return {"data": base64.b64encode(stream.getvalue()).decode(), "description": description}


def _describe_run(name: str, folder: RunFolder, trust: bool) -> dict[str, Any]:
    model, lines = load(folder.path, trust), folder.read_metrics()
    figures = [
        _embed(plots.samples(model), "Samples from independent chains"),
        _embed(plots.chains(model), "Gibbs chains over time"),
    ]
    if len(model.layers) > len(visible_layers(model)):
        figures.append(_embed(plots.filters(model), "Filters, back-projected to the visible units"))
    note = None
    try:
        dataset = run_dataset(folder.path, trust)
        figures.append(_embed(plots.activity(model, dataset), "Activity of each unit on the data"))
        analyses = analyze_layers(model, dataset)
        figures.append(_embed(plots.kernel_pca(analyses), "Kernel PCA of each layer"))
    except UserError as error:
        note = f"Some pictures are left out: {error}"
    scored: dict[str, Any] = next((line for line in reversed(lines) if "log_z" in line), {})
    return {
        "name": name,
        "model": f"{type(model).__name__} {'-'.join(str(layer.size) for layer in model.layers)}",
        "last": lines[-1] if lines else {"update": 0, "epoch": 0, "train_seconds": 0},
        "scored": scored,
        "scores": {
            key.removesuffix("_log_likelihood").replace("_", " "): value
            for key, value in scored.items()
            if key.endswith("_log_likelihood") and value is not None
        },
        "figures": figures,
        "note": note,
        "config": folder.config.read_text("utf-8"),
    }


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
    return jinja2.Template(template, autoescape=True).render(
        runs=runs,
        learning=_embed(plots.learning_curves(folders), "Log-likelihood by epoch and by second"),
        solver=_embed(plots.solver_curves(folders), "Solver iterations and residuals"),
    )
