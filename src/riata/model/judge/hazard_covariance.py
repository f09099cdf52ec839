"""The covariance of an unpenalized Cox fit: H⁻¹, or Lin and Wei's H⁻¹·Σuuᵀ·H⁻¹ over clusters."""

import numpy as np

from riata.model.prepare.data import PreparedData, sample_of
from riata.model.select.learner import CandidateFit
from riata.model.select.linear_score import LinearScore
from riata.support.arrays import Floats, Indices

# For a central difference along a term of unit spread, which is then good to nine digits.
_STEP = 1e-5


def covariance_root(
    data: PreparedData, fit: CandidateFit, terms: Indices, clusters: Indices | None
) -> Floats:
    """A square R such that RRᵀ is the covariance of these terms."""
    rows, encoding = data.training_rows(), fit.encoding
    X = encoding.apply(encoding.expansion.matrix(rows.predictors))[:, terms]
    X = X if isinstance(X, np.ndarray) else X.toarray()
    spreads = X.std(axis=0)
    columns = np.ascontiguousarray(((X - X.mean(axis=0)) / spreads).T)
    sample = sample_of(X, rows, data.target, True)
    loss, events = data.target.objective.on(sample), sample.targets.T
    scores, total = LinearScore.of(fit).scores(rows).T, rows.weights.sum()
    bend = loss.curvature(events, scores.copy()).product(rows.weights / total)
    hessian = total * columns @ np.vstack([bend(column[None].copy()) for column in columns]).T
    inverse = np.linalg.inv(hessian)
    if clusters is None:
        return np.asarray(np.linalg.cholesky(inverse / data.mean_weight) / spreads[:, None])

    def by_weight(scores: Floats) -> Floats:
        """∂L/∂w for each row, but for a constant. Its slope along a term is −u."""
        return np.asarray(loss.deviance(events, scores) / 2 - loss.pull(events, scores.copy())[0])

    changes = (by_weight(scores - _STEP * c) - by_weight(scores + _STEP * c) for c in columns)
    sums = np.array([np.bincount(clusters, rows.weights * each) for each in changes]) / (2 * _STEP)
    padded = np.vstack([sums.T @ inverse, np.zeros_like(inverse)])
    return np.asarray(np.asarray(np.linalg.qr(padded, mode="r")).T / spreads[:, None])
