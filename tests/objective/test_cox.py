"""Cox loss against statsmodels, and against sums taken one risk set at a time."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from optimality import partial_likelihood, violation

import riata
from riata.engine.datasets import as_dataset
from riata.losses import Cox, SurvivalCurves, concordance, kaplan_meier

rng = np.random.default_rng(0)
X, W, OFFSET = rng.normal(size=(120, 4)), rng.uniform(0.5, 2, 120), rng.normal(0, 0.3, 120)
STOP = np.ceil(10 * rng.exponential(np.exp(X[:, 1] / 2 - X[:, 0])))
START = np.floor(STOP * rng.random(120) * (rng.random(120) < 0.5))
EVENT, STRATA = rng.random(120) < 0.7, rng.choice(["a", "b", "c"], 120)
Y, PERIODS = np.column_stack([STOP, EVENT]), np.column_stack([START, STOP, EVENT])

every_kind = pytest.mark.parametrize(
    ("y", "loss"),
    [(y, Cox(ties, strata)) for y in (Y, PERIODS) for ties in ("efron", "breslow")
     for strata in (None, STRATA)],
)  # fmt: skip


@every_kind
def test_estimates_and_standard_errors(y, loss):
    entry = START + 0.5 if y is PERIODS else None  # There a row is at risk at its entry.
    truth = sm.PHReg(STOP, X, EVENT, entry, loss.strata, OFFSET, loss.ties).fit(tol=1e-13)
    fit = riata.solve(X, y, 0, loss=loss, offset=OFFSET)
    assert_allclose(fit.coef, truth.params, rtol=1e-7)
    assert_allclose(fit.standard_errors, truth.bse, rtol=1e-7)
    assert (fit.intercept, fit.objective) == (0, pytest.approx(-truth.llf / 120))
    assert_allclose(fit.predict(X, 0), np.exp(X @ fit.coef))


@every_kind
@pytest.mark.parametrize("size", [1, 20, 3000])
def test_value_and_derivatives_at_scores_of_any_size(y, loss, size):
    weights = W * (np.arange(120) % 7 > 0)
    sample, scores, change = as_dataset(X, y, loss, weights, None).sample, size * X[:, 2], X[:, 3]
    bound, targets = loss.on(sample), sample.targets.T

    def truth(step):
        moved = scores + np.longdouble(step) * change
        return partial_likelihood(y, moved, weights, loss.ties, loss.strata)

    each = bound.deviance(targets, scores[None]) / 2 + bound.perfect_loss(targets)
    assert each @ weights == pytest.approx(truth(0)[0], rel=1e-12)
    pull = bound.pull(targets, scores[None].copy())[0]
    assert_allclose(pull * weights, (EVENT - truth(0)[1]).astype(float) * weights, atol=1e-10)
    bent = bound.curvature(targets, scores[None].copy()).product(weights)(change[None].copy())
    slope = (truth(1e-5)[1] - truth(-1e-5)[1]).astype(float) / 2e-5
    assert_allclose(bent[0] * weights.sum(), slope * weights, atol=1e-7)


def test_an_origin_far_off_and_a_far_value_cost_nothing():
    far = X + 1e6
    far[STOP.argmin(), 0] += 1e4
    y = Y.copy()
    y[STOP.argmin()] = 0.5, 1
    fit, rest = riata.solve(far, y, 0, loss="cox"), np.arange(120) != STOP.argmin()
    assert_allclose(fit.coef, riata.solve(X[rest], Y[rest], 0, loss="cox").coef, atol=1e-6)


def test_a_tall_path_whose_steps_use_a_rough_hessian_is_exact():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(9000, 35))
    y = np.c_[rng.exponential(np.exp(-X[:, 0])).clip(max=3).round(1), rng.random(9000) < 0.7]
    path = riata.path(X, y, np.geomspace(0.5, 1e-3, 20), loss=Cox("breslow"))
    scores = X @ path.coefs[-1]
    risks, times = np.exp(scores), np.unique(y[:, 0])
    at_risk = y[:, :1] >= times
    expected = risks * (at_risk @ (y[:, 1] @ (y[:, :1] == times) / (risks @ at_risk)))
    shares = (y[:, 1] - expected) @ X / 9000 / X.std(axis=0) / 1e-3
    used = path.coefs[-1] != 0
    assert_allclose(shares[used], np.sign(path.coefs[-1, used]), atol=1e-6)
    assert np.abs(shares).max() < 1 + 1e-6


def test_splitting_rows_in_time_changes_nothing():
    halves = np.vstack([np.c_[0 * STOP, STOP / 2, 0 * STOP], np.c_[STOP / 2, STOP, EVENT]])
    whole = riata.path(X, Y, loss="cox")
    split = riata.path(np.vstack([X, X]), halves, whole.lams / 2, loss="cox")
    assert_allclose(split.coefs, whole.coefs, atol=1e-6)


def test_a_column_that_orders_the_events_is_refused_without_a_penalty():
    for column in (-STOP, ~EVENT):
        with pytest.raises(riata.InputError, match="separate some events"):
            riata.solve(np.c_[X, column], Y, 0, loss="cox")
        fit = riata.solve(np.c_[X, column], Y, 1e-3, loss="cox")
        assert violation(np.c_[X, column], Y, fit, loss="cox") < 1e-6


def test_a_column_that_is_constant_in_each_stratum_has_no_estimate():
    fit = riata.solve(np.c_[X, STRATA == "a"], Y, 0, loss=Cox(strata=STRATA))
    assert not fit.unique
    assert_allclose(fit.coef, [*riata.solve(X, Y, 0, loss=Cox(strata=STRATA)).coef, 0], atol=1e-8)


@pytest.mark.parametrize("folds", [np.arange(120) % 4, np.arange(120) // 2])
def test_held_out_rows_are_scored_by_what_they_add(folds):
    options, lams = {"loss": Cox(strata=STRATA), "offset": OFFSET}, [0.2, 0.02]
    result = riata.cross_validate(X, PERIODS, folds, lams, weights=W, **options)
    training = W * (folds != 1)

    def deviance(fit):
        more, fewer = (
            partial_likelihood(PERIODS, X @ fit.coef + OFFSET, weights, "efron", STRATA)[0]
            for weights in (W, training)
        )
        return float(2 * (more - fewer) / (W - training).sum())

    errors = [deviance(fit) for fit in riata.path(X, PERIODS, lams, weights=training, **options)]
    assert_allclose(np.diff(result.fold_errors[1]), np.diff(errors), rtol=1e-5)


def test_a_fold_whose_training_rows_have_no_event_is_scored():
    y = np.c_[STOP, np.arange(120) == STOP.argmin()]
    assert np.isfinite(riata.cross_validate(X, y, 3, [0.1, 0.01], loss="cox").error).all()


@pytest.mark.parametrize("y", [Y, PERIODS])
@pytest.mark.parametrize("strata", [None, STRATA])
def test_concordance_against_every_pair(y, strata):
    risks, start = X[:, 0].round(), START if y is PERIODS else -np.ones(120)
    outlasts = (STOP[:, None] < STOP) | ((STOP[:, None] == STOP) & ~EVENT)
    pairs = np.outer(W * EVENT, W) * outlasts * (start < STOP[:, None])
    pairs *= True if strata is None else strata[:, None] == strata
    expected = (pairs * (1 + np.sign(risks[:, None] - risks))).sum() / 2 / pairs.sum()
    assert concordance(y, risks, W, strata) == pytest.approx(expected, rel=1e-12)


def test_kaplan_meier():
    truth, curve = sm.SurvfuncRight(STOP, EVENT), kaplan_meier(Y)
    assert_allclose(curve.times, truth.surv_times)
    assert_allclose(curve.survival, truth.surv_prob, atol=1e-12)
    assert_allclose(curve.standard_errors[:-1], truth.surv_prob_se[:-1])
    assert_allclose(curve.at([0, curve.times[0], 1e9]), [1, *curve.survival[[0, -1]]])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_survival_curves_give_each_row_its_expected_events(ties):
    fit = riata.solve(X + 1e4, Y, 0.02, loss=Cox(ties, STRATA), weights=W, offset=OFFSET)
    curves = SurvivalCurves(fit, X + 1e4, Y, W, OFFSET)
    survival = curves.predict(X + 1e4, STOP, STRATA, OFFSET).diagonal()
    expected = partial_likelihood(Y, X @ fit.coef + OFFSET, W, ties, STRATA)[1].astype(float)
    assert_allclose(survival[~EVENT], np.exp(-expected[~EVENT]), rtol=1e-9)
    with pytest.raises(riata.InputError, match="no stratum 'd'"):
        curves.predict(X[:1], strata=["d"], offset=0)


def test_a_frame_or_a_record_array_serves_as_y():
    frame = pd.DataFrame({"time": STOP, "event": EVENT})
    for y in (frame, frame[["event", "time"]].to_records(index=False)):
        fit = riata.solve(X, y, 0.1, loss="cox")
        assert_allclose(fit.coef, riata.solve(X, Y, 0.1, loss="cox").coef)


def with_row(y, values):
    return np.where(np.arange(120)[:, None] == 7, values, y)


@pytest.mark.parametrize(
    ("y", "strata", "message"),
    [
        (STOP, None, r"\(time, event\)"),
        (with_row(Y, [1, 2]), None, "event 2 at row 7"),
        (with_row(Y, [-1, 1]), None, "negative time -1 at row 7"),
        (with_row(Y, [np.nan, 1]), None, "NaN at row 7"),
        (with_row(PERIODS, [3, 2, 1]), None, "not after its start 3, at row 7"),
        (Y * [1, 0], None, "no events"),
        (Y, STRATA[1:], "strata has 119"),
        (Y, [*STRATA[1:], None], "no label at row 119"),
    ],
)
def test_a_bad_target_is_refused(y, strata, message):
    for call in (riata.path, riata.cross_validate):
        with pytest.raises(riata.InputError, match=message):
            call(X, y, loss=Cox(strata=strata))
