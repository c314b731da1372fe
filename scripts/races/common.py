"""The budget, the conservative score, and results that survive an interruption."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import mfng
from mfng.coding.rows import Rows
from mfng.evaluation.likelihood import Evaluator, Settings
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
    """The mean-field bound, less the larger of forward and reverse AIS's log Z.

    `forward` uses forward AIS alone, as the paper does. `train` scores 10,000 training rows, and
    `test` the test set, which a search may report but not choose by.
    """
    train, scored = (table_of(dataset) for dataset in digits(validate))
    evaluator = Evaluator(model, Settings("ais", chains=64, steps=steps, max_steps=steps))
    seen = Rows(train.subset(train.spread(10_000)), model)
    partition = evaluator.partition(seen)
    result = evaluator.evaluate(Rows(scored, model), partition)
    return {
        "score": result.log_likelihood,
        "train": evaluator.evaluate(seen, partition).log_likelihood,
        "test": evaluator.evaluate(Rows(table_of(digits(False)[1]), model), partition).log_likelihood,
        "forward": result.log_likelihood + result.log_z - result.log_z_forward,
        "reverse": result.log_likelihood + result.log_z - result.log_z_reverse,
        "missed": max(0.0, result.log_z_lower_bound - result.log_z),
        "reliable": result.reliable,
    }


def markdown(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
