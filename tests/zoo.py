"""Tiny instances of every model, and of energies that take the less usual paths."""

import numpy as np
import pytensor.tensor as pt
from low_rank import LowRankRBM
from oracle import randomize
from pytensor.tensor.signal import convolve2d

import mfng
from mfng.model import copy_model


class GatedLateral(mfng.Model):
    """Couplings within a layer that depend on another layer's state."""

    def __init__(self):
        super().__init__([mfng.Layer("v", 3, visible=True, lateral=True), mfng.Layer("h", 2)])
        self.add_parameter("J", (3, 3))
        self.add_parameter("gate", 2)

    def energy(self, state):
        v = state["v"]
        pairs = (v @ mfng.symmetric(self.params["J"]) * v).sum(axis=1)
        return -pairs * (state["h"] @ self.params["gate"])


class Tied(mfng.Model):
    """A weight used twice, one stored transposed, and a scalar."""

    def __init__(self):
        super().__init__([mfng.Layer("v", 3, visible=True), mfng.Layer("a", 3), mfng.Layer("b", 3)])
        self.add_parameter("shared", (3, 3))
        self.add_parameter("back", (3, 3))
        self.add_parameter("log_gain", ())
        self.add_parameter("scale", 3)

    def energy(self, state):
        v, a, b = (state[name] for name in "vab")
        p = self.params
        chain = (v @ p["shared"] * a + a @ p["shared"] * b).sum(axis=1) * pt.exp(
            0.1 * p["log_gain"]
        )
        return -chain - (v @ p["back"].T * b * pt.tanh(p["scale"])).sum(axis=1)


class Patches(mfng.Model):
    """Filters shared by reshaping, with a gain for each, and an expression kept from __init__."""

    def __init__(self):
        super().__init__([mfng.Layer("v", 4, visible=True), mfng.Layer("h", 4)])
        self.add_parameter("filters", (2, 2))
        self.weights = self.add_parameter("W", (4, 4)) * self.add_parameter("gain", 4)

    def energy(self, state):
        v = state["v"]
        local = (v.reshape((-1, 2)) @ self.params["filters"]).reshape(v.shape)
        return -((local + v @ self.weights) * state["h"]).sum(axis=1)


class Conditional(mfng.Model):
    """An RBM whose fields come from a small network, and whose inputs pass a comparison."""

    def __init__(self):
        super().__init__(
            [mfng.Layer("x", 2, given=True), mfng.Layer("v", 3, visible=True), mfng.Layer("h", 2)]
        )
        for name, shape in [
            ("A", (2, 3)),
            ("a", 3),
            ("B", (3, 3)),
            ("b", 3),
            ("W", (3, 2)),
            ("c", 2),
        ]:
            self.add_parameter(name, shape)

    def energy(self, state):
        (_, v, h), x, p = self.centered(state).values(), state["x"], self.params
        field = pt.tanh(pt.log(x + 0.5) @ p["A"] + p["a"]) @ p["B"] + p["b"]
        return -(field * v).sum(axis=1) - ((v @ p["W"] + p["c"] + (x > 1)) * h).sum(axis=1)


class KPairwise(mfng.Model):
    def __init__(self, size: int = 5, spins: bool = False):
        units = mfng.Spin() if spins else mfng.Bernoulli()
        super().__init__([mfng.Layer("v", size, units, visible=True, lateral=True)])
        for name, shape in [("J", (size, size)), ("bias", size), ("V", size + 1)]:
            self.add_parameter(name, shape)

    def energy(self, state):
        v, p = self.centered(state)["v"], self.params
        pairs = ((v @ mfng.symmetric(p["J"]) / 2 + p["bias"]) * v).sum(axis=1)
        return -pairs - p["V"][(state["v"] > 0.5).sum(axis=1)]


class Bent(mfng.Model):
    """Counts, packed categories and hidden units inside one nonlinear term."""

    def __init__(self):
        counts = mfng.Layer("n", 1, mfng.Binomial(2), visible=True)
        kinds = mfng.Layer("k", 2, mfng.Categorical([2, 3], packed=True), visible=True)
        super().__init__([counts, kinds, mfng.Layer("h", 2), mfng.Layer("g", 2)])
        for name, shape in [("A", (5, 2)), ("B", (2, 2)), ("b", 2), ("square", ())]:
            self.add_parameter(name, shape)

    def energy(self, state):
        (n, k, h, g), p = state.values(), self.params
        bent = pt.tanh(k @ p["A"] + h @ p["B"] + n[:, 0, None]) * g
        return -bent.sum(axis=1) - h @ p["b"] - p["square"] * (n * n)[:, 0]


class Convolutional(mfng.Model):
    def __init__(self):
        super().__init__([mfng.Layer("v", 6, visible=True), mfng.Layer("h", 4)])
        self.add_parameter("filters", (2, 2, 2))

    def energy(self, state):
        images = state["v"].reshape((-1, 1, 2, 3))
        maps = convolve2d(images, self.params["filters"], mode="valid")
        return -(maps.reshape((-1, 4)) * state["h"]).sum(axis=1)


def gentle(model):
    """So that the oracle's sums over unbounded units can stop early."""
    model.gentleness = 0.4
    return model


def mixed():
    visible = [
        mfng.Layer("flag", 1),
        mfng.Layer("kind", 2, mfng.Categorical([3, 2])),
        mfng.Layer("size", 1, mfng.Gaussian()),
    ]
    return mfng.DBM([4, 2, 1], visible=visible)


RING = np.roll(np.eye(5), 1, axis=0) + np.roll(np.eye(5), -1, axis=0)

MODELS = {
    "rbm": lambda: mfng.DBM([4, 3]),
    "deep": lambda: mfng.DBM([3, 3, 2, 2]),
    "spin_dbm": lambda: mfng.DBM([3, 2, 2], visible=mfng.Spin()),
    "ising": lambda: mfng.BoltzmannMachine(5),
    "spins": lambda: mfng.BoltzmannMachine(3, 2, mfng.Spin()),
    "masked": lambda: mfng.BoltzmannMachine(3, 2, mask=RING),
    "potts": lambda: mfng.BoltzmannMachine(3, units=mfng.Categorical([3, 2, 3])),
    "factored": lambda: mfng.FactoredThirdOrder([3, 2, 2], factors=2),
    "gaussian": lambda: mfng.DBM([2, 2], visible=mfng.Gaussian()),
    "categorical": lambda: mfng.DBM([2, 3], visible=mfng.Categorical(3)),
    "mixed": mixed,
    "tutorial": lambda: LowRankRBM(4, 2, rank=2),
    "gated": GatedLateral,
    "tied": Tied,
    "patches": Patches,
    "conditional": Conditional,
    "k_pairwise": KPairwise,
    "bent": Bent,
    "convolutional": Convolutional,
    "packed": lambda: mfng.BoltzmannMachine(3, 2, mfng.Categorical([2, 4, 3], packed=True)),
    "poisson": lambda: gentle(mfng.DBM([2, 2], visible=mfng.Poisson())),
    "hidden_poisson": lambda: gentle(
        mfng.DBM([2, 1], visible=mfng.Binomial(2), hidden=mfng.Poisson())
    ),
    "binomial": lambda: mfng.BoltzmannMachine(2, 2, mfng.Binomial(3)),
    "rectified": lambda: gentle(mfng.DBM([2, 2], visible=mfng.Rectified())),
    "hidden_rectified": lambda: gentle(mfng.DBM([3, 1], hidden=mfng.Rectified())),
}


def make(name, dtype="float64", seed=0):
    return randomize(copy_model(MODELS[name](), dtype), seed)
