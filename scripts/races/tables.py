"""mfng fit, with no options but a time budget, on binary benchmark tables."""

import argparse
import contextlib
import itertools
import sys
import time
from pathlib import Path

import numpy as np

import mfng
from mfng.cli.main import main
from mfng.evaluation.result import as_json
from mfng.graph.function import compile_seconds
from races.common import budget_seconds, markdown, remembered
from races.libraries import as_model

HIDDEN_SHARE = 0.2  # of the test cells, for imputation
NAMES = ["nltcs", "dna", "accidents", "bnetflix", "bbc", "nips"]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, help="with NAME.train.data, .valid.data and .test.data, maybe as .gz"
    )
    parser.add_argument("--names", nargs="+", default=NAMES)
    parser.add_argument("--budget", type=float, default=1, help="in B, or 0 for a plain fit")
    parser.add_argument("--sklearn", action="store_true", help="add its RBM, and race imputers")


def command(*arguments: object) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        if status := main(list(map(str, arguments))):
            sys.exit(status)


def best_rbm(train: np.ndarray, valid: np.ndarray, test: np.ndarray) -> dict:
    """Each is scored on the validation rows at a third of its length too."""
    from sklearn.neural_network import BernoulliRBM

    found, generator = [], np.random.default_rng(0)
    for hidden, rate in itertools.product((16, 100), (0.003, 0.02, 0.1)):
        machine = BernoulliRBM(hidden, learning_rate=rate, batch_size=32, random_state=0)
        for update in range(1, 15_001):
            machine.partial_fit(train[generator.integers(len(train), size=32)])
            if update in (5000, 15_000):
                model = as_model(
                    machine.components_.T, machine.intercept_visible_, machine.intercept_hidden_
                )
                score = mfng.evaluate(model, valid, chains=32, max_steps=1000).log_likelihood
                found.append((score, f"{hidden} units, rate {rate}, {update:,} updates", model))
    _, setting, model = max(found, key=lambda entry: entry[0])
    return {"score": mfng.evaluate(model, test).log_likelihood, "setting": setting}


def with_gaps(rows: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(rows.shape) < HIDDEN_SHARE, np.nan, rows)


def error(filled: np.ndarray, truth: np.ndarray) -> float:
    return float(((filled > 0.5) != truth)[np.isnan(with_gaps(truth))].mean())


def other_imputers(train: np.ndarray, valid: np.ndarray, test: np.ndarray) -> dict:
    from sklearn.impute import KNNImputer

    def knn(neighbours: int, rows: np.ndarray) -> float:
        return error(KNNImputer(n_neighbors=neighbours).fit(train).transform(with_gaps(rows)), rows)

    best = min((5, 15, 45, 135), key=lambda neighbours: knn(neighbours, valid[:1000]))
    mode = error(np.broadcast_to(train.mean(axis=0), test.shape), test)
    return {"mode": mode, "knn": knn(best, test), "neighbours": best}


def ours(file: Path, test: np.ndarray, out: Path, share: float) -> dict:
    unit, began = budget_seconds(), time.perf_counter() - compile_seconds()
    command("fit", file, "--out", out, *(["-t", share * unit] if share else []))
    spent = (time.perf_counter() - compile_seconds() - began) / unit
    model = mfng.load(out)
    sizes = ", ".join(str(x.size) for x in model.layers if not x.visible)
    chosen = f"{sizes} hidden" + ", couplings" * ("J" in model.params)
    return as_json(mfng.evaluate(model, test)) | {"spent": spent, "B": unit, "chosen": chosen}


def against_sklearn(name: str, parts: list[np.ndarray], out: Path) -> list[str]:
    rbm = remembered(out / f"{name}_rbm.json", lambda: best_rbm(*parts))
    others = remembered(out / f"{name}_imputers.json", lambda: other_imputers(*parts))
    filled = mfng.impute(mfng.load(out / name), with_gaps(parts[2]))
    return [
        f"{rbm['score']:.3f} ({rbm['setting']})", f"{error(np.asarray(filled), parts[2]):.1%}",
        f"{others['knn']:.1%} ({others['neighbours']} neighbours)", f"{others['mode']:.1%}",
    ]  # fmt: skip


def race(name: str, options: argparse.Namespace) -> list[str]:
    files = [min(options.folder.glob(f"{name}.{x}.data*")) for x in ("train", "valid", "test")]
    parts, out = [np.loadtxt(file, np.float32, delimiter=",") for file in files], options.out
    fit = remembered(
        out / f"{name}_fit.json", lambda: ours(files[0], parts[2], out / name, options.budget)
    )
    score = f"{fit['log_likelihood']:.3f} ± {fit.get('log_z_stderr', 0):.3f}"
    line = [
        name,
        f"{fit['spent']:.2f}",
        fit["chosen"],
        score + ", unreliable" * (not fit["reliable"]),
    ]
    return line + (against_sklearn(name, parts, out) if options.sklearn else [])


def run(options: argparse.Namespace) -> str:
    others = ["BernoulliRBM", "Cells filled wrongly", "KNNImputer", "Column mode"]
    header = ["Table", "B", "Chosen", "Test likelihood", *others * options.sklearn]
    return markdown(header, [race(name, options) for name in options.names])
