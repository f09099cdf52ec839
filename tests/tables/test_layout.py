"""Finding the table in a file."""

import json

import pytest
from reference import reference_file

from riata.support.errors import InputError
from riata.tables import read_table

CLEAN = "x,kind,y\n1.5,a,10\n2.5,b,20\n3.5,a,40\n"
ROWS = [(1.5, "a", 10), (2.5, "b", 20), (3.5, "a", 40)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   \t"),
        CLEAN.replace(",a,", ', "a",'),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("0\n", "0,\n"),
        CLEAN.replace("20\n", "20\n\n,,\n  \n# a remark\nx,kind,y\n"),
        CLEAN.replace("y\n", "y\n(mm),,kg/m2\n"),
        CLEAN.replace("y\n", "y\n-,,-\n"),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "# " + CLEAN.replace(",", " "),
        "# Exported: 2024-01-01, 10:00, me\n" + CLEAN,
        "Results for 2024,,\n,,\n" + CLEAN,
        "Operator,Kim\nLength,25,mm\n\n" + CLEAN,
        "Inputs,,Outputs\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN + "Total,,70\n",
        CLEAN + "Mean,,23.3\n,,\n",
        CLEAN + "\nSource: a survey, 2024\n* estimated\n",
        CLEAN + "End of report\n\x1a",
        "|x|kind|y|\n|---|---|---|\n|1.5|a|10|\n|2.5|b|20|\n|3.5|a|40|\n",
    ],
)
def test_untidy_files_read_as_the_clean_one(read, text):
    for schema in (None, read(CLEAN).columns):
        if schema and "20\n\n,," in text:
            continue
        table = read(text, schema=schema)
        assert (table.frame.columns, table.frame.rows()) == (["x", "kind", "y"], ROWS)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1.5,2\n3,4\n5,9\n", ["column1", "column2"], 3),
        ("a,1.5\nb,2\n", ["column1", "column2"], 2),
        ("country,2015\nPeru,1.5\nChad,2\n", ["country", "2015"], 2),
        ("y,900,902,904\n1,2,3,5\n4,1,2,2\n", ["y", "900", "902", "904"], 2),
        (",0,1\n0,2.5,3\n1,4,1\n", ["", "0", "1"], 2),
        ('"x" "y"\n"1" 2 3\n"2" 4 1\n', ["", "x", "y"], 2),
        ("a,a,,a_2\n1,2,3,4\n", ["a", "a_3", "column3", "a_2"], 1),
        ("*,^a$\n1,u\n2,v\n", ["*", "^a$"], 2),
        ("# of rooms,y\n1,2\n", ["# of rooms", "y"], 1),
        ("#id,y\n1,2\n", ["#id", "y"], 1),
        ("y\tkind\n4,15\tred\n7,05\tblue\n9,35\tred\n", ["y", "kind"], 3),
        ("x,y\n1,2\n\nx,y\n3,4\n", ["x", "y"], 2),
        ("g,y\na,1\nSubtotal,1\nb,2\nSubtotal,2\nTotal,3\n", ["g", "y"], 2),
        ("Time (s) Load (N)\n0.0 1.5\n0.1 2.5\n", ["Time (s)", "Load (N)"], 2),
        ("wind speed  gust\n0.0  1.5\n0.1  2.5\n", ["wind speed", "gust"], 2),
        ("a, mm;b, mm\n1,5;2,5\n3,5;4,5\n", ["a, mm", "b, mm"], 2),
        ("dose in mg\n1,5\n2,5\n", ["dose in mg"], 2),
        ("city\nNew York\nLos Angeles\nRome\n", ["city"], 3),
        ("a,b\nu,v\nw,x\n", ["a", "b"], 2),
        ("a,b\n,\nNA,NA\n1,2\n", ["a", "b"], 2),
        ("grade,y\nGood,1\nGood,2\nAverage,3\n", ["grade", "y"], 3),
        ("name,y\nann,1\nbob,2\ncy,\n", ["name", "y"], 3),
        ("name,y\n" + "".join(f"n{i}x,{i}\n" for i in range(9)) + "Max,3\n", ["name", "y"], 10),
        ('size,y\n5" pipe,1\n6" pipe,2\n', ["size", "y"], 2),
        ('y,note\n1,a\n2,"two\n\nlines"\n', ["y", "note"], 2),
        ("a,b,c\n1,2\n3,4,5\n6\n7,8,9\n", ["a", "b", "c"], 4),
    ],
)
def test_header_and_rows(read, text, names, rows):
    table = read(text)
    assert (table.frame.columns, table.n_rows) == (names, rows)


def test_the_header_can_be_given_or_hinted(read):
    text = "Details,Values\nname,y\nann,1\nbob,2\n"
    assert read(text, header_row=2).frame.columns == ["name", "y"]
    assert read(text, expect=["Y"]).frame.columns == ["name", "y"]
    assert read("1,2\n3,4\n", header_row=1).frame.columns == ["1", "2"]
    assert read("a,b\nc,d\n", header_row=0).n_rows == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no data rows"),
        ("x,y\n1,5,7\n2,5,9\n3,5,8\n", "3 cells, but the header has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* 3 cells"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* 2 cells"),
        ("a,b,c\n1,2,3\n6,7,8\n4,5", "Line 4 .* 2 cells"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n", "Line 3 .* 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Line 3 .* never closed"),
        ('t\n\nn,y\n"a\nb",1\n\nc,2\nd,oops\ne,3\n', "line 8"),
        ('{"a": 1}\n', "JSON"),
    ],
)
def test_damage_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("city", ["Zürich", "São Paulo", "Málaga"])
def test_encodings(read, encoding, city):
    text = "city,cost\n" + f"{city},£1.50\nLeeds,£2.25\n" * 5
    assert read(text.encode(encoding)).frame.row(0) == (city, 1.5)


def test_a_wrong_encoding_names_the_line(read):
    with pytest.raises(InputError, match=r"Line 3 .*--encoding"):
        read("a,b\nx,1\né,2\n".encode("cp1252"), encoding="utf-8")


def test_find_allows_for_spelling_and_suggests(read):
    table = read("Sale Price,x,X\n1,2,3\n")
    assert [table.find(name).name for name in (" sale_price", "X")] == ["Sale Price", "X"]
    with pytest.raises(InputError, match="Did you mean 'Sale Price'"):
        table.find("sale prize")


def test_files_from_the_wild():
    for name, truth in json.loads(reference_file("wild/wild.json").read_bytes()).items():
        table = read_table(reference_file(f"wild/{name}"))
        target = table.frame[truth["target"]]
        assert [column.name for column in table.columns] == truth["column_names"]
        assert (table.n_rows, target.null_count()) == (truth["rows"], truth["target_missing"])
        assert target.mean() == pytest.approx(truth["target_mean"], rel=1e-12)


def test_none_is_a_level_in_ames():
    frame = read_table(reference_file("tables/ames.csv")).frame
    assert "None" in frame["Mas_Vnr_Type"]
    assert sum(frame.null_count().row(0)) == 0


def test_a_binary_file_is_refused(read):
    with pytest.raises(InputError, match="not CSV or other text"):
        read(b"\x89PNG\r\n" + bytes(range(256)) * 9)
