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


def partial_likelihood(y, scores, weights, ties="efron", strata=None):
    """Minus its logarithm, and each row's expected events, from one risk set at a time."""
    y, w = np.asarray(y, float), np.asarray(weights, LONG)
    start = y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf)
    stop, event = y[:, -2], (y[:, -1] == 1) & (w > 0)
    strata = np.zeros(len(y)) if strata is None else np.asarray(strata)
    value, expected = -(w * scores)[event].sum(), np.zeros(len(y), LONG)
    for stratum, time in set(zip(strata[event], stop[event], strict=True)):
        at_risk = (strata == stratum) & (start < time) & (time <= stop) & (w > 0)
        tied, top = at_risk & event & (stop == time), scores[at_risk].max()
        for k in range(tied.sum()):
            risk = np.exp(np.where(at_risk, scores - top, -np.inf))
            risk *= 1 - tied * (ties == "efron") * LONG(k) / tied.sum()
            value += w[tied].mean() * (np.log(w @ risk) + top)
            expected += w[tied].mean() * risk / (w @ risk)
    return value, expected


def _pulls_and_spread(y, scores, w, loss, intercept):
    """For the losses with parameters: −∂L/∂f, and the σ_y by which it is measured."""
    if loss.name == "cox":
        events = np.asarray(y, LONG)[:, -1]
        expected = partial_likelihood(y, scores, w, loss.ties, loss.strata)[1]
        return events - expected, np.sqrt(w @ events)
    y = np.asarray(y, LONG)
    spread, mean = np.sqrt(w @ (_centred(y, w) if intercept else y) ** 2), w @ y
    if loss.name == "huber":
        return np.clip(y - scores, -loss.delta, loss.delta), min(spread or np.inf, loss.delta)
    if loss.name == "quantile":
        return loss.level - (y < scores).astype(LONG), np.sqrt(loss.level * (1 - loss.level))
    means, spread = np.exp(np.clip(scores, -5000, 5000)), spread or mean or 1
    if loss.name == "tweedie":
        return (y - means) * means ** (1 - loss.power), spread * (mean or 1) ** (1 - loss.power)
    return (y - means) / (1 + means / loss.theta), spread / (1 + mean / loss.theta)


def _least_breach(columns, pulls, on_fit, level, limits, scales):
    """A row on a quantile's fit may pull by anything from level − 1 to level. Choose the best."""
    from scipy.optimize import linprog

    rest = columns[~on_fit].T @ pulls[~on_fit]
    sides = [(sign * columns[on_fit].T, sign * (end - rest)) for sign, end in limits]
    matrix = np.vstack([own / scales[:, None] for own, _ in sides]).astype(float)
    room = np.concatenate([own / scales for _, own in sides]).astype(float)
    matrix, room = matrix[room < 1e15], room[room < 1e15]
    found = linprog(
        np.append(np.zeros(on_fit.sum()), 1),
        np.column_stack([matrix, -np.ones(len(room))]),
        room,
        bounds=[(level - 1, level)] * on_fit.sum() + [(0, None)],
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
    return found.fun if found.success else np.inf


def _targets_and_means(y, scores, solution, loss):
    if loss == "logistic" and solution.classes is None:
        return np.asarray(y, LONG)[:, None], np.exp(-np.logaddexp(0, -scores))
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
    loss, fitted = getattr(loss, "name", loss), getattr(solution, "fitted_loss", None)
    centre = intercept or loss == "cox"
    X, w, centred, spread, s = _setting(X, weights, centre, standardize)
    coef = np.asarray(solution.coef, LONG).reshape(X.shape[1], -1)
    shift = 0 if offset is None else np.asarray(offset, LONG).reshape(len(X), -1)
    if loss == "squared":
        targets = np.asarray(y, LONG).reshape(len(X), -1) - shift
        targets = _centred(targets, w) if intercept else targets
        means, y_spread = centred @ coef, np.sqrt(w @ targets**2)
    elif loss in ("tweedie", "negative_binomial", "huber", "quantile", "cox"):
        scores = (X @ coef + solution.intercept + shift)[:, 0]
        pulls, y_spread = _pulls_and_spread(y, scores, w, fitted, intercept)
        if intercept and loss == "huber":  # As below, the intercept's last bits do not count.
            ulps = 4 * np.finfo(float).eps * (np.abs(w @ X) @ np.abs(coef[:, 0]) + abs(w @ scores))
            scores += np.clip(
                w @ pulls / (w @ (np.abs(pulls) < fitted.delta) + 1e-300), -ulps, ulps
            )
            pulls, y_spread = _pulls_and_spread(y, scores, w, fitted, intercept)
        targets, means = pulls[:, None], 0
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
    if loss == "quantile":
        ridge = centred.T @ (w * pulls) - pull[:, 0]
        highest = np.where(coef < upper, np.where(coef >= 0, threshold, -threshold), np.inf)
        lowest = np.where(coef > lower, np.where(coef <= 0, -threshold, threshold), -np.inf)
        limits = [
            (1, np.append(highest[:, 0] + ridge, 0)),
            (-1, np.append(lowest[:, 0] + ridge, 0)),
        ]
        columns = w[:, None] * np.column_stack([centred, np.full(len(X), intercept)])
        sizes = np.abs(X) @ np.abs(coef[:, 0]) + np.abs(y) + abs(solution.intercept)
        on_fit = (
            np.abs(y - scores) <= 1e-10 * np.std(y if intercept else [y, -y]) + 1e-13 * sizes.max()
        )
        scales = np.append(np.where(scale > 0, scale, 1), y_spread)
        return _least_breach(columns, pulls, on_fit, fitted.level, limits, scales)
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
