"""Commands that must not lose a file, run a stranger's code unannounced, or end in a traceback."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from oracle import ROOT

import mfng
from mfng.cluster import launch, pool
from mfng.fitting import bench, search
from mfng.storage.run_folder import RunFolder


def test_no_command_writes_over_what_it_or_its_run_reads(cli, config, rows, tmp_path):
    np.savetxt("weights.csv", np.arange(100) + 1.5)
    weighted = "dataset.weights=!obj:mfng.datasets.File {path: weights.csv}"
    cli("train", config, "--out", "run", "--set", weighted)
    mfng.Trainer(mfng.datasets.Array(rows), mfng.DBM([6, 2]), updates=1).train("own")
    cli("export", "run", "model.npz")
    os.link("rows.npy", "alias.npy")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    for command in [
        "evaluate run --per-row rows.npy",
        "evaluate run --per-row weights.csv",
        "evaluate own --per-row own/array0.npy",
        "evaluate model.npz --data rows.npy --weights weights.csv --per-row weights.csv",
        "sample run --out alias.npy",
        "sample run/checkpoint.npz --out rows.npy",
        "sample run --out own/array0.npy",
        "sample model.npz --out model.npz",
        "impute run own/array0.npy --out rows.npy",
        "transform run own/array0.npy --out weights.csv",
        "export run own/checkpoint.npz",
    ]:
        assert "would be lost" in cli(*command.split(), status=2).err, command
    assert all(path.read_bytes() == content for path, content in before.items())
    for _ in range(2):
        cli("sample", "run", "--steps", 2, "--out", "run/samples.npy")


@pytest.mark.parametrize(
    "direction", ["KroneckerNaturalGradient {}", "NaturalGradient {damping: 0}"]
)
def test_a_diverging_compiled_run_is_explained(cli, config, native, direction):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(2000, 8)))
    model = "model=!obj:mfng.DBM {layer_sizes: [8, 6], visible: !obj:mfng.Gaussian {}}"
    settings = [model, f"direction=!obj:mfng.{direction}", "learning_rate=30", "batch_size=2"]
    error = cli("train", config, *(x for each in settings for x in ("--set", each)), status=2).err
    assert "diverged" in error and "Lower learning_rate" in error


def test_fit_lowers_a_rate_that_diverges(rows, monkeypatch, caplog):
    run = bench.Bench.run

    def fragile(self, recipe, *limits):
        wild = replace(recipe, learning_rate=np.inf) if recipe.learning_rate > 0.01 else recipe
        return run(self, wild, *limits)

    monkeypatch.setattr(bench.Bench, "run", fragile)
    monkeypatch.setattr(search, "_FIRST_UPDATES", (200, 200))
    monkeypatch.setattr(search.Search, "_affords", lambda *_: False)
    assert mfng.evaluate(mfng.fit(rows, 3), rows).log_likelihood > -4


def test_damaged_records_do_not_stop_a_run_from_resuming(cli, config, tmp_path):
    cli("train", config, "--out", "run")
    folder = RunFolder(tmp_path / "run")
    folder.metrics.write_bytes(folder.metrics.read_bytes()[:-20])
    (folder.path / "ran_on.json").write_text("")
    assert "lost lines" in cli("train", folder.config, "--resume", "--set", "epochs=3").err
    assert [line["update"] for line in folder.read_metrics()] == [5, 15]
    folder.metrics.unlink()
    assert "15 updates" in cli("train", folder.config, "--resume").out


def test_a_run_that_saved_no_update_is_called_untrained(cli, config):
    cli("train", config, "--out", "run", "--set", "learning_rate=1e9", status=2)
    assert "UNTRAINED" in cli("evaluate", "run").err


def test_a_config_edited_by_hand_resumes_and_stays_portable(cli, config, tmp_path):
    cli("train", config, "--out", "run")
    stored = tmp_path / "run/config.yaml"
    text = stored.read_text().replace(str(tmp_path / "rows.npy"), "../rows.npy")
    stored.write_text(text.replace("learning_rate: 0.1", "learning_rate: 1e-1"))
    assert "15 updates" in cli("train", stored, "--resume", "--set", "epochs=3").out
    assert "../rows.npy" in stored.read_text()


@pytest.mark.parametrize("key", ["0.time_budget", " time_budget "])
def test_a_new_time_budget_is_used_on_resuming(cli, config, tmp_path, key):
    config.write_text(f"[{config.read_text()}]")
    cli("train", config, "--out", "run", "-t", 1e-9)
    assert (
        "10 updates" in cli("train", config, "--out", "run", "--resume", "--set", f"{key}=1e3").out
    )


STRANGER = """
import pathlib, mfng
pathlib.Path("ran").touch()
class Net(mfng.DBM): ...
def make(): ...
"""


def test_code_beside_a_model_is_named_first_or_refused(cli, config, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text(STRANGER)
    cli("train", config, "--out", "run", "--set", "model=!obj:stranger.Net {layer_sizes: [6, 2]}")
    (tmp_path / "ran").unlink(), (tmp_path / "stranger.py").unlink()
    monkeypatch.delitem(sys.modules, "stranger")
    for command in (
        "evaluate run",
        "sample run --out s.csv",
        "report run --out r.html",
        "export run m.npz",
    ):
        assert "stranger.py" in cli(*command.split(), "--no-code", "--trust", status=2).err
    with pytest.raises(mfng.UserError, match="refuses to run"):
        mfng.load("run", no_code=True)
    with monkeypatch.context() as patch:
        patch.setenv("MFNG_NO_CODE", "1")
        cli("train", "run/config.yaml", "--dry-run", status=2)
    assert not (tmp_path / "ran").exists()
    assert "stranger.py, which runs its code" in cli("evaluate", "run").err
    error = cli("train", "run/config.yaml", "--set", "model=!obj:stranger.make {}", status=2).err
    assert "has run" in error and "--trust" in error


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(cli, config, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    assert "cannot be locked" in cli("train", config, "--out", "run").err
    with launch._own_cache() as first, launch._own_cache() as second:
        assert first != second and first.is_dir()


def test_jax_jobs_get_a_card_each(monkeypatch, tmp_path):
    pytest.importorskip("jax")
    monkeypatch.setenv("MFNG_BACKEND", "jax")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    monkeypatch.setattr("mfng.graph.device.runner.device_count", lambda: 1)
    with pool.open_pool(None, None, jobs=9) as workers:
        assert workers.workers == 1
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7,8")
    monkeypatch.setattr("mfng.graph.device.runner.device_count", lambda: 3)
    together = threading.Barrier(3, timeout=60)

    def card():
        together.wait()
        return launch.job_environment(tmp_path, tmp_path, 1)["CUDA_VISIBLE_DEVICES"]

    with pool.open_pool(None, None, jobs=9) as workers:
        assert {x.result() for x in [workers.submit(card) for _ in range(3)]} == {"5", "7", "8"}


def python(code, **variables):
    command, environment = [sys.executable, "-c", code], os.environ | variables
    return subprocess.check_output(command, env=environment, text=True, timeout=300).split()


def test_jax_keeps_the_users_precision_and_says_when_memory_runs_out():
    pytest.importorskip("jax")
    code = """
