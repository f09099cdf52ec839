"""Repeated subjects and series: how they are held out, and what their figures are worth."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from situations import table

import riata
from riata.generalization.scores.ranking import ranking

FILES = Path(__file__).parents[1] / "data" / "figures"
PLAIN = {"penalty": "none", "degree": 1, "folds": 3}


def autoregression(rng, rows, correlation=0.9):
    return lfilter([1], [1, -correlation], rng.normal(size=rows + 100))[100:]


def series(rows=120):
    months = pl.date_range(pl.date(2000, 1, 1), pl.date(2030, 1, 1), "1mo", eager=True)
    return pl.DataFrame(
        {"date": months[:rows], "y": 100 + np.random.default_rng(0).normal(1, 2, rows).cumsum()}
    ), months


@pytest.mark.parametrize("name", ["patient_id", "Subject", "PatientID", "id", "store_id"])
def test_repeated_subjects_are_held_out_whole(name):
    frame = pl.read_csv(FILES / "repeated-id.csv").rename({"patient_id": name})
    model = riata.fit(frame, "y", "ridge", folds=5)
    assert model.verdict == "no signal"
    assert f"grouped by {name}" in model.record.performance.validation
    evidence = model.record.diagnosis.evidence
    assert f"rows in {frame[name].n_unique()} groups by {name}, the model" in evidence
    assert "More groups or other predictors" in evidence
    assert any(f"{name} names subjects" in note for note in model.notes)


def test_labels_that_fix_the_other_columns_are_subjects_whatever_their_name():
    frame = pl.read_csv(FILES / "repeated-id.csv")
    frame = frame.with_columns(tree=pl.format("t{}", "patient_id")).drop("patient_id")
    assert (
        "grouped by tree" in riata.fit(frame, "y", "ridge", folds=3).record.performance.validation
    )
    assert riata.fit(frame, "y", "ridge", groups="none", folds=5).record.performance.r_squared > 0.5


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("household", np.arange(200) ** 2 // 3000),
        ("student", np.arange(200) % 2),
        ("region_id", np.arange(200) % 8),
    ],
)
def test_sizes_and_kinds_stay_predictors(name, values):
    model = riata.fit(pl.DataFrame({name: values, "y": values + np.arange(200) % 3}), "y", **PLAIN)
    assert name in model.coefficients


def test_a_series_is_validated_forwards_and_its_next_date_is_no_extrapolation():
    frame, months = series()
    model = riata.fit(frame, "y")
    assert model.heldout_error == riata.fit(frame, "y", time="date").heldout_error
    assert "shuffled" in riata.fit(frame, "y", time="none", **PLAIN).record.performance.validation
    scored = model.predict(pl.DataFrame({"date": months[[120, 300]]}))
    assert scored["flags"].to_list() == ["", "extrapolated: date (years)"]
    assert scored[0, "prediction"] == pytest.approx(frame[-1, "y"], rel=0.15)


def test_dates_of_separate_events_are_no_series():
    rng = np.random.default_rng(1)
    born = pl.Series(rng.choice(20_000, 100, replace=False)).cast(pl.Date)
    model = riata.fit(pl.DataFrame({"born": born, "y": rng.normal(size=100)}), "y", **PLAIN)
    assert "shuffled" in model.record.performance.validation


def grouped(rng):
    group = np.arange(300) % 25
    x = rng.normal(size=25)[group] + rng.normal(0, 0.3, 300)
    return table(x, x + rng.normal(size=25)[group] + rng.normal(size=300), g=group), {"groups": "g"}


def serial(rng):
    x = autoregression(rng, 300)
    return table(x, x + autoregression(rng, 300), t=np.arange(300)), {"time": "t", "ignore": "t"}


def trend(rng):
    return table(np.arange(300), np.arange(300) + autoregression(rng, 300)), {"time": "x0"}


def panel(rng):
    t = np.arange(400) // 4
    x = autoregression(rng, 100, 0.6)[t] + rng.normal(0, 0.3, 400)
    y = x + autoregression(rng, 100, 0.6)[t] + rng.normal(0, 0.3, 400)
    return table(x, y, t=t), {"time": "t", "ignore": "t"}


def overdispersed(rng):
    x = rng.uniform(0, 2, 300)
    return table(x, rng.poisson(rng.gamma(2, np.exp(1 + x) / 2))), {"loss": "poisson"}


def covers(make, seed):
    """Whether the slope, which is 1, is within 1.96 standard errors; from the fit's own stages."""
    from riata.model.judge.standard_errors import standard_errors
    from riata.model.options import FitOptions
    from riata.model.prepare.stage import prepare
    from riata.model.read.stage import read
    from riata.model.select.stage import select

    frame, given = make(np.random.default_rng([5, seed]))
    options = FitOptions(**PLAIN, **given)
    data = prepare(read(frame, "y", options), options)
    fit = select(data, options).fit.final
    return abs(fit.coefs[0, 0, 0] - 1) < 1.96 * standard_errors(data, fit).values[0]


@pytest.mark.parametrize("make", [grouped, serial, trend, panel, overdispersed])
def test_confidence_intervals_cover(make):
    assert 0.88 <= np.mean([covers(make, seed) for seed in range(100)]) < 1
    frame, options = make(np.random.default_rng(0))
    assert "Standard errors are robust" in str(riata.fit(frame, "y", **PLAIN, **options))


