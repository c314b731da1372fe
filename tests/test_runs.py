"""Run folders: what they hold, and that they survive whatever happens to the process."""

import errno
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracle import ROOT

import mfng
from mfng.storage.run_folder import RunFolder

STATEFUL = [
    "direction=!obj:mfng.NaturalGradient "
    "{solver: !obj:mfng.CG {max_iterations: 3}, warm_start: true}",
    "momentum=0.5",
    "averaging=10",
    "checkpoint_seconds=0",
    "callbacks=[!obj:mfng.EarlyStopping "
    "{dataset: !obj:mfng.datasets.File {path: rows.npy, stop: 9}, "
    "every_epochs: 20, patience: 99}]",
]


def sets(overrides):
    return [part for override in overrides for part in ("--set", override)]


def start(*arguments):
    command = [sys.executable, ROOT / "scripts/train.py", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for_lines(process, folder, count):
    deadline = time.monotonic() + 300
    while len(RunFolder(folder).read_metrics()) < count:
        assert time.monotonic() < deadline, "the run makes no progress"
        assert process.poll() is None, process.communicate(timeout=300)
        time.sleep(0.002)


def outcome(folder):
    header, arrays = RunFolder(folder).read_checkpoint()
    lines = [line | {"train_seconds": None} for line in RunFolder(folder).read_metrics()]
    return {name: x.tobytes() for name, x in arrays.items()}, lines, header["finished"]


class Interrupt(mfng.Callback):
    """Stands in for Ctrl-C at a known moment."""

    at = None

    def report(self, run, line):
        if (line.get("phase"), run.update) == (None, Interrupt.at) and run.trainer.seed == 0:
            signal.raise_signal(signal.SIGINT)


def test_the_folder_reruns_as_it_is(cli, config, tmp_path):
    assert "runs/tiny: 10 updates, 2.0 epochs" in cli("train", config).out
    cli("train", config)
    cli("train", "runs/tiny/config.yaml", "--out", "again")
    assert (
        outcome(tmp_path / "again")
        == outcome(tmp_path / "runs/tiny")
        == outcome(tmp_path / "runs/tiny-2")
    )
    assert "centering_rate: 0.01" in (tmp_path / "again/config.yaml").read_text()


def test_a_run_from_python_keeps_its_arrays(cli, rows, tmp_path):
    model = mfng.BoltzmannMachine(6, mask=np.ones((6, 6)))
    mfng.Trainer(mfng.datasets.Array(rows), model, updates=3).train(tmp_path / "run")
    score = json.loads(cli("evaluate", "run", "--json").out)["log_likelihood"]
    assert score == pytest.approx(mfng.evaluate(model, rows).log_likelihood)


def test_sigkill_at_any_moment_changes_nothing(cli, config, tmp_path, native):
    """Every update is saved, and saving takes most of the time, so most kills land in a save."""
    arguments = [config, *sets([*STATEFUL, "epochs=100"]), "--resume", "--out"]
    cli("train", *arguments, "warm", "--set", "epochs=1")
    alone = start(*arguments, tmp_path / "alone")
    generator = np.random.default_rng(0)
    for lines, number in [
        (3, signal.SIGKILL),
        (25, signal.SIGTERM),
        (50, signal.SIGKILL),
    ]:
        process = start(*arguments, tmp_path / "killed")
        wait_for_lines(process, tmp_path / "killed", lines)
        time.sleep(generator.random() / 50)
        process.send_signal(number)
        _, error = process.communicate(timeout=300)
        assert process.returncode == (143 if number == signal.SIGTERM else -9)
        assert ("--resume" in error) == (number == signal.SIGTERM) and "Traceback" not in error
    for process in (start(*arguments, tmp_path / "killed"), alone):
        _, error = process.communicate(timeout=300)
        assert process.returncode == 0, error
    assert outcome(tmp_path / "killed") == outcome(tmp_path / "alone")
    assert [line["update"] for line in outcome(tmp_path / "killed")[1]] == list(range(5, 501, 5))


def test_ctrl_c_saves_and_a_budget_resumes_with_what_was_left(cli, config, tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(
        "mfng.training.loop.time", type("Clock", (), {"perf_counter": lambda: next(ticks)})
    )
    monkeypatch.setattr(Interrupt, "at", 10)
    arguments = [
        config,
        "--out",
        "run",
        *sets(["epochs=null", "callbacks=[!obj:test_runs.Interrupt {}]"]),
    ]
    cli("train", *arguments, "-t", "17", status=130)
    assert RunFolder(tmp_path / "run").read_checkpoint()[0]["position"]["update"] == 10
    assert "17 updates, 3.4 epochs, 17.0 s" in cli("train", *arguments, "--resume").out


def test_a_folder_is_not_overwritten_shared_or_resumed_with_other_settings(cli, config, tmp_path):
    cli("train", config, "--out", "run")
    before = outcome(tmp_path / "run")
    assert "already holds a run" in cli("train", config, "--out", "run", status=2).err
    assert (
        "+ seed: 3"
        in cli("train", config, "--out", "run", "--resume", "--set", "seed=3", status=2).err
    )
    with RunFolder(tmp_path / "run").locked():
        assert "Another process" in cli("train", config, "--out", "run", "--resume", status=2).err
    cli("train", "run/config.yaml", "--resume")
    assert outcome(tmp_path / "run") == before
    assert "15 updates" in cli("train", config, "--out", "run", "--resume", "--set", "epochs=3").out


def test_a_truncated_checkpoint_loses_no_earlier_one(cli, config, tmp_path):
    cli("train", config, "--out", "run", "--set", "checkpoint_seconds=0")
    before, newest = outcome(tmp_path / "run"), tmp_path / "run/checkpoint.npz"
    newest.write_bytes(newest.read_bytes()[:3000])
    for command in (["evaluate", "run"], ["train", "run/config.yaml", "--resume"]):
        assert "Delete it to go back to the one before" in cli(*command, status=2).err
    newest.unlink()
    assert "Resuming at update 9" in cli("train", "run/config.yaml", "--resume").err
    assert outcome(tmp_path / "run") == before


def test_a_full_disk_loses_no_checkpoint(cli, config, tmp_path, monkeypatch):
    cli("train", config, "--out", "alone")
    save, calls = np.savez, iter(range(100))

    def fill_up(stream, **arrays):
        if next(calls) < 7:
            return save(stream, **arrays)
        stream.write(b"half a file")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_up)
        assert (
            "No space left"
            in cli("train", config, "--out", "run", "--set", "checkpoint_seconds=0", status=2).err
        )
    assert "Resuming at update 6" in cli("train", "run/config.yaml", "--resume").err
    assert outcome(tmp_path / "run") == outcome(tmp_path / "alone")


@pytest.mark.parametrize(("rate", "symptom"), [("1e6", "has run away"), ("1e39", "is not finite")])
def test_divergence_names_the_setting_and_keeps_a_good_checkpoint(cli, config, rate, symptom):
    error = cli("train", config, "--out", "run", "--set", f"learning_rate={rate}", status=2).err
    assert symptom in error and "Lower learning_rate" in error
    assert np.isfinite(json.loads(cli("evaluate", "run", "--json").out)["log_likelihood"])


def test_a_saturated_layer_gets_one_warning(cli, config):
    quiet = cli("train", config, *sets(["negative_phase.chains=32"])).err
    loud = cli(
        "train", config, *sets(["negative_phase.chains=32", "model.hidden_bias=[0, 30]"])
    ).err
    assert "saturated" not in quiet and loud.count("'h2' is saturated") == 1


def test_early_stopping_returns_the_best_model(rows):
    held_out, model = 1 - np.roll(rows, 1, axis=1), mfng.DBM([6, 4], weight_scale=0.3)
    stopper = mfng.EarlyStopping(mfng.datasets.Array(held_out), patience=2)
    lines = mfng.Trainer(
        mfng.datasets.Array(rows),
        model,
        batch_size=20,
        epochs=50,
        direction=mfng.SML(),
        learning_rate=0.5,
        callbacks=[stopper],
    ).train()
    scores = [line["valid_log_likelihood"] for line in lines]
    assert len(lines) == np.argmax(scores) + 3 < 50 and "stopped" in lines[-1]
    assert mfng.evaluate(model, held_out).log_likelihood == pytest.approx(max(scores))


def test_evaluating_does_not_change_training(cli, config, tmp_path):
    overrides = sets(["model.layer_sizes=[6, 40, 30]"])
    cli("train", config, "--out", "plain", *overrides)
    cli(
        "train",
        config,
        "--out",
        "watched",
        *overrides,
        *sets(["callbacks=[!obj:mfng.Likelihood {max_steps: 5}]"]),
    )
    plain, (watched, lines, _) = outcome(tmp_path / "plain")[0], outcome(tmp_path / "watched")
    assert all("log_z_reverse" in line for line in lines)
    assert {name: watched[name] for name in plain} == plain


PHASES = """\
- !obj:mfng.Trainer {dataset: &rows !obj:mfng.datasets.File {path: rows.npy}, seed: 1,
    model: &first !obj:mfng.DBM {layer_sizes: [6, 4], weight_scale: 0.1},
    learning_rate: 1, updates: 80}
- !obj:mfng.Trainer {dataset: !obj:mfng.datasets.Features {dataset: *rows, model: *first},
    model: &second !obj:mfng.DBM {layer_sizes: [4, 2]}, updates: 6,
    callbacks: [!obj:test_runs.Interrupt {}]}
- !obj:mfng.Trainer {dataset: *rows, model: !obj:mfng.DBM {layer_sizes: [6, 4, 2]}, seed: 1,
    start_from: [*first, *second], learning_rate: 0, updates: 2}
"""


def test_greedy_pretraining_in_phases_resumes_too(cli, config, tmp_path, monkeypatch):
    config.write_text(PHASES)
    cli("train", config, "--out", "alone")
    assert json.loads(cli("evaluate", "alone", "--json").out)["log_likelihood"] > -2.8
    monkeypatch.setattr(Interrupt, "at", 3)
    cli("train", config, "--out", "run", status=130)
    cli("train", "run/config.yaml", "--resume")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "alone")
    assert (
        "other settings"
        in cli("train", "run/config.yaml", "--resume", "--set", "0.updates=99", status=2).err
    )
    config.write_text(PHASES.replace("[6, 4, 2]", "[6, 4, 3]"))
    assert "line 8: 'start_from' does not fit" in cli("train", config, "--dry-run", status=2).err


