"""Files written by earlier releases must go on opening. Never regenerate these fixtures."""

import json
import shutil

import pytest
from oracle import ROOT

pytestmark = pytest.mark.both_versions

FORMAT_1 = ROOT / "tests/data/format1"
SCORES = json.loads((FORMAT_1 / "scores.json").read_text())


@pytest.mark.parametrize("name", SCORES)
def test_models_open(cli, name):
    result = json.loads(
        cli("evaluate", FORMAT_1 / name, "--data", FORMAT_1 / "run/array0.npy", "--json").out
    )
    assert result["log_likelihood"] == pytest.approx(SCORES[name], abs=1e-6)


def test_a_checkpoint_resumes(cli, tmp_path):
    shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    result = cli("train", "run/config.yaml", "--resume", "--set", "updates=12")
    assert "Resuming at update 8" in result.err and "12 updates" in result.out
