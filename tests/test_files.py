"""Files that people bring: each gives the clean table or a message that names the cause."""

import tracemalloc

import dialects
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from oracle import ROOT

import mfng
from mfng.coding.values import to_frame
from mfng.fitting.kinds import plan_columns
from mfng.tables.table import table_of

CASES = ROOT / "tests/data/cases"


def read(path, **options):
    return table_of(mfng.datasets.File(CASES / path, **options))


def frame_of(path, **options):
    table = read(path, **options)
    return to_frame(table).iloc[:, table.columns]


def test_random_tables_in_random_dialects(tmp_path):
    asked = []
    for seed in range(600):
        generator = np.random.default_rng(seed)
        clean, places = dialects.random_table(generator)
        content, separator, decimal, _ = dialects.write(clean, places, generator)
        (path := tmp_path / "t.csv").write_bytes(content)
        # Above nothing but words, no reader can be sure of a header.
        options = {} if clean.dtypes.eq(float).any() else {"header": True}
        try:
            found = frame_of(path, **options)
        except mfng.UserError as error:
            assert "--decimal" in str(error) or "--separator" in str(error), seed
            asked.append(seed)
            found = frame_of(path, separator=separator, decimal=decimal, **options)
        pd.testing.assert_frame_equal(
            found, clean, check_dtype=False, check_column_type=False, obj=str(seed)
        )
    assert 0 < len(asked) < 60


@pytest.mark.parametrize(
    ("name", "options", "column", "values"),
    [
        ("thousands_point.csv", {"decimal": ","}, "income", [720, 6157]),
        ("thousands_point.csv", {"decimal": "."}, "income", [720, 6.157]),
        ("thousands_point_ages.csv", {}, "income", [1100, 2237]),
        ("thousands_point_ages.csv", {}, "age", [20.5, 23.5]),
        ("multiselect.csv", {"decimal": "."}, "income", [720, 6157]),
        ("multiselect.csv", {"decimal": "."}, "opts", ["1,2", 3]),
        ("percent.csv", {}, "p", [3, 10]),
        (
            "long_codes.csv",
            {},
            "c",
            ["12345678901234568", "12345678901234568", "12345678901234569"],
        ),
        ("tickbox.csv", {"blank_is_no": ["fever"]}, "fever", ["x", ""]),
        ("one_column.csv", {"separator": ";"}, "Home city", ["New York", "San Jose"]),
        ("repeated_header.csv", {}, "size", ["big", "small", "small", "big"]),
        ("bitstrings.txt", {}, 1, [1, 0, 0, 1]),
        ("address.csv", {}, "addr", ["x", "1 High St,\nLeeds, UK", "y"]),
        ("savetxt_header.txt", {}, "a", [0, 1, 1]),
        ("cp1252.csv", {}, "city", ["Zürich", "Bern"]),
        ("utf16.txt", {}, "b", [1]),
    ],
)
def test_cases_read_right(name, options, column, values):
    assert frame_of(name, **options)[column].tolist()[: len(values)] == values


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("thousands_point.csv", r"'income', '6.157' may be 6.157 or 6157.*--decimal"),
        ("multiselect.csv", r"'income', '6,157' may be 6157 or 6.157.*--decimal"),
        ("one_column.csv", "'New York' may be one column or several.*--separator"),
    ],
)
def test_cases_with_two_readings_ask(name, message):
    with pytest.raises(mfng.UserError, match=message):
        read(name)


@pytest.mark.parametrize(
    ("name", "note", "columns"),
    [
        ("pandas_ratings.csv", "the first row is taken for", 4),
        ("id_subject_shuffled.csv", "'subject' has whole numbers that all differ", 3),
        ("repeated_header.csv", "repeats are skipped", 2),
        ("thousands_point_ages.csv", "", 2),
        ("percent.csv", "", 2),
    ],
)
def test_cases_keep_their_columns_and_say_what_was_chosen(name, note, columns, caplog):
    assert len(plan_columns(read(name)).kinds) == columns and note in caplog.text


