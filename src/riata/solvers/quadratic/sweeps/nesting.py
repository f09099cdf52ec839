"""Columns that are sums of a set's indicators: a department of its staff, or a customer's age.

Such a parent can rise while its children fall, and hardly a score changes. So it takes a further
step, which they follow. With xₚ = Σ rⱼxⱼ that needs no rows: a step t is a shift rⱼt of each child.
Rows of a parent that no child has, such as those of a reference level, are its rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.indicators import (
    COUPLING,
    LOST,
    OLD,
    PENDING_PACKS,
    find_root,
    following_excess,
)
from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    filled,
    larger,
    load,
    root,
    smaller,
    store,
    where_less,
)
from riata.solvers.quadratic.sweeps.set_rows import SetRows
from riata.solvers.quadratic.sweeps.state import RIDGE, add_measures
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
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import borrowed

# With fewer children than this, or a larger share of rest, a parent's valley is steep enough.
_FEWEST_CHILDREN, _MOST_REST = 6, 0.2
# Rows of a column whose children are looked for in it, before all its rows are read.
_PROBES = 12
# Two ratios of values in single precision are the same if they differ by this share.
_SAME = 1e-6
# Children stop following one by one, so a parent's search takes more trials than the intercept's.
_TRIALS = 6
# Parents with the same children, such as a pupil's school and age, undo much of each other's steps.
# So they take up to this many turns: as many as meet no more children than the set has values.
_MOST_TURNS = 8

# Packs for each child: what its parents add to its own step, and to its move since the last sweep.
SHIFT, CARRIED, SHIFT_PACKS = range(3)


class Families(NamedTuple):
    # For each parent: the first column of its children's set; its own number less that; and how
    # many children, and values in its rest, it has.
    parents: Indices
    # Those, for one parent after another: a child's place in its set, or a value's in the parent.
    members: Indices
    ratios: Singles  # r, for each child among them

    @classmethod
    def of(
        cls,
        starts: Indices,
        places: NDArray[Any] | None,
        values: Singles,
        sets: Indices,
        rows: SetRows,
    ) -> "Families":
        found: tuple[list[int], list[int], list[float]] = [], [], []
        if places is not None and len(rows.firsts):
            found = _find_families(starts, places, values, sets, rows)
        parents = np.array(found[0], np.intp).reshape(-1, 4)
        return cls(parents, np.array(found[1], np.intp), np.array(found[2], np.float32))


@kernel
def _find_families(
    starts: Indices, places: NDArray[Any], values: Singles, sets: Indices, rows: SetRows
) -> tuple[list[int], list[int], list[float]]:
    """The fields of `Families`, each as one list. A parent comes before its children's set."""
    parents, members, ratios = [0][:0], [0][:0], [0.0][:0]
    for number in range(1, len(sets) - 1):
        first, count = sets[number], sets[number + 1] - sets[number]
        shortest = _FEWEST_CHILDREN * (starts[first + count] - starts[first]) / count
        if count < _FEWEST_CHILDREN:
            continue
        child_of, value_of = rows.members[number - 1], rows.values[number - 1]
        seen, ratio = np.zeros(count, np.intp), np.empty(count)
        for parent in range(first):
            start, stop = starts[parent], starts[parent + 1]
            if stop - start < shortest or not _seems_parent(
                starts, places, child_of, value_of, first, parent
            ):
                continue
            children, rest, whole = [0][:0], [0][:0], True
            for entry in range(start, stop):
                child = int(child_of[places[entry]])
                if value_of[places[entry]] == 0:
                    rest.append(entry - start)
                    continue
                own = np.float64(values[entry]) / value_of[places[entry]]
                if not seen[child]:
                    children.append(child)
                    ratio[child] = own
                seen[child] += 1
                whole &= abs(own - ratio[child]) <= _SAME * abs(own)
            for child in children:
                for entry in range(starts[first + child], starts[first + child + 1]):
                    seen[child] -= values[entry] != 0
                whole, seen[child] = whole and seen[child] == 0, 0
            if (
                whole
                and len(children) >= _FEWEST_CHILDREN
                and len(rest) <= _MOST_REST * (stop - start)
            ):
                for figure in (first, parent - first, len(children), len(rest)):
                    parents.append(figure)
                for place in range(len(children) + len(rest)):
                    is_child = place < len(children)
                    members.append(children[place] if is_child else rest[place - len(children)])
                    ratios.append(ratio[children[place]] if is_child else 0.0)
    return parents, members, ratios


