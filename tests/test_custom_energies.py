"""Writing an energy: the checks, the tutorial, and that the models do their job."""

import re

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from oracle import ROOT, Oracle, assert_moments, flat
from zoo import make

import mfng
from mfng.model import arrays_of, copy_model
from mfng.sampling.draw import decode
from mfng.training.loop import Loop


def custom(energy, units=None, lateral=False):
    class Custom(mfng.Model):
        def __init__(self):
            super().__init__([mfng.Layer("x", 3, units or mfng.Bernoulli(), True, lateral)])
            self.add_parameter("W", (3, 3))

        def energy(self, state):
            return energy(state["x"], self.params["W"])

    return Custom()


@pytest.mark.parametrize(
    ("energy", "options", "words"),
    [
        (lambda x, w: (x @ mfng.symmetric(w) * x).sum(1), {}, "lateral=True"),
        (lambda x, w: pt.tanh(x @ w).sum(1), {"units": mfng.Poisson()}, "not linear"),
        (lambda x, w: ((x > 9) @ w).sum(1), {"units": mfng.Poisson()}, "not linear"),
        (lambda x, w: (x @ w).sum(), {}, "one value a row"),
        (lambda x, w: ((x - x.mean(0)) @ w).sum(1), {}, "other rows"),
        (lambda x, w: x.sum(1), {}, "does not use the parameter 'W'"),
        (lambda x, w: (x @ w[:2]).sum(1), {}, "Check the shapes"),
        (lambda x, w: (x @ pt.log(-w)).sum(1), {}, "not finite"),
        (lambda x, w: ((x @ w) ** 2).sum(1), {"units": mfng.Gaussian()}, "diagonal quadratic"),
        (lambda x, w: (x**4 + x @ w).sum(1), {"units": mfng.Gaussian()}, "diagonal quadratic"),
        (lambda x, w: (x @ w - x**2).sum(1), {"units": mfng.Gaussian()}, "no finite variance"),
    ],
)
def test_a_wrong_energy_is_explained_and_never_trains(energy, options, words):
    with pytest.raises(mfng.UserError, match=words):
        mfng.check_model(custom(energy, **options))
    with pytest.raises(mfng.UserError, match=words):
        mfng.Trainer(mfng.datasets.Array(np.eye(3)), custom(energy, **options))


def test_couplings_within_one_unit_are_said_to_be_slow(caplog):
    units = mfng.Categorical(2)

    def potts(given):
        return custom(
            lambda x, w: (x @ mfng.symmetric(pt.tile(w, (2, 2)), given) * x).sum(1), units, True
        )

    mfng.check_model(potts(units))
    assert not caplog.text
    mfng.check_model(potts(None))
    assert "use mfng.symmetric" in caplog.text


@pytest.mark.parametrize(
    ("method", "body", "words"),
    [
        ("penalty", lambda self, state: self.params["typo"].sum(), "KeyError: 'typo'"),
        ("penalty", lambda self, state: self.params["W1"], "scalar"),
        ("monitors", lambda self, data, samples: {"epoch": data["v"].mean()}, "Rename it"),
    ],
)
def test_penalties_and_monitors_are_checked(method, body, words):
    with pytest.raises(mfng.UserError, match=words):
        mfng.check_model(type("Mine", (mfng.DBM,), {method: body})([3, 2]))


def test_a_third_order_model_keeps_its_offsets_fixed():
    model, data = make("factored"), mfng.datasets.Array(np.eye(5))
    before = model.offsets["h"].get_value()
    mfng.Trainer(data, model, updates=2).train()
    assert (model.offsets["h"].get_value() == before).all()
    with pytest.raises(mfng.UserError, match="Set centering to fixed"):
        mfng.Trainer(data, model, centering="moving")


