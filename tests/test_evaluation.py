import json

import numpy as np
import pytest
from calibrate import Known, attempt, on_digits, side_by_side
from oracle import Oracle, randomize
from scipy.special import expit
from zoo import make

import mfng
from mfng.evaluation.kernel_pca import SCALES, analyze_features
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.evaluation.verdict import Round, bennett, judge
from mfng.sampling.draw import decode
from mfng.sampling.paths import Paths, respace


def small(seed, scale):
    model = randomize(mfng.DBM([5, 4, 3], dtype="float64"), seed, scale)
    for parameter in model.params.values():
        parameter.set_value(np.clip(parameter.get_value(), -60, 60))
    return model


def trained(seed):
    generator = np.random.default_rng(seed)
    rows = (generator.random((3, 5)) < 0.5)[generator.integers(3, size=200)] ^ (
        generator.random((200, 5)) < 0.03
    )
    model = mfng.DBM([5, 4, 3], dtype="float64", weight_scale=0.1)
    mfng.Trainer(
        mfng.datasets.Array(rows),
        model,
        learning_rate=1,
        updates=400,
        backend="python",
        seed=seed,
        direction=mfng.SML(),
        negative_phase=mfng.PersistentChains(),
    ).train()
    return model


def forced_ais(blocks, data_from_model, max_steps=8000):
    parts = []
    for seed, block in enumerate(blocks):
        oracle, noise = Oracle(block), np.random.default_rng(seed).integers(2, size=(200, 5))
        rows = oracle.sample(200, seed)["v"] if data_from_model else noise
        parts.append(Known(block, rows, oracle.log_z()))
    return attempt(side_by_side(parts), seed=0, max_steps=max_steps, repeats=2)


def test_intervals_hold_log_z_and_no_reliable_answer_is_wrong(native):
    ordinary = [small(seed, scale) for seed in range(5) for scale in (0.3, 1, 2)]
    ordinary += [trained(seed) for seed in range(3)]
    extreme = [small(seed, scale) for seed in range(6) for scale in (6, 15, 60)]
    results = [forced_ais([model], index % 2) for index, model in enumerate(ordinary + extreme)]
    assert all(x["reliable"] for x in results[: len(ordinary)])
    assert all(abs(x["error"]) < 0.3 for x in results if x["reliable"])
    assert np.mean([x["covered"] for x in results]) > 0.85


def test_the_alarm_rings_on_large_strongly_coupled_models(native):
    results = [
        forced_ais([small(100 * case + seed, scale) for seed in range(20)], data_from_model, 40)
        for case, (scale, data_from_model) in enumerate(
            [(1, True), (5, True), (15, False), (40, True), (60, False)]
        )
    ]
    assert results[0]["reliable"]
    assert any(abs(x["error"]) > 0.3 for x in results), "no case is hard enough to test the alarm"
    assert all(abs(x["error"]) < 0.3 for x in results if x["reliable"])


def test_an_rbm_trained_on_digits_gets_its_log_z(native, tmp_path):
    result = attempt(on_digits(14, quarter=0, seed=4, out=tmp_path), seed=0)
    assert result["reliable"] and abs(result["error"]) < 0.05


def test_bennetts_ratio_and_its_error_on_gaussian_weights():
    generator, found = np.random.default_rng(0), []
    for _ in range(300):  # by Crooks's theorem, the means lie half the variance from log Z
        forward, reverse = (generator.normal(7 + x, 3, (2, 128)) for x in (-4.5, 4.5))
        found.append(bennett(forward, reverse))
    log_z, stated, _ = np.array(found).T
    assert log_z.mean() == pytest.approx(7, abs=0.03)
    assert stated.mean() == pytest.approx(log_z.std(), rel=0.15)


def test_each_check_can_fail_alone():
    def doubts(forward, reverse, bound=-9, unvisited=-np.inf):
        return judge([Round(forward, reverse, 1)], bound, unvisited).doubts

    even, spread = np.zeros(100), np.linspace(-3, 3, 100)
    assert not doubts(even, even + 0.1, bound=0.2, unvisited=-3)
    assert doubts(even, even + 0.6) == ("forward AIS alone differs by 0.30 nats",)
    assert "standard error" in doubts(spread - 1.2, spread + 1.2)[0]
    assert "only 4 chains overlap" in doubts(even[:2], even[:2])[0]
    assert "e^9 times too rare" in doubts(even, np.r_[even[1:], 9])[0]
    assert "own chains put log Z 0.69" in doubts(even, even, unvisited=0)[0]
    assert "bound puts log Z 0.30" in doubts(even, even, bound=0.3)[0]
    assert "not finite" in doubts(even * np.nan, even)[0]


