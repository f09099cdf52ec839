"""Pulls and deviances that take an exponential, in loops that fill the vector registers.

On few columns they are most of an evaluation, and NumPy's several passes take twice as long. Rows
go in strips through several short loops, since a processor overlaps few turns of a long one.
"""

import math
from collections.abc import Callable

import numpy as np

from riata.objective.losses.loss import LogLink
from riata.support.arrays import Floats
from riata.support.compiled import inlined, kernel, subroutine
from riata.support.native import fma, line_of

# log 2, as a part with trailing zeros and the rest.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Added to a whole number k, this leaves the exponent of 2ᵏ in the lowest bits.
_INTO_BITS = 1.5 * 2.0**52 + 1023
_WHOLE_BITS = int(np.float64(1.5 * 2.0**52).view(np.int64))  # for the way back
# Taylor's series up to r¹³, which for |r| ≤ log(2)/2 is exact to rounding.
_TERMS = tuple(1 / math.factorial(k) for k in range(14))
# log(1 + x) = 2·atanh(s) with s = x/(2 + x). For x ≤ 1, this series in s² is exact to rounding.
_ATANH_TERMS = tuple((1 / (k + 2), 1 / k) for k in range(33, 0, -4))
# Beyond this, a product with the result could leave the range of normal numbers.
_WIDEST = 660.0
# Rows that stay in the nearest cache from one loop to the next.
_STRIP = 512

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


@inlined
def _reduced(x: float) -> tuple[float, float]:
    """r and 2ᵏ, for x = k·log 2 + r. eˣ is 0 below −`_WIDEST`, and constant above `_WIDEST`."""
    x = _WIDEST if x > _WIDEST else x
    k = np.rint(x * (1 / math.log(2)))
    power = np.int64(np.float64(k + _INTO_BITS).view(np.int64) << 52).view(np.float64)
    r = fma(k, -_LOG_2_LOW, fma(k, -_LOG_2_HIGH, x))
    return (0.0, 0.0) if x < -_WIDEST else (r, power)


@subroutine
def _exponentiate(values: Floats, powers: Floats, count: int) -> None:
    """The first `count` values become 2ᵏeʳ, from both parts of `_reduced`."""
    for i in range(count):
        r, square = values[i], values[i] * values[i]
        # Estrin's scheme: the three cubics need not wait for each other.
        low = fma(fma(_TERMS[5], r, _TERMS[4]), square, fma(_TERMS[3], r, _TERMS[2]))
        middle = fma(fma(_TERMS[9], r, _TERMS[8]), square, fma(_TERMS[7], r, _TERMS[6]))
        high = fma(fma(_TERMS[13], r, _TERMS[12]), square, fma(_TERMS[11], r, _TERMS[10]))
        rest = fma(fma(high, square * square, middle), square * square, low)
        values[i] = fma(fma(rest, square, r), powers[i], powers[i])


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
    totals, odds, powers = np.zeros(len(scores)), np.empty(_STRIP), np.empty(_STRIP)
    for top in range(0, len(targets), _STRIP):
        y, least, w = targets[top:], perfect[top:], weights[top:]
        for k in range(len(scores)):
            line, count, total = line_of(scores, k, top), min(_STRIP, len(y)), 0.0
            for i in range(count):
                odds[i], powers[i] = _reduced(-abs(line[i]))
            _exponentiate(odds, powers, count)
            for i in range(count):
                against = fma(line[i], (1.0 if line[i] > 0 else 0.0) - y[i], -least[i])
                total = total + w[i] * fma(1.0, _log1p(odds[i]), against)
            totals[k] += 2 * total
    return totals


@kernel
def poisson_deviances(targets: Floats, scores: Floats, perfect: Floats, weights: Floats) -> Floats:
    """For each row of `scores`, 2·Σ w·(eᶠ − y·f − perfect)."""
    totals, means, powers = np.zeros(len(scores)), np.empty(_STRIP), np.empty(_STRIP)
    for top in range(0, len(targets), _STRIP):
        y, least, w = targets[top:], perfect[top:], weights[top:]
        for k in range(len(scores)):
            line, count, total = line_of(scores, k, top), min(_STRIP, len(y)), 0.0
            for i in range(count):
                means[i], powers[i] = _reduced(_capped(line[i]))
            _exponentiate(means, powers, count)
            for i in range(count):
                total = total + w[i] * fma(-1.0, least[i], fma(-_capped(line[i]), y[i], means[i]))
            totals[k] += 2 * total
    return totals


