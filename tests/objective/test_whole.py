"""The losses with parameters, and shares, on awkward problems and through every array call."""

import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from problems import awkward_problem
from scipy import sparse

import riata
from riata.engine.no_finite_fit import SeparationError

SUMMED = ["shares", "tweedie", "negative_binomial", "huber", "quantile"]
every_loss = pytest.mark.parametrize("kind", [*SUMMED, "cox"])


def drawn(kind, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.5)
    mean = np.exp(X[:, 0] - X[:, 1] / 2)
    y = {
        "shares": rng.binomial(5, mean / (1 + mean)) / 5,
        "tweedie": rng.gamma(2 * rng.poisson(mean)),
        "negative_binomial": rng.poisson(rng.gamma(2, mean)),
        "cox": np.c_[rng.exponential(1 / mean).round(1), rng.random(rows) < 0.7],
    }.get(kind, np.log(mean) + rng.standard_t(3, rows) / 2)
    options = {"weights": rng.integers(0, 4, rows), "offset": rng.normal(0, 0.2, rows)}
    return X, y, options | {"loss": "logistic" if kind == "shares" else kind}


@every_loss
def test_awkward_problems_meet_the_conditions_of_optimality(kind):
    checked = 0
    for seed in range(15):
        X, y, options = awkward_problem(seed, kind)
        with warnings.catch_warnings(action="ignore", category=riata.ConvergenceWarning):
            try:
                path = riata.path(X, y, **options)
            except SeparationError:
                continue
        for fit in path[:60:29]:
            assert fit.converged, seed
            assert violation(X, y, fit, **options) <= 1e-6, seed
        checked += 1
    assert checked > 11


@every_loss
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_wide_paths(kind, l1_ratio, storage):
    X, y, options = drawn(kind, 50, 300)
    for fit in riata.path(storage(X), y, l1_ratio=l1_ratio, **options)[::33]:
        assert violation(X, y, fit, l1_ratio, **options) <= 1e-6


@every_loss
def test_cross_validation_finds_the_signal(kind):
    X, y, options = drawn(kind, 200, 12)
    result = riata.cross_validate(X, y, 3, keep_predictions=True, **options)
    assert result.error.min() < result.error[0] - result.standard_error[0] / 2
    assert set(np.argsort(-np.abs(result.best.coef))[:2]) == {0, 1}
    assert result.predictions.shape == (200, len(result.lams))


@pytest.mark.parametrize("kind", SUMMED)
def test_dask_gives_what_memory_does(kind):
    X, y, options = drawn(kind, 2400, 4)
    lams, folds = [0.05, 0.01, 0], np.arange(2400) % 2
    local, lazy = (
        riata.cross_validate(rows, y, folds, lams, **options)
        for rows in (X, da.from_array(X, (1000, 4)))
    )
    assert_allclose(lazy.path.coefs, local.path.coefs, atol=1e-5)
    assert_allclose(lazy.error, local.error, rtol=1e-5)


def test_cox_is_refused_on_dask():
    X, y, _ = drawn("cox", 100, 4)
    with pytest.raises(riata.InputError, match=r"cox loss.*Dask"):
        riata.path(da.from_array(X), y, loss="cox")
