"""Sparse columns with a target for any loss, and a way to leave their fit to sweeps."""

import numpy as np
from scipy import sparse, special

from riata.solvers.quadratic.choice import QuadraticSolver


def drawn(seed, loss, rows=120, columns=400, mean=0.05):
    rng = np.random.default_rng(seed)
    X = sparse.csr_array(rng.poisson(mean, (rows, columns)) * rng.uniform(0.1, 10, columns))
    signal = X @ (rng.normal(size=(columns, 3)) * (np.arange(columns) % 5 == 0)[:, None])
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    times = np.ceil(20 * rng.exponential(np.exp(-signal[:, 0])))
    y = {
        "cox": np.column_stack([times, rng.random(rows) < 0.7]),
        "multinomial": (2 * signal + rng.gumbel(size=signal.shape)).argmax(axis=1),
        "logistic": rng.binomial(1, special.expit(2 * signal[:, 0])),
        "poisson": rng.poisson(20 * np.exp(signal[:, 0].clip(-3, 3))),
    }.get(loss, rng.gamma(3, np.exp(signal[:, 0].clip(-3, 3))))
    return X, y, rng


def refuse(*_):
    raise AssertionError("Another method was called on.")


def only_sweeps(monkeypatch):
    """But for the intercepts of the null fit."""
    monkeypatch.setattr(
        QuadraticSolver, "will_factor", lambda _, cost, penalty, *more: penalty.size < 4
    )
    monkeypatch.setattr(QuadraticSolver, "iterate", refuse)
    monkeypatch.setattr("riata.solvers.newton.newton._CLASS_PRODUCTS", 0)
