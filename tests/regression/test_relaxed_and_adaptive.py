"""Fits in two stages."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import riata


def problem(loss="squared", rows=150, columns=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2
    score = X[:, :3] @ [1.0, -0.7, 0.4] + rng.normal(size=rows)
    y = {
        "logistic": score > 0,
        "multinomial": np.digitize(score, [-0.6, 0.6]),
        "poisson": rng.poisson(np.exp(score / 2)),
        "gamma": np.exp(score / 2),
        "tweedie": np.maximum(score + 0.5, 0),
        "cox": np.column_stack([np.exp(-score).round(1) + 0.1, rng.random(rows) < 0.8]),
    }.get(loss, score)
    return X * np.arange(1, columns + 1) + 5, y, rng


LOSSES = ["squared", "logistic", "multinomial", "poisson", "gamma", "tweedie", "cox", "quantile"]


@pytest.mark.parametrize("loss", LOSSES)
def test_relaxed_is_a_blend_with_the_unpenalized_fit(loss):
    X, y, rng = problem(loss)
    options = {"loss": loss, "weights": rng.uniform(0, 2, 150), "offset": rng.normal(size=150) / 9}
    lams = riata.path(X, y, max_terms=9, **options).lams[[10, 0, -1]]
    lasso = riata.path(X, y, lams, **options)
    relaxed = riata.path(sparse.csr_array(X), y, lams, relax=0.25, **options)
    assert relaxed.converged
    assert_allclose(relaxed.predict(X, 0)[:, 1], lasso.predict(X, 0)[:, 1], rtol=1e-5)
    for k in (0, 2):
        used = lasso.coefs[k].reshape(12, -1).any(axis=1)
        plain = riata.solve(X[:, used], y, 0, **options)
        assert not relaxed.coefs[k][~used].any()
        expected = 0.25 * lasso.coefs[k][used] + 0.75 * plain.coef
        assert_allclose(relaxed.coefs[k][used], expected, atol=1e-5)
        expected = 0.25 * lasso.intercepts[k] + 0.75 * plain.intercept
        assert_allclose(relaxed.intercepts[k], expected, atol=1e-4)


def test_separate_targets_are_refitted_on_their_own_columns():
    X, y, _ = problem(columns=200)
    Y = np.column_stack([y, X[:, 7] / 8 + y[::-1] / 3, np.ones(150)])
    fit = riata.solve(X, Y, 0.3, relax=0)
    for target, coef, intercept in zip(Y.T, fit.coef.T, fit.intercept, strict=True):
        used = riata.solve(X, target, 0.3).coef != 0
        expected = np.linalg.lstsq(np.column_stack([X[:, used], np.ones(150)]), target)[0]
        assert_allclose([*coef[used], intercept], expected, atol=1e-10)
        assert not coef[~used].any()
    assert_allclose(fit.objective, ((Y - fit.predict(X)) ** 2).sum() / 300)


def test_a_refit_keeps_the_bounds():
    X, y, _ = problem()
    assert riata.solve(X, y, 0.1, relax=0.3, bounds=(0, 0.1)).coef.max() == 0.1


def test_a_relaxed_path_ends_where_its_columns_separate_the_classes():
    X, y, _ = problem("logistic", 40, 50)
    lasso, relaxed = (riata.path(X, y, loss="logistic", relax=relax) for relax in (1, 0))
    assert 1 < len(relaxed) < len(lasso)
    with pytest.raises(riata.InputError, match=r"separate .* larger lam"):
        riata.solve(X, y, lasso.lams[len(relaxed)], loss="logistic", relax=0)
    lams = lasso.lams[::8]
    tried = riata.cross_validate(X, y, 3, lams, loss="logistic", relax=True).by_relax
    assert_array_equal(tried[1].lams, lams)
    assert_array_equal(tried[0].lams, relaxed.lams[::8])
    assert np.isfinite(tried[0].error).all()


@pytest.mark.parametrize(
    "options", [{"relax": 0.5}, {"adaptive": True}, {"adaptive": 2, "relax": 0}]
)
def test_both_stages_are_learnt_inside_each_fold(options):
    X, y, _ = problem()
    folds, lams = np.arange(150) % 3, [0.01, 0.3, 0.1]
    found = riata.cross_validate(X, y, folds, lams, keep_predictions=True, **options)
    for fold in range(3):
        path = riata.path(X[folds != fold], y[folds != fold], lams, **options)
        assert_allclose(found.predictions[folds == fold], path.predict(X[folds == fold]))
    assert_allclose(found.error, ((found.predictions - y[:, None]) ** 2).mean(axis=0))
    assert_allclose(found.path.coefs, riata.path(X, y, lams, **options).coefs, atol=1e-12)


def test_relax_is_chosen_by_held_out_error():
    X, y, rng = problem(columns=40)
    options = {"lams": [0.02, 0.6, 0.1, 0.25], "offset": rng.normal(size=150) / 9}
    tuned = riata.cross_validate(X, y, 5, relax=True, keep_predictions=True, **options)
    assert list(tuned.by_relax) == [0, 0.25, 0.5, 0.75, 1]
    for relax, each in tuned.by_relax.items():
        fixed = riata.cross_validate(X, y, 5, relax=relax, keep_predictions=True, **options)
        assert_allclose(each.error, fixed.error)
        assert_allclose(each.predictions, fixed.predictions)
        assert_allclose(each.path.coefs, fixed.path.coefs, atol=1e-12)
        assert tuned.error.min() <= each.error.min()
    assert tuned.relax < 1
    assert_allclose(tuned.predictions, tuned.by_relax[tuned.relax].predictions)


def test_adaptive_weights_come_from_a_ridge_fit():
    X, y, _ = problem()
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    sizes = np.abs(np.linalg.solve(Z.T @ Z + 12 * np.eye(12), Z.T @ y))
    expected = riata.solve(X, y, 0.05, penalty_weights=sizes.max() / sizes)
    assert_allclose(riata.solve(X, y, 0.05, adaptive=True).coef, expected.coef, atol=1e-10)


@pytest.mark.parametrize("loss", LOSSES)
def test_adaptive_fits_find_the_true_columns_first(loss):
    X, y, _ = problem(loss, rows=600)
    X[:, -1] = 3
    path = riata.path(X, y, loss=loss, adaptive=True, max_terms=3)
    assert path.converged
    assert np.flatnonzero(path.coefs[-1].reshape(12, -1).any(axis=1)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("loss", ["squared", "tweedie", "quantile"])
def test_adaptive_fits_do_not_depend_on_the_units_of_y(loss):
    X, y, _ = problem(loss)
    one, other = (riata.path(X, y * unit, loss=loss, adaptive=True)[30] for unit in (1, 1000))
    assert_allclose(1000 * one.predict(X), other.predict(X), rtol=1e-3, atol=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relax": True}, "only cross_validate"),
        ({"relax": 1.5}, "relax is 1.5"),
        ({"relax": 0, "l1_ratio": 0}, "relax cannot be combined with l1_ratio=0"),
        ({"adaptive": -1}, "adaptive is -1"),
        ({"adaptive": True, "solver": "sgd"}, "adaptive cannot be combined"),
        ({"lam": None, "radius": 1, "relax": 0}, "radius cannot be combined with relax"),
        ({"adaptive": True, "y": np.eye(150)[:, :2]}, "joint=True"),
    ],
)
def test_refusals(options, message):
    X, y, _ = problem()
    with pytest.raises(riata.InputError, match=message):
        riata.solve(X, **{"y": y, "lam": 0.1, **options})
