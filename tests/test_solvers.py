import numpy as np
import pytest
from oracle import Oracle, flat, like_params, run, shared
from zoo import make

import mfng

SOLVERS = {
    "minres": lambda rtol: mfng.MinRes(rtol),
    "cg": lambda rtol: mfng.CG(rtol),
    "minres_jacobi": lambda rtol: mfng.MinRes(rtol, jacobi=True),
    "cg_jacobi": lambda rtol: mfng.CG(rtol, jacobi=True),
    "sample_space": lambda rtol: mfng.SampleSpace(),
}


class System:
    """Ten rows and 27 parameters, so the metric is singular."""

    def __init__(self, dtype="float64", seed=0):
        oracle = Oracle(make("deep", seed=seed))
        states = oracle.sample(10, seed)
        self.dense = np.cov(oracle.scores(states).T, bias=True)
        self.model = make("deep", dtype, seed)
        self.metric = mfng.Metric(self.model, shared(states, dtype))
        self.gradient = np.random.default_rng(seed).normal(size=len(self.dense))

    def exact(self, damping):
        return np.linalg.solve(self.dense + damping * np.eye(len(self.dense)), self.gradient)

    def solve(self, solver, gradient, damping, start=None):
        def tree(vector):
            return shared(like_params(self.model, vector), self.model.dtype)

        solution = solver(
            self.metric, tree(gradient), damping, None if start is None else tree(start)
        )
        info = run(
            solution.value | {k: getattr(solution, k) for k in ("iterations", "residual", "status")}
        )
        return flat({name: info[name] for name in self.model.params}), info


@pytest.fixture(scope="module")
def system():
    return System()


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(
    ("dtype", "rtol", "error"), [("float64", 1e-11, 1e-6), ("float32", 1e-6, 1e-3)]
)
@pytest.mark.parametrize(("seed", "damping"), [(0, 0.1), (1, 2.0)])
def test_matches_a_dense_solve(name, dtype, rtol, error, seed, damping):
    system = System(dtype, seed)
    value, info = system.solve(SOLVERS[name](rtol), system.gradient, damping)
    np.testing.assert_allclose(value, system.exact(damping), atol=error)
    assert value.dtype == dtype
    assert info["status"] == mfng.Status.CONVERGED
    assert info["iterations"] < 40


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize("warm", [False, True])
def test_zero_right_hand_side(system, name, warm):
    value, info = system.solve(
        SOLVERS[name](1e-10), 0 * system.gradient, 0.1, system.gradient if warm else None
    )
    assert not value.any()
    assert (info["status"], info["residual"]) == (mfng.Status.CONVERGED, 0)


@pytest.mark.parametrize("name", SOLVERS)
def test_singular_metric_without_damping(system, name):
    in_range = system.dense @ system.gradient
    value, info = system.solve(SOLVERS[name](1e-8), in_range, 0.0)
    np.testing.assert_allclose(system.dense @ value, in_range, atol=1e-6)
    assert info["status"] == mfng.Status.CONVERGED
    if "jacobi" not in name:
        np.testing.assert_allclose(value, np.linalg.pinv(system.dense, 1e-8) @ in_range, atol=1e-5)


@pytest.mark.parametrize("name", ["minres", "cg", "sample_space"])
def test_a_system_without_a_solution_says_so(system, name):
    value, info = system.solve(SOLVERS[name](1e-10), system.gradient, 0.0)
    assert info["status"] == mfng.Status.SINGULAR
    assert np.isfinite(value).all()
    if name != "cg":
        best = system.dense @ np.linalg.pinv(system.dense, 1e-8) @ system.gradient
        np.testing.assert_allclose(system.dense @ value, best, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in SOLVERS if name != "sample_space"])
def test_warm_starts(system, name):
    solver, exact = SOLVERS[name](1e-7), system.exact(0.1)
    from_afar, _ = system.solve(solver, system.gradient, 0.1, start=system.gradient[::-1])
    np.testing.assert_allclose(from_afar, exact, atol=1e-4)
    from_nearby, info = system.solve(solver, system.gradient, 0.1, start=exact)
    np.testing.assert_allclose(from_nearby, exact, atol=1e-6)
    assert info["iterations"] == 1


@pytest.mark.parametrize("kind", [mfng.MinRes, mfng.CG])
def test_the_iteration_limit_and_the_reported_residual(system, kind):
    value, info = system.solve(kind(1e-12, max_iterations=3), system.gradient, 0.1)
    true = np.linalg.norm(system.dense @ value + 0.1 * value - system.gradient)
    assert (info["iterations"], info["status"]) == (3, mfng.Status.ITERATION_LIMIT)
    assert info["residual"] == pytest.approx(true / np.linalg.norm(system.gradient), rel=1e-5)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_gradient_that_is_not_finite(system, name):
    _, info = system.solve(SOLVERS[name](1e-6), system.gradient * np.nan, 0.1)
    assert info["status"] == mfng.Status.NOT_FINITE
    assert info["iterations"] <= 1
