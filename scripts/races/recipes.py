"""mnist_fast.yaml against mnist_sml_tuned.yaml, for equal shares of the budget B."""

import argparse
import itertools
import json
import statistics

import numpy as np

import mfng
from mfng.coding.features import features
from mfng.coding.rows import Rows
from mfng.plots.style import panels, save
from mfng.tables.table import table_of
from races.common import CONFIGS, ShareOfBudget, conservative_score, digits, markdown, remembered

RECIPES = {"mnist_fast": "natural gradient", "mnist_sml_tuned": "tuned SML"}
PAPER_BEST = -67.73


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    parser.add_argument("--budgets", nargs="*", type=float, default=[0.25, 0.5, 1, 5], help="in B")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--validate", action="store_true", help="score held-out training rows")
    parser.add_argument("--ais-steps", type=int, default=15_000)
    parser.add_argument("--set", action="append", default=[], help="use a new --out with this")


def top_layer_error(model: mfng.Model, validate: bool) -> float:
    """Of a ridge classifier with penalty 10, fitted to 10,000 digits' mean-field activations."""
    train, scored = (table_of(dataset) for dataset in digits(validate))
    train = train.subset(slice(10_000))
    fitted, tested = (features(model, Rows(x, model), model.layers[-1]) for x in (train, scored))
    centre, targets = fitted.mean(axis=0), np.eye(10)[train.labels[train.rows]]
    inputs = (fitted - centre).astype(float)
    weights = np.linalg.solve(inputs.T @ inputs + 10 * np.eye(len(centre)), inputs.T @ targets)
    guesses = ((tested - centre) @ weights + targets.mean(axis=0)).argmax(axis=1)
    return float((guesses != scored.labels[scored.rows]).mean())


def run(options: argparse.Namespace) -> str:
    def measure(recipe: str, share: float, seed: int) -> dict:
        trainer = mfng.load_config(CONFIGS / f"{recipe}.yaml", [f"seed={seed}", *options.set])
        clock = ShareOfBudget(share)
        trainer.dataset, trainer.time_budget = digits(options.validate)[0], clock.seconds
        trainer.callbacks, trainer.log_every = [clock], 40
        last = trainer.train()[-1]
        return (
            {"recipe": recipe, "share": share, "threads": options.threads, "seed": seed}
            | {"seconds": last["train_seconds"], "updates": last["update"]}
            | conservative_score(trainer.model, options.validate, options.ais_steps)
            | {"error": top_layer_error(trainer.model, options.validate)}
        )

    stem = "valid" if options.validate else "test"
    for seed, share, recipe in itertools.product(options.seeds, options.budgets, options.recipes):
        path = options.out / f"{stem}_{recipe}_{share:g}B_{options.threads}threads_seed{seed}.json"
        remembered(path, lambda job=(recipe, share, seed): measure(*job))
    groups: dict[tuple, list[dict]] = {}
    for path in sorted(options.out.glob(f"{stem}_*.json")):
        result = json.loads(path.read_text())
        groups.setdefault((result["threads"], result["recipe"], result["share"]), []).append(result)
    groups = dict(sorted(groups.items()))
    save(curves(groups, stem), options.out / f"{stem}.png")
    return markdown(
        ["Recipe", "Threads", "B", "Seconds", "Updates", "Score", "Each seed", "Top-layer error"],
        (
            [
                RECIPES[recipe], threads, f"{share:g}", f"{median(runs, 'seconds'):.0f}",
                f"{median(runs, 'updates'):,.0f}", f"{median(runs, 'score'):.2f}",
                ", ".join(f"{x['score']:.1f}" + "!" * (x["missed"] > 0) for x in runs),
                f"{median(runs, 'error'):.1%}",
            ]
            for (threads, recipe, share), runs in groups.items()
        ),
    )  # fmt: skip


def median(runs: list[dict], key: str) -> float:
    return statistics.median(result[key] for result in runs)


def curves(groups: dict[tuple, list[dict]], stem: str):
    figure, [panel] = panels(1, width=6.4, height=3.8)
    for index, (recipe, label) in enumerate(RECIPES.items()):
        points = [
            runs for (threads, name, _), runs in groups.items() if (threads, name) == (1, recipe)
        ]
        line = [[median(runs, key) for runs in points] for key in ("seconds", "score")]
        panel.semilogx(*line, "o-", color=f"C{index}", label=f"{label} ({recipe}.yaml)")
        each = [[x[key] for runs in points for x in runs] for key in ("seconds", "score")]
        panel.plot(*each, ".", color=f"C{index}", alpha=0.4)
    panel.axhline(PAPER_BEST, color="0.5", ls=":", label="the paper's best, after 8,000 s on a GPU")
    panel.set(xlabel="training seconds on one CPU thread", ylabel=f"{stem} score (nats a digit)")
    panel.xaxis.set_major_formatter("{x:g}")
    panel.grid(True, alpha=0.25)
    panel.legend(loc="lower right", frameon=False)
    return figure
