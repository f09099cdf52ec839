"""One source has one convention, and a file to score is read as the training file was."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from riata.support.errors import InputError
from riata.tables import Column, ReadOptions, open_batches, read_table
from riata.tables.formats import files


def as_file(cells, name="v", separator=","):
    return f"{name}{separator}k\n" + "".join(f'"{cell}"{separator}a\n' for cell in cells)


@pytest.fixture
def values(read):
    return lambda cells, name="v", **keywords: (
        read(as_file(cells, name), **keywords).frame[name].to_list()
    )


@pytest.fixture
def scored(read):
    """The cells of a new file, read with the columns of a training file."""
    return lambda old, new: read(as_file(new), schema=read(as_file(old)).columns)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(files, "_TAIL_BYTES", 200)
    return lambda path, **keywords: pl.concat(t.frame for t in open_batches(path, **keywords))["v"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["322.17K", "2.44M", "950", "1.2B"], [322_170, 2_440_000, 950, 1.2e9]),
        (["$1.5m", "$2bn", "$300k"], [1.5e6, 2e9, 3e5]),
        (["1.5", "***", "#SPILL!", "#CALC!", "#####"], [1.5, None, None, None, None]),
        (["07:12", "1:30 PM", "12:05 am", "36:00:30"], [25_920, 48_600, 300, 129_630]),
        (["59:30", "1:02:10"], [3570, 3730]),
        (["1:05.5", "2:00"], [65.5, 120]),
        (["1 days 01:00:00", "-1 days +23:00:00", "2 days"], [90_000, -3600, 172_800]),
        (["1h 30m", "45min", "PT2H"], [5400, 2700, 7200]),
    ],
)
def test_scales_gaps_and_durations(values, cells, numbers):
    assert values(cells) == numbers


@pytest.mark.parametrize("cell", ["2018M04", "2018Q2", "2018-Q2", "Q2 2018", "2018 Q2", "Apr-18"])
def test_periods(values, cell):
    assert values([cell, "2019-01-01"]) == [datetime(2018, 4, 1), datetime(2019, 1, 1)]


def test_weeks(values):
    assert values(["2020-W53", "2021W01"]) == [datetime(2020, 12, 28), datetime(2021, 1, 4)]


@pytest.mark.parametrize("name", ["Date", "order_date", "saleDate"])
def test_numbers_under_the_name_of_a_date(values, name):
    assert values([45323, 45324.5], name) == [datetime(2024, 2, 1), datetime(2024, 2, 2, 12)]
    assert values([20240201], name) == [datetime(2024, 2, 1)]
    assert values([1, 2], name) == [1, 2]
    assert values([45323, 45324], "updates") == [45323, 45324]


@pytest.mark.parametrize(
    ("name", "ago"),
    [("v", range(25, 80)), ("v", range(-20, 3)), ("v", range(5)), ("dob", range(92, 99))],
)
def test_two_digit_years(read, name, ago):
    days = [datetime(date.today().year - years, 3, 25) for years in ago]
    table = read(as_file([f"{day:%d/%m/%y}" for day in days], name))
    assert table.frame[name].to_list() == days
    assert f"{days[-1].year} to {days[0].year}" in table.notes[0]
    assert (
        read(as_file([f"{days[-1]:%d/%m/%y}"], name), schema=table.columns).frame[name][0]
        == days[-1]
    )


def test_two_digit_years_follow_a_training_table_of_full_ones(scored):
    assert scored(["1920-01-01", "1950-01-01"], ["2-Mar-25"]).frame["v"][0].year == 1925


@pytest.mark.parametrize(
    ("others", "mark", "is_gap"),
    [
        (np.arange(30, 60), -999, True),
        (np.arange(0, 90_000, 3000), -9999, True),
        (np.linspace(-40, 40, 30), -99.9, True),
        (np.arange(30) % 5 + 1, 99, True),
        (np.arange(18, 90), 999, True),
        (np.arange(18, 90), 99, False),
        (np.arange(-980, 900, 20), -999, False),
        (np.arange(100, 900, 10), 999, False),
        ([9, 19, 29] * 9, 999, False),
    ],
)
def test_sentinels(read, others, mark, is_gap):
    text = as_file([*others, mark, mark, others[0]])
    table = read(text)
    assert table.frame["v"].null_count() == 2 * is_gap
    assert any(f"{mark} in 'v' as a gap" in note for note in table.notes) == is_gap
    assert read(as_file([mark]), schema=table.columns).frame["v"].null_count() == is_gap
    assert read(text, missing=[""]).frame["v"].null_count() == 0


def test_a_sentinel_that_starts_in_a_later_batch(write, streamed):
    cells = [f"{30 + i % 20}.5" for i in range(1000)]
    assert streamed(write(as_file([*cells, -999, *cells]))).null_count() == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("5 kg", "500 g"),
        ("5 mm", "5 m"),
        ("5 mW", "5 MW"),
        ("$5", "€5"),
        ("5", "5 g"),
        ("5%", "0.05"),
    ],
)
def test_another_unit_is_refused(scored, write, streamed, old, new):
    with pytest.raises(InputError, match="training table"):
        scored([old], [new])
    with pytest.raises(InputError, match=r"earlier rows|not a number"):
        streamed(write(as_file([old] * 1000 + [new] * 1000)))


@pytest.mark.parametrize(
    ("old", "new"), [("5 kg", "7 KG"), ("5 lbs", "7 lb"), ("5 kg", "7"), ("5%", "7")]
)
def test_the_same_unit_is_accepted(scored, old, new):
    assert scored([old], [new]).frame["v"][0] == 7


def test_rows_of_units_must_agree(write, read, streamed):
    write("v,z\nkg,s\n1.5,2\n3,4\n", "d/1.csv")
    folder = write("v,z\ng,s\n500,2\n300,4\n", "d/2.csv").parent
    for action in (read_table, streamed):
        with pytest.raises(InputError, match=r"in g in .*2\.csv, but in kg"):
            action(folder)
    with pytest.raises(InputError, match=r"'500 g'.*in kg"):
        read("v,z\nkg,s\n500 g,2\n300 g,4\n")


def test_files_in_two_units_are_refused(write):
    write(as_file([f"{i}.5 kg" for i in range(40)]), "d/1.csv")
    with pytest.raises(InputError, match=r"lb' on line 2 of .*2\.csv"):
        read_table(write(as_file([f"{i}.5 lb" for i in range(40)]), "d/2.csv").parent)


def test_a_later_batch_settles_the_order_for_all(write, read, streamed):
    path = write(as_file(["03/04/2023"] * 1000 + ["12/13/2023", "12/14/2023"]), "long.csv")
    day_first = read(as_file(["25/01/2023"])).columns
    for schema in (None, day_first):
        assert streamed(path, schema=schema)[0] == datetime(2023, 3, 4)
    assert "plainly" in open_batches(path, schema=day_first).notes[0]


@pytest.mark.parametrize("rows", [1, 1000])
def test_a_date_in_the_other_order_is_refused(write, read, streamed, rows):
    day_first = read(as_file(["25/01/2023"])).columns
    for first, schema in (("03/04/2023", day_first), ("13/04/2023", None)):
        path = write(as_file([first] * rows + ["14/04/2023"] * (not schema) + ["12/13/2023"]))
        with pytest.raises(InputError, match=r"12/13/2023.*day first.*--date-order"):
            streamed(path, schema=schema)


def test_a_file_without_a_decimal_mark_follows_its_folder(write, streamed):
    write("v\tk\n1.234,5\ta\n", "d/1.tsv")
    folder = write("v\tk\n1.500\ta\n", "d/2.tsv").parent
    assert streamed(folder).to_list() == read_table(folder).frame["v"].to_list() == [1234.5, 1500]


@pytest.mark.parametrize("separator", ";\t")
def test_a_later_batch_settles_or_contradicts_the_decimal_mark(write, streamed, separator):
    assert streamed(write(as_file(["1.234"] * 999 + ["0,5"], separator=separator)))[0] == 1234
    with pytest.raises(InputError, match="--decimal"):
        streamed(write(as_file(["1.25"] * 999 + ["0,5"] * 999, separator=separator)))


@pytest.mark.parametrize(
    ("old", "new", "hour"),
    [
        ("-07:00", "10:00", 10),
        ("-07:00", "17:00Z", 10),
        ("-07:00", "18:00+01:00", 10),
        ("-07:00", "10:00-06:00", 10),
        ("Z", "12:00+02:00", 10),
        ("", "10:00+02:00", 10),
    ],
)
def test_new_times_are_put_on_the_training_clock(scored, old, new, hour):
    assert scored([f"2024-01-01T00:00{old}"], [f"2024-01-10T{new}"]).frame["v"][0].hour == hour


def test_utc_needs_a_named_zone_where_the_offset_varies(scored, read):
    with pytest.raises(InputError, match="local time"):
        scored(["2024-01-01T00:00+01:00", "2024-07-01T00:00+02:00"], ["2024-07-10T08:00Z"])
    named = read_table({"v": pd.to_datetime(["2024-01-01"]).tz_localize("Europe/Rome")}).columns
    assert read(as_file(["2024-07-10T08:00Z"]), schema=named).frame["v"][0].hour == 10


def test_a_folder_has_one_clock(write, streamed):
    write(as_file(["2024-01-01T10:00-07:00"]), "d/1.csv")
    folder = write(as_file(["2024-01-02T17:00Z"]), "d/2.csv").parent
    for times in (streamed(folder), read_table(folder).frame["v"]):
        assert times.dt.hour().to_list() == [10, 10]


def test_columns_of_version_1_keep_utc(read):
    schema = [Column("v", "date")]
    assert read(as_file(["2024-01-01T10:00+02:00"]), schema=schema).frame["v"][0].hour == 8
    zoned = {"v": pd.to_datetime(["2024-01-01T10:00+02:00"])}
    assert read_table(zoned, schema=schema).frame["v"][0].hour == 8
    assert read(as_file(["2-Mar-55"]), schema=schema).frame["v"][0].year == 2055


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+01:00", "Asia/Kathmandu", "UTC"])
def test_typed_times_periods_and_durations(zone, tmp_path):
    frame = pd.DataFrame(
        {
            "at": pd.to_datetime(["2024-01-01 10:00", None]).tz_localize(zone),
            "quarter": pd.period_range("2020Q2", periods=2, freq="Q"),
            "took": pd.to_timedelta([90, None], unit="s"),
            "alarm": [time(7, 30), time(8)],
        }
    )
    first = datetime(2024, 1, 1, 10), datetime(2020, 4, 1), 90, 27_000
    for kept in ([0, 1, 2, 3], [0, 2, 3]):
        part = frame.iloc[:, kept]
        part.to_parquet(path := tmp_path / "t.parquet")
        for source in (part, path, pa.table(part)):
            assert read_table(source).frame.row(0) == tuple(first[j] for j in kept)


@pytest.mark.parametrize(("int96", "years"), [(True, [1, 1500, 9999]), (False, [1700, 2200])])
def test_parquet_times_without_an_arrow_schema(tmp_path, int96, years):
    days = [datetime(year, 1, 1) for year in years]
    table = pa.table({"v": pa.array(days, pa.timestamp("us" if int96 else "ns"))})
    path = tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=int96, store_schema=False)
    assert read_table(path).frame["v"].to_list() == days


def test_durations_are_converted_or_refused(read):
    spans = {"v": [timedelta(days=2)]}
    assert read_table(spans, schema=read(as_file(["3 days"])).columns[:1]).frame["v"][0] == 2
    assert read(as_file(["48:00:00"]), schema=read_table(spans).columns).frame["v"][0] == 172_800
    with pytest.raises(InputError, match="holds durations"):
        read_table(spans, schema=read(as_file(["3"])).columns[:1])


@pytest.mark.parametrize(
    ("old", "kept", "new"),
    [("t,T", [0, 1], "t,z"), ("t,T", [1], "t,z"), ("a b,a_b", [0, 1], "AB,z"), ("x,z", [0], "x,x")],
)
def test_each_column_matches_exactly_one(read, old, kept, new):
    columns = read(f"{old}\n1,2\n").columns
    with pytest.raises(InputError, match=r"no column|two columns"):
        read(f"{new}\n1,2\n", schema=[columns[j] for j in kept])


def test_an_unknown_keyword_gets_the_nearest_name():
    with pytest.raises(InputError, match=r"no keyword 'seperator'. Did you mean 'separator'"):
        ReadOptions.from_keywords({"seperator": ";"})
    assert ReadOptions.from_keywords({"decimal": ","}) == ReadOptions(decimal=",")