def test_the_tutorial(cli, tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    model, extras, use, _ = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    [config] = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert (ROOT / "yaml_configs/low_rank.py").read_text().endswith(f"{model}\n\n{extras}")
    assert (ROOT / "yaml_configs/custom_energy.yaml").read_text().endswith(config)
    names = {}
    exec(model + extras + use, names)
    assert "energy_gap" in names["lines"][-1] and names["result"].method == "exact"


def test_a_penalty_adds_its_gradient(rows):
    from low_rank import LowRankRBM, SmallFactors

    results = []
    for kind in (LowRankRBM, SmallFactors):
        model = copy_model(kind(6, 2, 2), "float64")
        run = Loop(
            mfng.Trainer(mfng.datasets.Array(rows), model, direction=mfng.SML(), learning_rate=0.5),
            None,
        )
        start = model.params["U_top"].get_value()
        run.advance()
        results.append(model.params["U_top"].get_value())
    np.testing.assert_allclose(results[0] - results[1], 0.5 * 2e-3 * start, atol=1e-12)


@pytest.mark.parametrize("name", ["factored", "custom_energy"])
def test_shipped_examples_gain_half_a_nat(name):
    scores = []
    for overrides in (["learning_rate=0", "updates=1"], ["updates=200"]):
        trainer = mfng.load_config(
            ROOT / f"yaml_configs/{name}.yaml", [*overrides, "dataset.stop=20000"]
        )
        trainer.train()
        scores.append(
            mfng.evaluate(
                trainer.model, mfng.datasets.MNIST("test", stop=500), chains=16, max_steps=300
            ).log_likelihood
        )
    assert scores[1] > scores[0] + 10


def test_planted_ising_couplings_are_recovered():
    trainer = mfng.load_config(ROOT / "yaml_configs/ising.yaml")
    lines = trainer.train()
    row, column = np.divmod(np.arange(16), 4)
    apart = sum(np.minimum((x[:, None] - x) % 4, (x - x[:, None]) % 4) for x in (row, column))
    error = trainer.model.params["J"].get_value() - 0.3 * (apart == 1)
    assert np.abs(error).max() < 0.1 and error.std() < 0.03
    assert lines[-1]["train_log_likelihood"] > -16 * np.log(2) + 0.5


def test_a_gaussian_layer_learns_its_variance():
    generator = np.random.default_rng(0)
    data = (
        generator.choice([-1.5, 1.5], (2000, 1)) + 5 + generator.normal(size=(2000, 2)) * [0.5, 1]
    )
    model = mfng.DBM([2, 2], visible=mfng.Gaussian(), weight_scale=0.1)
    mfng.Trainer(
        mfng.datasets.Array(data), model, direction=mfng.NaturalGradient(0.03), learning_rate=0.03,
        negative_phase=mfng.ParallelTempering(64, temperatures=5), updates=2500,
    ).train()  # fmt: skip
    np.testing.assert_allclose(
        np.exp(model.params["log_variance"].get_value() / 2), [0.5, 1], rtol=0.1
    )


def test_tempering_finds_both_modes_where_gibbs_sticks():
    def share_of_upper_mode(phase):
        model = mfng.DBM([6, 6], visible=mfng.Spin(), hidden_bias=0)
        model.params["W1"].set_value(np.full((6, 6), 2, "f"))
        model.params["bias0"].set_value(np.full(6, -6 + 0.1, "f"))
        data = mfng.datasets.Array(np.repeat([[-1] * 6, [1] * 6], [5, 5], axis=0))
        trainer = mfng.Trainer(
            data,
            model,
            negative_phase=phase,
            learning_rate=0,
            centering="off",
            updates=600,
            log_every=600,
        )
        run = Loop(trainer, None)
        for _ in range(600):
            run.advance()
        lines = []
        run.report(lines.append)
        cold = run.step.variables["chains/v"].get_value()[:1000]
        oracle = Oracle(model)
        return (
            (cold.sum(1) > 0).mean(),
            oracle.probabilities() @ (oracle.states["v"].sum(1) > 0),
            lines[0],
        )

    stuck, truth, _ = share_of_upper_mode(mfng.PersistentChains(1000, 1))
    tempered, _, line = share_of_upper_mode(mfng.ParallelTempering(1000, temperatures=12))
    assert 0.7 < truth < 0.8 and stuck < 0.6
    assert tempered == pytest.approx(truth, abs=0.05)
    assert len(line["swap_rates"]) == 11 and 0 < min(line["swap_rates"]) < line["swap_rate"] < 1


@pytest.mark.parametrize("name", ["spins", "mixed"])
def test_tempering_leaves_the_distribution_as_it_is(name):
    model = make(name)
    oracle, phase = Oracle(model), mfng.ParallelTempering(1500, temperatures=4)
    data = mfng.datasets.Array(decode(model, oracle.sample(30)))
    run = Loop(mfng.Trainer(data, model, negative_phase=phase, learning_rate=0), None)
    for _ in range(60):
        run.advance()
    chains = run.step.variables
    assert_moments({x: chains[f"chains/{x}"].get_value()[:1500] for x in model.offsets}, oracle)


def test_only_models_and_storage_name_a_particular_model():
    folders = ["graph", "sampling", "natural", "energy", "evaluation"]
    files = [path for folder in folders for path in (ROOT / "mfng" / folder).rglob("*.py")]
    assert len(files) > 20 and not [
        path
        for path in files
        if re.search("DBM|BoltzmannMachine|Factored", re.sub('(?s)""".*?"""', "", path.read_text()))
    ]


@pytest.mark.parametrize("name", ["conditional", "bent", "poisson", "rectified"])
def test_the_c_back_end_takes_the_same_steps(name):
    def train(backend):
        model = make(name)
        data = mfng.datasets.Array(decode(model, Oracle(model).sample(6)))
        phases = {"positive_phase": mfng.Gibbs(1), "negative_phase": mfng.PersistentChains(6, 1)}
        with pytensor.config.change_flags(
            cxx=""
        ):  # its rewrites and its scans, without a minute of g++
            mfng.Trainer(
                data, model, direction=mfng.SML(), updates=2, backend=backend, **phases
            ).train()
        return flat(arrays_of(model))

    np.testing.assert_allclose(train("c"), train("python"), atol=1e-9)
