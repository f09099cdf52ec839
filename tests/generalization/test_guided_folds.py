"""Folds that start from the path on all the rows end where they would have on their own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from threadpoolctl import threadpool_limits

import riata
from riata.solvers.newton import continuation
from riata.solvers.path.likelihood import LikelihoodProblem

MEANS = {
    "logistic": expit,
    "multinomial": lambda f: softmax(f, axis=1),
    "poisson": np.exp,
    "gamma": np.exp,
}


@pytest.fixture
def guided(monkeypatch):
    """For each fold that was offered a guide, whether it followed it."""
    monkeypatch.setattr(continuation, "_MOST_HESSIAN_WORK", 0)  # as on a tall table
    outcomes, follow = [], LikelihoodProblem.follow_guide

    def recorded(*arguments):
        points = follow(*arguments)
        outcomes.append(points is not None)
        return points

    monkeypatch.setattr(LikelihoodProblem, "follow_guide", recorded)
    return outcomes


def drawn(loss, rng, rows=400):
    X = rng.normal(size=(rows, 6)) * 10.0 ** rng.integers(-3, 4, 6) + 100 * rng.normal(size=6)
    scores = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=(6, 3)) / 2
    classes = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X, {
        "logistic": classes == 0,
        "multinomial": classes,
        "poisson": rng.poisson(np.exp(scores[:, 0])),
        "gamma": rng.gamma(2, np.exp(scores[:, 0])),
    }[loss]


def assert_folds_are_their_own_paths(X, y, folds, weights=None, **options):
    found = riata.cross_validate(X, y, folds, keep_predictions=True, weights=weights, **options)
    for fold in np.unique(folds):
        train = folds != fold
        own = None if weights is None else weights[train]
        path = riata.path(X[train], y[train], found.lams, weights=own, **options)
        for k in (0, 10, 50, -1):
            expected = X[~train] @ path[k].coef + path[k].intercept
            expected = MEANS[options["loss"]](expected)
            assert_allclose(found.predictions[~train, k], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(4))
def test_guided_folds_equal_paths_on_their_rows(loss, seed, guided):
    rng = np.random.default_rng(seed)
    X, y = drawn(loss, rng)
    options = [
        {},
        {"weights": rng.exponential(size=len(y)) * (rng.random(len(y)) < 0.9), "l1_ratio": 0.5},
        {"bounds": (-0.2 / X.std(axis=0), 0.3 / X.std(axis=0))},
        {"column_groups": np.arange(6) // 2},
    ][seed]
    assert_folds_are_their_own_paths(X, y, np.arange(len(y)) % 4, loss=loss, **options)
    assert sum(guided) >= 4


def test_a_guide_does_not_choose_between_columns_that_only_held_out_rows_tell_apart(guided):
    rng = np.random.default_rng(0)
    X, y = drawn("logistic", rng)
    folds, marker = np.arange(len(y)) % 4, (rng.random(len(y)) < 0.3 + 0.4 * y) * 1.0
    # The second is right about every held-out row of the first fold, and else a copy of the first.
    X = np.column_stack([X, marker, np.where(folds == 0, y, marker)])
    with threadpool_limits(1):  # so that the folds are recorded in order
        assert_folds_are_their_own_paths(X, y, folds, loss="logistic")
    assert not guided[0]
    assert all(guided[1:4])


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson", "gamma"])
@pytest.mark.parametrize("free", [0, 2])
def test_a_single_ridge_fit_follows_a_guide_only_if_it_has_one_answer(loss, free, guided):
    X, y = drawn(loss, np.random.default_rng(0))
    folds, factors = np.arange(len(y)) % 4, np.arange(6) >= free
    options = {"loss": loss, "l1_ratio": 0.0, "penalty_weights": factors * 1.0}
    found = riata.cross_validate(X, y, folds, lams=[0.01], keep_predictions=True, **options)
    assert guided == [True] * 4 * (not free)
    own = riata.solve(X[folds > 0], y[folds > 0], 0.01, **options)
    expected = MEANS[loss](X[folds == 0] @ own.coef + own.intercept)
    assert_allclose(found.predictions[folds == 0, 0], expected, rtol=1e-6)
