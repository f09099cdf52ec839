"""How often predictions are right, and what that says about new rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import EPSILON, Mask, as_floats
from riata.support.checks import probability
from riata.support.errors import InputError


class Accuracy(float):
    """The share of right predictions: a float that also knows the counts behind it."""

    errors: int
    rows: int

    def __new__(cls, errors: int, rows: int) -> Self:
        self = super().__new__(cls, (rows - errors) / rows)
        self.errors, self.rows = errors, rows
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[int, int]]:
        return type(self), (self.errors, self.rows)

    @property
    def error_rate(self) -> float:
        return self.errors / self.rows

    def error_bound(self, confidence: float = 0.95) -> float:
        """The exact (Clopper–Pearson) upper confidence bound on the true error rate.

        It is the rate at which so few errors have probability 1 − `confidence`. It assumes
        independent rows, from the distribution of interest, that played no part in the fit.
        """
        return error_rate_bound(self.errors, self.rows, probability(confidence, "confidence"))


def error_rate_bound(errors: float, rows: float, confidence: float) -> float:
    """Clopper and Pearson's upper bound. Effective counts need not be whole."""
    from scipy.special import betaincinv

    return 1.0 if errors >= rows else float(betaincinv(errors + 1, rows - errors, confidence))


def accuracy(y: object, prediction: object, tolerance: float | None = None) -> Accuracy:
    """The share of rows with |y − prediction| ≤ `tolerance`, or with equal labels if it is None."""
    truth, guess = _column(y, "y"), _column(prediction, "prediction")
    if len(truth) != len(guess):
        raise InputError(f"y has {len(truth)} rows, but prediction has {len(guess)}.")
    right = _same_labels(truth, guess) if tolerance is None else within(truth, guess, tolerance)
    return Accuracy(len(right) - int(np.count_nonzero(right)), len(right))


def _column(values: object, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.size == 0 or array.ndim == 0 or array.size != len(array):
        raise InputError(f"{name} has shape {array.shape}. Give one value for each row.")
    return array.reshape(-1)


def within(truth: NDArray[Any], guess: NDArray[Any], tolerance: float) -> Mask:
    if not tolerance >= 0:
        raise InputError(f"tolerance is {tolerance!r}. Give a distance of at least 0.")
    y, prediction = as_floats(truth, "y"), as_floats(guess, "prediction")
    # 1.1 is within 0.1 of 1.0, although the three roundings say otherwise.
    rounding = np.minimum(EPSILON * np.maximum(np.abs(y), np.abs(prediction)), 1e-6 * tolerance)
    return np.abs(y - prediction) <= tolerance + rounding


def _same_labels(truth: NDArray[Any], guess: NDArray[Any]) -> Mask:
    for labels, name in ((truth, "y"), (guess, "prediction")):
        if labels.dtype.kind == "f":
            as_floats(labels, name)
    if isinstance(truth[0], str) != isinstance(guess[0], str):
        raise InputError("Only one of y and prediction is text. Give labels of the same kind.")
    if guess.dtype.kind == "f" and not np.isin(guess[guess % 1 != 0], truth).all():
        raise InputError(
            "prediction has fractions that are not labels of y. "
            "Give a tolerance for numbers, or turn probabilities into labels."
        )
    return np.asarray(truth == guess)
