import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import mfng
from mfng.graph import function

pytest.importorskip("sklearn")

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mfng.estimator import BoltzmannEstimator


@parametrize_with_checks([BoltzmannEstimator(2, updates=2, ais_steps=5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_compiles_once(rows):
    pipeline = make_pipeline(
        BoltzmannEstimator(2, updates=100, random_state=0), LogisticRegression()
    )
    data, labels = scipy.sparse.csr_array(rows), rows[:, :3].sum(axis=1) > 1
    pipeline.fit(data[:50, :5], labels[:50]).predict(data[:5, :5])
    compiled = len(function._compiled)
    grid = {"boltzmannestimator__hidden": [4], "boltzmannestimator__learning_rate": [0, 0.1]}
    found = GridSearchCV(pipeline, grid, cv=2).fit(data, labels)
    assert found.best_params_["boltzmannestimator__learning_rate"] == 0.1
    assert found.best_score_ > 0.95 and len(function._compiled) == compiled


def test_frames_partial_fits_and_pickles(rows):
    frame = pd.DataFrame(rows, columns=list("abcdef"))
    frame["a"] = frame.a.map({0: "low", 1: "high"})
    estimator = BoltzmannEstimator(3, batch_size=10, random_state=0)
    before = estimator.partial_fit(frame).score(frame)
    twin = pickle.loads(pickle.dumps(estimator))
    for each in (estimator, twin):
        for _ in range(6):
            each.partial_fit(frame)
    np.testing.assert_allclose(twin.transform(frame), estimator.transform(frame), atol=1e-6)
    scores = estimator.score_samples(frame)
    assert scores.mean() > before + 0.2
    np.testing.assert_allclose(scores, mfng.evaluate(estimator.model_, frame).per_row)
    samples = estimator.sample(100, given={"a": "high"}, steps=20)
    assert list(samples) == list(frame) and set(samples.a) == {"high"} and samples.b.mean() > 0.7


def test_frames_come_back_with_their_types(rows):
    frame = pd.DataFrame({"flag": np.where(np.arange(100) % 9, rows[:, 0], np.nan)})
    frame["word"] = pd.Categorical(np.where(rows[:, 1], "b", "a"), categories=["c", "b", "a"])
    estimator = BoltzmannEstimator(3, updates=100, random_state=0).fit(frame[::-1])
    filled = estimator.impute(frame[::-1])
    assert (
        filled.index.equals(frame.index[::-1]) and (filled.flag[::-1] == rows[:, 0]).mean() > 0.97
    )
    for table in (filled, estimator.sample(5, steps=2)):
        assert table.dtypes.to_dict() == frame.dtypes.to_dict()
    assert np.isfinite(estimator.score(frame.assign(word="c")))
