import json
import sys

import numpy as np
import pytest
import yaml
from conftest import TINY

import mfng
from mfng.storage.describe import Describer

OWN_MODULE = """\
import mfng

class Narrow(mfng.DBM):
    def __init__(self, hidden=3):
        super().__init__([6, hidden])

def make():
    return Narrow(2)
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "x.yaml").write_text(text)
        return mfng.load_config(tmp_path / "x.yaml", **options)

    return load


def test_the_dialect(load, monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    loaded = load("""
        solver: &s !obj:mfng.MinRes {"rtol": 1e-3, max_iterations: 1e2}
        again: *s
        bare: !obj:mfng.SML
        classes: [!import 'mfng.CG', !import:mfng.CG ]
        text: ["${PLACE}/x", "$${PLACE}", "1e-3",
               "${PYLEARN2_TRAIN_FILE_STEM}", "${PYLEARN2_TRAIN_BASE_NAME}"]
        base: &base {a: 1, b: 2.5E+1}
        merged: {<<: *base, a: 3}
    """)
    assert loaded["solver"] is loaded["again"] and loaded["solver"] == mfng.MinRes(0.001, 100)
    assert loaded["bare"] == mfng.SML() and loaded["classes"] == [mfng.CG, mfng.CG]
    assert loaded["text"] == ["here/x", "${PLACE}", "1e-3", "x", "x.yaml"]
    assert loaded["merged"] == {"a": 3, "b": 25.0}


def test_pyyaml_is_left_as_it_was():
    assert yaml.safe_load("1e-3") == "1e-3"
    with pytest.raises(yaml.YAMLError):
        yaml.full_load("!obj:mfng.SML {}")


def test_overrides(config):
    overrides = [
        "seed=2",
        "model.layer_sizes.1=9",
        "schedule.end=0.5",
        "l2.W1=1e-4",
        "centering=off",
    ]
    overrides += ["direction=!obj:mfng.NaturalGradient {}", "direction.damping=0.3"]
    trainer = mfng.load_config(config, overrides)
    assert (trainer.seed, trainer.model.layers[1].size, trainer.schedule.end) == (2, 9, 0.5)
    assert (trainer.l2, trainer.centering, trainer.direction.damping) == ({"W1": 1e-4}, "off", 0.3)


def test_text_survives_being_written_back(load):
    awkward = ["1e3", "${HOME}", "no", "é: [x]", "", "12"]
    assert load(Describer().describe(awkward)) == awkward


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("learning_rate", "learnig_rate", 6, "Did you mean 'learning_rate'"),
        ("learning_rate", "Learning_Rate", 6, "Did you mean 'learning_rate'"),
        ("epochs: 2,", "epochs: 2,\n  epochs: 3,", 9, "given twice"),
        ("rate: 0.1", "rate: fast", 6, "valid number"),
        ("rate: 0.1", "rate: -1", 6, "greater than or equal to 0"),
        ("rate: 0.1", "rate: .nan", 6, "finite"),
        ("rate: 0.1", "rate: 0,1", 6, "no setting '1'"),
        ("steps: 2", "steps: 2.5", 4, "integer"),
        ("steps: 2", "steps: yes", 4, "a number"),
        ("mfng.MeanField", "mfng.Meanfield", 4, "Did you mean 'mfng.MeanField'"),
        ("mfng.datasets.File", "mfng.File", 2, "Did you mean 'mfng.datasets.File'"),
        ("mfng.MeanField", "mfng.PersistentChains", 4, "PositivePhase"),
        ("rows.npy", "'${NOT_SET_ANYWHERE}/rows.npy'", 2, "NOT_SET_ANYWHERE is not set"),
        ("rows.npy", "absent.npy", 2, "no file"),
        ("[6, 4, 2]", "[7, 4, 2]", 2, "6 columns, but the model has 7"),
        ("[6, 4, 2]", "[6, 4000000, 4000000]", 3, "too large"),
        ("chains: 12", "chains: 1e13", 5, "fewer chains"),
        ("epochs: 2", "l2: {w1: 1}", 8, "Did you mean 'W1'"),
        ("  model: !obj:mfng.DBM {layer_sizes: [6, 4, 2]},\n", "", 1, "needs the setting 'model'"),
        ("batch_size: 20,", "batch_size: 20", 8, "not valid YAML"),
        ("epochs: 2", "epochs:\xa02", 8, "no-break space"),
        ("epochs: 2", "epochs: *nowhere", 8, "undefined alias"),
        ("epochs: 2", "epochs: !!python/object/apply:os.getpid []", 8, "not known here"),
        ("epochs: 2", "epochs: !obj:os.getpid {}", 8, "--trust"),
        ("epochs: 2", "epochs: !import 'mfng.load'", 8, "--trust"),
        ("epochs: 2", "epochs: &loop [*loop]", 8, "inside the thing that it names"),
        ("epochs: 2", "epochs: " + "[" * 5000 + "]" * 5000, 8, "nested"),
        ("epochs: 2", "start_from: !pkl: tiny.yaml", 8, "pickles are never loaded"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes_name_the_file_the_line_and_a_remedy(cli, config, old, new, line, words):
    config.write_text(TINY.replace(old, new))
    error = cli("train", config, "--out", "run", status=2).err
    assert f"tiny.yaml, line {line}:" in error and words in error
    assert not (config.parent / "run").exists()


def test_a_mistake_in_an_override_names_it(cli, config):
    assert (
        "--set sead=1: Trainer has no setting"
        in cli("train", config, "--set", "sead=1", status=2).err
    )
    assert "KEY=VALUE" in cli("train", config, "--set", "seed", status=2).err


def test_exploding_aliases_are_refused(load):
    levels = [f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(12)]
    with pytest.raises(mfng.UserError, match="aliases expand"):
        load("\n".join(["a0: &a0 x", *levels]))


def test_dry_run_compiles_no_update_and_writes_nothing(cli, config, monkeypatch):
    monkeypatch.delattr("mfng.training.loop.Update")
    assert "ready" in cli("train", config, "--dry-run").out
    assert sorted(path.name for path in config.parent.iterdir()) == ["rows.npy", "tiny.yaml"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_editors_save_them(config, encoding):
    expected = Describer().describe(mfng.load_config(config))
    config.write_bytes(
        ("# Müller\n" + TINY.replace("  ", "\t")).replace("\n", "\r\n").encode(encoding)
    )
    assert Describer().describe(mfng.load_config(config)) == expected


def test_a_module_beside_the_config_travels_with_the_run(cli, config, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "own_models", raising=False)
    (tmp_path / "own_models.py").write_text(OWN_MODULE)
    cli("train", config, "--out", "run", "--set", "model=!obj:own_models.Narrow {}")
    function = "model=!obj:own_models.make {}"
    assert "--trust" in cli("train", config, "--set", function, "--dry-run", status=2).err
    cli("train", config, "--set", function, "--dry-run", "--trust")
    (tmp_path / "own_models.py").unlink()
    del sys.modules["own_models"]
    (tmp_path / "run").rename(tmp_path / "moved")
    assert json.loads(cli("evaluate", "moved", "--json").out)["method"] == "exact"
    cli("train", "moved/config.yaml", "--out", "again")


def test_pkl_loads_arrays_and_models_but_no_pickle(cli, config, load, rows, tmp_path):
    cli("train", config, "--out", "run")
    loaded = load("[!pkl: rows.npy, !pkl: run]")
    assert (loaded[0] == rows).all() and isinstance(loaded[1], mfng.DBM)
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(mfng.UserError, match="npy array of numbers"):
        load("!pkl: objects.npy")


def test_an_override_reaches_into_a_merged_key(load):
    text = "[&a {phase: !obj:mfng.ParallelTempering {chains: 8}}, {<<: *a}]"
    assert load(text, overrides=["1.phase.steps=5"])[1]["phase"] == mfng.ParallelTempering(8, 5)
