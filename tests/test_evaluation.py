import json

import numpy as np
import pytest
import scipy.linalg
from oracle import Oracle, randomize
from scipy.special import expit
from zoo import make

import mfng
from mfng.evaluation.ais import judge
from mfng.evaluation.kernel_pca import SCALES, analyze_features
from mfng.evaluation.likelihood import Evaluator, Settings
from mfng.sampling.draw import decode


def block_model(blocks):
    """Independent blocks side by side, whose log Z is the sum of theirs."""
    sizes = np.sum([[layer.size for layer in block.layers] for block in blocks], axis=0)
    model = mfng.DBM(sizes.tolist(), dtype="float64")
    for name, parameter in model.params.items():
        parts = [block.params[name].get_value() for block in blocks]
        parameter.set_value(
            scipy.linalg.block_diag(*parts) if name[0] == "W" else np.concatenate(parts)
        )
    for name, offset in model.offsets.items():
        offset.set_value(np.concatenate([block.offsets[name].get_value() for block in blocks]))
    return model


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


def forced_ais(blocks, data_from_model):
    oracles = [Oracle(block) for block in blocks]
    data = np.hstack([oracle.sample(200, seed)["v"] for seed, oracle in enumerate(oracles)])
    if not data_from_model:
        data = np.random.default_rng(0).integers(2, size=data.shape)
    result = mfng.evaluate(
        block_model(blocks), data, method="ais", hidden="mean_field", max_steps=8000
    )
    return result, abs(result.log_z - sum(oracle.log_z() for oracle in oracles))


def test_no_reliable_answer_is_wrong_on_small_models(native):
    ordinary = [small(seed, scale) for seed in range(8) for scale in (0.3, 1, 2)]
    ordinary += [trained(seed) for seed in range(6)]
    extreme = [small(seed, scale) for seed in range(8) for scale in (6, 15, 60)]
    for index, model in enumerate(ordinary + extreme):
        result, error = forced_ais([model], data_from_model=index % 2)
        assert result.reliable or index >= len(ordinary), (index, result.doubts)
        assert error < 0.3 or not result.reliable, (index, error)


def test_the_alarm_rings_on_large_strongly_coupled_models(native):
    outcomes = [
        forced_ais([small(100 * case + seed, scale) for seed in range(20)], data_from_model)
        for case, (scale, data_from_model) in enumerate(
            [(1, True), (5, True), (15, False), (40, True), (60, False)]
        )
    ]
    assert outcomes[0][0].reliable
    assert any(error > 0.3 for _, error in outcomes), "no case is hard enough to test the alarm"
    assert all(error < 0.3 for result, error in outcomes if result.reliable)


def test_the_bound_finds_a_narrow_mode_that_both_directions_miss():
    model, size = mfng.DBM([60, 60]), 60
    model.params["W1"].set_value(np.full((size, size), 0.21, "f"))
    for name in ("bias0", "bias1"):
        model.params[name].set_value(np.full(size, -6, "f"))
    result = mfng.evaluate(model, np.zeros((20, size)), max_steps=500)
    assert abs(result.log_z_forward - result.log_z_reverse) < 0.1
    assert result.log_z_lower_bound > size**2 * 0.21 - 12 * size - 0.01 > result.log_z + 30
    assert not result.reliable and "missed a mode" in str(result)


def test_each_check_can_fail_alone():
    even = np.zeros(100)
    assert not judge(even + 5, even - 5.1, bound=4, steps=1).doubts
    assert judge(even + 5, even - 5.1, bound=4, steps=1).log_z == pytest.approx(5.1)
    for reverse in (4.5, 5.5):
        assert "differ by 0.50" in judge(even + 5, even - reverse, 4, 1).doubts[0]
    collapsed = np.r_[np.log(100), np.full(99, -50)]
    assert "effective sample size fell to 1.0" in judge(collapsed, even, -1, 1).doubts[0]
    assert "not finite" in judge(even * np.nan, even, -1, 1).doubts[0]


def test_a_run_is_lengthened_until_it_passes():
    result = mfng.evaluate(small(0, 2), np.eye(5), method="ais", steps=2, max_steps=2000)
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


def test_the_standard_error_of_ais_matches_its_spread_over_seeds():
    model = small(1, 2.5)
    data, exact = decode(model, Oracle(model).sample(500)), Oracle(model).log_z()
    evaluator, results = Evaluator(model, Settings("ais", steps=20, max_steps=20)), []
    for evaluator.settings.seed in range(100):
        results.append(evaluator.partition({"v": data.astype("f")}))
    forward, reverse, stated = np.array(
        [(x.log_z_forward, x.log_z_reverse, x.log_z_stderr) for x in results]
    ).T
    spread = max(forward.std(), reverse.std())
    assert spread > 0.01 and stated.mean() == pytest.approx(spread, rel=0.25)
    assert abs(forward.mean() - exact) < 0.4 * spread