import jax, mfng, pytensor.tensor as pt
from mfng.graph.function import Function, constant
jax.config.update("jax_enable_x64", True)
try:
    Function([], {"x": pt.ones((constant(10**7, "int64"),) * 2)})()
except MemoryError:
    print(jax.config.jax_enable_x64)
"""
    assert python(code, MFNG_BACKEND="jax", PYTENSOR_FLAGS="floatX=float32") == ["True"]


def test_kernels_follow_all_their_sources_and_leave_the_start_method_open(tmp_path):
    shutil.copytree(ROOT / "mfng", tmp_path / "mfng", ignore=shutil.ignore_patterns("__pycache__"))
    code = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import multiprocessing, numpy as np
from mfng.graph import random
from mfng.graph.function import Function, constant
drawn = random.uniform(constant(1, "uint64"), constant(np.zeros((1, 1)), "float32"))
print(Function([], {{"u": drawn}})()["u"].item(), multiprocessing.get_start_method(allow_none=True))
"""
    options = {"MFNG_BACKEND": "numba", "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}
    before, method = python(code, **options)
    source = tmp_path / "mfng/graph/random.py"
    source.write_text(source.read_text().replace("0xBF58476D1CE4E5B9", "0xBF58476D1CE4E5B7"))
    assert python(code, **options)[0] != before and method == "None"
    assert not list((tmp_path / "mfng").rglob("*.nb?")) and any(
        (tmp_path / "cache/mfng_kernels").iterdir()
    )
