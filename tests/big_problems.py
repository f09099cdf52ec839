"""What the tests of row blocks share."""

import numpy as np
from numpy.testing import assert_allclose

LOSSES = ["squared", "logistic", "multinomial", "poisson"]


def problem(loss, rows, seed=0):
    """X, y, weights and an offset. X's first column sits at 1e9, and classes come in runs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5)) + rng.normal(size=(rows, 1))
    scores = X @ [0.5, -0.4, 0.2, 0, 0]
    noisy = scores + rng.logistic(size=rows)
    y = {
        "squared": noisy,
        "logistic": np.where(noisy > 0.5, "yes", "no"),
        "multinomial": np.digitize(noisy, [-1, 1]) * 10,
        "poisson": rng.poisson(np.exp(scores)),
    }[loss]
    order = np.argsort(y, kind="stable")
    X[:, 0] += 1e9
    weights = rng.exponential(size=rows) * (rng.random(rows) > 0.1)
    return X[order], y[order], weights, rng.normal(size=rows) / 5


def assert_same_path(found, expected):
    assert found.coefs.shape == expected.coefs.shape
    assert_allclose(found.lams, expected.lams, rtol=1e-9)
    assert_allclose(found.coefs, expected.coefs, rtol=0, atol=1e-9)
    assert_allclose(found.objectives, expected.objectives, rtol=1e-9)
    # An intercept takes up 1e9 times the first coefficient, and that much of its error.
    assert_allclose(found.intercepts, expected.intercepts, rtol=1e-8, atol=1e-8)
