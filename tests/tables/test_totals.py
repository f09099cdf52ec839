"""Rows that are no records: totals, titles and second tables."""

import numpy as np
import pandas as pd
import pytest

from riata.support.errors import InputError
from riata.tables import open_batches, read_table
from riata.tables.formats import files

VALUES = ["ads", "staff", "sales"]


def records(seed, rows=60):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "region": np.sort(rng.choice(["East", "North", "South"], rows)),
            "town": rng.choice(["Ash", "Elm"], rows),
            "ads": rng.uniform(0, 10, rows).round(1),
            "staff": rng.integers(1, 20, rows).astype(float),
            "sales": rng.normal(100, 20, rows).round(2),
        }
    )
    return frame.sort_values(["region", "town"], ignore_index=True)


def total(rows, how="sum", **labels):
    return pd.DataFrame([labels | rows[VALUES].agg(how).round(2).to_dict()])


def layouts(frame):
    regions, half = list(frame.groupby("region")), len(frame) // 2
    nested = []
    for region, rows in regions:
        for town, own in rows.groupby("town"):
            nested += [own, total(own, town=f"{town} Total")]
        nested.append(total(rows, region=f"{region} Total"))
    yield "nested", [*nested, total(frame, region="Grand Total")]
    yield (
        "above",
        [p for name, rows in regions for p in (total(rows, region=f"Total {name}"), rows)],
    )
    yield "second", [p for n, rows in regions for p in (rows, total(rows, region=n, town="Total"))]
    yield "unnamed", [*(p for _, rows in regions for p in (rows, total(rows))), total(frame)]
    yield (
        "means",
        [p for n, rows in regions for p in (rows, total(rows, "mean", region=f"{n} Average"))],
    )
    yield "top", [total(frame, region="Total"), frame]
    yield "middle", [frame[:half], total(frame, region="World", town="any"), frame[half:]]
    yield "bottom", [frame, total(frame)]
    hows = {"Sum": "sum", "Mean": "mean", "Median": "median", "Max": "max"}
    yield "statistics", [frame, *(total(frame, how, region=name) for name, how in hows.items())]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", dict(layouts(records(0))))
def test_totals_in_any_position(read, layout, seed):
    frame = records(seed)
    untidy = pd.concat(dict(layouts(frame))[layout])[frame.columns]
    clean = read(frame.to_csv(index=False))
    european = untidy.to_csv(index=False, sep=";", decimal=",")
    for table in (read(untidy.to_csv(index=False)), read(european), read_table(untidy)):
        assert table.frame.equals(clean.frame)
        assert "total or summarize others" in table.notes[-1]
    assert read(european, schema=clean.columns[2:]).n_rows == len(frame)
    assert read_table(untidy, schema=clean.columns).n_rows == len(untidy)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("level", ["Total", "Average", "All", "Total Recall", "Max", None])
def test_a_level_with_the_name_of_a_total_is_data(read, level, seed):
    frame = records(seed)
    for rows in ([59], [0], [20], range(seed % 3, 60, 5)):
        named = frame.copy()
        named.loc[rows, "region"] = level
        assert read(named.to_csv(index=False)).n_rows == 60
    named = pd.concat([named, total(named, region="Sum")])
    assert read(named.to_csv(index=False)).n_rows == 60


def test_a_doubling_series_has_no_total(read):
    assert read("x,y\n" + "".join(f"{2**i},{3 * 2**i}\n" for i in range(12))).n_rows == 12


def test_totals_in_a_column_of_years(read):
    rows = ["2020,21.5", "2020,30", "2020 Total,51.5", "2021,7.25", "2021,40", "2021 Total,47.25"]
    assert read("\n".join(["year,y", *rows])).frame["year"].to_list() == [2020, 2020, 2021, 2021]


@pytest.mark.parametrize("layout", ["nested", "top", "bottom", "second"])
def test_totals_that_span_batches(write, monkeypatch, layout):
    monkeypatch.setattr(files, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(files, "_TAIL_BYTES", 500)
    frame = records(0, 1000)
    path = write(pd.concat(dict(layouts(frame))[layout])[frame.columns].to_csv(index=False))
    assert read_table(path).n_rows == sum(batch.n_rows for batch in open_batches(path)) == 1000


FIRST = "day,sun,growth\n" + "".join(f"{i},{i % 5}.5,{i % 7}.25\n" for i in range(1, 31))


@pytest.mark.parametrize(
    "between", ["North,,\n", "North\n", "\nNorth\n", "\n", ",,\nNorth,,\n,,\n"]
)
def test_sections_of_one_table(read, between):
    table = read(FIRST + between + FIRST)
    assert (table.n_rows, table.frame["growth"].dtype.is_float()) == (60, True)
    assert "line 3" in table.notes[-1]


@pytest.mark.parametrize(
    "second",
    [
        "\nYearly\nday,sun,growth\n2020,900,1000\n2021,950,1100\n",
        "\nfield,rain,yield\n1,2,3\n2,3,4\n",
        "\nWeather\nmonth,rain\n1,2\n2,3\n",
        "\n\nmonth,rain,wind,frost\n1,2,3,4\n2,3,4,5\n",
    ],
)
def test_a_second_table_is_refused(read, second):
    with pytest.raises(InputError, match=r"second table starts on line 3[34]"):
        read(FIRST + second)
