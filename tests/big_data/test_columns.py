"""What a pass finds from a batch's separate columns is what NumPy finds from their matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from riata.design import moments_of_columns
from riata.design.moments import moments
from riata.tables.statistics import Extents


def read_only(X):
    X = np.asfortranarray(X).T.copy()
    X.setflags(write=False)
    return list(X)


@pytest.mark.parametrize("width", [0, 1, 7, 8, 9, 50])
@pytest.mark.parametrize("rows", [0, 5, 768, 2001])
@pytest.mark.parametrize("weighted", [False, True])
def test_moments_of_columns(monkeypatch, width, rows, weighted):
    monkeypatch.setattr(moments, "_TILE", 1)
    rng = np.random.default_rng(width + rows)
    Z, ids = rng.integers(-99, 99, size=(rows, width + 1)) + 1e9, np.arange(rows) % 3
    weights = rng.uniform(0.1, 2, rows) if weighted else np.ones(rows)
    found = moments_of_columns(
        read_only(Z[:, :-1]), Z[:, -1:].copy(), weights if weighted else None, ids, 3
    )
    assert_array_equal(found.rows, np.bincount(ids, minlength=3))
    for fold in np.unique(ids):
        values, shares = Z[ids == fold] - 1e9, weights[ids == fold] / weights[ids == fold].sum()
        centred = values - shares @ values
        covariance = centred.T * shares @ centred
        mean = found.anchor[fold] - 1e9 + found.remainder[fold]
        assert_allclose(mean, shares @ values, atol=1e-10)
        assert_allclose(found.variance[fold], covariance.diagonal(), atol=1e-9)
        assert_allclose(np.tril(found.covariance[fold]), np.tril(covariance[:, :-1]), atol=1e-9)


@pytest.mark.parametrize("rows", [0, 1, 7, 1000])
def test_extents_of_any_sign_and_size_with_gaps(rows):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 6)) * [1, 1e-310, 1e140, 0, 1, 1]
    X[:, 0], X[:, 4] = -np.abs(X[:, 0]), np.nan
    gaps = rng.random(X.shape) < 0.3
    X[gaps] = np.copysign(np.nan, X[gaps])
    found = Extents.of(read_only(X))
    for j, column in enumerate(X.T):
        values = column[~np.isnan(column)]
        assert found.present[j] == len(values)
        values = values if len(values) else np.array([np.nan])
        assert_array_equal([found.low[j], found.high[j]], [values.min(), values.max()])
        assert_allclose(found.mean[j], values.mean(), rtol=1e-10, atol=1e-320)
