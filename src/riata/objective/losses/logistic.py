"""L = log(1 + eᶠ) − y·f, where y is 1 for the second of two classes and 0 for the first.

y may also be a share of trials, which has no classes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.objective.losses.loss import UNLIKELY, CanonicalLoss
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError


class Logistic(CanonicalLoss):
    name, title = "logistic", "logistic regression"
    classifies = True
    least_mean = 0.0
    multiplies, separates = "odds", "the classes"
    forbids, requirement = "impossible share", "shares lie between 0 and 1"
    term_size = 0.1

    def invalid(self, y: Floats) -> Mask:
        return (y < 0) | (y > 1)

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        if classes is None:
            return super().encode(y, classes)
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
        return np.divide(1, scores, out=scores)

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        from riata.objective.losses.exponentials import logistic_pulls, pulls_by  # It loads Numba.

        return pulls_by(logistic_pulls, targets, scores)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean))

    def null_scores(self, mean: Floats) -> Floats:
        return super().null_scores(np.where(mean < 1, mean, 1 - UNLIKELY))

    def orderings(self, targets: Floats) -> tuple[Indices, Indices, Indices]:
        """The score of a share strictly between 0 and 1 may neither rise nor fall."""
        shares = targets[:, 0]
        mixed = np.flatnonzero((shares > 0) & (shares < 1))
        events = np.append(shares.astype(np.intp), np.ones_like(mixed))
        return np.append(np.arange(len(shares)), mixed), events - 1, -events

    def outcome_shares(self, mean: Floats) -> Floats:
        return np.concatenate([1 - mean, mean])

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        scores = scores[..., 0, :]
        against = scores * ((scores > 0) - targets[0]) - self.perfect_loss(targets)
        deviance: Floats = 2 * (against + np.log1p(np.exp(-np.abs(scores))))
        return deviance

    def total_deviance(self, targets: Floats, scores: Floats, weights: Floats) -> Floats:
        from riata.objective.losses.exponentials import deviances_by, logistic_deviances

        return deviances_by(
            logistic_deviances, targets[0], scores, self.perfect_loss(targets), weights
        )

    def perfect_loss(self, targets: Floats) -> Floats:
        loss = targets[0] * (1 - targets[0])
        if loss.any():
            shares = targets[0, loss > 0]
            loss[loss > 0] = -shares * np.log(shares) - (1 - shares) * np.log1p(-shares)
        return np.asarray(loss)
