"""The verdict's words are true of the model, and two classes are modelled the natural way round."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from situations import cosine, curved, linear, noise, table

import riata
from riata.cli import main

FILES = Path(__file__).parents[1] / "data" / "figures"


def evidence(model):
    return model.record.diagnosis.evidence


def test_a_model_far_worse_than_the_mean_is_overfit_and_its_wild_row_is_named():
    frame = linear(np.random.default_rng(0), 200, 2, 2)
    frame[17, "x0"] = 300.0
    model = riata.fit(frame, "y", "none", degree=3)
    assert model.verdict == "overfit"
    assert re.search(r"row 18 of the frame \(y = \S+, x0 = 300", evidence(model))


@pytest.mark.parametrize("options", [{}, {"penalty": "none", "degree": 1}])
def test_a_mistyped_value_is_named(options):
    text = evidence(riata.fit(FILES / "one-typo.csv", "y", **options))
    assert re.search(r"line 10 of one-typo.csv \(y = 440, x = 20\)", text)
    assert "suits" not in text


def test_rows_that_alone_make_the_fit_are_named():
    frame = noise(np.random.default_rng(1), 60)
    frame[3, "x0"], frame[3, "y"], frame[44, "x0"], frame[44, "y"] = 100.0, 100.0, 101.0, 101.0
    model = riata.fit(frame, "y", "none", degree=1)
    assert model.verdict == "no signal"
    assert all(words in evidence(model) for words in ("steer", "row 4 ", "row 45 "))


def test_ordinary_noise_names_no_rows():
    frames = (linear(np.random.default_rng([2, k]), 15 + 5 * k, 2, 2) for k in range(20))
    assert sum("Check" in evidence(riata.fit(f, "y", "none", folds=5)) for f in frames) <= 1


def test_a_logarithm_that_fails_in_the_targets_own_units_is_not_good():
    rng = np.random.default_rng(3)
    x = rng.lognormal(0, 1, 200)
    model = riata.fit(
        table(x, x * rng.lognormal(0, 0.2, 200)), "y", "none", degree=1, log_target=True
    )
    assert model.record.performance.r_squared > 0.3
    assert model.verdict != "good"
    frame = table(np.c_[x, x > 1], x * rng.lognormal(0, 0.2, 200))
    figures = riata.fit(frame, "y", "ridge", 1e3, log_target=True, folds=30).record.performance
    assert figures.original_scale_baseline_error == pytest.approx(frame["y"].var(), rel=0.03)


def test_the_unpenalized_columns_alone_are_a_rival():
    frame = linear(np.random.default_rng(4), 150, 10, 1)
    alone = riata.fit(frame["x0", "y"], "y", "none", degree=1)
    model = riata.fit(frame, "y", "lasso", unpenalized="x0")
    assert "unpenalized columns alone do as well" in evidence(model)
    errors = {rival.name: rival.heldout_error for rival in model.record.diagnosis.rivals}
    assert errors["using the unpenalized columns alone"] == pytest.approx(alone.heldout_error)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (cosine, "--penalty none --degree 1"),
        (cosine, "--degree 20 --penalty none"),
        (curved, "--penalty lasso"),
        (linear, "--lambda 100"),
    ],
)
def test_a_remedy_runs_where_it_is_pasted_and_gives_what_it_promised(
    make, options, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("my data").mkdir()
    make(np.random.default_rng(5)).write_csv("my data/t.csv")
    main(["fit", "my data/t.csv", "--target", "y", *options.split(), "--save", "m.json"])
    saved = riata.load("m.json")
    capsys.readouterr()
    assert main(shlex.split(saved.remedy)[1:]) == 0
    promised = re.search(r" to (\S+), and is better", evidence(saved))[1]
    assert f"held-out {promised}," in " ".join(capsys.readouterr().out.split())


def test_misses_are_given_in_the_targets_units():
    rng = np.random.default_rng(6)
    x = rng.normal(size=4000)
    model = riata.fit(table(x, 1e4 * (x + rng.normal(size=4000))), "y", "none", degree=1)
    figures = model.record.performance
    assert (figures.half_within, figures.nine_in_ten_within) == pytest.approx(
        (6745, 16449), rel=0.05
    )
    assert "half within" in str(model)
    assert f"{model.heldout_error:,.0f}" not in str(model)


def outcomes(labels, rows=300, shift=0.0):
    rng = np.random.default_rng(7)
    x = rng.normal(size=rows)
    return table(x, np.where(x + shift + rng.logistic(size=rows) > 0, *labels))


@pytest.mark.parametrize(
    "labels",
    [
        ("case", "control"),
        ("Yes", "No"),
        ("died", "survived"),
        ("Admitted", "Rejected"),
        ("fraud", "legit"),
        ("diabetic", "non-diabetic"),
        ("pear", "apple"),
    ],
)
def test_the_natural_event_is_modelled(labels):
    frame, options = outcomes(labels), {"penalty": "none", "degree": 1, "folds": 3}
    model, other = (
        riata.fit(frame, "y", **options),
        riata.fit(frame, "y", positive_class=labels[1], **options),
    )
    assert model.coefficients["x0"] == pytest.approx(-other.coefficients["x0"])
    assert model.coefficients["x0"] > 0
    assert f"{np.exp(model.coefficients['x0']):.4g}" in str(model)
    assert model.predict(frame).columns == other.predict(frame).columns
    assert model.predict(frame)["prediction"].equals(other.predict(frame)["prediction"])


def test_a_rare_outcome_gets_a_threshold_that_catches_it(tmp_path):
    frame = outcomes((1, 0), 6000, -5)
    riata.fit(frame, "y", "none", degree=1, folds=3, save=tmp_path / "m")
    model = riata.load(tmp_path / "m")
    figures, scored = model.record.performance, model.predict(frame)
    assert figures.threshold == pytest.approx(frame["y"].mean(), rel=0.01)
    assert figures.sensitivity == pytest.approx(
        scored["prediction"].filter(frame["y"] == 1).mean(), abs=0.05
    )
    assert min(figures.sensitivity, figures.specificity) > 0.55
    halved = riata.fit(frame, "y", "none", degree=1, folds=3, threshold=0.5)
    assert "catches 0% of those rows" in evidence(halved)


@pytest.mark.parametrize("options", [{"threshold": 0.2}, {"positive_class": 1}])
def test_options_for_two_classes_are_refused_for_numbers(options):
    with pytest.raises(riata.InputError, match="two classes"):
        riata.fit(pl.DataFrame({"x": range(9), "y": range(9)}), "y", **options)


def test_one_gap_does_not_make_overlapping_classes_separable():
    frame = outcomes((1, 0))
    whole = riata.fit(frame, "y", "none", degree=1, folds=3)
    frame[5, "x0"] = None
    model = riata.fit(frame, "y", "none", degree=1, folds=3)
    assert model.coefficients == pytest.approx(whole.coefficients, rel=0.05)


def test_a_wild_model_is_not_called_rigid_because_curves_beat_it():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-2, 2, (2, 400))
    frame = pl.DataFrame({"a": a, "b": b, "y": np.sin(3 * a) + a * b + rng.normal(0, 0.1, 400)})
    frame[17, "a"] = 300.0
    assert riata.fit(frame, "y", "none", degree=3).verdict == "overfit"


@pytest.mark.parametrize("bend", [0, 2])
def test_a_dear_cubic_is_tried_only_if_it_promises_a_gain(monkeypatch, bend):
    monkeypatch.setattr("riata.model.judge.rivals._MOST_UNSCREENED", 0)
    monkeypatch.setattr("riata.model.select.smooth.automatic._MOST_CELLS", 0)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 900))
    kinds = np.array(["u", "v", "w"])[np.digitize(a + bend * b**2 + rng.logistic(size=900), [0, 2])]
    model = riata.fit(pl.DataFrame({"a": a, "b": b, "y": kinds}), "y", folds=3)
    tried = [rival.name for rival in model.record.diagnosis.rivals]
    assert ("a cubic in each number" in tried, model.verdict) == (
        (True, "underfit") if bend else (False, "good")
    )
