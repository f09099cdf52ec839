"""Sets of columns that share no row, such as the indicators of one category's levels.

All of a set can rise while the intercept falls, and hardly a score changes. Steps in one column at
a time creep along that valley. But on a set H is D − ccᵀ with a diagonal D, so once u = cᵀ(change)
is known, each column's best step is its own soft threshold. One equation in u solves the whole set.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    differ,
    filled,
    larger,
    load,
    smaller,
    where_less,
)
from riata.solvers.quadratic.sweeps.table import COLUMN_PACKS, KINK, STEP, soft_step
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import borrowed

# A set that covers less of the rows than this has no such valley.
_LEAST_COVER = 0.4
# With fewer values than this for each column, the search for u would take longer than the sweep.
_FEWEST_VALUES = 2.5
# With every level in use the valley is flat, and the search is bounded as if this share were not.
_LEAST_IDLE = 1e-3
# Newton's step for u is shortened to this share, so that rounding does not carry it past the root.
_SHORT_OF = 0.97
# The search ends after this many trials, or once this share of the excess is left.
_TRIALS, _NEAR = 3, 0.2


@kernel
def find_sets(starts: Indices, places: NDArray[Any], rows: int) -> Indices:
    """For each column, the number of its set of neighbours from 1 up, or else 0."""
    numbers, seen = np.zeros(len(starts) - 1, np.intp), np.full(rows, -1, np.int32)
    first = found = 0
    for j in range(len(numbers) + 1):
        ends = j == len(numbers)
        for entry in range(starts[j], starts[j] if ends else starts[j + 1]):
            ends |= seen[places[entry]] >= first
            seen[places[entry]] = j
        if ends:
            least = max(_LEAST_COVER * rows, _FEWEST_VALUES * (j - first))
            if j > first + 1 and starts[j] - starts[first] >= least:
                found += 1
                for member in range(first, j):
                    numbers[member] = found
            first = j
    return numbers


@subroutine
def joint_rise(
    table: Singles, limits: Singles, means: Singles, pending: Singles, first: int, after: int
) -> Pack:
    """The u at which the set's steps give cᵀ(change) = u, or one between that and 0.

    The excess cᵀ(change) − u falls with u along straight pieces. Short of its root, the objective
    is sure to be lower than at u = 0. `pending` has each column's δ and (Hδ)ⱼ.
    """
    zero, one = filled(0), filled(1)
    excess, idle = _excess(table, limits, means, pending, first, after, zero)
    sign = where_less(excess, zero, zero - one, one)
    excess *= sign
    short, beyond, near = zero, excess / filled(_LEAST_IDLE), excess * filled(_NEAR)
    for _ in range(_TRIALS):
        if not differ(larger(excess, near), near):
            break
        trial = short + filled(_SHORT_OF) * excess / idle
        trial = where_less(trial, beyond, trial, short + filled(_NEAR) * (beyond - short))
        left, slope = _excess(table, limits, means, pending, first, after, sign * trial)
        left *= sign
        short, beyond = where_less(left, zero, short, trial), where_less(left, zero, trial, beyond)
        excess, idle = where_less(left, zero, excess, left), where_less(left, zero, idle, slope)
    return sign * short


@subroutine
def _excess(
    table: Singles,
    limits: Singles,
    means: Singles,
    pending: Singles,
    first: int,
    after: int,
    rise: Pack,
) -> tuple[Pack, Pack]:
    """cᵀ(change) − u, and minus its slope: the share of the weight on no column that is in use."""
    total = following = zero = filled(0)
    table, limits = borrowed(table), borrowed(limits)
    for j in range(first, after):
        mean, old = load(means, j), load(pending, 2 * (j - first))
        new = soft_step(table, limits, j, old, load(pending, 2 * (j - first) + 1) - mean * rise)
        total += mean * (new - old)
        kink = load(table, j * COLUMN_PACKS + KINK)
        share = mean * mean * load(table, j * COLUMN_PACKS + STEP)
        following += where_less(smaller(new, kink), larger(new, kink), share, zero)
    return total - rise, larger(filled(1) - following, filled(_LEAST_IDLE))
