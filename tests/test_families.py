"""Alignments, from their files to contacts, mutations and adabmDCA's format."""

import gzip
import itertools
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import Oracle, randomize
from scipy.special import logsumexp

import mfng
from mfng.families.correlations import correlations
from mfng.families.weights import identity_weights
from mfng.sampling.draw import decode
from mfng.tables.table import table_of

CLEAN = ">a one\nAC-EF\n>b\nWCDE-\n"
STOCKHOLM = "# STOCKHOLM 1.0\n#=GF ID x\na AC.\nb WCk\n\na -EF\nb DE-\n//\n"


def read(tmp_path, content, name="family.fasta", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = table_of(mfng.Alignment(tmp_path / name, **options))
    sequences = ["".join(np.array(table.words[0])[row]) for row in table.take(slice(None))]
    return dict(zip(table.row_names[table.rows], sequences, strict=True)), table


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wrapped.fa", "\ufeff\r\n>a one\r\nAC-\r\nEF\r\n\r\n>b\r\nWC DE-*\r\n"),
        ("small.FASTA", CLEAN.lower()),
        ("dots.fasta", CLEAN.replace("AC-", "AC.")),
        ("x.a2m", ">a\nAC..-EF\n>b\nWCkkDE-\n"),
        ("x.a3m", "#title\n>ss_pred\nCCHHH\n>a\nAC-EF\n>b\nmWCkkDE-\n"),
        ("x.sto", STOCKHOLM),
        ("rf.stk", "# STOCKHOLM 1.0\na AC--EF\nb WCKDE-\n#=GC RF xx.xxx\n//\n"),
        ("x.fasta.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("x.sto.xz", lzma.compress(STOCKHOLM.encode())),
    ],
    ids=lambda x: x if "." in str(x)[:12] and len(x) < 12 else "",
)
def test_every_form_gives_the_same_sequences(tmp_path, name, content):
    assert read(tmp_path, content, name)[0] == {"a": "AC-EF", "b": "WCDE-"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + ">c\nACDEFG\n>d\nA\n", "sequence 3, 'c', has 6 sites"),
        ("ACDEF\n", "no sequences"),
        ("", "no sequences"),
        (">a\nAXDEF\n", "'X' in 'a'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read"),
        (STOCKHOLM.replace("DE-", "DE"), "not one Stockholm"),
    ],
    ids=range(7),
)
def test_bad_files_are_explained(tmp_path, content, words):
    with pytest.raises(mfng.UserError, match=words):
        read(tmp_path, content)


def test_what_is_dropped_is_said(tmp_path, caplog):
    found, table = read(tmp_path, CLEAN + ">c\nAC-EF\n>d\nAXDEF\n>e\nAC-EW\n")
    assert list(found) == list("abce") and table.row_weights.tolist() == [0.5, 1, 0, 0.5]
    assert "'X' in 'd'" in caplog.text and "1 repeated" in caplog.text
    own = read(tmp_path, CLEAN + ">d\nAXDEF\n>e\nAC-EW\n", weights=[1, 2, 3, 4])[1]
    assert own.row_weights.tolist() == [1, 2, 4]


@pytest.mark.parametrize(("letters", "alphabet"), [("ACGUUT", "-ACGU"), ("ACGTTA", "-ACGT")])
def test_nucleotides_are_detected(tmp_path, letters, alphabet):
    assert read(tmp_path, f">a\n{letters}\n")[1].words[0] == list(alphabet)


@pytest.mark.parametrize("sites", [10, 64, 131])
def test_weights_and_correlations_are_their_definitions(sites):
    generator = np.random.default_rng(sites)
    codes = generator.integers(21, size=(3, sites)).repeat(100, axis=0)
    codes = np.where(
        generator.random(codes.shape) < 0.11, generator.integers(21, size=codes.shape), codes
    )
    weights = 1 / ((codes[:, None] == codes).sum(axis=2) >= 0.8 * sites).sum(axis=1)
    np.testing.assert_allclose(identity_weights(codes.astype(np.uint8), 0.8), weights)
    dense = np.cov(np.eye(21)[codes[:, :6]].reshape(300, -1).T, aweights=weights, bias=True)
    pairs = dense.reshape(6, 21, 6, 21).swapaxes(1, 2)[np.triu_indices(6, 1)]
    np.testing.assert_allclose(correlations(codes[:, :6], 21, weights), pairs.ravel(), atol=1e-7)