def train(data, model, out=None):
    mfng.Trainer(data, model, updates=2).train(out)
    return model


def test_ticks(cli, caplog):
    train(mfng.datasets.File(CASES / "tickbox.csv"), mfng.DBM([2, 2]))
    assert (
        "'fever' has one value and blanks" in caplog.text and "--blank-is-no fever" in caplog.text
    )
    model = train(
        mfng.datasets.File(CASES / "tickbox.csv", blank_is_no=["fever"]), mfng.DBM([2, 2]), "run"
    )
    cli("impute", "run", CASES / "tickbox.csv", "--out", "filled.csv")
    assert pd.read_csv("filled.csv").equals(pd.read_csv(CASES / "tickbox.csv"))
    assert set(mfng.sample(model, 50, {"a": 1}, steps=2).fever) == {"", "x"}


def test_long_codes_and_styled_numbers_come_back_as_they_were_typed(cli, tmp_path):
    codes = pd.read_csv(CASES / "long_codes.csv")
    for data in (mfng.datasets.File(CASES / "long_codes.csv"), mfng.datasets.Array(codes)):
        model = train(data, mfng.DBM([2, 2], visible=mfng.Categorical([2, 3])))
        assert set(mfng.sample(model, 50, steps=2).c.astype(int)) == set(codes.c)
    train(
        mfng.datasets.File(CASES / "percent.csv"), mfng.DBM([2, 2], visible=mfng.Gaussian()), "run"
    )
    (tmp_path / "gap.csv").write_text("a,p\n0,3%\n1,\n")
    cli("impute", "run", "gap.csv", "--steps", 4, "--out", "filled.csv")
    assert pd.read_csv("filled.csv").p.str.endswith("%").all()


def test_scores_line_up_with_the_rows(cli):
    mfng.export(mfng.DBM([6, 2], weight_scale=1), "model.npz")
    cli("evaluate", "model.npz", "--data", CASES / "blank_row.csv", "--per-row", "scores.csv")
    expected = mfng.evaluate(mfng.load("model.npz"), pd.read_csv(CASES / "blank_row.csv")).per_row
    np.testing.assert_allclose(pd.read_csv("scores.csv").log_likelihood, expected, atol=1e-9)


def test_a_plain_decimal_comma_in_quotes_is_noted(tmp_path, caplog):
    (tmp_path / "t.csv").write_text('a,b\n"1,5",0\n2,1\n')
    assert frame_of(tmp_path / "t.csv").a.tolist() == [1.5, 2] and "'1,5' is read as" in caplog.text


def test_very_long_lines(tmp_path):
    data = np.random.default_rng(0).normal(size=(6, 5300))
    for separator in (",", ", "):
        np.savetxt(tmp_path / "t.csv", data, delimiter=separator)
        np.testing.assert_allclose(read(tmp_path / "t.csv").take(slice(None)), data, rtol=1e-14)


def test_ticket_codes_are_left_out(caplog):
    tickets = [f"PC {i}" if i % 4 == 0 else str(i * 31) for i in range(680)]
    frame = pd.DataFrame({"a": np.arange(680) % 2, "ticket": tickets})
    assert plan_columns(table_of(mfng.datasets.Array(frame))).kinds == ["binary"]
    assert "'ticket' has 680 different texts" in caplog.text


def test_workbooks_and_parquet(tmp_path):
    frame = pd.DataFrame({"size": [1.234, np.nan, 1e-7], "kind": ["a", "b", "a"], "n": [1, 2, 2]})
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        frame.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["B1"] = "A title"
        frame[:1].to_excel(book, sheet_name="notes")
    for found in (frame_of(tmp_path / "t.parquet"), frame_of(tmp_path / "t.xlsx", key="data")):
        pd.testing.assert_frame_equal(found, frame, check_dtype=False)
    with pytest.raises(mfng.UserError, match=r"sheets data, notes.*--key"):
        read(tmp_path / "t.xlsx")
    for name in ("t.xlsx", "t.parquet", "t.mat"):
        (tmp_path / name).write_bytes(b"half a file" * 20)
        with pytest.raises(mfng.UserError, match="not a whole"):
            read(tmp_path / name)


