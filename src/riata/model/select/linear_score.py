"""A fit at one lam, as a function of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riata.features.expansion import Expansion
from riata.model.prepare.data import TableRows
from riata.model.select.learner import CandidateFit
from riata.support.arrays import Floats

# A wild prediction must lose, but leave sums finite.
LARGEST = 1e300


@dataclass(frozen=True)
class LinearScore:
    expansion: Expansion
    coefs: Floats
    intercept: Floats

    @classmethod
    def of(cls, fit: CandidateFit) -> Self:
        return cls(fit.encoding.expansion, fit.expanded_coefs(), fit.intercepts[0])

    def scores(self, rows: TableRows) -> Floats:
        """(rows, outputs), with any offset."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.expansion.product(rows.predictors, self.coefs) + self.intercept
        if rows.offset is not None:
            scores += rows.offset[:, None]
        return np.clip(np.nan_to_num(scores, nan=LARGEST), -LARGEST, LARGEST)
