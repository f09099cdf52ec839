"""L = eᶠ − y·f, for counts. The term log y!, which no fit can change, is left out."""

from typing import ClassVar

import numpy as np

from riata.objective.losses.loss import CanonicalLoss, LogLink
from riata.support.arrays import Floats, Indices, Mask


class AllowsZero(LogLink):
    """For targets of 0 or more. A zero is fitted ever better as its score falls."""

    multiplies: ClassVar[str | None] = "expected count"
    separates: ClassVar[str | None] = "some zero counts from the rest"
    forbids, requirement = "negative count", "counts cannot be negative"

    def invalid(self, y: Floats) -> Mask:
        return y < 0

    def orderings(self, targets: Floats) -> tuple[Indices, Indices, Indices]:
        """No score may rise, and only that of a zero count may fall."""
        rows = np.append(np.arange(len(targets)), np.flatnonzero(targets[:, 0]))
        positive = (np.arange(len(rows)) >= len(targets)).astype(np.intp)
        return rows, positive - 1, -positive


class Poisson(CanonicalLoss, AllowsZero):
    name, title = "poisson", "Poisson regression"

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        from riata.objective.losses.exponentials import poisson_pulls, pulls_by  # It loads Numba.

        return pulls_by(poisson_pulls, targets, scores)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        scores = scores[..., 0, :].clip(-np.inf, self.LARGEST_SCORE)
        deviance: Floats = np.exp(scores)
        deviance -= np.multiply(scores, targets[0], out=scores)
        deviance -= self.perfect_loss(targets)
        return np.add(deviance, deviance, out=deviance)

    def total_deviance(self, targets: Floats, scores: Floats, weights: Floats) -> Floats:
        from riata.objective.losses.exponentials import deviances_by, poisson_deviances

        return deviances_by(
            poisson_deviances, targets[0], scores, self.perfect_loss(targets), weights
        )

    def perfect_loss(self, targets: Floats) -> Floats:
        counts: Floats = targets[0]
        loss: Floats = counts * (1 - np.log(np.where(counts > 0, counts, 1)))
        return loss