def test_matlabs_hdf5_files(tmp_path, rows):
    sparse = scipy.sparse.csc_array(rows)
    with h5py.File(path := tmp_path / "t.mat", "w", userblock_size=512) as file:
        file["dense"], file["name"] = rows.T, np.full((4, 2), 97, "u2")
        file["name"].attrs["MATLAB_class"] = np.bytes_("char")
        group = file.create_group("spikes")
        group.attrs["MATLAB_sparse"] = np.uint64(len(rows))
        group.update(
            data=sparse.data, ir=sparse.indices.astype("u8"), jc=sparse.indptr.astype("u8")
        )
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    for key in ("dense", "spikes"):
        np.testing.assert_array_equal(read(path, key=key).take(slice(None)), rows)
    with pytest.raises(mfng.UserError, match="holds dense, spikes"):
        read(path)


def test_a_recording_with_three_axes(cli, tmp_path):
    spikes = np.random.default_rng(0).integers(2, size=(7, 5, 40))
    scipy.io.savemat("t.mat", {"spikes": spikes})
    error = cli("fit", "t.mat", status=2).err
    assert "(7, 5, 40)" in error and "--axis 2 for 5" in error and "transpose" not in error
    cells = read(tmp_path / "t.mat", axis=[2]).take(slice(None))
    np.testing.assert_array_equal(cells, spikes.transpose(0, 2, 1).reshape(-1, 5))


def test_absurd_shapes_are_refused_before_memory_is_taken(cli, tmp_path):
    for name, shape in [("wide.npz", (6, 10**8)), ("tall.npz", (6 * 10**8, 2))]:
        scipy.sparse.save_npz(name, scipy.sparse.coo_array(([1], ([0], [0])), shape))
    np.savez("plain.npz", W1=np.ones((2, 2)), bias0=np.zeros(9000), bias1=np.zeros(9000))
    mfng.export(mfng.DBM([3, 2], visible=mfng.Gaussian()), "own.npz")
    own = dict(np.load("own.npz"))
    np.savez("own.npz", **own | {"mfng": own["mfng"].item().replace(b"[3, 2]", b"[9000, 9000]")})
    tracemalloc.start()
    try:
        for name in ("wide.npz", "tall.npz"):
            assert "the limit is" in cli("fit", name, status=2).err
        for name in ("plain.npz", "own.npz"):
            assert "(9000, 9000)" in cli("evaluate", name, status=2).err
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


ROWS = "".join(f"{i % 7},{i % 3}\n" for i in range(150))


@pytest.mark.parametrize(
    ("text", "names", "first"),
    [
        ("".join(f"Note {i} of the lab\n" for i in range(70)) + "a,b\n" + ROWS, "ab", [0, 0]),
        ("".join(f"# set: {i}; {i}\n" for i in range(70)) + "a,b\n" + ROWS, "ab", [0, 0]),
        ("a,b\n\nred,big\nblue,\nred,small\nred,big\n", "ab", ["red", "big"]),
        ("#,b\n" + "#f00,1\n#0f0,2\n" * 5, "#b", ["#f00", 1]),
        ("a b c\n# 1 2\nx 3 4\n# 5 6\n", "abc", ["#", 1, 2]),
    ],
    ids=["notes", "comments", "gap below the header", "colours", "hash as a value"],
)
def test_only_what_is_above_the_table_is_skipped(tmp_path, text, names, first):
    (tmp_path / "t.txt").write_text(text)
    frame = frame_of(tmp_path / "t.txt")
    assert list(frame) == list(names) and frame.iloc[0].tolist() == first