@kernel
def softmax_deviances(targets: Floats, scores: Floats, weights: Floats) -> Floats:
    """For each set of classes' `scores`, 2·Σ w·(log Σ eᶠ − f_y)."""
    outputs, rows = targets.shape
    totals, scratch = np.zeros(len(scores) // outputs), np.empty((5, _STRIP))
    highest, sums, own, odds, powers = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for top in range(0, rows, _STRIP):
        count, w = min(_STRIP, rows - top), weights[top:]
        for k in range(len(totals)):
            _fill_highest(scores, k * outputs, outputs, top, count, highest)
            sums[:], own[:], total = 0.0, 0.0, 0.0
            for m in range(outputs):
                line, y = line_of(scores, k * outputs + m, top), line_of(targets, m, top)
                for i in range(count):
                    own[i] += y[i] * (line[i] - highest[i])
                    odds[i], powers[i] = _reduced(line[i] - highest[i])
                _exponentiate(odds, powers, count)
                for i in range(count):
                    sums[i] += odds[i]
            for i in range(count):
                total += w[i] * (_log(sums[i]) - own[i])
            totals[k] += 2 * total
    return totals


@subroutine
def _fill_highest(
    scores: Floats, first: int, outputs: int, top: int, count: int, highest: Floats
) -> None:
    highest[:] = -np.inf
    for m in range(outputs):
        line = line_of(scores, first + m, top)
        for i in range(count):
            highest[i] = max(line[i], highest[i])


@kernel
def logistic_pulls(targets: Floats, scores: Floats) -> None:
    """y − 1/(1 + e⁻ᶠ)."""
    rows, powers = scores.shape[1], np.empty(_STRIP)
    for k in range(len(scores)):
        for top in range(0, rows, _STRIP):
            line, y = line_of(scores, k, top), line_of(targets, 0, top)
            count = min(_STRIP, rows - top)
            for i in range(count):
                line[i], powers[i] = _reduced(-line[i])
            _exponentiate(line, powers, count)
            for i in range(count):
                line[i] = y[i] - 1 / (1 + line[i])


@kernel
def poisson_pulls(targets: Floats, scores: Floats) -> None:
    """y − eᶠ."""
    rows, powers = scores.shape[1], np.empty(_STRIP)
    for k in range(len(scores)):
        for top in range(0, rows, _STRIP):
            line, y = line_of(scores, k, top), line_of(targets, 0, top)
            count = min(_STRIP, rows - top)
            for i in range(count):
                line[i], powers[i] = _reduced(_capped(line[i]))
            _exponentiate(line, powers, count)
            for i in range(count):
                line[i] = y[i] - line[i]


@kernel
def softmax_pulls(targets: Floats, scores: Floats) -> None:
    """y − eᶠ/Σ eᶠ."""
    (outputs, rows), scratch = targets.shape, np.empty((3, _STRIP))
    highest, totals, powers = scratch[0], scratch[1], scratch[2]
    for first in range(0, len(scores), outputs):
        for top in range(0, rows, _STRIP):
            count, totals[:] = min(_STRIP, rows - top), 0.0
            _fill_highest(scores, first, outputs, top, count, highest)
            for m in range(outputs):
                line = line_of(scores, first + m, top)
                for i in range(count):
                    line[i], powers[i] = _reduced(line[i] - highest[i])
                _exponentiate(line, powers, count)
                for i in range(count):
                    totals[i] += line[i]
            for i in range(count):
                totals[i] = 1 / totals[i]
            for m in range(outputs):
                line, y = line_of(scores, first + m, top), line_of(targets, m, top)
                for i in range(count):
                    line[i] = y[i] - line[i] * totals[i]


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
