"""Ways to get a wrong number without a word. Each is now right, refused or announced."""

import concurrent.futures

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from oracle import Oracle, assert_moments, randomize
from scipy.special import comb, gammaln, logsumexp

import mfng
from mfng.sampling.draw import decode, draw_states


class WithTerm(mfng.Model):
    def __init__(self, term, size=3, units=None, lateral=False, hidden=0):
        visible = mfng.Layer("v", size, units or mfng.Bernoulli(), True, lateral)
        super().__init__([visible, mfng.Layer("h", hidden)] if hidden else [visible])
        self.term = term
        self.add_parameter("b", visible.width, mean=-3)
        self.add_parameter("V", (), mean=3)

    def energy(self, state):
        v = state["v"]
        return -v @ self.params["b"] - self.params["V"] * self.term(v, state.get("h"))


PATTERN = np.arange(40) % 3 == 0


@pytest.mark.parametrize(
    ("term", "size"),
    [
        (lambda v, h: v.sum(1) < 0.5, 20),
        (lambda v, h: pt.eq(v.sum(1), 0), 3),
        (lambda v, h: pt.maximum(v.sum(1) - 5, 0), 60),
        (lambda v, h: (v @ np.ones(9)) * v.sum(1) / 20, 9),
        (lambda v, h: pt.as_tensor(np.r_[0, 1, np.zeros(29)])[v.sum(1).astype("int64")], 30),
    ],
)
def test_terms_that_derivatives_cannot_see_are_taken_from_differences(term, size, native):
    counts = np.arange(size + 1)
    values = term(pt.as_tensor(np.tri(size + 1, size, -1)), None).eval(mode="FAST_COMPILE")
    exact = logsumexp(3 * values - 3 * counts, b=comb(size, counts)) - 3 * values[0]
    found = mfng.evaluate(WithTerm(term, size), method="ais", steps=100, max_steps=100)
    assert found.log_z == pytest.approx(exact, abs=0.1)


def test_a_term_on_unbounded_units_that_only_the_data_meets_is_refused():
    weights = np.random.default_rng(0).integers(1, 10**9, 40).astype(float)
    model = WithTerm(lambda v, h: pt.eq(v @ weights, PATTERN @ weights), 40, mfng.Poisson())
    mfng.check_model(model)
    with pytest.raises(mfng.UserError, match="not linear"):
        mfng.evaluate(model, [PATTERN], method="ais", max_steps=2)
    with pytest.raises(mfng.UserError, match="not linear"):
        mfng.Trainer(mfng.datasets.Array([PATTERN]), model, updates=1).train()


def test_a_bend_that_only_trained_weights_reach_is_seen():
    class Clipped(mfng.DBM):
        def energy(self, state):
            return pt.clip(super().energy(state), -30, 30)

    model = Clipped([3, 2])
    model.params["W1"].set_value(np.full((3, 2), 9, "f"))
    assert mfng.evaluate(model).log_z == pytest.approx(Oracle(model).log_z())


def random_term(generator):
    def pick(options):
        return options[generator.integers(len(options))]

    weights, level = generator.normal(size=(3, 2)), generator.integers(-1, 4)
    inner = pick(
        [
            lambda v, h: v.sum(1),
            lambda v, h: v[:, 0],
            lambda v, h: v[:, 0] * v[:, 2],
            lambda v, h: v[:, 1] * h[:, 0] * h[:, 1],
            lambda v, h: (v[:, :3] @ weights * h).sum(1),
            lambda v, h: (v[:, [2, 0]] * h[:, ::-1]).sum(1),
        ]
    )
    outer = pick(
        [lambda x: x] * 4
        + [
            lambda x: x > level - 0.5,
            lambda x: pt.eq(x, level),
            lambda x: pt.switch(x < level, x, 0),
            lambda x: pt.maximum(x, level),
            lambda x: pt.clip(x, -20, 20),
            lambda x: pt.as_tensor(weights.ravel())[pt.floor(x).astype("int64") % 6],
            lambda x: x * (x > 0),
            pt.sign,
            pt.tanh,
            abs,
        ]
    )
    return lambda v, h: outer(inner(v, h)) + h @ weights[0]


