"""Tables as people save them must read like clean ones, or be refused with the reason."""

import gzip

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import mfng
from mfng.coding.rows import Rows
from mfng.fitting.kinds import plan_columns
from mfng.model import history
from mfng.tables.table import table_of
from mfng.tables.text import layout
from mfng.training.batches import Batches

BITS = np.random.default_rng(0).integers(2, size=(12, 4))
NAMES = ["walk", "eat", "dress", "shop alone"]
FRAME = pd.DataFrame(BITS, columns=NAMES)
CLEAN = FRAME.to_csv(index=False)
BARE = FRAME.to_csv(index=False, header=False)
HEADER, *BODY = CLEAN.splitlines()

NAMED = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "spaces": FRAME.to_csv(index=False, sep=" ").replace(" 1", "   1"),
    "padded": CLEAN.replace(",", " , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "index": FRAME.to_csv(),
    "named_index": FRAME.rename_axis("row").to_csv(),
    "r_names": "\n".join([HEADER, *(f"p{i},{row}" for i, row in enumerate(BODY))]),
    "title": "Survey of 1994, wave 2\n\n" + CLEAN,
    "excel_title": "Survey,,,\n,,,\n" + CLEAN + ",,,\n",
    "sep_line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "old_mac": ("title\n\n" + CLEAN).replace("\n", "\r"),
    "wide_comment": "# by A, B, C, 2020\n" + CLEAN,
    "comments": "# made by hand\n# " + CLEAN,
    "empty_rows": "\n" + "\n\n".join([HEADER, *BODY[:3], ",,,", *BODY[3:]]),
    "trailing": CLEAN.replace("\n", ",\n"),
    "trailing_body": "\n".join([HEADER, *(row + "," for row in BODY)]),
    "floats": FRAME.astype(float).to_csv(index=False),
    "decimal_commas": FRAME.astype(float).to_csv(index=False, sep=";", decimal=","),
    "spins": (2 * FRAME - 1).to_csv(index=False),
    "booleans": FRAME.astype(bool).to_csv(index=False),
    "yes_no": CLEAN.replace("1", "YES").replace("0", "no").replace("YES,no", "Yes,No"),
}
NAMELESS = {
    "bare": BARE,
    "title": "My survey\n" + BARE,
    "index": FRAME.to_csv(header=False),
    "numbered": pd.DataFrame(BITS).to_csv(index=False),
    "trailing": BARE.replace("\n", ",\n"),
    "savetxt": "\n".join(" ".join(f"{x:.18e}" for x in row) for row in BITS),
    "yes_no": BARE.replace("1", "yes").replace("0", "no"),
}


