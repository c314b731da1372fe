"""Counts, rectified and packed units, against SciPy's distributions."""

import re

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import scipy.stats
from oracle import ROOT, randomize, run
from scipy.special import expit

import mfng
from mfng.graph.function import constant

LEVELS = np.linspace(0.0003, 0.9997, 997)[:, None]


def at(method, *natural):
    natural = tuple(constant(np.array(x, float)[None], "float64") for x in natural)
    noise = constant(np.tile(LEVELS, natural[0].get_value().size), "float64")
    return run({"": method(natural, noise) if "draw" in method.__name__ else method(natural)})[""]


@pytest.mark.parametrize("trials", [None, 1, 7, 300, 10**5])
def test_counts_are_the_quantiles_of_their_noise(trials):
    fields = np.array([-40, -6, -1, 0, 0.7, 3, 6.5, 7.5, 12, *[40] * bool(trials)])
    units = mfng.Binomial(trials) if trials else mfng.Poisson()
    law = (
        scipy.stats.binom(trials, expit(fields)) if trials else scipy.stats.poisson(np.exp(fields))
    )
    drawn = at(units.draw_state, fields)
    assert (law.cdf(drawn) > LEVELS - 2e-5).all() and (law.cdf(drawn - 1) < LEVELS + 2e-5).all()
    np.testing.assert_allclose(at(units.mean_state, fields)[0], law.mean())


def test_rectified_units_are_a_truncated_normal_far_into_the_tail():
    peaks, units = np.array([-300, -30.1, -29.9, -8, -1, 0, 2, 50]), mfng.Rectified()
    natural, law = (2 * peaks, 0 * peaks + 4), scipy.stats.truncnorm(-peaks, np.inf, peaks / 2, 0.5)
    np.testing.assert_allclose(
        law.sf(at(units.draw_state, *natural)), LEVELS + 0 * peaks, atol=1e-4
    )
    np.testing.assert_allclose(at(units.mean_state, *natural)[0], law.mean(), rtol=1e-4)
    np.testing.assert_allclose(at(units.log_partition, *natural)[0], -law.logpdf(0), atol=1e-7)
    matched = units.match_moments(law.mean()[3:], np.full(5, 0.25))
    np.testing.assert_allclose(matched[0], natural[0][3:], atol=0.01)


@pytest.mark.parametrize(
    ("units", "cell", "words"),
    [
        (mfng.Poisson(), 1.5, "'1.5' is not a whole number of 0 or more"),
        (mfng.Poisson(), -1, "whole number"),
        (mfng.Binomial(200), 201, "row 150, column 2: '201' is not a whole number from 0 to 200"),
        (mfng.Rectified(), -0.1, "not a number of 0 or more"),
    ],
)
def test_values_out_of_range_are_named(units, cell, words):
    data = np.arange(150.0)[:, None] % [3, 150]
    data[-1, 1] = cell
    with pytest.raises(mfng.UserError, match=words):
        mfng.evaluate(mfng.DBM([2, 2], visible=units), data)


def test_mixed_columns_keep_their_range_type_and_units(tmp_path):
    generator = np.random.default_rng(0)
    kind = generator.integers(2, size=1500)
    frame = pd.DataFrame(
        {"visits": generator.poisson(1 + 7 * kind), "dose": abs(generator.normal(0, 300, 1500))}
    )
    layers = [mfng.Layer("visits", 1, mfng.Poisson()), mfng.Layer("dose", 1, mfng.Rectified())]
    model = mfng.DBM([2, 2], visible=layers, weight_scale=0.3)
    mfng.Trainer(
        mfng.datasets.Array(frame, standardize=True), model, updates=300, learning_rate=0.4
    ).train()
    mixture = scipy.stats.poisson.pmf(frame[["visits"]], [1, 8]).mean(axis=1)
    truth = np.log(mixture).mean() + scipy.stats.halfnorm.logpdf(frame.dose, scale=300).mean()
    mfng.export(model, tmp_path / "model.npz")
    model = mfng.load(tmp_path / "model.npz")
    assert mfng.evaluate(model, frame).log_likelihood == pytest.approx(truth, abs=0.05)
    drawn = mfng.sample(model, 300, steps=20)
    assert drawn.visits.dtype == "int64" and drawn.min(axis=None) >= 0
    filled = mfng.impute(model, pd.DataFrame({"visits": [None], "dose": [9.0]}), steps=40)
    assert filled.visits[0] in (3, 4, 5, 6)


