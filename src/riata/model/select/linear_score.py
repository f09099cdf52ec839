"""A fit at one lam, as a function of rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riata.features.expansion import Expansion
from riata.model.prepare.data import TableRows
from riata.model.schema.formula import bounded
from riata.model.select.learner import CandidateFit
from riata.objective.losses import Loss
from riata.support.arrays import Floats

# A wild prediction must lose, but leave sums finite.
LARGEST = 1e300


@dataclass(frozen=True)
class LinearScore:
    """With a `link`, a numeric target is predicted by that loss's mean.

    Attributes:
        least, most: Bounds on a numeric prediction.
        limits: For a held-out split's curves, which are level beyond its own training rows.
    """

    expansion: Expansion
    coefs: Floats
    intercept: Floats
    link: Loss | None = None
    least: float | None = None
    most: float | None = None
    limits: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, fit: CandidateFit) -> Self:
        return cls(fit.encoding.expansion, fit.expanded_coefs(), fit.intercepts[0])

    def scores(self, rows: TableRows) -> Floats:
        """(rows, outputs), with any offset, on the scale of the target's own loss."""
        predictors = rows.predictors
        if self.limits is not None:
            predictors = replace(predictors, numbers=predictors.numbers.clip(*self.limits))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.expansion.product(predictors, self.coefs) + self.intercept
        if rows.offset is not None:
            scores += rows.offset[:, None]
        scores = bounded(self.link.mean(scores) if self.link else scores, self.least, self.most)
        return np.clip(np.nan_to_num(scores, nan=LARGEST), -LARGEST, LARGEST)
