"""Callable scorers, weights, `n_jobs`, and estimators that wrap ours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import make_scorer

import riata.sklearn as ours
from riata.sklearn.problem import Models
from riata.support.threads import thread_count

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
y, weights = X @ [1, -2, 0] + rng.normal(size=60), rng.integers(1, 4, 60)


def test_a_scorer_sees_each_candidate_as_it_is():
    def near_ten(model, X, y):
        return -abs(model.alpha - 10)

    assert ours.RidgeCV([1, 10, 100], cv=3, scoring=near_ten).fit(X, y).alpha_ == 10
    logistic = ours.LogisticRegressionCV(alphas=[1, 10, 100], cv=3, scoring=near_ten)
    assert np.ravel(logistic.fit(X, y > 0).alpha_) == 10


def plain(model, X, y):
    return -np.mean((model.predict(X) * 1.0 - y) ** 2)


@pytest.mark.parametrize("scoring", [plain, make_scorer(lambda y, found: np.mean(y == found))])
def test_a_scorer_without_weights_is_used_with_a_warning(scoring):
    for model in (ours.RidgeCV(scoring=scoring), ours.LogisticRegressionCV(scoring=scoring)):
        with pytest.warns(UserWarning, match="does not support sample_weight"):
            model.fit(X, y > 0, weights)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        mine, theirs = (
            module.RidgeCV(cv=3, scoring=scoring).fit(X, y, weights)
            for module in (ours, linear_model)
        )
    assert_allclose(mine.best_score_, theirs.best_score_)


def test_a_weighted_path_is_that_of_repeated_rows():
    alphas, coefs, _ = ours.lasso_path(X, y, alphas=5, sample_weight=weights)
    expected = linear_model.lasso_path(X.repeat(weights, 0), y.repeat(weights), alphas=5, tol=1e-12)
    assert_allclose(alphas, expected[0])
    assert_allclose(coefs, expected[1], atol=1e-8)


def test_selection_keeps_every_nonzero_coefficient_of_a_lasso():
    selector = SelectFromModel(ours.RiataRegressor(0.01)).fit(X, X @ [0.1, -2, 0])
    assert selector.get_support().tolist() == [True, True, False]


def test_ransac_wraps_least_squares():
    mine, theirs = (
        linear_model.RANSACRegressor(module.LinearRegression(), random_state=0).fit(X, y)
        for module in (ours, linear_model)
    )
    assert_allclose(mine.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    "kind",
    [ours.LinearRegression, ours.LassoCV, ours.LogisticRegression, ours.LogisticRegressionCV],
)
def test_n_jobs_limits_the_threads(kind, monkeypatch):
    seen, convert = [], Models.of
    monkeypatch.setattr(Models, "of", lambda *fits: seen.append(thread_count()) or convert(*fits))
    kind(n_jobs=1).fit(X, y > 0)
    assert set(seen) == {1}
    kind(n_jobs=-1).fit(X, y > 0)
    assert seen[-1] == thread_count()
    with pytest.raises(ValueError, match="n_jobs"):
        kind(n_jobs=0).fit(X, y > 0)
