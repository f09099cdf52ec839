"""Sets of columns that share no row, such as the indicators of one category's levels.

All of a set can rise while the intercept falls, and hardly a score changes. Steps in one column at
a time creep along that valley. But on a set H is D − ccᵀ with a diagonal D, so once u = cᵀ(change)
is known, each column's best step is its own soft threshold. One equation in u solves the whole set.
"""

import numpy as np

from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    differ,
    filled,
    larger,
    load,
    smaller,
    store,
    where_less,
)
from riata.solvers.quadratic.sweeps.table import COLUMN_PACKS, FAR, KINK, STEP, soft_step
from riata.support.arrays import Indices
from riata.support.compiled import subroutine
from riata.support.native import borrowed

# With every level in use the valley is flat, and the search is bounded as if this share were not.
_LEAST_IDLE = 1e-3
# Newton's step for u is shortened to this share, so that rounding does not carry it past the root.
_SHORT_OF = 0.97
# The search ends after this many trials, or once this share of the excess is left.
_TRIALS, _NEAR = 3, 0.2

# Packs for each column of the set that is being swept: δ, (Hδ)ⱼ, and its c in the present search.
OLD, LOST, COUPLING, PENDING_PACKS = range(4)


@subroutine
def joint_rise(
    table: Singles,
    limits: Singles,
    means: Singles,
    pending: Singles,
    first: int,
    after: int,
    base: Pack,
) -> Pack:
    """The u at which base + cᵀ(change) = u, or one between that and 0."""
    for j in range(first, after):
        store(pending, (j - first) * PENDING_PACKS + COUPLING, load(means, j))
    search = table, limits, pending, first, np.empty(0, np.intp), after - first
    excess, idle = following_excess(*search, filled(0))
    return find_root(*search, base, excess + base, idle, filled(FAR), _TRIALS)


@subroutine
def find_root(
    table: Singles,
    limits: Singles,
    pending: Singles,
    first: int,
    some: Indices,
    count: int,
    base: Pack,
    excess: Pack,
    idle: Pack,
    room: Pack,
    trials: int,
) -> Pack:
    """Of `base` plus the `following_excess`, given both at u = 0; or a u between that and 0.

    The excess falls with u along straight pieces. Short of its root, the objective is sure to be
    lower than at u = 0.
    """
    zero, one = filled(0), filled(1)
    sign = where_less(excess, zero, zero - one, one)
    excess *= sign
    short, beyond, near = zero, excess / filled(_LEAST_IDLE), excess * filled(_NEAR)
    for _ in range(trials):
        if not differ(larger(where_less(short, room, excess, zero), near), near):
            break
        trial = short + filled(_SHORT_OF) * excess / idle
        trial = where_less(trial, beyond, trial, short + filled(_NEAR) * (beyond - short))
        trial = smaller(trial, room)
        left, slope = following_excess(table, limits, pending, first, some, count, sign * trial)
        left = (left + base) * sign
        short, beyond = where_less(left, zero, short, trial), where_less(left, zero, trial, beyond)
        excess, idle = where_less(left, zero, excess, left), where_less(left, zero, idle, slope)
    return sign * short


@subroutine
def following_excess(
    table: Singles,
    limits: Singles,
    pending: Singles,
    first: int,
    some: Indices,
    count: int,
    rise: Pack,
) -> tuple[Pack, Pack]:
    """cᵀ(change) − u, and minus its slope: the share of the weight on no column that is in use.

    It is over `some` places in the set from column `first`; if none, over the first `count`.
    """
    total = following = zero = filled(0)
    table, limits = borrowed(table), borrowed(limits)
    for k in range(count):
        place = some[k] if len(some) else k
        j, at = first + place, place * PENDING_PACKS
        mean, old = load(pending, at + COUPLING), load(pending, at + OLD)
        new = soft_step(table, limits, j, old, load(pending, at + LOST) - mean * rise)
        total += mean * (new - old)
        kink = load(table, j * COLUMN_PACKS + KINK)
        share = mean * mean * load(table, j * COLUMN_PACKS + STEP)
        following += where_less(smaller(new, kink), larger(new, kink), share, zero)
    return total - rise, larger(filled(1) - following, filled(_LEAST_IDLE))
