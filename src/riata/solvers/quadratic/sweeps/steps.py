"""What a run of sweeps reads and writes, and one column's step in it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    filled,
    larger,
    load,
    loadable,
    store,
)
from riata.solvers.quadratic.sweeps.sets import Indicators, Room
from riata.solvers.quadratic.sweeps.state import (
    BEND,
    ERROR,
    LAM,
    LENGTH,
    MOMENTUM,
    RIDGE,
    RISE,
)
from riata.solvers.quadratic.sweeps.table import (
    COLUMN_PACKS,
    LAST_MOVE,
    MOVE,
    absolute,
    curvature_of,
    measures_of_move,
    soft_step,
)
from riata.support.arrays import Indices
from riata.support.compiled import inlined

# What columns add to the state's RISE, BEND and LENGTH, and their largest ERROR.
Measures = tuple[Pack, Pack, Pack, Pack]


class Run(NamedTuple):
    """The columns are those of V, or of VᵀWV where that is held."""

    starts: Indices
    values: Singles
    means: Singles
    terms: Singles  # l1, l2 and the least scale of a violation
    limits: Singles
    table: Singles
    indicators: Indicators
    room: Room
    state: Singles

    def loadable(self) -> "Run":
        means, limits, table = map(loadable, (self.means, self.limits, self.table))
        return self._replace(means=means, limits=limits, table=table)


@inlined
def ahead_of(run: Run, j: int) -> Pack:
    """Column j's δ, carried on by the momentum."""
    last = load(run.table, j * COLUMN_PACKS + MOVE)
    before = load(run.table, j * COLUMN_PACKS + LAST_MOVE)
    return last + load(run.state, MOMENTUM) * (last - before)


@inlined
def ridge_of(run: Run, j: int) -> Pack:
    return load(run.state, RIDGE) * filled(run.terms[1, j])


@inlined
def step_alone(run: Run, j: int, product: Pack, so_far: Measures) -> tuple[Pack, Measures]:
    """Given (Hδ)ⱼ. Returns the change, from where the momentum had carried δⱼ."""
    old = ahead_of(run, j)
    new = soft_step(run.table, run.limits, j, old, product + ridge_of(run, j) * old)
    breach = absolute((new - old) * curvature_of(run.table, j))
    return new - old, record_step(run, j, new, filled(0), breach, so_far)


@inlined
def record_step(
    run: Run, j: int, new: Pack, carried: Pack, breach: Pack, so_far: Measures
) -> Measures:
    """Set δⱼ. Its parents have `carried` its rows so much further since the last sweep."""
    table, (rise, bend, length, error) = run.table, so_far
    last = load(table, j * COLUMN_PACKS + MOVE)
    store(table, j * COLUMN_PACKS + MOVE, new)
    store(table, j * COLUMN_PACKS + LAST_MOVE, last)
    own_rise, own_bend = measures_of_move(table, j, ridge_of(run, j), last, new)
    moved = new - last + carried
    scale = larger(load(run.state, LAM) * filled(run.terms[0, j]), filled(run.terms[2, j]))
    length += curvature_of(table, j) * moved * moved
    return rise + own_rise, bend + own_bend, length, larger(error, breach / scale)


@inlined
def no_measures() -> Measures:
    return filled(0), filled(0), filled(0), filled(0)


@inlined
def keep_measures(state: Singles, measures: Measures) -> None:
    store(state, RISE, load(state, RISE) + measures[0])
    store(state, BEND, load(state, BEND) + measures[1])
    store(state, LENGTH, load(state, LENGTH) + measures[2])
    store(state, ERROR, larger(load(state, ERROR), measures[3]))


@inlined
def product_of(
    run: Run,
    places: NDArray[Any] | None,
    weights: Singles | None,
    held: Singles | None,
    j: int,
    effects: Singles,
) -> Pack:
    """(VᵀWVδ)ⱼ. By the rows it is Σᵢ vᵢⱼwᵢeᵢ, in two sums that need not wait for each other."""
    if held is not None:
        return load(held, j) + load(effects, j)
    one, other, start = filled(0), filled(0), np.uintp(run.starts[j])
    for entry in range(start, np.uintp(run.starts[j + 1])):
        i = entry - start if places is None else places[entry]
        effect = load(effects, i) if weights is None else load(effects, i) * load(weights, i)
        one, other = other + filled(run.values.flat[entry]) * effect, one
    return one + other


@inlined
def add_column(
    run: Run,
    places: NDArray[Any],
    weights: Singles | None,
    held: Singles | None,
    j: int,
    change: Pack,
    effects: Singles,
) -> None:
    """Under each lam's own weights, a held matrix has a pack for each of its values."""
    for entry in range(np.uintp(run.starts[j]), np.uintp(run.starts[j + 1])):
        packed = weights is not None and held is not None
        value = load(run.values, entry) if packed else filled(run.values.flat[entry])
        store(effects, places[entry], load(effects, places[entry]) + value * change)
