import numpy as np
import pytest
from numpy.testing import assert_allclose

from riata.solvers.direct.overlapping import overlapping_least_squares


@pytest.mark.parametrize("seed", range(8))
def test_each_set_gets_its_own_least_squares_or_none(seed):
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(60, 25)), rng.normal(size=(60, 2))
    X[:, 24] = X[:, 0] + X[:, 1]
    X /= np.linalg.norm(X, axis=0)
    sets = rng.integers(1, 30)
    used = rng.random((sets, 25)) < np.linspace(0, 1, sets)[:, None] + seed % 2 * rng.random(25)
    found = overlapping_least_squares(X.T @ X, Y.T @ X, used)
    for coefs, own in zip(found, used, strict=True):
        if own[[0, 1, 24]].all():
            assert np.isnan(coefs).any()
        else:
            assert_allclose(coefs[:, own], np.linalg.lstsq(X[:, own], Y)[0].T, atol=1e-10)
            assert not coefs[:, ~own].any()
