"""From a scientist's file to samples, imputations and features."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import zoo
from scipy.special import expit, softmax

import mfng
from mfng import couplings
from mfng.coding.rows import Rows
from mfng.fitting import bench, search
from mfng.fitting.holdout import independent_scores, split
from mfng.sampling.completion import Completer
from mfng.sampling.draw import decode, draw_states
from mfng.tables.table import table_of


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(search, "_FIRST_UPDATES", (120, 120))
    monkeypatch.setattr(search, "_SEARCH_SECONDS", (6, 6))
    monkeypatch.setattr(bench, "AIS_STEPS", 50)


def clinic(count):
    generator = np.random.default_rng(0)
    ill = generator.random(count) < 0.5
    noisy = ill ^ (generator.random((3, count)) < 0.03)
    return pd.DataFrame(
        {
            "patient": [f"p{i}" for i in range(count)],
            "weight": (70 + 30 * ill + generator.normal(0, 4, count)).round(1),
            "smoker": np.where(noisy[0], "Yes", "No"),
            "=stage": np.where(noisy[1], generator.choice(["-ve", "II"], count), "none"),
            "cough": 1.0 * noisy[2],
        }
    )


def test_from_a_csv_file_to_answers_in_its_own_words(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_FIRST_UPDATES", (200, 200))
    frame = clinic(300)
    frame.to_csv("clinic.csv", index=False, sep=";", decimal=",")
    result = cli("fit", "clinic.csv", "--out", "run")
    figures = {x.split()[0]: x.split()[1] for x in result.out.splitlines()}
    assert float(figures["held-out"]) > float(figures["independent"]) + 0.5
    assert "'patient'" in result.err and "Warning" not in result.err
    cli("train", "run/config.yaml", "--dry-run")

    cli("sample", "run", "-n", 200, "--steps", 40, "--given", "Smoker=yes", "--out", "s.csv")
    samples = pd.read_csv("s.csv", dtype=str)
    assert list(samples) == ["weight", "smoker", "'=stage", "cough"]
    assert set(samples.smoker) == {"Yes"} and set(samples.cough) <= {"0.0", "1.0"}
    assert set(samples["'=stage"]) <= {"'-ve", "II", "none"}
    assert samples.weight.astype(float).mean() > 90
    cli("evaluate", "run", "--data", "s.csv")  # its own output reads back
    assert "text of column" in cli("sample", "run", "--out", "s.npy", status=2).err

    (tmp_path / "gaps.csv").write_text(
        "cough;patient;=stage;smoker;weight\n1;a b;II;;101,50\n0;c;NA;No;\n"
    )
    cli("impute", "run", "gaps.csv", "--steps", 40, "--out", "filled.csv")
    header, first, second = (tmp_path / "filled.csv").read_text().splitlines()
    assert (header, first) == ("cough;patient;'=stage;smoker;weight", "1;a b;II;Yes;101,50")
    known, weight = second.rsplit(";", 1)
    assert known == "0;c;none;No" and 60 < float(weight.replace(",", ".")) < 80

    dropped = cli("impute", "run", "gaps.csv", "--drop", "smoker", "--out", "x.csv", status=2)
    assert "needs column 'smoker'" in dropped.err
    assert "Choose one" in cli("fit", "clinic.csv", "--drop=weight", "--real=weight", status=2).err

    cli("transform", "run", "gaps.csv", "--out", "features.csv")
    features = pd.read_csv("features.csv", index_col="patient")
    assert list(features.index) == ["a b", "c"] and features.diff().abs().max(axis=None) > 0.5


def test_a_pairwise_fit_writes_labelled_couplings(cli, rows, tmp_path):
    pd.DataFrame(rows, columns=list("abcdef")).assign(g=0).to_csv("t.txt", sep="\t")
    cli("fit", "t.txt", "--hidden", "none", "--out", "run")
    table = pd.read_csv("run/couplings.csv", index_col=0)
    assert list(table) == list(table.index) == list("abcdefg")
    assert table.a.b > 0 > table.a.d and (tmp_path / "run/couplings.png").stat().st_size
    cli("export", "run", "plain.npz")
    np.testing.assert_allclose(np.load("plain.npz")["J"], table, atol=1e-4)
    scores = [
        json.loads(cli("evaluate", *x, "--json").out)["log_likelihood"]
        for x in (["run"], ["plain.npz", "--data", "t.txt"])
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert "no hidden units" in cli("transform", "run", "t.txt", "--out", "f.csv", status=2).err
    assert "is taken" in cli("fit", "t.txt", "--out", "run", status=2).err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("one.csv", "a,b\n1,0\n", "has 1 row"),
        ("empty.csv", "\n", "is empty"),
        ("config.yaml", "seed: 1\n", "not a kind of data"),
        ("prose.txt", "\n".join(f"line{i}" for i in range(20)), "no column to model"),
    ],
)
def test_files_that_cannot_be_fitted(cli, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    assert message in cli("fit", name, status=2).err
    assert not (tmp_path / "runs").exists()


def test_memorising_is_reported():
    def warnings(held_out):
        result = mfng.Evaluation(held_out, 0, "exact", "exact", False, True, (), 99)
        return search.Outcome(None, 1, result, 99, -50, -30, -50).warnings

    assert "memorises" in warnings(-45)[0] and not warnings(-33)


@pytest.mark.both_versions
def test_conditional_samples_and_completions_match_enumeration():
    model = zoo.make("ising")
    states = np.array([x for x in itertools.product([0.0, 1], repeat=5) if x[:2] == (1, 0)])
    expected = softmax(mfng.evaluate(model, states).per_row) @ states
    given = {"v": np.array([[1, 0, np.nan, np.nan, np.nan]])}
    drawn = decode(model, draw_states(model, 2000, steps=10, given=given))
    np.testing.assert_allclose(drawn.mean(axis=0), expected, atol=0.04)
    means = Completer(model, sweeps=32).means({"v": given["v"].repeat(100, axis=0)})
    np.testing.assert_allclose(means["v"].mean(axis=0), expected, atol=0.02)


def test_standardized_columns_are_scored_in_their_own_units():
    data = np.random.default_rng(0).normal([1000, -3], [50, 0.01], (200, 2))
    model = mfng.DBM([2, 1], visible=mfng.Gaussian(), weight_scale=0)
    dataset = mfng.datasets.Array(data, standardize=True)
    mfng.Trainer(dataset, model, learning_rate=0, updates=1).train()
    expected = scipy.stats.norm.logpdf(data, data.mean(axis=0), data.std(axis=0))
    data[0, 1], expected[0, 1] = np.nan, 0
    np.testing.assert_allclose(mfng.evaluate(model, data).per_row, expected.sum(axis=1), atol=1e-3)
    train, rows = Rows(table_of(dataset), model), Rows(table_of(mfng.datasets.Array(data)), model)
    np.testing.assert_allclose(independent_scores(train, rows), expected.sum(axis=1), atol=0.05)


def test_counts_are_split_repeat_by_repeat():
    train, valid = split(table_of(mfng.datasets.Array(np.eye(3), weights=[600, 400, 0])), seed=0)
    assert (train.weights + valid.weights).tolist() == [600, 400, 0]
    assert valid.weights.sum() == 150 and 70 < valid.weights[0] < 110


def test_potts_couplings_ignore_what_biases_can_absorb():
    model = mfng.BoltzmannMachine(2, units=mfng.Categorical([3, 2]), dtype="float64")
    pure, matrix = np.array([[1, -1], [-1, 1], [0, 0]]), np.full((6, 6), 9.0)
    matrix[:3, 3:5] = pure + expit([[1], [2], [3]]) + [5, -2]
    matrix[3:, :3] = matrix[:3, 3:].T
    model.params["J"].set_value(matrix)
    np.testing.assert_allclose(couplings(model), [[0, 2], [2, 0]], atol=1e-12)
