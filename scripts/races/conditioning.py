"""Time to reach a likelihood on NLTCS, with a pairwise and a third-order model."""

import argparse
import functools
import itertools
import math
import statistics
from pathlib import Path

import mfng
from mfng.coding.rows import Rows
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.tables.table import table_of
from races.common import markdown, remembered

OPTIMUM = -6.02547  # of the pairwise model, on the training rows
MODELS = {
    "pairwise": (lambda: mfng.BoltzmannMachine(16), OPTIMUM - 0.005),
    "third-order": (lambda: mfng.FactoredThirdOrder([8, 8, 8], 16, weight_scale=0.2), -6.05),
}
SEEDS = (1, 2, 3)
LENGTHS = [round(50 * 1.5**power) for power in range(15)]


def plain(rates: tuple, centering: str) -> list[dict]:
    return [
        {
            "direction": mfng.SML(),
            "learning_rate": rate,
            "momentum": momentum,
            "centering": centering,
        }
        for rate, momentum in itertools.product(rates, (0.5, 0.9))
    ]


def natural(direction: type, pairs: list[tuple], **more) -> list[dict]:
    return [
        {"direction": direction(damping, **more), "learning_rate": rate, "centering": "fixed"}
        for damping, rate in pairs
    ]


def entrants(model: str) -> dict[str, list[dict]]:
    """Six settings each."""
    rates = (2, 4, 8) if model == "pairwise" else (0.5, 1, 2)
    pairs = [(0.03, 0.2), (0.05, 0.3), (0.05, 0.6), (0.1, 0.3), (0.1, 0.8), (0.2, 0.8)]
    if model != "pairwise":
        pairs = [(0.03, 0.02), (0.03, 0.06), (0.1, 0.06), (0.1, 0.2), (0.3, 0.2), (0.3, 0.6)]
    solver = mfng.CG(rtol=0.2, max_iterations=10)
    return {
        "Kronecker": natural(mfng.KroneckerNaturalGradient, pairs),
        "MFNG": natural(mfng.NaturalGradient, pairs, solver=solver),
        "SML": plain(rates, "fixed"),
        "SML, not centered": plain(tuple(rate / 2 for rate in rates), "off"),
    }


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="NLTCS", help="the file nltcs.train.data")
    parser.add_argument("--most-seconds", type=float, default=3.0, help="for one run")


def fastest(name: str, grid: list[dict], options: argparse.Namespace) -> dict:
    """The quickest run that meets the target with two seeds of three. The rate falls to zero
    over a run, so each length is a run of its own.
    """
    (build, target), dataset = MODELS[name], mfng.datasets.File(options.data)
    evaluator = Evaluator(build(), Settings(method="exact"))
    rows = Rows(table_of(dataset), build())

    @functools.cache
    def attempt(index: int, updates: int, seed: int) -> tuple[float, float]:
        trainer = mfng.Trainer(
            dataset, build(), negative_phase=mfng.PersistentChains(512, 1, marginalize=True),
            batch_size=512, max_kl=0.1, updates=updates, seed=seed, schedule=mfng.Linear(),
            **grid[index],
        )  # fmt: skip
        try:
            seconds = trainer.train()[-1]["train_seconds"]
        except mfng.UserError:
            return -math.inf, 0.0
        evaluator.load(trainer.model)
        return evaluator.evaluate(rows).log_likelihood, seconds

    hopeful = list(range(len(grid)))
    for updates in LENGTHS:
        hopeful.sort(key=lambda index: -attempt(index, updates, SEEDS[0])[0])
        first = [attempt(index, updates, SEEDS[0]) for index in hopeful]
        for index, (score, _) in zip(hopeful, first, strict=True):
            if score >= target - 0.002:
                scores, seconds = zip(*(attempt(index, updates, x) for x in SEEDS), strict=True)
                if statistics.median(scores) >= target:
                    found = {"updates": updates, "seconds": statistics.median(seconds)}
                    return found | {"setting": str(grid[index])}
        if first[0][1] > options.most_seconds:
            break
        hopeful = hopeful[:3] if updates > 500 else hopeful
    return {"updates": updates, "seconds": first[0][1], "best": first[0][0]}


def run(options: argparse.Namespace) -> str:
    lines = []
    for name in MODELS:
        for label, grid in entrants(name).items():
            path = options.out / f"{name} {label}.json"
            found = remembered(path, functools.partial(fastest, name, grid, options))
            missed = f" (not reached: {found['best']:.3f})" if "best" in found else ""
            lines.append([name, label, f"{found['updates']:,}", f"{found['seconds']:.3f}{missed}"])
    return markdown(["Model", "Direction", "Updates", "Seconds"], lines)
