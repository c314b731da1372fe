"""Modes that annealing alone misses or misweighs. Symmetry gives each model's exact answer."""

import json

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

import mfng

pytestmark = pytest.mark.usefixtures("native")


def rbm(weights, bias):
    model = mfng.DBM(list(weights.shape))
    model.params["W1"].set_value(weights.astype("f"))
    for name, size in zip(("bias0", "bias1"), weights.shape, strict=True):
        model.params[name].set_value(np.full(size, bias, "f"))
    return model


def by_count(size):
    on = np.arange(size + 1)
    return on, gammaln(size + 1) - gammaln(on + 1) - gammaln(size - on + 1)


def empty_or_full(weight, size=60):
    """The full mode is narrow, and cooling from the empty one never finds it."""
    on, ways = by_count(size)
    return rbm(np.full((size, size), weight), -6), ways - 6 * on + size * np.logaddexp(
        0, weight * on - 6
    )


def magnet(coupling, field, size=41):
    """Its two modes part early in the cooling, when they are still equally likely."""
    model, (on, ways) = mfng.BoltzmannMachine(size, units=mfng.Spin()), by_count(size)
    model.params["J"].set_value((coupling / size * (1 - np.eye(size))).astype("f"))
    model.params["bias0"].set_value(np.full(size, field, "f"))
    total = 2 * on - size
    return model, ways + coupling / size * total**2 / 2 + field * total


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_along_a_singular_vector_is_found(seed):
    signs = np.random.default_rng(seed).permutation(np.resize([1, -1], 60))
    model = rbm(0.45 * np.outer(signs, signs), -6)
    result = mfng.evaluate(model, np.zeros((20, 60)), max_steps=200, seed=seed)
    assert result.log_z_forward < 1 and result.log_z > 45.5
    assert not result.reliable and "missed a mode" in str(result)


def test_a_missed_mode_counts_though_the_bound_is_below_the_estimate():
    model, weights = empty_or_full(0.1999)
    result = mfng.evaluate(model, np.zeros((20, 60)), max_steps=200)
    assert result.log_z_lower_bound < result.log_z_forward + 0.01
    assert not result.reliable and result.log_z == pytest.approx(logsumexp(weights), abs=0.05)
    assert result.log_z_interval[0] < logsumexp(weights) < result.log_z_interval[1]


@pytest.mark.parametrize("thin", [None, 2])
@pytest.mark.parametrize(
    "build", [lambda: magnet(4, 0.02), lambda: magnet(30, 0.01), lambda: empty_or_full(0.2003)]
)
def test_modes_are_sampled_in_proportion(build, thin):
    model, weights = build()
    exact = np.exp(logsumexp(weights[len(weights) // 2 :]) - logsumexp(weights))
    assert 0.6 < exact < 0.9
    share = (mfng.sample(model, 1000, thin=thin).mean(axis=1) > 0.5).mean()
    assert share == pytest.approx(exact, abs=0.03)


def test_given_cells_can_favour_a_mode_that_is_otherwise_negligible():
    model, _ = empty_or_full(0.1975)
    assert mfng.sample(model, 100, steps=400).mean() < 0.01
    assert mfng.sample(model, 100, given={1: 1, 2: 1, 3: 1}, steps=400).mean() > 0.95


def test_an_export_gives_the_samples_of_its_run(tmp_path, rows):
    model = mfng.DBM([6, 4, 2])
    mfng.Trainer(mfng.datasets.Array(rows), model, updates=300).train(tmp_path / "run")
    mfng.export(model, tmp_path / "plain.npz")
    first, second = (mfng.sample(mfng.load(tmp_path / x), 300) for x in ("run", "plain.npz"))
    assert (first == second).all(axis=1).mean() > 0.95


@pytest.mark.parametrize(("weight", "is_far"), [(0.21, True), (0.19, False)])
def test_a_run_tells_of_a_dominant_mode_far_from_the_data(cli, tmp_path, caplog, weight, is_far):
    data = mfng.datasets.Array(np.random.default_rng(0).random((200, 60)) < 0.01)
    trainer = mfng.Trainer(
        data, mfng.DBM([60, 60]), start_from=empty_or_full(weight)[0], learning_rate=1e-9,
        updates=1, callbacks=[mfng.Likelihood(steps=100, max_steps=100)],
    )  # fmt: skip
    last = trainer.train(tmp_path / "run")[-1]
    assert ("far from the data" in caplog.text) == is_far == ("far_mode_share" in last)
    assert (tmp_path / "run/far_mode.png").exists() == is_far
    found = json.loads(cli("check", "run", "--samples", 200, "--json").out)
    assert found["far_mode_share"] == pytest.approx(float(is_far), abs=0.02)


@pytest.mark.parametrize("coupling", [3, 10])
def test_the_base_leans_until_a_heavy_mode_is_reached_in_proportion(coupling):
    model, weights = magnet(coupling, 0.1)
    wrong_side = np.random.default_rng(0).random((200, 41)) < 0.42
    result = mfng.evaluate(model, wrong_side, max_steps=2000, repeats=1)
    assert result.reliable and result.effective_samples > 100
    assert result.log_z == pytest.approx(logsumexp(weights) - coupling / 2, abs=0.1)


def test_a_single_draw_for_each_of_many_rows_keeps_the_proportions():
    model, _ = magnet(30, 0.02, size=42)
    rows = np.where(np.arange(42) < 2, np.resize([0, 1], 42), np.nan) * np.ones((1500, 1))
    [filled] = mfng.impute(model, rows, draws=1)  # the two known spins cancel
    assert (filled.mean(axis=1) > 0.5).mean() == pytest.approx(1 / (1 + np.exp(-1.6)), abs=0.04)
