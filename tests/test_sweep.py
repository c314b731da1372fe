import contextlib
import csv
import json
import subprocess
import sys
import threading
import time

import psutil
import pytest

from mfng.cluster.grid import expand, folder_name
from mfng.cluster.launch import _own_cache, job_environment
from mfng.storage.run_folder import RunFolder


def table(folder):
    with (folder / "results.csv").open() as stream:
        return list(csv.DictReader(stream))


def test_grid_values_are_yaml():
    points = expand(
        ["model.layer_sizes=[6,4],[6,4,2]", "direction=!obj:mfng.SML {}, !obj:a.B {x: 1, y: ../2}"]
    )
    assert points[-1] == {"model.layer_sizes": "[6,4,2]", "direction": "!obj:a.B {x: 1, y: ../2}"}
    names = {folder_name(point) for point in points}
    assert len(names) == 4 and not any("/" in name for name in names)


def test_jobs_get_their_own_cache_and_a_share_of_the_threads(tmp_path):
    with _own_cache() as first, _own_cache() as second:
        assert first != second
        code = "import pytensor, mfng.graph.native.threads as b\n"
        code += "print(pytensor.config.base_compiledir, b.thread_count())"
        printed = subprocess.check_output(
            [sys.executable, "-c", code], env=job_environment(tmp_path, second, 1), text=True
        )
    assert printed.split() == [str(second), "1"]


def test_a_local_sweep_ranks_records_failures_and_resumes(cli, config, tmp_path):
    command = [
        "sweep",
        config,
        "--grid",
        "learning_rate=0,1e9,1,-1",
        "--set",
        "epochs=20",
        "--set",
        "checkpoint_seconds=0",
        "--out",
        "grid",
    ]
    printed = cli(*command)
    rows = table(tmp_path / "grid")
    assert [row["learning_rate"] for row in rows] == ["1", "0", "1e9", "-1"]
    assert "diverged" in rows[2]["status"] and "greater than" in rows[3]["status"]
    assert printed.out.startswith("rank") and "on the training data" in printed.err

    best, other = (tmp_path / "grid" / row["run"] for row in rows[:2])
    (best / "checkpoint.npz").unlink()
    (best / "result.json").unlink()
    untouched = (other / "log.txt").read_text()
    cli(*command)
    assert "Resuming at update 99" in (best / "log.txt").read_text()
    assert (other / "log.txt").read_text() == untouched
    assert table(tmp_path / "grid")[0]["log_likelihood"] == rows[0]["log_likelihood"]


def test_a_mistake_in_every_point_stops_the_sweep(cli, config):
    assert (
        "Did you mean 'seed'"
        in cli("sweep", config, "--grid", "sead=1,2", "--out", "grid", status=2).err
    )


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, which work in a folder of their own."""
    distributed = pytest.importorskip("distributed")
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def launch(module, *arguments):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.{module}",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        command += ["--scheduler-file", "scheduler.json", *arguments]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    launch("dask_scheduler", "--port", "0")
    for _ in range(2):
        launch("dask_worker", "--nthreads", "1", "--no-nanny")
    try:
        with distributed.Client(
            scheduler_file=str(folder / "scheduler.json"), timeout=120
        ) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait(timeout=60)


def test_a_dask_sweep_finishes_when_a_worker_is_killed(cli, config, tmp_path, cluster):
    address, (_, victim, _) = cluster

    def kill_in_mid_job():
        deadline = time.monotonic() + 300
        with contextlib.suppress(psutil.NoSuchProcess):
            while not any(
                "mfng.cluster.job" in x.cmdline() for x in psutil.Process(victim.pid).children()
            ):
                assert time.monotonic() < deadline, "no job started"
                time.sleep(0.05)
            (tmp_path / "rows.npy").rename(tmp_path / "hidden.npy")  # workers must use their copy
            victim.kill()

    threading.Thread(target=kill_in_mid_job, daemon=True).start()
    cli("sweep", config, "--grid", "seed=1,2,3", "--out", "grid", "--scheduler", address)
    assert victim.poll() == -9
    (tmp_path / "hidden.npy").rename(tmp_path / "rows.npy")
    rows = table(tmp_path / "grid")
    assert [row["status"] for row in rows] == ["done"] * 3
    folder = tmp_path / "grid" / rows[0]["run"]
    assert [line["update"] for line in RunFolder(folder).read_metrics()] == [5, 10]
    exact = json.loads(cli("evaluate", folder, "--json").out)
    assert exact["log_likelihood"] == pytest.approx(float(rows[0]["log_likelihood"]))

    options = ["--method", "ais", "--max-steps", 50, "--scheduler", address, "--json"]
    assert json.loads(cli("evaluate", folder, *options).out)["log_z"] == pytest.approx(
        exact["log_z"], abs=0.02
    )


def test_ais_shared_among_local_workers(cli, config):
    cli("train", config, "--out", "run")
    exact = json.loads(cli("evaluate", "run", "--json").out)
    shared = json.loads(
        cli("evaluate", "run", "--method", "ais", "--max-steps", 50, "--workers", 2, "--json").out
    )
    assert (
        shared["log_z"] == pytest.approx(exact["log_z"], abs=0.02)
        and shared["effective_samples"] > 100
    )


@pytest.mark.parametrize("command", ["sweep {config} --out grid", "evaluate run --method ais"])
def test_a_lost_scheduler_is_named(cli, config, cluster, command, monkeypatch):
    address, (scheduler, *_) = cluster
    cli("train", config, "--out", "run")
    submit = (client := sys.modules["distributed"].Client).submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: (submit(*a, **k), scheduler.kill())[0])
    monkeypatch.setattr("mfng.cluster.pool._CONNECT_SECONDS", 2)
    arguments = command.format(config=config).split()
    assert "was lost" in cli(*arguments, "--scheduler", address, status=2).err
