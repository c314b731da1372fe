"""A 784-500 RBM from mfng, scikit-learn and the rbms package, for equal time, by one evaluator."""

import argparse
import importlib.util
import itertools
import sys
import time
from collections.abc import Iterator

import numpy as np

import mfng
from mfng.storage.export import from_plain_weights
from mfng.tables.table import table_of
from races.common import CONFIGS, budget_seconds, conservative_score, digits, markdown, remembered

HIDDEN = 500


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--budget", type=float, default=0.125, help="in B")
    parser.add_argument("--tuning-ais-steps", type=int, default=2000)


def falling(seconds: float) -> Iterator[float]:
    """From 1 to 0 by the clock: the others get the schedule that ours has."""
    began = time.perf_counter()
    while (left := 1 - (time.perf_counter() - began) / seconds) > 0:
        yield left


def as_model(weights, visible_bias, hidden_bias) -> mfng.Model:
    arrays = {"W1": weights, "bias0": visible_bias, "bias1": hidden_bias}
    return from_plain_weights(
        {name: np.asarray(x, np.float32) for name, x in arrays.items()}, "RBM"
    )


def train_mfng(dataset, seconds: float, threads: int, rate: float) -> mfng.Model:
    overrides = [
        f"model.layer_sizes=[784, {HIDDEN}]",
        "rate_multipliers={}",
        "model.hidden_bias=-1.5",
    ]
    trainer = mfng.load_config(CONFIGS / "mnist_fast.yaml", overrides)
    trainer.dataset, trainer.time_budget = dataset, seconds
    trainer.learning_rate *= rate
    trainer.train()
    return trainer.model


def train_sklearn(dataset, seconds: float, threads: int, rate: float, batch: int) -> mfng.Model:
    from sklearn.neural_network import BernoulliRBM

    rows, generator = (
        table_of(dataset).take(slice(None)).astype(np.float32),
        np.random.default_rng(1),
    )
    machine = BernoulliRBM(HIDDEN, batch_size=batch, random_state=1)
    for left in falling(seconds):
        machine.learning_rate = rate * left
        machine.partial_fit(rows[generator.integers(len(rows), size=batch)])
    return as_model(machine.components_.T, machine.intercept_visible_, machine.intercept_hidden_)


def train_rbms(dataset, seconds: float, threads: int, rate: float, sweeps: int) -> mfng.Model:
    """The steps of its own training loop, which has no time limit: centered PCD."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.dataset.dataset_class import RBMDataset
    from rbms.sampler.pcd import PCD

    torch.set_num_threads(threads)
    torch.manual_seed(1)
    rows, batch = table_of(dataset).take(slice(None)).astype(np.float32), 128
    ones = np.ones(len(rows))
    data = RBMDataset(rows, ones, ones, ones, "MNIST", "bernoulli", "cpu")
    machine = BBRBM.init_parameters(HIDDEN, data, "cpu", torch.float32, var_init=0.01)
    for parameter in machine.parameters():
        parameter.grad = torch.zeros_like(parameter)
    sampler = PCD(machine, machine.init_chains(batch), sweeps)
    optimizer = torch.optim.SGD(machine.parameters(), lr=rate, maximize=True)

    def update(left: float) -> None:
        drawn = data.batch(batch)
        optimizer.zero_grad(set_to_none=False)
        positive = machine.init_chains(batch, drawn["weights"], drawn["data"])
        machine.compute_gradient(positive, sampler.get_conf_grad(drawn["data"]), centered=True)
        optimizer.param_groups[0]["lr"] = rate * left
        optimizer.step()

    with torch.no_grad():
        for _ in range(5):  # it compiles, off the clock like ours
            update(0)
        for left in falling(seconds):
            update(left)
    return as_model(*(parameter.numpy() for parameter in machine.parameters()))


# The package, its trainer, and as many settings for each. Ours scale the recipe's own rate.
ENTRANTS = {
    "mfng": (train_mfng, [(0.7,), (1,), (1.4,)]),
    "sklearn": (train_sklearn, [(0.05, 32), (0.1, 64), (0.25, 64)]),
    "rbms": (train_rbms, [(0.15, 1), (0.3, 1), (0.3, 3)]),
}


def race(name: str, options: argparse.Namespace) -> list[object]:
    train, grid = ENTRANTS[name]
    seconds = (
        options.budget * remembered(options.out / "B.json", lambda: {"B": budget_seconds()})["B"]
    )

    def result(setting: tuple, validate: bool) -> dict:
        def measure() -> dict:
            model = train(digits(validate)[0], seconds, options.threads, *setting)
            steps = options.tuning_ais_steps if validate else 15_000
            return conservative_score(model, validate, steps) | {"seconds": seconds}

        parts = itertools.chain(["valid" if validate else "test", name, options.budget], setting)
        return remembered(options.out / f"{'_'.join(map(str, parts))}.json", measure)

    scores = {setting: result(setting, True)["score"] for setting in grid}
    final = result(max(grid, key=scores.get), False)
    tried = "; ".join(f"{', '.join(map(str, x))}: {score:.1f}" for x, score in scores.items())
    return [name, f"{final['seconds']:.0f}", f"{final['score']:.2f}", tried]


def run(options: argparse.Namespace) -> str:
    present = [name for name in ENTRANTS if importlib.util.find_spec(name)]
    if len(present) < len(ENTRANTS):
        print("For all entrants: pip install scikit-learn rbms 'torch<2.10'", file=sys.stderr)
    header = ["Library", "Seconds", "Test score", "Settings tried: validation score"]
    return markdown(header, [race(name, options) for name in present])
