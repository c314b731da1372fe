"""The search of `fit`: where it spends its work, and what an interruption leaves."""

from types import SimpleNamespace

import numpy as np
import pytest

import mfng
from mfng.fitting import bench, search
from mfng.fitting.moves import LONGER, SAME, Hopes
from mfng.model import arrays_of, set_arrays
from mfng.training.update import Update


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(search, "_FIRST_UPDATES", (40, 40))
    monkeypatch.setattr(search, "_SEARCH_SECONDS", (6.6, 6.6))
    monkeypatch.setattr(bench, "AIS_STEPS", 50)


def interrupt_trial(monkeypatch, number):
    run, calls = bench.Bench.run, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == number:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(bench.Bench, "run", counted)
    return calls


def test_work_goes_where_it_gains():
    def moves_tried(gains):
        hopes, tried = Hopes([], {SAME: 1}), []
        for _ in range(8):
            tried.append(move := hopes.ranked(0)[0])
            hopes.learn(move, gains.get(move, 0) + hopes.drift, scale=0.1)
        return tried

    assert moves_tried({SAME: 0.3, LONGER: 0.3}).count(LONGER) >= 6
    assert moves_tried({"more l1": 0.3}).count("more l1") >= 6
    assert "less l1" in moves_tried({"more l1": -0.2, LONGER: -0.01})


def test_a_wider_model_inherits_the_distribution():
    small, wide = mfng.DBM([5, 2], weight_scale=1), mfng.DBM([5, 4], weight_scale=0)
    set_arrays(small, {name: x + np.float32(0.3) for name, x in arrays_of(small).items()})
    bench.inherit(wide, small)
    found, expected = (mfng.evaluate(model, np.eye(5)).per_row for model in (wide, small))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_interrupted_fit_is_usable_and_resumes(cli, rows, monkeypatch, tmp_path):
    np.savetxt("t.csv", rows, "%d", ",")
    calls = interrupt_trial(monkeypatch, 3)
    assert "--resume" in cli("fit", "t.csv", "--out", "run", status=130).err
    assert "has not finished" in cli("evaluate", "run").err
    assert "mfng fit --resume" in cli("train", "run/config.yaml", "--resume", status=2).err
    assert "--resume" in cli("fit", "t.csv", "--out", "run", status=2).err
    for change, cause in [(["--seed", 1], "--seed"), (["--drop", 2], "data")]:
        assert (
            f"other {cause}" in cli("fit", "t.csv", "--out=run", "--resume", *change, status=2).err
        )

    assert "after 2 trials" in cli("fit", "t.csv", "--out", "run", "--resume").err
    assert "has not finished" not in cli("evaluate", "run").err
    made = len(calls)
    assert "has finished" in cli("fit", "t.csv", "--out", "run", "--resume").err
    assert len(calls) == made and not (tmp_path / "run/.next").exists()
    cli("export", "run", "rbm.npz")
    assert sorted(np.load("rbm.npz")) == ["W1", "bias0", "bias1"]


def test_without_a_folder_an_interrupt_returns_the_best(rows, monkeypatch):
    interrupt_trial(monkeypatch, 2)
    assert mfng.sample(mfng.fit(rows), 3, steps=2).shape == (3, 6)


def test_a_seed_gives_one_model(rows):
    first, second = (arrays_of(mfng.fit(rows, seed=3)) for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_a_timed_fit_tries_couplings_and_its_config_trains(cli, rows):
    np.savetxt("t.csv", rows, "%d", ",")
    assert "visible couplings" in cli("fit", "t.csv", "-t", 1, "--out", "run").err
    cli("train", "run/config.yaml", "--dry-run")


@pytest.mark.parametrize(("setting_up", "least", "most"), [(0, 30, 100), (200, 29, 31)])
def test_a_budget_bounds_the_trials_and_the_last_run(rows, monkeypatch, setting_up, least, most):
    """On a clock that ticks once an update. A slow start still leaves time to train."""
    clock, run, start = SimpleNamespace(now=0.0), Update.run, bench.start_model

    def slow_start(trainer):
        clock.now += setting_up
        return start(trainer)

    monkeypatch.setattr(bench, "start_model", slow_start)
    clock.perf_counter = lambda: clock.now

    def ticking(*arguments):
        clock.now += 0.25
        return run(*arguments)

    monkeypatch.setattr(Update, "run", ticking)
    for module in ("training.loop", "fitting.bench", "fitting.budget"):
        monkeypatch.setattr(f"mfng.{module}.time", clock)
    monkeypatch.setattr("mfng.fitting.budget.compile_seconds", lambda: 0)
    mfng.fit(rows, hidden=3, time_budget=100)
    assert least < clock.now - setting_up <= most


def test_a_bad_folder_is_found_before_any_trial(cli, rows, monkeypatch, tmp_path):
    np.savetxt("t.csv", rows, "%d", ",")
    calls = interrupt_trial(monkeypatch, 1)
    assert "Could not write" in cli("fit", "t.csv", "--out", "t.csv/run", status=2).err
    assert not calls
