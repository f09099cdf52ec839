"""How well held-out probabilities rank the classes, and whether they can be believed."""

import msgspec
import numpy as np

from riata.support.arrays import Floats, Indices, Mask

_ROC_POINTS = 200  # Enough to draw.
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
    shown = np.unique(np.searchsorted(true + false, np.linspace(0, 2, _ROC_POINTS)))
    return Roc(label, float(np.trapezoid(true, false)), false[shown].tolist(), true[shown].tolist())


def calibration(happened: Mask, probabilities: Floats, weights: Floats) -> Calibration:
    """Bins of at least ten rows, where there are that many."""
    count = max(1, min(_CALIBRATION_BINS, len(happened) // 10))
    edges = np.quantile(probabilities, np.arange(1, count) / count)
    _, bins = np.unique(np.searchsorted(edges, probabilities), return_inverse=True)
    total = np.bincount(bins, weights)
    return Calibration(
        (np.bincount(bins, weights * probabilities) / total).tolist(),
        (np.bincount(bins, weights * happened) / total).tolist(),
        np.bincount(bins).tolist(),
    )


def confusion(actual: Indices, predicted: Indices, classes: int) -> Indices:
    """Counts of rows by actual class (down) and predicted class (across)."""
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, -1)