def test_random_energies_are_refused_or_match_enumeration():
    accepted = 0
    for seed in range(24):
        generator = np.random.default_rng(seed)
        units = [mfng.Bernoulli(), mfng.Spin(), mfng.Categorical(2)][seed % 3]
        model = randomize(WithTerm(random_term(generator), 3, units, seed % 2, hidden=2), seed)
        try:
            log_z = mfng.evaluate(model).log_z
        except mfng.UserError:
            continue
        accepted, oracle = accepted + 1, Oracle(model)
        state = oracle.sample(1)
        expected = oracle.log_likelihood({"v": state["v"][0]})
        assert log_z == pytest.approx(oracle.log_z(), abs=1e-5), seed
        found = mfng.evaluate(model, decode(model, state)).log_likelihood
        assert found == pytest.approx(expected, abs=1e-5), seed
        assert_moments(draw_states(model, 1000, steps=16), oracle)
    assert accepted > 18


class Binomial(mfng.Units):
    value_kind, state_range = "categorical", (0, 3)

    def count_levels(self, size):
        return [4] * size

    def log_partition(self, natural):
        return 3 * pt.softplus(natural[0])

    def draw_state(self, natural, noise):
        p = pt.sigmoid(natural[0])
        return pt.add(
            *(1.0 * (noise > x) for x in ((1 - p) ** 3, (1 - p) ** 2 * (1 + 2 * p), 1 - p**3))
        )

    def match_moments(self, mean, variance):
        return (np.log((mean + 0.01) / (3.01 - mean)),)


class WithMeasure(Binomial):
    def log_weight(self, natural, state):
        return natural[0] * state + gammaln(4) - pt.gammaln(state + 1) - pt.gammaln(4 - state)


class Lazy(mfng.Bernoulli):
    def draw_state(self, natural, noise):
        return noise < 0.2


class Outdated(mfng.Bernoulli):
    def _log_partition(self, natural):
        return 3 * pt.softplus(natural[0])


@pytest.mark.parametrize(
    ("units", "words"),
    [
        (Binomial, "base measure"),
        (WithMeasure, "base measure"),
        (Lazy, "draw_state"),
        (Outdated, "nothing calls"),
    ],
)
def test_units_that_contradict_themselves_are_refused(units, words):
    with pytest.raises(mfng.UserError, match=words):
        mfng.evaluate(mfng.DBM([3, 2], visible=units()))


def test_plain_subclasses_of_the_units_pass():
    for base, arguments in [(mfng.Spin, ()), (mfng.Categorical, ([3, 2],))]:
        mfng.check_model(mfng.DBM([2, 2], visible=type("Mine", (base,), {})(*arguments)))
    model = mfng.DBM([2, 2], visible=type("Mine", (mfng.Gaussian,), {})())
    mfng.check_model(model)


class Scaled(mfng.DBM):
    def __init__(self, gain: float):
        super().__init__([6, 2], "float64", weight_scale=0.5)
        self.gain, self.mask = gain, np.ones(6)

    def energy(self, state):
        masked = state | {"v": state["v"] * self.mask}
        return self.gain * super().energy(masked)


def train(rows, model, **settings):
    settings = {"updates": 3, "direction": mfng.SML(), "centering": "off"} | settings
    mfng.Trainer(mfng.datasets.Array(rows), model, **settings).train()
    return model.params["W1"].get_value()


def test_an_attribute_that_the_energy_reads_may_change(rows, tmp_path, caplog):
    changed, fresh = Scaled(1), Scaled(3)
    for model in (changed, fresh):
        model.params["bias1"].set_value(np.ones(2))
        train(rows, model, learning_rate=0)
    changed.gain = 3.0
    np.testing.assert_array_equal(train(rows, changed), train(rows, fresh))
    mfng.export(changed, tmp_path / "model.npz")
    assert mfng.evaluate(mfng.load(tmp_path / "model.npz")) == mfng.evaluate(fresh)
    assert "no longer" not in caplog.text

    changed.mask[0] = 0
    before = changed.params["W1"].get_value()
    assert (train(rows, changed)[0] == before[0]).all()
    mfng.export(changed, tmp_path / "model.npz")
    assert "no longer build its energy" in caplog.text