def test_temperatures_crowd_where_the_weights_spread():
    noise = np.random.default_rng(0).normal(size=(64, 32)) * np.where(np.arange(32) == 8, 1, 0.01)
    betas = respace(np.linspace(0, 1, 321), Paths(noise, noise, {}, {}), 1000)
    assert betas[0] == 0 and betas[-1] == 1 and (np.diff(betas) > 0).all()
    assert 500 < ((betas > 8 / 32) & (betas < 9 / 32)).sum() < 750


def test_runs_are_pooled_until_the_target_is_met(native):
    model, settings = small(0, 2), {"method": "ais", "steps": 50, "max_steps": 50}
    once = mfng.evaluate(model, np.eye(5), **settings)
    result = mfng.evaluate(model, np.eye(5), target_error=once.log_z_stderr / 4, **settings)
    assert once.log_z_stderr / 5 < result.log_z_stderr <= once.log_z_stderr / 4
    assert abs(result.log_z - Oracle(model).log_z()) < 4 * result.log_z_stderr


def test_a_run_is_lengthened_until_it_passes(native):
    model = randomize(mfng.DBM([30, 30]), 0, 0.5)
    result = mfng.evaluate(model, np.eye(30), steps=2, max_steps=2000)
    assert result.reliable and 2 < result.ais_steps < 2000


def test_enumeration_in_small_chunks(monkeypatch):
    monkeypatch.setattr("mfng.evaluation.exact._CHUNK_UNITS", 35)
    model = make("deep")
    oracle = Oracle(model)
    rows = decode(model, oracle.sample(5))
    expected = [oracle.log_likelihood({"v": row}) for row in rows]
    np.testing.assert_allclose(mfng.evaluate(model, rows).per_row, expected)
    with pytest.raises(mfng.UserError, match="too many"):
        mfng.evaluate(mfng.DBM([50, 50]), method="exact")


def test_pylearn2s_rbm(cli, shared):
    path = shared / "reference/rbm_784x15.npz"
    assert json.loads(cli("evaluate", path, "--json").out)["log_z"] == pytest.approx(
        215.138405525, abs=1e-9
    )
    forced = json.loads(
        cli(
            "evaluate",
            path,
            "--data",
            "mnist:test",
            "--method",
            "ais",
            "--max-steps",
            300,
            "--json",
        ).out
    )
    assert not forced["reliable"] or abs(forced["log_z"] - 215.138405525) < 0.2


def test_layer_analysis_follows_equations_5_and_6():
    generator = np.random.default_rng(0)
    features, labels = generator.normal(size=(12, 30)), np.arange(12) % 3
    targets, distances = np.eye(3)[labels], ((features[:, None] - features) ** 2).sum(axis=2)

    def residual(d, scale):
        leading = np.linalg.svd(np.exp(-distances / (2 * scale)))[0][:, :d]
        return ((targets - leading @ leading.T @ targets) ** 2).sum() / 12

    expected = [min(residual(d, scale) for scale in SCALES) for d in range(13)]
    analysis = analyze_features(features, labels)
    np.testing.assert_allclose(analysis.residuals, expected, atol=1e-3)
    assert analysis.error == pytest.approx(np.mean(expected[1:]), abs=1e-3)


def test_layer_analysis_tells_a_useful_layer_from_noise(rows):
    model = mfng.DBM([6, 2, 2], weight_scale=0, hidden_bias=0)
    model.params["W1"].set_value(np.outer([3, 3, 3, -3, -3, -3], [1, -1]).astype("f"))
    analyses = mfng.analyze_layers(model, rows, labels=rows[:, :3].sum(axis=1) > 1)
    assert analyses["h1"].error < 0.02 and analyses["h2"].error > 0.15


@pytest.mark.parametrize(("bias", "offset"), [(0, 0), (0, 2), (2, -2)])
def test_conditioning_matches_the_exact_formula(bias, offset):
    model, p = mfng.BoltzmannMachine(8), expit(bias)
    model.params["bias0"].set_value(np.full(8, bias, "f"))
    model.offsets["v"].set_value(np.full(8, expit(offset), "f"))
    exact = 1 + 2 * 7 * (p - expit(offset)) ** 2 / (p * (1 - p))
    result = mfng.conditioning(model, samples=30_000, steps=2, directions=10)
    assert result.condition_number == pytest.approx(exact, rel=0.12)
    assert 1 < result.projected < 4 * exact  # the paper's projection is noisy


def test_the_standard_error_of_ais_matches_its_spread_over_seeds(native):
    model = small(1, 2.5)
    data, exact = decode(model, Oracle(model).sample(500)), Oracle(model).log_z()
    evaluator, results = Evaluator(model, Settings("ais", steps=20, max_steps=20)), []
    for evaluator.settings.seed in range(100):
        results.append(evaluator.partition({"v": data.astype("f")}))
    log_z, stated = np.array([(x.log_z, x.log_z_stderr) for x in results]).T
    assert log_z.std() > 0.01 and stated.mean() == pytest.approx(log_z.std(), rel=0.25)
    assert abs(log_z.mean() - exact) < 0.4 * log_z.std()
