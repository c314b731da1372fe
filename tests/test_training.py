import numpy as np
import pytest
from oracle import ROOT, Oracle, flat
from scipy.special import expit
from zoo import make

import mfng
from mfng.energy.centering import uncentered
from mfng.graph import function
from mfng.model import arrays_of, copy_model
from mfng.training.loop import Loop


def values(model):
    return {name: x.get_value() for name, x in model.params.items()}


def trainer(rows, model=None, **settings):
    defaults = {"updates": 4, "batch_size": 20, "negative_phase": mfng.PersistentChains(12, 1)}
    defaults["direction"] = mfng.SML()
    return mfng.Trainer(
        mfng.datasets.Array(rows), model or mfng.DBM([6, 4, 2]), **defaults | settings
    )


class OneUpdate:
    """A run on an RBM, whose gradient can be written by hand from its chains."""

    def __init__(self, rows, **settings):
        self.model, self.rows = make("rbm"), rows[:20, :4].astype(float)
        base = {"centering": "fixed", "schedule": mfng.Constant(), "learning_rate": 0.1}
        self.run = Loop(trainer(self.rows, self.model, **base | settings), None)

    def advance(self):
        """The parameters before, the gradient, the metric, and the parameters after."""
        before, oracle = values(self.model), Oracle(copy_model(self.model))
        centered = self.rows - self.model.offsets["v"].get_value()
        positive = {"v": self.rows, "h1": expit(centered @ before["W1"] + before["bias1"])}
        self.run.advance()
        chains = {name: self.run.step.variables[f"chains/{name}"].get_value() for name in positive}
        scores = oracle.scores(chains)
        gradient = oracle.scores(positive).mean(axis=0) - scores.mean(axis=0)
        return flat(before), gradient, np.cov(scores.T, bias=True), flat(values(self.model))


def natural(gradient, metric):
    return np.linalg.solve(metric + 0.2 * np.eye(len(metric)), gradient)


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        (mfng.SML(), lambda g, metric: g),
        (mfng.DiagonalNaturalGradient(0.2), lambda g, metric: g / (np.diag(metric) + 0.2)),
        (mfng.NaturalGradient(0.2), natural),
        (mfng.NaturalGradient(0.2, mfng.MinRes(1e-10), warm_start=True), natural),
        (mfng.NaturalGradient(0.2, mfng.CG(1e-10, jacobi=True)), natural),
    ],
)
def test_directions(rows, direction, expected):
    case = OneUpdate(rows, direction=direction)
    for _ in range(2):
        before, gradient, metric, after = case.advance()
        np.testing.assert_allclose(after, before - 0.1 * expected(gradient, metric), atol=1e-8)


@pytest.mark.parametrize("decoupled", [False, True])
def test_penalties_momentum_rates_and_clipping(rows, decoupled):
    case = OneUpdate(
        rows, direction=mfng.NaturalGradient(0.2), l1=0.01, l2={"bias1": 0.05}, momentum=0.6,
        rate_multipliers={"bias0": 3}, clip_min={"W1": -0.2}, clip_max={"bias0": 0.1},
        decoupled_penalties=decoupled,
    )  # fmt: skip
    owner = flat({name: np.full(x.shape, name) for name, x in values(case.model).items()})
    velocity = 0
    for _ in range(3):
        before, gradient, metric, after = case.advance()
        penalty = 0.01 * np.sign(before) * (owner == "W1") + 0.1 * before * (owner == "bias1")
        direction = (
            natural(gradient, metric) + penalty
            if decoupled
            else natural(gradient + penalty, metric)
        )
        velocity = 0.4 * direction + 0.6 * velocity
        moved = before - 0.1 * np.where(owner == "bias0", 3, 1) * velocity
        bounds = np.where(owner == "W1", -0.2, -np.inf), np.where(owner == "bias0", 0.1, np.inf)
        np.testing.assert_allclose(after, np.clip(moved, *bounds), atol=1e-8)


@pytest.mark.parametrize("centering", ["fixed", "moving"])
def test_averaging_is_the_papers_formula_on_uncentered_parameters(rows, centering):
    case, average = OneUpdate(rows, averaging=2, centering=centering, centering_rate=0.5), 0
    for k in range(4):
        case.run.advance()
        average = (2 * flat(values(uncentered(case.model))) + k * average) / (k + 2)
    np.testing.assert_allclose(flat(values(uncentered(case.run.model))), average, atol=1e-10)


def test_moving_offsets_follow_the_data_and_leave_the_step_alone(rows):
    fixed, moving = OneUpdate(rows), OneUpdate(rows, centering="moving", centering_rate=0.25)
    start = moving.model.offsets["v"].get_value()
    fixed.run.advance(), moving.run.advance()
    np.testing.assert_allclose(
        moving.model.offsets["v"].get_value(), 0.75 * start + 0.25 * moving.rows.mean(0)
    )
    np.testing.assert_allclose(
        Oracle(moving.model).probabilities(), Oracle(fixed.model).probabilities()
    )


