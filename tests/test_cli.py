import base64
import gzip
import json
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from oracle import ROOT, Oracle
from scipy.special import logsumexp
from zoo import make

import mfng
import mfng.plots
from mfng.coding.rows import Rows
from mfng.model import arrays_of, set_arrays
from mfng.plots.pictures import back_projections
from mfng.tables.table import table_of


@pytest.fixture
def run(cli, config, tmp_path):
    cli("train", config, "--out", "run", "--set", "callbacks=[!obj:mfng.Likelihood {}]")
    return tmp_path / "run"


@pytest.mark.parametrize("name", ["deep", "spin_dbm", "ising", "spin_ising"])
def test_exports_are_plain_uncentered_weights_in_0_1_coding(name, tmp_path):
    model = (
        make(name)
        if name != "spin_ising"
        else mfng.BoltzmannMachine(5, units=mfng.Spin(), dtype="float64")
    )
    if name == "spin_ising":
        set_arrays(model, arrays_of(make("ising")))
    mfng.export(model, tmp_path / "x.npz")
    oracle, plain = Oracle(model), dict(np.load(tmp_path / "x.npz"))
    states = [(x > 0).astype(float) for x in oracle.states.values()]
    log_p = sum(x @ plain.pop(f"bias{i}") for i, x in enumerate(states))
    log_p += sum(
        ((states[i - 1] @ plain.pop(f"W{i}")) * states[i]).sum(1) for i in range(1, len(states))
    )
    if "ising" in name:
        couplings = plain.pop("J")
        assert (couplings == couplings.T).all() and not couplings.diagonal().any()
        log_p += ((states[0] @ couplings) * states[0]).sum(1) / 2
    assert not plain
    np.testing.assert_allclose(np.exp(log_p - logsumexp(log_p)), oracle.probabilities(), atol=1e-12)


def test_evaluate_a_run_and_its_export(cli, run, tmp_path):
    own = json.loads(cli("evaluate", run, "--json").out)
    assert (own["method"], own["is_lower_bound"], own["reliable"], own["rows"]) == (
        "exact",
        False,
        True,
        100,
    )
    cli("export", run, "model.npz")
    options = [
        "--method",
        "ais",
        "--hidden",
        "mean_field",
        "--max-steps",
        100,
        "--per-row",
        "scores.csv",
    ]
    estimate = json.loads(
        cli("evaluate", "model.npz", "--data", "rows.npy", "--json", *options).out
    )
    assert (estimate["method"], estimate["is_lower_bound"]) == ("ais", True)
    assert estimate["log_z_interval"][0] < estimate["log_z"] < estimate["log_z_interval"][1]
    assert (
        estimate["log_z"] == pytest.approx(own["log_z"], abs=0.02)
        and estimate["log_z_stderr"] < 0.02
    )
    assert np.loadtxt(tmp_path / "scores.csv", skiprows=1).mean() == pytest.approx(
        estimate["log_likelihood"]
    )
    assert "(exact)" in cli("evaluate", run).out
    assert (
        "would be lost"
        in cli("evaluate", run, "--data", "rows.npy", "--per-row", "rows.npy", status=2).err
    )


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"W1": np.zeros((2, 3)), "bias0": np.zeros(3), "bias1": np.zeros(2)}, "layer below"),
        ({"W1": np.zeros((3, 2)), "bias0": np.zeros(3)}, "A model needs"),
        ({"W1": np.full((1, 1), np.nan), "bias0": [0], "bias1": [0]}, "finite"),
        ({"J": np.triu(np.ones((3, 3)), 1), "bias0": np.zeros(3)}, "symmetric"),
        ({"mfng": json.dumps({"version": 99})}, "Upgrade"),
    ],
)
def test_bad_model_files(cli, tmp_path, arrays, words):
    np.savez(tmp_path / "bad.npz", **arrays)
    assert words in cli("evaluate", "bad.npz", status=2).err


def test_samples_by_extension(cli, run, tmp_path):
    for name in ("s.npy", "s.csv", "s.png"):
        cli("sample", run, "-n", 7, "--steps", 10, "--out", name)
    drawn = np.load(tmp_path / "s.npy")
    assert drawn.shape == (7, 6) and set(drawn.flat) == {0, 1}
    assert (np.loadtxt(tmp_path / "s.csv", delimiter=",") == drawn).all()
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")
    assert ".csv" in cli("sample", run, "--out", "s.doc", status=2).err


def test_analyses_from_the_command_line(cli, run, rows, tmp_path):
    assert "no labels" in cli("layers", run, status=2).err
    np.save(tmp_path / "labels.npy", rows[:, 0])
    layers = json.loads(cli("layers", run, "--labels", "labels.npy", "--json").out)
    assert list(layers) == ["v", "h1", "h2"] and layers["v"]["error"] < layers["h2"]["error"]
    assert json.loads(cli("conditioning", run, "--samples", 2000, "--json").out)["largest"] > 0


