"""How well held-out probabilities rank the classes, and whether they can be believed."""

import msgspec
import numpy as np

from riata.support.arrays import Floats, Indices, Mask

_ROC_STEPS = 100  # Along each axis: enough to draw.
_CALIBRATION_BINS = 10


class Roc(msgspec.Struct, frozen=True):
    """One class against the rest, as the threshold on its probability falls."""

    label: str
    auc: float
    false_positive_rates: list[float]
    true_positive_rates: list[float]


class Calibration(msgspec.Struct, frozen=True):
    """Mean predicted probability and observed frequency, in bins of about equal size."""

    predicted: list[float]
    observed: list[float]
    rows: list[int]


def roc(label: str, positive: Mask, scores: Floats, weights: Floats) -> Roc | None:
    """The curve and its exact area, with ties counted as half; None if a side is empty."""
    if positive.all() or not positive.any():
        return None
    _, step = np.unique(-scores, return_inverse=True)
    true, false = (
        np.concatenate([[0.0], np.bincount(step, weights * side).cumsum()])
        for side in (positive, ~positive)
    )
    true, false = true / true[-1], false / false[-1]
    # The first point in each step along the curve, and the one before it, which keeps corners.
    shown = np.unique(np.ceil(_ROC_STEPS * (true + false)), return_index=True)[1]
    shown = np.unique(np.r_[shown, shown[1:] - 1, len(true) - 1])
    return Roc(label, float(np.trapezoid(true, false)), false[shown].tolist(), true[shown].tolist())


def calibration(
    happened: Mask, probabilities: Floats, weights: Floats, bins: int = _CALIBRATION_BINS
) -> Calibration:
    """Bins of at least ten rows, where there are that many."""
    count = min(bins, len(happened) // 10)
    predicted, observed, rows = binned_means(
        probabilities, happened.astype(np.float64), weights, count
    )
    return Calibration(predicted.tolist(), observed.tolist(), rows.tolist())


def binned_means(
    x: Floats, y: Floats, weights: Floats, bins: int
) -> tuple[Floats, Floats, Indices]:
    """Means of x and y, and the rows, in quantile bins of x. Equal x always share a bin."""
    _, value, ties = np.unique(x, return_inverse=True, return_counts=True)
    mid_ranks = ties.cumsum() - ties / 2
    index = np.unique(mid_ranks * bins // len(x), return_inverse=True)[1][value]
    total = np.bincount(index, weights)
    means = (np.bincount(index, weights * values) / total for values in (x, y))
    return next(means), next(means), np.bincount(index)


def confusion(actual: Indices, predicted: Indices, classes: int) -> Indices:
    """Counts of rows by actual class (down) and predicted class (across)."""
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, -1)
