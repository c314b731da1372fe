import json
import re

import numpy as np
import pandas as pd
import pytest
from oracle import Oracle, randomize
from zoo import make

import mfng
import mfng.plots
from mfng.coding.rows import Rows
from mfng.evaluation.check import compare
from mfng.sampling.draw import decode
from mfng.tables.table import table_of

pytestmark = pytest.mark.usefixtures("native")


def against(data, drawn, **options):
    model = mfng.BoltzmannMachine(data.shape[1])
    return compare(Rows(table_of(mfng.datasets.Array(data, **options)), model), drawn)


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    ill = generator.random(300) < 0.4
    return pd.DataFrame(
        {
            "<b>age</b>": 45 + 20 * ill + generator.normal(0, 8, 300),
            "stage": np.where(ill, generator.choice(["I", "II", "III"], 300), "none"),
            "cough": np.where(ill ^ (generator.random(300) < 0.1), "yes", "no"),
            "site": generator.choice(["north", "south", "west"], 300),
        }
    ).mask(generator.random((300, 4)) < 0.05)


def test_the_figures_are_those_of_numpy(rows):
    drawn = np.random.default_rng(1).permutation(rows, axis=1).astype("f")
    result, upper = against(rows, drawn), np.triu_indices(6, 1)
    covariances = [np.cov(x.T, bias=True)[upper] for x in (rows, drawn)]
    assert result.pearson_pairs == pytest.approx(np.corrcoef(covariances)[0, 1], abs=1e-5)
    assert result.pearson_means == pytest.approx(np.corrcoef(rows.mean(0), drawn.mean(0))[0, 1])
    triplets = result.comparisons["triplets"]
    assert len(triplets.data) == 20 and triplets.label(0) == "1 & 2 & 3"
    assert triplets.data[0] == pytest.approx((rows - rows.mean(0))[:, :3].prod(1).mean(), abs=1e-6)
    np.testing.assert_allclose(
        result.summary()["active"]["data"], np.bincount(rows.sum(1).astype(int)) / len(rows)
    )
    nearest = (drawn[:, None] != rows).sum(axis=2).min(axis=1)
    np.testing.assert_array_equal(result.nearest.samples, nearest)


def test_weights_count_as_repeated_rows(rows):
    times = np.arange(len(rows)) % 3 + 1
    weighted = against(rows, rows, weights=mfng.datasets.Array(times[:, None]))
    for name, found in against(np.repeat(rows, times, axis=0), rows).comparisons.items():
        np.testing.assert_allclose(weighted.comparisons[name].data, found.data, atol=1e-6)


def test_a_true_model_misfits_by_about_one_even_with_gaps():
    model = randomize(mfng.DBM([9, 3], dtype="float64"), 0, 0.8)
    oracle, misfits = Oracle(model), []
    for seed in range(12):
        data, drawn = (decode(model, oracle.sample(n, 50 * seed + n)) for n in (500, 2001))
        data[np.random.default_rng(seed).random(data.shape) < 0.05] = np.nan
        misfits.append(list(against(data, drawn).summary()["misfit"].values()))
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(misfits), axis=0)), 1, atol=0.25)


def test_it_shows_the_silence_that_a_pairwise_model_misses():
    generator = np.random.default_rng(0)
    spikes = generator.random((5000, 30)) < 0.2 * (generator.random((5000, 1)) > 0.2)
    model = mfng.BoltzmannMachine(30)
    mfng.Trainer(mfng.datasets.Array(spikes), model, updates=1500).train()
    found = mfng.check(model, spikes, 5000, steps=100).summary()
    assert found["misfit"]["pairs"] < 2 and found["misfit"]["active"] > 5
    worst = next(x for x in found["worst"] if x["statistic"] == "active")
    assert worst["of"] == "0 active" and worst["model"] < 0.6 * worst["data"]


def test_padding_categories_are_left_out():
    model = make("mixed")
    result = mfng.check(model, mfng.sample(model, 100, steps=4), 100, steps=4)
    layers = [x for x in model.layers if x.visible]
    real = sum(sum(x.units.count_levels(x.size)) if x.width > x.size else x.size for x in layers)
    assert len(result.comparisons["means"].data) == real < sum(x.width for x in layers)
    assert len(mfng.plots.filters(model).axes[0].get_yticklabels()) == real


