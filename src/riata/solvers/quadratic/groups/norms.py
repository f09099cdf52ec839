"""Newton steps on the groups' norms, which converge from any start.

‖b‖ is the least of (‖b‖²/η + η)/2 over η ≥ 0. Given a norm η for each group, the problem is thus a
ridge, Aβ = c with A = H + lam·diag(l2 + l1²/η), and one factor serves every target. What is left,

    F(η) = (lam·Ση − cᵀβ)/2,

is convex and smooth, and is least where each group's ratio ‖l1·β‖/η is 1. A Newton step stops where
a norm reaches zero, and that group leaves. One whose pull exceeds its threshold enters.
"""

import numpy as np

from riata.objective.certificate import violation_scale
from riata.solvers.quadratic.active_set import step_to_walls
from riata.solvers.quadratic.cholesky import factorize, solve_backward, solve_forward
from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine
from riata.support.native import LOWER, dpotri

# Groups enter together if they breach by this share of the worst. Most lesser breaches then vanish.
ENTERING = 0.1
# A lam takes about three rounds along a path, and some tens from nothing.
_MOST_ROUNDS = 1000
# Rounds that improve neither F nor the breach, after which rounding error is all that is left.
_MOST_STALLS = 3


@subroutine
def group_norm(coef: Floats, l1: Floats, group: Indices) -> float:
    square = 0.0
    for k in range(len(coef)):
        for j in group:
            square += (l1[j] * coef[k, j]) ** 2
    return float(np.sqrt(square))


@subroutine
def minimize_norms(
    gram: Floats,
    linear: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    members: Indices,
    starts: Indices,
    norms: Floats,
    coef: Floats,
    target_spread: float,
    goal: float,
    most_active: int,
) -> float:
    """Fill `coef`, (outputs, columns), from the given norms. The work, or −1 if too many enter."""
    outputs, size = coef.shape
    groups = len(norms)
    last, ratios = np.empty(groups), np.empty(groups)
    trial, pull, diagonal = np.empty((outputs, size)), np.empty((outputs, size)), np.empty(size)
    active, owners = np.empty(size, dtype=np.intp), np.empty(size, dtype=np.intp)
    objective, least, stalls, bold, work = np.inf, np.inf, 0, True, 0.0
    for _ in range(_MOST_ROUNDS):
        count = 0
        for g in range(groups):
            for j in members[starts[g] : starts[g + 1]]:
                if gram[j, j] > 0 and (norms[g] > 0 or l1[j] == 0):
                    bend = l1[j] * l1[j] / norms[g] if l1[j] > 0 else 0.0
                    active[count], owners[count] = j, g
                    diagonal[j] = gram[j, j] + lam * (l2[j] + bend)
                    count += 1
        if count > most_active and objective < np.inf:
            return -1.0
        factor = np.empty((count + 1, count + 1))
        factorize(factor, active, count, gram, diagonal)
        work += count * (count * count + size * outputs) + 1000

        value = noise = 0.0
        for k in range(outputs):
            solved = trial[k]
            for i in range(count):
                solved[i] = linear[k, active[i]]
            solve_forward(factor, count, solved)
            solve_backward(factor, count, solved)
            for i in range(count):
                value -= linear[k, active[i]] * solved[i] / 2
                noise += 1e-14 * diagonal[active[i]] * solved[i] ** 2
        for g in range(groups):
            value += lam * norms[g] / 2
        if objective < np.inf and not value <= objective + noise:
            for g in range(groups):
                norms[g] = last[g] if bold else (last[g] + norms[g]) / 2
            bold = False
            continue

        for k in range(outputs):
            for j in range(size):
                coef[k, j], pull[k, j] = 0.0, linear[k, j]
            for i in range(count):
                row, amount = active[i], trial[k, i]
                coef[k, row] = amount
                for j in range(size):
                    pull[k, j] -= amount * gram[row, j]
        inside = outside = highest = 0.0
        for g in range(groups):
            group, last[g], ratios[g] = members[starts[g] : starts[g + 1]], norms[g], 0.0
            share = 0.0  # of a ratio's excess that the certificate counts
            for j in group:
                if l1[j] > 0:
                    share = max(share, lam * l1[j] / violation_scale(lam * l1[j], target_spread))
            if norms[g] > 0:
                ratios[g] = group_norm(coef, l1, group) / norms[g]
                inside = max(inside, abs(ratios[g] - 1))
            elif share > 0:
                ratios[g] = _reach(pull, l1, group) / lam
                outside = max(outside, (ratios[g] - 1) * share)
                highest = max(highest, ratios[g])
        worst = max(inside, outside)
        stalls = stalls + 1 if value > objective - noise and worst > least / 2 else 0
        if worst <= goal or stalls > _MOST_STALLS:
            break
        objective, least = value, min(least, worst)
        if outside > inside:
            for g in range(groups):
                if norms[g] == 0 and ratios[g] > 1 + ENTERING * (highest - 1):
                    group = members[starts[g] : starts[g + 1]]
                    norms[g] = enter(gram, lam, l1, l2, group, pull, trial)
        else:
            _newton_step(factor, active[:count], owners, lam, l1, coef, ratios, bold, norms)
    return work


