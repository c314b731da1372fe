"""Files written by earlier releases must go on opening. Never regenerate these fixtures."""

import json
import pickle
import shutil

import pandas as pd
import pytest
from oracle import ROOT

import mfng

pytestmark = pytest.mark.both_versions

FORMAT_1, FORMAT_2 = ROOT / "tests/data/format1", ROOT / "tests/data/format2"
BITS, TABLE = FORMAT_1 / "run/array0.npy", FORMAT_1 / "table_run/array_data0.csv"
SCORES = json.loads((FORMAT_1 / "scores.json").read_text())
ESTIMATOR_SCORE = SCORES.pop("estimator.pickle")


@pytest.mark.parametrize("name", SCORES)
def test_models_open(cli, name):
    data = TABLE if name.startswith("table") else BITS
    result = json.loads(cli("evaluate", FORMAT_1 / name, "--data", data, "--json").out)
    assert result["log_likelihood"] == pytest.approx(SCORES[name], abs=1e-6)


def test_a_pickled_estimator_opens_and_trains_on():
    pytest.importorskip("sklearn")
    estimator, frame = (
        pickle.loads((FORMAT_1 / "estimator.pickle").read_bytes()),
        pd.read_csv(TABLE),
    )
    assert estimator.score(frame) == pytest.approx(ESTIMATOR_SCORE, abs=1e-6)
    assert 0 < abs(estimator.partial_fit(frame).score(frame) - ESTIMATOR_SCORE) < 0.1


@pytest.mark.parametrize("name", ["table_run", "table.npz"])
def test_format_2_keeps_the_types_of_a_data_frame(name):
    model = mfng.load(FORMAT_2 / name)
    expected = json.loads((FORMAT_2 / "scores.json").read_text())[name]
    score = mfng.evaluate(model, FORMAT_2 / "rows.csv").log_likelihood
    assert score == pytest.approx(expected, abs=1e-5)
    assert mfng.sample(model, 3).dtypes.to_dict() == {
        "smoker": bool,
        "stage": pd.CategoricalDtype(["low", "mid", "high"], ordered=True),
        "age": float,
    }


def test_a_format_2_run_resumes(cli, tmp_path):
    shutil.copytree(FORMAT_2 / "table_run", tmp_path / "run")
    result = cli("train", "run/config.yaml", "--resume", "--set", "updates=12")
    assert "Resuming at update 8" in result.err and "12 updates" in result.out


def test_a_format_2_fit_keeps_its_bins_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mfng.fitting.search._SEARCH_SECONDS", (0.1, 0.1))
    shutil.copytree(FORMAT_2, tmp_path, dirs_exist_ok=True)
    expected = json.loads((FORMAT_2 / "scores.json").read_text())["fit_run"]
    score = mfng.evaluate(mfng.load("fit_run"), "rows.csv").log_likelihood
    assert score == pytest.approx(expected, abs=1e-5)
    assert "after 2 trials" in cli("fit", "rows.csv", "--hidden=2", "--out=fit_run", "--resume").err
