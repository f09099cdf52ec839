"""Seeded, awkward problems for the group penalties."""

import numpy as np
from scipy import sparse

LOSSES = ["squared", "squared", "logistic", "multinomial", "poisson", "gamma"]


def random_problem(seed, shapes=((60, 8), (150, 25), (30, 60), (40, 700))):
    """Any shape, with copied, dependent, constant and unevenly scaled columns."""
    rng = np.random.default_rng(seed)
    loss = LOSSES[seed % len(LOSSES)]
    rows, columns = shapes[rng.integers(len(shapes))]
    X = rng.normal(size=(rows, columns)) + rng.choice([0, 3]) * rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < rng.choice([0.3, 1])
    X[:, 4], X[:, 5], X[:, 6] = X[:, 0], X[:, 1] - X[:, 2], 2.0
    scores = X[:, :3] @ rng.normal(size=(3, 3))
    scores = scores / scores.std() + rng.normal(size=scores.shape)
    y = {
        "squared": scores if seed % len(LOSSES) else scores[:, 0],
        "logistic": (scores[:, 0] > np.median(scores[:, 0])) * 1,
        "multinomial": np.argsort(np.argsort(scores[:, 0])) * 3 // rows,
        "poisson": rng.poisson(np.exp(scores[:, 0] / 2)),
        "gamma": np.exp(scores[:, 0] / 2),
    }[loss]
    X *= 10 ** rng.uniform(-1, 1, columns)
    groups = rng.integers(columns // rng.integers(1, 5), size=columns)
    several = y.ndim == 2 or loss == "multinomial"
    options = {
        "loss": loss,
        "column_groups": None if several and rng.random() < 0.4 else groups,
        "l1_ratio": rng.choice([1, 1, 0.5]),
        "intercept": rng.random() < 0.8,
        "standardize": rng.random() < 0.7,
        "weights": rng.choice([0, 1, 1, 1, 3.0], rows) if rng.random() < 0.4 else None,
        "offset": rng.normal(size=rows) / 3 if rng.random() < 0.3 else None,
    }
    options["joint"] = options["column_groups"] is None or rng.random() < 0.5
    if rng.random() < 0.4:
        options["penalty_weights"] = rng.uniform(0.5, 2, columns)[groups]
        if loss == "squared":
            options["penalty_weights"][groups == groups[0]] = 0
    return sparse.csr_array(X) if rng.random() < 0.3 else X, y, options
