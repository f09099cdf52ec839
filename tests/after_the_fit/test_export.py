"""Exports, run on the real engines and in a bare Python, against `predict`."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from every_term import MODELS, fitted, new_rows

import riata
from riata.features import Spline
from riata.model.schema.formula import NumberEffect


def as_module(model):
    names = {}
    exec(model.export("python"), names)
    return names


def by_python(model, frame):
    module, rows = as_module(model), frame.to_dicts()
    found = {"prediction": [module["predict"](row) for row in rows]}
    for label in sorted(model.record.target.classes):
        name = f"probability_{str(label).lower() if isinstance(label, bool) else label}"
        found[name] = [module["probabilities"](row)[label] for row in rows]
    return found


def assert_same(found, expected):
    assert list(found) == [name for name in expected.columns if name != "flags"]
    for name, values in found.items():
        wanted = expected[name].to_list()
        is_number = expected[name].dtype == pl.Float64
        assert values == (pytest.approx(wanted, rel=1e-9, abs=1e-10) if is_number else wanted)


def test_the_models_have_every_kind_of_term():
    formulas = [fitted(name).record.formula for name in MODELS]
    bases = {type(effect.basis).__name__ for f in formulas for effect in f.numbers}
    assert bases >= {
        "NoneType",
        "Polynomial",
        "OrthogonalPolynomial",
        "BoundedSpline",
        "Gaussian",
        "Knots",
    }
    categories = [effect.category for f in formulas for effect in f.categories]
    assert {c.cycle for c in categories} == {None, "month", "weekday", "hour"}
    assert any(c.rare for c in categories)
    sides = {(bool(p.pair.first.knots), bool(p.pair.second.knots)) for p in formulas[0].pairs}
    assert sides == {(True, True), (True, False), (False, False)}
    assert fitted("log link").record.target.squared_error


@pytest.mark.parametrize("name", MODELS)
def test_sql_matches_predict(database, name):
    model, rows = fitted(name), new_rows()
    assert_same(database.predict(model, rows), model.predict(rows))


@pytest.mark.parametrize("name", MODELS)
def test_python_matches_predict(name):
    model, rows = fitted(name), new_rows()
    assert_same(by_python(model, rows), model.predict(rows))


def special_cases():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, 240), rng.normal(0, 0.1, 240)
    months = np.arange(240)
    years = pl.DataFrame(
        {"time": (1990 + months / 12).round(3), "y": np.sin(months / 12 * 6.283) + noise}
    )
    yield years, years.with_columns(pl.col("time") + 3), {}
    marked = pl.DataFrame({"x": np.where(months % 9, x, -999), "y": x + noise})
    yield marked, marked, {"degree": 1}
    yield (
        pl.DataFrame({"x": x, "y": np.sin(x) + noise}),
        marked[1:9],
        {"penalty": "none", "degree": 40},
    )
    floor = pl.DataFrame({"x": x, "y": np.maximum(x - 3 + noise, 0)})
    yield floor, pl.DataFrame({"x": [-50.0, 0.0, 1.0, 50.0]}), {}
    far = pl.DataFrame({"x": [-1e6, 0.0, 1e6]})
    yield pl.DataFrame({"x": x, "y": x + 20 * noise > 5}), far, {"degree": 1, "lam": 0.01}
    yield floor, far, {"basis": "gaussian", "degree": 5}
    codes = pl.DataFrame(
        {"c": np.array(["007", "2.50", "12", "true"])[months % 4], "y": months % 4 + noise}
    )
    yield codes, pl.DataFrame({"c": [7.0, 2.5, 12.0, 3.0, None]}), {"degree": 1}
    days = [date(2020, 1, 1) + timedelta(int(40 * each)) for each in x]
    dated = pl.DataFrame({"day": days, "y": x + noise})
    yield dated, dated, {"degree": 1}
    text = [f"2024-01-{1 + m // 24:02}T{m % 24:02}:00:00+02:00" for m in months]
    zoned = pl.DataFrame({"at": text, "y": (months % 24 > 12) + months / 100 + noise})
    yield zoned, zoned, {"degree": 1}


@pytest.fixture(scope="module")
def special():
    return [(riata.fit(train, "y", folds=3, **o), new) for train, new, o in special_cases()]


def test_sql_in_special_cases(database, special):
    assert special[0][0].record.formula.categories[0].category.cycle == "month"
    for model, rows in special:
        assert_same(database.predict(model, rows), model.predict(rows))


def test_python_in_special_cases(special):
    for model, rows in special:
        assert_same(by_python(model, rows), model.predict(rows))
    zoned, noon = special[-1][0], datetime(2024, 1, 3, 12, tzinfo=UTC)
    for time in (noon, noon.astimezone(timezone(timedelta(hours=-7)))):
        expected = zoned.predict({"at": time.isoformat()})[0, "prediction"]
        assert as_module(zoned)["predict"]({"at": time}) == pytest.approx(expected, rel=1e-9)


@cache
def clock_model(clock):
    """Of the hour and a steep trend, on a clock given by its suffix or its name."""
    hours = np.arange(480)
    times = pl.Series([datetime(2024, 3, 21) + timedelta(hours=int(hour)) for hour in hours])
    at = times.dt.to_string("%FT%T") + clock
    if "/" in clock:
        at = times.dt.replace_time_zone("UTC").dt.convert_time_zone(clock)
    rows = pl.DataFrame({"at": at, "y": 9.0 * (hours % 24 > 12) + hours})
    return riata.fit(rows, "y", "ridge", 0.01, degree=1, folds=3, time="none")


@pytest.mark.parametrize("clock", ["", "Z", "+02:00", "-03:30", "Europe/Rome"])
@pytest.mark.parametrize("zone", ["", "Z", "+01:00", "-07:00", "+05:45"])
def test_a_time_in_another_zone_is_put_on_the_models_clock(database, clock, zone):
    model = clock_model(clock)
    rows = pl.DataFrame({"at": [f"2024-03-25T{time}{zone}" for time in ("00:10", "12:30:00.5")]})
    expected = model.predict(rows)
    assert_same(by_python(model, rows), expected)
    if database.dialect == "sqlite" and "/" in clock and zone not in ("", "+01:00"):
        assert database.predict(model, rows) == {"prediction": [None, None]}  # It knows no zones.
    else:
        assert_same(database.predict(model, rows), expected)


@pytest.mark.parametrize("clock", ["Z", "+02:00", "Europe/Rome"])
def test_the_zone_of_a_databases_session_changes_nothing(database, clock, caplog):
    if database.dialect == "sqlite":
        pytest.skip("SQLite has no sessions")
    model, time = clock_model(clock), "2024-04-02 14:30:00Z"
    database.connection.execute("SET TIMEZONE = 'America/New_York'")
    database.connection.execute(f"""CREATE VIEW one AS SELECT TIMESTAMPTZ '{time}' AS "at" """)
    found = database.query(model.export(database.dialect, "one"))
    database.connection.execute("DROP VIEW one")
    assert_same(found, model.predict({"at": time}))
    assert not caplog.records


def test_a_version_1_spline_goes_on_as_a_line(database):
    from msgspec.structs import replace

    record = riata.load(Path(__file__).parents[1] / "model/saved/version-1.json").record
    size, *others = record.formula.numbers
    spline = NumberEffect(
        size.number, [[3.0], [-1.0], [4.0], [9.0]], None, Spline([[50, 90, 150]], [3])
    )
    model = riata.Model(replace(record, formula=replace(record.formula, numbers=[spline, *others])))
    rows = pl.DataFrame({"size": np.linspace(0, 200, 41), "age": 9.0, "town": "Oak"})
    assert_same(database.predict(model, rows), model.predict(rows))


def test_cells_held_as_text_are_read_and_bad_ones_never_guessed(database):
    model = riata.fit({"x": [1.0, 2, 3, 4, 6], "y": [2.0, 4, 6, 8, 12]}, "y", "none", degree=1)
    rows = pl.DataFrame({"x": ["5", " 2.5", "", "NA", "1e1"]})
    assert_same(database.predict(model, rows), model.predict(rows))
    assert_same(by_python(model, rows), model.predict(rows))
    bad = pl.DataFrame({"x": ["1,200 kg"]})
    if database.dialect == "sqlite":
        assert database.predict(model, bad) == {"prediction": [None]}
    else:
        with pytest.raises(Exception, match="1,200 kg"):
            database.predict(model, bad)
    with pytest.raises(Exception, match="x"):
        database.predict(model, pl.DataFrame({"other": [1.0]}))
    with pytest.raises(ValueError, match="'x' is '1,200 kg'"):
        by_python(model, bad)


def test_yes_and_no_may_have_been_loaded_as_booleans(database):
    rows = pl.DataFrame({"lift": ["Yes", "No"] * 10, "y": [5.0, 1, 6, 2] * 5})
    model, loaded = riata.fit(rows, "y", "ridge", 0.1), rows.select(pl.col("lift") == "Yes")
    assert_same(database.predict(model, loaded), model.predict(rows))


def test_no_exposure_gives_0_and_an_unknown_one_null(database):
    rows = new_rows()[:3].with_columns(years=pl.Series([0.0, None, -1.0]))
    assert database.predict(fitted("exposure"), rows) == {"prediction": [0, None, None]}


def test_a_wide_model_and_an_odd_table_name(database):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(rng.normal(size=(20, 1011))).rename({"column_0": "y"})
    model, name = riata.fit(rows, "y", "ridge", 1.0, folds=3), 'a"; DROP x; --'
    database.load(rows[:2], name)
    assert_same(database.query(model.export(database.dialect, name)), model.predict(rows[:2]))


def test_the_module_needs_only_the_standard_library(tmp_path):
    model = fitted("curves and pairs")
    (tmp_path / "scorer.py").write_text(model.export("python"), "ascii")
    row = new_rows().row(0, named=True) | {"when": "2021-05-06 07:08:09"}
    code = "import json, sys, scorer; print(scorer.predict(json.load(sys.stdin)))"
    command = [sys.executable, "-S", "-E", "-c", code]
    printed = subprocess.check_output(command, input=json.dumps(row), cwd=tmp_path, text=True)
    assert float(printed) == pytest.approx(model.predict(row)[0, "prediction"], rel=1e-9)


def test_refusals_give_the_reason(tmp_path):
    rows = {"x": np.arange(20.0), "y": np.arange(20.0) ** 2}
    with pytest.raises(riata.InputError, match="Python function"):
        riata.fit(rows, "y", basis=np.sqrt).export("python")
    (tmp_path / "s.svm").write_text("".join(f"{k} 1:{k} 2:{k % 3}\n" for k in range(20)))
    with pytest.raises(riata.InputError, match="svmlight"):
        riata.fit(tmp_path / "s.svm", "y", "ridge", 0.1).export("sqlite", "t")
    for arguments, message in [
        (["sqlite"], "--table"),
        (["excel"], "Choose"),
        (["duckdb", "a."], "name"),
    ]:
        with pytest.raises(riata.InputError, match=message):
            fitted("line").export(*arguments)