def test_the_report_is_self_contained_and_names_stay_text(cli, run, config, tmp_path):
    name = "_<img src=x onerror=alert(1)> $\\frac$"
    cli(
        "train",
        config,
        "--out",
        name,
        "--backend",
        "python",
        "--set",
        "callbacks=[!obj:mfng.Likelihood {}]",
    )
    cli("report", run, name, "--out", "report.html")
    page = (tmp_path / "report.html").read_text()
    sources = re.findall(r'<img [^>]*src="([^"]*)"', page)
    assert len(sources) == page.count("<img") == 1 + 2 * 4 and "&lt;img src=x" in page
    assert all(
        base64.b64decode(x.removeprefix("data:image/png;base64,"))[1:4] == b"PNG" for x in sources
    )
    assert "not a run folder" in cli("report", "absent", "--out", "r.html", status=2).err


def test_curves_show_the_logged_numbers():
    lines = [
        {
            "epoch": e,
            "train_seconds": 3 * e,
            "test_log_likelihood": -9 / e,
            "solver_iterations": 7,
            "solver_residual": 0.1,
        }
        for e in (1, 2)
    ]
    by_epoch, by_second = mfng.plots.learning_curves({"a": lines, "b": lines[:1]}).axes
    assert (
        by_epoch.lines[0].get_xydata().tolist() == [[1, -9], [2, -4.5]] and len(by_epoch.lines) == 2
    )
    assert list(by_second.lines[0].get_xdata()) == [3, 6]
    assert list(mfng.plots.solver_curves({"a": lines}).axes[0].lines[0].get_ydata()) == [7, 7]


def test_filters_are_products_of_the_weights(rows):
    model = make("deep")
    weights = [model.params[f"W{depth}"].get_value() for depth in (1, 2, 3)]
    np.testing.assert_allclose(back_projections(model)["h3"], np.linalg.multi_dot(weights).T)
    analyses = mfng.analyze_layers(model, rows[:, :3], rows[:, 0])
    assert isinstance(figure := mfng.plots.kernel_pca(analyses), Figure) and len(figure.axes) == 4


def test_the_mnist_that_ships():
    train, test = table_of(mfng.datasets.MNIST("train")), table_of(mfng.datasets.MNIST("test"))
    assert (train.cells.shape, train.cells.sum(), test.cells.sum()) == (
        (60000, 784),
        6_221_431,
        1_052_359,
    )
    assert (
        train.labels[:5].tolist() == [5, 0, 4, 1, 9]
        and len(mfng.datasets.MNIST(start=50_000)) == 10_000
    )


@pytest.mark.parametrize("name", ["grey-idx3-ubyte", "grey-idx3-ubyte.gz"])
def test_grey_idx_files_are_binarized_only_on_request(tmp_path, name):
    content = (
        b"\0\0\x08\x03"
        + struct.pack(">3I", 4000, 2, 2)
        + bytes([0, 127, 128, 255] * 3999 + [9] * 4)
    )
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)

    def means(**options):
        return (
            Rows(table_of(mfng.datasets.File(tmp_path / name, **options)), mfng.DBM([4, 2]))
            .codes(slice(None))
            .mean(axis=0)
        )

    np.testing.assert_allclose(means(binarize="threshold"), [0, 0, 1, 1], atol=1e-3)
    np.testing.assert_allclose(means(binarize="sample"), [0, 0.5, 0.5, 1], atol=0.03)
    with pytest.raises(
        mfng.UserError, match=r"row 4000, column 1: '9' is neither 0 nor 1.*binarize"
    ):
        means()
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:40])
    with pytest.raises(mfng.UserError, match="not a whole IDX file"):
        means()


def test_the_benchmark_prints_json():
    command = [
        sys.executable,
        ROOT / "scripts/benchmark.py",
        "--json",
        "--seconds",
        "0.1",
        "--case",
        "lateral_100",
    ]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
        "lateral_100"
    ]
    assert result["ratio"] == pytest.approx(result["ms"] / result["floor_ms"])


def test_categories_from_one_are_recognised_across_columns():
    model = mfng.DBM([2, 2], visible=mfng.Categorical(3))
    rows = Rows(table_of(mfng.datasets.Array([[1, 1], [3, 2]])), model, learn=True)
    assert [column.values for column in rows.columns] == [[1, 2, 3]] * 2


def test_data_keeps_its_own_coding(cli, rows, tmp_path):
    model, spins = mfng.DBM([6, 2]), 2.0 * rows - 1
    mfng.Trainer(mfng.datasets.Array(spins), model, updates=2).train("run")
    assert mfng.evaluate(model, spins) == mfng.evaluate(model, rows)
    cli("export", "run", "spins.npz")
    cli("sample", "spins.npz", "--steps", 2, "--out", "s.npy")
    assert set(np.load(tmp_path / "s.npy").flat) == {-1, 1}
    spins[4, 2] = 0
    with pytest.raises(mfng.UserError, match="row 5, column 3: '0' is neither -1 nor 1"):
        mfng.evaluate(model, spins)

    model, answers = (
        mfng.DBM([2, 2], visible=mfng.Categorical(3)),
        np.array([[1, 10], [3, 20], [np.nan, 50]]),
    )
    mfng.Trainer(mfng.datasets.Array(answers), model, updates=2).train()
    np.testing.assert_equal(
        Rows(table_of(mfng.datasets.Array(answers)), model).codes(slice(None)),
        [[0, 0], [2, 1], [np.nan, 2]],
    )
    with pytest.raises(mfng.UserError, match="'30' is none of the categories 10, 20, 50"):
        mfng.evaluate(model, [[2, 30]])
