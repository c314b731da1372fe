"""Reproduce the three tables and Figures 4 to 9 of Montavon and Müller (2012).

Run it again with the same --out to go on from where it was stopped.
"""

import argparse
import itertools
import logging
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

import mfng
from mfng.coding.rows import Rows
from mfng.evaluation.kernel_pca import LayerAnalysis
from mfng.evaluation.result import as_json
from mfng.plots.layers import draw_projection
from mfng.plots.pictures import back_projections, draw_rows
from mfng.plots.style import save
from mfng.sampling.draw import decode, draw_states
from mfng.storage.archive import read_archive, write_archive
from mfng.tables.table import table_of
from mfng.training.start import recenter

CONFIG = Path(__file__).resolve().parents[1] / "yaml_configs" / "mnist_centered.yaml"
LEVELS = (2, 0, -2)
SETTINGS = list(itertools.product(LEVELS, LEVELS))  # the offsets' logit, then the bias
LONG_SETTINGS = [(-2, -2), (0, -2), (2, -2)]  # centered, a little off, far off
UNITS = 50  # of the fully connected model in the conditioning table
TITLES = {
    "conditioning": "Condition number",
    "error": "Top-layer error",
    "log_likelihood": "Log-likelihood",
}
PAPER = {
    "conditioning": [2.26, 21.97, 839.59, 83.43, 2.75, 95.57, 866.00, 22.95, 2.24],
    "error": [0.119, 0.194, 0.285, 0.133, 0.090, 0.127, 0.368, 0.323, 0.114],
    "log_likelihood": [-81.5, -86.5, -88.9, -83.5, -81.2, -85.6, -88.1, -83.3, -80.4],
}

Setting = tuple[int, int]


def label(setting: Setting) -> str:
    return f"offset sigm({setting[0]}), bias {setting[1]}"


def exact_condition_number(offset: int, bias: int) -> float:
    p = expit(bias)
    return 1 + 2 * (UNITS - 1) * (p - expit(offset)) ** 2 / (p * (1 - p))


class Experiment:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.out = options, options.out
        test = table_of(mfng.datasets.MNIST("test"))
        chosen = test.spread(options.rows)
        self.digits, self.labels = test.take(chosen), test.labels[chosen]
        self.per_epoch = len(self.trainer((0, 0)).dataset) // 25

    def trainer(self, setting: Setting) -> mfng.Trainer:
        start = [f"model.hidden_offset={expit(setting[0])}", f"model.hidden_bias={setting[1]}"]
        return mfng.load_config(CONFIG, start + self.options.set)

    def folder(self, setting: Setting) -> Path:
        return self.out / "offset{}_bias{}".format(*setting)

    def stages(self, setting: Setting) -> list[float]:
        """Epochs after which a setting is measured: half decades for the long runs."""
        short, long = self.options.epochs, self.options.long_epochs
        if setting not in LONG_SETTINGS:
            return [short]
        halves = [10 ** (power / 2) for power in range(math.ceil(2 * math.log10(long)))]
        return sorted({*halves, short, long})

    def model_file(self, setting: Setting, epochs: float) -> Path:
        return self.folder(setting) / f"model_{round(epochs * self.per_epoch)}.npz"

    def train(self, setting: Setting) -> None:
        stages = self.stages(setting)
        if not self.model_file(setting, stages[-1]).exists():
            trainer = self.trainer(setting)
            trainer.epochs = stages[-1]
            trainer.callbacks = [
                mfng.Snapshots(at_updates=[round(x * self.per_epoch) for x in stages])
            ]
            trainer.train(self.folder(setting), resume=True)

    def measure(self, setting: Setting, epochs: float) -> dict:
        source = self.model_file(setting, epochs)
        path = source.with_suffix(".results.npz")
        if not path.exists():
            model, steps = mfng.load(source), self.options.ais_steps
            layers = mfng.analyze_layers(model, self.digits, self.labels, rows=len(self.labels))
            result = mfng.evaluate(
                model, self.digits, hidden="ais", chains=64, steps=steps, max_steps=steps,
                clamped_steps=min(steps, 1000),
            )  # fmt: skip
            # An export has no offsets, and sampling starts from them.
            recenter(model, Rows(table_of(mfng.datasets.Array(self.digits)), model), centered=True)
            header = as_json(result) | {
                "errors": [layer.error for layer in layers.values()],
                "error": layers["h2"].error,
            }
            arrays = {
                "residuals": layers["h2"].residuals,
                "projection": layers["h2"].projection,
                "samples": decode(model, draw_states(model, 36, min(steps, 2000))),
            }
            write_archive(path, header, arrays)
        header, arrays = read_archive(path, "Delete it and run this again.")
        return header | arrays

    def conditioning(self, setting: Setting) -> dict:
        path = self.folder(setting) / "conditioning.npz"
        if not path.exists():
            model = mfng.BoltzmannMachine(UNITS, dtype="float64")
            model.params["bias0"].set_value(np.full(UNITS, float(setting[1])))
            model.offsets["v"].set_value(np.full(UNITS, expit(setting[0])))
            result = mfng.conditioning(model, samples=self.options.samples, steps=2)
            write_archive(
                path, {"conditioning": result.condition_number, "projected": result.projected}, {}
            )
        return read_archive(path, "Delete it and run this again.")[0]


def missed_mass(result: dict) -> float:
    """How far a mean-field bound on log Z lies above the estimate, if it does."""
    return max(0.0, result["log_z_lower_bound"] - result["log_z"])