def test_the_start_is_centered_on_the_data(rows):
    model = mfng.DBM([6, 4, 2], hidden_bias=-2, weight_scale=0)
    trainer(rows, model, learning_rate=0).train()
    np.testing.assert_allclose(model.offsets["v"].get_value(), rows.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(
        expit(model.params["bias0"].get_value()), rows.mean(axis=0), atol=1e-6
    )
    np.testing.assert_allclose(model.offsets["h2"].get_value(), expit(-2), atol=1e-6)
    plain = mfng.DBM([6, 4, 2])
    trainer(rows, plain, centering="off").train()
    assert not any(offset.get_value().any() for offset in plain.offsets.values())


def test_a_rate_of_zero_leaves_a_given_model_alone(rows):
    model = make("rbm")
    before = arrays_of(model)
    trainer(rows[:, :4], model, learning_rate=0, direction=mfng.NaturalGradient()).train()
    np.testing.assert_equal(arrays_of(model), before)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "positive_phase": mfng.MeanField(20, 1e-2),
            "negative_phase": mfng.PersistentChains(50, 2),
        },
        {"positive_phase": mfng.Gibbs(2), "negative_phase": mfng.PersistentChains(37, 2)},
        {"negative_phase": mfng.ContrastiveDivergence(2)},
        {"direction": mfng.KroneckerNaturalGradient(), "max_kl": 0.05},
        {"negative_phase": mfng.ParallelTempering(20, temperatures=3)},
    ],
)
def test_phases_learn(rows, settings):
    model = mfng.DBM([6, 4, 2], weight_scale=0.1)
    trainer(rows, model, updates=150, learning_rate=1.0, **settings).train()
    assert mfng.evaluate(model, rows).log_likelihood > -2.8  # independent columns get -4.15


def test_schedules_and_lengths(rows):
    lines = trainer(rows, updates=None, epochs=2.4, learning_rate=0.6, log_every=3).train()
    assert [line["update"] for line in lines] == [3, 5, 6, 9, 10, 12]
    assert [line["learning_rate"] for line in lines] == pytest.approx(
        [0.6 - 0.05 * x["update"] for x in lines]
    )
    assert lines[-1]["epoch"] == 2.4
    assert mfng.Linear(end=0.5, warmup=0.2)(0.1, 0) == pytest.approx(0.475)
    assert mfng.Linear(power=2)(0.5, 0) == 0.25
    assert [mfng.InverseTime(10, floor=0.2)(0, update) for update in (5, 20, 100)] == [1, 0.5, 0.2]
    last = trainer(rows, updates=10**9, time_budget=0.05).train()[-1]
    assert last["train_seconds"] >= 0.05 and last["learning_rate"] == 0


def test_the_seed_decides_the_run_and_no_number_compiles_anew(rows):
    def train(seed, rate=0.1, damping=0.1, sizes=(6, 4, 2), steps=1):
        model = mfng.DBM(sizes)
        trainer(
            rows, model, seed=seed, learning_rate=rate,
            negative_phase=mfng.PersistentChains(9 + steps, steps),
            direction=mfng.NaturalGradient(damping, mfng.MinRes(damping / 100, 3 + steps)),
        ).train()  # fmt: skip
        return flat(values(model))

    first, compiled = train(1), len(function._compiled)
    assert (train(1) == first).all() and (train(2) != first).any()
    train(3, rate=0.3, damping=0.5, sizes=(6, 7, 3), steps=2)
    assert len(function._compiled) == compiled


@pytest.mark.parametrize(
    "backend", ["numba", "c", pytest.param("jax", marks=pytest.mark.both_versions)]
)
def test_back_ends_agree(rows, backend):
    results = []
    for name in ("python", backend):
        model = mfng.DBM([6, 4, 2])
        trainer(
            rows,
            model,
            backend=name,
            centering="fixed",
            direction=mfng.NaturalGradient(0.1, mfng.MinRes(1e-6)),
        ).train()
        results.append(flat(values(model)))
    np.testing.assert_allclose(*results, atol=1e-4)


@pytest.mark.parametrize("backend", ["numba", "c", "jax"])
def test_back_ends_learn_alike(rows, backend):
    model = mfng.DBM([6, 4], weight_scale=0.3)
    # The default direction takes a minute to compile to C.
    plain = {"direction": mfng.SML(), "learning_rate": 0.5} if backend == "c" else {}
    mfng.Trainer(mfng.datasets.Array(rows), model, updates=300, backend=backend, **plain).train()
    _, counts = np.unique(rows, axis=0, return_counts=True)
    ceiling = counts @ np.log(counts / len(rows)) / len(rows)
    assert ceiling - 0.25 < mfng.evaluate(model, rows).log_likelihood < ceiling


def test_the_papers_configuration_learns_mnist():
    overrides = ["updates=40", "learning_rate=0.02", "dataset.stop=5000"]
    paper = mfng.load_config(ROOT / "yaml_configs/mnist_mfng.yaml", overrides)
    lines = paper.train()
    assert 2 < lines[-1]["solver_iterations"] < 100 and lines[-1]["solver_unconverged"] == 0
    result = mfng.evaluate(
        paper.model, mfng.datasets.MNIST("test", stop=500), chains=16, max_steps=300
    )
    assert result.is_lower_bound and result.log_likelihood > -175  # independent pixels get -200


def test_shipped_configs_load():
    paths = sorted((ROOT / "yaml_configs").glob("*.yaml"))
    assert len(paths) >= 9
    for path in paths:
        grey = path.stem == "mnist_sampled"  # the digits that ship are not
        loaded = mfng.load_config(path, ["dataset.binarize=threshold"] * grey)
        assert all(
            isinstance(x, mfng.Trainer) for x in (loaded if isinstance(loaded, list) else [loaded])
        )
