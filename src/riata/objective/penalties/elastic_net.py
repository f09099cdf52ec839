"""The elastic-net penalty and the bounds, in standardized units βⱼ = σⱼθⱼ."""

import math
from typing import NamedTuple

import numpy as np

from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel


class Penalty(NamedTuple):
    """lam · Σⱼ (l1ⱼ·|βⱼ| + l2ⱼ·βⱼ²/2), subject to lowerⱼ ≤ βⱼ ≤ upperⱼ."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def build(cls, spread: Floats, l1_ratio: float, standardize: bool, limits: Floats) -> "Penalty":
        """The rows of `limits` are the penalty weights and the caller's lower and upper bounds."""
        table = _tabulate(spread, l1_ratio, standardize, limits)
        return cls(table[0], table[1], table[2], table[3])

    def take(self, variables: Indices) -> "Penalty":
        return Penalty(*(field[variables] for field in self))

    def unpenalized(self) -> Mask:
        free: Mask = (self.l1 == 0) & (self.l2 == 0)
        return free

    def value(self, lams: Floats, coefs: Floats) -> Floats:
        """At each lam, summed over any further axes of `coefs` before that of the columns."""
        flat = np.ascontiguousarray(coefs).reshape(len(coefs), math.prod(coefs.shape[1:]))
        return lams * _values(flat, self.l1, self.l2)


@kernel
def _values(coefs: Floats, l1: Floats, l2: Floats) -> Floats:
    values = np.empty(len(coefs))
    for k in range(len(coefs)):
        total = 0.0
        for start in range(0, coefs.shape[1], max(len(l1), 1)):
            coef = coefs[k, start : start + len(l1)]
            for j in range(len(l1)):
                total += abs(coef[j]) * l1[j] + coef[j] * l2[j] * coef[j] / 2
        values[k] = total
    return values


@kernel
def _tabulate(spread: Floats, l1_ratio: float, standardize: bool, limits: Floats) -> Floats:
    table = np.empty((4, len(spread)))
    for j in range(len(spread)):
        # A constant column has no gradient, so any positive penalty keeps it at zero.
        unit = spread[j] if spread[j] > 0 else 1.0
        size = 1.0 if standardize else 1 / unit
        weight = limits[0, j] if spread[j] > 0 else 1.0
        table[0, j] = weight * l1_ratio * size
        table[1, j] = weight * (1 - l1_ratio) * size * size
        table[2, j] = limits[1, j] * unit
        table[3, j] = limits[2, j] * unit
    return table
