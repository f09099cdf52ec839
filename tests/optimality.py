"""The objective and its optimality conditions, written apart from the package, in long double."""

import numpy as np
from scipy import sparse

LONG = np.longdouble


def _setting(X, weights, intercept, standardize):
    X = (X.toarray() if sparse.issparse(X) else np.asarray(X)).astype(LONG)
    w = np.ones(len(X), LONG) if weights is None else np.asarray(weights, LONG)
    w = w / w.sum()
    centred = _centred(X, w) if intercept else X
    spread = np.sqrt(w @ centred**2)
    return X, w, centred, spread, spread if standardize else np.ones_like(spread)


def _centred(values, w):
    values = values - values[np.argmax(w)]
    return values - w @ values


def _targets_and_means(y, scores, solution, loss):
    if loss == "logistic":
        return (np.asarray(y) == solution.classes[1])[:, None].astype(LONG), np.exp(
            -np.logaddexp(0, -scores)
        )
    if loss == "multinomial":
        means = np.exp(scores - scores.max(axis=1, keepdims=True))
        targets = (np.asarray(y)[:, None] == solution.classes).astype(LONG)
        return targets, means / means.sum(axis=1, keepdims=True)
    targets = np.asarray(y, LONG).reshape(len(scores), -1)
    if loss == "gamma":  # The pull is y/μ − 1.
        return targets * np.exp(np.minimum(-scores, 1000)), np.ones_like(scores)
    return targets, np.exp(np.minimum(scores, 1000)) if loss == "poisson" else scores


def violation(
    X, y, solution, l1_ratio=1.0, loss="squared", weights=None, offset=None, penalty_weights=None,
    bounds=None, intercept=True, standardize=True, solver=None,
):  # fmt: skip
    """The certificate as documented, from the returned coefficients alone."""
    X, w, centred, spread, s = _setting(X, weights, intercept, standardize)
    coef = np.asarray(solution.coef, LONG).reshape(X.shape[1], -1)
    shift = 0 if offset is None else np.asarray(offset, LONG).reshape(len(X), -1)
    if loss == "squared":
        targets = np.asarray(y, LONG).reshape(len(X), -1) - shift
        targets = _centred(targets, w) if intercept else targets
        means, y_spread = centred @ coef, np.sqrt(w @ targets**2)
    else:
        scores = X @ coef + solution.intercept + shift
        targets, means = _targets_and_means(y, scores, solution, loss)
        if intercept:
            # The certificate is on centred data, so the intercept's last bits are not part of it.
            ulps = 4 * np.finfo(float).eps * (np.abs(w @ X) @ np.abs(coef))
            bends = {"poisson": means, "gamma": targets}.get(loss, means * (1 - means))
            curvature = w @ bends + 1e-300
            scores += np.clip(w @ (targets - means) / curvature, -ulps, ulps)
            targets, means = _targets_and_means(y, scores, solution, loss)
        sizes = np.asarray(y, LONG)[:, None] / (w @ y) if loss == "gamma" else targets
        y_spread = np.sqrt(w @ (_centred(sizes, w) if intercept else sizes) ** 2)
        y_spread = np.where(y_spread > 0, y_spread, max((w @ sizes).max(), 1e-300))

    v = np.broadcast_to(1.0 if penalty_weights is None else penalty_weights, len(s))
    threshold = (solution.lam * l1_ratio * v * s)[:, None]
    pull = centred.T @ (w[:, None] * (targets - means))
    pull -= (solution.lam * (1 - l1_ratio) * v * s**2)[:, None] * coef
    lower, upper = (
        np.broadcast_to(default if bound is None else bound, len(s))[:, None]
        for bound, default in zip(bounds or (None, None), (-np.inf, np.inf), strict=True)
    )
    assert (lower <= coef).all()
    assert (coef <= upper).all()
    rise = np.where(coef < upper, pull - np.where(coef >= 0, threshold, -threshold), 0)
    fall = np.where(coef > lower, -pull - np.where(coef <= 0, threshold, -threshold), 0)
    breach = np.maximum(np.maximum(rise, fall), 0)
    both = spread[:, None] * y_spread
    scale = np.where(threshold > 0, np.maximum(threshold, 1e-6 * both), both)
    worst = np.where(breach > 0, breach / np.where(scale > 0, scale, LONG("1e-4000")), 0).max()
    if intercept and loss != "squared":
        worst = max(worst, (np.abs(w @ (targets - means)) / y_spread).max())
    return float(worst)


def squared_objective(
    X,
    y,
    solution,
    l1_ratio=1.0,
    weights=None,
    penalty_weights=None,
    intercept=True,
    standardize=True,
    **_,
):
    X, w, _, _, s = _setting(X, weights, intercept, standardize)
    scaled = s * solution.coef
    v = 1.0 if penalty_weights is None else np.asarray(penalty_weights)
    penalty = np.sum(v * (l1_ratio * np.abs(scaled) + (1 - l1_ratio) / 2 * scaled**2))
    return float(w @ (y - solution.intercept - X @ solution.coef) ** 2 / 2 + solution.lam * penalty)
