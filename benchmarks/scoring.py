"""The objective of an answer, computed in float64 and outside every solver."""

import numpy as np
from scipy import sparse, special

from benchmarks import families

# Targets have unit variance, so an objective below this is zero to rounding.
_NEGLIGIBLE = 1e-12
_CELLS_PER_BLOCK = 2_000_000

# Half the deviance of each row; f is (rows, fits, targets).
_LOSSES = {
    "squared": lambda y, f: ((y.reshape(len(y), 1, -1) - f) ** 2).sum(axis=2) / 2,
    "logistic": lambda y, f: (
        y[:, None] * np.logaddexp(0, -f[..., 0]) + (1 - y[:, None]) * np.logaddexp(0, f[..., 0])
    ),
    "poisson": lambda y, f: special.kl_div(y[:, None], np.exp(f[..., 0])),
    "multinomial": lambda y, f: (
        np.logaddexp.reduce(f, axis=2) - f[np.arange(len(y)), :, y.astype(int)]
    ),
}


def group_norms(coefs, used, workload, columns=None):
    """Of (fits, `used` columns, targets), as (fits, groups, targets or 1); and each group's √m."""
    labels = np.arange(columns or len(used)) // workload.group_size
    squares = coefs**2
    squares = squares.sum(axis=2, keepdims=True) if workload.joint else squares
    groups, starts = np.unique(labels[used], return_index=True)
    return np.sqrt(np.add.reduceat(squares, starts, axis=1)), np.bincount(labels)[
        groups, None
    ] ** 0.5


class Scorer:
    """Scores the answers to one problem against the best objective seen at each lam."""

    def __init__(
        self, X, y, lams, loss="squared", l1_ratio=1.0, weights=None, bounds=None, grouping=None
    ):
        self.X, self.y, self.lams = X, y, lams
        self.loss, self.l1_ratio, self.bounds = loss, l1_ratio, bounds
        self.weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        self.best = np.full(len(lams), np.inf)
        self._moments = None
        self.grouping = grouping  # The workload, if it has groups.

    def score(self, answer):
        """The objective at each lam, NaN where the answer has no fit; notes any new best."""
        terms = answer.terms.copy()
        coefs = terms[:, 1:]
        if self.bounds is not None:
            coefs.clip(*self.bounds, out=coefs)
        rows, columns = self.X.shape
        sizes = abs(coefs)
        if self.grouping is not None:
            sizes = np.multiply(*group_norms(coefs, answer.used, self.grouping, columns))
        ridge = (1 - self.l1_ratio) / 2 * (coefs**2).sum(axis=(1, 2))
        penalty = self.l1_ratio * sizes.sum(axis=(1, 2)) + ridge
        tall = self.loss == "squared" and rows > 20 * columns and len(terms) > 1
        with np.errstate(all="ignore"):
            loss = (self._loss_by_moments if tall else self._loss_by_rows)(answer.used, terms)
        found = loss + self.lams[answer.at] * penalty
        objectives = np.full(len(self.lams), np.nan)
        objectives[answer.at] = np.where(np.isnan(found), np.inf, found)
        self.best = np.fmin(self.best, objectives)
        return objectives

    def excess(self, objectives):
        """The worst relative distance of these objectives from the best known."""
        fitted = ~np.isnan(objectives)
        if np.isinf(objectives).any():
            return np.inf
        best = self.best[fitted]
        return float(np.max((objectives[fitted] - best) / np.maximum(best, _NEGLIGIBLE)))

    def _loss_by_rows(self, used, terms):
        fits, _, targets = terms.shape
        X = self.X[:, used].tocsr() if sparse.issparse(self.X) else self.X[:, used]
        coefs = terms[:, 1:].transpose(1, 0, 2).reshape(len(used), fits * targets)
        total, step = np.zeros(fits), max(1, _CELLS_PER_BLOCK // (fits * targets))
        if self.loss in families.LOSSES:  # Whole, since Cox loss compares the rows.
            return self.weights @ families.LOSSES[self.loss](self.y, X @ coefs + terms[:, 0, 0])
        for start in range(0, len(self.y), step):
            rows = slice(start, start + step)
            f = (X[rows] @ coefs).reshape(-1, fits, targets) + terms[:, 0]
            total += self.weights[rows] @ _LOSSES[self.loss](self.y[rows], f)
        return total

    def _loss_by_moments(self, used, terms):
        """½(yᵀWy − 2θᵀAᵀWy + θᵀAᵀWAθ) with A = [1 X]: one pass serves every answer."""
        if self._moments is None:
            root = np.sqrt(self.weights)[:, None]
            X = self.X.toarray() if sparse.issparse(self.X) else self.X
            A, y = np.hstack([root, root * X]), root * self.y.reshape(len(root), -1)
            self._moments = A.T @ A, A.T @ y, (y**2).sum()
        gram, cross, total = self._moments
        kept = np.r_[0, used + 1]
        pull = gram[np.ix_(kept, kept)] @ terms - 2 * cross[kept]
        return (total + (terms * pull).sum(axis=(1, 2))) / 2
