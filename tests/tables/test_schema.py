"""Reading new files as the training file was read."""

from datetime import datetime

import msgspec
import polars as pl
import pytest

from riata.support.errors import InputError
from riata.tables import Column, match_levels, read_table

NUMBER, LEVEL, DATE = Column("x", "number"), Column("g", "category"), Column("d", "date")


def test_columns_match_by_name_and_only_those_are_parsed(read):
    table = read("junk; G ;X\n1;2,0;1,5\noops;3;\n", schema=[NUMBER, LEVEL], keep=["g", "junk"])
    assert table.frame.to_dict(as_series=False) == {"x": [1.5, None], "g": ["2", "3"]}
    assert table.kept.rows() == [("2,0", "1"), ("3", "oops")]


def test_kept_cells_are_as_written(read):
    assert read("x,id\n1.50,007\n", schema=[NUMBER], keep=["id", "x"]).kept.row(0) == (
        "007",
        "1.50",
    )


def test_levels_agree_between_files_and_frames(read):
    from_file = read("g,x\n1.0,0\n2.50,0\n03,0\n", schema=[LEVEL]).frame["g"]
    from_frame = read_table(pl.DataFrame({"g": [1.0, 2.5, 3.0]}), schema=[LEVEL]).frame["g"]
    assert from_frame.to_list() == ["1", "2.5", "3"]
    assert match_levels(from_file, from_frame.to_list()).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x,id\n1,a\n,b\nNA,c\n,d\n", [1, None, None, None]),
        ("x,z\n1,2\n,\n\n3,4\n,\n", [1, None, 3]),
        ("x,z\nNA,NA\n", [None]),
        ('x\n1\n\n2\n""\n\n', [1, None, 2, None]),
        ("x\n1,5\n", [1.5]),
    ],
)
def test_every_data_row_is_kept(read, text, values):
    assert read(text, schema=[NUMBER]).frame["x"].to_list() == values


def test_no_columns_still_has_rows(read):
    assert read("x\n1\n2\n", schema=[]).n_rows == 2


def test_saved_conventions_settle_one_row(read):
    trained = read("x;d\n1.234,5;25/01/2024\n").columns
    trained = msgspec.json.decode(msgspec.json.encode(trained), type=list[Column])
    day = datetime(2024, 2, 1)
    assert read("x;d\n1.234;01/02/2024\n", schema=trained).frame.row(0) == (1234, day)
    assert read("x;d\n1,234;1 Feb 2024\n", schema=trained).frame.row(0) == (1.234, day)
    assert read("x,d\n1.234,2024-02-01\n", schema=trained).frame.row(0) == (1.234, day)


@pytest.mark.parametrize("cell", ["45323", "20240201"])
def test_dates_written_as_numbers(read, cell):
    assert read(f"d,x\n{cell},1\n", schema=[DATE]).frame["d"][0] == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("x,z\n12%,1\n", NUMBER, "no % sign"),
        ("x,z\n12 lb,1\n", Column("x", "number", units="kg"), "in kg"),
        ("x;z\n31.770;1\n", NUMBER, "--decimal"),
        ("x,z\nbig,1\n", NUMBER, "'big' on line 2"),
        ("d,z\n01/02/2024,1\n", DATE, "--date-order"),
        ("xx,z\n1,1\n", NUMBER, "no column 'x'"),
    ],
)
def test_what_cannot_be_read_alike_is_refused(read, text, column, message):
    with pytest.raises(InputError, match=message):
        read(text, schema=[column])
