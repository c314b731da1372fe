"""Time and memory of mnist_fast.yaml at ten times the units, and at ten times the rows."""

import argparse
import concurrent.futures
import itertools
import multiprocessing
import resource
import statistics
import time

import numpy as np
from threadpoolctl import threadpool_limits

import mfng
from mfng.tables.table import table_of
from mfng.training.loop import Loop
from races.common import CONFIGS, markdown, remembered

CASES = {"base": (1, 1), "units": (10, 1), "rows": (1, 10)}  # times the hidden units, and the rows


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--updates", type=int, default=100)


def measure(units: int, repeats: int, updates: int, threads: int) -> dict:
    sizes = [784, 400 * units, 100 * units]
    trainer = mfng.load_config(CONFIGS / "mnist_fast.yaml", [f"model.layer_sizes={sizes}"])
    trainer.dataset = mfng.datasets.Array(np.tile(table_of(trainer.dataset).cells, (repeats, 1)))
    with threadpool_limits(threads, "blas"):
        run, times = Loop(trainer, None), []
        for _ in range(updates):
            began = time.perf_counter()
            run.advance()
            times.append(time.perf_counter() - began)
    return {
        "weights": sum(a * b for a, b in itertools.pairwise(sizes)),
        "rows": len(trainer.dataset),
        "ms": 1000 * statistics.median(times),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,  # on Linux
    }


def run(options: argparse.Namespace) -> str:
    def alone(case: str) -> dict:
        """In a process of its own, which has a peak of its own."""
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            return pool.submit(measure, *CASES[case], options.updates, options.threads).result()

    results = [remembered(options.out / f"{x}.json", lambda case=x: alone(case)) for x in CASES]
    return markdown(
        ["Weights", "Rows", "ms an update", "Peak memory (MB)"],
        (
            [f"{x['weights']:,}", f"{x['rows']:,}", f"{x['ms']:.1f}", f"{x['megabytes']:.0f}"]
            for x in results
        ),
    )
