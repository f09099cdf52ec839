"""The elastic-net penalty and the bounds, in standardized units βⱼ = σⱼθⱼ."""

import math
from typing import NamedTuple, Self

import numpy as np

from riata.objective.certificate import breach, violation_scale
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel, subroutine

# Columns that are judged for every lam in turn, while their terms stay in the nearest cache.
_STRIP = 512


class ColumnOptions(NamedTuple):
    """What the caller says of each column, in the caller's units."""

    penalty_weights: Floats
    lower: Floats
    upper: Floats


class ElasticNet(NamedTuple):
    """lam · Σⱼ (l1ⱼ·|βⱼ| + l2ⱼ·βⱼ²/2), subject to lowerⱼ ≤ βⱼ ≤ upperⱼ.

    A `Penalty`. Its own solvers' kernels take the four arrays.
    """

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def build(
        cls, spread: Floats, l1_ratio: float, standardize: bool, terms: ColumnOptions
    ) -> Self:
        table = _tabulate(spread, l1_ratio, standardize, *terms)
        return cls(table[0], table[1], table[2], table[3])

    @property
    def size(self) -> int:
        return len(self.l1)

    def take(self, variables: Indices) -> Self:
        return type(self)(*(field[variables] for field in self))

    def closure(self, variables: Indices) -> Indices:
        return variables

    def with_intercepts(self, outputs: int, intercept: bool) -> Self:
        """For each output, these coefficients and then a free intercept, or one held at zero."""
        reach = np.inf if intercept else 0.0
        table = np.empty((4, outputs, self.size + 1))
        for rows, own, last in zip(table, self, (0, 0, -reach, reach), strict=True):
            rows[:, :-1], rows[:, -1] = own, last
        return type(self)(*table.reshape(4, -1))

    def proximal(self, aims: Floats, curvatures: Floats, lams: Floats) -> Floats:
        pull, threshold = aims * curvatures, lams[:, None] * self.l1
        shrunk = (pull - pull.clip(-threshold, threshold)) / (curvatures + lams[:, None] * self.l2)
        return np.asarray(shrunk.clip(self.lower, self.upper))

    def breaches(self, pulls: Floats, coefs: Floats, lams: Floats) -> Floats:
        return _breaches(pulls, coefs, lams, *self)

    def free_to_move(self, coefs: Floats) -> Mask:
        free: Mask = (coefs != 0) & (self.lower < coefs) & (coefs < self.upper)
        return free

    def violations(self, pulls: Floats, coefs: Floats, lams: Floats, spread: float) -> Floats:
        return _violations(pulls, coefs, lams, *self, spread)

    def entry_ratios(self, pulls: Floats, lams: Floats) -> Floats:
        return _entry_ratios(pulls, lams, self.l1, self.lower, self.upper)

    def thresholded(self) -> Mask:
        return self.l1 > 0

    def copies_tie(self) -> bool:
        _, l2, lower, upper = self
        capped = ((lower < 0) & (lower > -np.inf)) | ((upper > 0) & (upper < np.inf))
        return not (l2.any() or capped.any())

    def confine(self, guesses: Floats, last: Floats) -> Floats:
        kinked = self.l1 > 0
        lower = np.where(kinked & (last >= 0), 0, self.lower)
        upper = np.where(kinked & (last <= 0), 0, self.upper)
        return np.minimum(np.maximum(guesses, lower), upper)

    def unpenalized(self) -> Mask:
        free: Mask = (self.l1 == 0) & (self.l2 == 0)
        return free

    def value(self, lams: Floats, coefs: Floats) -> Floats:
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
def _tabulate(
    spread: Floats,
    l1_ratio: float,
    standardize: bool,
    weights: Floats,
    lower: Floats,
    upper: Floats,
) -> Floats:
    table = np.empty((4, len(spread)))
    for j in range(len(spread)):
        # A constant column has no gradient, so any positive penalty keeps it at zero.
        unit = spread[j] if spread[j] > 0 else 1.0
        size = 1.0 if standardize else 1 / unit
        weight = weights[j] if spread[j] > 0 else 1.0
        table[0, j] = weight * l1_ratio * size
        table[1, j] = weight * (1 - l1_ratio) * size * size
        table[2, j] = lower[j] * unit
        table[3, j] = upper[j] * unit
    return table


@kernel
def _breaches(
    pulls: Floats, coefs: Floats, lams: Floats, l1: Floats, l2: Floats, lower: Floats, upper: Floats
) -> Floats:
    result = np.empty(coefs.shape)
    for k in range(len(lams)):
        for j in range(len(l1)):
            net = pulls[k, j] - lams[k] * l2[j] * coefs[k, j]
            result[k, j] = breach(net, coefs[k, j], lams[k] * l1[j], lower[j], upper[j])
    return result


@kernel
def _violations(
    pulls: Floats,
    coefs: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    target_spread: float,
) -> Floats:
    result = np.zeros(len(lams))
    for start in range(0, len(l1), _STRIP):
        part = slice(start, start + _STRIP)
        terms = l1[part], l2[part], lower[part], upper[part]
        for k in range(len(lams)):
            pull, coef = pulls[k, part], coefs[k % len(coefs), part]
            result[k] = max(result[k], violation(pull, coef, lams[k], *terms, target_spread))
    return result


@subroutine
def violation(
    pulls: Floats,
    coefs: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    target_spread: float,
) -> float:
    """Of one solution; infinite if anything in it is not finite."""
    worst = 0
    for j in range(len(l1)):
        coef, threshold = coefs[j], lam * l1[j]
        pull = pulls[j] - (lam * l2[j] * coef if coef != 0 else 0.0)
        size = abs(breach(pull, coef, threshold, lower[j], upper[j]))
        share = size / violation_scale(threshold, target_spread) if size > 0 else 0.0
        share = share if abs(pull) < np.inf else np.inf
        # Non-negative floats order as their bits do, and an integer maximum vectorizes.
        worst = max(worst, int(np.float64(share).view(np.int64)))
    return float(np.int64(worst).view(np.float64))


@kernel
def _entry_ratios(pulls: Floats, lams: Floats, l1: Floats, lower: Floats, upper: Floats) -> Floats:
    ratios = np.zeros(len(l1))
    for k in range(len(lams)):
        pull, inverse = pulls[k], 1 / lams[k]
        for j in range(len(l1)):
            rising = pull[j] if upper[j] > 0 else 0.0
            falling = -pull[j] if lower[j] < 0 else 0.0
            ratios[j] = max(ratios[j], max(rising, falling) * inverse)
    for j in range(len(l1)):
        ratios[j] = ratios[j] / l1[j] if l1[j] > 0 else 0.0
    return ratios
