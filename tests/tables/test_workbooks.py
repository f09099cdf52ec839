"""Workbooks, and the files of statistical packages."""

import sys
import zipfile
from datetime import date, datetime, time, timedelta

import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from riata.support.errors import InputError
from riata.tables import Column, ReadOptions, read_table


def xlsx(path, cells, form):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["v", "k"])
        sheet.write_column(3, 1, cells, book.add_format({"num_format": form}))
        sheet.write_column(3, 2, range(len(cells)))
    return path


def ods(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="One">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def row(*cells, repeats=1):
    start = f'<table:table-row table:number-rows-repeated="{repeats}">'
    return start + "".join(cells) + "</table:table-row>"


def cell(value, kind="float", repeats=1):
    name = {"string": "string-value", "time": "time-value"}.get(kind, "value")
    filled = "" if value is None else f'office:value-type="{kind}" office:{name}="{value}"'
    return f'<table:table-cell table:number-columns-repeated="{repeats}" {filled}/>'


HEADER = row(cell("v", "string"), cell("k", "string"))


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    ("form", "values"),
    [("0%", [7, 12.34]), ("0.0%;[Red]-0.0%", [7, 12.34]), ('0.00"%"', [0.07, 0.1234])],
)
def test_a_percentage_means_what_it_shows(tmp_path, form, values, decimal):
    path = xlsx(tmp_path / "t.xlsx", [0.07, 0.1234], form)
    assert read_table(path, ReadOptions(decimal=decimal)).frame["v"].to_list() == values
    assert read_table(path, schema=[Column("v", "number")]).frame["v"].to_list() == [0.07, 0.1234]


@pytest.mark.parametrize(
    ("cells", "form", "values"),
    [
        ([timedelta(hours=7, seconds=1.5), timedelta(hours=36)], "[h]:mm:ss", [25_201.5, 129_600]),
        ([time(7, 30), time(0)], "hh:mm", [27_000, 0]),
        (
            [date(1900, 6, 1), date(1950, 1, 1)],
            "yyyy-mm-dd",
            [datetime(1900, 6, 1), datetime(1950, 1, 1)],
        ),
    ],
)
def test_times_and_durations(tmp_path, cells, form, values):
    assert read_table(xlsx(tmp_path / "t.xlsx", cells, form)).frame["v"].to_list() == values


def test_an_error_that_the_library_does_not_know(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["v", 1.5, 0, 2.5])
        sheet.write_formula(2, 0, "=B1:B9", value="#REF!")
        sheet.write_column(0, 1, ["k", 1, 2, 3])
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b"#REF!", b"#SPILL!"))
    assert read_table(tmp_path / "b.xlsx").frame["v"].to_list() == [1.5, None, 2.5]


def test_ods(tmp_path):
    rows = [HEADER, row(cell(0.07, "percentage"), cell("PT07H12M00S", "time"), repeats=2)]
    padding = row(cell(None, repeats=16_384), repeats=1_048_000)  # As LibreOffice ends a sheet.
    assert read_table(ods(tmp_path / "t.ods", [*rows, padding])).frame.rows() == [(7, 25_920)] * 2


@pytest.mark.parametrize(
    "rows",
    [
        [row(cell(1, repeats=1000), repeats=52_000)],
        [row(cell(1, repeats=1000), repeats=40_000)],
        [row(cell(None), repeats=60_000), row(cell(None, repeats=1000), cell(1))],
        [row(cell("long " * 20_000, "string", repeats=100), repeats=100)],
    ],
    ids=["filled", "filled below the limit", "far corner", "long text"],
)
def test_a_small_ods_that_implies_too_much(tmp_path, rows):
    with pytest.raises(InputError, match="limit is"):
        read_table(ods(tmp_path / "t.ods", [HEADER, *rows]))


def test_a_folder_omits_no_workbook_unseen(tmp_path, write):
    folder = write("v,k\n1,0\n", "d/1.csv").parent
    (
        xlsx(folder / "2.xlsm", [2], "0"),
        xlsx(folder / "3.xls", [3], "0"),
        xlsx(folder / "4.xlsb", [4], "0"),
    )
    ods(folder / "5.ods", [HEADER, row(cell(5), cell(0))])
    write("{}", "d/6.json")
    table = read_table(folder)
    assert table.frame["v"].to_list() == [1, 2, 3, 4, 5]
    assert "'6.json'" in table.notes[0]


SURVEY = pd.DataFrame(
    {
        "sex": [1.0, 2, None, 1],
        "age": [30.0, 99, 41, 52],
        "mood": [1.0, 3, 5, 2],
        "zip": ["02139"] * 4,
    }
)
LABELS = {"sex": {1: "male", 2: "female"}, "age": {99: "refused"}, "mood": {1: "low", 5: "high"}}


@pytest.mark.parametrize("form", ["dta", "sav"])
def test_value_labels(tmp_path, form):
    write, path = getattr(pyreadstat, f"write_{form}"), str(tmp_path / f"t.{form}")
    write(SURVEY, path, variable_value_labels=LABELS)
    table = read_table(path)
    assert table.frame.to_dict(as_series=False) == {
        "sex": ["male", "female", None, "male"],
        "age": [30, None, 41, 52],
        "mood": [1, 3, 5, 2],
        "zip": ["02139"] * 4,
    }
    assert table.notes[0] == "Read as gaps in 'age': 99 (refused)."
    write(SURVEY[:1], path, variable_value_labels=LABELS)
    assert read_table(path, schema=table.columns).frame.rows() == [("male", 30, 1, "02139")]


def test_sas_and_what_cannot_be_read(tmp_path, write, monkeypatch):
    pyreadstat.write_xport(SURVEY.assign(day=date(2024, 2, 1)), str(path := tmp_path / "t.xpt"))
    assert read_table(path).frame.row(0) == (1, 30, 1, "02139", datetime(2024, 2, 1))
    with pytest.raises(InputError, match="not a readable Stata, SPSS or SAS"):
        read_table(write(b"\0" * 99, "t.sas7bdat"))
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"riata\[stat\]"):
        read_table(path)
