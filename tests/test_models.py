"""Every model through everything that is derived from its energy, against brute force."""

import functools

import numpy as np
import pytest
from oracle import Oracle, assert_moments, flat, like_params, randomize, run, shared
from scipy.special import logsumexp
from zoo import MODELS, RING, make

import mfng
from mfng.energy.centering import find_biases, move_offsets
from mfng.energy.factoring import score_structure
from mfng.energy.graph import energy_graph
from mfng.graph.function import constant
from mfng.model import copy_model, random_layers, visible_layers
from mfng.sampling.chains import clamp, gibbs
from mfng.sampling.distribution import Distribution
from mfng.sampling.draw import decode, draw_states
from mfng.units import column_owners

CHAINS = 2000


built = functools.cache(make)  # which keeps its derived graphs


@pytest.fixture(
    params=[
        pytest.param(x, marks=pytest.mark.both_versions if x == "mixed" else ()) for x in MODELS
    ]
)
def model(request):
    return randomize(built(request.param))


def visible_row(oracle, hide_first=False):
    state = oracle.sample(1, seed=3)
    known = {layer.name: state[layer.name][0].copy() for layer in visible_layers(oracle.model)}
    if hide_first:
        for layer in (x for x in visible_layers(oracle.model) if not x.given):
            known[layer.name][column_owners(layer.units, layer.size) == 0] = np.nan
    return known


def test_conditionals(model):
    mfng.check_model(model)
    oracle = Oracle(model)
    state = oracle.sample(3)
    target = Distribution(energy_graph(model))
    layers = [x for x in random_layers(model) if x.name not in target.graph.nonlinear]
    means = run({x.name: x.units.mean_state(target.natural(x.name, shared(state))) for x in layers})
    for layer in layers:
        for row in range(3):
            for unit in range(layer.size):
                columns = column_owners(layer.units, layer.size) == unit
                known = {name: x[row].copy() for name, x in state.items()}
                known[layer.name][columns] = np.nan
                expected = oracle.probabilities(known) @ oracle.states[layer.name][:, columns]
                np.testing.assert_allclose(means[layer.name][row, columns], expected, atol=1e-7)


def test_free_sampler(model):
    oracle = Oracle(model)
    row = visible_row(oracle)
    inputs = oracle.inputs_of(row)
    given = inputs and {name: inputs.get(name, np.nan * x)[None] for name, x in row.items()}
    assert_moments(draw_states(model, CHAINS, steps=120, given=given), oracle, inputs)


@pytest.mark.parametrize("missing", [False, True])
def test_clamped_sampler(model, missing):
    oracle = Oracle(model)
    known = visible_row(oracle, missing)
    data = shared({name: np.tile(x, (CHAINS, 1)) for name, x in known.items()})
    target, start, free = clamp(energy_graph(model), data, missing)
    assert_moments(run(gibbs(target, start, free, 25, constant(1, "uint64"))), oracle, known)


def test_gradient_is_that_of_the_likelihood(model):
    oracle, graph = Oracle(model), energy_graph(model)
    known, states = visible_row(oracle), shared(oracle.states)
    weights = constant(
        oracle.probabilities(known) - oracle.probabilities(oracle.inputs_of(known)), "float64"
    )
    expected = -oracle.differentiate(lambda: oracle.log_likelihood(known))
    np.testing.assert_allclose(
        flat(run(graph.weighted_scores(states, weights))), expected, atol=1e-6
    )


def test_metric_diagonal_and_exact_solve(model):
    oracle = Oracle(model)
    states = oracle.sample(12, known=oracle.inputs_of(visible_row(oracle)))
    dense = np.cov(oracle.scores(states).T, bias=not oracle.inputs)
    vector = np.random.default_rng(1).normal(size=len(dense))
    metric, tree = mfng.Metric(model, shared(states)), shared(like_params(model, vector))
    np.testing.assert_allclose(flat(run(metric.matvec(tree))), dense @ vector, atol=1e-6)
    np.testing.assert_allclose(flat(run(metric.diagonal())), np.diag(dense), atol=1e-6)
    solution = flat(run(mfng.SampleSpace()(metric, tree, 0.3).value))
    np.testing.assert_allclose(
        solution, np.linalg.solve(dense + 0.3 * np.eye(len(dense)), vector), atol=1e-6
    )


def test_marginal_metric_is_the_covariance_of_free_energy_gradients(model):
    oracle = Oracle(model)
    states = oracle.sample(6, known=oracle.inputs_of(visible_row(oracle)))
    summed = energy_graph(model).summable(energy_graph(model).with_fixed_variance())
    kept = [{n: x[row] for n, x in states.items() if n not in summed} for row in range(6)]
    groups = [oracle.matching(known) for known in kept]

    def free_energies():
        energies = oracle.energy(oracle.states) - oracle.log_measure
        return np.array([-logsumexp(-energies[group]) for group in groups])

    dense = np.cov(oracle.differentiate(free_energies).T, bias=not oracle.inputs)
    vector = np.random.default_rng(1).normal(size=len(dense))
    metric = mfng.Metric(model, shared(states), marginalize=True)
    product = flat(run(metric.matvec(shared(like_params(model, vector)))))
    np.testing.assert_allclose(product, dense @ vector, atol=1e-6)


