"""However a weight is written, the metric finds its form, and training takes the same steps."""

import numpy as np
import pytensor.tensor as pt
import pytest
import zoo
from oracle import Oracle, flat, like_params, randomize, run, shared

import mfng
from mfng.energy.centering import uncentered
from mfng.energy.factoring import score_structure
from mfng.graph.function import constant
from mfng.natural.kronecker import Factor, solve_block
from mfng.sampling.draw import decode

MASK = 1.0 * (np.random.default_rng(0).random((5, 3)) < 0.6)
GAINS = np.array([0.5, 2.0, -3.0])
OFF_BLOCK = 1 - np.kron(np.eye(3), np.ones((2, 2)))
RBM = [mfng.Layer("v", 5, visible=True), mfng.Layer("h", 3)]
ISING = [mfng.Layer("v", 5, visible=True, lateral=True)]
POTTS = [mfng.Layer("v", 3, mfng.Categorical(2), visible=True, lateral=True)]
THIRD = [mfng.Layer("v", 3, visible=True), mfng.Layer("h", 2), mfng.Layer("g", 4)]
FIXED = np.random.default_rng(1).normal(size=(6, 3))


class Spelled(mfng.Model):
    def __init__(self, layers, shape, term, prepare=lambda w: w):
        super().__init__(layers, "float64")
        self.weights, self.term = prepare(self.add_parameter("W", shape, scale=0.3)), term
        for layer in layers:
            self.add_parameter(f"bias_{layer.name}", layer.width)

    def energy(self, state):
        x = self.centered(state)
        biases = sum(pt.einsum("mi,i->m", x[n], self.params[f"bias_{n}"]) for n in x)
        return -biases - self.term(self.weights, *x.values())


def plain(w, v, h):
    return (v @ w * h).sum(axis=1)


def summed(w, v, h):
    return pt.einsum("mi,ij,mj->m", v, w, h)


def within(w, v):
    return plain(w, v, v) / 2


def blocks(w, v):
    v = v.reshape((-1, 3, 2))
    return pt.einsum("mia,iajb,mjb->m", v, w, v) / 2


SPELLINGS = {
    "rbm": [
        (RBM, (5, 3), plain),
        (RBM, (5, 3), summed),
        (RBM, (5, 3), lambda w, v, h: (h @ w.T * v).sum(axis=1)),
        (RBM, (5, 3), lambda w, v, h: (v[:, :, None] * w * h[:, None]).sum(axis=(1, 2))),
        (RBM, (15,), plain, lambda w: w.reshape((5, 3))),
    ],
    "masked": [
        (RBM, (5, 3), lambda w, v, h: plain(w * MASK, v, h)),
        (RBM, (5, 3), summed, lambda w: pt.where(MASK, w, 0)),
    ],
    "scaled": [
        (RBM, (5, 3), lambda w, v, h: plain(w, v, h * GAINS)),
        (RBM, (5, 3), plain, lambda w: w * GAINS),
    ],
    "positive": [
        (RBM, (5, 3), plain, pt.exp),
        (RBM, (5, 3), lambda w, v, h: pt.einsum("mj,ij,mi->m", h, pt.exp(w), v)),
    ],
    "symmetric": [
        (ISING, (5, 5), lambda w, v: within(mfng.symmetric(w), v)),
        (ISING, (5, 5), within, lambda w: (w + w.T) / 2 - pt.diag(pt.diag(w))),
        (ISING, (5, 5), lambda w, v: pt.einsum("mi,ij,mj->m", v, w * (1 - np.eye(5)) / 2, v)),
    ],
    "triangle": [
        (ISING, (5, 5), lambda w, v: 2 * within(pt.triu(w, 1), v)),
        (ISING, (5, 5), within, lambda w: pt.triu(w, 1) + pt.triu(w, 1).T),
    ],
    "potts": [
        (POTTS, (6, 6), within, lambda w: mfng.symmetric(w, POTTS[0].units)),
        (POTTS, (3, 2, 3, 2), blocks, lambda w: w * OFF_BLOCK.reshape(3, 2, 3, 2)),
    ],
    "third_order": [
        (THIRD, (3, 3), lambda w, v, h, g: (v @ w * (h @ FIXED[:2]) * (g @ FIXED[2:])).sum(1)),
        (
            THIRD,
            (3, 3),
            lambda w, v, h, g: pt.einsum("mi,if,mf,mf->m", v, w, h @ FIXED[:2], g @ FIXED[2:]),
        ),
    ],
}