def tables(results: dict[Setting, dict]) -> str:
    def cell(key: str, setting: Setting, paper: float) -> str:
        ours = results[setting]
        if key == "conditioning":
            exact = exact_condition_number(*setting)
            return f"{ours[key]:.3g} / {exact:.3g} / {ours['projected']:.3g} ({paper:g})"
        if key == "error":
            return f"{ours[key]:.3f} ({paper:.3f})"
        if (missed := missed_mass(ours)) > 0:
            return f"{ours[key]:.1f}, but at most {ours[key] - missed:.1f} ({paper:.1f})"
        return f"{ours[key]:.1f}{'' if ours['reliable'] else '?'} ({paper:.1f})"

    notes = {
        "conditioning": "ours / exact / by the paper's projection (the paper's)",
        "error": "ours (the paper's)",
        "log_likelihood": "ours (the paper's); ? marks a log Z that failed a check",
    }
    lines = []
    for key, title in TITLES.items():
        cells = [cell(key, *pair) for pair in zip(SETTINGS, PAPER[key], strict=True)]
        lines += [f"{title}: {notes[key]}", "", "| | bias 2 | bias 0 | bias -2 |", "|---" * 4 + "|"]
        for row, offset in enumerate(LEVELS):
            lines.append(f"| offset sigm({offset}) | {' | '.join(cells[3 * row : 3 * row + 3])} |")
        lines.append("")
    return "\n".join(lines)


def grid(down: int, across: int, title: str, width: float = 4.6, height: float = 3.8):
    figure = Figure(figsize=(width * across, height * down + 0.3), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(down, across, squeeze=False)


def style(setting: Setting) -> dict:
    line = "-" if setting[0] == setting[1] else "--"
    return {"linestyle": line, "color": f"C{SETTINGS.index(setting)}", "label": label(setting)}


def figures(experiment: Experiment) -> dict[int, Figure]:
    short, long = experiment.options.epochs, experiment.options.long_epochs
    measure, drawn = experiment.measure, {}

    drawn[4], [[left, right]] = grid(1, 2, "Label residuals (solid lines are centered)")
    for setting in SETTINGS:
        residuals = measure(setting, short)["residuals"]
        left.semilogx(np.arange(1, len(residuals)), residuals[1:], **style(setting))
    left.set(xlabel="kernel components", ylabel="residual", title=f"Top layer, {short:g} epochs")
    for setting in LONG_SETTINGS:
        right.plot(
            ["input", "layer 1", "layer 2"],
            measure(setting, long)["errors"],
            marker="o",
            **style(setting),
        )
    right.set(ylabel="area under the residual curve", title=f"By layer, {long:g} epochs")
    left.legend(fontsize=6.5)
    right.legend()

    drawn[5], [axes] = grid(1, 2, "Convergence")
    for panel, key in zip(axes, ("error", "log_likelihood"), strict=True):
        for setting in LONG_SETTINGS:
            stages = experiment.stages(setting)
            panel.semilogx(
                stages, [measure(setting, x)[key] for x in stages], marker="o", **style(setting)
            )
        if key == "log_likelihood":
            found = [(x, measure(s, x)) for s in LONG_SETTINGS for x in stages]
            if wrong := [(x, result[key]) for x, result in found if missed_mass(result)]:
                panel.plot(
                    *zip(*wrong, strict=True), "kx", ms=10, label="too high: AIS missed a mode"
                )
        panel.set(xlabel="epochs", ylabel=TITLES[key])
        panel.legend()

    for number, layer in [(6, "h1"), (7, "h2")]:
        drawn[number], [axes] = grid(1, 3, f"Filters of {layer} after {long:g} epochs", 4, 4.2)
        for panel, setting in zip(axes, LONG_SETTINGS, strict=True):
            model = mfng.load(experiment.model_file(setting, long))
            draw_rows(panel, model, back_projections(model)[layer][:49], signed=True)
            panel.set_title(label(setting))

    drawn[8], axes = grid(3, 3, f"Samples after {short:g} epochs", 2.8, 3)
    for panel, setting in zip(axes.flat, SETTINGS, strict=True):
        draw_rows(panel, model, measure(setting, short)["samples"])
        panel.set_title(label(setting), fontsize=10)

    stages = experiment.stages(LONG_SETTINGS[0])
    drawn[9], rows = grid(
        3, len(stages), "Kernel PCA of the top layer, coloured by digit", 2.4, 2.5
    )
    for axes, setting in zip(rows, LONG_SETTINGS, strict=True):
        for panel, epochs in zip(axes, stages, strict=True):
            found = measure(setting, epochs)
            analysis = LayerAnalysis(
                found["residuals"], found["error"], found["projection"], experiment.labels
            )
            dots = draw_projection(panel, analysis)
            panel.set_title(f"epoch {epochs:.3g}", fontsize=10)
        axes[0].set_ylabel(label(setting))
    drawn[9].legend(
        dots, np.unique(experiment.labels).tolist(), loc="outside right center", frameon=False
    )
    return drawn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/centering"))
    parser.add_argument("--epochs", type=float, default=10, help="for the tables")
    parser.add_argument("--long-epochs", type=float, default=100, help="for three of the settings")
    parser.add_argument("--rows", type=int, default=500, help="test digits")
    parser.add_argument("--ais-steps", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=100_000, help="for the conditioning")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mfng").setLevel(logging.INFO)
    experiment, results = Experiment(options), {}
    for setting in SETTINGS:
        logging.getLogger("mfng").info(label(setting))
        experiment.train(setting)
        results[setting] = experiment.measure(setting, options.epochs)
    for setting in SETTINGS:
        results[setting] |= experiment.conditioning(setting)
    for number, figure in figures(experiment).items():
        save(figure, options.out / f"figure{number}.png")
    (options.out / "tables.md").write_text(tables(results))
    print(tables(results))


if __name__ == "__main__":
    main()
