"""Formats, frames, and the limits on their size."""

import gzip
import io
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from sklearn.datasets import dump_svmlight_file

from riata.support.errors import InputError
from riata.tables import ReadOptions, describe, limits, read_table

DATA = {
    "x": [0.1, None, 1.234567890123e-17],
    "g": ["a", "b", None],
    "ok": [True, None, False],
    "d": [datetime(2024, 1, 2, 3, 4), datetime(2024, 5, 6), None],
    "n": [1, 2, 3],
}


def contents(source, **keywords):
    return read_table(source, **keywords).frame.to_dict(as_series=False)


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i + 1, 1, row)
    return path


def test_every_source_gives_the_same_table(tmp_path, write, monkeypatch):
    frame = pl.DataFrame(DATA)
    text = frame.write_csv().encode()
    frame.write_parquet(tmp_path / "t[1].parquet")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text))))
    rows = [["A title"], [], list(DATA), *frame.rows(), ["Total", None, None, None, 6]]
    sources = [
        *(frame, frame.lazy(), pd.DataFrame(DATA), pd.DataFrame(DATA).convert_dtypes()),
        *(pa.table(DATA), DATA, "-", write(text), write(gzip.compress(text), "t.csv.gz")),
        tmp_path / "t[1].parquet",
        workbook(tmp_path / "t.xlsx", {"Notes": [["Read me"], ["Twice"]], "Data": rows}),
    ]
    for source in sources:
        assert contents(source) == DATA


def test_frame_types():
    frame = pd.DataFrame(
        {
            "level": pd.Categorical([1, 2]),
            "zoned": pd.to_datetime(["2024-01-01 01:00"] * 2).tz_localize("Europe/Rome"),
            "span": pd.to_timedelta([1, 2], unit="min"),
            "mixed": [Decimal("1.5"), "2"],
            "day": [date(2024, 1, 2), None],
            7: np.array([np.nan, 0.5], dtype=np.float32),
        },
        index=pd.Index(["u", "v"], name="key"),
    )
    first = ("u", "1", datetime(2024, 1, 1, 1), 60, 1.5, datetime(2024, 1, 2), None)
    assert read_table(frame).frame.row(0) == first
    zoned = pl.Series([datetime(2024, 1, 1, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo")
    assert contents(pl.DataFrame({"t": zoned})) == {"t": [datetime(2024, 1, 1, 9)]}


def test_a_nested_column_must_be_ignored():
    frame = pl.DataFrame({"a": [[1]], "b": [2]})
    with pytest.raises(InputError, match="--ignore 'a'"):
        read_table(frame)
    assert contents(frame, ignore=["a"]) == {"b": [2]}


def test_pandas_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from riata.tables import read_table\n"
        "frame = pd.DataFrame({'g': ['a', None], 'n': pd.array([1, None]), 'x': [0.5, 1]})\n"
        "assert read_table(frame).frame.rows() == [('a', 1, 0.5), (None, None, 1)]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_sheets(tmp_path):
    sheets = {"One": [["a", "b"], [1, 2], [3, 4]], "Two": [["c", "d"], [5, 6], [7, 8], ["no", 9]]}
    path = workbook(tmp_path / "t.xlsx", sheets)
    assert "--sheet chooses 'Two'" in read_table(path).notes[0]
    for sheet in ("two", 2, "2"):
        with pytest.raises(InputError, match="'no' on row 5 of sheet 'Two'"):
            read_table(path, ReadOptions(sheet=sheet))
    with pytest.raises(InputError, match="'One', 'Two'"):
        read_table(path, ReadOptions(sheet="Three"))


def test_svmlight_stays_sparse(tmp_path, write):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 9, (20, 30)) * (rng.random((20, 30)) < 0.2) / 4, np.arange(20.0)
    X[3], X[0, -1] = 0, 1
    dump_svmlight_file(X, y, str(tmp_path / "t.svm"), zero_based=False, comment="made up")
    table = read_table(tmp_path / "t.svm")
    np.testing.assert_array_equal(table.sparse.toarray(), X)
    assert table.frame["y"].to_list() == list(y)
    assert describe(table)["columns"][30]["mean"] == pytest.approx(X[:, -1].mean())
    new = read_table(write("0 2:5 99:1\n0\n"), schema=[table.find("x7"), table.find("x2")])
    assert (new.n_rows, new.sparse.toarray().tolist()) == (2, [[0, 5], [0, 0]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:x", "Line 2"),
        ("1 2:inf", "Line 2"),
        ("1 2:1 2:3", "twice"),
        ("1 9999999999:1", "limit"),
    ],
)
def test_bad_svmlight(read, line, message):
    with pytest.raises(InputError, match=message):
        read(f"1 1:1 2:1 3:1\n{line}\n")


def test_directories_and_globs(tmp_path, write):
    write("a,b\n1,x\n", "d/year=2023/part2.csv")
    write("B;A\ny;2,5\n", "d/year=2023/part10.csv")
    write("a,b\n", "d/year=2024/empty.csv")
    pl.DataFrame({"a": [3], "b": ["z"]}).write_parquet(tmp_path / "d/year=2024/p.parquet")
    write("", "d/_SUCCESS"), write("About these files", "d/README.txt")
    table = read_table(tmp_path / "d")
    assert table.frame.rows() == [(1, "x", 2023), (2.5, "y", 2023), (3, "z", 2024)]
    assert table.row_name(1) == f"line 2 of {tmp_path / 'd/year=2023/part10.csv'}"
    assert read_table(tmp_path / "d/*/part*.csv").n_rows == 2
    write("a\n1\n", "d/year=2024/q.csv")
    with pytest.raises(InputError, match=r"q\.csv has no column 'b'"):
        read_table(tmp_path / "d")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "no file"),
        ("", "no "),
        ("file:///absent.csv", "not a local"),
        (3, "Expected"),
    ],
)
def test_what_is_no_source(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source)


@pytest.mark.parametrize(
    "options", [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "rot13"}, {"date_order": "x"}]
)
def test_bad_options_name_themselves(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        ReadOptions(**options)


def test_limits(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="limit is 1,000,000"):
        read("a," * 1_000_001 + "a\n")
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1), sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="XFD1048576"):
        read_table(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "ALWAYS_EXPANDED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="expands"):
        read(gzip.compress(b"1,2\n" * (1 << 20)))


def test_the_decimal_option_leaves_a_sheets_true_numbers_alone(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"One": [["a", "b"], [1.234, "1.234"], ["2,5", "2.000"]]})
    assert contents(path, options=ReadOptions(decimal=",")) == {
        "a": [1.234, 2.5],
        "b": [1234, 2000],
    }
