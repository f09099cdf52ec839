"""L = (y + θ)·log(θ + μ) − y·f with μ = eᶠ, for counts whose variance is μ + μ²/θ."""

from dataclasses import dataclass

import numpy as np

from riata.objective.losses.loss import RowCurvature, optional_positive
from riata.objective.losses.poisson import AllowsZero
from riata.support.arrays import Floats

# Past this, ψ(x) − log x cancels, and its series is exact to rounding.
_SERIES_FROM = 1e3


@dataclass(frozen=True)
class NegativeBinomial(AllowsZero):
    """For counts that scatter more than Poisson's. By default `theta` is estimated."""

    theta: float | None = None

    name, title = "negative_binomial", "negative binomial regression"
    estimates = "theta"

    def __post_init__(self) -> None:
        object.__setattr__(self, "theta", optional_positive(self.theta, "theta"))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.estimated)

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        counts, scores = targets[0], np.minimum(scores[..., 0, :], self.LARGEST_SCORE)
        mean, theta = np.exp(scores), self.estimated
        # log((θ + μ)/(θ + y)), from the smaller of the two so that nothing cancels.
        excess = mean - counts
        ratio = np.copysign(np.log1p(np.abs(excess) / (theta + np.minimum(mean, counts))), excess)
        deviance: Floats = 2 * (counts * (_log(counts) - scores) + (counts + theta) * ratio)
        return deviance

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        mean = self.mean(scores)
        excess = targets - mean
        mean *= 1 / self.estimated
        mean += 1
        return np.divide(excess, mean, out=mean)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        mean, theta = self.mean(scores), self.estimated
        return RowCurvature(mean / (theta + mean) * (theta + targets) / (1 + mean / theta))

    def perfect_loss(self, targets: Floats) -> Floats:
        counts, theta = targets[0], self.estimated
        loss: Floats = (counts + theta) * np.log(counts + theta) - counts * _log(counts)
        return loss

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return super().pull_spread(spread, mean) / (1 + float(mean[0]) / self.estimated)

    def estimating_terms(self, value: float, targets: Floats, scores: Floats) -> Floats:
        """θ·∂ log likelihood/∂θ."""
        mean = self.mean(scores.copy())
        ratio = (targets - mean) / (value + mean)
        logs = np.where(
            ratio > -0.5, np.log1p(ratio.clip(-0.5)), np.log((value + targets) / (value + mean))
        )
        gaps = _digamma_less_log(targets + value) - _digamma_less_log(np.array([value]))
        terms: Floats = value * (gaps + (logs - ratio))
        return terms

    def estimate_range(self, targets: Floats) -> tuple[float, float]:
        # At the upper end the variance is within a millionth of Poisson's.
        return 1e-8, 1e6 * max(float(targets.max()), 1.0)


def _log(counts: Floats) -> Floats:
    return np.log(np.where(counts > 0, counts, 1))


def _digamma_less_log(x: Floats) -> Floats:
    from scipy.special import digamma

    inverse = 1 / x
    series = -inverse * (1 / 2 + inverse * (1 / 12 - inverse**2 / 120))
    return np.where(x > _SERIES_FROM, series, digamma(x) - np.log(x))
