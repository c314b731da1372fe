"""The JAX back end, on whatever device it finds."""

import itertools
import json
import os
import subprocess
import sys

import benchmark
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import zoo
from pytensor.compile import SharedVariable
from pytensor.scan.utils import until

import mfng
from mfng.graph.backend import use_backend
from mfng.graph.function import Function, constant
from mfng.graph.loops import loop
from mfng.model import arrays_of, visible_layers
from mfng.sampling.draw import decode, draw_states
from mfng.storage.run_folder import RunFolder
from mfng.training import session
from mfng.training.loop import Loop

jax = pytest.importorskip("jax")

DIRECTIONS = [
    mfng.KroneckerNaturalGradient(),
    mfng.NaturalGradient(solver=mfng.MinRes(rtol=1e-9, jacobi=True), warm_start=True),
    mfng.NaturalGradient(),
    mfng.DiagonalNaturalGradient(),
    mfng.NaturalGradient(solver=mfng.CG(rtol=1e-9)),
    mfng.SML(),
]
PHASES = [
    (mfng.MeanField(20, tolerance=1e-3), mfng.PersistentChains(8, 2, marginalize=True)),
    (mfng.Gibbs(1), mfng.ParallelTempering(4, 1, 3)),
    (mfng.MeanField(2), mfng.ContrastiveDivergence()),
]


def some_rows(model):
    generator = np.random.default_rng(0)
    levels = [
        n
        for x in visible_layers(model)
        for n in x.units.count_levels(x.size)
        or [3 * (x.given or x.units.value_range[0] == 0)] * x.size
    ]
    return np.column_stack(
        [np.arange(12) % n if n else generator.normal(size=12) for n in levels]
    ).astype(float)


# Each model meets one direction and one pair of phases, so that all are covered in little time.
CASES = list(
    zip(
        ["deep", "rbm", "spins", "potts", "factored", "mixed", "tied"],
        itertools.cycle(DIRECTIONS),
        itertools.cycle(PHASES),
    )
)
NEW_KINDS = ["conditional", "k_pairwise", "bent", "convolutional", "packed", "masked", "poisson"]
CASES += [(x, DIRECTIONS[0], PHASES[0]) for x in [*NEW_KINDS, "binomial", "rectified"]]
CASES += [("conditional", DIRECTIONS[2], PHASES[1])]


@pytest.mark.parametrize(("name", "direction", "phases"), CASES, ids=[x[0] for x in CASES])
def test_training_matches_the_python_back_end(name, direction, phases):
    def train(backend):
        model, data = zoo.make(name), some_rows(zoo.make(name))
        data[0, 0] = np.nan if name in ("mixed", "rbm") else data[0, 0]
        lines = mfng.Trainer(
            mfng.datasets.Array(data), model, positive_phase=phases[0], negative_phase=phases[1],
            direction=direction, learning_rate=0.01, batch_size=3, updates=4, averaging=2,
            backend=backend,
        ).train()  # fmt: skip
        return arrays_of(model), lines[-1] | {"train_seconds": 0}

    (ours, line), (expected, expected_line) = train("jax"), train("python")
    for key, value in expected.items():
        np.testing.assert_allclose(ours[key], value, atol=1e-7)
    assert line.keys() == expected_line.keys()
    # Rounding can move one of the four solves across its tolerance.
    assert (
        abs(line.get("solver_iterations", 0) - expected_line.get("solver_iterations", 0)) <= 1 / 4
    )


@pytest.mark.parametrize("name", ["gaussian", "ising"])
def test_ais_and_sampling(name):
    model = zoo.make(name)
    exact, expected = mfng.evaluate(model).log_z, decode(model, draw_states(model, 50, 10))
    with use_backend("jax"):
        estimate = mfng.evaluate(model, method="ais", steps=300, max_steps=300)
        drawn = decode(model, draw_states(model, 50, 10))
    assert estimate.log_z == pytest.approx(exact, abs=0.05)
    assert np.isclose(drawn, expected, atol=1e-3).mean() > 0.95


@pytest.mark.both_versions
def test_our_loops_stop_early_in_a_users_function_and_other_scans_are_untouched():
    model, generator = zoo.make("rbm"), np.random.default_rng(0)
    state = {x.name: pt.matrix() for x in model.layers}
    gradient = {n: pt.grad(model.energy(state).mean(), p) for n, p in model.params.items()}
    solution = mfng.MinRes(1e-10, max_iterations=10**12)(mfng.Metric(model, state), gradient, 0.1)
    outputs, states = [solution.value["W1"], solution.iterations], list(state.values())
    data = [generator.integers(2, size=(9, x.size)).astype(float) for x in model.layers]
    value, iterations = pytensor.function(states, outputs, mode="JAX")(*data)
    exact = mfng.SampleSpace()(mfng.Metric(model, state), gradient, 0.1).value
    np.testing.assert_allclose(value, Function(states, exact)(*data)["W1"], atol=1e-8)
    assert iterations <= 10

    start = pt.scalar()
    theirs = pytensor.scan(
        lambda x: (2 * x, until(x > 4)), outputs_info=start, n_steps=9, return_updates=False
    )
    with pytest.raises(NotImplementedError):
        pytensor.function([start], theirs[-1], mode="JAX")


