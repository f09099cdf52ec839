"""Held-out error along a grid of lams: its standard error, the best lam, and when to go further."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riata.engine.grid import SATURATED
from riata.support.arrays import Floats

# A default grid grows by these shares of its first length in turn, so its depth at most doubles.
GROWTH = (0.25, 0.25, 0.5)
# It grows while a penalty e times weaker would, at the rate of its last step, gain this share of
# the error. What is left to gain after that is about as small.
_STILL_FALLING = 1e-3


@dataclass(frozen=True)
class ErrorCurve:
    """One entry for each lam."""

    error: Floats
    standard_error: Floats

    @classmethod
    def of(cls, by_fold: Floats, weights: Floats) -> Self:
        """From (folds, lams) mean errors eₖ: Σ uₖeₖ, and √(Σ uₖ(eₖ − error)² / (K − 1))."""
        shares = weights / weights.sum()
        error = shares @ by_fold
        unit = np.where(error > 0, error, 1.0)  # Squares of large errors would overflow.
        spread = shares @ ((by_fold - error) / unit) ** 2
        return cls(error, unit * np.sqrt(spread / (len(shares) - 1 or np.nan)))

    @property
    def ceiling(self) -> float:
        """The highest error that cannot be told from the least."""
        best = np.nanargmin(self.error)
        return float(self.error[best] + np.nan_to_num(self.standard_error[best]))

    @property
    def has_risen(self) -> bool:
        """Whether the last lam is plainly worse than the best."""
        return bool(self.error[-1] > self.ceiling)

    def index(self, rule: str, lams: Floats | None = None) -> int:
        """Of the largest lam of least error, or under "1se" the largest that is as good.

        Without `lams`, they descend.
        """
        good = self.error <= (np.nanmin(self.error) if rule == "min" else self.ceiling)
        return int(np.argmax(good if lams is None else np.where(good, lams, -1)))

    def is_still_falling(self, lams: Floats, classifies: bool) -> bool:
        """Whether the last of these descending lams wins, and weaker ones promise more."""
        error = self.error
        if len(lams) < 2 or (classifies and error[-1] < SATURATED * error[0]):
            return False
        gain = _STILL_FALLING * np.log(lams[-2] / lams[-1])
        return bool(error[-1] < (1 - gain) * error[:-1].min())


def further_lams(lams: Floats, count: float) -> Floats:
    """About `count` more, at the grid's own spacing."""
    further: Floats = lams[-1] * (lams[1] / lams[0]) ** np.arange(1, round(count) + 1)
    return further
