"""The budget, the conservative score, and results that survive an interruption."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

import mfng
from mfng.coding.rows import Rows
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.evaluation.result import only_log_z
from mfng.sampling.annealing import schedule
from mfng.sampling.base_model import fit_base
from mfng.sampling.bounds import MeanFieldBound
from mfng.sampling.modes import search_starts
from mfng.sampling.paths import anneal_both_ways
from mfng.storage.archive import write_atomically
from mfng.tables.table import table_of

CONFIGS = Path(__file__).resolve().parents[2] / "yaml_configs"
TUNING_ROWS = 50_000  # of MNIST's training set; the other 10,000 are for validation


def budget_seconds(products: int = 2000) -> float:
    """B: the time for 120,000 float32 products of 256 x 784 x 400 on one thread."""
    left, right = np.ones((256, 784), np.float32), np.ones((784, 400), np.float32)
    out, times = np.empty((256, 400), np.float32), []
    with threadpool_limits(1, "blas"):
        for _ in range(products + 1):
            began = time.perf_counter()
            np.matmul(left, right, out)
            times.append(time.perf_counter() - began)
    return 120_000 * statistics.mean(times[1:])


class ShareOfBudget(mfng.Callback):
    """Keeps a run's time budget at `share` times B, as measured all through the run: a shared
    machine's speed can change by a third from one second to the next.
    """

    def __init__(self, share: float) -> None:
        self.share, self.measured = share, 10 * [budget_seconds(500)]

    @property
    def seconds(self) -> float:
        return self.share * statistics.mean(self.measured)

    def report(self, run, line: dict) -> None:
        if not run.finished:
            self.measured.append(budget_seconds(10))
            run.trainer.time_budget = self.seconds


def remembered(path: Path, compute: Callable[[], dict]) -> dict:
    if not path.exists():
        result = json.dumps(compute())
        write_atomically(path, result.encode())
        print(path.stem, result[:400], file=sys.stderr, flush=True)
    return json.loads(path.read_text())


def digits(validate: bool) -> tuple[mfng.datasets.Dataset, mfng.datasets.Dataset]:
    """The rows to train on and the rows to score."""
    mnist = mfng.datasets.MNIST
    if validate:
        return mnist("train", stop=TUNING_ROWS), mnist("train", start=TUNING_ROWS)
    return mnist("train"), mnist("test")


def conservative_score(model: mfng.Model, validate: bool, steps: int = 15_000) -> dict:
    """The mean-field bound, less the larger of forward and reverse AIS's log Z: one run of 64
    chains each way, so that it costs the same for every model.

    `forward` uses forward AIS alone, as the paper does. `train` scores 10,000 training rows, and
    `test` the test set, which a search may report but not choose by.
    """
    (train, scored), test = map(table_of, digits(validate)), table_of(digits(False)[1])
    evaluator = Evaluator(model, Settings("ais"))
    seen, fast = Rows(train.subset(train.spread(10_000)), model), evaluator.fast
    states, _ = MeanFieldBound(fast)(seen.states(seen.table.spread(2000)))
    base = fit_base(fast, {name: (x.mean(axis=0), x.var(axis=0)) for name, x in states.items()})
    starts = {name: x[:: len(x) // 64][:64] for name, x in states.items()}
    paths = anneal_both_ways(evaluator.estimator.annealer, base, starts, schedule(steps), (0,))
    forward = float(logsumexp(paths.forward.sum(axis=1), b=1 / 64))
    reverse = -float(logsumexp(-paths.reverse.sum(axis=1), b=1 / 64))
    log_z, bound = max(forward, reverse), MeanFieldBound(fast, conditional=False)
    best = max(bound(x)[1].max() for x in (search_starts(fast, 0), starts, paths.ends))
    found = {
        name: evaluator.evaluate(rows, only_log_z(log_z)).log_likelihood
        for name, rows in [
            ("score", Rows(scored, model)),
            ("train", seen),
            ("test", Rows(test, model)),
        ]
    }
    return found | {
        "forward": found["score"] + log_z - forward,
        "reverse": found["score"] + log_z - reverse,
        "missed": max(0.0, best - log_z),
    }


def markdown(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
