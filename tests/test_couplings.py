"""Couplings, fields and their standard errors, against enumeration and planted models."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import zoo
from oracle import Oracle, randomize
from scipy.special import logsumexp, softmax

import mfng
from mfng.sampling.draw import decode

STATES = np.array(list(itertools.product([0.0, 1.0], repeat=6)))
UPPER = np.triu_indices(6)
STATISTICS = STATES[:, UPPER[0]] * STATES[:, UPPER[1]]


class TwoLayers(mfng.Model):
    """Spins and bits, with tied couplings, and perhaps units that multiply themselves."""

    def __init__(self, squares=False):
        spins = mfng.Layer("s", 2, mfng.Spin(), visible=True)
        super().__init__([spins, mfng.Layer("b", 3, visible=True, lateral=True)])
        self.add_parameter("U", (2, 3))
        self.squares = squares

    def energy(self, state):
        (s, b), u = self.centered(state).values(), self.params["U"]
        within = u.T @ u if self.squares else mfng.symmetric(u.T @ u)
        return -((s @ u + b @ within) * b).sum(axis=1)


@pytest.mark.parametrize("spins", [False, True])
@pytest.mark.parametrize("squares", [False, True])
def test_couplings_and_fields_give_the_distribution(squares, spins):
    oracle = Oracle(model := randomize(TwoLayers(squares)))
    x, matrix = decode(model, oracle.states), mfng.couplings(model, spins=spins, fields=True)
    x = 2 * x - 1 if spins else x
    log_p = (x @ np.triu(matrix, 1) * x).sum(axis=1) + x @ matrix.diagonal()
    np.testing.assert_allclose(softmax(log_p), oracle.probabilities(), rtol=1e-4)


@pytest.mark.parametrize("name", ["rbm", "k_pairwise", "conditional"])
def test_other_energies_have_none(name):
    with pytest.raises(mfng.UserError, match="Only a pairwise model"):
        mfng.couplings(zoo.make(name))


def planted(seed, rows=3000):
    """The true couplings, data, and the model at the exact maximum of the likelihood."""
    generator = np.random.default_rng(seed)
    truth = generator.normal(0, 0.6, len(UPPER[0]))
    counts = generator.multinomial(rows, softmax(STATISTICS @ truth))
    best = scipy.optimize.minimize(
        lambda x: logsumexp(STATISTICS @ x) - counts @ STATISTICS @ x / rows, truth, tol=1e-8
    ).x
    model, matrix = mfng.BoltzmannMachine(6), np.zeros((6, 6), "f")
    matrix[UPPER] = matrix.T[UPPER] = best
    model.params["J"].set_value(matrix)
    model.params["bias0"].set_value(matrix.diagonal().copy())
    return truth, STATES.repeat(counts, axis=0), model


@pytest.mark.parametrize("spins", [False, True])
def test_errors_are_those_of_the_exact_fisher_information(spins, native):
    _, data, model = planted(0)
    x = 2 * STATES - 1 if spins else STATES
    statistics = np.where(UPPER[0] == UPPER[1], x[:, UPPER[0]], x[:, UPPER[0]] * x[:, UPPER[1]])
    fisher = np.cov(statistics.T, aweights=Oracle(model).probabilities(), bias=True)
    found = mfng.coupling_errors(model, data, spins=spins)
    np.testing.assert_allclose(
        found[UPPER], np.sqrt(np.linalg.inv(fisher).diagonal() / 3000), rtol=0.06
    )


def test_tied_couplings_share_their_evidence(native):
    class OneCoupling(mfng.Model):
        def __init__(self):
            super().__init__([mfng.Layer("v", 6, mfng.Spin(), visible=True, lateral=True)])
            self.add_parameter("J", ())

        def energy(self, state):
            return -self.params["J"] * (state["v"][:, 1:] * state["v"][:, :-1]).sum(axis=1)

    found = mfng.coupling_errors(OneCoupling(), np.tile(STATES, (10, 1)), spins=True)
    np.testing.assert_allclose(
        found, np.eye(6, k=1) / 3200**0.5 + np.eye(6, k=-1) / 3200**0.5, atol=6e-4
    )


def test_intervals_hold_the_planted_couplings(native):
    held = []
    for seed in range(10):
        truth, data, model = planted(seed)
        if not seed:  # training ends near enough to the maximum
            model = mfng.BoltzmannMachine(6)
            mfng.Trainer(mfng.datasets.Array(data), model, updates=1500, learning_rate=0.3).train()
        found, errors = mfng.couplings(model, fields=True), mfng.coupling_errors(model, data)
        held += (abs(found[UPPER] - truth) < 1.96 * errors[UPPER])[
            np.isfinite(errors[UPPER])
        ].tolist()
    assert len(held) > 190 and 0.9 <= np.mean(held) <= 0.98


def test_errors_are_declined_where_they_would_mislead(native, caplog):
    _, data, model = planted(0)
    weighted = mfng.datasets.Array(data, weights=np.linspace(0.1, 1, len(data)))
    for rows, words in [
        (np.where(np.eye(*data.shape), np.nan, data), "empty"),
        (weighted, "weights"),
    ]:
        with pytest.raises(mfng.UserError, match=words):
            mfng.coupling_errors(model, rows)
    with pytest.raises(mfng.UserError, match="binary columns alone"):
        mfng.coupling_errors(zoo.make("potts"), [[0, 1, 2]])
    mfng.Trainer(mfng.datasets.Array(data), model, updates=200, l2=0.03).train()
    with pytest.raises(mfng.UserError, match="l1 and l2 at 0"):
        mfng.coupling_errors(model, data)
    _, few, model = planted(0, rows=70)
    errors, both = mfng.coupling_errors(model, few), few.T @ few
    assert np.isnan(errors[both < 5]).all() and np.isfinite(errors).any()
    assert "fewer than 5 rows" in caplog.text


def test_the_command(cli, native):
    _, data, model = planted(1)
    pd.DataFrame(data, columns=list("abcdef")).to_csv("rows.csv", index=False)
    mfng.export(model, "model.npz")
    cli(
        "couplings",
        "model.npz",
        "--spins",
        "--fields",
        "--out",
        "j.csv",
        "--errors",
        "e.csv",
        "--data",
        "rows.csv",
    )
    found, errors = (pd.read_csv(name, index_col=0).to_numpy() for name in ("j.csv", "e.csv"))
    np.testing.assert_allclose(found, mfng.couplings(model, spins=True, fields=True), atol=1e-5)
    assert (errors == errors.T).all() and 0.01 < errors.min() < errors.max() < 0.2
