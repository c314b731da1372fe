"""Tests run the graphs in PyTensor's Python mode, unless they ask for `native`."""

import os

os.environ["MFNG_BACKEND"] = "python"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["PYTENSOR_FLAGS"] = os.environ.get("PYTENSOR_FLAGS", "") + ",traceback__limit=0"
os.environ.pop("PYLEARN2_DATA_PATH", None)

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mfng.cli.main import main

TINY = """\
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.File {path: rows.npy},
  model: !obj:mfng.DBM {layer_sizes: [6, 4, 2]},
  positive_phase: !obj:mfng.MeanField {steps: 2},
  negative_phase: !obj:mfng.PersistentChains {chains: 12, steps: 1},
  learning_rate: 0.1, direction: !obj:mfng.SML {},
  batch_size: 20,
  epochs: 2,
}
"""


@pytest.fixture
def native(monkeypatch):
    monkeypatch.setenv("MFNG_BACKEND", "numba")


@pytest.fixture
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("the reference files in ../shared are not here")
    return folder


@pytest.fixture
def rows():
    """Two noisy prototypes."""
    generator = np.random.default_rng(0)
    prototypes = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], np.uint8)
    return prototypes[generator.integers(2, size=100)] ^ (generator.random((100, 6)) < 0.05)


@pytest.fixture
def config(tmp_path, rows):
    np.save(tmp_path / "rows.npy", rows)
    (tmp_path / "tiny.yaml").write_text(TINY)
    return tmp_path / "tiny.yaml"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in a scratch folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        returned = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert returned == status, err
        return SimpleNamespace(out=out, err=err)

    return run