@subroutine
def _seems_parent(
    starts: Indices,
    places: NDArray[Any],
    child_of: NDArray[np.uint32],
    value_of: Singles,
    first: int,
    parent: int,
) -> bool:
    """Whether it has another row of each of a few children that it touches, and few with none."""
    start, stop = starts[parent], starts[parent + 1]
    childless = 0
    for probe in range(_PROBES):
        own = places[start + (stop - start) * probe // _PROBES]
        child = first + np.intp(child_of[own])
        childless += value_of[own] == 0
        if value_of[own] != 0:
            size = starts[child + 1] - starts[child]
            row, low, high = (
                places[starts[child + 1] - 1 - size * probe // _PROBES],
                start,
                stop - 1,
            )
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if places[middle] < row else (low, middle)
            if places[low] != row:
                return False
    return bool(2 * childless <= _PROBES)


@subroutine
def has_parents(families: Families, first: int) -> bool:
    """Whether the set from that column has any."""
    found = False
    for number in range(len(families.parents)):
        found |= families.parents[number, 0] == first
    return found


@subroutine
def step_parents(
    starts: Indices,
    places: NDArray[Any],
    values: Singles,
    weights: Singles | None,
    means: Singles,
    terms: Singles,
    limits: Singles,
    table: Singles,
    families: Families,
    pending: Singles,
    shifts: Singles,
    first: int,
    after: int,
    level: Pack,
    effects: Singles,
    state: Singles,
) -> Pack:
    """Those of one set, whose `pending` steps they change. Returns cᵀ(their own steps)."""
    table, limits, pending, shifts, terms = borrowed((table, limits, pending, shifts, terms))
    parents, members, ratios = borrowed(families)
    zero, raised, all_ridge = filled(0), filled(0), load(state, RIDGE)
    low = high = start = links = 0  # This set's parents, their first member, and their children.
    for number in range(len(parents)):
        low += parents[number, 0] < first
        high += parents[number, 0] <= first
        start += (parents[number, 2] + parents[number, 3]) * (parents[number, 0] < first)
        links += parents[number, 2] * (parents[number, 0] == first)
    for place in range(SHIFT_PACKS * (after - first)):
        store(shifts, place, zero)
    turns = (starts[after] - starts[first]) // links
    for turn in range(min(max(turns, 1), _MOST_TURNS) if links > after - first else 1):
        at = start
        for number in range(low, high):
            parent, top, count = first + parents[number, 1], at, parents[number, 2]
            at += count + parents[number, 3]
            children, rest = members[top : top + count], members[top + count : at]
            old, ridge = (
                load(table, parent * COLUMN_PACKS + MOVE),
                all_ridge * filled(terms[1, parent]),
            )
            # The parent's (Hδ)ₚ and its curvature, with the intercept held.
            lost, bend = ridge * old - load(means, parent) * level, ridge + filled(1 / FAR)
            for k in range(count):
                j, place = first + children[k], children[k] * PENDING_PACKS
                ratio, own_ridge = filled(ratios[top + k]), all_ridge * filled(terms[1, j])
                own = load(pending, place + LOST) - own_ridge * load(pending, place + OLD)
                lost += ratio * (own + load(means, j) * level)
                store(pending, place + COUPLING, ratio * (curvature_of(table, j) - own_ridge))
                bend += ratio * load(pending, place + COUPLING)
            for k in range(len(rest)):
                entry = starts[parent] + rest[k]
                value = filled(values[entry])
                weighted = value if weights is None else value * load(weights, places[entry])
                lost, bend = lost + weighted * load(effects, places[entry]), bend + weighted * value
            length = root(bend)
            unit = filled(1) / length
            for k in range(count):
                place = children[k] * PENDING_PACKS + COUPLING
                store(pending, place, zero - load(pending, place) * unit)

            new = _parents_step(table, limits, pending, first, children, parent, lost, unit)
            step, last = new - old, load(table, parent * COLUMN_PACKS + LAST_MOVE)
            moved = step if turn else new - last
            store(table, parent * COLUMN_PACKS + MOVE, new)
            for k in range(count):
                place, ratio = children[k] * PENDING_PACKS, filled(ratios[top + k])
                felt = load(pending, place + COUPLING) * step * length
                store(pending, place + LOST, load(pending, place + LOST) - felt)
                place = children[k] * SHIFT_PACKS
                store(shifts, place + SHIFT, load(shifts, place + SHIFT) + ratio * step)
                store(shifts, place + CARRIED, load(shifts, place + CARRIED) + ratio * moved)
            for k in range(len(rest)):
                entry = starts[parent] + rest[k]
                row = places[entry]
                store(effects, row, load(effects, row) + filled(values[entry]) * step)
            raised += load(means, parent) * step
            rise, _ = measures_of_move(table, parent, ridge, old, new)
            add_measures(state, rise + rise, ridge * step * (new - last + old - last))
    return raised


@subroutine
def _parents_step(
    table: Singles,
    limits: Singles,
    pending: Singles,
    first: int,
    children: Indices,
    parent: int,
    lost: Pack,
    unit: Pack,
) -> Pack:
    """Its new δ: downhill, but no further than its kink or its bound."""
    at, zero, far = parent * COLUMN_PACKS, filled(0), filled(FAR)
    old, kink = load(table, at + MOVE), load(table, at + KINK)
    above, below = (load(table, at + ABOVE) - lost) * unit, (load(table, at + BELOW) - lost) * unit
    rising, falling = where_less(old, kink, below, above), where_less(kink, old, above, below)
    excess, idle = following_excess(table, limits, pending, first, children, len(children), zero)
    base = where_less(
        zero, rising + excess, rising, where_less(falling + excess, zero, falling, zero - excess)
    )
    upper, lower = where_less(old, kink, kink, far), where_less(kink, old, kink, zero - far)
    if len(limits):
        upper = smaller(upper, load(limits, 2 * parent + 1))
        lower = larger(lower, load(limits, 2 * parent))
    wall = where_less(excess + base, zero, lower, upper)
    room = absolute((wall - old) / unit)
    search = table, limits, pending, first, children, len(children)
    found = find_root(*search, base, excess + base, idle, room, _TRIALS)
    return where_less(absolute(found), room, old + found * unit, wall)