def test_resuming_refuses_other_data(cli, config, rows, tmp_path):
    cli("train", config, "--out", "run")
    np.save(tmp_path / "rows.npy", rows[::-1])
    assert "rows.npy has changed" in cli("train", "run/config.yaml", "--resume", status=2).err

    def train(data):
        mfng.Trainer(mfng.datasets.Array(data), mfng.DBM([6, 2]), updates=1).train(
            "own", resume=True
        )

    train(rows)
    with pytest.raises(mfng.UserError, match="would be replaced"):
        train(1 - rows)
    assert (np.load(tmp_path / "own/array0.npy") == rows).all()


def test_a_users_own_config_is_never_replaced(cli, config, tmp_path):
    own = config.rename(tmp_path / "config.yaml")
    before = own.read_text()
    assert "would be replaced" in cli("train", own, "--out", ".", "--resume", status=2).err
    assert own.read_text() == before


def test_a_run_outlives_the_model_that_it_started_from(cli, config, tmp_path):
    cli("train", config, "--out", "first")
    cli("train", config, "--out", "second", "--set", "start_from=!pkl: first")
    (tmp_path / "first").rename(tmp_path / "gone")
    assert "15 updates" in cli("train", "second/config.yaml", "--resume", "--set", "epochs=3").out
    spins = ["--set", "start_from=!pkl: gone", "--set", "model.visible=!obj:mfng.Spin {}"]
    assert "Bernoulli units where" in cli("train", config, *spins, status=2).err


@pytest.mark.parametrize("wrap", [pd.DataFrame, scipy.sparse.csr_array])
def test_a_run_on_data_in_memory_resumes_from_its_config_and_from_python(cli, rows, wrap):
    def train(out, updates):
        model, data = mfng.DBM([6, 2]), mfng.datasets.Array(wrap(rows))
        mfng.Trainer(data, model, updates=updates, schedule=mfng.Constant()).train(out, resume=True)
        return model.params["W1"].get_value()

    train("parts", 2)
    cli("train", "parts/config.yaml", "--resume", "--set", "updates=4")
    np.testing.assert_array_equal(train("parts", 6), train("whole", 6))
