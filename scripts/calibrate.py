"""Try the estimator of log Z on 100 models whose log Z is known, with enumeration turned off.

Run it again with the same --out to go on from where it was stopped.
"""

import argparse
import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.linalg
from races.common import markdown, remembered

import mfng
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.model import copy_model
from mfng.tables.table import table_of

ROWS = 2000
TRAININGS = [  # of RBMs on MNIST: from barely begun to sharp modes
    {"updates": updates, "learning_rate": rate, "direction": direction}
    for updates in (300, 1500, 6000)
    for rate, direction in [
        (0.05, mfng.SML()),
        (0.3, mfng.SML()),
        (0.1, mfng.KroneckerNaturalGradient(0.3)),
    ]
]


@dataclass
class Known:
    model: mfng.Model
    rows: np.ndarray
    log_z: float


def side_by_side(blocks: list[Known]) -> Known:
    """Independent blocks as one model, whose log Z is the sum of theirs."""
    first, generator = blocks[0].model, np.random.default_rng(0)
    sizes = np.sum([[layer.size for layer in x.model.layers] for x in blocks], axis=0).tolist()
    if isinstance(first, mfng.DBM):
        model: mfng.Model = mfng.DBM(sizes)
    else:
        model = mfng.BoltzmannMachine(sizes[0], units=first.layers[0].units)
    for group in ("params", "offsets"):
        for name, variable in getattr(model, group).items():
            parts = [getattr(x.model, group)[name].get_value() for x in blocks]
            whole = scipy.linalg.block_diag(*parts) if variable.ndim == 2 else np.hstack(parts)
            variable.set_value(whole.astype(model.dtype))
    rows = np.hstack([generator.permutation(x.rows) for x in blocks])
    return Known(model, rows, sum(x.log_z for x in blocks))


def random_blocks(block: mfng.Model, count: int, scale: float, seed: int, fits: bool) -> Known:
    """Unless the model ``fits`` them, its rows are noise, and tell AIS nothing of the modes."""
    generator, blocks = np.random.default_rng(seed), []
    exact, first = Evaluator(block, Settings("exact")), block.layers[0]
    for _ in range(count):
        for parameter in block.params.values():
            values = generator.normal(0, scale, parameter.get_value().shape)
            parameter.set_value(values.astype(block.dtype))
        exact.load(block)
        noise = generator.integers(first.units.count_levels(first.size), size=(200, first.size))
        blocks.append(Known(copy_model(block), noise, exact.partition(None).log_z))
    whole = side_by_side(blocks)
    return replace(whole, rows=mfng.sample(whole.model, 200, steps=100)) if fits else whole


def on_digits(hidden: int, quarter: int | None, seed: int, out: Path) -> Known:
    """An RBM trained on MNIST, or on a quarter of each digit."""
    images = table_of(mfng.datasets.MNIST("train", stop=20_000)).take(slice(None))
    if quarter is not None:
        images = images.reshape(-1, 2, 14, 2, 14)[:, quarter // 2, :, quarter % 2].reshape(-1, 196)
    path = out / "models" / f"{hidden}_{quarter}_{seed}.npz"

    def train() -> dict:
        model, data = mfng.DBM([images.shape[1], hidden]), mfng.datasets.Array(images)
        chains = mfng.PersistentChains(128, 2)
        settings = TRAININGS[seed % len(TRAININGS)]
        mfng.Trainer(data, model, negative_phase=chains, seed=seed, **settings).train()
        mfng.export(model, path)
        return {"log_z": mfng.evaluate(model, method="exact").log_z}

    log_z = remembered(path.with_suffix(".json"), train)["log_z"]
    return Known(mfng.load(path), images[:ROWS], log_z)


def families(seed: int, out: Path) -> dict[str, list[Callable[[], Known]]]:
    seeds, partial = itertools.count(10_000 * seed), functools.partial

    def random(block: mfng.Model, count: int, scales: list[float]) -> list[Callable]:
        return [
            partial(random_blocks, block, count, scale, next(seeds), fits=index % 2 == 0)
            for index, scale in enumerate(scales)
        ]

    def trained_blocks(hidden: int, parts: list[tuple[int | None, int]]) -> Known:
        return side_by_side([on_digits(hidden, x, 100 * seed + own, out) for x, own in parts])

    deep, pairwise = mfng.DBM([8, 6, 4]), mfng.BoltzmannMachine(10)
    potts = mfng.BoltzmannMachine(5, units=mfng.Categorical(4))
    return {
        "Small random DBMs": random(deep, 1, [0.5, 1, 2, 4, 8, 15] * 3),
        "20 such DBMs as blocks": random(deep, 20, [0.5, 1, 1.5, 2, 3] * 2),
        "10 pairwise blocks": random(pairwise, 10, [0.5, 1, 1.5, 2, 3] * 2),
        "10 Potts blocks": random(potts, 10, [0.5, 1, 1.5, 2, 3] * 2),
        "784-20 RBMs on MNIST": [partial(trained_blocks, 20, [(None, x)]) for x in range(27)],
        "2 to 4 of those as blocks": [
            partial(trained_blocks, 20, [(None, x + 4 * block) for block in range(2 + x % 3)])
            for x in range(12)
        ],
        "784-64, a block for each quarter": [
            partial(trained_blocks, 16, [(quarter, x) for quarter in range(4)]) for x in range(13)
        ],
    }


def attempt(case: Known, seed: int, **settings: int) -> dict:
    began = time.process_time()
    result = mfng.evaluate(
        case.model, case.rows, method="ais", hidden="mean_field", seed=seed, **settings
    )
    low, high = result.log_z_interval or (np.nan, np.nan)
    return {
        "error": result.log_z - case.log_z,
        "stderr": result.log_z_stderr,
        "covered": bool(low <= case.log_z <= high),
        "reliable": result.reliable,
        "seconds": time.process_time() - began,
        "doubts": result.doubts,
    }


def summary(name: str, results: list[dict]) -> list[object]:
    errors = [abs(x["error"]) for x in results if x["reliable"]]
    covered, seconds = (sum(x[key] for x in results) for key in ("covered", "seconds"))
    worst = f"{max(errors):.2f}" if errors else ""
    return [name, len(results), covered, len(errors), worst, f"{seconds / len(results):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/calibration"))
    parser.add_argument("--seed", type=int, default=0, help="decides the models and the chains")
    options = parser.parse_args()
    results = {
        name: [
            remembered(
                options.out / f"seed{options.seed}" / f"{name} {index}.json",
                lambda build=build, index=index: attempt(build(), 100 * options.seed + index),
            )
            for index, build in enumerate(builders)
        ]
        for name, builders in families(options.seed, options.out).items()
    }
    results["All"] = list(itertools.chain(*results.values()))
    header = ["Models", "Count", "In the interval", "Reliable", "Their worst error", "Mean seconds"]
    print(markdown(header, itertools.starmap(summary, results.items())))


if __name__ == "__main__":
    main()
