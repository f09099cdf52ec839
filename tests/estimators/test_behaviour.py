"""Where the estimators go beyond scikit-learn's, and what they refuse."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import exceptions
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import KFold, LeaveOneOut

import riata
from riata.sklearn import (
    ElasticNetCV,
    Lasso,
    LassoCV,
    LassoLars,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    RiataClassifier,
    RiataRegressor,
    Ridge,
    RidgeCV,
    lasso_path,
)

X, y = load_diabetes(return_X_y=True, scaled=False)
FLOWERS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("kind", "steering"),
    [
        (Lasso, {"max_iter": 1, "tol": 10, "selection": "random", "precompute": True}),
        (LassoCV, {"max_iter": 1, "tol": 10, "precompute": False, "n_jobs": 2}),
        (LassoLars, {"max_iter": 1, "precompute": False}),
        (Ridge, {"max_iter": 1, "tol": 10, "solver": "sag"}),
        (LogisticRegression, {"max_iter": 1, "tol": 10, "solver": "saga"}),
        (LogisticRegression, {"solver": "auto"}),
        (PoissonRegressor, {"max_iter": 1, "tol": 10, "warm_start": True}),
    ],
)
def test_solver_options_do_not_change_the_answer(kind, steering):
    target = y > 140 if kind is LogisticRegression else y
    steered = kind(**steering).fit(X, target)
    assert steered.violation_ <= 1e-6
    assert_allclose(steered.coef_, kind().fit(X, target).coef_, rtol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (Lasso(-1), "'alpha' parameter of Lasso"),
        (Lasso(fit_intercept="no"), "True or False"),
        (Lasso(selection="greedy"), "'cyclic' or 'random'"),
        (Ridge([1, 2]), "one for each target"),
        (Ridge(solver="magic"), "'solver'"),
        (RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (LassoCV(alphas=[1, -1]), "'alphas'"),
        (ElasticNetCV(l1_ratio=0), "list of alphas"),
        (LogisticRegression(C=0), "'C'"),
        (LogisticRegression(alpha=-1), "'alpha'"),
        (LogisticRegression(alpha=2, C=3), "not both"),
        (LogisticRegressionCV(alphas=[1, 2], Cs=3), "not both"),
        (PoissonRegressor(l1_ratio=2), "'l1_ratio'"),
        (LogisticRegression(solver="liblinear"), "multiclass"),
        (LogisticRegression(class_weight={7: 2}), "class_weight"),
        (RiataRegressor(rule="best"), "'min' or '1se'"),
        (RiataRegressor(loss="logistic"), "'squared' or 'poisson'"),
    ],
    ids=repr,
)
def test_refusals(estimator, words):
    with pytest.raises(ValueError, match=words):
        estimator.fit(FLOWERS, SPECIES)


def test_a_positive_multi_task_path_is_refused():
    with pytest.raises(ValueError, match="positive=True"):
        lasso_path(X, np.column_stack([y, y]), positive=True)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_predict_finds_a_gap_even_in_an_unused_column(form, value):
    model, damaged = Lasso(100).fit(X, y), X.copy()
    assert model.coef_[1] == 0
    damaged[7, 1] = value
    with pytest.raises(ValueError, match="row 7, column 1"):
        model.predict(form(damaged))


@pytest.mark.parametrize(
    "estimator", [Lasso(0.1), Ridge(), LinearRegression(), LassoCV()], ids=repr
)
def test_tall_data_is_not_copied(estimator):
    tall = np.random.default_rng(0).standard_normal((40_000, 50))
    estimator.fit(tall, target := tall.sum(axis=1) + np.sin(np.arange(len(tall))))
    tracemalloc.start()
    estimator.fit(tall, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tall.nbytes / 2


@pytest.mark.parametrize("target", [SPECIES == 0, SPECIES], ids=["wholly", "in part"])
def test_separable_classes_give_a_finite_model_and_a_warning(target):
    with pytest.warns(exceptions.ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(FLOWERS, target)
    assert np.isfinite(model.coef_).all()
    assert_array_equal(model.predict(FLOWERS[:50]), target[:50])
    assert model.score(FLOWERS, target) > 0.98


def test_an_infinite_c_among_others_leaves_them_alone():
    options = {"use_legacy_attributes": False, "cv": 2}
    with pytest.warns(riata.ConvergenceWarning, match="separable"):
        mixed = LogisticRegressionCV(Cs=[np.inf, 1], **options).fit(FLOWERS, SPECIES)
    alone = LogisticRegressionCV(Cs=[1], **options).fit(FLOWERS, SPECIES)
    assert_allclose(mixed.coefs_paths_[:, :, 1], alone.coefs_paths_[:, :, 0], atol=1e-6)


def test_alpha_is_the_inverse_of_c():
    by_alpha, by_c = LogisticRegression(alpha=4), LogisticRegression(C=0.25)
    assert_allclose(by_alpha.fit(FLOWERS, SPECIES).coef_, by_c.fit(FLOWERS, SPECIES).coef_)
    by_alpha = LogisticRegressionCV(alphas=[100, 4]).fit(FLOWERS, SPECIES)
    assert_allclose(by_alpha.coef_, by_c.coef_)
    assert_allclose(by_alpha.alpha_, 4)
    assert_allclose(by_alpha.C_, 0.25)
    assert_allclose(by_alpha.Cs_, [0.01, 0.25])


def test_the_poisson_elastic_net_is_solve():
    expected = riata.solve(X, y, 20, l1_ratio=0.7, loss="poisson", standardize=False)
    assert_allclose(PoissonRegressor(alpha=20, l1_ratio=0.7).fit(X, y).coef_, expected.coef)


def test_a_class_without_weight_is_never_predicted():
    model = LogisticRegression(class_weight={0: 0}).fit(FLOWERS, SPECIES)
    # Two classes share a penalty that one row of binary coefficients bears alone.
    binary = LogisticRegression(C=2).fit(FLOWERS[50:], SPECIES[50:])
    assert_allclose(model.predict_proba(FLOWERS)[:, 1:], binary.predict_proba(FLOWERS), atol=1e-8)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score", "accuracy"])
def test_folds_may_lack_a_class(scoring):
    model = LogisticRegressionCV(Cs=2, cv=KFold(3), scoring=scoring, use_legacy_attributes=False)
    assert np.isfinite(model.fit(FLOWERS, SPECIES).scores_).all()


def test_a_tuned_ridge_on_folds_of_one_row_uses_squared_error():
    with pytest.warns(exceptions.UndefinedMetricWarning, match="squared error"):
        refitted = RidgeCV(cv=LeaveOneOut()).fit(X[:40], y[:40])
    assert refitted.best_score_ == pytest.approx(RidgeCV().fit(X[:40], y[:40]).best_score_)


def test_many_targets_with_their_own_alphas():
    targets, alphas = y[:, None] + X[:, [2]] * np.arange(70), np.geomspace(1e4, 1, 70)
    model = Ridge(alphas).fit(X, targets)
    for k in (0, 33, 69):
        assert_allclose(model.coef_[k], Ridge(alphas[k]).fit(X, targets[:, k]).coef_)


def test_singular_values_of_columns_in_mixed_units():
    scaled = X * np.logspace(-4, 4, 10)
    model = LinearRegression().fit(np.column_stack([scaled, np.ones(len(X))]), y)
    assert model.rank_ == 10
    assert_allclose(
        model.singular_[:10], np.linalg.svdvals(scaled - scaled.mean(axis=0)), rtol=1e-5
    )
    assert_allclose(model.coef_[:10] * np.logspace(-4, 4, 10), LinearRegression().fit(X, y).coef_)


def test_the_dual_gap_is_bounded():
    wide = sparse.random_array((300, 3000), density=0.02, rng=0)
    model = Lasso(0.02, fit_intercept=False).fit(wide, target := y[:300] - 150)
    residuals = target - wide @ model.coef_
    dual = residuals / max(np.abs(wide.T @ residuals).max() / 300 / 0.02, 1)
    primal = np.mean(residuals**2) / 2 + 0.02 * np.abs(model.coef_).sum()
    gap = primal - np.mean(target**2 - (target - dual) ** 2) / 2
    assert gap - 1e-10 <= model.dual_gap_ <= 2e-6 * primal


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_the_native_regressor_is_cross_validate(rule):
    options = {"penalty_weights": np.arange(10), "bounds": (0, 30), "l1_ratio": 0.9, "seed": 3}
    model = RiataRegressor(rule=rule, **options).fit(X, y)
    assert model.lam_ == getattr(riata.cross_validate(X, y, **options), f"lam_{rule}")
    del options["seed"]
    assert_allclose(model.predict(X), riata.solve(X, y, model.lam_, **options).predict(X))


@pytest.mark.parametrize(("loss", "target"), [("logistic", SPECIES == 1), ("multinomial", SPECIES)])
def test_the_native_classifier_is_solve(loss, target):
    probabilities = RiataClassifier(0.01).fit(FLOWERS, target).predict_proba(FLOWERS)
    expected = riata.solve(FLOWERS, target, 0.01, loss=loss).predict(FLOWERS)
    assert_allclose(probabilities[:, 1] if loss == "logistic" else probabilities, expected)
