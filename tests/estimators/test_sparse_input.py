"""The least-squares classes on sparse input that is too large to factor at once."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from riata.sklearn import LinearRegression, Ridge, RidgeCV


@pytest.mark.parametrize("kind", ["wide", "repeated rows", "indicators"])
def test_least_squares_has_the_least_norm(kind):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 2500), density=0.01, rng=rng).toarray()
    if kind == "repeated rows":
        X[1], X[2] = X[0], 0
    elif kind == "indicators":
        X = np.hstack([np.eye(levels)[rng.integers(levels, size=3000)] for levels in (200, 400)])
    y = rng.normal(size=len(X))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(LinearRegression().fit(sparse.csr_array(X), y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("alpha", [1.0, 1e-2, 1e-4])
def test_a_slight_ridge_still_settles_full_sets_of_indicators(alpha):
    rng, rows = np.random.default_rng(0), 40_000
    levels = rng.zipf(1.2, (rows, 3)) % [1300, 300, 10] + [0, 1300, 1600]
    X = sparse.csr_array((np.ones(3 * rows), (np.repeat(np.arange(rows), 3), levels.ravel())))
    y, sums = X @ rng.normal(size=1610) + rng.normal(size=rows), X.sum(axis=0)
    gram = (X.T @ X).toarray() - np.outer(sums, sums / rows) + alpha * np.eye(1610)
    expected = np.linalg.solve(gram, X.T @ (y - y.mean()))
    assert_allclose(Ridge(alpha).fit(X, y).coef_, expected, atol=1e-5)


def test_least_squares_on_skewed_levels_has_the_least_norm():
    rng, rows = np.random.default_rng(0), 40_000
    levels = rng.zipf(1.3, (rows, 4)) % [1300, 300, 60, 10] + [0, 1300, 1600, 1660]
    X = sparse.csr_array((np.ones(4 * rows), (np.repeat(np.arange(rows), 4), levels.ravel())))
    y, sums = X @ rng.normal(size=(1670, 2)) + rng.normal(size=(rows, 2)), X.sum(axis=0)
    gram = (X.T @ X).toarray() - np.outer(sums, sums / rows)
    expected = np.linalg.pinv(gram, 1e-10, hermitian=True) @ (X.T @ (y - y.mean(axis=0)))
    assert_allclose(LinearRegression().fit(X, y).coef_.T, expected, atol=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alphas", [(1e-6, 1.0, 1e6), np.geomspace(1e-2, 1e2, 8)])
def test_leave_one_out_equals_refitting(alphas, intercept):
    rng = np.random.default_rng(1)
    X = sparse.random_array((25, 900), density=0.1, rng=rng, format="csr")
    y, weights = rng.normal(size=(25, 2)), rng.uniform(0.5, 2, 25)
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(X, y, weights)
    for row in (0, 7):
        kept = weights * (np.arange(25) != row)
        Z, t = (each - intercept * (kept @ each) / kept.sum() for each in (X.toarray(), y))
        for k, alpha in enumerate(alphas):
            dual = np.linalg.solve(
                kept[:, None] * (Z @ Z.T) + alpha * np.eye(25), kept[:, None] * t
            )
            error = weights[row] * (t[row] - Z[row] @ Z.T @ dual) ** 2
            assert_allclose(model.cv_results_[row, :, k], error, rtol=1e-6)
