"""Newton steps on the coefficients of groups, with a factor that is kept for as long as it works.

A group of norm N = ‖l1·β‖ along the unit vector u is optimal where its pull is lam·(l1·u + l2·β).
The Jacobian is H + lam·(diag(l2) + l1·(I − uuᵀ)·l1/N). A step is taken in N and u, in which the
conditions are nearly linear even for a group that has only just entered. Nothing ensures that
these steps converge, but from a neighbouring lam they nearly always do, and one factor serves many.
"""

import numpy as np

from riata.objective.certificate import violation_scale
from riata.solvers.quadratic.cholesky import solve_backward, solve_forward
from riata.solvers.quadratic.groups.norms import ENTERING, enter
from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine
from riata.support.native import LOWER, dpotrf, line_of

# A factor is kept while each step leaves no more than this share of the breach.
_GOOD_STEP = 0.3
# A start that needs more than these is too far off.
_MOST_FACTORS, _MOST_STEPS = 12, 60
# Raising the diagonal by this share lets dependent columns be factored. Only steps depend on it.
_LIFT = 1e-13


@subroutine
def chord_steps(
    gram: Floats,
    linear: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    members: Indices,
    starts: Indices,
    coefs: Floats,
    target_spread: float,
    goal: float,
    forcing: float,
    factor: Floats,
    factored: Indices,
) -> float:
    """Improve the one row of `coefs` to `goal`, or to `forcing` times its first breach.

    `factored` lists the columns of `factor`, and ends with their number. Returns the work, or −1.
    """
    size, groups, coef = len(linear), len(starts) - 1, coefs[0]
    pulls, unmet, active = np.empty((1, size)), np.empty(size), np.empty(size, dtype=np.intp)
    norms, ratios, ends = np.empty(groups), np.empty(groups), np.zeros(groups + 1, dtype=np.intp)
    pull, last, factors, work = pulls[0], np.inf, 0, 0.0
    for attempt in range(_MOST_STEPS):
        _find_pull(gram, linear, coef, active, pull)
        count, inside, outside, highest = 0, 0.0, 0.0, 0.0
        for g in range(groups):
            square = reach = breach = share = 0.0
            for i in range(starts[g], starts[g + 1]):
                square += (l1[members[i]] * coef[members[i]]) ** 2
            norms[g], ratios[g] = np.sqrt(square), 0.0
            bend = lam / norms[g] if square > 0 else 0.0
            for i in range(starts[g], starts[g + 1]):
                j = members[i]
                scale = violation_scale(lam * l1[j], target_spread)
                if square == 0 and l1[j] > 0:
                    reach, share = reach + (pull[j] / l1[j]) ** 2, max(share, lam * l1[j] / scale)
                else:
                    left = pull[j] - (lam * l2[j] + bend * l1[j] * l1[j]) * coef[j]
                    breach += (left / scale) ** 2
                    if gram[j, j] > 0:
                        active[count], unmet[count] = j, left
                        count += 1
            if not breach + reach < np.inf:
                return -1.0
            ends[g + 1], ratios[g], inside = count, np.sqrt(reach) / lam, max(inside, breach)
            outside, highest = max(outside, (ratios[g] - 1) * share), max(highest, ratios[g])
        inside, work = np.sqrt(inside), work + 8 * count * size + 1000
        if attempt == 0:
            goal = max(goal, forcing * min(max(inside, outside), 1.0))
        if max(inside, outside) <= goal:
            return work
        if outside > inside:
            for g in range(groups):
                if ratios[g] > 1 + ENTERING * (highest - 1):
                    enter(gram, lam, l1, l2, members[starts[g] : starts[g + 1]], pulls, coefs)
            last = np.inf
            continue

        usable = count == factored[size] and inside < _GOOD_STEP * last
        for i in range(count):
            usable &= active[i] == factored[i]
            factored[i] = active[i]
        if not usable:
            factors, work, factored[size] = factors + 1, work + count**3 / 3, 0
            if factors > _MOST_FACTORS or count >= len(factor):
                return -1.0
            if not _factor(gram, lam, l1, l2, coef, norms, active, ends, factor):
                return -1.0
        factored[size], last = count, inside
        solve_forward(factor, count, unmet)
        solve_backward(factor, count, unmet)
        _step(l1, norms, active, ends, unmet, ratios, coef)
    return -1.0


@subroutine
def _find_pull(gram: Floats, linear: Floats, coef: Floats, used: Indices, pull: Floats) -> None:
    """c − Hβ, from four rows of H at a time."""
    count = 0
    for j in range(len(coef)):
        pull[j], used[count] = linear[j], j
        count += coef[j] != 0
    for i in range(0, count, 4):
        p, q, r, s = used[i], used[(i + 1) % count], used[(i + 2) % count], used[(i + 3) % count]
        a, b = line_of(gram, p, 0), line_of(gram, q, 0)
        c, d = line_of(gram, r, 0), line_of(gram, s, 0)
        w, x = coef[p], coef[q] * (i + 1 < count)
        y, z = coef[r] * (i + 2 < count), coef[s] * (i + 3 < count)
        for j in range(len(pull)):
            pull[j] -= w * a[j] + x * b[j] + y * c[j] + z * d[j]


@subroutine
def _factor(
    gram: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    coef: Floats,
    norms: Floats,
    active: Indices,
    ends: Indices,
    factor: Floats,
) -> bool:
    """Of the Jacobian. Group g is `active[ends[g]:ends[g + 1]]`."""
    count, failed = ends[len(norms)], np.zeros(1, dtype=np.int32)
    for g, norm in enumerate(norms):
        for a in range(ends[g], ends[g + 1]):
            j, line = active[a], line_of(factor, a, 0)
            row = line_of(gram, j, 0)
            for b in range(a, count):
                line[np.uintp(b)] = row[np.uintp(active[np.uintp(b)])]
            line[a] += lam * l2[j]
            if norm > 0 and ends[g + 1] - ends[g] > 1:
                own = lam * l1[j] * l1[j] / norm
                line[a] += own
                for b in range(a, ends[g + 1]):
                    k = active[b]
                    line[b] -= own * (coef[j] / norm) * (l1[k] * l1[k] * coef[k] / norm)
            line[a] *= 1 + _LIFT
    dpotrf((LOWER, count, factor, len(factor), failed))
    return not failed[0]


@subroutine
def _step(
    l1: Floats,
    norms: Floats,
    active: Indices,
    ends: Indices,
    step: Floats,
    growths: Floats,
    coef: Floats,
) -> None:
    """Move each norm and direction, until the first norm reaches zero and its group leaves."""
    share, leaving = 1.0, -1
    for g, norm in enumerate(norms):
        growths[g] = 0.0  # as a share of the norm
        if norm > 0:
            for a in range(ends[g], ends[g + 1]):
                growths[g] += l1[active[a]] ** 2 * coef[active[a]] * step[a] / (norm * norm)
            if share * growths[g] < -1:
                share, leaving = -1 / growths[g], g
    for g, norm in enumerate(norms):
        square, growth = 0.0, share * growths[g]
        for a in range(ends[g], ends[g + 1]):
            j = active[a]
            coef[j] += share * step[a] - growth * coef[j]
            square += (l1[j] * coef[j]) ** 2
        if square > 0:
            scale = max(1 + growth, 0.0) * norm / np.sqrt(square) * (g != leaving)
            for a in range(ends[g], ends[g + 1]):
                coef[active[a]] *= scale