@pytest.mark.parametrize("backend", ["python", "numba"])
def test_threads_get_their_own_results(rows, backend, monkeypatch):
    monkeypatch.setenv("MFNG_BACKEND", backend)

    def work(seed):
        model = mfng.DBM([6, 4], weight_scale=0.3)
        weights = train(rows, model, seed=seed, updates=200, centering=None)
        return [weights, *(mfng.transform(model, rows) for _ in range(3))]

    alone = list(map(work, range(4)))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(work, range(4), timeout=300)), alone)


def test_solves_that_never_converge_are_announced_once(rows, caplog):
    for iterations, warnings in [(50, 0), (1, 1)]:
        direction = mfng.NaturalGradient(solver=mfng.MinRes(1e-3, iterations))
        train(rows, mfng.DBM([6, 2]), direction=direction)
        assert caplog.text.count("No solve converged") == warnings


def test_changed_settings_are_checked_and_used(rows):
    trainer = mfng.Trainer(mfng.datasets.Array(rows), mfng.DBM([6, 2]), epochs=1, batch_size=10)
    for owner, name in [(trainer, "learning_rate"), (trainer.direction, "damping")]:
        with pytest.raises(mfng.UserError, match=name):
            setattr(owner, name, -1)
    trainer.l2 = {"w1": 1}
    with pytest.raises(mfng.UserError, match="Did you mean 'W1'"):
        trainer.train()
    trainer.l2, trainer.dataset.stop = 0, 30
    assert trainer.train()[-1]["update"] == 3


def test_snapshots_at_the_start_and_past_the_end(rows, tmp_path, caplog):
    model, snapshots = mfng.DBM([6, 2], weight_scale=0), mfng.Snapshots(at_updates=[0, 9])
    trainer = mfng.Trainer(mfng.datasets.Array(rows), model, updates=2, callbacks=[snapshots])
    trainer.train(tmp_path)
    assert not np.load(tmp_path / "model_0.npz")["W1"].any() and "snapshot at 9" in caplog.text
    trainer.train()
    assert "writes nothing without a run folder" in caplog.text


def test_an_empty_column_is_not_learned(rows, caplog):
    pytest.importorskip("sklearn")
    from mfng.estimator import BoltzmannEstimator

    frame = pd.DataFrame({"a": rows[:, 0], "b": np.nan})
    for fit in (BoltzmannEstimator(2).fit, lambda data: mfng.fit(data, real=["b"])):
        with pytest.raises(mfng.UserError, match="'b' is empty"):
            fit(frame)
    train(frame, mfng.DBM([2, 2]))
    assert "arbitrary" in caplog.text


@pytest.mark.parametrize(
    "values",
    [
        pd.cut(np.arange(60), 3),
        pd.Categorical(["EU", "NA", "AS"] * 20),
        pd.Categorical(["3.1", "3.10", "3.9"] * 20),
        pd.array([" a", " b", " c"] * 20, "string"),
        pd.date_range("2021-01-01", periods=3).date.repeat(20),
    ],
)
def test_imputing_keeps_awkward_values_as_they_are(values, tmp_path):
    frame = pd.DataFrame({" x ": values, "y": np.arange(60) % 3})
    frame.iloc[::7, 0] = None
    model = mfng.DBM([2, 2], visible=mfng.Categorical(3))
    mfng.Trainer(mfng.datasets.Array(frame), model, updates=1).train(tmp_path)
    filled, known = mfng.impute(model, frame, steps=4)[" x "], frame[" x "].notna()
    assert filled[known].equals(frame[" x "][known]) and set(filled) == set(values)
    assert mfng.sample(model, 200, steps=2)[" x "].nunique() == 3
    again = mfng.load_config(tmp_path / "config.yaml").dataset
    assert mfng.evaluate(model, again) == mfng.evaluate(model, frame)


@pytest.mark.parametrize(
    "square",
    [
        lambda v: abs(v) ** 2,
        lambda v: pt.maximum(v, 0) ** 2 + pt.minimum(v, 0) ** 2,
        lambda v: v.astype("float32") ** 2,
    ],
)
def test_any_spelling_of_a_gaussians_square_is_right(square):
    model = WithTerm(lambda v, h: -square(v).sum(1) / 2, 2, mfng.Gaussian())
    assert mfng.evaluate(model).log_z == pytest.approx(3 + np.log(2 * np.pi / 3))
