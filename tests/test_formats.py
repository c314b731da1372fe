"""Files written by earlier releases must go on opening. Never regenerate these fixtures."""

import json
import pickle

import pandas as pd
import pytest
from oracle import ROOT

pytestmark = pytest.mark.both_versions

FORMAT_1 = ROOT / "tests/data/format1"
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