@pytest.fixture
def read(tmp_path):
    def dataset(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return table_of(mfng.datasets.File(tmp_path / name, **options))

    return dataset


def codes(table, model=None):
    return Rows(table, model or mfng.DBM([4, 2]), learn=True).codes(slice(None))


@pytest.mark.parametrize("form", NAMED)
def test_forms_with_a_header(read, form):
    table = read(NAMED[form])
    np.testing.assert_array_equal(codes(table), BITS)
    assert [table.names[column] for column in table.columns] == NAMES


@pytest.mark.parametrize("form", NAMELESS)
def test_forms_without_names(read, form):
    np.testing.assert_array_equal(codes(read(NAMELESS[form], "t.data")), BITS)


def test_binary_formats_and_options(read, tmp_path):
    np.savez(tmp_path / "a.npz", bits=BITS, labels=np.arange(12))
    np.savez(tmp_path / "two.npz", other=1 - BITS, bits=BITS)
    scipy.sparse.save_npz(tmp_path / "s.npz", scipy.sparse.coo_matrix(BITS))
    scipy.io.savemat(tmp_path / "m.mat", {"raster": scipy.sparse.csc_matrix(BITS.T), "rate": 20})
    tables = [
        table_of(mfng.datasets.File(tmp_path / name, **options))
        for name, options in [
            ("a.npz", {}),
            ("two.npz", {"key": "bits"}),
            ("s.npz", {}),
            ("m.mat", {"transpose": True}),
        ]
    ]
    tables += [
        read(gzip.compress(CLEAN.encode()), "t.csv.gz"),
        read(FRAME.T.to_csv(), transpose=True),
        read(FRAME.assign(age=3.5).to_csv(index=False), drop=["AGE"]),
        read(FRAME.iloc[:, ::-1].to_csv(index=False), columns=["walk", 3, "2", "shop alone"]),
        table_of(mfng.datasets.Array(FRAME.replace({0: "no", 1: "yes"}))),
    ]
    for table in tables:
        np.testing.assert_array_equal(codes(table), BITS)
    with pytest.raises(mfng.UserError, match=r"holds other, bits.*--key"):
        len(mfng.datasets.File(tmp_path / "two.npz"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "a header and no rows"),
        (CLEAN + "1,0\n", "line 14: this row has 2 cells where others have 4"),
        ("1,0,1\n" + BARE, "line 1: this row has 3 cells"),
        (CLEAN + "1,0,1,1,1\n", "line 14: this row has 5 cells"),
        (HEADER + ",extra\n" + BARE, "line 1: this row has 5 cells"),
        (CLEAN + "1,0,0.4,1\n", r"row 13 \(line 14\), column 'dress': '0.4' is neither 0 nor 1"),
        (CLEAN + "1,0,maybe,1\n", "column 'dress': 'maybe' is neither"),
        (CLEAN.replace("eat", "walk"), "several columns named 'walk'"),
        (FRAME.to_csv() + "Total,5,6,7,8\n", "'Total', looks like a summary"),
        (CLEAN + '1,0,"1,1\n0,0,0,0\n1,1",1,1\n', "swallows whole rows"),
        ("a;b\n1,234;2,500\n", "decimals or thousands"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(mfng.UserError, match=message):
        codes(read(text))


def test_a_word_after_the_first_block_and_missing_marks(read, monkeypatch):
    monkeypatch.setattr(layout, "_BLOCK_CELLS", 1)
    table = read("a,b\n" + "1,0.25\n2,NA\n" * 100 + "3+,?\n,70000.5\n")
    assert table.words == {0: [1, 2, "3+"]}
    np.testing.assert_equal(
        table.take([0, 1, 200, 201]), [[0, 0.25], [1, np.nan], [2, np.nan], [np.nan, 70000.5]]
    )


def test_kinds_are_guessed_and_identifiers_left_out_openly(read, caplog):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "height": generator.normal(170, 10, 40),
            "name": [f"p{i}" for i in range(40)],
            "genotype": generator.choice(["AA", "Aa", "aa"], 40),
            "sex": generator.choice(["F", "M"], 40),
            "dose": generator.integers(3, size=40),
            "site_id": generator.integers(9, size=40),
            "never": 0,
        }
    )
    plan = plan_columns(read(frame.to_csv(index=False)))
    assert plan.describe() == (
        "2 binary ('sex', 'never'), 2 categorical ('genotype', 'dose'), 1 real ('height')"
    )
    assert all(word in caplog.text for word in ("'name'", "'site_id'", "letter case"))
    text = frame.astype(str).assign(dose=["n.d.", *frame.dose[1:]]).to_csv(index=False)
    with pytest.raises(mfng.UserError, match=r"row 1 \(line 2\), column 'dose': 'n.d.'"):
        plan_columns(read(text))
    assert plan_columns(read(text), categorical=["dose"]).levels[2:4] == [3, 4]


def test_columns_are_matched_by_name_and_categories_by_spelling(read):
    frame = pd.DataFrame(
        {"colour": ["red", "green", "blue", "RED", "Green", "blue"], "size": ["S", "M", "L"] * 2}
    )
    model = mfng.DBM([2, 2], visible=mfng.Categorical(3))
    mfng.Trainer(mfng.datasets.Array(frame), model, updates=1).train()
    table = read("SIZE,note,Colour\nl,a,Green\nS,b,\n")
    np.testing.assert_equal(codes(table, model), [[1, 0], [np.nan, 2]])
    with pytest.raises(mfng.UserError, match="'pink' is none of the categories blue, green, red"):
        codes(read("size,colour\nS,pink\n"), model)
    with pytest.raises(mfng.UserError, match="lacks the model's column 'colour'"):
        codes(read("size,color\nS,red\n"), model)


def test_weights_act_like_repeated_rows(read):
    counts = np.arange(12) % 4
    table = read(FRAME.assign(n=counts).to_csv(index=False), weights="n")
    model, repeated = mfng.DBM([4, 2], weight_scale=1), np.repeat(BITS, counts, axis=0)
    weighted = mfng.datasets.Array(BITS, weights=counts)
    assert mfng.evaluate(model, weighted).log_likelihood == pytest.approx(
        mfng.evaluate(model, repeated).log_likelihood
    )
    rows = Rows(table, model)
    np.testing.assert_allclose(rows.moments["v"][0], repeated.mean(axis=0))
    drawn = Batches(rows, 10 * counts.sum(), seed=0).indices(0)
    np.testing.assert_array_equal(np.bincount(drawn), 10 * counts)
    with pytest.raises(mfng.UserError, match="column 'n': a weight must be"):
        read(FRAME.assign(n=counts - 1).to_csv(index=False), weights="n")


@pytest.mark.parametrize("data", [FRAME.replace({0: "off", 1: "on"}), scipy.sparse.csr_array(BITS)])
def test_a_run_keeps_a_copy_of_frames_and_sparse_matrices(tmp_path, data):
    mfng.Trainer(mfng.datasets.Array(data), mfng.DBM([4, 2]), updates=1).train(tmp_path)
    again = mfng.load_config(tmp_path / "config.yaml")
    np.testing.assert_array_equal(codes(table_of(again.dataset)), BITS)


def test_awkward_headers_separators_and_values(read):
    years = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (20, 3)), columns=[2001, 2002, 2003])
    assert read(years.to_csv(index=False)).names == ["2001", "2002", "2003"]
    assert read("s1,s2\n" + "1|1,1|0\n0|0,0|1\n" * 5).words[0] == ["1|1", "0|0"]
    assert read("ion,n\nNa,1\nK,2\nNA,3\n").words[0] == ["Na", "K"]
    assert read("a;b\n1.234;0,5\n987;1,25\n").take([0]).tolist() == [[1234, 0.5]]
    masked = table_of(mfng.datasets.Array(np.ma.masked_equal([[0, 1], [9, 0]], 9)))
    np.testing.assert_equal(masked.take([1]), [[np.nan, 0]])
    times = table_of(mfng.datasets.Array(1.7e9 + np.array([[0.0], [200]]), standardize=True))
    assert codes(times, mfng.DBM([1, 1], visible=mfng.Gaussian())).tolist() == [[-1], [1]]


def test_a_chosen_order_or_a_blank_name_does_not_swap_columns(read):
    def trained(table):
        model = mfng.DBM([3, 1])
        history(model).coding = [vars(column) for column in Rows(table, model, learn=True).columns]
        return model

    model = trained(read("1,0,0\n0,1,0\n", columns=[3, 2, 1]))
    assert codes(read("1,0,0\n", columns=[2, 1, 3]), model).tolist() == [[0, 0, 1]]
    model = trained(read("a,b,\n1,0,0\n0,1,1\n"))
    assert codes(read("b,a,\n1,0,1\n"), model).tolist() == [[0, 1, 1]]
