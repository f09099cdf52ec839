"""Seeded problems that are meant to be awkward: ties, dependence, scales, offsets and weights."""

import numpy as np
from scipy import sparse

from riata import losses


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
    y, named = _response(rng, signal, loss), loss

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
    options["loss"] = _with_parameters(rng, named, y)
    if named in ("huber", "quantile", "tweedie", "negative_binomial", "cox") and rng.random() < 0.2:
        options["offset"] = rng.normal(size=n) * (y.std() if named in ("huber", "quantile") else 1)
    return storage(X), y, options


def _with_parameters(rng, loss, y):
    if loss == "tweedie":
        return losses.Tweedie(rng.choice([1, 1.1, 1.5, 1.9]))
    if loss == "negative_binomial":
        return losses.NegativeBinomial(rng.choice([0.1, 2, 1e4]))
    if loss == "huber":
        return losses.Huber(rng.choice([1e-3, 0.03, 0.3, 10]) * (y.std() or 1))
    if loss == "quantile":
        return losses.Quantile(rng.choice([0.5, 0.5, 0.25, 0.9, 0.01]))
    if loss == "cox":
        strata = [None, rng.integers(3, size=len(y)), np.arange(len(y)) // 3][rng.integers(3)]
        return losses.Cox(str(rng.choice(["efron", "breslow"])), strata)
    return "logistic" if loss == "shares" else loss


def _response(rng, signal, loss):
    n = len(signal)
    if loss in ("huber", "quantile"):
        noise = [rng.integers(-2, 3, n), rng.standard_cauchy(n), rng.random(n) < 0.2][
            rng.integers(3)
        ]
        return (signal + noise + rng.choice([0, 100])) * 10.0 ** rng.choice([0, 0, -9, 9])
    if loss == "squared":
        return signal + rng.choice([0, 0.01, 1]) * rng.integers(-3, 4, n) + rng.choice([0, 10])
    signal = (signal - signal.mean()) / (signal.std() or 1) * rng.choice([0.5, 2])
    if loss == "cox":
        stop = rng.exponential(np.exp(-signal.clip(-5, 5)))
        stop = np.ceil(stop * 3) if rng.random() < 0.5 else stop
        columns = [stop, (rng.random(n) < 0.7) | (np.arange(n) == 0)]
        late = np.floor(stop * rng.random(n) * (rng.random(n) < 0.6))
        return np.column_stack(columns if rng.random() < 0.6 else [late, *columns])
    if loss == "shares":
        return np.where(np.arange(n), rng.binomial(4, 1 / (1 + np.exp(-signal))) / 4, 0.5)
    if loss == "tweedie":
        claims = rng.poisson(np.exp(signal.clip(max=5))) + (np.arange(n) == 0)
        return rng.gamma(2 * claims) * 10.0 ** rng.choice([0, 0, -9, 9])
    if loss in ("poisson", "negative_binomial"):
        return rng.poisson(np.exp(signal.clip(max=5))) + (np.arange(n) == 0)
    if loss == "gamma":
        return rng.gamma(3, np.exp(signal.clip(-5, 5))) * 10.0 ** rng.choice([0, 0, -9, 9])
    classes = 2 if loss == "logistic" else 3
    y = np.argmax(np.outer(signal, np.arange(classes)) + rng.gumbel(size=(n, classes)), axis=1)
    y[:classes] = np.arange(classes)
    return y
