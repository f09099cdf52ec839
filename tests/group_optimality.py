"""The optimality conditions of the group penalties, written apart from the package."""

import numpy as np
from scipy import sparse, special


def group_violation(
    X, y, fit, column_groups=None, joint=False, l1_ratio=1.0, loss="squared", weights=None,
    offset=None, penalty_weights=None, intercept=True, standardize=True,
):  # fmt: skip
    """The longest least subgradient of any group, over its threshold."""
    X = X.toarray() if sparse.issparse(X) else X
    rows, columns = X.shape
    w = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    centred = X - X[np.argmax(w)] - w @ (X - X[np.argmax(w)]) if intercept else X
    spread = np.sqrt(w @ centred**2)
    s = np.where(spread > 0, spread, 1) if standardize else np.ones(columns)
    coef = fit.coef.reshape(columns, -1)
    scores = X @ coef + fit.intercept + (0 if offset is None else offset[:, None])
    if loss == "multinomial":
        residuals = (y[:, None] == fit.classes) - special.softmax(scores, axis=1)
    elif loss == "gamma":
        residuals = y[:, None] * np.exp(-scores) - 1
    else:
        mean = {"squared": np.asarray, "logistic": special.expit, "poisson": np.exp}[loss]
        residuals = y.reshape(rows, -1) - mean(scores)
    v = np.ones(columns) if penalty_weights is None else penalty_weights
    scaled = coef * s[:, None]
    pull = centred.T @ (w[:, None] * residuals) / s[:, None]
    pull -= fit.lam * (1 - l1_ratio) * v[:, None] * scaled
    labels = np.arange(columns) if column_groups is None else np.asarray(column_groups)
    unit = max(np.std(y), 1)
    worst = np.abs(w @ residuals).max() / unit if intercept else 0.0
    for label in set(labels.tolist()):
        own = labels == label
        threshold = fit.lam * l1_ratio * v[own][0] * np.sqrt(own.sum())
        for outputs in [slice(None)] if joint else range(coef.shape[1]):
            g, b = pull[own][:, outputs], scaled[own][:, outputs]
            if threshold == 0:
                breach = np.abs(g.T * s[own] / np.maximum(spread[own], 1e-100)).max() / unit
            elif b.any():
                breach = np.linalg.norm(g / threshold - b / np.linalg.norm(b))
            else:
                breach = np.linalg.norm(g) / threshold - 1
            worst = max(worst, breach)
    return worst
