"""fit, sample, impute, transform and couplings, from Python."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zoo
from oracle import ROOT, Oracle
from scipy.special import softmax

import mfng
from mfng.fitting import search

STAGES = pd.CategoricalDtype(["mild", "grave", "fatal"], ordered=True)


@pytest.fixture(scope="module")
def frame():
    generator = np.random.default_rng(0)
    ill = generator.random(200) < 0.5
    columns = {
        "age": (40 + 30 * ill + generator.normal(0, 4, 200)).astype("int16"),
        "weight": (70 - 10 * ill + generator.normal(0, 2, 200)).astype("float32"),
        "cough": 1.0 * ill,
        "fever": pd.array(ill, "boolean"),
        "pale": ill,
        "smoker": np.where(ill, "Yes", "No"),
        "ward": np.where(ill, "07", "12").astype(object),
        "visits": pd.array(ill * generator.integers(1, 3, 200), "Int64"),
        "stage": pd.Categorical(np.where(ill, "grave", "mild"), dtype=STAGES),
        "dose": pd.Categorical(np.where(ill, 30, 10), categories=[10, 20, 30]),
    }
    return pd.DataFrame(columns, index=pd.Index([f"p{i % 150}" for i in range(200)], name="who"))


def with_gaps(frame):
    hidden = np.random.default_rng(1).random(frame.shape) < 0.15
    return frame.mask(hidden & ~frame.columns.isin(["age", "pale"]))


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_FIRST_UPDATES", (100, 100))
        patch.setattr(search.Search, "_affords", lambda *_: False)
        mfng.fit(with_gaps(frame), hidden=4, out=folder)
    return folder


def test_samples_have_the_frames_types_and_its_unseen_categories(frame, run):
    model = mfng.load(run)
    samples = mfng.sample(model, 200, {"smoker": "yes", "weight": 58, "fever": True}, steps=40)
    assert samples.dtypes.to_dict() == frame.dtypes.to_dict()
    assert set(samples.smoker) == {"Yes"} and set(samples.ward) <= {"07", "12"}
    assert samples.cough.mean() > 0.8 and samples.age.mean() > 60
    unseen = frame[:1].assign(stage="fatal", dose=20)
    assert np.isfinite(mfng.evaluate(model, unseen).log_likelihood)


def test_a_run_on_a_frame_keeps_its_types_when_resumed_from_its_config(cli, frame, run):
    cli("train", run / "config.yaml", "--resume", "--set", "updates=202")
    assert mfng.sample(mfng.load(run), 2, steps=2).dtypes.to_dict() == frame.dtypes.to_dict()


def test_imputing_keeps_the_index_the_types_and_the_known_cells(frame, run):
    gappy = with_gaps(frame).assign(note="kept").iloc[:, ::-1]
    before, model = gappy.copy(), mfng.load(run)
    best, draws = mfng.impute(model, gappy, steps=40), mfng.impute(model, gappy, 2, steps=40)
    pd.testing.assert_frame_equal(gappy, before)
    for filled in (best, *draws):
        assert filled.notna().all(axis=None) and (filled.dtypes == gappy.dtypes).all()
        pd.testing.assert_frame_equal(
            filled.mask(gappy.isna().to_numpy()).astype(gappy.dtypes), gappy
        )
    discrete = ["cough", "fever", "smoker", "ward", "stage", "dose"]
    assert (best[discrete] == frame[discrete]).all(axis=None)
    assert not draws[0].equals(draws[1])


def test_files_come_back_as_frames_and_draws_are_numbered(cli, frame, run):
    with_gaps(frame)[:20].to_csv("gaps.csv")
    filled = mfng.impute(mfng.load(run), "gaps.csv", steps=40)
    cli("impute", run, "gaps.csv", "--steps", 40, "--out", "filled.csv")
    pd.testing.assert_frame_equal(filled, pd.read_csv("filled.csv"), check_dtype=False, atol=1e-3)
    cli("impute", run, "gaps.csv", "--steps", 4, "--draws", 3, "--out", "draws.csv")
    draws = pd.read_csv("draws.csv")
    assert list(draws) == ["draw", *filled] and draws.notna().all(axis=None)
    assert draws.draw.tolist() == [1] * 20 + [2] * 20 + [3] * 20


def test_features_and_completions_of_rows_keep_the_index(frame, run):
    model = mfng.load(run)
    features = mfng.transform(model, frame)
    assert features.index.equals(frame.index) and list(features) == [f"h1_{i}" for i in range(1, 5)]
    assert features.corrwith(frame.cough).abs().max() > 0.9
    given = frame[["smoker", "age"]][:3]
    completed = mfng.sample(model, 2, given, steps=10)[list(given)]
    pd.testing.assert_frame_equal(completed, given.iloc[[0, 0, 1, 1, 2, 2]])


def test_data_without_names_comes_back_as_arrays(rows):
    model = mfng.DBM([6, 2])
    gappy = np.where(np.eye(100, 6), np.nan, rows)
    filled = mfng.impute(model, gappy, steps=4)
    assert type(filled) is np.ndarray and np.nanmax(abs(filled - gappy)) == 0 <= filled.min()
    np.testing.assert_array_equal(
        mfng.impute(model, mfng.datasets.Array(gappy, start=50)), rows[50:]
    )
    assert mfng.transform(model, scipy.sparse.csr_array(rows)).shape == (100, 2)
    assert mfng.sample(model, 3, steps=2).shape == (3, 6)
    assert list(mfng.impute(model, pd.DataFrame(gappy[:2], index=[7, 3]), steps=4).index) == [7, 3]


@pytest.mark.parametrize("options", [{"temperature": 0.6}, {"temperature": 3}, {"thin": 3}])
@pytest.mark.parametrize("name", ["rbm", "potts"])
def test_samples_at_a_temperature_or_thinned_match_enumeration(name, options):
    model = zoo.make(name)
    oracle, layer = Oracle(model), model.layers[0]
    exact = softmax(oracle.log_weights() / options.get("temperature", 1))
    values = layer.units.decode_states(oracle.states["v"])
    drawn = mfng.sample(model, 4000, steps=40, **options)
    for row in np.unique(values, axis=0):
        share = exact[(values == row).all(axis=1)].sum()
        assert (drawn == row).all(axis=1).mean() == pytest.approx(share, abs=0.025)


def test_draws_follow_each_rows_own_conditional():
    model, given = (
        zoo.make("ising"),
        np.array([[1, 0, 1, np.nan, np.nan], [np.nan, 1, 0, 0, np.nan]]),
    )
    states = np.array(list(itertools.product([0.0, 1], repeat=5)))
    scores = mfng.evaluate(model, states).per_row
    for row, mean in zip(
        given, np.mean(mfng.impute(model, given, 1500, steps=8), axis=0), strict=True
    ):
        agrees = ((states == row) | np.isnan(row)).all(axis=1)
        np.testing.assert_allclose(mean, softmax(scores[agrees]) @ states[agrees], atol=0.04)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: mfng.sample(model, 0), "'n' should be greater"),
        (lambda model: mfng.sample("runs/mine", 5), "'model' should be an instance of Model"),
        (lambda model: mfng.sample(model, 5, temperature=0), "'temperature'"),
        (lambda model: mfng.couplings(model), "Only a pairwise model"),
        (lambda model: mfng.fit(np.eye(6), hidden=0), "'hidden'"),
        (lambda model: mfng.fit(np.eye(6), dorp=[1]), "Did you mean 'drop'"),
        (lambda model: mfng.fit(mfng.datasets.Array(np.eye(6)), drop=[1]), "its own options"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(mfng.UserError, match=words):
        call(mfng.DBM([6, 2]))


def test_the_page_on_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/python.md").read_text()
    code, names = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {}
    monkeypatch.setattr(search, "_FIRST_UPDATES", (60, 60))
    monkeypatch.setattr(search.Search, "_affords", lambda *_: False)
    code = re.sub(r"time_budget=\d+", "time_budget=3", code)
    exec(code.replace("given=", "steps=20, given="), names)
    assert names["filled"].notna().all(axis=None) and (tmp_path / "couplings.png").exists()
