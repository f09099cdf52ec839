"""Weighted summaries of held-out predictions: calibration, confusion and quantiles."""

import msgspec
import numpy as np

from riata.support.arrays import Floats, Indices, Mask

_CALIBRATION_BINS = 10


class Calibration(msgspec.Struct, frozen=True):
    """Mean predicted probability and observed frequency, in bins of about equal size."""

    predicted: list[float]
    observed: list[float]
    rows: list[int]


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


def confusion(actual: Indices, predicted: Indices, weights: Floats, classes: int) -> Floats:
    """The weight of the rows by actual class (down) and predicted class (across)."""
    cells = np.bincount(actual * classes + predicted, weights, classes**2)
    return cells.astype(np.float64).reshape(classes, -1)


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """For each level, the least value with that share of the weight at or below it."""
    order = np.argsort(values, kind="stable")
    below = weights[order].cumsum()
    places = np.searchsorted(below, levels * below[-1] * (1 - 1e-12))
    return np.asarray(values[order][places.clip(max=len(values) - 1)])


def effective_rows(weights: Floats) -> float:
    """Kish's (Σw)² / Σw²: as many equal rows would give a mean as precise."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
