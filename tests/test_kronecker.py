"""The Kronecker metric, the KL bound and marginalized chains, against dense algebra."""

import numpy as np
import pytest
import scipy.stats
import zoo
from scipy.special import expit

import mfng
from mfng.graph.function import Function, constant
from mfng.model import arrays_of
from mfng.natural.kronecker import Factor, share_factors
from mfng.training.loop import Loop


def test_factors_settle_on_the_leading_eigenvalues_and_solve_like_a_dense_matrix():
    generator = np.random.default_rng(0)
    rows = 1.0 * (generator.normal(size=(400, 2)) @ generator.normal(size=(2, 12)) > 0) - 0.5
    loadings = constant(0.1 * generator.normal(size=(12, 5)), "float64")
    factor = Factor(loadings, constant(np.full(12, 0.25), "float64"), constant(0.4, "float64"))
    target = factor.refit(constant(rows, "float64"))
    step = Function([], {}, {loadings: (loadings + target) / 2})
    for _ in range(400):
        step()
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    assert (values > 0.5).sum() == (values > 0.35).sum() == 2
    dense = vectors * np.maximum(values, 0.4) @ vectors.T
    matrix = generator.normal(size=(12, 12))
    given = constant(matrix, "float64")
    solves = [factor.solve_between(given, factor), factor.solve_vector(given[0])]
    both, vector = Function([], dict(zip("ab", solves, strict=True))).evaluate()
    np.testing.assert_allclose(dense @ both @ dense, matrix, atol=1e-6)
    np.testing.assert_allclose(dense @ vector, matrix[0], atol=1e-6)


def test_a_dbm_has_one_factor_a_layer_and_a_pairwise_model_one_in_all():
    owners = share_factors(mfng.DBM([4, 4, 4]))
    assert len(owners) == 7 and len(set(owners.values())) == 3
    assert owners["W1", 1] == owners["W2", 0] == owners["bias1", 0]
    assert len(set(share_factors(mfng.BoltzmannMachine(4)).values())) == 1


def test_a_scaled_weight_takes_steps_that_are_scaled_down_alike():
    class Scaled(mfng.DBM):
        def energy(self, state):
            v, h = self.centered(state).values()
            return super().energy(state) - ((30 * v) @ self.params["U"] * h).sum(axis=1)

    model = Scaled([4, 3])
    model.add_parameter("U", (4, 3))
    model.params["W1"].set_value(start := np.eye(4, 3, dtype="f"))
    mfng.Trainer(mfng.datasets.Array(np.eye(4)), model, updates=5).train()
    scaled, plain = model.params["U"].get_value(), model.params["W1"].get_value() - start
    assert abs(plain).max() > 1e-3
    np.testing.assert_allclose(30 * scaled, plain, atol=1e-6)


def test_the_defaults_cope_with_real_columns_that_are_not_standardized():
    data = np.random.default_rng(0).normal(0, 30, (300, 4))
    model = mfng.DBM([4, 3], visible=mfng.Gaussian())
    mfng.Trainer(mfng.datasets.Array(data), model, updates=60).train()
    truth = scipy.stats.norm.logpdf(data, 0, 30).sum(axis=1).mean()
    assert mfng.evaluate(model, data).log_likelihood == pytest.approx(truth, abs=0.2)


def one_update(rows, **settings):
    model = zoo.randomize(mfng.DBM([6, 3, 2], dtype="float64"), 0)
    settings = {"centering": "fixed", "schedule": mfng.Constant(), "max_kl": None} | settings
    run = Loop(mfng.Trainer(mfng.datasets.Array(rows), model, updates=1, **settings), None)
    before = arrays_of(model)
    run.advance()
    step = {n: x.get_value() - before[f"params/{n}"] for n, x in model.params.items()}
    return model, step, run.step.state()


@pytest.mark.parametrize("direction", [mfng.SML(), mfng.KroneckerNaturalGradient()])
@pytest.mark.both_versions
def test_a_step_is_cut_to_its_kl_bound_and_a_smaller_one_is_left_alone(rows, direction):
    settings = {"direction": direction, "negative_phase": mfng.PersistentChains(50, 1, False)}
    model, free, state = one_update(rows, learning_rate=1, **settings)
    v, h1, h2 = (state[f"chains/{name}"] - x.get_value() for name, x in model.offsets.items())
    change = (v @ free["W1"] * h1).sum(1) + (h1 @ free["W2"] * h2).sum(1)
    kl = (change + v @ free["bias0"] + h1 @ free["bias1"] + h2 @ free["bias2"]).var() / 2
    for bound, share in [(kl / 9, 1 / 3), (2 * kl, 1)]:
        _, step, _ = one_update(rows, learning_rate=1, max_kl=bound, **settings)
        for name in free:
            np.testing.assert_allclose(step[name], share * free[name], atol=1e-12)


def test_marginalized_chains_give_the_same_step_with_less_noise(rows):
    def steps(marginalize, chains, seeds):
        phase = mfng.PersistentChains(chains, 10, marginalize)
        settings = {"negative_phase": phase, "direction": mfng.SML(), "learning_rate": 1}
        return np.array([one_update(rows, seed=x, **settings)[1]["W1"] for x in range(seeds)])

    [exact] = steps(False, 40_000, 1)
    np.testing.assert_allclose(steps(True, 40_000, 1)[0], exact, atol=0.007)
    errors = [np.mean((steps(choice, 100, 4) - exact) ** 2) for choice in (True, False)]
    assert errors[0] < errors[1] / 2


def test_the_default_directions_step_equals_dense_algebra(rows):
    """With the factors as full matrices, their Kronecker product is built and solved."""
    model, data = zoo.randomize(mfng.DBM([6, 3], dtype="float64")), rows[:48].astype(float)
    settings = {"centering": "fixed", "schedule": mfng.Constant(), "learning_rate": 0.1}
    chains = mfng.PersistentChains(48, 1)
    run = Loop(
        mfng.Trainer(mfng.datasets.Array(data), model, negative_phase=chains, **settings), None
    )
    for _ in range(30):
        run.advance()
    before, state = arrays_of(model), run.step.state()
    run.advance()
    after = run.step.state()

    v = data - before["offsets/v"]
    h = expit(v @ before["params/W1"] + before["params/bias1"]) - before["offsets/h1"]
    x, y = (after[f"chains/{name}"] - before[f"offsets/{name}"] for name in ("v", "h1"))
    gradient = {"W1": x.T @ y - v.T @ h, "bias0": (x - v).sum(0), "bias1": (y - h).sum(0)}
    factors = []
    for axis in range(2):
        loadings, squares = (
            state[f"kronecker/W1/{axis}/{part}"] for part in ("loadings", "squares")
        )
        factors.append(np.diag(0.3 * np.maximum(4 * squares, 1)) + loadings @ loadings.T)
    assert np.linalg.cond(factors[0]) > 1.3
    blocks = {"W1": np.kron(*factors), "bias0": factors[0], "bias1": factors[1]}
    for name, block in blocks.items():
        step = before[f"params/{name}"] - model.params[name].get_value()
        expected = 0.1 * np.linalg.solve(block, gradient[name].ravel() / 48)
        np.testing.assert_allclose(step.ravel(), expected, atol=1e-12)
