"""The loops of `runs`. Every pack has one value for each lam."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.objective.certificate import breach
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
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine

# Packs for each column: minus the objective's slope at δ = 0 above and below the kink, where
# β + δ = 0; the step for a unit of slope; and δ after this sweep and after the last.
_ABOVE, _BELOW, _KINK, _STEP, _MOVE, _LAST_MOVE, COLUMN_PACKS = range(7)
# Packs that are given; that pass from sweep to sweep; and that tell of the last one.
LAM, RIDGE, GOAL, MOST_MOMENTUM, MOMENTUM, _LEVEL, _LAST_LEVEL, GAIN = range(8)
RISE, BEND, LENGTH, ERROR, STATE_PACKS = range(8, 13)

# Single precision is trusted to cut a violation to this share in one run.
_DEEPEST = 1e-5
# A centred sum of squares below this share of the plain one is mostly rounding error.
_LEAST_CENTRED = 1e-5
# Beyond any move, yet its square is finite in single precision.
FAR = 1e18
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
    weights: Singles,
    centred: bool,
    means: Singles,
    diagonal: Singles,
) -> None:
    """cⱼ = Σᵢ wᵢvᵢⱼ, or 0 if not `centred`, and Σᵢ wᵢvᵢⱼ² − cⱼ²."""
    for j in range(len(means)):
        first = second = filled(0)
        start = np.uintp(starts[j])
        for entry in range(start, np.uintp(starts[j + 1])):
            value = filled(values[entry])
            weighted = value * load(weights, entry - start if places is None else places[entry])
            first, second = first + weighted, second + weighted * value
        first *= filled(1.0 if centred else 0.0)
        store(means, j, first)
        store(diagonal, j, larger(second - first * first, second * filled(_LEAST_CENTRED)))


@kernel
def tabulate(
    pulls: Floats,
    coefs: Floats,
    lams: Floats,
    penalty: Floats,
    diagonal: Singles,
    sizes: Floats,
    shares: Floats,
    table: Singles,
    limits: Singles,
) -> Floats:
    """Fill the columns' packs. Returns each lam's unit of slope: the sum of its breaches.

    `pulls` and `coefs` have a row for each column.
    """
    count, slopes = len(lams), np.full(len(lams), 1e-100)
    for j in range(len(table)):
        l1, l2, lower, upper = penalty[0, j], penalty[1, j], penalty[2, j], penalty[3, j]
        for k in range(count):
            net = pulls[j, k] - lams[k] * l2 * coefs[j, k]
            slopes[k] += abs(breach(net, coefs[j, k], lams[k] * l1, lower, upper))
    per_slope, per_move, ridges = np.empty(count), np.empty(count), np.empty(count)
    for k in range(count):
        per_slope[k], per_move[k] = 1 / slopes[k], sizes[k] / slopes[k]
        ridges[k] = lams[k] / sizes[k]
    for j in range(len(table)):
        l1, l2, share = penalty[0, j], penalty[1, j], shares[j]
        for k in range(count):
            net, bend = pulls[j, k] - lams[k] * l2 * coefs[j, k], diagonal[j, k] + ridges[k] * l2
            table[j, _ABOVE, k] = _finite((net - lams[k] * l1) * per_slope[k])
            table[j, _BELOW, k] = _finite((net + lams[k] * l1) * per_slope[k])
            table[j, _KINK, k] = _finite(-coefs[j, k] * per_move[k])
            table[j, _STEP, k] = share / bend if bend > 0 else 0.0
    for j in range(len(limits)):
        for k in range(count):
            limits[j, 0, k] = _finite((penalty[2, j] - coefs[j, k]) * per_move[k])
            limits[j, 1, k] = _finite((penalty[3, j] - coefs[j, k]) * per_move[k])
    return slopes


@subroutine
def _finite(value: float) -> float:
    return min(max(value, -FAR), FAR)


@kernel
def add_moves(
    table: Singles, limits: Singles, units: Floats, penalty: Floats, coefs: Floats
) -> None:
    """Where there is a unit. A move to a kink or a bound puts its coefficient exactly there."""
    for j in range(len(table)):
        for k in range(len(units)):
            move = table[j, _MOVE, k]
            coef = 0.0 if move == table[j, _KINK, k] else coefs[j, k] + move * units[k]
            coefs[j, k] = coef if units[k] > 0 else coefs[j, k]
    for j in range(len(limits)):
        lower, upper = penalty[2, j], penalty[3, j]
        for k in range(len(units)):
            move = table[j, _MOVE, k] if units[k] > 0 else np.nan
            coef = lower if move == limits[j, 0, k] else max(coefs[j, k], lower)
            coefs[j, k] = upper if move == limits[j, 1, k] else min(coef, upper)


@kernel
def run(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    means: Singles,
    constant: Singles,
    held: bool,
    terms: Singles,
    limits: Singles,
    table: Singles,
    effects: Singles,
    last_effects: Singles,
    state: Singles,
    sweeps: int,
) -> tuple[int, bool]:
    """Returns the sweeps used, and whether each lam has met its goal.

    `effects` are Vδ, and the level cᵀδ times the `constant` column is their mean.
    `terms` are l1, l2 and the least scale of a violation.
    """
    half = filled(0.5)
    for count in range(sweeps):
        momentum, last_level = load(state, MOMENTUM), load(state, _LEVEL)
        level = last_level + momentum * (last_level - load(state, _LAST_LEVEL))
        for i in range(len(effects)):
            effect = load(effects, i)
            store(effects, i, effect + momentum * (effect - load(last_effects, i)))
            store(last_effects, i, effect)

        clear_measures(state)
        columns = starts, places, values, weights, means, held, terms, limits, table
        level = sweep_columns(*columns, 0, len(table), level, effects, state)
        rise, bend = load(state, RISE), load(state, BEND)
        # For the move d from one sweep's end to the next, δᵀHδ/2 rises by dᵀH(δ + δ_last)/2.
        for i in range(len(effects)):
            new = load(effects, i) - filled(constant[i]) * level
            last = load(last_effects, i) - filled(constant[i]) * last_level
            moved = new - last if weights is None else (new - last) * load(weights, i)
            if held:
                new = load(table, i * COLUMN_PACKS + _MOVE)
                last = load(table, i * COLUMN_PACKS + _LAST_MOVE)
            rise += half * moved * (new + last)
            bend += moved * (new - last)
        store(state, _LEVEL, level)
        store(state, _LAST_LEVEL, last_level)
        store(state, RISE, rise)
        store(state, BEND, bend)
        if judge(state):
            return count + 1, True
    return sweeps, False


@subroutine
def clear_measures(state: Singles) -> None:
    for place in range(RISE, STATE_PACKS):
        store(state, place, filled(0))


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
    first: int,
    after: int,
    level: Pack,
    effects: Singles,
    state: Singles,
) -> Pack:
    """Step along each of some columns, and add to the state's measures. Returns the new level."""
    zero, half = filled(0), filled(0.5)
    # Changes that `effects` still lack, and where their rows of a held H start.
    changes, lines, waiting = np.zeros((_BLOCK, PACK), np.float32), np.zeros(_BLOCK, np.uintp), 0
    momentum, raised = load(state, MOMENTUM), zero
    rise, bend = load(state, RISE), load(state, BEND)
    length, error = load(state, LENGTH), load(state, ERROR)
    for j in range(first, after):
        start, stop, at = np.uintp(starts[j]), np.uintp(starts[j + 1]), j * COLUMN_PACKS
        last, ridge = load(table, at + _MOVE), load(state, RIDGE) * filled(terms[1, j])
        old = last + momentum * (last - load(table, at + _LAST_MOVE))
        lost = load(effects, j) if held else _dot(start, stop, places, values, weights, effects)
        for k in range(waiting):
            lost += filled(values[lines[k] + np.uintp(j)]) * load(changes, k)
        lost = lost + ridge * old - load(means, j) * (level + raised)
        above, below = load(table, at + _ABOVE), load(table, at + _BELOW)
        step, kink = load(table, at + _STEP), load(table, at + _KINK)
        # The soft threshold: the kink, unless a step on one side of it stays on that side.
        new = larger(old + step * (above - lost), smaller(kink, old + step * (below - lost)))
        if len(limits):
            new = smaller(larger(new, load(limits, 2 * j)), load(limits, 2 * j + 1))
        change = new - old
        if held:
            store(changes, waiting, change)
            lines[waiting] = start
            waiting += differ(new, old)
            if waiting == _BLOCK or j == after - 1:
                _add_rows(values, lines, changes, waiting, effects)
                waiting = 0
        elif differ(new, old):
            raised += load(means, j) * change
            for entry in range(start, stop):
                row = entry - start if places is None else places[entry]
                store(effects, row, load(effects, row) + filled(values[entry]) * change)
        store(table, at + _MOVE, new)
        store(table, at + _LAST_MOVE, last)

        moved, inverse = new - last, filled(1) / (step + filled(1 / FAR))
        rise += half * ridge * moved * (new + last)
        rise -= above * (larger(new, kink) - larger(last, kink))
        rise -= below * (smaller(new, kink) - smaller(last, kink))
        bend += ridge * moved * moved
        length += inverse * moved * moved
        scale = larger(load(state, LAM) * filled(terms[0, j]), filled(terms[2, j]))
        error = larger(error, larger(change, zero - change) * inverse / scale)
    for place, pack in enumerate((rise, bend, length, error)):
        store(state, RISE + place, pack)
    return level + raised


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
        root = _FLATTEST * np.sqrt(max(state[BEND, k], 0) / (state[LENGTH, k] + 1e-30))
        momentum = state[MOST_MOMENTUM, k] * max(1 - root, 0) / (1 + root)
        if state[RISE, k] > _RISE_NOISE * state[GAIN, k]:
            momentum = 0.0
            state[MOST_MOMENTUM, k] *= _AFTER_RISE
        state[MOMENTUM, k] = momentum
    return done