@pytest.mark.parametrize("hidden", [mfng.Poisson(), mfng.Gaussian(), mfng.Rectified()])
def test_poisson_units_may_not_excite_unbounded_ones(hidden):
    with pytest.raises(mfng.UserError, match="can make Z infinite"):
        mfng.check_model(mfng.DBM([2, 2], visible=mfng.Poisson(), hidden=hidden, weight_scale=0))


def test_poisson_units_may_inhibit_each_other():
    class Inhibited(mfng.Model):
        def __init__(self):
            super().__init__([mfng.Layer("v", 2, mfng.Poisson(), visible=True, lateral=True)])
            self.add_parameter("J", (2, 2))

        def energy(self, state):
            return (state["v"] @ mfng.symmetric(pt.softplus(self.params["J"])) * state["v"]).sum(1)

    counts = np.arange(40)  # with the other summed out
    exact = np.log(np.e * scipy.stats.poisson.pmf(counts, 1) @ np.exp(0.25**counts))
    assert mfng.evaluate(Inhibited(), steps=20, max_steps=20).log_z == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(
    ("visible", "weight", "is_finite"),
    [
        (mfng.Gaussian(), 0.9, True),
        (mfng.Gaussian(), -1.1, False),
        (mfng.Rectified(), 1.1, False),
        (mfng.Rectified(), -3, True),
    ],
)
def test_couplings_may_not_outweigh_precisions(visible, weight, is_finite):
    model = mfng.DBM([1, 1], visible=visible, hidden=mfng.Rectified())
    mfng.check_model(model)
    model.params["W1"].set_value(np.full((1, 1), weight, "f"))
    if is_finite:
        mfng.check_model(model)
    else:
        with pytest.raises(mfng.UserError, match="Z may be infinite"):
            mfng.sample(model, 1)


def test_packed_categories_are_the_padded_ones_without_the_padding():
    counts, data = [2, 5, 3], [[0, 4, 1], [1, np.nan, 2]]
    padded, packed = (
        mfng.BoltzmannMachine(3, units=mfng.Categorical(counts, x)) for x in (False, True)
    )
    kept = np.flatnonzero(np.arange(5) < np.array(counts)[:, None])
    for name, parameter in randomize(padded).params.items():
        packed.params[name].set_value(parameter.get_value()[np.ix_(*[kept] * parameter.ndim)])
    padded.offsets["v"].set_value(np.zeros(15, "f"))
    assert (padded.layers[0].width, packed.layers[0].width) == (15, 10)
    for ask in (lambda x: mfng.evaluate(x, data).per_row, mfng.couplings):
        np.testing.assert_allclose(ask(packed), ask(padded), atol=1e-5)


def test_the_kind_of_unit_that_the_manual_writes():
    [code] = re.findall(
        r"```python\n(class Pro.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )
    exec(code, names := {"mfng": mfng, "np": np, "pt": pt})
    model = mfng.DBM([1, 1], visible=names["Proportion"](), weight_scale=0, dtype="float64")
    model.params["bias0"].set_value(np.array([-3.0]))
    law = scipy.stats.truncexpon(3, scale=1 / 3)
    assert mfng.evaluate(model, [[0.4]]).log_likelihood == pytest.approx(law.logpdf(0.4))
    assert scipy.stats.kstest(mfng.sample(model, 2000, steps=2)[:, 0], law.cdf).pvalue > 0.001
