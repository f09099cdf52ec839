"""Losses with parameters, the lasso's variants, metrics and out-of-fold predictions in `fit`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from situations import linear, table

import riata
from riata import InputError, plots

rng = np.random.default_rng(0)
X, YEARS, TRIALS = rng.normal(size=(600, 3)), rng.uniform(0.2, 2, 600), rng.integers(2, 9, 600)
RATE, DESIGN = np.exp(0.3 + 0.6 * X[:, 0] - 0.4 * X[:, 1]), sm.add_constant(X)
CLAIMS = 100 * rng.gamma(2 * rng.poisson(RATE * YEARS))
COUNTS = rng.poisson(rng.gamma(2, RATE * YEARS / 2))
SHARES = rng.binomial(TRIALS, RATE / (1 + RATE)) / TRIALS
HEAVY = X[:, 0] + rng.standard_t(2, 600)
PLAIN = {"penalty": "none", "degree": 1}


def estimates(model):
    return [model.intercept, *model.coefficients.values()]


def test_tweedie_with_an_exposure_and_its_lift_chart(tmp_path):
    frame, loss = table(X, CLAIMS, years=YEARS), riata.losses.Tweedie(1.3)
    riata.fit(frame, "y", loss=loss, exposure="years", save=tmp_path / "m.json", **PLAIN)
    model = riata.load(tmp_path / "m.json")
    family = sm.families.Tweedie(var_power=1.3)
    truth = sm.GLM(CLAIMS, DESIGN, family, exposure=YEARS).fit(tol=1e-13)
    assert_allclose(estimates(model), truth.params, rtol=1e-6)
    assert_allclose(model.predict(frame)["prediction"], truth.mu, rtol=1e-6)
    assert "(power 1.3)" in str(model)
    assert "Relativity" in str(model)
    lift = model.record.diagnostics.lift
    assert np.mean(lift.actual) == pytest.approx(1, abs=0.03)
    assert lift.actual[0] < 0.5 < 2 < lift.actual[-1]
    assert_allclose(plots.lift(model).lines[1].get_ydata(), lift.actual)


def test_the_negative_binomial_is_at_its_joint_maximum():
    frame = table(X, COUNTS, years=YEARS)
    model = riata.fit(frame, "y", loss="negative_binomial", exposure="years", **PLAIN)
    truth = sm.NegativeBinomial(COUNTS, DESIGN, exposure=YEARS).fit(method="newton", disp=0)
    assert_allclose(estimates(model), truth.params[:-1], rtol=1e-5)
    assert model.to_dict()["loss_parameters"] == {"theta": pytest.approx(1 / truth.params[-1])}


def test_shares_of_trials_give_the_binomial_fit_and_its_errors():
    frame = table(X, SHARES, trials=TRIALS)
    model = riata.fit(frame, "y", loss="logistic", weights="trials", **PLAIN)
    truth = sm.GLM(SHARES, DESIGN, sm.families.Binomial(), var_weights=TRIALS).fit(tol=1e-13)
    assert_allclose(estimates(model), truth.params, rtol=1e-6)
    assert_allclose([*model.standard_errors.values()], truth.bse[1:], rtol=1e-6)
    scored = model.predict(frame, interval=0.9)
    assert 0 <= scored["lower"].min() < scored["upper"].max() <= 1


def test_a_quantile_has_its_share_of_the_heldout_rows_below_it():
    model = riata.fit(table(X, HEAVY), "y", loss="quantile:0.8", **PLAIN)
    assert_allclose(estimates(model), sm.QuantReg(HEAVY, DESIGN).fit(0.8).params, atol=1e-3)
    assert model.record.performance.share_below == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize(("loss", "shift"), [("huber", 0), ("quantile:0.75", 0.2 * 0.816)])
def test_the_automatic_model_is_robust_too(loss, shift):
    y = np.sin(2 * X[:, 0]) + 0.2 * (HEAVY - X[:, 0]) + 1e3 * (np.arange(600) % 50 == 0)
    model, grid = riata.fit(table(X, y), "y", loss=loss), np.linspace(-1.5, 1.5, 30)
    found = model.predict(table(np.outer(grid, [1, 0, 0]), grid))["prediction"]
    assert_allclose(found, np.sin(2 * grid) + shift, atol=0.2)
    assert model.violation < 1e-6
    assert model.verdict == "good"
    assert "weak:" not in model.record.diagnosis.evidence


def test_huber_loss_passes_over_wild_targets():
    y = X[:, 0] + 0.1 * np.clip(HEAVY - X[:, 0], -2, 2) + 1e4 * (np.arange(600) % 50 == 0)
    assert riata.fit(table(X, y), "y", loss="huber").coefficients["x0"] == pytest.approx(
        1, abs=0.03
    )


@pytest.mark.parametrize("loss", ["tweedie", "negative_binomial", "logistic"])
def test_the_automatic_model_finds_a_curve_under_each_likelihood(loss):
    mean, draw = np.exp(1.5 * np.cos(2 * X[:, 0])), np.random.default_rng(1)
    y = draw.binomial(10, mean / (1 + mean)) / 10 if loss == "logistic" else draw.poisson(mean)
    model = riata.fit(table(X, y), "y", loss=loss)
    assert (model.record.estimate.basis, model.effects[0].name) == ("smooth", "x0")
    assert model.violation < 1e-6


@pytest.mark.parametrize(
    ("penalty", "keywords"),
    [("adaptive", lambda _: {"adaptive": True}), ("relaxed", lambda e: {"relax": e.relax})],
)
def test_a_variant_of_the_lasso_is_the_engines_at_what_was_tuned(penalty, keywords):
    frame = linear(np.random.default_rng(3), 150, 12, 3)
    model = riata.fit(frame, "y", penalty)
    arrays = frame.drop("y").to_numpy(), frame["y"].to_numpy()
    truth = riata.solve(*arrays, model.lam, **keywords(model.record.estimate))
    assert_allclose([*model.coefficients.values()], truth.coef, atol=1e-8)
    assert 3 <= np.count_nonzero(truth.coef) < 12
    assert model.verdict == "good"


def test_the_group_lasso_takes_a_category_whole_or_not_at_all():
    town, shop = np.random.default_rng(1).choice(list("abcde"), (2, 600))
    y = X[:, 0] + 2 * (town == "a") + np.random.default_rng(2).normal(size=600)
    model = riata.fit(table(X, y, town=town, shop=shop), "y", "group-lasso", rule="1se")
    kept = [name for name, value in model.coefficients.items() if value and "=" in name]
    assert kept == [f"town={level}" for level in "abcde"]


def test_a_metric_chooses_the_lam_at_which_it_is_least_on_the_same_folds():
    frame = table(X, HEAVY)
    model = riata.fit(frame, "y", "ridge", metric="mae", out_of_fold=True)
    curve, folds = model.record.diagnostics.tuning[0], model.out_of_fold["fold"].to_numpy()
    truth = riata.cross_validate(X, HEAVY, folds, lams=curve.lams, l1_ratio=0, metric="mae")
    assert_allclose(curve.error, truth.error, rtol=1e-8)
    assert model.lam == pytest.approx(truth.lam_min)
    misses = model.out_of_fold["prediction"].to_numpy() - HEAVY
    assert model.heldout_error == pytest.approx(np.mean(misses**2))


def test_out_of_fold_predictions_line_up_with_the_table(tmp_path):
    y = np.where(np.arange(600) % 7 == 3, np.nan, HEAVY)
    frame = pd.DataFrame(X, columns=[*"abc"], index=np.arange(600)[::-1]).assign(y=y)
    found = riata.fit(frame, "y", out_of_fold=tmp_path / "held.csv", **PLAIN).out_of_fold
    assert found.index.equals(frame.index)
    assert (found["prediction"].isna() == np.isnan(y)).all()
    test, train = (found["fold"] == 4).to_numpy(), (found["fold"] != 4).to_numpy() & ~np.isnan(y)
    truth = DESIGN[test] @ np.linalg.lstsq(DESIGN[train], y[train])[0]
    assert_allclose(found["prediction"][test], truth)
    assert_allclose(pl.read_csv(tmp_path / "held.csv")["prediction"].to_numpy()[test], truth)


def test_intervals_after_selection_are_the_array_calls_on_the_same_folds():
    y = X[:, 0] + np.random.default_rng(5).normal(size=600)
    model = riata.fit(table(X, y), "y", selection_intervals=True, out_of_fold=True)
    truth = riata.selection_intervals(X, y, [0], folds=model.out_of_fold["fold"].to_numpy())
    assert model.confidence_intervals()["x0"] == pytest.approx((truth.lower[0], truth.upper[0]))
    assert truth.lower[0] < 1 < truth.upper[0]
    assert "95% interval" in str(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "gamma"}, r"is 0.0 on row \d+ .*positive"),
        ({"loss": "poisson:2"}, "takes no value"),
        ({"loss": "tweedie:3"}, "from 1 .* to 2"),
        ({"loss": "quantile:high"}, "level"),
        ({"metric": "auc"}, "cannot be combined with squared"),
        ({"penalty": "group-lasso", "positive": True}, "--positive cannot go with"),
        ({"penalty": "relaxed", "radius": 1}, "cannot go with --penalty relaxed"),
        ({"penalty": "ridge", "selection_intervals": True}, "--penalty lasso"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        riata.fit(table(X, CLAIMS), "y", **options)
