"""The kernel for pairwise energies, against the general graph and against enumeration."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import zoo
from oracle import ROOT, Oracle, assert_moments, randomize, run, shared
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

import mfng
from mfng.energy.graph import energy_graph
from mfng.graph.backend import use_backend
from mfng.graph.function import constant
from mfng.graph.ops import Lowered
from mfng.sampling.annealing import Annealer
from mfng.sampling.base_model import fit_base
from mfng.sampling.chains import average_means, clamp, gibbs, marginalized_gibbs
from mfng.sampling.distribution import Distribution
from mfng.sampling.draw import draw_states
from mfng.units import column_owners

KEY = constant(5, "uint64")
PAIRWISE = ["deep", "spin_dbm", "spins", "masked", "potts", "categorical", "tutorial", "tied"]
PAIRWISE += ["packed", "k_pairwise", "convolutional"]


def sparse_mask(size, density):
    upper = np.triu(np.random.default_rng(0).random((size, size)) < density, 1)
    return upper | upper.T


# Wider than a panel, and with ragged ends.
LARGE = {
    "dbm": lambda: mfng.DBM([150, 70, 9]),
    "spins": lambda: mfng.BoltzmannMachine(131, 20, mfng.Spin()),
    "potts": lambda: mfng.BoltzmannMachine(8, 5, mfng.Categorical([21] * 7 + [3])),
    "sparse": lambda: mfng.BoltzmannMachine(130, 110, mask=sparse_mask(240, 0.02)),
    "ragged": lambda: mfng.BoltzmannMachine(7, 5, mfng.Categorical([3, 59, 2, 140, 2, 5, 9], True)),
    "wide": lambda: mfng.DBM([2, 70], visible=mfng.Categorical([100, 3])),
    "potential": lambda: zoo.KPairwise(70, spins=True),
}


def is_lowered(state):
    return all(isinstance(x.owner.op, Lowered) for x in state.values())


def some_state(model, rows):
    with use_backend("python"):
        return draw_states(model, rows, steps=1)


def on_both(compute):
    """The kernel on two threads, and the general graph."""
    with use_backend("numba"), threadpool_limits(2, "blas"):
        fast = compute()
    with use_backend("python"):
        return fast, compute()


def assert_same_chains(fast, general, atol=1e-4):
    """They draw the same numbers, so only a tie within rounding can part them."""
    pairs = [(fast[name].reshape(len(x), -1), x.reshape(len(x), -1)) for name, x in general.items()]
    assert np.all([np.isclose(a, b, atol=atol).all(axis=1) for a, b in pairs], axis=0).mean() > 0.9


@pytest.mark.parametrize(
    "name", [pytest.param("dbm", marks=pytest.mark.both_versions), *list(LARGE)[1:]]
)
def test_the_kernel_takes_the_steps_of_the_general_graph(name):
    model = randomize(LARGE[name](), scale=0.15)
    graph, start = energy_graph(model), shared(some_state(model, 140), "float32")
    steps = constant(67 if name == "dbm" else 3, "int64")
    base = {n: (constant(x, "float32")[None],) for n, (x,) in fit_base(model, {}).items()}
    beta = constant(np.linspace(0, 1, 140), "float32")[:, None]

    def sweep(target):
        after = gibbs(target, start, list(start), steps, KEY)
        assert is_lowered(after) == (mfng.graph.backend.current_backend() == "numba")
        return run(after)

    for target in (Distribution(graph), Distribution(graph, beta, base)):
        assert_same_chains(*on_both(lambda target=target: sweep(target)))


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        *itertools.product(["dbm", "potts"], [None, False, True]),
        *itertools.product(["ragged", "wide", "potential"], [True]),
    ],
)
def test_annealing_gathers_the_same_weights(name, missing):
    model = randomize(LARGE[name](), scale=0.15)
    start, data, base = some_state(model, 30), None, fit_base(model, {})
    if missing is not None:
        gaps = np.random.default_rng(0).random((30, model.layers[0].size)) < 0.5 * missing
        data = {
            "v": np.where(
                gaps[:, column_owners(model.layers[0].units, gaps.shape[1])], np.nan, start["v"]
            )
        }
        base = {n: (np.tile(x, (30, 1)),) for n, (x,) in base.items()}

    def anneal():
        annealer = Annealer(model, missing is not None, bool(missing))
        states, weights = annealer.run(start, np.array([0, 0.3, 0.3, 0.8, 1]), base, (1,), data)
        return states | {"weights": weights}

    assert_same_chains(*on_both(anneal), atol=2e-3)


def test_a_lateral_layer_leaves_a_start_between_its_two_states():
    model = randomize(mfng.BoltzmannMachine(9))
    data = shared({"v": np.where(np.eye(40, 9), 1, np.nan)}, "float32")
    steps, clamped = constant(2, "int64"), clamp(energy_graph(model), data, True)
    assert_same_chains(*on_both(lambda: run(gibbs(*clamped, steps, KEY))))


@pytest.mark.parametrize(
    "units", [mfng.Categorical(5), mfng.Categorical([20, 80] + [3] * 28, True)]
)
def test_marginalized_chains_and_averages_have_the_same_means(units):
    model = randomize(mfng.DBM([30, 70, 9], visible=units), scale=0.3)
    graph, start = energy_graph(model), some_state(model, 30)
    steps, data = constant(3, "int64"), shared({"v": start["v"]}, "float32")
    data["v"].get_value(borrow=True)[:, 20:100] = np.nan
    chains = Distribution(graph), shared(start, "float32"), ["h1"], steps, KEY
    assert_same_chains(*on_both(lambda: run(marginalized_gibbs(*chains)[1])))
    assert_same_chains(
        *on_both(lambda: run(average_means(*clamp(graph, data, True), ["v"], steps, steps, KEY)))
    )


@pytest.mark.parametrize("name", PAIRWISE)
def test_samples_and_log_z_match_enumeration(name, native):
    model = zoo.make(name, "float32")
    oracle, start = Oracle(model), shared(some_state(model, 2), "float32")
    assert is_lowered(gibbs(Distribution(energy_graph(model)), start, list(start), 1, KEY))
    assert_moments(draw_states(model, 20_000, steps=200), oracle)
    estimate = mfng.evaluate(model, method="ais", steps=3000, max_steps=3000)
    assert estimate.log_z == pytest.approx(oracle.log_z(), abs=0.01)


@pytest.mark.parametrize("name", ["factored", "gated", "gaussian"])
def test_other_energies_keep_the_general_path(name, native):
    model = zoo.make(name, "float32")
    start = shared(some_state(model, 2), "float32")
    assert not is_lowered(gibbs(Distribution(energy_graph(model)), start, list(start), 1, KEY))
    assert_moments(draw_states(model, 2000, steps=60), Oracle(model))


@pytest.mark.parametrize("lateral", [False, True])
def test_rounding_does_not_build_up_over_a_million_sweeps_with_large_weights(lateral, native):
    """Unit 0 is tied by ±1000 to units that are always on, and by thirds to ones that flip.

    A field that drifted, or lost the small terms beside the large ones, would move its mean.
    """
    weights, biases = np.zeros((6, 6)), np.array([0.3, 0, 0, 0, 3000, 3000])
    weights[0, 1:] = weights[1:, 0] = [1 / 3, -2 / 3, 7 / 3, 1000, -1000]
    model = mfng.BoltzmannMachine(6) if lateral else mfng.DBM([1, 5])
    values = (
        {"J": weights, "bias0": biases}
        if lateral
        else {"W1": weights[:1, 1:], "bias0": biases[:1], "bias1": biases[1:]}
    )
    for name, value in values.items():
        model.params[name].set_value(value.astype("f"))
    graph, start = energy_graph(model), shared(some_state(model, 8), "float32")
    burn_in, kept = constant(10**6, "int64"), constant(50_000, "int64")
    means = run(
        average_means(Distribution(graph), start, list(start), list(start), burn_in, kept, KEY)
    )
    grid = np.indices([2] * 6).reshape(6, -1).T
    log_p = (grid @ weights * grid).sum(axis=1) / 2 + grid @ biases
    exact = np.exp(log_p - logsumexp(log_p)) @ grid
    np.testing.assert_allclose(np.hstack(list(means.values())).mean(axis=0), exact, atol=2e-3)


def test_kernels_run_without_vector_instructions():
    selected = "test_native_product or (general_graph and (spins or potts))"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-k",
        selected,
        "tests/test_graph.py",
        __file__,
    ]
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=500
    )
    assert "6 passed" in done.stdout, done.stdout
