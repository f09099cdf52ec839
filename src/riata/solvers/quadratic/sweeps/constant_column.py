"""A constant column that stands in for the intercept, with a threshold of its own.

Columns that are not centred share their means as a common factor, which slows sweeps tenfold.
While the constant keeps its sign, its threshold is only a linear term. So it can follow each step
as an intercept would, and the other columns are swept about their means after all.
"""

from typing import NamedTuple

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.support.arrays import Floats, Mask


class ConstantColumn(NamedTuple):
    place: int  # among the swept columns
    number: int  # among the coefficients
    value: float
    l1: float

    @classmethod
    def among(cls, columns: Columns, penalty: ElasticNet) -> "ConstantColumn | None":
        """One with no ridge term and no bounds."""
        l1, l2, lower, upper = penalty
        plain = ((l2 == 0) & np.isinf(lower) & np.isinf(upper))[columns.order]
        for place in np.flatnonzero(plain & (np.diff(columns.starts) == columns.rows)).tolist():
            values, number = (
                columns.values[columns.starts[place] :][: columns.rows],
                columns.order[place],
            )
            if values[0] != 0 and (values == values[0]).all():
                return cls(place, number, float(values[0]), l1[number])
        return None

    def as_intercept(self, lams: Floats, pulls: Floats, coefs: Floats) -> tuple[Mask, Floats]:
        """The lams at which it is in use; and the pulls, with its own in the intercept's place."""
        signs, pulls = np.sign(coefs[:, self.number]), pulls.copy()
        pulls[:, -1] = (pulls[:, self.number] - lams * self.l1 * signs) / self.value
        return signs != 0, pulls

    def take_over(self, start: Floats, coefs: Floats) -> None:
        """The intercept's move. A step from `start` that would change its sign ends at zero."""
        coefs[:, self.number] += coefs[:, -1] / self.value
        coefs[:, -1] = 0
        before, after = start[:, self.number], coefs[:, self.number]
        for k in np.flatnonzero((before * after < 0) & (self.l1 > 0)):
            coefs[k] = start[k] + before[k] / (before[k] - after[k]) * (coefs[k] - start[k])
            coefs[k, self.number] = 0
