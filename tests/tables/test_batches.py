"""Batches hold the same rows as the whole table."""

import gzip

import numpy as np
import polars as pl
import pytest

from riata.support.errors import InputError
from riata.tables import describe, description, open_batches, read_table, reading, statistics
from riata.tables.formats import files, parquet

ROWS = 600


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(files, "_TAIL_BYTES", 200)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 400)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    levels = rng.choice(["plain", "two\nlines", "Zürich, CH", 'a "b"'], ROWS)
    x = pl.Series(rng.normal(size=ROWS)).scatter([5, 400], None)
    return pl.DataFrame({"x": x, "g": levels, "n": np.arange(ROWS) * 1000.0})


@pytest.mark.parametrize("form", ["csv", "gzip", "utf-16", "cr", "european", "parquet", "folder"])
def test_batches_equal_the_whole(frame, form, write, tmp_path):
    text = "A title\n\n" + frame.write_csv() + "\nSource: made up\n"
    if form == "parquet":
        frame.write_parquet(path := tmp_path / "t.parquet", row_group_size=250)
    elif form == "folder":
        write(frame[:300].write_csv(), "d/1.csv"), write(frame[:0].write_csv(), "d/0.csv")
        frame[300:].select("n", "g", "x").write_parquet(tmp_path / "d/2.parquet")
        path = tmp_path / "d"
    else:
        path = write(
            {
                "csv": text,
                "gzip": gzip.compress(text.encode()),
                "utf-16": text.replace("\n", "\r\n").encode("utf-16"),
                "cr": text.replace("\n", "\r"),
                "european": frame.write_csv(separator=";", decimal_comma=True),
            }[form]
        )
    expected = frame
    if form != "parquet":
        expected = frame.with_columns(pl.col("g").str.replace("\n", " "))
    batches = open_batches(path)
    for _ in range(2):
        tables = list(batches)
        assert len(tables) > 2
        assert all(table.columns == batches.columns for table in tables)
        assert pl.concat(table.frame for table in tables).equals(expected)
    assert batches.read().frame.equals(expected)
    assert read_table(path).frame.equals(expected)
    if form not in ("gzip", "folder"):
        assert batches.estimated_rows == pytest.approx(ROWS, rel=0.2)


def test_a_late_change_of_type(write):
    start = "x,y\n" + "1,2\n" * 3000
    assert list(open_batches(write(start + "1.5,NA\n")))[-1].frame.row(-1) == (1.5, None)
    path = write(start + "3,oops\n1,2\n")
    for action in (lambda: list(open_batches(path)), lambda: read_table(path)):
        with pytest.raises(InputError, match="'oops' on line 3,002"):
            action()
    assert sum(table.n_rows for table in open_batches(path, ignore=["y"])) == 3002


def test_a_late_change_to_words_keeps_the_spelling(write):
    path = write("g,y\n" + "1,2\n" * 1500 + "a,2\nb,2\n" * 1500)
    assert read_table(path).frame["g"].unique().sort().to_list() == ["1", "a", "b"]


def test_a_late_gap_among_decimal_commas(write):
    path = write("x;y\n" + "1,234;0,5\n" * 1500 + "NA;1.000,5\n2,345;1\n")
    for frame in (read_table(path).frame, pl.concat(table.frame for table in open_batches(path))):
        assert frame.unique(maintain_order=True).rows() == [
            (1.234, 0.5),
            (None, 1000.5),
            (2.345, 1),
        ]


def test_files_read_together_keep_their_own_decimal_marks(write):
    write("x,y\n$1.5,0.5\n", "d/a.csv")
    folder = write("x;y\n$1,234;0,5\n", "d/b.csv").parent
    assert read_table(folder).frame["x"].to_list() == [1.5, 1.234]


def test_no_rows_are_lost_when_gzip_has_read_ahead_to_the_end(write):
    path = write(gzip.compress(b"x,y\n" + b"1,2\n" * 1200))
    assert sum(table.n_rows for table in open_batches(path)) == 1200


@pytest.mark.parametrize("group", [1, 7, 60, 100, 133, 134, 250, 532, 533, 599, 600, 5000])
def test_parquet_reads_end_with_row_groups_of_any_size(frame, tmp_path, group):
    import pyarrow.parquet as pq

    frame = frame.with_columns(g=pl.lit("a"))
    pq.write_table(frame.to_arrow(), path := tmp_path / "t.parquet", row_group_size=group)
    step = parquet.BATCH_CELLS // frame.width
    reads = list(parquet._reads(pl.scan_parquet(path), ROWS, step))
    assert [0, *(read[1] for read in reads)] == [*(read[0] for read in reads), ROWS]
    assert max(stop - start for start, stop, _ in reads) <= 4 * step
    if group <= 4 * step:
        assert all(start % group == 0 for start, _, _ in reads)
    tables = list(open_batches(path))
    assert max(table.n_rows for table in tables) <= 1.5 * step
    assert pl.concat(table.frame for table in tables).equals(frame)
    assert tables[-1].row_name(tables[-1].n_rows - 1).startswith(f"row {ROWS} of")


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_batches_are_described_as_the_whole_is(frame, tmp_path, monkeypatch, form):
    place = pl.int_range(ROWS)
    frame = frame.with_columns(
        g=pl.when(place < 300).then("g").otherwise(pl.col("g").str.to_uppercase()),
        early=pl.when(place < 50).then(place + 0.5),
        huge=pl.lit(1.5e308),
        day=pl.when(place % 400 < 100).then((place * 37 % 1000).cast(pl.Date)),
        flag=place % 3 == 0,
        label=pl.format("k{}", place // 10),
    )
    getattr(frame, f"write_{form}")(path := tmp_path / f"t.{form}")
    expected = describe(read_table(path))
    assert describe(open_batches(path)) == expected

    monkeypatch.setattr(reading, "MOST_HELD_BYTES", 0)
    monkeypatch.delattr(reading.Batches, "read")
    columns = [
        {**c, "mean": c["mean"] and pytest.approx(c["mean"], rel=1e-12)}
        for c in expected["columns"]
    ]
    streamed = describe(open_batches(path))
    assert (streamed["rows"], streamed["columns"]) == (ROWS, columns)
    assert any("Merged spellings in 'g'" in note for note in streamed["notes"]) == (form == "csv")
    assert columns[-1]["how_read"] == "60 levels"
    monkeypatch.setattr(description, "MAX_COUNTED_LEVELS", 59)
    monkeypatch.setattr(statistics, "MAX_COUNTED_LEVELS", 59)
    assert describe(open_batches(path))["columns"][-1]["how_read"] == "over 59 levels"