def test_float32_products_ask_for_full_precision():
    matrix = pt.fmatrix()
    steps = constant(2, "int64")
    last = loop(lambda _, c: {"x": pt.dot(c["x"], matrix)}, {"x": matrix}, steps, "powers")
    with use_backend("jax"):
        function = Function([matrix], last)
    text = function._runner._once.lower(np.eye(2, dtype="float32"), 2).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.both_versions
def test_state_and_data_stay_on_the_device(rows, monkeypatch):
    trainer = mfng.Trainer(
        mfng.datasets.Array(np.tile(rows, (20, 1))), mfng.DBM([6, 3]), batch_size=10, epochs=1
    )
    with use_backend("jax"):
        run = Loop(trainer, None)
    run.advance()
    uploads, device_put = [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda x: uploads.append(x) or device_put(x))
    monkeypatch.setattr(Loop, "_read_logged", None)
    with jax.transfer_guard("disallow"):
        calls = next(n for n in itertools.count(1) if run.advance() or run.finished)
    assert run.update == 200 and calls < 100
    # A call takes its count, its rates and its row numbers.
    assert [(x.dtype.kind, x.ndim) for x in uploads] == calls * [("f", 1), ("i", 2), ("i", 0)]
    held = [x.container.storage[0] for x in run.step.function._updated]
    held += [x for logged in run._unread for x in logged.values()]
    assert all(isinstance(x, jax.Array) for x in held)


def test_values_are_read_back_only_for_lines_and_the_data_is_freed(rows, monkeypatch):
    """JAX's transfer guard sees no read-back on a CPU, so the ways to read are watched instead."""
    runs, reads = [], set()

    def watch(owner, name, note):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda x, *a, **k: note(x) or method(x, *a, **k))

    def read(_):
        reads.update(run.update for run in runs[-1:])

    watch(Loop, "advance", runs.append)
    watch(Loop, "_read_logged", read)
    watch(SharedVariable, "get_value", read)
    monkeypatch.setattr(session, "_SECONDS_BETWEEN_CHECKS", -1)
    data, found = mfng.datasets.Array(np.tile(rows, (3, 1))), {}
    for backend in ("python", "jax"):
        runs.clear(), reads.clear()
        settings = {"batch_size": 2, "epochs": 2, "direction": mfng.SML(), "backend": backend}
        mfng.Trainer(data, mfng.DBM([6, 3]), **settings).train()
        found[backend] = set(reads)
    assert found["jax"] == {150, 300} and len(runs) > 2
    assert len(found["python"]) == 300  # which checks its health all the time
    assert not any(x.shape == (300, 6) for x in jax.live_arrays())


def test_the_benchmark_times_the_device_and_notices_a_short_solve(monkeypatch):
    small = ["model.layer_sizes=[784, 8, 4]", "dataset.stop=256", *benchmark.MINRES_15]
    with use_backend("jax"):
        case = benchmark.update_case("mnist_mfng", *small, warm_up=1)
        monkeypatch.setitem(benchmark.CASES, "small", lambda: case)
        assert min(benchmark.measure("small", 0.01).values()) > 0
        case = benchmark.update_case("mnist_mfng", *small, "direction.solver.rtol=0.9", warm_up=1)
        with pytest.raises(SystemExit, match="floor counts 15"):
            benchmark.measure("small", 0.01)


def test_runs_resume_across_back_ends_and_record_what_ran(cli, config, tmp_path):
    def train(out, backend, epochs):
        arguments = ["--set", f"epochs={epochs}", "--set", "schedule=!obj:mfng.Constant {}"]
        cli("train", config, "--out", out, "--backend", backend, "--resume", *arguments)
        return RunFolder(tmp_path / out).read_checkpoint()

    _, expected = train("whole", "python", 3)
    for epochs, backend in enumerate(["python", "jax", "python"], 1):
        _, arrays = train("mixed", backend, epochs)
        ran_on = json.loads((tmp_path / "mixed/ran_on.json").read_text())
        assert ran_on[-1]["backend"] == backend and len(ran_on) == epochs
    assert ran_on[1]["device"].startswith(jax.default_backend())
    np.testing.assert_allclose(arrays["live/params/W1"], expected["live/params/W1"], atol=1e-5)


def test_info(cli):
    facts = cli("info", "--backend", "jax").out
    assert jax.__version__ in facts and pytensor.__version__ in facts
    assert ("finds no GPU" in facts) == (jax.default_backend() == "cpu")


def test_info_gives_a_remedy_when_jax_cannot_start():
    command, environment = [sys.executable, "-m", "mfng", "info"], {"JAX_PLATFORMS": "absent"}
    facts = subprocess.check_output(command, env=os.environ | environment, text=True)
    assert "Unset JAX_PLATFORMS" in facts


def test_a_missing_jax_is_refused_before_the_run_folder_is_made(cli, config, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    for option in (["--dry-run"], ["--out", "run"]):
        assert "needs JAX" in cli("train", config, "--backend", "jax", *option, status=2).err
    assert not (tmp_path / "run").exists()