@pytest.mark.parametrize(
    "name", [pytest.param("rbm", marks=pytest.mark.both_versions), *list(SPELLINGS)[1:]]
)
def test_equivalent_spellings_take_the_same_steps(name):
    models = [Spelled(*spelling) for spelling in SPELLINGS[name]]
    data, results = (
        decode(models[0], Oracle(randomize(Spelled(*SPELLINGS[name][0]))).sample(64)),
        [],
    )
    for model in models:
        assert list(score_structure(model)) == list(model.params)
        phase = mfng.PersistentChains(16, 1)
        mfng.Trainer(mfng.datasets.Array(data), model, negative_phase=phase, updates=6).train()
        results.append(flat({key: x.get_value() for key, x in model.params.items()}))
    assert (
        abs(
            results[0]
            - flat({n: x.get_value() for n, x in Spelled(*SPELLINGS[name][0]).params.items()})
        ).max()
        > 0.01
    )
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], atol=1e-9)


@pytest.mark.parametrize("name", SPELLINGS)
def test_fast_forms_are_exact(name):
    model = randomize(Spelled(*SPELLINGS[name][-1]))
    states = (oracle := Oracle(model)).sample(9)
    dense, metric = np.cov(oracle.scores(states).T, bias=True), mfng.Metric(model, shared(states))
    vector = np.random.default_rng(1).normal(size=len(dense))
    solved = mfng.SampleSpace()(metric, shared(like_params(model, vector)), 0.3).value
    np.testing.assert_allclose(flat(run(metric.diagonal())), dense.diagonal(), atol=1e-6)
    np.testing.assert_allclose(
        (dense + 0.3 * np.eye(len(dense))) @ flat(run(solved)), vector, atol=1e-6
    )


def test_a_masked_block_is_solved_on_its_own_entries():
    generator = np.random.default_rng(0)
    loadings = [3 * generator.normal(size=(size, 1)) for size in MASK.shape]
    sides = [Factor(*(constant(x, "float64") for x in (f, 0 * f[:, 0], 0.3))) for f in loadings]
    gradient, kept = MASK * generator.normal(size=MASK.shape), MASK.ravel() > 0
    scores = score_structure(Spelled(*SPELLINGS["masked"][0]))["W"]
    found = run({"": solve_block(constant(gradient, "float64"), scores, sides)})[""].ravel()
    block = np.kron(*(0.3 * np.eye(len(f)) + f @ f.T for f in loadings))[np.ix_(kept, kept)]
    exact, goal = np.linalg.solve(block, gradient.ravel()[kept]), gradient.ravel()[kept]
    # Conjugate gradients never overshoot: the model's gain is half of the first-order one.
    assert found[kept] @ block @ found[kept] == pytest.approx(found[kept] @ goal)
    assert found[kept] @ goal > 0.5 * exact @ goal and not found[~kept].any()


def test_shared_weights_train_alike_at_any_scale():
    class Scaled(zoo.Convolutional):
        def __init__(self, gain):
            super().__init__()
            self.gain = gain

        def energy(self, state):
            return self.gain * super().energy(state)

    truth = zoo.make("convolutional")
    data = decode(truth, Oracle(truth).sample(2000))
    best = mfng.evaluate(truth, data).log_likelihood
    for gain in (1, 10):  # where the gradient over the damping would be 100 times too long
        model = randomize(Scaled(gain), scale=0.1 / gain)
        mfng.Trainer(mfng.datasets.Array(data), model, updates=250, learning_rate=0.2).train()
        assert mfng.evaluate(model, data).log_likelihood > best - 0.05


def test_a_bias_may_have_an_axis_for_the_categories():
    class Sites(mfng.Model):
        def __init__(self):
            super().__init__([mfng.Layer("v", 2, mfng.Categorical(3), True), mfng.Layer("h", 2)])
            self.add_parameter("W", (6, 2), scale=0.5)
            self.add_parameter("fields", (2, 3))
            self.add_parameter("b", 2)

        def energy(self, state):
            (v, h), (weights, fields, bias) = self.centered(state).values(), self.params.values()
            return -((v @ weights + bias) * h).sum(axis=1) - v @ fields.ravel()

    data, model = mfng.datasets.Array([[0, 1], [0, 1], [2, 1], [1, 0]]), Sites()
    mfng.Trainer(data, model, updates=2, centering="moving").train()
    scores = [mfng.evaluate(x, data).log_likelihood for x in (model, uncentered(model))]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5) and scores[0] > -1.9