@subroutine
def _reach(pull: Floats, l1: Floats, group: Indices) -> float:
    """The lam below which a group at zero would move."""
    square = 0.0
    for k in range(len(pull)):
        for j in group:
            square += (pull[k, j] / l1[j]) ** 2
    return float(np.sqrt(square))


@subroutine
def enter(
    gram: Floats, lam: float, l1: Floats, l2: Floats, group: Indices, pull: Floats, coef: Floats
) -> float:
    """Take the best step along pull/l1²; give the norm. The pull follows, to keep copies out."""
    reach, curvature = _reach(pull, l1, group), 0.0
    direction = np.empty((len(pull), len(group)))
    for k in range(len(pull)):
        for a, j in enumerate(group):
            direction[k, a] = pull[k, j] / (l1[j] * l1[j])
            curvature += (gram[j, j] + lam * l2[j]) * direction[k, a] ** 2
            for b in range(a):
                curvature += 2 * gram[j, group[b]] * direction[k, a] * direction[k, b]
    if not (reach > lam and curvature > 0):
        return 0.0
    step = reach * (reach - lam) / curvature
    for k in range(len(pull)):
        for a, j in enumerate(group):
            amount = coef[k, j] = step * direction[k, a]
            for i in range(len(gram)):
                pull[k, i] -= amount * gram[j, i]
    return step * reach


@subroutine
def _newton_step(
    factor: Floats,
    active: Indices,
    owners: Indices,
    lam: float,
    l1: Floats,
    coef: Floats,
    ratios: Floats,
    bold: bool,
    norms: Floats,
) -> None:
    """∂²F/∂η_g∂η_h = [g = h]·lam·ratio²/η − v_gᵀA⁻¹v_h, where v = lam·l1²·β/η².

    A `bold` step solves 1/ratio = 1, which is nearly linear in η. But it need not lower F.
    """
    count, groups = len(active), len(norms)
    dpotri((LOWER, count, factor, len(factor), np.empty(1, dtype=np.int32)))
    places, moving = np.empty(groups, dtype=np.intp), 0
    for g in range(groups):
        norms[g] = norms[g] if ratios[g] > 0 else 0.0
        places[g] = moving
        moving += norms[g] > 0
    v, line = np.zeros((len(coef), count)), np.empty(count)
    for i, j in enumerate(active):
        norm = norms[owners[i]]
        if norm > 0:
            for k in range(len(coef)):
                v[k, i] = lam * (l1[j] / norm) ** 2 * coef[k, j]
    curvature = np.zeros((moving + 1, moving + 1))
    for i in range(count):
        for j in range(i, count):
            line[j] = 0.0
        for k in range(len(coef)):
            for j in range(i, count):
                line[j] += v[k, i] * v[k, j] * factor[i, j]
        line[i] /= 2  # Each pair is met once, so the diagonal is doubled below.
        own = places[owners[i]]
        for j in range(i, count):
            curvature[own, places[owners[j]]] -= line[j]

    table, order = np.zeros((7, moving + 1)), np.empty(moving, dtype=np.intp)
    diagonal, slopes, moved, zeros, upper = table[0], table[1], table[2], table[3], table[4]
    for g in range(groups):
        if norms[g] > 0:
            a, ratio = places[g], ratios[g]
            leading = lam * ratio * ratio / norms[g]
            diagonal[a] = max(leading + 2 * curvature[a, a], 1e-14 * leading)
            slopes[a] = lam * (ratio - 1) * (ratio * ratio if bold else (ratio + 1) / 2)
            order[a], moved[a], upper[a] = a, norms[g], np.inf
    triangle = np.empty((moving + 1, moving + 1))
    factorize(triangle, order, moving, curvature, diagonal)
    solve_forward(triangle, moving, slopes)
    step_to_walls(zeros, zeros, upper, moved, triangle, order, moving, table[5], slopes, table[6])
    for g in range(groups):
        if norms[g] > 0:
            norms[g] = moved[places[g]]
