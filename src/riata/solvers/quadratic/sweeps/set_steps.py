"""A sweep through the sets of indicators: in each, its parents step, and then all its columns."""

from typing import Any

from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.indicators import LOST, OLD, PENDING_PACKS, joint_rise
from riata.solvers.quadratic.sweeps.packs import Pack, Singles, differ, filled, load, smaller, store
from riata.solvers.quadratic.sweeps.parent_steps import step_parents
from riata.solvers.quadratic.sweeps.set_rows import pass_rows
from riata.solvers.quadratic.sweeps.sets import CARRIED, SHIFT, SHIFT_PACKS
from riata.solvers.quadratic.sweeps.steps import (
    Run,
    add_column,
    ahead_of,
    keep_measures,
    no_measures,
    product_of,
    record_step,
    ridge_of,
)
from riata.solvers.quadratic.sweeps.table import (
    COLUMN_PACKS,
    MOVE,
    absolute,
    curvature_of,
    soft_step,
)
from riata.support.arrays import Indices
from riata.support.compiled import subroutine
from riata.support.native import borrowed


@subroutine
def sweep_sets(
    run: Run,
    places: NDArray[Any],
    weights: Singles | None,
    held: Singles | None,
    ends: Indices,
    level: Pack,
    effects: Singles,
) -> Pack:
    """Those between `ends`. Returns the new level."""
    run, stepped = borrowed(run), -1
    (rows, families), room = run.indicators, run.room
    by_row = weights is not None and held is None
    for number in range(len(ends) - 1):
        first, after = ends[number], ends[number + 1]
        if weights is not None and held is None:
            own = 0
            while rows.firsts[own] != first:
                own += 1
            pass_rows(rows, weights, stepped, room.steps, own, after - first, room.sums, effects)
            stepped = own
        for j in range(first, after):
            old, at = ahead_of(run, j), (j - first) * PENDING_PACKS
            if by_row:
                lost = load(room.sums, j - first)
            else:
                lost = product_of(run, places, weights, held, j, effects)
            store(room.pending, at + OLD, old)
            store(
                room.pending, at + LOST, lost + ridge_of(run, j) * old - load(run.means, j) * level
            )
        nested, by_parents = False, filled(0)
        for parent in range(len(families.parents)):
            nested |= families.parents[parent, 0] == first
        if nested:
            by_parents = step_parents(run, places, weights, held, first, after, level, effects)
        search = run.table, run.limits, run.means, room.pending, room.search
        joint = joint_rise(*search, first, after, by_parents)
        level += by_parents + _step_set(run, first, after, joint, nested, held is None)
        for j in range(first, first if by_row else after):
            if differ(load(room.steps, j - first), filled(0)):
                add_column(run, places, weights, held, j, load(room.steps, j - first), effects)
    if weights is not None and stepped >= 0:
        pass_rows(rows, weights, stepped, room.steps, -1, 0, room.sums, effects)
    return level


@subroutine
def _step_set(run: Run, first: int, after: int, joint: Pack, nested: bool, shifted: bool) -> Pack:
    """Fill the room's steps, which if `shifted` include the parents'. Returns cᵀ(its own steps)."""
    run, measures = borrowed(run), no_measures()
    table, room = run.table, run.room
    raised = drift = shift = carried = filled(0)
    for j in range(first, after):
        at, mean = (j - first) * PENDING_PACKS, load(run.means, j)
        if nested:
            shift = load(room.shifts, (j - first) * SHIFT_PACKS + SHIFT)
            carried = load(room.shifts, (j - first) * SHIFT_PACKS + CARRIED)
        old, lost = load(room.pending, at + OLD), load(room.pending, at + LOST)
        new = soft_step(table, run.limits, j, old, lost - mean * joint)
        curvature = curvature_of(table, j)
        store(room.steps, j - first, new - old + shift if shifted else new - old)
        raised += mean * (new - old)
        drift += mean * (new - load(table, j * COLUMN_PACKS + MOVE) + carried)
        # A step that only follows the intercept or a parent tells of no breach.
        slope = (new - old) * curvature
        alone = slope + (curvature - ridge_of(run, j)) * shift - mean * joint
        breach = smaller(absolute(slope), absolute(alone))
        measures = record_step(run, j, new, carried, breach, measures)
    rise, bend, length, error = measures
    keep_measures(run.state, (rise, bend, length - drift * drift, error))
    return raised
