"""L = eᶠ − y·f, for counts. The term log y!, which no fit can change, is left out."""

import numpy as np

from riata.objective.losses.loss import CanonicalLoss, LogLink
from riata.support.arrays import Floats, Indices, Mask


class Poisson(CanonicalLoss, LogLink):
    name, title = "poisson", "Poisson regression"
    multiplies = "expected count"
    separates = "some zero counts from the rest"
    forbids, requirement = "negative count", "counts cannot be negative"

    def invalid(self, y: Floats) -> Mask:
        return y < 0

    def variance(self, mean: Floats) -> Floats:
        return mean

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        scores = np.minimum(scores[..., 0, :], self.LARGEST_SCORE)
        deviance: Floats = 2 * (np.exp(scores) - targets[0] * scores - self.perfect_loss(targets))
        return deviance

    def orderings(self, targets: Floats) -> tuple[Indices, Indices, Indices]:
        """No score may rise, and only that of a zero count may fall."""
        rows = np.append(np.arange(len(targets)), np.flatnonzero(targets[:, 0]))
        positive = (np.arange(len(rows)) >= len(targets)).astype(np.intp)
        return rows, positive - 1, -positive

    def perfect_loss(self, targets: Floats) -> Floats:
        counts: Floats = targets[0]
        loss: Floats = counts * (1 - np.log(np.where(counts > 0, counts, 1)))
        return loss