def write_family(path, count=600, sites=12):
    """Sites 2 and 10, and 3 and 9, pair up. Site 1 is always G."""
    generator = np.random.default_rng(0)
    codes = generator.integers(4, size=(count, sites))
    codes[:, [9, 8]] = np.where(
        generator.random((count, 2)) < 0.9, 3 - codes[:, [1, 2]], codes[:, [9, 8]]
    )
    codes[:, 0] = 2
    path.write_text(
        "".join(f">s{i}\n{''.join(x)}\n" for i, x in enumerate(np.array(list("ACGU"))[codes]))
    )


def test_from_an_alignment_to_every_answer(cli, tmp_path, native):
    write_family(tmp_path / "rna.fasta")
    assert "effective number" in cli("fit", "rna.fasta", "--out", "run").out
    assert "AllRows" in Path("run/config.yaml").read_text()
    for command in (["contacts", "run"], ["mutations", "run", "rna.fasta"]):
        cli(*command, "--out", f"{command[0]}.csv")
        cli(*command, "--out", f"{command[0]}.png")
    found = pd.read_csv("contacts.csv")
    assert list(found) == ["i", "j", "score"] and sorted(found.to_numpy()[:2, :2].tolist()) == [
        [2, 10],
        [3, 9],
    ]
    changes = pd.read_csv("mutations.csv", index_col="mutant").delta_log_p
    assert len(changes) == 36 and -15 < changes["G1A"] < -4

    cli("sample", "run", "-n", 300, "--steps", 60, "--temperature", 0.5, "--out", "new.fasta")
    drawn = table_of(mfng.Alignment("new.fasta")).take(slice(None))
    assert drawn.shape == (300, 12) and (drawn[:, 1] + drawn[:, 9] == 5).mean() > 0.97
    Path("odd.fasta").write_text(">=usual\nGACAAAAAGUAA\n>unseen\n-ACAAAAAGUAA\n")
    cli("export", "run", "potts.dat")
    quick = ["--method", "ais", "--steps", 50, "--max-steps", 50]
    cli("evaluate", "potts.dat", "--data", "odd.fasta", "--per-row", "scores.csv", *quick)
    scores = pd.read_csv("scores.csv")
    assert scores.name.tolist() == ["'=usual", "unseen"]
    assert -15 < scores.log_likelihood.diff()[1] < -4
    cli("report", "run", "--out", "report.html")
    assert all(
        x in Path("report.html").read_text()
        for x in ("Predicted contacts", "principal", "sample_1")
    )


def test_dots_outside_columns_of_insertions_are_gaps(tmp_path):
    assert read(tmp_path, ">a\nMK.LAE\n>b\nMKVL.E\n")[0] == {"a": "MK-LAE", "b": "MKVL-E"}
    assert read(tmp_path, ">a\nMK.LE\n>b\nMKvLE\n\0", "x.a3m")[0] == {"a": "MKLE", "b": "MKLE"}


def test_an_alignment_is_not_taken_for_a_table(cli, tmp_path):
    for name in ("rna.txt", "rna.fasta"):
        write_family(tmp_path / name, 5)
    assert "suffix .fasta" in cli("fit", "rna.txt", status=2).err
    with pytest.raises(mfng.UserError, match="is none"):
        mfng.impute(mfng.BoltzmannMachine(12, units=mfng.Categorical(5)), tmp_path / "rna.fasta")


@pytest.mark.parametrize(
    ("looks", "cause"),
    [
        ([(0.9, -80), (0.96, -90)], "has reached 0.95"),
        ([(0.92, -80), (0.915, -79), (0.905, -78)], "correlations is falling"),
        ([(0.8, -80), (0.85, -81), (0.9, -82)], "likelihood is falling"),
        ([(0.9, -80), (0.9, -80), (0.9, -79), (0.9, -79), (0.9, -79)], "neither"),
    ],
)
def test_reasons_to_stop(looks, cause):
    stopping = mfng.FamilyStopping()
    *earlier, last = (stopping._reason(*look, sites=50) for look in looks)
    assert not any(earlier) and cause in last


