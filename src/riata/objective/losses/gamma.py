"""L = y/μ + f with μ = eᶠ, for positive amounts whose scatter grows in proportion to their mean."""

import numpy as np

from riata.objective.losses.loss import LogLink, RowCurvature
from riata.support.arrays import Floats, Mask


class Gamma(LogLink):
    name, title = "gamma", "gamma regression"
    has_dispersion = True
    multiplies = "prediction"
    forbids, requirement = "non-positive value", "gamma loss needs positive values"
    term_size = 1.0

    def invalid(self, y: Floats) -> Mask:
        return y <= 0

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        excess = np.minimum(np.log(targets[0]) - scores[..., 0, :], self.LARGEST_SCORE)
        deviance: Floats = 2 * (np.expm1(excess) - excess)
        return deviance

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        ratios = self._ratios(targets, scores)
        ratios -= 1
        return ratios

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        return RowCurvature(self._ratios(targets, scores))

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def perfect_loss(self, targets: Floats) -> Floats:
        loss: Floats = 1 + np.log(targets[0])
        return loss

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return float(spread[0] / mean[0]) or 1.0

    def _ratios(self, targets: Floats, scores: Floats) -> Floats:
        """y/μ, in the place of the scores."""
        return self.mean(np.subtract(np.log(targets), scores, out=scores))
