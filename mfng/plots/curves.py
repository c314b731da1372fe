"""Curves from the metrics of one run or several."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mfng.plots.style import literal, panels
from mfng.storage.run_folder import RunFolder

Lines = Sequence[Mapping[str, Any]]
Runs = Mapping[str, Lines | str | Path]

_AXES = {"epoch": "epoch", "train_seconds": "training seconds"}


def _read(run: Lines | str | Path) -> Lines:
    """The last stage's lines: earlier stages trained other models."""
    lines = RunFolder(Path(run)).read_metrics() if isinstance(run, str | Path) else run
    return [line for line in lines if line.get("phase") == lines[-1].get("phase")]


def _draw(panel: Any, lines: Lines, x: str, y: str, **style: Any) -> Any:
    points = [line for line in lines if line.get(y) is not None]
    if not points:
        return None
    panel.set_xlabel(_AXES[x])
    panel.grid(True, alpha=0.25)
    marker = "." if len(points) < 40 else ""
    return panel.plot([p[x] for p in points], [p[y] for p in points], marker=marker, **style)[0]


def _finish(figure: Figure, curves: dict[str, Any], nothing: str) -> Figure:
    if curves:
        figure.legend(
            list(curves.values()),
            list(curves),
            loc="outside lower center",
            ncols=min(3, len(curves)),
            frameon=False,
        )
    else:
        figure.clear()
        figure.set_figheight(0.6)
        figure.text(0.5, 0.5, nothing, ha="center", va="center")
    return figure


def learning_curves(runs: Runs) -> Figure:
    """Log-likelihood by epoch and by second, as the callback `mfng.Likelihood` logs it.

    Args:
        runs: Run folders, or the lines that `Trainer.train` returns, by name.

    Example:
        >>> import mfng.plots, numpy as np
        >>> data, callbacks = mfng.datasets.Array(np.eye(4)), [mfng.Likelihood()]
        >>> lines = mfng.Trainer(data, mfng.DBM([4, 2]), updates=3, callbacks=callbacks).train()
        >>> mfng.plots.learning_curves({"first": lines}).savefig("curves.png")
    """
    figure, axes = panels(2, height=4)
    curves = {}
    for index, (name, run) in enumerate(runs.items()):
        lines, colour = _read(run), f"C{index % 10}"
        keys = dict.fromkeys(k for line in lines for k in line if k.endswith("_log_likelihood"))
        for key in (key for key in keys if not key.startswith("best_")):
            part = key.removesuffix("_log_likelihood")
            style = "--" if part == "train" and len(keys) > 1 else "-"
            doubtful = [line for line in lines if line.get("reliable") is False and line.get(key)]
            for panel, x in zip(axes, _AXES, strict=True):
                if curve := _draw(panel, lines, x, key, color=colour, linestyle=style):
                    curves[literal(f"{name}, {part}")] = curve
                if doubtful:
                    [curves["log Z unreliable"]] = panel.plot(
                        [p[x] for p in doubtful],
                        [p[key] for p in doubtful],
                        "x",
                        color="0.35",
                        markersize=4,
                    )
    axes[0].set_ylabel("log-likelihood (nats a row)")
    return _finish(figure, curves, "No likelihood was logged. Add the callback mfng.Likelihood.")


def solver_curves(runs: Runs) -> Figure:
    """Iterations and residuals of the iterative solvers.

    Args:
        runs: Run folders, or the lines that `Trainer.train` returns, by name.

    Example:
        >>> import mfng.plots, numpy as np
        >>> data, paper = mfng.datasets.Array(np.eye(4)), mfng.NaturalGradient(solver=mfng.MinRes())
        >>> lines = mfng.Trainer(data, mfng.DBM([4, 2]), updates=3, direction=paper).train()
        >>> figure = mfng.plots.solver_curves({"MinRes": lines})
    """
    figure, axes = panels(2)
    curves = {}
    for index, (name, run) in enumerate(runs.items()):
        for panel, key in zip(axes, ("solver_iterations", "solver_residual"), strict=True):
            if curve := _draw(panel, _read(run), "epoch", key, color=f"C{index % 10}"):
                curves[literal(name)] = curve
    axes[0].set(ylabel="iterations an update", ylim=(0, 1.1 * axes[0].get_ylim()[1]))
    axes[1].set(ylabel="relative residual", yscale="log")
    return _finish(figure, curves, "No run used an iterative solver.")
