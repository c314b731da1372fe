"""Each extension point, used as an outsider would: with public names only."""

import itertools
import math
import re
import signal

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from oracle import ROOT
from scipy.special import logsumexp

import mfng


def weights(model):
    return np.concatenate([x.get_value().ravel() for x in model.params.values()])


def train(rows, model=None, out=None, **settings):
    model = model or mfng.DBM([6, 3], weight_scale=0.3, dtype="float64")
    settings = {"updates": 6, "batch_size": 20, "direction": mfng.SML()} | settings
    lines = mfng.Trainer(mfng.datasets.Array(rows), model, **settings).train(out, resume=bool(out))
    return model, lines


class Chain(mfng.Model):
    """Uses names that the library might have wanted for itself."""

    def __init__(self, size: int):
        super().__init__([mfng.Layer("v", size, visible=True, lateral=True)])
        self.visible = self.columns = self.copy = self.history = self.coding = size
        self.add_parameter("bias", size)
        self.add_parameter("next", size - 1)

    def energy(self, state):
        v, p = self.centered(state)["v"], self.params
        return -v @ p["bias"] - (v[:, 1:] * v[:, :-1]) @ p["next"]


def test_model(rows, tmp_path):
    model, _ = train(rows, Chain(6), tmp_path, updates=100, learning_rate=2)
    assert (np.sign(model.params["next"].get_value()) == [1, 1, -1, 1, 1]).all()
    assert mfng.evaluate(mfng.load(tmp_path), rows) == mfng.evaluate(model, rows)


class Ternary(mfng.Units):
    """-1, 0 or 1, written 0, 1 or 2 in the data."""

    value_kind, state_range = "categorical", (-1, 1)

    def count_levels(self, size):
        return [3] * size

    def log_partition(self, natural):
        return pt.log1p(2 * pt.cosh(natural[0]))

    def draw_state(self, natural, noise):
        above = noise * pt.exp(self.log_partition(natural)) - pt.exp(-natural[0])
        return pt.where(above < 0, -1, above > 1)

    def match_moments(self, mean, variance):
        return (1.5 * np.arctanh(0.99 * mean),)

    def encode_values(self, codes):
        return codes - 1

    def decode_states(self, states):
        return states.round() + 1


def test_units():
    generator = np.random.default_rng(0)
    data = np.where(generator.random((300, 3)) < 0.8, generator.choice([0, 2], (300, 1)), 1)
    model = mfng.DBM([3, 2], visible=Ternary(), weight_scale=0.5)
    train(data, model, updates=150, direction=mfng.KroneckerNaturalGradient())
    assert mfng.evaluate(model, data).log_likelihood > -3 * math.log(3) + 0.25

    grid, p = np.array(list(itertools.product(range(3), repeat=3))), model.params
    v, h = grid - 1 - model.offsets["v"].get_value(), model.offsets["h1"].get_value()
    field = v @ p["W1"].get_value() + p["bias1"].get_value()
    log_p = v @ p["bias0"].get_value() + (np.logaddexp(0, field) - field * h).sum(axis=1)
    log_p -= logsumexp(log_p)
    np.testing.assert_allclose(mfng.evaluate(model, grid).per_row, log_p, atol=1e-4)
    estimate = mfng.evaluate(model, grid, method="ais", hidden="mean_field", max_steps=300)
    np.testing.assert_allclose(estimate.per_row, log_p, atol=0.05)
    counts = (mfng.sample(model, 4000, steps=100)[:, None] == grid).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(counts, np.exp(log_p), atol=0.025)
    chances = np.exp(log_p[-3:] - logsumexp(log_p[-3:]))
    third = np.array(mfng.impute(model, [[2, 2, np.nan]], draws=2000, steps=20))[:, 0, 2]
    assert third.mean() == pytest.approx(chances @ [0, 1, 2], abs=0.06)


class Guessing(mfng.PositivePhase):
    def __call__(self, context):
        noise = context.uniform((context.data["v"].shape[0], 3))
        return context.gibbs(context.data | {"h1": noise < 0.5}, layers=["h1"])


class Restarting(mfng.NegativePhase):
    def __call__(self, context):
        anew, chains, start = context.uniform((64, 1)) < 0.05, {}, {}
        for layer in context.model.layers:
            chains[layer.name] = context.state(f"mine/{layer.name}", np.zeros((64, layer.width)))
            start[layer.name] = pt.where(
                anew, context.uniform((64, layer.width)) < 0.5, chains[layer.name]
            )
        context.update(chains, samples := context.gibbs(start, steps=3))
        return samples


class Langevin(mfng.Direction):
    def __call__(self, gradient, context):
        noise = {name: context.normal(g.shape) for name, g in gradient.items()}
        context.log("noise", noise["W1"][0, 0])
        return {name: g + context.number(0.01) * noise[name] for name, g in gradient.items()}


