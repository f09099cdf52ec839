"""Exact steps in the thin columns that a long run of sweeps is still moving.

A few thin columns may differ only in rows that hardly bend. Sweeps creep along their difference
for thousands of turns, and the momentum that this calls for keeps all the others from settling.
So the fastest movers are clustered by the rows that they share, and each cluster is solved.

A column's classes can all move together for nothing, until one reaches its kink and another takes
over. So a mover brings all its classes into its cluster, even those at rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.objective.certificate import breach
from riata.solvers.quadratic.active_set import PROGRESS, SCRATCH_ROWS, follow_lams
from riata.solvers.quadratic.sweeps.packs import Singles, zero_packs
from riata.solvers.quadratic.sweeps.state import BEND, GAIN, GOAL, LAM, LENGTH, RIDGE
from riata.solvers.quadratic.sweeps.table import (
    ABOVE,
    BELOW,
    FAR,
    KINK,
    LAST_MOVE,
    MOVE,
    STEP,
)
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import inlined, kernel, subroutine
from riata.support.native import borrowed

# A lam is creeping if its last move bends by less than this share of what its steps expect.
# Above it, momentum finishes the run sooner.
_FLAT = 0.01
# A column is thin with no more values than this. With 200, a path of four classes takes twice the
# sweeps, since wider valleys lose their momentum.
_THIN = 48
# The movers are about this share of the columns, or this many if that is more.
_SHARE, _FEWEST = 0.03, 64
# Unless they make this share of the last squared move, the creeping is spread over many columns.
_LEAST_PART = 0.5
# Two movers are clustered if they have one of these squared correlations, the closest first, and
# up to this size. A valley that is split between two clusters is never crossed.
_CLOSE, _LARGEST = (0.4, 0.1, 0.01, 0.0), 200
# The pairs of more movers than this in one row would take the square of the time.
_MOST_IN_A_ROW = 48
# A cluster is left alone while it breaches by less than this share of the goal. It could go far
# along a flat valley for nothing, and leave rounding errors in every other column.
_WORTHWHILE = 0.5
# For the same reason its diagonal is first raised by the first of these shares, which will do
# unless a valley is too steep for the goal. The second only keeps a step finite among exact copies;
# with 1e-7, paths of four classes take half as many sweeps again.
_LIFTS = 1e-3, 1e-9
# A float32's bits without these last ones count its size in steps of a fifth.
_FINE_BITS = 21


class Rows(NamedTuple):
    """The scores' move, and their curvature: w, or for classes w·(diag(μ) − μμᵀ)."""

    weights: Singles  # w; empty if all are 1
    shares: Singles  # μ, for each class and row; empty for one output
    effects: Singles  # likewise
    constant: Singles  # for each row: a score's move is its effect, less this times the level
    level: Singles


class Outputs(NamedTuple):
    """Of the columns. With only one, there are no intercepts among them."""

    numbers: Indices  # each column's class
    intercepts: Indices  # each class's, which is a column
    centring: Singles  # 1/√ΣD, for each class
    width: int  # from a column to the same one in the next class; or all, if theirs differ

    @classmethod
    def one(cls, columns: int) -> "Outputs":
        return cls(np.zeros(columns, np.intp), np.zeros(0, np.intp), zero_packs(1), columns)


class Swept(NamedTuple):
    """V, and the rest of a `Run` on it."""

    starts: Indices
    places: NDArray[Any]
    values: Singles
    means: Singles
    terms: Singles
    limits: Singles
    table: Singles
    state: Singles
    outputs: Outputs


def settle_movers(columns: Swept, rows: Rows, lams: int, stale: bool = False) -> bool:
    """Returns whether any lam was creeping in a few columns. `stale` rows have not been swept."""
    # Asked here, so that a path which never creeps need not wait for the kernel to compile.
    state = columns.state[:, :lams]
    creeping = (state[GOAL] < np.inf) & (state[BEND] < _FLAT * state[LENGTH])
    return bool(creeping.any() and _settle(columns, rows, creeping, stale))


