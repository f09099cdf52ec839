"""A weighted mean and its standard error, summed batch by batch."""

from typing import NamedTuple

import numpy as np

from riata.support.arrays import Floats


class Mean(NamedTuple):
    """Sums that give a weighted mean and its standard error. A row stands for `counts` rows.

    Values are summed in a `unit` of about their own size, so that their squares stay finite.
    `squares` has Σ count·weight² times 1, value and value².
    """

    unit: float = 0.0
    weight: float = 0.0
    total: float = 0.0
    squares: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def plus(self, values: Floats, weights: Floats, counts: Floats) -> "Mean":
        unit = max(self.unit, float(np.abs(values).max()), 1e-300)
        values, twice, shrink = values / unit, weights**2 / counts, self.unit / unit
        added = twice.sum(), twice @ values, twice @ values**2
        a, b, c = (np.multiply(self.squares, [1, shrink, shrink**2]) + added).tolist()
        total = self.total * shrink + float(weights @ values)
        return Mean(unit, self.weight + float(weights.sum()), total, (a, b, c))

    @property
    def value(self) -> float:
        return self.total / self.weight * self.unit

    @property
    def rows(self) -> float:
        """As many equal rows would give a mean as precise."""
        return self.weight**2 / self.squares[0]

    @property
    def standard_error(self) -> float:
        """For independent rows. It is infinite for a single one."""
        if self.rows < 1.5:
            return np.inf
        (a, b, c), mean = self.squares, self.total / self.weight
        spread = max(c - 2 * mean * b + mean * mean * a, 0) * self.rows / (self.rows - 1)
        return float(spread**0.5 / self.weight * self.unit)