class Interrupt(mfng.Callback):
    armed = False

    def report(self, run, line):
        self.check = self.due = "names of its own"
        line["calls"] = self.state["calls"] = self.state.get("calls", 0) + 1
        if Interrupt.armed and run.update == 50:
            signal.raise_signal(signal.SIGINT)


def test_phases_a_direction_and_a_callback_that_draw_learn_and_resume_bit_for_bit(
    rows, tmp_path, monkeypatch
):
    def run(name):
        model, lines = train(
            rows, out=tmp_path / name, updates=150, learning_rate=1, callbacks=[Interrupt()],
            positive_phase=Guessing(), negative_phase=Restarting(), direction=Langevin(),
        )  # fmt: skip
        return model, [line | {"train_seconds": 0} for line in lines]

    whole, lines = run("whole")
    assert mfng.evaluate(whole, rows).log_likelihood > -2.8  # independent columns get -4.15
    assert len({line["noise"] for line in lines}) == lines[-1]["calls"] == 30
    monkeypatch.setattr(Interrupt, "armed", True)
    with pytest.raises(KeyboardInterrupt):
        run("parts")
    resumed, resumed_lines = run("parts")
    assert weights(resumed).tobytes() == weights(whole).tobytes() and resumed_lines == lines


def test_mistakes_in_a_part_are_named(rows):
    class OwnGenerator(mfng.Direction):
        def __call__(self, gradient, context):
            generator = pytensor.shared(np.random.default_rng(0))
            noise = pt.random.normal(rng=generator, return_next_rng=True)[1]
            return {name: g + noise for name, g in gradient.items()}

    class Forgetful(mfng.PositivePhase):
        def __call__(self, context):
            return context.data

    with pytest.raises(mfng.UserError, match=r"context\.uniform"):
        train(rows, direction=OwnGenerator())
    with pytest.raises(mfng.UserError, match="no state for layer 'h1'"):
        train(rows, positive_phase=Forgetful())


class Richardson(mfng.Solver):
    def __call__(self, metric, gradient, damping=0.0, start=None):
        y = {name: g / damping for name, g in gradient.items()}
        for _ in range(6):
            y = {name: (gradient[name] - x) / damping for name, x in metric.matvec(y).items()}
        return mfng.Solution(y, iterations=6)


def test_solver(rows):
    def step(solver):
        direction = mfng.NaturalGradient(10, solver)
        return train(rows, direction=direction, updates=1, learning_rate=10)

    (ours, lines), (exact, _) = step(Richardson()), step(mfng.SampleSpace())
    np.testing.assert_allclose(weights(ours), weights(exact), atol=1e-7)
    assert (lines[-1]["solver_iterations"], lines[-1]["solver_unconverged"]) == (6, 0)


def test_schedule(rows):
    class Half(mfng.Schedule):
        def __call__(self, progress, update):
            return 0.5

    halved, _ = train(rows, schedule=Half(), learning_rate=0.2)
    plain, _ = train(rows, schedule=mfng.Constant(), learning_rate=0.1)
    assert (weights(halved) == weights(plain)).all()


class Rewritten(mfng.UpdateRule):
    """l2, a multiplier, a lower rate and a bound, each at a point of its own."""

    def gradient(self, gradient, context):
        return gradient | {"W1": gradient["W1"] + 0.2 * context.model.params["W1"]}

    def direction(self, direction, context):
        return direction | {"bias1": 3 * direction["bias1"]}

    def rate(self, rate, direction, context):
        return rate / 2

    def parameters(self, parameters, context):
        return parameters | {"W1": pt.minimum(parameters["W1"], 0.125)}


def test_update_rule(rows, tmp_path):
    usual = {"direction": mfng.NaturalGradient(), "averaging": 2}
    ours, _ = train(rows, out=tmp_path, update_rules=[Rewritten()], learning_rate=0.2, **usual)
    built_in = {"l2": 0.1, "rate_multipliers": {"bias1": 3}, "clip_max": {"W1": 0.125}}
    expected, _ = train(rows, learning_rate=0.1, **built_in, **usual)
    np.testing.assert_allclose(weights(ours), weights(expected), atol=1e-10)
    assert type(mfng.load_config(tmp_path / "config.yaml").update_rules[0]) is Rewritten


def test_the_page_on_extending():
    [code], names = (
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S),
        {},
    )
    exec(code.replace("IsingLattice(3)", "IsingLattice(3, rows=200)"), names)
    norms = np.linalg.norm(names["model"].params["W1"].get_value(), axis=0)
    assert norms.max() == pytest.approx(0.5)