def test_hidden_units_make_an_rbm(tmp_path, native):
    write_family(tmp_path / "rna.fasta", 100)
    model = mfng.fit(tmp_path / "rna.fasta", hidden=4, time_budget=1)
    assert model.params["W1"].get_value().shape == (60, 4)
    assert np.isfinite(mfng.mutations(model, tmp_path / "rna.fasta").delta_log_p).all()


def test_the_text_format_holds_the_uncentered_model(tmp_path):
    (tmp_path / "blank.dat").write_text("h 0 U 0\nh 1 A 0\nh 2 - 0\n")
    oracle = Oracle(model := randomize(mfng.load(tmp_path / "blank.dat")))
    mfng.export(model, tmp_path / "potts.dat")
    lines = [line.split() for line in (tmp_path / "potts.dat").read_text().splitlines()]
    values = {tuple(line[:-1]): float(line[-1]) for line in lines}
    assert len(values) == 3 * 25 + 15
    log_p = [
        sum(values["h", str(i), x[i]] for i in range(3))
        + sum(
            values["J", str(i), str(j), x[i], x[j]] for i, j in itertools.combinations(range(3), 2)
        )
        for x in np.array(list("-ACGU"))[decode(model, oracle.states).astype(int)]
    ]
    np.testing.assert_allclose(np.exp(log_p - logsumexp(log_p)), oracle.probabilities(), rtol=1e-4)
    mirrored = [[x[0], x[2], x[1], x[4], x[3], x[5]] for x in lines[:30]]
    (tmp_path / "other.dat").write_text("\r\n".join(map("\t".join, [*lines[20:], *mirrored])))
    np.testing.assert_allclose(
        Oracle(mfng.load(tmp_path / "other.dat")).probabilities(), oracle.probabilities(), rtol=1e-4
    )

    blocks = np.array(
        [
            [values["J", str(i), str(j), a, b] for a in "ACGU" for b in "ACGU"]
            for i, j in [(0, 1), (0, 2), (1, 2)]
        ]
    )
    center = np.eye(4) - 1 / 4
    a, b, c = np.linalg.norm(center @ blocks.reshape(3, 4, 4) @ center, axis=(1, 2))
    first = mfng.contacts(model).set_index(["i", "j"]).score[1, 2]
    assert first == pytest.approx(a - (a + b) * (a + c) / (2 * (a + b + c)), abs=1e-5)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "a,b\n1,2\n",
        "J 0 1 A C 1\n",
        "h 1 A 0\n",
        "h 0 X 0\n",
        "h 0 A nan\n",
        "J 0 3 A C 1\nh 0 A 0\n",
    ],
)
def test_other_dat_files_are_refused(tmp_path, content):
    (tmp_path / "x.dat").write_text(content)
    with pytest.raises(mfng.UserError, match=r"x\.dat"):
        mfng.load(tmp_path / "x.dat")


def test_all_rows_is_one_batch_of_all_rows(rows):
    def step(data, **settings):
        model = mfng.BoltzmannMachine(6, dtype="float64")
        mfng.Trainer(
            data, model, direction=mfng.SML(), centering="fixed", updates=3, **settings
        ).train()
        return model.params["J"].get_value()

    counts = np.arange(100) % 3
    weighted, repeated = (
        mfng.datasets.Array(rows, weights=counts),
        mfng.datasets.Array(rows.repeat(counts, axis=0)),
    )
    np.testing.assert_allclose(
        step(weighted, positive_phase=mfng.AllRows(), batch_size=2), step(repeated), atol=1e-12
    )
    with pytest.raises(mfng.UserError, match="no hidden units"):
        mfng.Trainer(weighted, mfng.DBM([6, 2]), positive_phase=mfng.AllRows()).train()


def test_a_tables_rows_can_be_labelled_too(cli):
    Path("rows.csv").write_text("who,a,b\nann,0,1\nbob,1,1\n")
    mfng.export(mfng.BoltzmannMachine(2), "model.npz")
    cli(
        "evaluate",
        "model.npz",
        "--data",
        "rows.csv",
        "--drop",
        "who",
        "--per-row",
        "s.csv",
        "--labels",
    )
    assert pd.read_csv("s.csv").round(3).to_numpy().tolist() == [["ann", -1.386], ["bob", -1.386]]