@kernel
def _settle(columns: Swept, rows: Rows, creeping: Mask, stale: bool) -> bool:
    columns, rows, lams = borrowed(columns), borrowed(rows), len(creeping)
    speeds, least = _speeds(columns, lams)
    last_entry, found = np.full(len(rows.constant), -1, np.int32), False
    for lam in range(lams):
        if creeping[lam] and least[lam] < np.inf:
            if stale:
                _fill_effects(columns, rows, lam)
            movers, count = np.empty(len(speeds), np.intp), 0
            for first in range(columns.outputs.width):
                moving = False
                for j in range(first, len(speeds), columns.outputs.width):
                    moving |= speeds[j, lam] >= least[lam]
                for j in range(first, len(speeds) if moving else 0, columns.outputs.width):
                    movers[count], count = j, count + 1
            _settle_lam(columns, rows, lam, movers[:count], last_entry)
            found = True
    return found


@subroutine
def _fill_effects(columns: Swept, rows: Rows, lam: int) -> None:
    effects, level = np.zeros(len(rows.effects), np.float32), 0.0
    for j in range(len(columns.table)):
        move = columns.table[j, MOVE, lam]
        level += columns.means[j, lam] * move
        for entry in range(np.uintp(columns.starts[j]), np.uintp(columns.starts[j + 1])):
            effects[columns.places[entry]] += columns.values[entry] * move
    for i in range(len(effects)):
        rows.effects[i, lam] = effects[i]
    rows.level[lam] = level


