"""L = log Σₖ exp(fₖ) − f_y, with a score for every class."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.objective.losses.loss import CanonicalLoss, RowCurvature
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError

# More classes than this almost always means that y is a measurement or an identifier.
MOST_CLASSES = 1000


class _SoftmaxCurvature(RowCurvature):
    """diag(μ) − μμᵀ in each row, of which `values` are the μ."""

    def diagonal(self) -> Floats:
        # The other classes' sum, since 1 − μ would leave the Hessian indefinite where μ is near 1.
        diagonal: Floats = self.values * ((1 - np.eye(self.values.shape[-2])) @ self.values)
        return diagonal

    def factors(self) -> Floats:
        return self.values

    def product(self, weights: Floats) -> Callable[[Floats], Floats]:
        mean, weighted = self.values, self.values * weights

        def multiply(change: Floats) -> Floats:
            change -= (mean * change).sum(axis=-2, keepdims=True)
            return np.multiply(change, weighted, out=change)

        return multiply


class Multinomial(CanonicalLoss):
    name, title = "multinomial", "multinomial regression"
    classifies = score_per_class = True
    least_mean = 0.0
    separates = "the classes"
    term_size = 0.1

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

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        from riata.objective.losses.exponentials import pulls_by, softmax_pulls  # It loads Numba.

        return pulls_by(softmax_pulls, targets, scores)

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def variance(self, mean: Floats) -> Floats:
        return _SoftmaxCurvature(mean).diagonal()

    def orderings(self, targets: Floats) -> tuple[Indices, Indices, Indices]:
        rows, others = np.nonzero(targets == 0)
        return rows, targets.argmax(axis=1)[rows], others

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        return _SoftmaxCurvature(self.mean(scores))

    def _at_least(self, mean: Floats, least: Floats) -> RowCurvature:
        raised = np.maximum(mean, least)
        return _SoftmaxCurvature(raised / raised.sum(axis=-2, keepdims=True))

    def total_deviance(self, targets: Floats, scores: Floats, weights: Floats) -> Floats:
        from riata.objective.losses.exponentials import deviances_by, softmax_deviances

        return deviances_by(softmax_deviances, targets, scores, weights)

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        lowered = scores - scores.max(axis=-2, keepdims=True)
        own = np.einsum("...kn,kn->...n", lowered, targets)
        deviance: Floats = 2 * (np.log(np.exp(lowered, out=lowered).sum(axis=-2)) - own)
        return deviance