@pytest.mark.parametrize("missing", [False, True])
def test_likelihood_by_every_method(model, missing):
    oracle = Oracle(model)
    known = visible_row(oracle, missing)
    codes = decode(model, {name: x[None] for name, x in known.items()})
    if missing:
        firsts = np.cumsum([0, *(x.size for x in visible_layers(model)[:-1])])
        codes[0, firsts[len(oracle.inputs) :]] = np.nan
    codes, expected = np.repeat(codes, 50, axis=0), oracle.log_likelihood(known)
    log_z = oracle.log_z(known)

    exact = mfng.evaluate(model, codes)
    assert (exact.method, exact.hidden_method, exact.is_lower_bound) == ("exact", "exact", False)
    assert exact.log_z == pytest.approx(log_z, abs=1e-7)
    assert exact.log_likelihood == pytest.approx(expected, abs=1e-7)
    bound = mfng.evaluate(model, codes, hidden="mean_field").log_likelihood
    assert expected - (3 if energy_graph(model).nonlinear else 1) < bound < expected + 1e-5
    annealed = mfng.evaluate(
        model, codes, method="ais", hidden="ais", steps=60, max_steps=60, clamped_steps=120
    )
    assert annealed.log_z_forward == pytest.approx(log_z, abs=0.15)
    assert annealed.log_z_reverse == pytest.approx(log_z, abs=0.15)
    assert oracle.inputs or annealed.log_z_lower_bound < log_z + 1e-4
    assert annealed.log_likelihood + annealed.log_z == pytest.approx(expected + log_z, abs=0.1)


@pytest.mark.parametrize("name", MODELS)
def test_moving_the_offsets_keeps_the_distribution(name):
    model = make(name)
    assert find_biases(model).absorb_offsets == (name != "factored")
    if name != "factored":
        oracle, generator = Oracle(model), np.random.default_rng(2)
        before, offsets = (
            oracle.probabilities(),
            {x.name: generator.random(x.width) for x in random_layers(model)},
        )
        move_offsets(model, offsets)
        np.testing.assert_allclose(oracle.probabilities(), before, atol=1e-12)
        assert all((model.offsets[name].get_value() == x).all() for name, x in offsets.items())


def test_export_keeps_the_likelihood(model, tmp_path):
    codes = decode(model, Oracle(model).sample(10))
    mfng.export(model, tmp_path / "model.npz")
    loaded = mfng.load(tmp_path / "model.npz")
    np.testing.assert_allclose(
        mfng.evaluate(loaded, codes).per_row, mfng.evaluate(model, codes).per_row, atol=1e-4
    )


def test_every_model_trains(model):
    truth = Oracle(model)
    codes, model = decode(model, truth.sample(300)), copy_model(model)
    for parameter in model.params.values():
        parameter.set_value(0.2 * parameter.get_value())
    before = mfng.evaluate(model, codes).log_likelihood
    mfng.Trainer(
        mfng.datasets.Array(codes), model, direction=mfng.NaturalGradient(0.3), learning_rate=0.1,
        updates=25, batch_size=100, negative_phase=mfng.PersistentChains(20, 1),
        positive_phase=mfng.MeanField(2),
    ).train()  # fmt: skip
    assert mfng.evaluate(model, codes).log_likelihood > before


@pytest.mark.parametrize(
    ("name", "slow"),
    [("deep", []), ("spins", []), ("factored", []), ("mixed", []), ("tutorial", []),
     ("masked", []), ("potts", []), ("packed", []), ("conditional", []), ("k_pairwise", ["V"]),
     ("tied", ["shared", "log_gain"]), ("patches", ["filters", "gain"])],
)  # fmt: skip
def test_scores_factor_where_they_can(name, slow):
    model = make(name)
    assert [x for x in model.params if x not in score_structure(model)] == slow


def test_energies_are_the_documented_ones():
    def parts(name):
        model = make(name)
        oracle = Oracle(model)
        states = oracle.sample(5)
        centered = [x - model.offsets[n].get_value() for n, x in states.items()]
        return oracle.energy(states), centered, {n: x.get_value() for n, x in model.params.items()}

    energy, centered, p = parts("masked")
    x, couplings = np.hstack(centered), np.block([[p["J"], p["W1"]], [p["W1"].T, p["J1"]]])
    pairs = np.einsum("mi,ij,mj->m", x, couplings * RING, x)
    np.testing.assert_allclose(energy, -pairs / 2 - x @ np.r_[p["bias0"], p["bias1"]])

    energy, (x, y, h), p = parts("factored")
    triples = np.einsum("mi,mj,mk,if,jf,kf->m", x, y, h, p["Wx"], p["Wy"], p["Wh"])
    pairs = np.einsum("mi,mj,if,jf,f->m", x, y, p["Wx"], p["Wy"], p["gain"])
    np.testing.assert_allclose(
        energy, -triples - pairs - x @ p["bias0"] - y @ p["bias1"] - h @ p["bias2"]
    )

    energy, (v, h), p = parts("gaussian")
    linear = v @ p["bias0"] + h @ p["bias1"] + np.einsum("mi,ij,mj->m", v, p["W1"], h)
    np.testing.assert_allclose(energy, v**2 @ np.exp(-p["log_variance"]) / 2 - linear)
