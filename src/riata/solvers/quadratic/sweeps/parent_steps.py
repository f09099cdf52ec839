"""The further steps of a set's parents, which `nesting` explains."""

from typing import Any

from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.indicators import (
    COUPLING,
    LOST,
    OLD,
    PENDING_PACKS,
    SEARCH_PACKS,
    enter_search,
    find_root,
    following_excess,
)
from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    differ,
    filled,
    larger,
    load,
    root,
    smaller,
    store,
    where_less,
)
from riata.solvers.quadratic.sweeps.sets import CARRIED, SHIFT, SHIFT_PACKS
from riata.solvers.quadratic.sweeps.state import add_measures
from riata.solvers.quadratic.sweeps.steps import Run, add_column, product_of, ridge_of
from riata.solvers.quadratic.sweeps.table import (
    ABOVE,
    BELOW,
    COLUMN_PACKS,
    FAR,
    KINK,
    LAST_MOVE,
    MOVE,
    absolute,
    curvature_of,
    measures_of_move,
)
from riata.support.compiled import subroutine
from riata.support.native import borrowed

# Children stop following one by one, so a parent's search takes more trials than the intercept's.
_TRIALS = 6


@subroutine
def step_parents(
    run: Run,
    places: NDArray[Any],
    weights: Singles | None,
    held: Singles | None,
    first: int,
    after: int,
    level: Pack,
    effects: Singles,
) -> Pack:
    """Those of one set, whose pending steps they change. Returns cᵀ(their own steps)."""
    run, raised = borrowed(run), filled(0)
    (parents, members, ratios), room = run.indicators.families, run.room
    low = high = start = 0  # This set's parents, and their first member.
    for number in range(len(parents)):
        low += parents[number, 0] < first
        high += parents[number, 0] <= first
        start += (parents[number, 2] + parents[number, 3]) * (parents[number, 0] < first)
    for place in range(SHIFT_PACKS * (after - first)):
        store(room.shifts, place, filled(0))

    # With a held matrix the rows have no effects. So the rests' products come from the matrix, and
    # only what these steps add to them is kept by row.
    top, by_row = start, effects if held is None else room.rests
    for number in range(low, high):
        parent, count, rest = first + parents[number, 1], parents[number, 2], parents[number, 3]
        lost = filled(0) - load(run.means, parent) * level
        if held is not None:
            lost += product_of(run, places, weights, held, parent, effects)
            for k in range(top, top + count):
                own = product_of(run, places, weights, held, first + members[k], effects)
                lost -= filled(ratios[k]) * own
            for k in range(top + count, top + count + rest):
                store(by_row, members[k], filled(0))
        store(room.parents, number, lost)
        top += count + rest

    for number in range(low, high):
        parent = first + parents[number, 1]
        step = _step_parent(run, weights, number, start, level, by_row)
        start += parents[number, 2] + parents[number, 3]
        raised += load(run.means, parent) * step
        if held is not None and differ(step, filled(0)):
            add_column(run, places, weights, held, parent, step, effects)
    return raised


@subroutine
def _step_parent(
    run: Run,
    weights: Singles | None,
    number: int,
    top: int,
    level: Pack,
    by_row: Singles,
) -> Pack:
    """The one of that number, whose members begin at `top`. Returns its step."""
    run, zero = borrowed(run), filled(0)
    table, (parents, members, ratios), room = run.table, run.indicators.families, run.room
    first, count, pending = parents[number, 0], parents[number, 2], room.pending
    parent, rest = first + parents[number, 1], range(top + count, top + count + parents[number, 3])
    old, ridge = load(table, parent * COLUMN_PACKS + MOVE), ridge_of(run, parent)
    # The parent's (Hδ)ₚ and its curvature, with the intercept held.
    lost, bend = ridge * old + load(room.parents, number), ridge + filled(1 / FAR)
    for k in range(count):
        j, at = first + members[top + k], members[top + k] * PENDING_PACKS
        ratio, own_ridge = filled(ratios[top + k]), ridge_of(run, j)
        own = load(pending, at + LOST) - own_ridge * load(pending, at + OLD)
        overlap = ratio * (curvature_of(table, j) - own_ridge)
        lost, bend = lost + ratio * (own + load(run.means, j) * level), bend + ratio * overlap
        store(room.search, k * SEARCH_PACKS + COUPLING, overlap)
    for k in rest:
        value = filled(ratios[k])
        weighted = value if weights is None else value * load(weights, members[k])
        lost, bend = lost + weighted * load(by_row, members[k]), bend + weighted * value
    length = root(bend)
    unit = filled(1) / length
    for k in range(count):
        coupling = zero - load(room.search, k * SEARCH_PACKS + COUPLING) * unit
        place = members[top + k]
        enter_search(table, run.limits, pending, first + place, place, coupling, room.search, k)

    new = _best_move(table, run.limits, room.search, count, parent, lost, unit)
    step, last = new - old, load(table, parent * COLUMN_PACKS + LAST_MOVE)
    store(table, parent * COLUMN_PACKS + MOVE, new)
    for k in range(count):
        at, ratio = members[top + k] * PENDING_PACKS + LOST, filled(ratios[top + k])
        felt = load(room.search, k * SEARCH_PACKS + COUPLING) * (step * length)
        store(pending, at, load(pending, at) - felt)
        at = members[top + k] * SHIFT_PACKS
        store(room.shifts, at + SHIFT, load(room.shifts, at + SHIFT) + ratio * step)
        store(room.shifts, at + CARRIED, load(room.shifts, at + CARRIED) + ratio * (new - last))
    for k in rest:
        store(by_row, members[k], load(by_row, members[k]) + filled(ratios[k]) * step)
    rise, _ = measures_of_move(table, parent, ridge, old, new)
    add_measures(run.state, rise + rise, ridge * step * (new - last + old - last))
    return step


@subroutine
def _best_move(
    table: Singles,
    limits: Singles,
    search: Singles,
    count: int,
    parent: int,
    lost: Pack,
    unit: Pack,
) -> Pack:
    """Its new δ: downhill, but no further than its kink or its bound."""
    at, zero, far = parent * COLUMN_PACKS, filled(0), filled(FAR)
    old, kink = load(table, at + MOVE), load(table, at + KINK)
    above, below = (load(table, at + ABOVE) - lost) * unit, (load(table, at + BELOW) - lost) * unit
    rising, falling = where_less(old, kink, below, above), where_less(kink, old, above, below)
    excess, idle = following_excess(search, count, len(limits) > 0, zero)
    base = where_less(
        zero, rising + excess, rising, where_less(falling + excess, zero, falling, zero - excess)
    )
    upper, lower = where_less(old, kink, kink, far), where_less(kink, old, kink, zero - far)
    if len(limits):
        upper = smaller(upper, load(limits, 2 * parent + 1))
        lower = larger(lower, load(limits, 2 * parent))
    wall = where_less(excess + base, zero, lower, upper)
    room = absolute((wall - old) / unit)
    found = find_root(search, count, len(limits) > 0, base, excess + base, idle, room, _TRIALS)
    return where_less(absolute(found), room, old + found * unit, wall)
