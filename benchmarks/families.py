"""Losses beyond classes and counts: a target for each, its objective, and the top of its path.

Their parameters are fixed, so that every contender minimizes the same thing.
"""

import numpy as np

POWER, THETA, DELTA, LEVEL = 1.5, 2.0, 0.5, 0.5


def target(loss, signal, random):
    """From a signal of mean 0 and variance 1."""
    mean = np.exp(0.7 * signal.clip(-4, 4))
    if loss == "gamma":
        return random.gamma(3, mean / 3)
    if loss == "tweedie":
        return random.gamma(2 * random.poisson(mean), 0.5)
    if loss == "negative_binomial":
        return random.poisson(random.gamma(THETA, 2 * mean / THETA))
    if loss == "cox":
        event, censoring = random.exponential([np.exp(-signal), np.full(len(signal), 2.0)])
        return np.column_stack([np.minimum(event, censoring), event < censoring])
    return signal + random.standard_t(3, len(signal)) / 2


def _huber(r):
    clipped = r.clip(-DELTA, DELTA)
    return clipped * (r - clipped / 2)


def _log_risk_sums(y, f):
    """For each row, the log of Σ eᶠ over the rows that last at least as long."""
    order = np.argsort(-y[:, 0])
    sums = np.logaddexp.accumulate(f[order], axis=0)
    return sums[np.searchsorted(-y[order, 0], -y[:, 0], "right") - 1]


# Of each row, from y and f as (rows, fits). None is negative. Cox loss has Breslow's ties.
LOSSES = {
    "gamma": lambda y, f: y[:, None] * np.exp(-f) + f - np.log(y[:, None]) - 1,
    "tweedie": lambda y, f: (
        np.exp((2 - POWER) * f) / (2 - POWER)
        + y[:, None] * np.exp((1 - POWER) * f) / (POWER - 1)
        - y[:, None] ** (2 - POWER) / (2 - POWER) / (POWER - 1)
    ),
    "negative_binomial": lambda y, f: (
        y[:, None] * np.log1p(THETA * np.exp(-f)) + THETA * np.log1p(np.exp(f) / THETA)
    ),
    "huber": lambda y, f: _huber(y[:, None] - f),
    "quantile": lambda y, f: (y[:, None] - f) * (LEVEL - (y[:, None] < f)),
    "cox": lambda y, f: y[:, 1:] * (_log_risk_sums(y, f) - f),
}


def null_pull(loss, y):
    """Minus the derivative of each row's loss, at the best constant score."""
    if loss == "cox":
        order = np.argsort(y[:, 0])
        hazard = np.cumsum((y[:, 1] * np.exp(-_log_risk_sums(y, np.zeros(len(y)))))[order])
        return y[:, 1] - hazard[np.searchsorted(y[order, 0], y[:, 0], "right") - 1]
    if loss == "quantile":
        pull = LEVEL - (y < np.quantile(y, LEVEL))
        return pull - pull.mean()
    if loss == "huber":
        from scipy.optimize import brentq

        centre = brentq(lambda b: (y - b).clip(-DELTA, DELTA).sum(), y.min(), y.max())
        return (y - centre).clip(-DELTA, DELTA)
    mean = y.mean()
    variance = {"gamma": mean**2, "tweedie": mean**POWER}.get(loss, mean + mean**2 / THETA)
    return (y - mean) * mean / variance
