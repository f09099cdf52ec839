"""Pulls and deviances that take an exponential, each in one pass that fills the vector registers.

On few columns they are most of an evaluation, and NumPy's several passes take twice as long.
"""

import math
from collections.abc import Callable

import numpy as np

from riata.objective.losses.loss import LogLink
from riata.support.arrays import Floats
from riata.support.compiled import kernel, subroutine
from riata.support.native import fma, line_of

# log 2, as a part with trailing zeros and the rest.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Added to a whole number k, this leaves the exponent of 2ᵏ in the lowest bits.
_INTO_BITS = 1.5 * 2.0**52 + 1023
_WHOLE_BITS = int(np.float64(1.5 * 2.0**52).view(np.int64))  # for the way back
# Taylor's series from r², which for |r| ≤ log(2)/2 is then exact to rounding: pairs of an odd and
# an even term, so that two sums need not wait for each other.
_TERMS = tuple((1 / math.factorial(k + 1), 1 / math.factorial(k)) for k in range(12, 0, -2))
# log(1 + x) = 2·atanh(s) with s = x/(2 + x). For x ≤ 1, this series in s² is exact to rounding.
_ATANH_TERMS = tuple((1 / (k + 2), 1 / k) for k in range(33, 0, -4))
# Beyond this, a product with the result could leave the range of normal numbers.
_WIDEST = 660.0

# The losses that other kernels can evaluate, by their places here.
CANONICAL = ("logistic", "poisson", "multinomial")
_LOGISTIC, _POISSON, _MULTINOMIAL = range(3)
_LARGEST_SCORE = LogLink.LARGEST_SCORE


def pulls_by(fill: Callable[..., None], targets: Floats, scores: Floats) -> Floats:
    """`Loss.pull` by a kernel below, which sees the scores' leading axes and outputs as one."""
    scores, rows = np.ascontiguousarray(scores), scores.shape[-1]
    if rows:
        fill(np.ascontiguousarray(targets).reshape(-1, rows), scores.reshape(-1, rows))
    return scores


def deviances_by(
    add_up: Callable[..., Floats], targets: Floats, scores: Floats, *by_row: Floats
) -> Floats:
    """`Loss.total_deviance` by a kernel below, which sees the scores as `pulls_by` gives them."""
    lines = scores.reshape(math.prod(scores.shape[:-1]), scores.shape[-1])
    return add_up(*map(np.ascontiguousarray, (targets, lines, *by_row))).reshape(scores.shape[:-2])


@subroutine
def _exp(x: float) -> float:
    """2ᵏeʳ with x = k·log 2 + r. It is 0 below −`_WIDEST`, and constant above `_WIDEST`."""
    x = _WIDEST if x > _WIDEST else x
    k = np.rint(x * (1 / math.log(2)))
    r = fma(k, -_LOG_2_LOW, fma(k, -_LOG_2_HIGH, x))
    square, (odd, even) = r * r, _TERMS[0]
    for term in range(1, len(_TERMS)):
        odd, even = fma(odd, square, _TERMS[term][0]), fma(even, square, _TERMS[term][1])
    power = np.int64(np.float64(k + _INTO_BITS).view(np.int64) << 52).view(np.float64)
    return 0.0 if x < -_WIDEST else fma(fma(fma(odd, r, even), square, r), power, power)


@subroutine
def _log1p(x: float) -> float:
    """For x from 0 to 1."""
    s = x / (2 + x)
    square, (odd, even) = (
        max(s, 1e-50) ** 2,
        _ATANH_TERMS[0],
    )  # Any less could leave normal numbers.
    for term in range(1, len(_ATANH_TERMS)):
        odd = fma(odd, square * square, _ATANH_TERMS[term][0])
        even = fma(even, square * square, _ATANH_TERMS[term][1])
    return 2 * s * fma(odd, square, even)


@subroutine
def _log(x: float) -> float:
    """k·log 2 + log m, for x = 2ᵏm ≥ 1."""
    exponent = np.float64(x).view(np.int64) >> 52
    k = np.int64(exponent + _WHOLE_BITS).view(np.float64) - _INTO_BITS
    return float(
        fma(k, math.log(2), _log1p(x * np.int64(2046 - exponent << 52).view(np.float64) - 1))
    )


@subroutine
def _capped(score: float) -> float:
    return _LARGEST_SCORE if score > _LARGEST_SCORE else score


