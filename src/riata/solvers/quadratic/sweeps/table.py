"""What sweeps keep for each column, in packs with one value for each lam."""

import numpy as np

from riata.objective.certificate import breach
from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    filled,
    larger,
    load,
    smaller,
)
from riata.support.arrays import Floats
from riata.support.compiled import inlined, kernel, subroutine

# Packs for each column: minus the objective's slope at δ = 0 above and below the kink, where
# β + δ = 0; the step for a unit of slope; and δ after this sweep and after the last.
ABOVE, BELOW, KINK, STEP, MOVE, LAST_MOVE, COLUMN_PACKS = range(7)
# Beyond any move, yet its square is finite in single precision.
FAR = 1e18


@kernel
def tabulate(
    pulls: Floats,
    coefs: Floats,
    lams: Floats,
    penalty: Floats,
    diagonal: Singles,
    sizes: Floats,
    shares: Floats,
    table: Singles,
    limits: Singles,
) -> Floats:
    """Fill the columns' packs. Returns each lam's unit of slope: the sum of its breaches.

    `pulls` and `coefs` have a row for each column.
    """
    count, slopes = len(lams), np.full(len(lams), 1e-100)
    for j in range(len(table)):
        l1, l2, lower, upper = penalty[0, j], penalty[1, j], penalty[2, j], penalty[3, j]
        for k in range(count):
            net = pulls[j, k] - lams[k] * l2 * coefs[j, k]
            slopes[k] += abs(breach(net, coefs[j, k], lams[k] * l1, lower, upper))
    per_slope, per_move, ridges = np.empty(count), np.empty(count), np.empty(count)
    for k in range(count):
        per_slope[k], per_move[k] = 1 / slopes[k], sizes[k] / slopes[k]
        ridges[k] = lams[k] / sizes[k]
    for j in range(len(table)):
        l1, l2, share = penalty[0, j], penalty[1, j], shares[j]
        for k in range(count):
            net, bend = pulls[j, k] - lams[k] * l2 * coefs[j, k], diagonal[j, k] + ridges[k] * l2
            table[j, ABOVE, k] = _finite((net - lams[k] * l1) * per_slope[k])
            table[j, BELOW, k] = _finite((net + lams[k] * l1) * per_slope[k])
            table[j, KINK, k] = _finite(-coefs[j, k] * per_move[k])
            table[j, STEP, k] = share / bend if bend > 0 else 0.0
    for j in range(len(limits)):
        for k in range(count):
            limits[j, 0, k] = _finite((penalty[2, j] - coefs[j, k]) * per_move[k])
            limits[j, 1, k] = _finite((penalty[3, j] - coefs[j, k]) * per_move[k])
    return slopes


@subroutine
def _finite(value: float) -> float:
    return min(max(value, -FAR), FAR)


@inlined
def soft_step(table: Singles, limits: Singles, j: int, old: Pack, lost: Pack) -> Pack:
    """Column j's δ after a step from `old`, where its slope has `lost` (Hδ)ⱼ since δ = 0."""
    at = j * COLUMN_PACKS
    step, kink = load(table, at + STEP), load(table, at + KINK)
    above, below = load(table, at + ABOVE) - lost, load(table, at + BELOW) - lost
    # The soft threshold: the kink, unless a step on one side of it stays on that side.
    new = larger(old + step * above, smaller(kink, old + step * below))
    if len(limits):
        new = smaller(larger(new, load(limits, 2 * j)), load(limits, 2 * j + 1))
    return new


@inlined
def absolute(pack: Pack) -> Pack:
    return larger(pack, filled(0) - pack)


@inlined
def curvature_of(table: Singles, j: int) -> Pack:
    """That which column j's steps assume."""
    return filled(1) / (load(table, j * COLUMN_PACKS + STEP) + filled(1 / FAR))


@inlined
def measures_of_move(
    table: Singles, j: int, ridge: Pack, old: Pack, new: Pack
) -> tuple[Pack, Pack]:
    """What column j's own terms add to the objective's rise, and to its bend."""
    at, moved = j * COLUMN_PACKS, new - old
    kink = load(table, at + KINK)
    rise = filled(0.5) * ridge * moved * (new + old)
    rise -= load(table, at + ABOVE) * (larger(new, kink) - larger(old, kink))
    rise -= load(table, at + BELOW) * (smaller(new, kink) - smaller(old, kink))
    return rise, ridge * moved * moved


@kernel
def add_moves(
    table: Singles, limits: Singles, units: Floats, penalty: Floats, coefs: Floats
) -> None:
    """Where there is a unit. A move to a kink or a bound puts its coefficient exactly there."""
    for j in range(len(table)):
        for k in range(len(units)):
            move = table[j, MOVE, k]
            coef = 0.0 if move == table[j, KINK, k] else coefs[j, k] + move * units[k]
            coefs[j, k] = coef if units[k] > 0 else coefs[j, k]
    for j in range(len(limits)):
        lower, upper = penalty[2, j], penalty[3, j]
        for k in range(len(units)):
            move = table[j, MOVE, k] if units[k] > 0 else np.nan
            coef = lower if move == limits[j, 0, k] else max(coefs[j, k], lower)
            coefs[j, k] = upper if move == limits[j, 1, k] else min(coef, upper)
