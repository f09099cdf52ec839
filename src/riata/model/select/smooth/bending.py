"""How much a loss is expected to bend about a fit, and how far the rows scatter under it."""

from typing import NamedTuple

import numpy as np

from riata.objective.losses import Loss
from riata.objective.losses.loss import RowCurvature
from riata.support.arrays import Floats

# A robust loss's bend is averaged over a window that holds this share of the residuals.
_WINDOW = 0.3


class Bending(NamedTuple):
    """`scatter` is Pearson's sum: over the degrees of freedom, it estimates the dispersion."""

    curvature: RowCurvature
    scatter: float


def bending(loss: Loss, targets: Floats, scores: Floats, weights: Floats) -> Bending:
    """From targets and scores with the axes (outputs, rows)."""
    if not loss.is_likelihood:
        return _of_a_robust_loss(loss, targets, scores, weights)
    means = loss.mean(scores.copy())
    curvature = loss.curvature(means, scores.copy())
    if curvature.couples_rows:  # What couples them mostly centres the terms, as the constant does.
        return Bending(RowCurvature(curvature.diagonal()), float(weights.sum()))
    squares, variances = (targets - means) ** 2, loss.variance(means)
    if loss.has_dispersion:
        return Bending(curvature, float((squares / variances).sum(axis=0) @ weights))
    # Pooled, so that rows with tiny means cannot swamp it.
    return Bending(curvature, float(squares.sum(axis=0) @ weights / variances.sum(axis=0).mean()))


def _of_a_robust_loss(loss: Loss, targets: Floats, scores: Floats, weights: Floats) -> Bending:
    """With κ the mean slope of the pull ψ, estimates vary as under a dispersion of Eψ²/κ."""
    sizes = np.abs(targets - scores)
    reach = float(np.quantile(sizes, _WINDOW)) or float(sizes.mean()) or 1.0
    below, above = (loss.pull(targets, scores + step) for step in (-reach, reach))
    slope = float(np.average((below - above)[0], weights=weights)) / (2 * reach) or 1.0
    scatter = float(loss.pull(targets, scores.copy())[0] ** 2 @ weights) / slope
    return Bending(RowCurvature(np.full_like(scores, slope)), scatter)