def test_the_command_and_the_report_speak_of_a_table_in_its_own_terms(cli, frame, tmp_path):
    frame.to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--hidden", 3, "-t", 2, "--out", "run")
    found = json.loads(cli("check", "run", "--samples", 500, "--json", "--out", "c.png").out)
    assert found["pearson_means"] > 0.9 and found["rows"] == 300
    assert (tmp_path / "c.png").read_bytes()[1:4] == b"PNG"
    frame.assign(site="west").to_csv("other.csv", index=False)
    assert "site=west" in cli("check", "run", "--data", "other.csv", "--samples", 500).out
    cli("fit", "t.csv", "--hidden", "none", "--drop", "1", "-t", 2, "--out", "pairs")
    cli("report", "run", "pairs", "--out", "r.html")
    page = re.sub(r'src="[^"]*"', "", (tmp_path / "r.html").read_text())
    for text in ("RBM 4-3", "Pairwise model of 3", "Couplings", "<td>north", "&lt;b&gt;age"):
        assert text in page
    for text in ("Solver", "Learning curves", "not logged", "labels", "<b>"):
        assert text not in page.split("<details>")[0]


def test_counts_are_as_certain_as_the_rows_that_they_stand_for():
    patterns, times = np.array([[0, 0, 0], [1, 1, 1], [0, 1, 0]]), np.array([450, 450, 100])
    drawn = np.random.default_rng(0).integers(2, size=(500, 3))
    counted = against(patterns, drawn, weights=mfng.datasets.Array(times[:, None])).summary()
    repeated = against(np.repeat(patterns, times, axis=0), drawn).summary()
    assert counted["misfit"] == pytest.approx(repeated["misfit"], rel=1e-3)
    assert counted["nearest"] == repeated["nearest"] and counted["misfit"]["pairs"] > 10


def test_gaps_do_not_make_true_samples_look_far():
    generator = np.random.default_rng(0)
    prototypes = generator.random((2, 200)) < 0.5
    rows = prototypes[generator.integers(2, size=600)] ^ (generator.random((600, 200)) < 0.01)
    data = np.where(generator.random((300, 200)) < 0.5, np.nan, rows[:300])
    data[:, :40] = np.nan
    assert against(data, rows[300:]).nearest.far_share == 0
    assert against(data, ~rows[300:]).nearest.far_share > 0.4


def test_real_columns_may_be_constant_and_near_rows_are_no_copies():
    data, drawn = np.random.default_rng(0).normal(size=(2, 1000, 3))
    data[:, 1] = drawn[:, 1] = 0.1
    drawn[:50] = data[:50]
    model = mfng.DBM([3, 2], visible=mfng.Gaussian())
    found = compare(Rows(table_of(mfng.datasets.Array(data)), model), drawn).summary()
    assert found["misfit"]["means"] < 3 and found["far_mode_share"] == 0
    assert found["nearest"]["samples"]["copies"] == 0.1


def test_spare_categories_count_as_the_value_that_they_repeat():
    frame = pd.DataFrame({"a": list("xyz") * 9, "b": list("ppq") * 9})
    model = mfng.BoltzmannMachine(2, units=mfng.Categorical(3))
    mfng.Trainer(mfng.datasets.Array(frame), model, updates=1).train()
    means = mfng.check(model, frame, 100, steps=2).comparisons["means"]
    assert [means.label(x) for x in range(len(means.data))] == ["a=x", "a=y", "a=z", "b=p", "b=q"]
    assert means.model.sum() == pytest.approx(2)


def test_an_image_is_drawn_in_the_order_and_the_units_of_its_file():
    images = np.random.default_rng(0).normal(0, 0.05, (60, 6, 6))
    images[:, :, 2] += 5
    images[:, 5] = 0  # constant columns become binary units, which come first
    model = mfng.fit(images.reshape(60, 36), hidden=2, time_budget=1)
    shown = mfng.plots.samples(model, 1, steps=2).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown[:5], images[0, :5], atol=0.6)
