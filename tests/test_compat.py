"""The authors' configuration keys."""

import json

import numpy as np
import pytest
from scipy.special import expit

import mfng
from mfng.model import arrays_of

OLD = """\
!obj:pylearn2.train.Train {
  dataset: &data !obj:mfng.datasets.File {path: rows.npy},
  model: !obj:MFNG.dbm.MFNG {
    n_u: [6, 4, 2], seed: 5, batch_size: &size 10, max_updates: 6,
    iscales: {W1: 0.0, bias0: -1, bias2: 2},
    pos_mf_steps: 3, pos_sample_steps: 0, neg_sample_steps: 2,
    lr_spec: {type: linear, start: 0.01, end: 0.002},
    lr_mults: {W2: 0.5}, l1: {W1: 1e-4}, l2: {W2: 1e-3}, clip_min: {W1: -1}, clip_max: {W1: 1},
    momentum_lambda: 0.5,
    flags: {enable_natural: True, enable_centering: True, enable_warm_start: True,
            precondition: jacobi, lincg: True},
    cg_params: {rtol: 1e-3, damp: 0.2, maxiter: 7},
    my_save_path: '${PYLEARN2_TRAIN_FILE_FULL_STEM}', save_at: [1], save_every: 4,
    lr_timestamp: [0.], computational_bs: 0,
  },
  algorithm: !obj:pylearn2.training_algorithms.default.DefaultTrainingAlgorithm {
    batch_size: *size, batches_per_iter: 2, monitoring_batches: 1, monitoring_dataset: *data,
  },
  callbacks: [!obj:MFNG.scripts.likelihood.ais_callback.pylearn2_ais_callback {
    ais_interval: 3, trainset: *data, testset: *data,
  }],
}
"""


@pytest.fixture
def old(config):
    config.write_text(OLD)
    return config


def test_every_key_is_translated(old):
    trainer = mfng.load_config(old)
    assert trainer.direction == mfng.NaturalGradient(
        0.2, mfng.CG(1e-3, 7, jacobi=True), warm_start=True
    )
    assert (trainer.positive_phase, trainer.negative_phase) == (
        mfng.MeanField(3),
        mfng.PersistentChains(10, 2),
    )
    assert trainer.learning_rate * trainer.schedule(1, 6) == pytest.approx(0.002)
    assert (trainer.rate_multipliers, trainer.l1, trainer.l2) == (
        {"W2": 0.5},
        {"W1": 1e-4},
        {"W2": 1e-3},
    )
    assert (trainer.clip_min, trainer.clip_max, trainer.momentum) == ({"W1": -1}, {"W1": 1}, 0.5)
    assert (trainer.seed, trainer.updates, trainer.decoupled_penalties) == (5, 6, True)


def test_the_start_and_centering_without_mlbiases(old):
    trainer = mfng.load_config(old, ["learning_rate=0", "model.iscales.W2=0"])
    trainer.train()
    arrays = arrays_of(trainer.model)
    assert not arrays["params/W1"].any() and (arrays["params/bias0"] == -1).all()
    for layer, bias in [("v", -1), ("h1", 0), ("h2", 2)]:
        np.testing.assert_allclose(arrays[f"offsets/{layer}"], expit(bias), rtol=1e-6)


def test_the_annealed_rate(old):
    trainer = mfng.load_config(
        old, ["model.lr_spec={type: anneal, init: 0.1, start: 10, slope: 2, floor: 0.004}"]
    )
    for t in (0, 5, 20, 1000):
        expected = max(0.004, 0.1 * 10 / max(10, 2 * t))
        assert trainer.learning_rate * trainer.schedule(0, t) == pytest.approx(expected)


def test_a_run_its_files_and_a_start_from_them(cli, old, tmp_path):
    log = cli("train", old, "--out", "run", "-T", "-L").err
    assert log.count("Translated from pylearn2") == 1 and " INFO " in log
    lines = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert [line["update"] for line in lines] == [1, 2, 3, 4, 6]
    assert [line["update"] for line in lines if "test_log_likelihood" in line] == [3, 6]
    assert sorted(path.name for path in (tmp_path / "run").glob("tiny_*")) == [
        "tiny_1.npz",
        "tiny_4.npz",
    ]
    cli(
        "train",
        old,
        "--out",
        "next",
        "--set",
        "model.load_from=run/tiny_4.npz",
        "--set",
        "learning_rate=0",
        "-V",
        "-D",
    )
    scores = [
        json.loads(cli("evaluate", x, "--data", "rows.npy", "--json").out)
        for x in ("next", "run/tiny_4.npz")
    ]
    assert scores[0]["log_likelihood"] == pytest.approx(scores[1]["log_likelihood"], abs=1e-5)


@pytest.mark.parametrize(
    ("wrong", "right", "line"),
    [
        ("enable_natual", "enable_natural", 10),
        ("dmap", "damp", 12),
        ("algoritm", "algorithm", 16),
        ("bais2", "bias2", 5),
    ],
)
def test_mistakes_point_at_their_line(cli, old, wrong, right, line):
    old.write_text(OLD.replace(f"{right}:", f"{wrong}:"))
    error = cli("train", old, "--dry-run", status=2).err
    assert f"line {line}:" in error and f"Did you mean '{right}'" in error


@pytest.mark.parametrize("data_path", [False, True])
def test_the_authors_own_file_trains_unchanged(cli, shared, monkeypatch, data_path):
    if data_path:
        monkeypatch.setenv("PYLEARN2_DATA_PATH", str(shared / "data"))
    path = shared / "reference/original_experiment.yaml"
    assert (mfng.load_config(path).dataset.path is not None) == data_path
    result = cli("train", path, "--set", "updates=2", *(["--dry-run"] if data_path else []))
    assert "MinRes for MinRes-QLP" in result.err
    assert ("ready" if data_path else "test log-likelihood: -2") in result.out
