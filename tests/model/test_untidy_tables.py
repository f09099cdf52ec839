"""Tables that were once misread, refused or scored wrongly, each with its right result."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import riata
from riata.support.errors import InputError
from riata.tables import read_table

FAULTS = Path(__file__).parents[1] / "data" / "faults"


def fitted(name, **options):
    path = FAULTS / f"{name}.csv"
    target = path.read_text().partition("\n")[0].split(",")[-1]
    return riata.fit(path, target, **{"penalty": "none", "degree": 1} | options)


def r_squared(model):
    return model.record.performance.r_squared


def test_genotypes_are_three_levels():
    rows = {"genotype": ["AA", "Aa", "aa"], "age": [40] * 3}
    predicted = fitted("merged-levels").predict(rows)["prediction"]
    assert predicted.to_list() == pytest.approx([0, 10, 20], abs=0.2)


def test_versions_are_three_levels(tmp_path):
    rows = [
        f"{version},{10 * j + i / 100}"
        for i in range(20)
        for j, version in enumerate(["1.1", "1.10", "1.2"])
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["version,y", *rows]))
    model = riata.fit(path, "y", categorical="version", penalty="none")
    assert model.predict(path)["prediction"][:3].to_list() == pytest.approx([0, 10, 20], abs=0.2)


@pytest.mark.parametrize("name", ["subtotals", "unlabelled-total"])
def test_totals_are_not_fitted(name):
    model = fitted(name)
    assert model.record.performance.rows == 200
    assert model.coefficients["staff"] == pytest.approx(-2, abs=0.05)
    assert any("total" in note for note in model.notes)


def test_births_fall_in_the_past():
    model = fitted("two-digit-years")
    assert model.coefficients["born (years)"] == pytest.approx(-0.99, abs=0.02)
    assert any("1945 to 1999" in note for note in model.notes)


@pytest.mark.parametrize(
    ("name", "least"), [("postcodes", 0.94), ("sentinel", 0.9), ("periods", 0.97), ("suffix", 0.97)]
)
def test_the_signal_is_found(name, least):
    assert r_squared(fitted(name, penalty="auto")) > least


def test_weekdays_are_local():
    effects = fitted("local-clock", penalty="lasso").coefficients
    assert max(effects, key=effects.get) == "day (weekday)=Sun"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("unit", "500 g.*in kg"),
        ("unit-row", "in lb.*in kg"),
        ("day-first", "12/13/2023.*day first"),
        ("twin-names", "no column 'T'"),
    ],
)
def test_files_that_cannot_be_scored_alike(name, message):
    with pytest.raises(InputError, match=message):
        fitted(name).predict(FAULTS / f"{name}-new.csv")


@pytest.mark.parametrize(
    ("name", "new", "right"),
    [
        ("percent", "percent-new.xlsx", [25, 50]),
        ("zone-mismatch", "zone-mismatch-new.csv", [10, 0]),
    ],
)
def test_files_that_are_scored_alike(name, new, right):
    assert fitted(name).predict(FAULTS / new)["prediction"][:2].to_list() == pytest.approx(
        right, abs=0.2
    )


@pytest.mark.parametrize(
    ("name", "last", "rows", "mean"),
    [
        ("stars.csv", "yield", 30, 13.399655),
        ("hash-comments.txt", "water level", 30, 10.912667),
        ("settings-two-columns.csv", "Current", 60, 13.37),
        ("section-title.csv", "growth", 60, 11.555167),
        ("first-of-month.csv", "price", 36, 13.678611),
    ],
)
def test_ordinary_files(name, last, rows, mean):
    frame = read_table(FAULTS / name).frame
    assert (frame.columns[-1], frame.height) == (last, rows)
    assert frame[last].mean() == pytest.approx(mean, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("numbered-labels.csv", "race", ["1. White"] * 2),
        ("first-of-month.csv", "Date", [datetime(2021, 1, 1), datetime(2021, 2, 1)]),
        ("durations.xlsx", "v", [25_920, 51_840]),
        ("int96.parquet", "v", [datetime(9999, 12, 31), datetime(1500, 1, 1), datetime(1, 1, 1)]),
        ("period.parquet", "month", [datetime(2020, 1, 1), datetime(2020, 2, 1)]),
        ("half-hour-zone.parquet", "t", [datetime(2024, 1, 1, 10), datetime(2024, 1, 2, 10)]),
        ("zero-rows-first.svm", "y", [0, 1, 2, 3]),
    ],
)
def test_first_cells(name, column, first):
    assert read_table(FAULTS / name).frame[column][: len(first)].to_list() == first


def test_a_file_in_the_other_order_is_read_so_throughout(tmp_path):
    (path := tmp_path / "new.csv").write_text("day,z\n03/04/2023,0\n12/13/2023,0\n12/14/2023,0\n")
    notes = []
    days = fitted("day-first").predict(path, on_note=notes.append)["prediction"]
    assert days.to_list() == pytest.approx([63, 347, 348], abs=0.1)
    assert "with the month first" in notes[0]


def test_a_second_table_is_named():
    with pytest.raises(InputError, match="second table starts on line 39"):
        read_table(FAULTS / "second-table.csv")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=90),
            "count": rng.integers(0, 9, 90),
            "town": rng.choice(["Ash", "Elm", "007"], 90),
            "new": rng.random(90) < 0.5,
            "day": pd.date_range("2024-01-01", periods=90, tz="Asia/Kolkata"),
            "took": pd.to_timedelta(rng.integers(0, 999, 90), unit="s"),
        },
        index=range(100, 190),
    )
    frame["y"] = frame["x"] + (frame["town"] == "007") + rng.normal(size=90) / 9
    frame.loc[101, ["x", "town", "took"]] = None
    return frame


@pytest.fixture(scope="module")
def model(frame):
    return riata.fit(frame, "y", penalty="ridge", degree=1)


@pytest.mark.parametrize("label", [100, 101, 102])
def test_one_row_as_a_series_or_a_dict(frame, model, label):
    row, right = frame.loc[label], model.predict(frame).loc[[label]]
    pd.testing.assert_frame_equal(model.predict(row), right, check_index_type=False)
    for source in (row.to_dict(), [row.to_dict()]):
        scored = model.predict(source)
        assert isinstance(scored, pl.DataFrame)
        assert scored.row(0) == (pytest.approx(right.iat[0, 0]), right.iat[0, 1])


def test_a_dask_frame(frame, model):
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=4)
    pd.testing.assert_frame_equal(model.predict(parts, 0.9), model.predict(frame, 0.9))
    assert model.predict(parts[parts["x"] > 1.5]).index.equals(frame.index[frame["x"] > 1.5])


@pytest.mark.parametrize(
    ("data", "keywords", "message"),
    [
        ({}, {"intervall": 0.9}, "Did you mean 'interval'"),
        ({}, {"sep": ";"}, "Did you mean 'separator'"),
        ({"x": [1, 2], "town": "Ash"}, {}, "differ in length"),
        (np.ones((2, 2)), {}, "not ndarray"),
    ],
)
def test_what_cannot_be_scored_gets_a_plain_message(model, data, keywords, message):
    with pytest.raises(InputError, match=message):
        model.predict(data, **keywords)