@subroutine
def _speeds(columns: Swept, lams: int) -> tuple[Singles, Floats]:
    """Each thin column's curvature times its last move², and each lam's least for a mover."""
    starts, table = columns.starts, columns.table
    speeds, totals = np.zeros((len(table), lams), np.float32), np.zeros(lams)
    for j in range(len(table)):
        thin = 0 < starts[j + 1] - starts[j] <= _THIN
        for lam in range(lams):
            move = table[j, MOVE, lam] - table[j, LAST_MOVE, lam]
            speed = move * move / (table[j, STEP, lam] + np.float32(1 / FAR))
            totals[lam] += speed
            speeds[j, lam] = speed if thin else 0
    bits, counts = speeds.view(np.uint32), np.zeros((1 << 32 - _FINE_BITS, lams), np.int32)
    for j in range(len(table)):
        for lam in range(lams):
            counts[bits[j, lam] >> _FINE_BITS, lam] += 1
    least, wanted = np.full(lams, np.inf), max(_SHARE * len(table), _FEWEST)
    for lam in range(lams):
        taken, part = 0, 0.0
        for size in range(len(counts) // 2 - 1, 0, -1):
            if taken + counts[size, lam] > wanted:
                break
            if counts[size, lam]:
                least[lam] = np.uint32(size << _FINE_BITS).view(np.float32)
                taken, part = taken + counts[size, lam], part + counts[size, lam] * least[lam]
        if not part > _LEAST_PART * totals[lam]:
            least[lam] = np.inf
    return speeds, least


@subroutine
def _settle_lam(
    columns: Swept, rows: Rows, lam: int, movers: Indices, last_entry: NDArray[np.int32]
) -> None:
    diagonal, firsts, partners, products = _overlaps(columns, rows, lam, movers, last_entry)
    leaders, following = np.arange(len(movers)), np.arange(len(movers))
    sizes = np.ones(len(movers), np.intp)
    for m in range(1, len(movers)):
        if (
            movers[m] - movers[m - 1] == columns.outputs.width
            and min(diagonal[m], diagonal[m - 1]) > 0
        ):
            _join(leaders, following, sizes, m, m - 1)
    for close in _CLOSE:
        for m in range(len(movers)):
            for pair in range(firsts[m], firsts[m + 1]):
                if products[pair] ** 2 > close * diagonal[m] * diagonal[partners[pair]]:
                    _join(leaders, following, sizes, m, partners[pair])

    members, ring = np.empty(_LARGEST, np.intp), np.empty(_LARGEST + 1, np.intp)
    place = np.empty(len(movers), np.intp)
    for leader in range(len(movers)):
        if leaders[leader] != leader or sizes[leader] < 2:
            continue
        size, ring[0] = sizes[leader], leader
        for a in range(size):
            members[a], place[ring[a]], ring[a + 1] = movers[ring[a]], a, following[ring[a]]
        matrix = np.zeros((size, size))
        for a in range(size):
            matrix[a, a] = diagonal[ring[a]]
            for pair in range(firsts[ring[a]], firsts[ring[a] + 1]):
                if leaders[partners[pair]] == leader:
                    b = place[partners[pair]]
                    matrix[a, b] = matrix[b, a] = products[pair]
        _solve_cluster(columns, rows, lam, members[:size], matrix)


@subroutine
def _overlaps(
    columns: Swept, rows: Rows, lam: int, movers: Indices, last_entry: NDArray[np.int32]
) -> tuple[Floats, Indices, list[int], list[float]]:
    """The movers' part of VᵀWV: its diagonal, and below that its rows, in compressed form.

    `last_entry` is −1 for each row of V, and is left so. A mover is left out, with a diagonal of 0,
    if one of its rows has too many already.
    """
    starts, places, values = columns.starts, columns.places, columns.values
    outputs = columns.outputs.numbers
    diagonal, firsts = np.zeros(len(movers)), np.zeros(len(movers) + 1, np.intp)
    # The movers' values so far, each with its mover, the value before it in its row, and how many
    # that row has by then.
    own, owners, earlier, depths = [0.0][:0], [0][:0], [0][:0], [0][:0]
    partners, products, pair_of = [0][:0], [0.0][:0], np.full(len(movers), -1)
    for m in range(len(movers)):
        j, crowded = movers[m], False
        for entry in range(starts[j], starts[j + 1]):
            other = int(last_entry[places[entry]])
            crowded |= other >= 0 and depths[other] >= _MOST_IN_A_ROW
        for entry in range(starts[j], starts[j] if crowded else starts[j + 1]):
            i, value = int(places[entry]), np.float64(values[entry])
            diagonal[m] += value * value * _bend(rows, lam, i, outputs[j], outputs[j])
            other = int(last_entry[i])
            last_entry[i] = len(own)
            own.append(value)
            owners.append(m)
            earlier.append(other)
            depths.append(depths[other] + 1 if other >= 0 else 1)
            while other >= 0:
                n = owners[other]
                if pair_of[n] < firsts[m]:
                    pair_of[n] = len(partners)
                    partners.append(n)
                    products.append(0.0)
                bend = _bend(rows, lam, i, outputs[j], outputs[movers[n]])
                products[pair_of[n]] += value * own[other] * bend
                other = earlier[other]
        firsts[m + 1] = len(partners)
    for j in movers:
        for entry in range(starts[j], starts[j + 1]):
            last_entry[places[entry]] = -1
    return diagonal, firsts, partners, products


@inlined
def _weight(rows: Rows, lam: int, i: int | np.intp) -> float:
    return float(np.float64(rows.weights[i, lam])) if len(rows.weights) else 1.0


@inlined
def _bend(rows: Rows, lam: int, i: int, first: int, second: int) -> float:
    """The curvature of row i between two of its outputs."""
    weight = _weight(rows, lam, i)
    if not len(rows.shares):
        return float(weight)
    span = len(rows.constant)
    own = first * span + i
    if first != second:
        return float(-weight * rows.shares[own, lam] * rows.shares[second * span + i, lam])
    others = 0.0  # 1 − μ would be mostly rounding.
    for at in range(i, len(rows.shares), span):
        others += rows.shares[at, lam] * (at != own)
    return float(weight * rows.shares[own, lam] * others)


@subroutine
def _join(leaders: Indices, following: Indices, sizes: Indices, m: int, n: int) -> None:
    """Merge two movers' clusters, each of which is a ring in `following`."""
    a, b = leaders[m], leaders[n]
    if a == b or sizes[a] + sizes[b] > _LARGEST:
        return
    for _ in range(sizes[a]):
        leaders[m], m = b, following[m]
    following[a], following[b] = following[b], following[a]
    sizes[b] += sizes[a]


@subroutine
def _solve_cluster(columns: Swept, rows: Rows, lam: int, members: Indices, matrix: Floats) -> None:
    """By the active-set method, for δ less its kink. `matrix` is the members' part of VᵀWV."""
    table, limits, state, size = columns.table, columns.limits, columns.state, len(members)
    lines, worst = np.zeros((10, size)), 0.0
    start, slopes, l1, l2, lower, upper = lines[0], lines[1], lines[2], lines[3], lines[4], lines[5]
    scales = lines[6]  # of the violations
    for a, j in enumerate(members):
        kink, move = np.float64(table[j, KINK, lam]), np.float64(table[j, MOVE, lam])
        above, below = np.float64(table[j, ABOVE, lam]), np.float64(table[j, BELOW, lam])
        ridge = state[RIDGE, lam] * columns.terms[1, j]
        matrix[a, a] += ridge
        slopes[a] = (above + below) / 2 - ridge * move - _lost(columns, rows, lam, j)
        start[a], l1[a] = move - kink, (below - above) / 2
        lower[a] = limits[j, 0, lam] - kink if len(limits) else -np.inf
        upper[a] = limits[j, 1, lam] - kink if len(limits) else np.inf
        scales[a] = max(state[LAM, lam] * columns.terms[0, j], columns.terms[2, j])
        worst = max(worst, abs(breach(slopes[a], start[a], l1[a], lower[a], upper[a])) / scales[a])
    if worst < _WORTHWHILE * state[GOAL, lam]:
        return
    linear, answer, signs = lines[7:8], lines[8:9], lines[9]
    room = np.empty((size, size)), np.empty(size, np.intp), signs, np.zeros(PROGRESS, np.intp)
    scratch, lifted = (np.empty((SCRATCH_ROWS, size)), np.empty(size, np.intp)), matrix.copy()
    for a in range(size):
        answer[0, a] = start[a]
    for lift in _LIFTS:
        signs[:], room[3][:], left = 0.0, 0, 0.0
        for a in range(size):
            lifted[a, a], linear[0, a] = matrix[a, a] * (1 + lift), slopes[a]
            for b in range(size):
                linear[0, a] += lifted[a, b] * start[b]
        follow_lams(
            lifted, linear, np.ones(1), l1, l2, lower, upper, answer, *room, *scratch, 1.0, size
        )
        for a in range(size):
            left = max(left, lift * matrix[a, a] * abs(answer[0, a] - start[a]) / scales[a])
        if left < _WORTHWHILE * state[GOAL, lam]:
            break
    for a, j in enumerate(members):
        mean_slope = slopes[a]
        for b in range(size):
            mean_slope -= matrix[a, b] * (answer[0, b] - start[b]) / 2
        state[GAIN, lam] += mean_slope * (answer[0, a] - start[a]) - l1[a] * (
            abs(answer[0, a]) - abs(start[a])
        )
        _move(columns, rows, lam, j, np.float32(answer[0, a] + table[j, KINK, lam]))


@inlined
def _lost(columns: Swept, rows: Rows, lam: int, j: int) -> float:
    """How far the slope along column j, uncentred, is below that which the table began with."""
    span, output, lost = len(rows.constant), columns.outputs.numbers[j], 0.0
    for entry in range(columns.starts[j], columns.starts[j + 1]):
        i = np.intp(columns.places[entry])
        effect = np.float64(rows.effects[output * span + i, lam])
        if len(rows.shares):
            apart = 0.0
            for at in range(i, len(rows.shares), span):
                apart += rows.shares[at, lam] * (effect - rows.effects[at, lam])
            effect = apart * rows.shares[output * span + i, lam]
        else:
            effect -= rows.constant[i] * rows.level[lam]
        lost += columns.values[entry] * effect * _weight(rows, lam, i)
    if len(rows.shares):
        share = columns.means[j, lam] * columns.outputs.centring[output, lam]
        lost -= share * columns.table[columns.outputs.intercepts[output], ABOVE, lam]
    return lost


@inlined
def _move(columns: Swept, rows: Rows, lam: int, j: int, new: np.float32) -> None:
    """Set a column's move. A class's intercept undoes the centring, so that few scores change."""
    table, effects, output = columns.table, rows.effects, columns.outputs.numbers[j]
    change, table[j, MOVE, lam] = new - table[j, MOVE, lam], new
    top = output * len(rows.constant)
    for entry in range(columns.starts[j], columns.starts[j + 1]):
        effects[top + columns.places[entry], lam] += columns.values[entry] * change
    raised = columns.means[j, lam] * change
    if len(columns.outputs.intercepts):
        table[columns.outputs.intercepts[output], MOVE, lam] += (
            raised * columns.outputs.centring[output, lam]
        )
    else:
        rows.level[lam] += raised
