"""Intervals after selection."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import riata
from riata import selection_intervals

TRUTH = np.r_[1.0, -1.0, 0.5, np.zeros(57)]


def draw(seed, rows=80):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 60)) + rng.normal(size=(rows, 1)) / 2
    return X, X @ TRUTH + rng.normal(size=rows)


def test_they_cover_where_a_plain_refit_does_not():
    covered, naive, found_strong = [], [], []
    for seed in range(25):
        X, y = draw(seed)
        found = selection_intervals(X, y, splits=5, folds=6, seed=seed)
        truth = TRUTH[found.columns]
        covered += [*(found.lower <= truth) & (truth <= found.upper)]
        ends = riata.solve(X[:, found.columns], y, 0).confidence_intervals()
        naive += [*(ends[:, 0] <= truth) & (truth <= ends[:, 1])]
        found_strong += list(found.p_values[:2] < 0.05)
        assert ((found.p_values < 0.05) == (found.lower * found.upper > 0)).all()
    assert np.mean(covered) > 0.93 > 0.88 > np.mean(naive)
    assert np.mean(found_strong) > 0.9


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_one_split_is_a_classical_fit_to_half_of_the_rows(loss):
    X, y = draw(0, 400)
    X, y, folds = X[:, :2], np.exp(y / 3).round(), np.arange(400) % 4
    found = selection_intervals(X, y, [1, 0], 0.9, splits=1, folds=folds, loss=loss)
    half = np.isin(folds, np.random.default_rng(0).permutation(4)[2:])
    model = sm.OLS if loss == "squared" else sm.Poisson
    expected = model(y[half], sm.add_constant(X[half])).fit()
    assert_allclose(np.c_[found.lower, found.upper], expected.conf_int(0.05)[[2, 1]], rtol=1e-6)
    assert_allclose(found.p_values, 2 * expected.pvalues[[2, 1]], rtol=1e-4)


def test_every_storage_gives_the_same_intervals():
    X, y = draw(0, 300)
    expected = selection_intervals(X, y, splits=2)
    for found in (
        selection_intervals(sparse.csr_array(X), y, splits=2),
        selection_intervals(da.from_array(X, (200, 60)), y, splits=2),
        riata.Accumulator().add(X, y).selection_intervals(splits=2),
    ):
        assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], atol=1e-8)
    assert str(expected).splitlines()[1].startswith("x0 ")


def test_a_term_that_cannot_be_estimated_gets_the_whole_line():
    X, y = draw(0)
    X[:, 5], X[:, 6] = 1, X[:, 0]
    found = selection_intervals(X, y, [5, 6, 1], splits=3)
    assert found.lower[0] == -np.inf
    assert found.p_values[0] == 1
    assert found.upper[2] < 0
    assert len(selection_intervals(X, np.ones(80), splits=3).columns) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 0}, "selects nothing"),
        ({"loss": "quantile"}, "no standard errors"),
        ({"folds": 3}, "at least 4 folds"),
        ({"columns": [60]}, "from 0 to 59"),
        ({"level": 95}, "level is 95"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(riata.InputError, match=message):
        selection_intervals(*draw(0), **options)
