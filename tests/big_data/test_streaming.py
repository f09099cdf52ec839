"""Tables that are streamed, or spread over Dask, give the in-memory model."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from big_problems import assert_same_model, untidy_table
from numpy.testing import assert_allclose

import riata
from riata.features import expansion
from riata.model.read import first_pass
from riata.model.read import source as sources
from riata.model.select import learner
from riata.support import progress
from riata.tables import reading
from riata.tables.formats import files, parquet

TABLE = untidy_table()
NUMBERS = TABLE["a", "b", "far", "flag", "constant", "y"]
UNUSED = ["class", "count", "w", "site"]


@pytest.fixture
def stream(monkeypatch):
    """After a call, small files are streamed in small batches. The list gets an item each pass."""

    def begin(memory_share=learner._MEMORY_SHARE):
        passes, reduce = [], sources.Pieces.reduce
        monkeypatch.setattr(reading, "MOST_HELD_BYTES", 0)
        monkeypatch.setattr(first_pass, "SAMPLED_ROWS", 700)
        monkeypatch.setattr(learner, "_MEMORY_SHARE", memory_share)
        monkeypatch.setattr(parquet, "BATCH_CELLS", 7000)
        monkeypatch.setattr(files, "CHUNK_BYTES", 100_000)
        monkeypatch.setattr(sources.Pieces, "reduce", lambda *a: passes.append(1) or reduce(*a))
        return passes

    return begin


def write(table, folder, form):
    if form == "parquet":
        table.write_parquet(path := folder / "table.parquet", row_group_size=450)
    elif form == "csv":
        table.write_csv(path := folder / "table.csv")
    else:
        for k, (start, rows) in enumerate([(0, 1200), (1200, 0), (1200, 1), (1201, None)]):
            table.slice(start, rows).write_parquet(folder / f"part{k}.parquet")
        path = folder / "part*.parquet" if form == "glob" else folder
    return path


@pytest.mark.parametrize("form", ["parquet", "csv", "folder", "glob"])
@pytest.mark.parametrize("plain", [True, False])
def test_numbers_take_one_pass_and_anything_else_two(tmp_path, stream, form, plain):
    path = write(NUMBERS if plain else TABLE.drop(UNUSED), tmp_path, form)
    expected, passes, reports = riata.fit(path, "y"), stream(), []
    with progress.watch(lambda *report: reports.append(report)):
        found = riata.fit(path, "y")
    assert_same_model(found, expected)
    assert len(passes) == (1 if plain else 2)
    assert [done for label, done, _ in reports if label == "Reading"][-1] == found.to_dict()["rows"]
    ours, theirs = (model.predict(path)["prediction"] for model in (found, expected))
    assert_allclose(ours, theirs, rtol=0, atol=1e-7)  # The rounding of a score near 1e9.


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w"},
        {"groups": "site"},
        {"time": "when"},
        {"holdout": 0.25, "weights": "w"},
        {"holdout": TABLE[:300]},
        {"penalty": "none", "degree": 2},
        {"penalty": "elastic-net", "lam": 0.05, "tolerance": 1.0},
        {"penalty": "lasso", "stability": 5, "positive": ["a"]},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("plain", [True, False])
def test_every_way_of_splitting_and_fitting(tmp_path, stream, options, plain):
    roles = [options[role] for role in ("weights", "groups", "time") if role in options]
    kept = NUMBERS.columns if plain else TABLE.drop(UNUSED).columns
    path = write(TABLE[list(dict.fromkeys(kept + roles))], tmp_path, "parquet")
    expected, passes = riata.fit(path, "y", folds=4, **options), stream()
    assert_same_model(riata.fit(path, "y", folds=4, **options), expected)
    assert len(passes) <= 5


@pytest.mark.parametrize("memory_share", [0, 1])
@pytest.mark.parametrize(
    ("target", "loss"), [("class", "auto"), ("flag", "auto"), ("count", "poisson")]
)
def test_other_losses_whether_or_not_the_rows_fit(tmp_path, stream, target, loss, memory_share):
    path = write(TABLE["a", "gappy", "kind", "w", target], tmp_path, "parquet")
    options = {"loss": loss, "penalty": "lasso", "lam": 0.003, "folds": 3, "weights": "w"}
    expected = riata.fit(path, target, **options)
    stream(memory_share)
    assert_same_model(riata.fit(path, target, **options), expected)


@pytest.mark.parametrize("sampled", [True, False])
def test_a_dask_frame_with_empty_partitions(stream, sampled):
    table = TABLE.drop(UNUSED).with_row_index("place").to_pandas()
    frame = dd.from_pandas(table, npartitions=6)
    table, frame = (
        each[(each["place"] >= 500) & ~each["place"].between(1400, 2100)].drop(columns="place")
        for each in (table, frame)
    )
    expected = riata.fit(table, "y")
    if sampled:
        stream()
    assert_same_model(riata.fit(frame, "y"), expected, streamed=sampled)


def test_levels_spelt_otherwise_in_a_later_batch_are_the_same(tmp_path, stream):
    late = pl.int_range(pl.len()).is_between(1700, 2600)
    shouted = [
        pl.when(late).then(pl.col(name).str.to_uppercase()).otherwise(name).alias(name)
        for name in ("kind", "site")
    ]
    table = TABLE["a", "kind", "site", "y"]
    expected = riata.fit(table, "y", groups="site")
    mixed = table.with_columns(shouted)
    for k, rows in enumerate([mixed[:1700], mixed[1700:2601], mixed[2601:]]):
        rows.write_csv(tmp_path / f"part{k}.csv")
    stream()
    model = riata.fit(tmp_path, "y", groups="site")
    merged = "Merged spellings in 'kind': 'GREEN' as 'green', 'RED' as 'red'."
    model.record.notes.remove(merged)
    assert_same_model(model, expected)


def test_endless_distinct_texts_are_not_all_counted(tmp_path, stream, monkeypatch):
    monkeypatch.setattr("riata.tables.statistics.MAX_COUNTED_LEVELS", 1000)
    stream()
    model = riata.fit(write(TABLE["a", "name", "y"], tmp_path, "parquet"), "y")
    assert list(model.to_dict()["coefficients"]) == ["a"]


@pytest.mark.parametrize(
    ("column", "cell", "options", "message"),
    [
        ("a", "oops", {}, "'a'.*line 2,?802"),
        ("a", "1e200", {}, "'a'.*line 2,?802"),
        ("w", "-1", {"weights": "w"}, "weight 'w' is -1 on line 2,?802"),
        ("site", None, {"groups": "site"}, "'site' is empty on line 2,?802"),
        ("count", "-3", {"target": "count", "loss": "poisson"}, "-3.0 on line 2,?802"),
    ],
)
def test_a_late_bad_cell_is_named(tmp_path, stream, column, cell, options, message):
    cells = TABLE[column].cast(pl.String).scatter(2800, cell)
    table = TABLE.with_columns(cells, pl.col("y").fill_null(0))
    path = write(table, tmp_path, "csv")
    stream()
    with pytest.raises(riata.InputError, match=message):
        riata.fit(path, **{"target": "y"} | options)


def test_a_dask_frame_names_the_row_of_the_whole():
    table = NUMBERS.to_pandas()
    table.loc[2800, "a"], table.loc[2800, "y"] = 1e200, 0
    with pytest.raises(riata.InputError, match="row 2,801 of the frame"):
        riata.fit(dd.from_pandas(table, npartitions=4), "y")


def test_a_curve_is_found_from_the_sample(tmp_path, stream):
    bent = NUMBERS.with_columns(y=pl.col("y") + 3 * np.square(pl.col("a")))
    path, passes = write(bent, tmp_path, "parquet"), stream()
    assert riata.fit(path, "y", degree=1, report=tmp_path / "report.html").verdict == "underfit"
    passes.clear()
    model = riata.fit(path, "y")
    # One to read; then the final fit, the held-out split's fit, and the errors of every row.
    assert len(passes) == 4
    assert (model.effects[0].name, model.record.performance.rows) == ("a", bent["y"].count())
    assert model.train_error == pytest.approx(riata.fit(bent, "y").train_error, rel=0.05)


@pytest.mark.parametrize(
    ("columns", "options", "most_passes"),
    [(["a"], {}, 4), (["a", "b"], {"log_target": True}, 2), (["constant"], {}, 2)],
)
def test_batches_without_a_usable_row(tmp_path, stream, columns, options, most_passes):
    gaps = pl.int_range(pl.len()).is_between(100, 1700)
    table = TABLE.with_columns(y=pl.when(~gaps).then(pl.col("y") + 10))[[*columns, "y"]]
    for k in range(6):
        table.slice(500 * k, 500).write_parquet(tmp_path / f"part{k}.parquet")
    expected, passes = riata.fit(tmp_path, "y", **options), stream()
    assert_same_model(riata.fit(tmp_path, "y", **options), expected)
    assert len(passes) <= most_passes


@pytest.mark.parametrize("memory_share", [0, 1])
def test_levels_enough_for_a_sparse_design(tmp_path, stream, monkeypatch, memory_share):
    monkeypatch.setattr(expansion, "DENSE_SLOTS", 10)
    monkeypatch.setattr(learner, "WIDEST_MOMENTS", 10)
    path = write(TABLE["a", "gappy", "site", "y"], tmp_path, "parquet")
    options = {"penalty": "lasso", "lam": 0.01, "folds": 3}
    expected = riata.fit(path, "y", **options)
    stream(memory_share)
    assert_same_model(riata.fit(path, "y", **options), expected)


def test_a_target_whose_first_batch_looks_like_classes(tmp_path, stream):
    early = pl.int_range(pl.len()) < 2000
    table = NUMBERS.with_columns(y=pl.when(early).then(pl.col("y").sign()).otherwise("y"))
    path = write(table, tmp_path, "folder")
    expected = riata.fit(path, "y", degree=1)
    stream()
    assert_same_model(riata.fit(path, "y", degree=1), expected)


@pytest.mark.parametrize("target", ["class", "flag"])
@pytest.mark.parametrize(
    "options", [{"groups": "site"}, {"time": "when"}, {"holdout": 0.3}, {}], ids=str
)
def test_classes_get_the_same_folds(tmp_path, stream, target, options):
    table = TABLE["a", "b", "site", "when", target]
    if not options:  # Subjects that are found, and not named, may have gaps.
        table = table.with_columns(patient=pl.when(pl.col("b") < 2).then("site")).drop("site")
    path = write(table, tmp_path, "csv")
    options = {"penalty": "ridge", "lam": 0.01, "folds": 3, "ignore": ["b"], **options}
    expected = riata.fit(path, target, **options)
    stream()
    assert_same_model(riata.fit(path, target, **options), expected)


def test_a_narrow_table_is_streamed_sooner_unless_its_rows_are_needed(
    tmp_path, stream, monkeypatch
):
    path, passes = write(TABLE["a", "y"], tmp_path, "parquet"), stream()
    monkeypatch.setattr(reading, "MOST_HELD_BYTES", 2 * TABLE["a", "y"].estimated_size())
    monkeypatch.setattr(parquet, "BATCH_CELLS", 700)
    assert len(riata.fit(path, "y", degree=1, out_of_fold=True).out_of_fold) > 2900
    assert not passes
    riata.fit(path, "y", degree=1)
    assert passes
