"""L = μ²⁻ᵖ/(2 − p) − y·μ¹⁻ᵖ/(1 − p) with μ = eᶠ, for amounts whose variance grows as μᵖ."""

from dataclasses import dataclass

import numpy as np

from riata.objective.losses.gamma import Gamma
from riata.objective.losses.loss import IdentityLink, RowCurvature
from riata.objective.losses.poisson import AllowsZero, Poisson
from riata.support.arrays import Floats, Mask
from riata.support.checks import as_number
from riata.support.errors import InputError

# The formula is 0/0 at these powers, and tends to these losses but for a constant.
_LIMITS = {1.0: Poisson(), 2.0: Gamma()}


@dataclass(frozen=True)
class PowerVariance(AllowsZero):
    """At any power. Outside 1 to 2 it is not convex, so a certified fit may be a local minimum."""

    power: float = 1.5

    name, title = "tweedie", "Tweedie regression"
    has_dispersion = True
    multiplies = "prediction"
    separates = "some zeros from the rest"
    forbids, requirement = "out-of-range value", "Tweedie loss needs values of 0 or more"

    def invalid(self, y: Floats) -> Mask:
        return y <= 0 if self.power >= 2 else (y < 0) & (self.power > 0)

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        if self.power in _LIMITS:
            return _LIMITS[self.power].deviance(targets, scores)
        seen, expected = self._terms(targets[0], scores[..., 0, :].copy())
        loss = expected / (2 - self.power) - seen / (1 - self.power)
        deviance: Floats = 2 * (loss - self.perfect_loss(targets))
        return deviance

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        seen, expected = self._terms(targets, scores)
        return np.subtract(seen, expected, out=expected)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        seen, expected = self._terms(targets, scores)
        if not 1 <= self.power <= 2:  # Its expectation, which cannot be negative.
            return RowCurvature(expected)
        return RowCurvature((self.power - 1) * seen + (2 - self.power) * expected)

    def perfect_loss(self, targets: Floats) -> Floats:
        if self.power in _LIMITS:
            return _LIMITS[self.power].perfect_loss(targets)
        amounts = np.maximum(targets[0], 0)
        loss: Floats = amounts ** (2 - self.power) / ((2 - self.power) * (self.power - 1))
        return loss

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return super().pull_spread(spread, mean) * float((abs(mean[0]) or 1.0) ** (1 - self.power))

    def _terms(self, targets: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """y·μ¹⁻ᵖ, and μ²⁻ᵖ in the place of the scores."""
        limit = self.LARGEST_SCORE / max(abs(1 - self.power), abs(2 - self.power))
        scores.clip(-limit, limit, out=scores)
        falling = None if self.power == 1.5 else np.exp((1 - self.power) * scores)
        scores *= 2 - self.power
        np.exp(scores, out=scores)
        return targets / scores if falling is None else targets * falling, scores


@dataclass(frozen=True)
class Tweedie(PowerVariance):
    """For amounts with exact zeros, such as insurance claims. The variance grows as μ**power.

    A power of 1 is Poisson loss with a dispersion, and 2 is gamma loss.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", as_number(self.power, "power"))
        if not 1 <= self.power <= 2:
            raise InputError(
                f"The Tweedie power is {self.power:g}. Use a value from 1 (Poisson) to 2 (gamma)."
            )


@dataclass(frozen=True)
class IdentityLinkTweedie(IdentityLink):
    """The same L with μ = f, which must stay positive. It is not convex either."""

    power: float

    name, title = PowerVariance.name, PowerVariance.title
    has_dispersion, least_mean = True, 0.0
    forbids = PowerVariance.forbids

    def invalid(self, y: Floats) -> Mask:
        return PowerVariance(self.power).invalid(y)

    def variance(self, mean: Floats) -> Floats:
        return np.where(mean > 0, mean, np.nan) ** self.power

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        logs = np.log(np.where(scores > 0, scores, np.nan))  # A step to NaN is never accepted.
        return PowerVariance(self.power).deviance(targets, logs)

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        return (targets - scores) / self.variance(scores)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        return RowCurvature(1 / self.variance(scores))  # Its expectation.

    def perfect_loss(self, targets: Floats) -> Floats:
        return PowerVariance(self.power).perfect_loss(targets)

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return super().pull_spread(spread, mean) / float(self.variance(mean)[0])
