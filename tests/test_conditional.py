"""Models with inputs, and the probabilities of a column's categories."""

import re

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import scipy.optimize
import scipy.stats
import zoo
from oracle import ROOT, Oracle, flat, like_params, run, shared
from scipy.special import expit, log_expit

import mfng
from mfng.model import copy_model
from mfng.sampling.draw import decode


class Logistic(mfng.Model):
    def __init__(self, inputs: int = 2):
        super().__init__([mfng.Layer("x", inputs, given=True), mfng.Layer("y", 1, visible=True)])
        self.add_parameter("W", (inputs, 1))
        self.add_parameter("b", 1)

    def energy(self, state):
        x, y = self.centered(state).values()
        return -((x @ self.params["W"] + self.params["b"]) * y).sum(axis=1)


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    x = generator.normal([50, 0], [10, 1], (600, 2))
    is_ill = generator.random(600) < expit((x - [50, 0]) @ [0.15, -1])
    return pd.DataFrame({"age": x[:, 0], "dose": x[:, 1], "ill": np.where(is_ill, "ill", "well")})


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"direction": mfng.NaturalGradient(0.02), "centering": "off", "averaging": 3},
        {
            "negative_phase": mfng.ParallelTempering(temperatures=2),
            "direction": mfng.SML(),
            "learning_rate": 0.5,
        },
    ],
)
def test_a_conditional_fit_is_logistic_regression(frame, settings):
    model, inputs = Logistic(), frame[["age", "dose"]]
    data = mfng.datasets.Array(frame, standardize=True)
    mfng.Trainer(data, model, updates=400, **{"learning_rate": 0.1} | settings).train()
    x, signs = inputs.assign(one=1).to_numpy(), np.where(frame.ill == "ill", 1, -1)
    best = scipy.optimize.minimize(lambda w: -log_expit(signs * (x @ w)).sum(), np.zeros(3)).x
    expected = expit(np.outer(x @ best, [1, -1]))
    found = mfng.probabilities(model, inputs, "ill")
    assert list(found) == ["ill", "well"] and abs(found - expected).max(axis=None) < 0.03
    own = np.where(frame.ill == "ill", found["ill"], found["well"])
    np.testing.assert_allclose(mfng.evaluate(model, frame).per_row, np.log(own), atol=1e-6)


def test_the_metric_is_the_covariance_given_the_inputs():
    model = zoo.make("conditional")
    states = (oracle := Oracle(model)).sample(7)
    states = {
        n: np.vstack([x, x if n == "x" else oracle.sample(7, 1)[n]]) for n, x in states.items()
    }
    states["x"][[0, 1, 7, 8]] = [[2, 3], [3, 2], [4, 4], [5, 2]]  # alone, and so pooled
    groups = np.unique(np.minimum(states["x"], 2), axis=0, return_inverse=True)[1]
    scores = [oracle.scores(states)[groups == x] for x in set(groups)]
    assert min(map(len, scores)) > 1 and len(scores) > 2
    dense = sum(len(x) * np.cov(x.T) for x in scores) / 14
    metric, vector = mfng.Metric(model, shared(states)), np.arange(len(dense)) % 3.0
    tree = shared(like_params(model, vector))
    np.testing.assert_allclose(flat(run(metric.matvec(tree))), dense @ vector, atol=1e-6)
    np.testing.assert_allclose(flat(run(metric.diagonal())), dense.diagonal(), atol=1e-6)
    solved = flat(run(mfng.SampleSpace()(metric, tree, 0.3).value))
    np.testing.assert_allclose(dense @ solved + 0.3 * solved, vector, atol=1e-6)


def test_each_row_gets_its_own_log_z_by_ais():
    model, generator = zoo.make("conditional"), np.random.default_rng(0)
    given = np.hstack([3 * generator.random((150, 2)), np.full((150, 3), np.nan)])
    data = mfng.sample(model, 1, given=given, steps=20)
    exact, estimate = (mfng.evaluate(model, data, method=x, steps=200) for x in ("exact", "ais"))
    low, high = estimate.log_z_interval
    assert estimate.reliable and low < exact.log_z < high < low + 0.05
    assert abs(estimate.per_row - exact.per_row).max() < 0.2
    assert max(mfng.check(model, data, 500, 20).summary()["misfit"].values()) < 2
    for parameter in model.params.values():
        parameter.set_value(12 * parameter.get_value())
    assert not mfng.evaluate(model, data, method="ais", steps=1, max_steps=1).reliable


def test_inputs_cannot_be_unknown(frame):
    gappy = frame.assign(dose=frame.dose.where(frame.index != 4))
    with pytest.raises(mfng.UserError, match="row 5, column 'dose' is empty, but it is an input"):
        mfng.Trainer(mfng.datasets.Array(gappy), Logistic())
    for ask in (mfng.evaluate, lambda model: mfng.sample(model, 1)):
        with pytest.raises(mfng.UserError, match="conditional on 'x'"):
            ask(Logistic())


