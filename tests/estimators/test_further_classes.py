"""The classifiers by ridge, the multi-task nets and tuned least angle, against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import riata.sklearn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 8)) + RNG.normal(size=(90, 1)) + 2
Y = (X[:, :3] - 2) @ RNG.normal(size=(3, 3)) + RNG.normal(size=(90, 3))
TIGHT = {"tol": 1e-12, "max_iter": 10**5}
ALPHAS = {"alphas": [0.1, 30, 300]}


def both(name, options, y, attributes, **fitting):
    ours, theirs = (
        getattr(library, name)(**options).fit(X, y, **fitting)
        for library in (riata.sklearn, linear_model)
    )
    assert ours.get_params().keys() >= theirs.get_params().keys() - {"n_alphas"}
    for attribute in ["coef_", "intercept_", *attributes.split()]:
        own, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert np.shape(own) == np.shape(expected)
        assert_allclose(own, expected, atol=1e-7, err_msg=attribute)
    return ours, theirs


@pytest.mark.parametrize("y", [Y[:, 0] > 0, np.array(list("abc"))[Y.argmax(axis=1)], (Y > 0) * 1])
@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("RidgeClassifier", {"alpha": 3, "class_weight": "balanced"}, ""),
        ("RidgeClassifierCV", {**ALPHAS, "store_cv_results": True}, "alpha_ cv_results_"),
        ("RidgeClassifierCV", {**ALPHAS, "cv": 3}, "alpha_ best_score_"),
        ("RidgeClassifierCV", {**ALPHAS, "cv": 3, "scoring": "f1_macro"}, "alpha_ best_score_"),
    ],
)
def test_ridge_classifiers(name, options, attributes, y):
    ours, theirs = both(name, options, y, attributes, sample_weight=1 + np.arange(90) % 3)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_two_classes_are_scored_on_their_leave_one_out_predictions():
    y = Y[:, 0] > 0
    others = ~np.eye(90, dtype=bool)
    fits = [linear_model.RidgeClassifier(2).fit(X[rows], y[rows]) for rows in others]
    right = [fit.predict(X[[row]])[0] == y[row] for row, fit in enumerate(fits)]
    found = riata.sklearn.RidgeClassifierCV([2], scoring="accuracy").fit(X, y)
    assert_allclose(found.best_score_, np.mean(right))


@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("MultiTaskLasso", {"alpha": 0.2}, ""),
        ("MultiTaskElasticNet", {"alpha": 0.3, "fit_intercept": False}, ""),
        ("MultiTaskLassoCV", {"alphas": 8}, "alpha_ alphas_ mse_path_"),
        ("MultiTaskElasticNetCV", {"alphas": 5, "l1_ratio": [0.3, 0.9]}, "l1_ratio_ mse_path_"),
    ],
)
def test_multi_task_nets(name, options, attributes):
    both(name, options | TIGHT, Y, attributes)


def test_a_path_for_several_targets_is_the_multi_task_one():
    ours, theirs = (
        library.enet_path(X, Y, alphas=[1, 0.1], **TIGHT)[1]
        for library in (riata.sklearn, linear_model)
    )
    assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        ("LarsCV", {}, "alpha_ cv_alphas_ mse_path_ coef_path_"),
        ("LassoLarsCV", {}, "alpha_ cv_alphas_ mse_path_ alphas_ active_"),
        ("LassoLarsCV", {"max_n_alphas": 12}, "alpha_ cv_alphas_"),
        ("LassoLarsIC", {}, "alpha_ alphas_ criterion_ noise_variance_"),
        ("LassoLarsIC", {"criterion": "bic", "noise_variance": 2}, "alpha_ criterion_"),
    ],
)
def test_tuned_least_angle(name, options, attributes):
    both(name, options, Y[:, 0], attributes)
