"""Gamma, Tweedie, Huber and quantile regression against scikit-learn's, run to the end."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

import riata.sklearn
from riata.losses import Quantile

rng = np.random.default_rng(0)
X, W = rng.normal(size=(90, 4)), rng.uniform(0.2, 3, 90)
Y = rng.gamma(8, np.exp(1 + X[:, 0] / 3) / 8)
TIGHT = {"tol": 1e-12, "max_iter": 10_000}


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("GammaRegressor", {"alpha": 0.1, **TIGHT}),
        *[("TweedieRegressor", {"power": p, "alpha": 0.1, **TIGHT}) for p in (0, 1, 1.5, 3)],
        ("TweedieRegressor", {"power": -1, "alpha": 5, **TIGHT}),
        ("TweedieRegressor", {"power": 0, "link": "log", **TIGHT}),
        ("TweedieRegressor", {"power": 2, "link": "identity", **TIGHT}),
        ("HuberRegressor", TIGHT),
        ("HuberRegressor", {"epsilon": 2, "alpha": 30, "fit_intercept": False, **TIGHT}),
        ("QuantileRegressor", {"alpha": 0}),
        ("QuantileRegressor", {"alpha": 0.03, "quantile": 0.8, "fit_intercept": False}),
    ],
)
def test_the_same_model(name, parameters, storage):
    ours = getattr(riata.sklearn, name)(**parameters).fit(storage(X), Y, W)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(linear_model, name)(**parameters).fit(X, Y, W)
    # Its Huber fit stops once the objective falls slowly, whatever `tol` is.
    tolerance = 1e-3 if name == "HuberRegressor" else 2e-6
    assert_allclose(ours.coef_, theirs.coef_, atol=tolerance)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=10 * tolerance)
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y), abs=tolerance)
    if name == "HuberRegressor":
        assert ours.scale_ == pytest.approx(theirs.scale_, rel=tolerance)
        assert_array_equal(ours.outliers_, theirs.outliers_)


def test_the_gradient_of_hubers_objective_vanishes():
    model = riata.sklearn.HuberRegressor(alpha=3).fit(X, Y, W)
    z = ((Y - model.predict(X)) / model.scale_).clip(-1.35, 1.35)
    assert_allclose([*(W * z @ X - 3 * model.coef_), W @ z, W @ (z**2 - 1)], 0, atol=1e-6)


def test_a_huber_scale_that_collapses_gives_least_absolute_deviations():
    y = X[:, 0] + 50 * (np.arange(90) < 9)
    model = riata.sklearn.HuberRegressor().fit(X, y)
    assert_allclose(model.coef_, [1, 0, 0, 0], atol=1e-12)
    assert_array_equal(model.outliers_, np.arange(90) < 9)


def test_a_huber_scale_may_collapse_on_more_columns_than_a_quantile_fit_takes():
    own = np.random.default_rng(1)
    wide, y = sparse.random_array((200, 9000), density=0.01, rng=own).tocsr(), own.normal(size=200)
    model = riata.sklearn.HuberRegressor(fit_intercept=False).fit(wide, y)
    assert_allclose(model.coef_, np.linalg.pinv(wide.toarray()) @ y, atol=1e-3)
    assert not model.outliers_.any()


def test_huber_is_optimal_on_thousands_of_rare_levels():
    own, rows = np.random.default_rng(2), 25_000
    levels = own.zipf(1.1, (rows, 3)) % [9000, 300, 20] + np.array([0, 9000, 9300])
    table = sparse.csr_array((np.ones(3 * rows), (np.repeat(np.arange(rows), 3), levels.ravel())))
    y = table @ own.normal(size=9320) + own.standard_t(3, rows)
    model = riata.sklearn.HuberRegressor().fit(table, y)
    pulls = ((y - model.predict(table)) / model.scale_).clip(-1.35, 1.35)
    assert_allclose(table.T @ pulls / rows, 1e-4 * model.coef_ / rows, atol=1e-6)
    assert_allclose(np.mean(pulls**2), 1, rtol=1e-5)


def test_riatas_own_regressor_takes_a_loss_object():
    model = riata.sklearn.RiataRegressor(0.01, loss=Quantile(0.9)).fit(X, Y)
    assert_allclose(model.predict(X), riata.solve(X, Y, 0.01, loss=Quantile(0.9)).predict(X))
