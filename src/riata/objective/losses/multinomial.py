"""L = log Σₖ exp(fₖ) − f_y, with a score for every class."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.objective.losses.loss import Loss
from riata.support.arrays import Floats
from riata.support.errors import InputError

# More classes than this almost always means that y is a measurement or an identifier.
MOST_CLASSES = 1000


class Multinomial(Loss):
    name = "multinomial"
    classifies = True

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        assert classes is not None
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"y has {len(classes):,} classes, past the limit of {MOST_CLASSES:,}. "
                'Merge rare classes, or use loss="squared" if y is a measurement.'
            )
        return np.asarray(y[:, None] == classes, dtype=np.float64)

    def mean(self, scores: Floats) -> Floats:
        scores -= scores.max(axis=-2, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=-2, keepdims=True)
        return scores

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def curvature(self, mean: Floats) -> Floats:
        # The other classes' sum, since 1 − μ would leave the Hessian indefinite where μ is near 1.
        curvature: Floats = mean * ((1 - np.eye(mean.shape[-2])) @ mean)
        return curvature

    def cross_curvature(self, mean: Floats, first: int, second: int) -> Floats:
        curvature: Floats = -mean[first] * mean[second]
        return curvature

    def hessian_product(self, mean: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        weighted = mean * weights

        def multiply(change: Floats) -> Floats:
            change -= (mean * change).sum(axis=-2, keepdims=True)
            return np.multiply(change, weighted, out=change)

        return multiply

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        lowered = scores - scores.max(axis=-2, keepdims=True)
        own = np.einsum("...kn,kn->...n", lowered, targets)
        deviance: Floats = 2 * (np.log(np.exp(lowered).sum(axis=-2)) - own)
        return deviance
