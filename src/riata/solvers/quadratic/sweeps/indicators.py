"""Sets of columns that share no row, such as the indicators of one category's levels.

All of a set can rise while the intercept falls, and hardly a score changes. Steps in one column at
a time creep along that valley. But on a set H is D − ccᵀ with a diagonal D, so once u = cᵀ(change)
is known, each column's best step is its own soft threshold. One equation in u solves the whole set.
"""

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
from riata.solvers.quadratic.sweeps.table import ABOVE, BELOW, COLUMN_PACKS, FAR, KINK, STEP
from riata.support.compiled import inlined, subroutine
from riata.support.native import borrowed

# With every level in use the valley is flat, and the search is bounded as if this share were not.
_LEAST_IDLE = 1e-3
# Newton's step for u is shortened to this share, so that rounding does not carry it past the root.
_SHORT_OF = 0.97
# The search ends after this many trials, or once this share of the excess is left.
_TRIALS, _NEAR = 3, 0.2

# Packs for each column of the set that is being swept: δ, and (Hδ)ⱼ.
OLD, LOST, PENDING_PACKS = range(3)
# Packs for each column in a search: its c; its change at u = 0 above, below and at the kink; how
# fast the first two grow with u; and its least and greatest change.
COUPLING, _ABOVE, _BELOW, _KINK, _RATE, _LEAST, _MOST, SEARCH_PACKS = range(8)


@subroutine
def joint_rise(
    table: Singles,
    limits: Singles,
    means: Singles,
    pending: Singles,
    search: Singles,
    first: int,
    after: int,
    base: Pack,
) -> Pack:
    """The u at which base + cᵀ(change) = u, or one between that and 0."""
    table, limits, pending, search = borrowed((table, limits, pending, search))
    for j in range(first, after):
        enter_search(table, limits, pending, j, j - first, load(means, j), search, j - first)
    columns = search, after - first, len(limits) > 0
    excess, idle = following_excess(*columns, filled(0))
    return find_root(*columns, base, excess + base, idle, filled(FAR), _TRIALS)


@inlined
def enter_search(
    table: Singles,
    limits: Singles,
    pending: Singles,
    j: int,
    place: int,
    coupling: Pack,
    search: Singles,
    number: int,
) -> None:
    """Column j, which has that `place` in its set and that `number` in the search."""
    old = load(pending, place * PENDING_PACKS + OLD)
    lost = load(pending, place * PENDING_PACKS + LOST)
    own, at, step = j * COLUMN_PACKS, number * SEARCH_PACKS, load(table, j * COLUMN_PACKS + STEP)
    store(search, at + COUPLING, coupling)
    store(search, at + _ABOVE, step * (load(table, own + ABOVE) - lost))
    store(search, at + _BELOW, step * (load(table, own + BELOW) - lost))
    store(search, at + _KINK, load(table, own + KINK) - old)
    store(search, at + _RATE, step * coupling)
    if len(limits):
        store(search, at + _LEAST, load(limits, 2 * j) - old)
        store(search, at + _MOST, load(limits, 2 * j + 1) - old)


@subroutine
def find_root(
    search: Singles,
    count: int,
    bounded: bool,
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
        left, slope = following_excess(search, count, bounded, sign * trial)
        left = (left + base) * sign
        short, beyond = where_less(left, zero, short, trial), where_less(left, zero, trial, beyond)
        excess, idle = where_less(left, zero, excess, left), where_less(left, zero, idle, slope)
    return sign * short


@subroutine
def following_excess(search: Singles, count: int, bounded: bool, rise: Pack) -> tuple[Pack, Pack]:
    """cᵀ(change) − u, and minus its slope: the share of the weight on no column that is in use."""
    total = following = zero = filled(0)
    for at in range(0, count * SEARCH_PACKS, SEARCH_PACKS):
        coupling = load(search, at + COUPLING)
        rate = load(search, at + _RATE)
        kink = load(search, at + _KINK)
        above = load(search, at + _ABOVE) + rate * rise
        below = load(search, at + _BELOW) + rate * rise
        change = larger(above, smaller(kink, below))
        if bounded:
            change = smaller(larger(change, load(search, at + _LEAST)), load(search, at + _MOST))
        total += coupling * change
        following += where_less(smaller(change, kink), larger(change, kink), coupling * rate, zero)
    return total - rise, larger(filled(1) - following, filled(_LEAST_IDLE))
