"""L = log(1 + eᶠ) − y·f, where y is 1 for the second of two classes and 0 for the first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.objective.losses.loss import UNLIKELY, CanonicalLoss
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError


class Logistic(CanonicalLoss):
    name, title = "logistic", "logistic regression"
    classifies = True
    least_mean = 0.0
    multiplies, separates = "odds", "the classes"
    term_size = 0.1

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        assert classes is not None
        if len(classes) > 2:
            raise InputError(
                f"y has {len(classes)} classes, but logistic loss needs two. "
                'Use loss="multinomial".'
            )
        return np.asarray(y == classes[1], dtype=np.float64)[:, None]

    def mean(self, scores: Floats) -> Floats:
        # NumPy's exp is vectorized and SciPy's expit is not. An overflow gives the right limit, 0.
        with np.errstate(over="ignore"):
            np.exp(np.negative(scores, out=scores), out=scores)
        scores += 1
        return np.reciprocal(scores, out=scores)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))

    def null_scores(self, mean: Floats) -> Floats:
        return super().null_scores(np.where(mean < 1, mean, 1 - UNLIKELY))

    def orderings(self, targets: Floats) -> tuple[Indices, Indices, Indices]:
        events = targets[:, 0].astype(np.intp)
        return np.arange(len(events)), events - 1, -events

    def outcome_shares(self, mean: Floats) -> Floats:
        return np.concatenate([1 - mean, mean])

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        against = scores[..., 0, :] * (1 - 2 * targets[0])
        deviance: Floats = 2 * (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against))))
        return deviance