@kernel
def logistic_deviances(targets: Floats, scores: Floats, perfect: Floats, weights: Floats) -> Floats:
    """For each row of `scores`, 2·Σ w·(log(1 + eᶠ) − y·f − perfect)."""
    totals = np.empty(len(scores))
    for k in range(len(scores)):
        total = 0.0
        for i in range(scores.shape[1]):
            score = scores[k, i]
            against = fma(score, (1.0 if score > 0 else 0.0) - targets[i], -perfect[i])
            total = total + weights[i] * fma(1.0, _log1p(_exp(-abs(score))), against)
        totals[k] = 2 * total
    return totals


@kernel
def poisson_deviances(targets: Floats, scores: Floats, perfect: Floats, weights: Floats) -> Floats:
    """For each row of `scores`, 2·Σ w·(eᶠ − y·f − perfect)."""
    totals = np.empty(len(scores))
    for k in range(len(scores)):
        total = 0.0
        for i in range(scores.shape[1]):
            score = _capped(scores[k, i])
            total = total + weights[i] * fma(-1.0, perfect[i], fma(-score, targets[i], _exp(score)))
        totals[k] = 2 * total
    return totals


@kernel
def softmax_deviances(targets: Floats, scores: Floats, weights: Floats) -> Floats:
    """For each set of classes' `scores`, 2·Σ w·(log Σ eᶠ − f_y)."""
    outputs, rows = targets.shape
    highest, sums, own = np.empty(rows), np.empty(rows), np.empty(rows)
    totals = np.empty(len(scores) // outputs)
    for k in range(len(totals)):
        _fill_highest(scores, k * outputs, outputs, highest)
        sums[:], own[:], total = 0.0, 0.0, 0.0
        for m in range(outputs):
            line = line_of(scores, k * outputs + m, 0)
            for i in range(rows):
                sums[i] += _exp(line[i] - highest[i])
                own[i] += targets[m, i] * (line[i] - highest[i])
        for i in range(rows):
            total += weights[i] * (_log(sums[i]) - own[i])
        totals[k] = 2 * total
    return totals


@subroutine
def _fill_highest(scores: Floats, first: int, outputs: int, highest: Floats) -> None:
    highest[:] = -np.inf
    for m in range(outputs):
        line = line_of(scores, first + m, 0)
        for i in range(len(highest)):
            highest[i] = max(line[i], highest[i])


@kernel
def logistic_pulls(targets: Floats, scores: Floats) -> None:
    """y − 1/(1 + e⁻ᶠ)."""
    for k in range(len(scores)):
        for i in range(scores.shape[1]):
            scores[k, i] = targets[0, i] - 1 / (1 + _exp(-scores[k, i]))


@kernel
def poisson_pulls(targets: Floats, scores: Floats) -> None:
    """y − eᶠ."""
    for k in range(len(scores)):
        for i in range(scores.shape[1]):
            scores[k, i] = targets[0, i] - _exp(_capped(scores[k, i]))


@kernel
def softmax_pulls(targets: Floats, scores: Floats) -> None:
    """y − eᶠ/Σ eᶠ."""
    outputs, rows = targets.shape
    highest, totals = np.empty(rows), np.empty(rows)
    for first in range(0, len(scores), outputs):
        _fill_highest(scores, first, outputs, highest)
        totals[:] = 0.0
        for m in range(outputs):
            line = line_of(scores, first + m, 0)
            for i in range(rows):
                line[i] = _exp(line[i] - highest[i])
                totals[i] += line[i]
        for i in range(rows):
            totals[i] = 1 / totals[i]
        for m in range(outputs):
            line = line_of(scores, first + m, 0)
            for i in range(rows):
                line[i] = targets[m, i] - line[i] * totals[i]


@subroutine
def canonical_pulls(loss: int, targets: Floats, scores: Floats) -> None:
    if loss == _LOGISTIC:
        logistic_pulls(targets, scores)
    elif loss == _POISSON:
        poisson_pulls(targets, scores)
    else:
        softmax_pulls(targets, scores)


@subroutine
def canonical_curvature(
    loss: int, targets: Floats, pulls: Floats, means: Floats, own: Floats
) -> None:
    """Fill μ and each score's `own` curvature, from the pulls y − μ."""
    outputs, rows = targets.shape
    for m in range(outputs):
        for i in range(rows):
            means[m, i] = max(targets[m, i] - pulls[m, i], 0.0)
    for m in range(outputs):
        for i in range(rows):
            own[m, i] = max(1 - means[m, i], 0.0) if loss == _LOGISTIC else 1.0 * (loss == _POISSON)
        for other in range(outputs):  # 1 − μ would leave the classes' Hessian indefinite.
            for i in range(rows if other != m else 0):
                own[m, i] += means[other, i]
        for i in range(rows):
            own[m, i] *= means[m, i]