def test_grouped_standard_errors_are_the_jackknife_of_refits():
    frame, options = grouped(np.random.default_rng(2))
    x, y, group = (frame[name].to_numpy() for name in ("x0", "y", "g"))
    slopes = np.array([np.polyfit(x[group != k], y[group != k], 1)[0] for k in range(25)])
    jackknife = np.sqrt(((slopes - np.polyfit(x, y, 1)[0]) ** 2).sum() * 24 / 25)
    model = riata.fit(frame, "y", **PLAIN, **options)
    assert model.standard_errors["x0"] == pytest.approx(jackknife)
    assert model.record.estimate.degrees_of_freedom == 24


def test_a_tuned_degree_has_no_standard_errors():
    model = riata.fit(grouped(np.random.default_rng(3))[0].drop("g"), "y", "none")
    assert model.standard_errors is None
    assert any("chose the degree" in note for note in model.notes)


def test_the_accuracy_bound_holds_for_groups():
    failures = 0
    for seed in range(30):
        rng, group = np.random.default_rng([6, seed]), np.arange(400) % 20
        x = rng.choice([-1.0, 1.0], 20)
        y = (x > 0) ^ (rng.random(20) < 0.25)  # No model is right on over 75% of new groups.
        frame = table(x[group], y[group], g=group)
        model = riata.fit(frame, "y", "ridge", 0.1, groups="g", folds=4)
        failures += model.record.performance.accuracy.at_least > 0.75
    assert failures <= 3


def test_auc_is_near_a_half_on_noise_and_its_interval_says_so():
    results = riata.fit(FILES / "auc.csv", "y").record.performance
    assert results.auc == pytest.approx(0.5, abs=0.15)
    assert results.auc_interval[0] < 0.5 < results.auc_interval[1]


def test_auc_pairs_only_the_rows_of_one_model():
    rng = np.random.default_rng(7)
    models, positive, w = rng.integers(3, size=60), rng.random(60) < 0.4, rng.random(60)
    scores = (rng.normal(size=60) + positive).round() + 10 * models
    pairs = np.outer(w * positive, w * ~positive) * (models[:, None] == models)
    right = (np.sign(scores[:, None] - scores) + 1) / 2
    curve = ranking("", positive, scores, w, models).roc
    assert curve.auc == pytest.approx((pairs * right).sum() / pairs.sum())
    assert np.trapezoid(curve.true_positive_rates, curve.false_positive_rates) == pytest.approx(
        curve.auc, abs=0.01
    )


def panel(unit, labels, time, times, seed=0):
    """Each unit has its own level, and one row at each time."""
    rng = np.random.default_rng(seed)
    own = np.repeat(rng.normal(size=len(labels)), len(times))
    x = rng.normal(size=len(own))
    columns = {unit: np.repeat(labels, len(times)), time: np.tile(times, len(labels)), "x": x}
    return pl.DataFrame(columns | {"y": 3 * own + x + rng.normal(size=len(own))})


@pytest.mark.parametrize(
    ("unit", "labels", "time", "times", "validation"),
    [
        ("Subject", range(6), "hour", range(8), "grouped by Subject"),
        ("Cow", [f"B{k}" for k in range(12)], "lactation", range(5), "grouped by Cow"),
        ("firm", range(30), "year", range(1990, 1996), "grouped by firm"),
        ("jar", [f"J{k}" for k in range(24)], "week", range(5), "grouped by jar"),
        ("country", list("ABCDEFGHIJKL"), "year", range(1990, 2005), "by year"),
        ("tree", [f"{c}wood" for c in "ABCDEFGHIJKL"], "dose", range(8), "shuffled"),
        ("recipe", list("ABCDEF"), "week", range(12), "shuffled"),
        ("age", range(20, 50), "week", range(6), "shuffled"),
    ],
)
def test_units_followed_over_time_are_told_from_kinds(unit, labels, time, times, validation):
    model = riata.fit(panel(unit, list(labels), time, list(times)), "y", degree=1)
    assert validation in model.record.performance.validation
    assert any(term.startswith(unit) for term in model.coefficients) == (
        "grouped" not in validation
    )


def test_decimal_years_have_seasons(tmp_path):
    months = np.arange(120)
    season = np.array([5, 3, 0, -2, -4, -6, -5, -3, 0, 2, 4, 6.0])
    noise = np.random.default_rng(0).normal(0, 0.1, 120)
    frame = pl.DataFrame({"time": (1990 + months / 12).round(2), "y": season[months % 12] + noise})
    riata.fit(frame, "y", save=tmp_path / "model.json")
    ahead = pl.DataFrame({"time": 2000 + np.arange(12) / 12})
    found = riata.load(tmp_path / "model.json").predict(ahead)["prediction"]
    assert np.abs(found.to_numpy() - season).max() < 0.2


def test_a_column_of_frequencies_beside_labels_counts_the_rows():
    cells = {"arm": list("aabbcc"), "cured": ["yes", "no"] * 3, "Freq": [90, 10, 50, 50, 10, 90]}
    model = riata.fit(pl.DataFrame(cells), "cured")
    assert (model.record.performance.rows, model.verdict) == (300, "good")


def test_intervals_cover_new_subjects_whose_rows_miss_together():
    def subjects(rng, count, rows):
        size, own = rng.normal(size=(2, count)).repeat(rows, axis=1)
        y = size + own + 0.2 * rng.normal(size=count * rows)
        return pl.DataFrame({"patient_id": np.arange(count).repeat(rows), "size": size, "y": y})

    covered = []
    for rng in map(np.random.default_rng, range(12)):
        model, new = riata.fit(subjects(rng, 100, 30), "y", **PLAIN), subjects(rng, 2000, 1)
        ends = model.predict(new, interval=0.9)
        covered.append(new["y"].is_between(ends["lower"], ends["upper"]).mean())
    assert 0.87 < np.mean(covered) < 0.94
