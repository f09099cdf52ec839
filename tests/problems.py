"""Seeded problems that are meant to be awkward: ties, dependence, scales, offsets and weights."""

import numpy as np
from scipy import sparse


def awkward_columns(rng, n, p):
    kind = rng.integers(5)
    if kind == 0:  # Small integers tie often.
        X = rng.integers(-2, 3, (n, p)).astype(float)
    elif kind == 1:  # One-hot columns sum to a constant.
        X = np.eye(p)[rng.integers(p, size=n)]
    elif kind == 2:  # Low rank, perhaps only nearly so.
        rank = rng.integers(1, p + 1)
        X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, p))
        X += rng.choice([0, 1e-2, 1e-4]) * rng.normal(size=(n, p))
    else:
        X = rng.normal(size=(n, p)) + rng.choice([0, 1, 5]) * rng.normal(size=(n, 1))
        X *= rng.random((n, p)) < rng.choice([0.3, 1])
    for _ in range(rng.choice([0, 0, 1, 3])):
        a, b, c = rng.integers(p, size=3)
        X[:, a] = [X[:, b], -X[:, b], X[:, b] + X[:, c], np.full(n, 0.1), np.zeros(n)][
            rng.integers(5)
        ]
    return X


def awkward_problem(seed, loss="squared", most_rows=40, most_columns=40):
    """X, y and the options of a fit."""
    rng = np.random.default_rng(seed)
    n, p = (
        rng.integers(1 if loss == "squared" else 8, most_rows + 1),
        rng.integers(1, most_columns + 1),
    )
    X = awkward_columns(rng, n, p)
    signal = X @ (rng.integers(-2, 3, p) * (rng.random(p) < 0.4))
    y = _response(rng, signal, loss)

    options = {
        "loss": loss,
        "l1_ratio": rng.choice([1.0, 1.0, 1.0, 0.5, 0.05, 0.0]),
        "intercept": rng.random() < 0.8,
        "standardize": rng.random() < 0.7,
    }
    if options["intercept"] and rng.random() < 0.2:
        X += rng.choice([0, 1e3, 2.0**30] if loss == "squared" else [0, 50.0], p)
    reach = rng.choice([0, 0, 3, 100 if options["standardize"] else 6])
    units = 2.0 ** np.round(rng.uniform(-reach, reach, p) * np.log2(10))
    X *= units
    y_unit = 10.0 ** rng.choice([0, 0, -9, 9, -100, 100]) if loss == "squared" else 1
    if loss == "squared":
        y = y * y_unit
    if rng.random() < 0.3:
        weights = [rng.integers(0, 4, n), rng.random(n), 10 ** rng.uniform(-4, 4, n)][
            rng.integers(3)
        ]
        options["weights"] = (weights + (np.arange(n) < 3)) * 10.0 ** rng.choice([0, -50, 50])
    if rng.random() < 0.3:
        options["penalty_weights"] = rng.choice([0, 0.5, 1, 3], p, p=[0.1, 0.3, 0.3, 0.3])
    if rng.random() < 0.3:
        lower, upper = rng.choice([0, 0.3, np.inf], (2, p)) * y_unit / units
        options["bounds"] = -lower, upper
    storage = rng.choice(
        [np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]
    )
    return storage(X), y, options


def _response(rng, signal, loss):
    n = len(signal)
    if loss == "squared":
        return signal + rng.choice([0, 0.01, 1]) * rng.integers(-3, 4, n) + rng.choice([0, 10])
    signal = (signal - signal.mean()) / (signal.std() or 1) * rng.choice([0.5, 2])
    if loss == "poisson":
        return rng.poisson(np.exp(signal.clip(max=5))) + (np.arange(n) == 0)
    if loss == "gamma":
        return rng.gamma(3, np.exp(signal.clip(-5, 5))) * 10.0 ** rng.choice([0, 0, -9, 9])
    classes = 2 if loss == "logistic" else 3
    y = np.argmax(np.outer(signal, np.arange(classes)) + rng.gumbel(size=(n, classes)), axis=1)
    y[:classes] = np.arange(classes)
    return y
