"""Agreement with figures computed by the authors' Theano code, and with the Hessian of log Z."""

import json

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from oracle import ROOT, Oracle, flat, like_params, run, shared

import mfng
from mfng.energy.graph import energy_graph
from mfng.graph.backend import use_backend
from mfng.sampling.distribution import Distribution

pytestmark = pytest.mark.both_versions

REFERENCE = json.loads((ROOT / "tests/data/theano_6-5-4.json").read_text())
GIVEN, EXPECTED = REFERENCE["inputs"], REFERENCE["outputs"]


@pytest.fixture
def model():
    model = mfng.DBM(GIVEN["layer_sizes"], dtype="float64")
    assert list(model.params) == GIVEN["parameter_order"]
    for name, value in GIVEN["parameters"].items():
        model.params[name].set_value(np.array(value))
    for offset, value in zip(model.offsets.values(), GIVEN["offsets"], strict=True):
        offset.set_value(np.array(value))
    return model


def states(model, phase):
    return shared(dict(zip(model.offsets, GIVEN[f"{phase}_states"], strict=True)))


def assert_agrees(tree, key):
    for name, value in tree.items():
        np.testing.assert_allclose(value, EXPECTED[key][name], rtol=0, atol=1e-9)


@pytest.mark.parametrize("phase", ["positive", "negative"])
def test_energies_and_conditionals(model, phase):
    state, target = states(model, phase), Distribution(energy_graph(model))
    energy = run({"energy": model.energy(state)})["energy"]
    np.testing.assert_allclose(energy, EXPECTED[f"energy_{phase}"], rtol=0, atol=1e-9)
    means = run({name: target.sweep(state, [name], None)[name] for name in state})
    assert_agrees(dict(enumerate(means.values())), f"conditional_means_{phase}")


@pytest.mark.parametrize("backend", ["python", "numba"])
def test_gradient_metric_and_solutions(model, backend):
    graph, negative = energy_graph(model), states(model, "negative")
    first, second = graph.mean_score(states(model, "positive")), graph.mean_score(negative)
    gradient = {name: first[name] - second[name] for name in first}
    metric = mfng.Metric(model, negative)
    trees = {
        "nll_gradient": gradient,
        "metric_vector_product": metric.matvec(shared(GIVEN["vector"])),
        "metric_diagonal": metric.diagonal(),
        "minres_solution": mfng.MinRes(rtol=1e-13)(metric, gradient, damping=0.1).value,
    }
    with use_backend(backend):
        values = run({(key, name): x for key, tree in trees.items() for name, x in tree.items()})
    for key in trees:
        assert_agrees({name: values[key, name] for name in model.params}, key)


def test_the_interface_works_in_a_users_own_function(model):
    state = {layer.name: pt.matrix() for layer in model.layers}
    gradient = {name: x.type() for name, x in model.params.items()}
    solution = mfng.MinRes(rtol=1e-13)(mfng.Metric(model, state), gradient, damping=0.1).value
    solve = pytensor.function([*state.values(), *gradient.values()], list(solution.values()))
    given = [np.array(x, float) for x in GIVEN["negative_states"]]
    given += [np.array(EXPECTED["nll_gradient"][name]) for name in gradient]
    copies = [x.copy() for x in given]
    assert_agrees(dict(zip(solution, solve(*given), strict=True)), "minres_solution")
    assert all((x == copy).all() for x, copy in zip(given, copies, strict=True))


def test_metric_is_the_hessian_of_log_z():
    """Weights that are multiples of log 2 let whole numbers of rows be the exact distribution."""
    model, generator = mfng.DBM([2, 2, 1], dtype="float64"), np.random.default_rng(0)
    for parameter in model.params.values():
        parameter.set_value(np.log(2) * generator.integers(-1, 2, parameter.get_value().shape))
    oracle = Oracle(model)
    counts = np.rint(oracle.probabilities() / oracle.probabilities().min()).astype(int)
    hessian = oracle.differentiate(lambda: oracle.differentiate(oracle.log_z, 1e-3), 1e-3)
    metric = mfng.Metric(
        model, shared({n: np.repeat(x, counts, axis=0) for n, x in oracle.states.items()})
    )
    dense = [flat(run(metric.matvec(shared(like_params(model, e))))) for e in np.eye(len(hessian))]
    np.testing.assert_allclose(dense, hessian, atol=1e-6)
