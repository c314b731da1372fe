"""What commit 0bbe293 released goes on working. Never regenerate its fixtures."""

import json
import shutil

import numpy as np
import pytest
from oracle import ROOT

pytest.importorskip("sklearn")

from surface import surface

RELEASE = ROOT / "tests/data/release_0bbe293"
THEN, NOW = json.loads((RELEASE / "surface.json").read_text()), surface()


def test_every_name_keeps_its_parameters_in_their_order_with_their_defaults():
    assert not THEN["python"].keys() - NOW["python"].keys()
    for name, then in THEN["python"].items():
        if then is not None:
            now = NOW["python"][name]
            assert {key: now.get(key) for key in then} == then, name
            positional = [key for key, kind in then.items() if kind.startswith("POSITIONAL")]
            assert list(now)[: len(positional)] == positional, name
            assert not any(now[key].endswith("required") for key in now.keys() - then.keys()), name


@pytest.mark.parametrize(
    "base",
    [
        "Model",
        "DBM",
        "BoltzmannMachine",
        "FactoredThirdOrder",
        "Layer",
        "Direction",
        "Schedule",
        "Callback",
        "Likelihood",
        "Metric",
        "MinRes",
        "PersistentChains",
        "datasets.Dataset",
    ],
)
def test_released_bases_gain_no_name_that_a_subclass_may_be_using(base):
    def members(listing):
        return {name for name in listing["python"] if name.startswith(f"mfng.{base}.")}

    assert members(NOW) - {f"mfng.{base}.__call__", "mfng.Layer.given"} <= members(THEN)


def test_every_flag_and_shipped_config_stays():
    for name, then in THEN["commands"].items():
        now = NOW["commands"][name]
        assert set(then["choices"]) <= set(now["choices"]), name
        assert now | {"choices": None} == then | {"choices": None}, name
    added = NOW["commands"].keys() - THEN["commands"].keys()
    released = {name.split()[0] for name in THEN["commands"]}
    assert not [x for x in added if x.split()[0] in released and NOW["commands"][x]["required"]]
    assert set(THEN["configs"]) <= set(NOW["configs"])


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("folder", "length"),
    [
        ("format1/run", "updates=12"),
        ("format1/table_run", "updates=12"),
        ("release_0bbe293/stages", "1.updates=12"),
    ],
)
def test_a_stored_run_resumes_to_where_the_release_took_it(cli, tmp_path, folder, length):
    shutil.copytree(ROOT / "tests/data" / folder, tmp_path / "run")
    result = cli("train", "run/config.yaml", "--resume", "--set", length)
    assert "Resuming at update 8" in result.err and "12 updates" in result.out
    prefix, reached = folder.split("/")[1] + ":", np.load(tmp_path / "run/checkpoint.npz")
    expected = {x: y for x, y in np.load(RELEASE / "resumed.npz").items() if x.startswith(prefix)}
    assert len(expected) > 10
    for name, value in expected.items():
        np.testing.assert_allclose(reached[name.removeprefix(prefix)], value, atol=1e-5)
