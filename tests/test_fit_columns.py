"""Columns as they are: bins of numbers, one-hot groups, ranges and outliers."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy.special import logsumexp, softmax

import mfng
from mfng.coding.bins import grid_step, learn_bins
from mfng.coding.rows import Rows
from mfng.fitting.groups import with_groups
from mfng.fitting.holdout import independent_scores
from mfng.fitting.kinds import plan_columns
from mfng.fitting.numbers import with_bins
from mfng.fitting.recipe import Loaded, Recipe
from mfng.model import arrays_of
from mfng.tables.table import table_of


def planned(data):
    return plan_columns(table_of(mfng.datasets.Array(data)))


def people(count, seed=0):
    generator = np.random.default_rng(seed)
    age = generator.integers(20, 80, count)
    pays = generator.random(count) < age / 100
    return pd.DataFrame(
        {
            "age": age,
            "cost": (pays * generator.lognormal(age / 30, 0.5)).round(2),
            "visits": generator.poisson(age / 25),
            "retired": np.where(age + generator.normal(0, 3, count) > 62, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def fitted():
    plan = with_bins(planned(people(1500)))
    trainer = Recipe((4,), 250, 1e-3, 1e-4, 0.15, 1e-3).trainer(Loaded(plan.table), plan, 0)
    trainer.train()
    return trainer.model


@pytest.mark.parametrize(
    ("values", "step"),
    [([2007, 2009, 2010], 1), ([2700, 2725, 3500], 25), ([0.1, 0.35], 0.05), ([np.pi, np.e], 0)],
)
def test_precision(values, step):
    assert (
        grid_step(np.array(values, float)) == grid_step(np.float32(values).astype(float))
        or not step
    )
    assert grid_step(np.array(values, float)) == step


@pytest.mark.parametrize("seed", range(3))
def test_a_bin_spreads_no_more_than_its_probability(seed):
    values = np.random.default_rng(seed).lognormal(size=300)
    edges = np.quantile(values, [0.2, 0.5, 0.9]).tolist()
    bins, grid = learn_bins(edges, values, np.ones(300)), np.arange(-30, 60, 1e-4)
    totals = np.bincount(np.searchsorted(edges, grid), np.exp(bins.log_within(grid)) * 1e-4)
    assert (totals < 1.001).all() and (totals > 0.95).all()


def test_a_count_between_rare_ones_is_no_surprise():
    values = np.repeat([0.0, 1, 2, 4], [200, 150, 3, 1])
    bins = learn_bins([0.5, 1.5, 3.5], values, np.ones(len(values)))
    between, negative = bins.log_within(np.array([3.0, -1]))
    assert between > -6 and negative < -12


def test_samples_keep_range_precision_spike_and_histogram(fitted):
    data, drawn = people(1500), mfng.sample(fitted, 1500, steps=30)
    assert drawn.dtypes.tolist() == data.dtypes.tolist()
    for name in ("age", "cost", "visits"):
        assert data[name].min() <= drawn[name].min() <= drawn[name].max() <= data[name].max()
        assert scipy.stats.ks_2samp(data[name], drawn[name]).statistic < 0.06
    assert (drawn.cost == drawn.cost.round(2)).all()
    assert (drawn.cost == 0).mean() == pytest.approx((data.cost == 0).mean(), abs=0.05)


def test_a_range_conditions_as_rejection_would(fitted):
    free = mfng.sample(fitted, 3000, steps=30).query("age > 60")
    given = mfng.sample(fitted, 1000, {"age": ">60"}, steps=30)
    assert given.age.min() == 61
    assert given.age.mean() == pytest.approx(free.age.mean(), abs=1)
    assert (given.retired == "yes").mean() == pytest.approx(
        (free.retired == "yes").mean(), abs=0.06
    )
    with pytest.raises(mfng.UserError, match="age"):
        mfng.sample(fitted, 5, {"age": ">600"}, steps=30)


def test_a_count_is_guessed_by_its_mean_and_draws_cover_the_truth(fitted):
    truth = people(150, seed=1)
    filled = mfng.impute(fitted, truth.assign(visits=np.nan), steps=40)
    assert np.abs(filled.visits - truth.age / 25).mean() < 0.35 and (filled.visits % 1 == 0).all()
    draws = [x.age for x in mfng.impute(fitted, truth.assign(age=np.nan), 40, steps=30)]
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    assert 0.78 < ((low <= truth.age) & (truth.age <= high)).mean() < 0.98
    assert (high - low).mean() < 40  # age alone spans 54


def test_likelihoods_of_whole_numbers_add_up_to_one():
    data = np.random.default_rng(0).poisson(30, (400, 1))
    dataset = mfng.datasets.Array(data, bins={1: [25.5, 30.5, 35.5]})
    model = mfng.DBM([1, 2], visible=mfng.Categorical(4))
    mfng.Trainer(dataset, model, updates=1).train()
    every = mfng.evaluate(model, np.arange(-50, 150)[:, None]).per_row
    assert 0.98 < np.exp(every).sum() <= 1.0001


def test_outlier_scores_do_not_follow_the_gaps(fitted):
    rows = people(120, seed=2).astype({"age": float, "visits": float})
    rows.loc[:59, ["cost", "visits"]] = np.nan
    rows.loc[[0, 119], ["age", "retired"]] = [21, "yes"]
    rows.loc[119, ["cost", "visits"]] = [25.0, 7]
    scores = mfng.outliers(fitted, rows, steps=30)
    assert scores[[0, 119]].min() > max(2, scores.quantile(0.95))
    assert abs(np.median(scores[:60]) - np.median(scores[60:])) < 0.6


def test_codes_are_told_from_grades():
    generator = np.random.default_rng(0)
    grade = generator.integers(1, 7, 2000)
    code = generator.integers(1, 7, 2000)
    x, y = generator.normal([grade, np.array([0, 4, 1, 6, 2, 5, 3])[code]])
    plan = with_bins(planned(pd.DataFrame({"grade": grade, "code": code, "x": x, "y": y})))
    assert sorted(plan.features) == [0, 2, 3]


def one_hot_rows(count):
    generator = np.random.default_rng(0)
    first, second = generator.integers(3, size=(2, count))
    return np.c_[np.eye(3)[first], generator.integers(2, size=count), np.eye(3)[second][:, :2]]


def test_groups_are_found_only_where_chance_would_not_make_them():
    plan = with_groups(planned(one_hot_rows(600)))
    assert plan.groups == [(3, 3), (2, 3)] and plan.table.columns.tolist() == [3, 0, 1, 2, 4, 5]
    rare = 1.0 * (np.random.default_rng(0).random((600, 30)) < 0.02)
    assert not with_groups(planned(rare)).groups


def test_grouped_columns_match_enumeration():
    data = one_hot_rows(600)
    plan = with_groups(planned(data))
    trainer = Recipe((2,), 1, 0, 0, 0.01, 1e-3).trainer(Loaded(plan.table), plan, 0)
    trainer.train()
    model, generator = trainer.model, np.random.default_rng(1)
    for parameter in model.params.values():
        parameter.set_value(generator.normal(size=parameter.get_value().shape).astype("float32"))
    every = np.array(list(itertools.product([0.0, 1], repeat=6)))
    scores = mfng.evaluate(model, every).per_row
    is_valid = (every[:, :3].sum(axis=1) == 1) & (every[:, 4:].sum(axis=1) < 2)
    assert logsumexp(scores[is_valid]) == pytest.approx(0, abs=1e-3)
    assert np.isfinite(scores).all() and logsumexp(scores[~is_valid]) < -9

    with pytest.raises(mfng.UserError, match="one-hot"):
        mfng.sample(model, 1, given={1: 1, 2: 1})

    partly = np.array([[0, np.nan, np.nan, 1, np.nan, 0]])
    fits = is_valid & ((every == partly) | np.isnan(partly)).all(axis=1)
    for hidden, error in [("exact", 1e-3), ("ais", 0.05)]:
        found = mfng.evaluate(model, partly.repeat(40, 0), hidden=hidden, clamped_steps=100)
        assert found.log_likelihood == pytest.approx(logsumexp(scores[fits]), abs=error)
    drawn = np.vstack(mfng.impute(model, partly, 600, steps=10))
    np.testing.assert_allclose(drawn.mean(axis=0), softmax(scores[fits]) @ every[fits], atol=0.06)
    rows, gappy = (Rows(table_of(mfng.datasets.Array(x)), model) for x in (data, partly))
    assert independent_scores(rows, gappy) == pytest.approx(np.log(2 / 3 / 2 * 2 / 3), abs=0.1)


def test_the_table_machine_has_the_energy_that_it_states():
    features = np.array([[-1, 0], [0.5, 0], [2, 0], [0, 1], [0, -2], [0, 0]])
    layers = [mfng.Layer("v", 2, mfng.Categorical(3))]
    model, generator = (
        mfng.TableMachine(layers, [2], features={"v": features}),
        np.random.default_rng(0),
    )
    for parameter in model.params.values():
        parameter.set_value(generator.normal(size=parameter.get_value().shape).astype("float32"))
    own = {name.removeprefix("params/"): x for name, x in arrays_of(model).items()}
    codes = np.array(list(itertools.product(range(3), repeat=2)))
    states = np.eye(3)[codes].reshape(9, 6)
    f = states @ features
    weights = states @ own["bias_v"] + f[:, 0] * f[:, 1] * (own["J"][0, 1] + own["J"][1, 0]) / 2
    weights += np.logaddexp(0, f @ own["W1"] + own["bias_h1"]).sum(axis=1)
    found = mfng.evaluate(model, codes).per_row
    np.testing.assert_allclose(found, weights - logsumexp(weights), atol=1e-4)
