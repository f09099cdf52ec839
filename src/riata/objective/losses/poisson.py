"""L = eᶠ − y·f, for counts. The term log y!, which no fit can change, is left out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.objective.losses.loss import Loss
from riata.support.arrays import Floats, per_row, place
from riata.support.errors import InputError

# e³⁰⁰ exceeds any count, yet its square is finite: a wild trial step is rejected, not NaN.
_LARGEST_SCORE = 300.0


class Poisson(Loss):
    name = "poisson"

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        counts = per_row(y, "y", len(y))
        if (counts < 0).any():
            row = int(np.argmax(counts < 0))
            raise InputError(
                f"y has the negative count {counts[row]:g}{place(row)}. "
                'Correct it, or use loss="squared" if y is not a count.'
            )
        return counts[:, None]

    def mean(self, scores: Floats) -> Floats:
        return np.exp(np.minimum(scores, _LARGEST_SCORE, out=scores), out=scores)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def curvature(self, mean: Floats) -> Floats:
        return mean

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        scores = np.minimum(scores[..., 0, :], _LARGEST_SCORE)
        deviance: Floats = 2 * (np.exp(scores) - targets[0] * scores - self.perfect_loss(targets))
        return deviance

    def perfect_loss(self, targets: Floats) -> Floats:
        counts: Floats = targets[0]
        loss: Floats = counts * (1 - np.log(np.where(counts > 0, counts, 1)))
        return loss

    def check_means(self, mean: Floats, classes: NDArray[Any] | None) -> None:
        if mean[0] <= 0:
            raise InputError(
                "Every count in y is 0, so no rate can be estimated. Add rows with events."
            )
