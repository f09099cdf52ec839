"""The loops of `runs`. Every pack has one value for each lam."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.dense_columns import (
    ABREAST,
    OVERLAP_PACKS,
    fill_overlaps,
    pass_columns,
    shuffle,
)
from riata.solvers.quadratic.sweeps.indicators import (
    LOST,
    OLD,
    PENDING_PACKS,
    joint_rise,
)
from riata.solvers.quadratic.sweeps.nesting import (
    CARRIED,
    SHIFT,
    SHIFT_PACKS,
    has_parents,
    step_parents,
)
from riata.solvers.quadratic.sweeps.packs import (
    PACK,
    Pack,
    Singles,
    differ,
    filled,
    larger,
    load,
    smaller,
    store,
)
from riata.solvers.quadratic.sweeps.set_rows import pass_rows
from riata.solvers.quadratic.sweeps.sets import Indicators, Room
from riata.solvers.quadratic.sweeps.state import (
    BEND,
    ERROR,
    LAM,
    LAST_LEVEL,
    LENGTH,
    LEVEL,
    MOMENTUM,
    RIDGE,
    RISE,
    SWEEPS,
    add_measures,
    clear_measures,
    judge,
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
from riata.support.arrays import Floats, Indices
from riata.support.compiled import inlined, kernel, subroutine
from riata.support.native import borrowed

# A centred sum of squares below this share of the plain one is mostly rounding error.
_LEAST_CENTRED = 1e-5

# Rows of a held H that are added together, so that each effect is read once for all of them.
_BLOCK = 8

_ONE = np.uintp(1)


@kernel
def arrange(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    order: Indices,
    row_scales: Floats,
    scales: Floats,
    new_places: NDArray[Any] | None,
    new_values: Singles,
) -> None:
    """Copy the columns in that order, scaled."""
    at = np.uintp(0)
    for j in order:
        start, scale = np.uintp(starts[j]), scales[j]
        for entry in range(start, np.uintp(starts[j + 1])):
            i = entry - start if places is None else np.uintp(places[entry])
            new_values[at] = values[entry] * scale * row_scales[i]
            if new_places is not None:
                new_places[at] = i
            at += _ONE


@kernel
def fill_moments(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    sets: Indices,
    weights: Singles,
    centring: Singles,
    means: Singles,
    diagonal: Singles,
) -> None:
    """cⱼ = Σᵢ wᵢvᵢⱼ · `centring`, which is 1/√Σw or 0; and Σᵢ wᵢvᵢⱼ², less cⱼ² outside the sets."""
    for j in range(sets[0], sets[-1]):
        # Two sums of each kind, which need not wait for each other.
        first = second = other_first = other_second = filled(0)
        start = np.uintp(starts[j])
        for entry in range(start, np.uintp(starts[j + 1])):
            value = filled(values[entry])
            weighted = value * load(weights, entry - start if places is None else places[entry])
            first, other_first = other_first + weighted, first
            second, other_second = other_second + weighted * value, second
        first, second = (first + other_first) * load(centring, 0), second + other_second
        centred = larger(second - first * first, second * filled(_LEAST_CENTRED))
        store(means, j, first)
        store(diagonal, j, centred if j < sets[1] else second)


@kernel
def run(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    sets: Indices,
    weights: Singles | None,
    means: Singles,
    constant: Singles,
    held: bool,
    effects: Singles,
    last_effects: Singles,
    terms: Singles,
    limits: Singles,
    table: Singles,
    indicators: Indicators,
    room: Room,
    state: Singles,
    sweeps: int,
) -> tuple[int, bool]:
    """Returns the sweeps used, and whether each lam has met its goal.

    `effects` are Vδ, and the level cᵀδ times the `constant` column is their mean.
    `terms` are l1, l2 and the least scale of a violation.
    """
    half = filled(0.5)
    for count in range(sweeps):
        momentum, last_level = load(state, MOMENTUM), load(state, LEVEL)
        level = last_level + momentum * (last_level - load(state, LAST_LEVEL))
        carry_ahead(effects, last_effects, momentum)

        clear_measures(state)
        columns = (
            starts,
            places,
            values,
            weights,
            means,
            held,
            terms,
            limits,
            table,
            indicators,
            room,
        )
        level = sweep_columns(*columns, sets, level, effects, state)
        rise, bend = load(state, RISE), load(state, BEND)
        # For the move d from one sweep's end to the next, δᵀHδ/2 rises by dᵀH(δ + δ_last)/2.
        for i in range(len(effects)):
            new = load(effects, i) - filled(constant[i]) * level
            last = load(last_effects, i) - filled(constant[i]) * last_level
            moved = new - last if weights is None else (new - last) * load(weights, i)
            if held:
                new = load(table, i * COLUMN_PACKS + MOVE)
                last = load(table, i * COLUMN_PACKS + LAST_MOVE)
            rise += half * moved * (new + last)
            bend += moved * (new - last)
        store(state, LEVEL, level)
        store(state, LAST_LEVEL, last_level)
        store(state, RISE, rise)
        store(state, BEND, bend)
        if judge(state):
            return count + 1, True
    return sweeps, False


@subroutine
def carry_ahead(effects: Singles, last_effects: Singles, momentum: Pack) -> None:
    for i in range(effects.size // PACK):
        effect = load(effects, i)
        store(effects, i, effect + momentum * (effect - load(last_effects, i)))
        store(last_effects, i, effect)


@subroutine
def sweep_columns(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    means: Singles,
    held: bool,
    terms: Singles,
    limits: Singles,
    table: Singles,
    indicators: Indicators,
    room: Room,
    sets: Indices,
    level: Pack,
    effects: Singles,
    state: Singles,
) -> Pack:
    """Step along some columns, and add to the state's measures. Returns the new level.

    Those from sets[0] to sets[1] step one at a time, and each later stretch all at once.
    """
    zero, table, limits = filled(0), borrowed(table), borrowed(limits)
    # Changes that `effects` still lack, and where their rows of a held H start.
    changes, lines, waiting = np.zeros((_BLOCK, PACK), np.float32), np.zeros(_BLOCK, np.uintp), 0
    momentum, raised = load(state, MOMENTUM), zero
    rise, bend, length, error = zero, zero, zero, load(state, ERROR)
    pending, shifts, steps, sums, overlaps, order = borrowed(room)
    rows, stepped = indicators.rows, -1
    for number in range(len(sets) - 1):
        first, after, joint, drift = sets[number], sets[number + 1], zero, zero
        nested = number > 0 and has_parents(indicators.families, first)
        dense = places is None and not held and starts[after] > starts[first]
        if places is not None and number:
            if weights is not None:
                own = 0
                while rows.firsts[own] != first:
                    own += 1
                pass_rows(rows, weights, stepped, steps, own, after - first, sums, effects)
                stepped = own
            for j in range(first, after):
                start, stop = np.uintp(starts[j]), np.uintp(starts[j + 1])
                old, at = _ahead(table, j, momentum), (j - first) * PENDING_PACKS
                lost = (
                    _dot(start, stop, places, values, weights, effects)
                    if weights is None
                    else load(sums, j - first)
                )
                lost += load(state, RIDGE) * filled(terms[1, j]) * old
                store(pending, at + OLD, old)
                store(pending, at + LOST, lost - load(means, j) * (level + raised))
            by_parents = zero
            if nested:
                columns = starts, places, values, weights, means, terms, limits, table
                own_set = indicators.families, pending, shifts, first, after
                by_parents = step_parents(*columns, *own_set, level + raised, effects, state)
            joint = joint_rise(table, limits, means, pending, first, after, by_parents)
            raised += by_parents

        before = starts[first]  # where the dense columns that have just stepped start
        if places is None and len(order):
            shuffle(order[first:after], 1 if held else ABREAST, int(state[SWEEPS, 0]))
        for turn in range(first, after):
            j = order[turn] if places is None and len(order) else turn
            start, stop, at = np.uintp(starts[j]), np.uintp(starts[j + 1]), j * COLUMN_PACKS
            last, ridge = load(table, at + MOVE), load(state, RIDGE) * filled(terms[1, j])
            old, mean, shift, carried = _ahead(table, j, momentum), load(means, j), zero, zero
            if nested:
                place = (j - first) * SHIFT_PACKS
                shift, carried = load(shifts, place + SHIFT), load(shifts, place + CARRIED)
            if number:
                lost = load(pending, (j - first) * PENDING_PACKS + LOST) - mean * joint
            else:
                if places is None and held:
                    lost = load(effects, j)
                    for k in range(waiting):
                        lost += filled(values[lines[k] + np.uintp(j)]) * load(changes, k)
                elif places is None and dense:
                    waiting, end = (j - first) % ABREAST, starts[after - 1]
                    if not waiting:
                        pass_columns(
                            values, before, starts[j], end, weights, changes, sums, effects
                        )
                        before = starts[j]
                        if not state[SWEEPS, 0]:
                            own_overlaps = overlaps[j * OVERLAP_PACKS :]
                            fill_overlaps(
                                values, starts[j], end, len(effects), weights, own_overlaps
                            )
                    lost = load(sums, waiting)
                    for k in range(waiting):
                        lost += load(overlaps, j * OVERLAP_PACKS + k) * load(changes, k)
                else:
                    lost = _dot(start, stop, places, values, weights, effects)
                lost = lost + ridge * old - mean * (level + raised)
            new = soft_step(table, limits, j, old, lost)
            change = new - old
            if places is None and held:
                store(changes, waiting, change)
                lines[waiting] = start
                waiting += differ(new, old)
                if waiting == _BLOCK or turn == after - 1:
                    _add_rows(values, lines, changes, waiting, effects)
                    waiting = 0
            elif places is None and dense:
                raised += mean * change
                store(changes, waiting, change)
                if turn == after - 1:
                    pass_columns(values, before, before, starts[j], weights, changes, sums, effects)
            elif weights is not None and number:
                raised += mean * change
                store(steps, j - first, change + shift)
            elif nested or differ(new, old):
                raised, whole = raised + mean * change, change + shift
                for entry in range(start, stop):
                    row = entry - start if places is None else places[entry]
                    store(effects, row, load(effects, row) + filled(values[entry]) * whole)
            store(table, at + MOVE, new)
            store(table, at + LAST_MOVE, last)

            own_rise, own_bend = measures_of_move(table, j, ridge, last, new)
            inverse, moved = curvature_of(table, j), new - last + carried
            rise, bend = rise + own_rise, bend + own_bend
            length += inverse * moved * moved
            drift += mean * moved
            slope = change * inverse
            alone = slope + (inverse - ridge) * shift - mean * joint
            scale = larger(load(state, LAM) * filled(terms[0, j]), filled(terms[2, j]))
            error = larger(error, smaller(absolute(slope), absolute(alone)) / scale)
        if number:
            length -= drift * drift
    if weights is not None and stepped >= 0:
        pass_rows(rows, weights, stepped, steps, -1, 0, sums, effects)
    add_measures(state, rise + rise, bend)
    store(state, LENGTH, load(state, LENGTH) + length)
    store(state, ERROR, error)
    return level + raised


@inlined
def _ahead(table: Singles, j: int, momentum: Pack) -> Pack:
    last = load(table, j * COLUMN_PACKS + MOVE)
    return last + momentum * (last - load(table, j * COLUMN_PACKS + LAST_MOVE))


@subroutine
def _add_rows(
    values: Singles, lines: NDArray[np.uintp], changes: Singles, count: int, effects: Singles
) -> None:
    """eᵢ += Σₖ changes[k] · values[lines[k] + i], over the first `count` of `_BLOCK` rows."""
    for k in range(count, _BLOCK):
        store(changes, k, filled(0))
    a, b, c, d = load(changes, 0), load(changes, 1), load(changes, 2), load(changes, 3)
    e, f, g, h = load(changes, 4), load(changes, 5), load(changes, 6), load(changes, 7)
    s, t, u, v, w, x, y, z = (
        lines[0], lines[1], lines[2], lines[3], lines[4], lines[5], lines[6], lines[7]
    )  # fmt: skip
    for i in range(np.uintp(len(effects))):
        total = load(effects, i) + filled(values[s + i]) * a + filled(values[t + i]) * b
        total = total + filled(values[u + i]) * c + filled(values[v + i]) * d
        total = total + filled(values[w + i]) * e + filled(values[x + i]) * f
        store(effects, i, total + filled(values[y + i]) * g + filled(values[z + i]) * h)


@subroutine
def _dot(
    start: np.uintp,
    stop: np.uintp,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    effects: Singles,
) -> Pack:
    """Σᵢ vᵢⱼwᵢeᵢ, in two sums that need not wait for each other."""
    one = other = filled(0)
    for entry in range(start, stop):
        i = entry - start if places is None else places[entry]
        effect = load(effects, i) if weights is None else load(effects, i) * load(weights, i)
        one, other = other + filled(values[entry]) * effect, one
    return one + other
