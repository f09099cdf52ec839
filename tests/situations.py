"""Tables whose right verdict is known, drawn afresh from a seed."""

import numpy as np
import polars as pl


def table(X, y, **others):
    X = np.reshape(X, (len(y), -1))
    return pl.DataFrame({f"x{j}": X[:, j] for j in range(X.shape[1])} | others | {"y": y})


def cosine(rng):
    x = np.sort(rng.random(30))
    return table(x, np.cos(1.5 * np.pi * x) + 0.1 * rng.standard_normal(30))


def noise(rng, rows=100, columns=1):
    return table(rng.standard_normal((rows, columns)), rng.standard_normal(rows))


def linear(rng, rows=200, columns=20, used=5, explained=0.5):
    X = rng.standard_normal((rows, columns))
    signal = X[:, :used].sum(axis=1) * np.sqrt(explained / used)
    return table(X, signal + np.sqrt(1 - explained) * rng.standard_normal(rows))


def curved(rng, rows=200, columns=20):
    X = rng.standard_normal((rows, columns))
    return table(X + 10, X[:, 0] + X[:, 1] ** 2 + 0.7 * rng.standard_normal(rows))


def line(rng):
    return linear(rng, 100, 1, 1, 0.3)


def crowded(rng):
    return linear(rng, 60, 50)


def wide_noise(rng):
    return noise(rng, 100, 20)


# The name, the table, the options and the verdict that is right.
VERDICTS = [
    ("cosine, degree 1", cosine, {"degree": 1, "penalty": "none"}, "underfit"),
    ("cosine, degree 5", cosine, {"degree": 5, "penalty": "none"}, "good"),
    ("cosine, degree 20", cosine, {"degree": 20, "penalty": "none"}, "overfit"),
    ("cosine, degree 1, tuned", cosine, {"degree": 1}, "underfit"),
    ("cosine, degree 5, tuned", cosine, {"degree": 5}, "good"),
    ("cosine, defaults", cosine, {}, "good"),
    ("noise, straight", noise, {"degree": 1, "penalty": "none"}, "no signal"),
    ("noise, defaults", noise, {}, "no signal"),
    ("noisy line, straight", line, {"degree": 1, "penalty": "none"}, "good"),
    ("noisy line, defaults", line, {}, "good"),
    ("noise in 20 columns", wide_noise, {}, "no signal"),
    ("50 columns, 60 rows, no penalty", crowded, {"penalty": "none"}, "overfit"),
    ("one curved effect in 20", curved, {"degree": 1}, "underfit"),
    ("one curved effect, defaults", curved, {}, "good"),
    ("one curved effect, no penalty", curved, {"penalty": "none"}, "underfit"),
    ("far too large a lambda", linear, {"lam": 100.0}, "underfit"),
    ("noisy linear truth", linear, {}, "good"),
]