def test_a_conditional_run_from_yaml(cli, frame, tmp_path):
    frame.to_csv("rows.csv", index=False)
    frame.drop(columns="ill").assign(who="a").to_csv("new.csv", index=False)
    (tmp_path / "c.yaml").write_text("""!obj:mfng.Trainer {
        dataset: !obj:mfng.datasets.File {path: rows.csv, standardize: true},
        model: !obj:mfng.DBM {layer_sizes: [3, 4], weight_scale: 0.5, visible: [
            !obj:mfng.Layer {name: x, size: 2, given: true}, !obj:mfng.Layer {name: y, size: 1}]},
        updates: 200, learning_rate: 0.5,
        callbacks: [!obj:mfng.Likelihood {every_epochs: null, steps: 8, max_steps: 8}]}""")
    cli("train", "c.yaml", "--out", "run")
    cli("probabilities", "run", "new.csv", "--of", "ill", "--out", "p.csv")
    found = pd.read_csv("p.csv")
    assert list(found) == ["who", "ill", "well"]
    assert ((found["ill"] > 0.5) == (frame.ill == "ill")).mean() > 0.72
    cli("sample", "run", "--given", "age=90", "--given", "dose=-2", "--steps", 4, "--out", "s.csv")
    assert (pd.read_csv("s.csv").ill == "ill").mean() > 0.8


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize(("name", "column"), [("packed", 2), ("spin_dbm", 1)])
def test_probabilities_match_enumeration(name, column, is_exact, monkeypatch):
    model = copy_model(zoo.make(name))
    oracle = Oracle(model)
    codes, row = decode(model, oracle.states), decode(model, oracle.sample(1))[0]
    row[2] = np.nan
    fits = codes[:, 2 - column] == row[2 - column]
    expected = np.bincount(codes[fits, column - 1].astype(int), oracle.probabilities()[fits])
    if not is_exact:
        monkeypatch.setattr("mfng.evaluation.likelihood.AFFORDABLE_UNITS", 0)
    for data in (row, np.delete(row, column - 1)):
        found = mfng.probabilities(model, np.tile(data, (40, 1)), column, steps=120).mean(axis=0)
        np.testing.assert_allclose(
            found, expected / expected.sum(), atol=1e-9 if is_exact else 0.02
        )


def test_the_worked_examples(native):
    names = {}
    for code in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/examples.md").read_text(), re.DOTALL
    ):
        exec(code, names)
    best = scipy.stats.poisson.logpmf(names["trials"][3000:, 1:], names["rates"][3000:]).sum(axis=1)
    assert names["conditional_score"] > best.mean() - 0.03
    assert names["convolutional_score"] > -9.5 and names["accuracy"] > 0.9
    assert names["synchrony"].summary()["misfit"]["active"] < 1.5


class Gated(mfng.Model):
    """A dose above 5 switches on the couplings of y, or with `lateral` off, those to h."""

    def __init__(self, among_y=False):
        x, y = mfng.Layer("x", 1, given=True), mfng.Layer("y", 2, visible=True)
        super().__init__([x, y, mfng.Layer("h", 2)], "float64")
        self.among_y = among_y
        self.add_parameter("W", (2, 2), scale=1)
        self.add_parameter("a", 2)
        self.add_parameter("b", 2)

    def energy(self, state):
        _, y, h = self.centered(state).values()
        weights = mfng.symmetric(self.params["W"]) if self.among_y else self.params["W"]
        coupled = (y @ weights * (y if self.among_y else h)).sum(axis=1)
        gate = state["x"][:, 0] > 5 if self.among_y else state["x"][:, 0] < 5
        return -gate.astype("float64") * coupled - y @ self.params["a"] - h @ self.params["b"]


def test_a_gate_on_an_input_is_seen_wherever_it_opens():
    data = mfng.datasets.Array([[9, 0, 1], [1, 1, 1], [8, 1, 0]])
    with pytest.raises(mfng.UserError, match="lateral=True"):
        mfng.Trainer(data, Gated(among_y=True), updates=1).train()
    with pytest.raises(mfng.UserError, match="Set centering to fixed"):
        mfng.Trainer(data, Gated(), centering="moving")
    states = {"x": np.repeat([[1.0], [9.0]], 4, 0), "y": np.eye(8, 2), "h": np.ones((8, 2))}
    states["y"][5] = 1
    diagonal = run(mfng.Metric(Gated(), shared(states)).diagonal())["W"]
    np.testing.assert_allclose(diagonal, np.full((2, 2), np.var([1, 0, 0, 0], ddof=1) / 2))


def test_an_input_may_be_a_share():
    class OnLogits(Logistic):
        def energy(self, state):
            return super().energy(state | {"x": pt.log(state["x"] / (1 - state["x"]))})

    model = OnLogits(1)
    model.params["W"].set_value(np.ones((1, 1), "float32"))
    np.testing.assert_allclose(mfng.probabilities(model, [[0.2]], 2), [[0.8, 0.2]], atol=1e-6)


def test_probabilities_need_only_the_inputs():
    model = zoo.make("conditional")
    expected = mfng.probabilities(model, [[1, 2, np.nan, np.nan, np.nan]], 4)
    for row in ([1, 2], [1, 2, np.nan, 77, np.nan]):
        np.testing.assert_allclose(mfng.probabilities(model, [row], 4), expected)
