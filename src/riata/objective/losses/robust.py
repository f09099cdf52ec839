"""Losses of the residual r = y − f that grow only in proportion to it, so outliers pull little.

Both are L = max a·r − softness·a²/2 over the pulls a between two `slopes`.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from riata.objective.losses.loss import IdentityLink, RowCurvature, optional_positive
from riata.support.arrays import Floats
from riata.support.checks import as_number
from riata.support.errors import InputError

# δ in standard deviations, which loses 5% of least squares' efficiency on normal errors; and the
# mean of min(z², that²) over a standard normal z.
_DEVIATIONS, _CLIPPED_VARIANCE = 1.345, 0.7101645482690486


class ResidualLoss(IdentityLink):
    has_dispersion = True
    is_likelihood = null_from_mean = False
    softness: float

    @property
    @abstractmethod
    def slopes(self) -> tuple[float, float]:
        """The least and the greatest pull."""

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        residuals = targets[0] - scores[..., 0, :]
        pulls = self.pull_at(residuals.copy())
        deviance: Floats = pulls * (2 * residuals - self.softness * pulls)
        return deviance

    def pull(self, targets: Floats, scores: Floats) -> Floats:
        return self.pull_at(np.subtract(targets, scores, out=scores))

    @abstractmethod
    def pull_at(self, residuals: Floats) -> Floats:
        """May overwrite `residuals`."""


@dataclass(frozen=True)
class Huber(ResidualLoss):
    """r²/2 up to `delta`, and a straight line beyond. By default `delta` follows a robust scale."""

    delta: float | None = None

    name, title = "huber", "Huber regression"
    estimates = "delta"
    softness = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", optional_positive(self.delta, "delta"))

    @property
    def slopes(self) -> tuple[float, float]:
        return -self.estimated, self.estimated

    def pull_at(self, residuals: Floats) -> Floats:
        return residuals.clip(*self.slopes, out=residuals)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        return RowCurvature((np.abs(targets - scores) <= self.estimated).astype(np.float64))

    def cautious_curvature(self, targets: Floats, scores: Floats, caution: float) -> RowCurvature:
        """Beyond δ, that share of δ/|r|, under which a lone row would step onto its target."""
        shares = self.estimated / np.maximum(np.abs(targets - scores), self.estimated)
        return RowCurvature(np.where(shares < 1, caution * shares, 1.0))

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return min(float(spread[0]) or np.inf, self.estimated)

    def estimating_terms(self, value: float, targets: Floats, scores: Floats) -> Floats:
        """Huber's second proposal: the clipped residuals scatter as normal ones would."""
        clipped = np.minimum(np.abs(targets - scores) / value, 1)
        terms: Floats = clipped**2 - _CLIPPED_VARIANCE / _DEVIATIONS**2
        return terms

    def estimate_range(self, targets: Floats) -> tuple[float, float]:
        # Where most rows fit exactly the scale is 0, and the lower end takes its place.
        gaps = np.diff(np.unique(targets))
        if not len(gaps):
            return 1.0, 1.0
        return 1e-3 * float(np.median(gaps)), 1e3 * float(np.abs(targets).max())


@dataclass(frozen=True)
class Quantile(ResidualLoss):
    """max(level·r, (level − 1)·r), whose fit has the share `level` of the rows below it."""

    level: float = 0.5

    name, title = "quantile", "quantile regression"
    softness = 0.0
    is_smooth = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", as_number(self.level, "level"))
        if not 0 < self.level < 1:
            raise InputError(
                f"The quantile's level is {self.level:g}. Use a value between 0 and 1, such as 0.9."
            )

    @property
    def slopes(self) -> tuple[float, float]:
        return self.level - 1, self.level

    def pull_at(self, residuals: Floats) -> Floats:
        return self.level * (residuals > 0) + (self.level - 1) * (residuals < 0)

    def curvature(self, targets: Floats, scores: Floats) -> RowCurvature:
        return RowCurvature(np.zeros_like(scores))

    def pull_spread(self, spread: Floats, mean: Floats) -> float:
        return float(np.sqrt(self.level * (1 - self.level)))
