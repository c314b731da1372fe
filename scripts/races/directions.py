"""Updates and seconds that each direction needs to reach a score on MNIST, by batch size."""

import argparse
import functools
import math

import numpy as np

import mfng
from mfng.plots.style import panels, save
from races.common import CONFIGS, conservative_score, digits, markdown, remembered

TARGET = -72.0
NATS_A_DOUBLING = 3.0  # roughly, to guess the next length
MOST_RUNS = 4
EXACT = "!obj:mfng.SampleSpace {}"  # at 2,048 chains, a few steps of CG cost as much and score less
TUNING_UPDATES = {256: 1500, 2048: 600}


def kronecker(rank: int, damping: float, rate: float, max_kl: float) -> list[str]:
    direction = f"!obj:mfng.KroneckerNaturalGradient {{damping: {damping}, rank: {rank}}}"
    return [f"direction={direction}", f"learning_rate={rate}", f"max_kl={max_kl}"]


def metric_free(damping: float, rate: float, max_kl: float) -> list[str]:
    direction = f"!obj:mfng.NaturalGradient {{damping: {damping}, solver: {EXACT}}}"
    return [f"direction={direction}", f"learning_rate={rate}", f"max_kl={max_kl}"]


def plain(momentum: float, rate: float, max_kl: float) -> list[str]:
    return [f"momentum={momentum}", f"learning_rate={rate}", f"max_kl={max_kl}"]


# Each starts from the recipe that was tuned for its family.
CONFIG = {"Kronecker": "mnist_fast", "MFNG": "mnist_sml_tuned", "SML": "mnist_sml_tuned"}
SETTINGS = {
    (2048, "Kronecker"): [
        kronecker(48, *x) for x in [(0.1, 0.3, 8), (0.05, 0.2, 8), (0.05, 0.3, 20), (0.1, 0.5, 8)]
    ],
    (2048, "SML"): [
        plain(*x) for x in [(0, 1.6, 35), (0.6, 1.1, 35), (0.85, 1.1, 35), (0, 2.4, 35)]
    ],
    (2048, "MFNG"): [metric_free(*x) for x in [(0.1, 0.4, 8), (0.03, 0.3, 8), (0.1, 0.8, 20)]],
    (256, "Kronecker"): [
        kronecker(40, *x) for x in [(0.12, 0.18, 40), (0.12, 0.27, 40), (0.06, 0.14, 40)]
    ],
    (256, "SML"): [plain(*x) for x in [(0, 1.1, 100), (0, 1.6, 100), (0.5, 1.1, 100)]],
    (256, "MFNG"): [metric_free(*x) for x in [(0.3, 0.3, 8), (1, 1, 8), (0.3, 0.5, 8)]],
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sizes", nargs="+", type=int, choices=[256, 2048], default=[256, 2048])
    parser.add_argument("--directions", nargs="+", choices=list(CONFIG), default=list(CONFIG))
    parser.add_argument("--ais-steps", type=int, default=8000)


def attempt(size: int, name: str, index: int, updates: int, options: argparse.Namespace) -> dict:
    def measure() -> dict:
        sizes = [f"batch_size={size}", f"negative_phase.chains={size}"]
        changes = [*sizes, *SETTINGS[size, name][index], f"updates={updates}", "time_budget=null"]
        changes += ["rate_multipliers.W2=0.2"]  # short runs would leave the top layer behind
        trainer = mfng.load_config(CONFIGS / f"{CONFIG[name]}.yaml", changes)
        trainer.dataset = digits(validate=True)[0]
        found = {"updates": updates, "seconds": trainer.train()[-1]["train_seconds"]}
        return found | conservative_score(trainer.model, True, options.ais_steps)

    return remembered(options.out / f"{name}_{size}_setting{index}_{updates}.json", measure)


def climb(size: int, name: str, options: argparse.Namespace) -> tuple[int, list[dict]]:
    """The best setting on the validation rows, and its runs, until they enclose the target. The
    rate falls to zero over a run, so each length is a run of its own.
    """
    run, first = functools.partial(attempt, size, name, options=options), TUNING_UPDATES[size]
    tuning = [run(index, first) for index in range(len(SETTINGS[size, name]))]
    best = int(np.argmax([x["score"] for x in tuning]))
    runs = [tuning[best]]
    while len({x["test"] > TARGET for x in runs}) < 2 and len(runs) < MOST_RUNS:
        gap = TARGET - runs[-1]["test"]
        doublings = np.clip((gap + math.copysign(0.5, gap)) / NATS_A_DOUBLING, -1, 1.5)
        runs.append(run(best, round(runs[-1]["updates"] * 2 ** float(doublings) / 10) * 10))
    ends = [x["updates"] for x in runs[-2:]]
    if max(ends) > 2 * min(ends):  # the curve bends, so a long chord would cross too late
        runs.append(run(best, round(min(ends) ** 0.3 * max(ends) ** 0.7 / 10) * 10))
    # A shared machine only ever adds time, so the quickest run says what an update costs.
    pace = min(x["seconds"] / x["updates"] for x in [*tuning, *runs])
    return best, sorted(
        (x | {"seconds": pace * x["updates"]} for x in runs), key=lambda x: x["updates"]
    )


def crossing(runs: list[dict], key: str) -> str:
    """Between the runs on either side of the target, on a log scale."""
    scores = np.maximum.accumulate([x["test"] for x in runs])
    value = math.exp(np.interp(TARGET, scores, np.log([x[key] for x in runs])))
    return f"{'over ' if scores[-1] < TARGET else 'under ' * int(scores[0] > TARGET)}{value:,.0f}"


def run(options: argparse.Namespace) -> str:
    figure, axes = panels(2, width=4.8, height=4)
    lines = []
    for size in options.sizes:
        for name in options.directions:
            best, runs = climb(size, name, options)
            style = {"color": f"C{list(CONFIG).index(name)}", "ls": "-" if size > 256 else "--"}
            for panel, key in zip(axes, ("updates", "seconds"), strict=True):
                xs, ys = [x[key] for x in runs], [x["test"] for x in runs]
                panel.plot(xs, ys, marker="o", ms=4, label=f"{name}, {size:,}", **style)
            lines.append([f"{size:,}", name, crossing(runs, "updates"), crossing(runs, "seconds")])
            lines[-1].append(", ".join(SETTINGS[size, name][best]))
    for panel, label in zip(axes, ("updates", "seconds on one thread"), strict=True):
        panel.axhline(TARGET, color="0.5", lw=0.8)
        panel.set_xscale("log", base=2)
        panel.set(xlabel=label, ylabel="test score (nats a digit)")
        panel.xaxis.set_major_formatter("{x:g}")
    entries = axes[0].get_legend_handles_labels()
    figure.legend(*entries, title="direction, chains", loc="outside right center", frameon=False)
    save(figure, options.out / "directions.png")
    return markdown(["Chains and rows", "Direction", "Updates", "Seconds", "Setting"], lines)
