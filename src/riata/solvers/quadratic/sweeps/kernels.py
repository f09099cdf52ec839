"""The loops of `runs`. Every pack has one value for each lam."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.indicators import joint_rise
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
from riata.solvers.quadratic.sweeps.table import (
    ABOVE,
    BELOW,
    COLUMN_PACKS,
    FAR,
    KINK,
    LAST_MOVE,
    MOVE,
    STEP,
    soft_step,
)
from riata.support.arrays import Floats, Indices
from riata.support.compiled import inlined, kernel, subroutine
from riata.support.native import borrowed

# Packs that are given; that pass from sweep to sweep; and that tell of the last one.
LAM, RIDGE, GOAL, MOST_MOMENTUM, MOMENTUM, LEVEL, LAST_LEVEL, GAIN = range(8)
RISE, BEND, LENGTH, ERROR, STATE_PACKS = range(8, 13)

# Single precision is trusted to cut a violation to this share in one run.
_DEEPEST = 1e-5
# A centred sum of squares below this share of the plain one is mostly rounding error.
_LEAST_CENTRED = 1e-5
# The last move is not quite the flattest direction, so the root of its curvature is scaled by
# this. From 0.8 to 1 the counts of sweeps differ by about a tenth.
_FLATTEST = 0.95
# Each rise of the objective leaves this share of the momentum, so that at worst plain sweeps,
# which always converge, are left.
_AFTER_RISE = 0.995
# A rise below this share of the run's gain is rounding error, and no reason to lose momentum.
_RISE_NOISE = 1e-6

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
        first = second = filled(0)
        start = np.uintp(starts[j])
        for entry in range(start, np.uintp(starts[j + 1])):
            value = filled(values[entry])
            weighted = value * load(weights, entry - start if places is None else places[entry])
            first, second = first + weighted, second + weighted * value
        first *= load(centring, 0)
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
    pending: Singles,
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
        columns = starts, places, values, weights, means, held, terms, limits, table, pending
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
def clear_measures(state: Singles) -> None:
    for place in range(RISE, STATE_PACKS):
        store(state, place, filled(0))


@subroutine
def add_measures(state: Singles, twice_rise: Pack, bend: Pack) -> None:
    store(state, RISE, load(state, RISE) + filled(0.5) * twice_rise)
    store(state, BEND, load(state, BEND) + bend)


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
    pending: Singles,
    sets: Indices,
    level: Pack,
    effects: Singles,
    state: Singles,
) -> Pack:
    """Step along some columns, and add to the state's measures. Returns the new level.

    Those from sets[0] to sets[1] step one at a time, and each later stretch all at once.
    """
    zero, half, table, limits = filled(0), filled(0.5), borrowed(table), borrowed(limits)
    # Changes that `effects` still lack, and where their rows of a held H start.
    changes, lines, waiting = np.zeros((_BLOCK, PACK), np.float32), np.zeros(_BLOCK, np.uintp), 0
    momentum, raised = load(state, MOMENTUM), zero
    rise, bend = load(state, RISE), load(state, BEND)
    length, error = load(state, LENGTH), load(state, ERROR)
    for number in range(len(sets) - 1):
        first, after, joint, drift = sets[number], sets[number + 1], zero, zero
        for j in range(first, after if number else first):
            start, stop = np.uintp(starts[j]), np.uintp(starts[j + 1])
            old, lost = (
                _ahead(table, j, momentum),
                _dot(start, stop, places, values, weights, effects),
            )
            lost += load(state, RIDGE) * filled(terms[1, j]) * old - load(means, j) * (
                level + raised
            )
            store(pending, 2 * (j - first), old)
            store(pending, 2 * (j - first) + 1, lost)
        if number:
            joint = joint_rise(table, limits, means, pending, first, after)

        for j in range(first, after):
            start, stop, at = np.uintp(starts[j]), np.uintp(starts[j + 1]), j * COLUMN_PACKS
            last, ridge = load(table, at + MOVE), load(state, RIDGE) * filled(terms[1, j])
            old, mean = _ahead(table, j, momentum), load(means, j)
            if number:
                lost = load(pending, 2 * (j - first) + 1) - mean * joint
            else:
                lost = (
                    load(effects, j)
                    if held
                    else _dot(start, stop, places, values, weights, effects)
                )
                for k in range(waiting):
                    lost += filled(values[lines[k] + np.uintp(j)]) * load(changes, k)
                lost = lost + ridge * old - mean * (level + raised)
            new = soft_step(table, limits, j, old, lost)
            change = new - old
            if held:
                store(changes, waiting, change)
                lines[waiting] = start
                waiting += differ(new, old)
                if waiting == _BLOCK or j == after - 1:
                    _add_rows(values, lines, changes, waiting, effects)
                    waiting = 0
            elif differ(new, old):
                raised += mean * change
                for entry in range(start, stop):
                    row = entry - start if places is None else places[entry]
                    store(effects, row, load(effects, row) + filled(values[entry]) * change)
            store(table, at + MOVE, new)
            store(table, at + LAST_MOVE, last)

            kink, moved = load(table, at + KINK), new - last
            inverse = filled(1) / (load(table, at + STEP) + filled(1 / FAR))
            rise += half * ridge * moved * (new + last)
            rise -= load(table, at + ABOVE) * (larger(new, kink) - larger(last, kink))
            rise -= load(table, at + BELOW) * (smaller(new, kink) - smaller(last, kink))
            bend += ridge * moved * moved
            length += inverse * moved * moved
            drift += mean * moved
            slope = change * inverse
            slope = smaller(_absolute(slope), _absolute(slope - mean * joint))
            scale = larger(load(state, LAM) * filled(terms[0, j]), filled(terms[2, j]))
            error = larger(error, slope / scale)
        if number:
            length -= drift * drift
    for place, pack in enumerate((rise, bend, length, error)):
        store(state, RISE + place, pack)
    return level + raised


@inlined
def _ahead(table: Singles, j: int, momentum: Pack) -> Pack:
    last = load(table, j * COLUMN_PACKS + MOVE)
    return last + momentum * (last - load(table, j * COLUMN_PACKS + LAST_MOVE))


@inlined
def _absolute(pack: Pack) -> Pack:
    return larger(pack, filled(0) - pack)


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


@subroutine
def judge(state: Singles) -> bool:
    """Set the momentum to Nesterov's (1 − √μ)/(1 + √μ), for the curvature μ along the last move.

    Returns whether every lam has met its goal.
    """
    done = True
    for k in range(PACK):
        error = state[ERROR, k]
        goal = max(state[GOAL, k], _DEEPEST * error)
        state[GOAL, k] = goal if error > goal else np.inf
        done &= not error > goal
        state[GAIN, k] -= state[RISE, k]
        root = _FLATTEST * np.sqrt(max(state[BEND, k], 0) / max(state[LENGTH, k], 1e-30))
        momentum = state[MOST_MOMENTUM, k] * max(1 - root, 0) / (1 + root)
        if state[RISE, k] > _RISE_NOISE * state[GAIN, k]:
            momentum = 0.0
            state[MOST_MOMENTUM, k] *= _AFTER_RISE
        # Once a lam has met its goal, momentum would only pile up its rounding errors.
        state[MOMENTUM, k] = momentum if error > goal else 0.0
    return done
