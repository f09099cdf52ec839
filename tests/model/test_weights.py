"""Weights, counts and offsets, against statsmodels and against the rows written out."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from situations import table

import riata

FILES = Path(__file__).parents[1] / "data" / "figures"
PLAIN = {"penalty": "none", "degree": 1, "folds": 3}


def errors_of(model):
    return [model.record.estimate.intercept_standard_error, *model.standard_errors.values()]


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("role", ["weights", "counts"])
def test_whole_weights_give_the_standard_errors_of_statsmodels(loss, role):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(80, 2)), rng.integers(1, 40, 80)
    y = X[:, 0] + rng.logistic(size=80)
    y = (y > 0) * 1.0 if loss == "logistic" else y
    family = sm.families.Binomial() if loss == "logistic" else sm.families.Gaussian()
    kind = {"freq_weights" if role == "counts" else "var_weights": w}
    truth = sm.GLM(y, sm.add_constant(X), family, **kind).fit(tol=1e-12)
    model = riata.fit(table(X, y, w=w), "y", **{role: "w"}, **PLAIN)
    assert_allclose(errors_of(model), truth.bse, rtol=1e-5)
    if loss == "logistic":
        assert_allclose(list(model.confidence_intervals().values()), truth.conf_int()[1:], 1e-5)
        assert_allclose(list(model.odds_ratios.values()), np.exp(truth.params[1:]), 1e-5)


def test_a_rate_with_weights_is_a_count_with_an_exposure():
    path, frame = FILES / "exposure.csv", pl.read_csv(FILES / "exposure.csv")
    X = sm.add_constant(frame["young"].to_numpy())
    counts, exposure = frame["claims"].to_numpy(), frame["exposure"].to_numpy()
    truth = sm.GLM(counts, X, sm.families.Poisson(), exposure=exposure).fit(tol=1e-12)
    rate = riata.fit(path, "rate", loss="poisson", weights="exposure", ignore="claims", **PLAIN)
    count = riata.fit(path, "claims", exposure="exposure", ignore="rate", **PLAIN)
    for model in (rate, count):
        assert model.standard_errors["young"] == pytest.approx(0.0188, abs=5e-5)
        assert_allclose(errors_of(model), truth.bse, rtol=1e-6)
    assert_allclose(count.predict(frame)["prediction"], truth.fittedvalues, rtol=1e-6)
    assert count.train_error == pytest.approx(truth.deviance / len(frame))
    assert count.record.performance.baseline_error == pytest.approx(
        truth.null_deviance / len(frame), rel=0.01
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "gamma"])
def test_an_offset_reaches_the_saved_model(loss, tmp_path):
    rng = np.random.default_rng(1)
    X, known = rng.normal(size=(150, 2)), rng.normal(size=150)
    score = known + X[:, 0] / 2
    y = {
        "squared": score + rng.normal(size=150),
        "logistic": (score + rng.logistic(size=150) > 0) * 1.0,
        "poisson": rng.poisson(np.exp(score)),
        "gamma": rng.gamma(4, np.exp(score) / 4),
    }[loss]
    frame = table(X, y, known=known)
    riata.fit(frame, "y", "ridge", 0.1, loss=loss, offset="known", folds=3, save=tmp_path / "m")
    model, truth = (
        riata.load(tmp_path / "m"),
        riata.solve(X, y, 0.1, l1_ratio=0, loss=loss, offset=known),
    )
    column = "probability_1" if loss == "logistic" else "prediction"
    assert_allclose(model.predict(frame)[column], truth.predict(X, known), rtol=1e-6)
    with pytest.raises(riata.InputError, match="known"):
        model.predict(frame.drop("known"))
    with pytest.raises(riata.InputError, match="'known' is empty on row 2"):
        model.predict(frame.head(2).with_columns(known=pl.Series([1.0, None])))


def test_no_exposure_drops_a_row_unless_it_has_events():
    frame = pl.DataFrame({"x": range(12), "years": [0, *range(1, 12)], "y": [0, 1, 3] * 4})
    model = riata.fit(frame, "y", exposure="years", **PLAIN)
    assert "Left out 1 row of zero exposure." in model.notes
    assert model.predict(frame)[0, "prediction"] == 0
    with pytest.raises(riata.InputError, match=r"row 1 .*exposure is 0"):
        riata.fit(frame.with_columns(pl.col("y") + 1), "y", exposure="years")


@pytest.mark.parametrize("role", ["counts", "weights"])
def test_a_frequency_table_is_its_rows_written_out(role):
    frame = pl.read_csv(FILES / "count-weights.csv")
    rows = frame[np.arange(len(frame)).repeat(frame["n"].to_numpy())].drop("n")
    counted, written = (
        riata.fit(frame, "died", degree=1, **{role: "n"}),
        riata.fit(rows, "died", degree=1),
    )
    assert counted.record.performance == written.record.performance
    assert (counted.verdict, counted.coefficients) == ("good", written.coefficients)
    assert counted.record.performance.auc == pytest.approx(0.756, abs=0.005)


def test_huge_counts_take_bounded_room_and_keep_their_worth():
    frame = pl.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [4e8, 1e8, 2e8, 3e8]})
    model = riata.fit(frame, "y", counts="n", **PLAIN)
    assert model.coefficients["x"] == pytest.approx(np.log(6))
    assert model.standard_errors["x"] == pytest.approx((1 / frame["n"]).sum() ** 0.5, rel=1e-6)
    assert model.record.performance.rows == pytest.approx(1e9)


@pytest.mark.parametrize("columns", [1, 30])
def test_survey_weights_never_put_a_row_on_both_sides(columns):
    rng = np.random.default_rng(2)
    X = rng.integers(0, 4, (100, columns))
    frame = table(X, rng.integers(0, 2, 100), w=rng.integers(500, 3000, 100))
    model = riata.fit(frame, "y", "ridge", weights="w", folds=4)
    assert (model.verdict, model.record.performance.heldout_rows) == ("no signal", 100)


def test_sampling_weights_of_any_scale_give_the_same_standard_errors():
    rng = np.random.default_rng(3)
    X, w = rng.normal(size=(400, 2)), rng.lognormal(size=400)
    y = (X[:, 0] + rng.logistic(size=400) > 0) * 1.0
    glm = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=w)
    found = [
        errors_of(riata.fit(table(X, y, w=w * s), "y", weights="w", **PLAIN)) for s in (1e-3, 1e3)
    ]
    assert_allclose(*found, rtol=1e-6)
    assert_allclose(found[0], glm.fit(cov_type="HC0").bse, rtol=0.15)


def test_intervals_follow_the_weights():
    model = riata.fit(FILES / "interval-weights.csv", "y", weights="w")
    scored = model.predict(pl.DataFrame({"a": [0.0], "b": [0.0]}), 0.9)
    assert (scored[0, "upper"] - scored[0, "lower"]) / 2 == pytest.approx(1.7, abs=0.3)
    weighed = model.predict(pl.DataFrame({"a": 0.0, "b": 0.0, "w": [1.0, 1e-6, None]}), 0.9)
    widths = (weighed["upper"] - weighed["lower"]).to_numpy()
    assert widths[0] == widths[2] == scored[0, "upper"] - scored[0, "lower"]
    assert widths[1] > 20 * widths[0]


def test_accuracy_is_weighted():
    rng = np.random.default_rng(4)
    x, heavy = rng.normal(size=400), np.arange(400) < 200
    frame = table(x, (x > 0) == heavy, w=np.where(heavy, 1.0, 1e-4))
    hits = riata.fit(frame, "y", "ridge", 1e-3, weights="w", degree=1).record.performance.accuracy
    assert 0.97 < hits.share < 1
    assert hits.at_least < 0.05 ** (1 / 201)  # what 200 faultless rows would show
