"""The native kernels, the random numbers and the sharing of compiled functions."""

import itertools

import numpy as np
import pytensor.tensor as pt
import pytest
import scipy.special
import scipy.stats
from oracle import run
from threadpoolctl import threadpool_limits

from mfng.graph import ops, random
from mfng.graph.backend import use_backend
from mfng.graph.function import Function, constant
from mfng.graph.loops import loop
from mfng.graph.native.threads import thread_count
from mfng.graph.rewrite import matmul

pytestmark = pytest.mark.both_versions


def splitmix_in_integers(seed, count):
    """The published algorithm, with a running state."""
    for _ in range(count):
        seed = z = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@pytest.mark.parametrize("backend", ["python", "numba"])
@pytest.mark.parametrize(("dtype", "bits"), [("float32", 23), ("float64", 52)])
def test_uniform_draws_have_splitmix_bits(backend, dtype, bits):
    assert next(splitmix_in_integers(0, 1)) == 0xE220A8397B1DCDAF  # its known first output
    key = constant(2**64 - 5, "uint64")
    with use_backend(backend), threadpool_limits(2, "blas"):
        drawn = run(
            {
                "u": random.uniform(key, constant(np.zeros((101, 99)), dtype)),
                "child": random.split(key, 3),
            }
        )
    words = list(splitmix_in_integers(2**64 - 5, 101 * 99))
    assert int(drawn["child"]) == words[3]
    assert drawn["u"].ravel().tolist() == [((word >> 64 - bits) + 0.5) / 2**bits for word in words]


def test_draws_are_uniform_normal_and_independent():
    key, like = constant(7, "uint64"), constant(np.zeros((500, 400)), "float32")
    drawn = run(
        {index: random.uniform(random.split(key, index), like) for index in range(2)}
        | {"z": random.normal(key, like)}
    )
    assert scipy.stats.kstest(drawn[0].ravel(), "uniform").pvalue > 0.01
    assert scipy.stats.kstest(drawn["z"].ravel(), "norm").pvalue > 0.01
    for left, right in [
        (drawn[0], drawn[1]),
        (drawn[0][1:], drawn[0][:-1]),
        (drawn[0][:, 1:], drawn[0][:, :-1]),
    ]:
        counts = np.histogram2d(left.ravel(), right.ravel(), 16, [(0, 1), (0, 1)])[0]
        assert scipy.stats.chisquare(counts.ravel()).pvalue > 0.001


def test_native_sigmoid_and_softplus(native):
    x = np.r_[np.linspace(-25, 25, 20001), -1e30, -200, 200, 1e30, -np.inf, np.inf, np.nan].astype(
        "f"
    )[None]
    values = run(
        {
            "sigmoid": ops.sigmoid(constant(x, "float32")),
            "softplus": ops.softplus(constant(x, "float32")),
        }
    )
    np.testing.assert_allclose(
        values["sigmoid"], scipy.special.expit(x.astype(float)), rtol=3e-6, atol=1e-11
    )
    np.testing.assert_allclose(
        values["softplus"], -scipy.special.log_expit(-x.astype(float)), rtol=3e-6, atol=1e-11
    )


@pytest.mark.parametrize(("flip_a", "flip_b"), list(itertools.product([False, True], repeat=2)))
def test_native_product(native, flip_a, flip_b):
    a, offset, b = pt.fmatrix(), pt.fvector(), pt.fmatrix()
    product = matmul((a - offset).T if flip_a else a - offset, b.T if flip_b else b)
    assert isinstance(product.owner.op, ops.Product)
    function, generator = Function([a, offset, b], {"y": product}), np.random.default_rng(0)
    shapes = [
        (1, 1, 1),
        (3, 80, 64),
        (40, 160, 128),
        (33, 81, 65),
        (0, 5, 4),
        *generator.integers(1, 300, (15, 3)),
    ]
    for (rows, depth, width), density, threads in itertools.product(shapes, (0, 0.1, 1), (1, 2)):
        left = generator.normal(size=(rows, depth)) * (generator.random((rows, depth)) < density)
        right, shift = (
            generator.normal(size=(depth, width)),
            generator.random(rows if flip_a else depth),
        )
        with threadpool_limits(threads, "blas"):
            before = thread_count()
            result = function(left.T if flip_a else left, shift, right.T if flip_b else right)["y"]
            assert thread_count() == before
        np.testing.assert_allclose(
            result, (left - (shift[:, None] if flip_a else shift)) @ right, atol=3e-4
        )
    with pytest.raises(ValueError, match="do not match"):
        function(np.ones((3, 3)), np.ones(3), np.ones((4, 4)))


def test_fast_operations_can_be_differentiated():
    generator = np.random.default_rng(0)
    a, offset, b = (constant(generator.normal(size=s), "float32") for s in [(3, 4), 4, (3, 2)])
    fast = ops.softplus(ops.sigmoid(matmul((a - offset).T, b))).sum()
    plain = pt.softplus(pt.sigmoid((a - offset).T @ b)).sum()
    for x in (a, offset, b):
        np.testing.assert_allclose(
            *run({0: pt.grad(fast, x), 1: pt.grad(plain, x)}).values(), atol=1e-6
        )


def test_functions_are_shared_only_between_equal_graphs():
    def doubling(factor, start):
        last = loop(
            lambda _, carry: {"x": carry["x"] * factor},
            {"x": constant(start, "float64")},
            3,
            "test",
        )
        return Function([], last)

    first, same_form, other_constant = doubling(2.0, 1), doubling(2.0, 5), doubling(3.0, 1)
    assert first._runner is same_form._runner
    assert [f()["x"] for f in (first, same_form, other_constant)] == [8, 40, 27]
