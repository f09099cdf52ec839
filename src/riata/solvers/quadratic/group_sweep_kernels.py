"""The loops of `group_sweeps`. Every pack has one value for each lam.

A group starts at N·u, where u is a unit vector, and has been moved by δ. With its threshold τ, let
r = pull − τ·u, which is small near an optimum. A step under the diagonal curvatures h ends at
(N + d)·(u + v), where

    v = (h·δ + r − Hδ − h·u·d) / (h·(N + d) + τ)

and the growth d makes ‖u + v‖ = 1, or else is −N. Then δ becomes (N + d)·v + d·u. No large terms
cancel, so single precision is enough, however small the move.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.solvers.quadratic.packs import PACK, Singles, differ, filled, larger, load, store
from riata.solvers.quadratic.sweep_kernels import _MOMENTUM, _RISE, GOAL, LAM, RIDGE, _judge
from riata.solvers.quadratic.tiles import (
    TILE,
    add_to_tile,
    dot_tile,
    load_tile,
    multiply_tiles,
    root,
    store_tile,
)
from riata.support.arrays import Floats, Indices
from riata.support.compiled import Function, kernel, subroutine

# Packs for each coefficient: u, r, and δ after this sweep and after the last.
_UNIT, _SLOPE, _MOVE, _LAST_MOVE, COEFFICIENT_PACKS = range(5)
# Packs for each group: N and d.
_NORM, _GROWTH, GROUP_PACKS = range(3)
# Beyond any move, and below any sum that matters; their squares are still single numbers.
_FAR, _TINY = 1e15, 1e-30
# A change below this share of the whole move, over 1 − momentum, is rounding error that momentum
# keeps alive. Only a new run can lessen it.
_ROUNDING = 1e-6


class Layout(NamedTuple):
    """The columns in the order of their groups."""

    members: Indices
    groups: Indices  # Group g has the columns from groups[g] to groups[g + 1].
    thresholds: Floats  # l1 for each group
    scales: Floats  # of β to b, on which all the columns of a group have that l1
    ridges: Floats  # l2, on that scale


def inlined(function: Function) -> Function:
    """A subroutine that is too short to repay passing its arrays."""
    compiled: Any = subroutine(function)
    compiled.targetoptions["forceinline"] = True
    return cast(Function, compiled)


@inlined
def _dots(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    effects: Singles,
    first: int,
    stop: int,
    output: int,
    out: Singles,
) -> None:
    """out[output, c − first] = Σᵢ vᵢ·wᵢ·effects[output, i], for the column v of each number c."""
    base, at, whole = output * effects.shape[1], output * out.shape[1] - first, 0
    if places is None:
        whole = (starts[1] - starts[0]) // TILE * TILE
        for c in range(first, stop):
            store(out, at + c, filled(0))
        for top in range(0, whole, TILE):
            tile = load_tile(effects, base + top)
            if weights is not None:
                tile = multiply_tiles(tile, load_tile(weights, top))
            for c in range(first, stop):
                store(out, at + c, load(out, at + c) + dot_tile(values, c * starts[1] + top, tile))
    for c in range(first, stop):
        start, one, other = (
            starts[np.uintp(c)],
            filled(0),
            load(out, at + c) if places is None else filled(0),
        )
        for entry in range(start + whole, starts[np.uintp(c + 1)]):
            i = entry - start if places is None else np.intp(places[np.uintp(entry)])
            effect = (
                load(effects, base + i)
                if weights is None
                else load(effects, base + i) * load(weights, i)
            )
            one, other = other + filled(values[np.uintp(entry)]) * effect, one
        store(out, at + c, one + other)


@inlined
def _add(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    effects: Singles,
    first: int,
    stop: int,
    output: int,
    amounts: Singles,
) -> None:
    """effects[output, i] += Σ vᵢ·amounts[output, c − first], over the same columns."""
    base, at, whole = output * effects.shape[1], output * amounts.shape[1] - first, 0
    if places is None:
        whole = (starts[1] - starts[0]) // TILE * TILE
        for top in range(0, whole, TILE):
            tile = load_tile(effects, base + top)
            for c in range(first, stop):
                tile = add_to_tile(values, c * starts[1] + top, tile, load(amounts, at + c))
            store_tile(effects, base + top, tile)
    for c in range(first, stop):
        start, amount = starts[np.uintp(c)], load(amounts, at + c)
        for entry in range(start + whole, starts[np.uintp(c + 1)]):
            i = base + (entry - start if places is None else np.intp(places[np.uintp(entry)]))
            store(effects, i, load(effects, i) + filled(values[np.uintp(entry)]) * amount)


@kernel
def largest_eigenvalues(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    means: Singles,
    diagonal: Singles,
    groups: Indices,
    trials: Singles,
    effects: Singles,
) -> Floats:
    """Of the correlations in each group, nearly: two steps of power iteration from the `trials`."""
    result, vector, image = np.ones(len(groups) - 1), np.empty_like(trials), np.empty_like(trials)
    for g in range(len(result)):
        first, stop = groups[g], groups[g + 1]
        if stop - first == 1:
            continue
        for c in range(stop - first):
            store(vector, c, load(trials, c))
        for _ in range(2):
            level = before = after = filled(_TINY)
            _add(starts, places, values, effects, first, stop, 0, vector)
            _dots(starts, places, values, weights, effects, first, stop, 0, image)
            for entry in range(starts[first], starts[first + 1 if places is None else stop]):
                store(
                    effects, entry - starts[first] if places is None else places[entry], filled(0)
                )
            for c in range(first, stop):
                level += load(means, c) * load(vector, c - first)
            for c in range(first, stop):
                product = load(image, c - first) - load(means, c) * level
                scaled = product / larger(load(diagonal, c), filled(1e-12))
                before, after = before + product * load(vector, c - first), after + product * scaled
                store(vector, c - first, scaled)
            store(image, 0, after / before)
        for lane in range(PACK):
            result[g] = max(result[g], min(image[0, 0, lane], stop - first))
    return result


@kernel
def tabulate(
    pulls: Floats,
    coefs: Floats,
    layout: Layout,
    lams: Floats,
    units: Floats,
    table: Singles,
    of_groups: Singles,
) -> None:
    """Fill in N, u and r, from (lams, outputs, columns), in `units` of a move and of a pull."""
    members, groups, thresholds, scales, ridges = layout
    (count, outputs, _), room = coefs.shape, 0
    for g in range(len(thresholds)):
        room = max(room, outputs * (groups[g + 1] - groups[g]))
    own, net, sums = np.zeros((room, PACK)), np.zeros((room, PACK)), np.empty((2, PACK))
    for g, threshold in enumerate(thresholds):
        size = 0
        for lane in range(count):
            sums[0, lane] = sums[1, lane] = 0.0
        for c in range(groups[g], groups[g + 1]):
            j, scale, ridge = np.uintp(members[c]), scales[c], ridges[c]
            for k in range(outputs):
                for lane in range(count):
                    own[size, lane], net[size, lane] = coefs[lane, k, j], pulls[lane, k, j]
                for lane in range(count):
                    own[size, lane] *= 1 / scale
                    net[size, lane] = net[size, lane] * scale - lams[lane] * ridge * own[size, lane]
                    sums[0, lane] += own[size, lane] ** 2
                    sums[1, lane] += net[size, lane] ** 2
                size += 1
        # A group at zero points along its pull, or failing that along its first coefficient.
        for lane in range(count):
            square, reach = sums[0, lane], sums[1, lane]
            inverse = 1 / np.sqrt(square if square > 0 else reach if reach > 0 else 1.0)
            own[0, lane] = own[0, lane] if square + reach > 0 else 1.0
            of_groups[g, _NORM, lane] = min(square * inverse / units[0, lane], _FAR)
            along_pull = (square == 0) & (reach > 0)
            sums[0, lane], sums[1, lane] = inverse * (not along_pull), inverse * along_pull
        for m in range(size):
            packs = table[groups[g] * outputs + m]
            for lane in range(count):
                unit = own[m, lane] * sums[0, lane] + net[m, lane] * sums[1, lane]
                slope = (net[m, lane] - lams[lane] * threshold * unit) * units[1, lane]
                packs[_UNIT, lane], packs[_SLOPE, lane] = unit, max(min(slope, _FAR), -_FAR)


@kernel
def add_moves(
    table: Singles, of_groups: Singles, layout: Layout, units: Floats, coefs: Floats
) -> None:
    """Where there is a unit. A group whose norm has fallen to zero is put exactly there."""
    outputs = coefs.shape[1]
    for g in range(len(of_groups)):
        for lane, unit in enumerate(units):
            if unit > 0:
                kept = (
                    layout.thresholds[g] == 0
                    or of_groups[g, _NORM, lane] + of_groups[g, _GROWTH, lane] > 0
                )
                for c in range(layout.groups[g], layout.groups[g + 1]):
                    j, scale = np.uintp(layout.members[c]), unit * layout.scales[c]
                    for k in range(outputs):
                        move = table[np.uintp(c * outputs + k), _MOVE, lane] * scale
                        coefs[lane, k, j] = coefs[lane, k, j] + move if kept else 0.0


@kernel
def run(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    means: Singles,
    constant: Singles,
    layout: Layout,
    curvatures: Singles,
    table: Singles,
    of_groups: Singles,
    effects: Singles,
    last_effects: Singles,
    scratch: Singles,
    state: Singles,
    sweeps: int,
) -> tuple[int, bool]:
    """Returns the sweeps used, and whether each lam has met its goal.

    Each output has its `effects` Vδ, and after them their level cᵀδ. Its `scratch` has room for a
    group, and holds Hδ, then the numerator of v, and then the change; and again for the old δ.
    """
    _, groups, thresholds, scales, ridges = layout
    outputs, rows, room = len(effects), effects.shape[1] - 1, scratch.shape[1]
    zero, one = filled(0), filled(1)
    for count in range(sweeps):
        momentum, lam, ridge = load(state, _MOMENTUM), load(state, LAM), load(state, RIDGE)
        for i in range(outputs * (rows + 1)):
            effect = load(effects, i)
            store(effects, i, effect + momentum * (effect - load(last_effects, i)))
            store(last_effects, i, effect)

        rise = bend = length = error = noise = zero
        for g, l1 in enumerate(thresholds):
            first, stop, threshold = groups[np.uintp(g)], groups[np.uintp(g + 1)], lam * filled(l1)
            for k in range(outputs):
                _dots(starts, places, values, weights, effects, first, stop, k, scratch)
            base, growth = (
                load(of_groups, GROUP_PACKS * g + _NORM),
                load(of_groups, GROUP_PACKS * g + _GROWTH),
            )
            excess, square, slope = zero, zero, filled(_TINY)
            for c in range(first, stop):
                h, own_ridge = load(curvatures, c), ridge * filled(ridges[np.uintp(c)])
                scale, inverse = (
                    filled(scales[np.uintp(c)]),
                    one / ((h + own_ridge) * (base + growth) + threshold),
                )
                for k in range(outputs):
                    at, own = (c * outputs + k) * COEFFICIENT_PACKS, k * room + c - first
                    last, unit = load(table, at + _MOVE), load(table, at + _UNIT)
                    old = last + momentum * (last - load(table, at + _LAST_MOVE))
                    lost = load(scratch, own) - load(means, c) * load(
                        effects, k * (rows + 1) + rows
                    )
                    aim = h * old + load(table, at + _SLOPE) - scale * lost
                    store(scratch, own, aim)
                    store(scratch, own + outputs * room, old)
                    turn = (aim - (h + own_ridge) * growth * unit) * inverse
                    ahead = unit + turn
                    excess, square = excess + turn * (unit + ahead), square + ahead * ahead
                    slope += ahead * ahead * ((h + own_ridge) * inverse)
            # One Newton step on 1/‖u + v‖, which is linear in d if the curvatures are equal.
            growth = larger(growth + square / slope * (excess / (root(square) + one)), zero - base)
            norm, breach, extent, travel, outward = base + growth, zero, zero, zero, zero
            store(of_groups, GROUP_PACKS * g + _GROWTH, growth)

            for c in range(first, stop):
                own_ridge = ridge * filled(ridges[np.uintp(c)])
                h, scale = load(curvatures, c) + own_ridge, filled(scales[np.uintp(c)])
                inverse = one / (h * norm + threshold if l1 else h)
                for k in range(outputs):
                    at, own = (c * outputs + k) * COEFFICIENT_PACKS, k * room + c - first
                    last, unit = load(table, at + _MOVE), load(table, at + _UNIT)
                    turn = (load(scratch, own) - h * growth * unit) * inverse
                    new = norm * turn + growth * unit if l1 else load(scratch, own) * inverse
                    change, moved = new - load(scratch, own + outputs * room), new - last
                    store(table, at + _MOVE, new)
                    store(table, at + _LAST_MOVE, last)
                    store(scratch, own, scale * change)
                    level = k * (rows + 1) + rows
                    store(effects, level, load(effects, level) + load(means, c) * (scale * change))
                    change, extent = h * change, extent + (h * new) * (h * new)
                    breach, rise = breach + change * change, rise - change * moved
                    outward, travel = outward + moved * (unit + turn), travel + moved * moved
                    length, bend = length + h * moved * moved, bend + own_ridge * moved * moved
            if differ(breach, zero):
                for k in range(outputs):
                    _add(starts, places, values, effects, first, stop, k, scratch)
                size = larger(threshold, one) if l1 else filled(1 / THRESHOLD_FLOOR)
                inverse = one / (size * size)
                error, noise = larger(error, breach * inverse), larger(noise, extent * inverse)
                if l1:  # A norm bends by τ/N across its direction.
                    across = larger(travel - outward * outward, zero)
                    bend += threshold * across / larger(norm, root(travel) + filled(_TINY))

        for top in range(0, outputs * (rows + 1), rows + 1):
            raised = load(effects, top + rows) - load(last_effects, top + rows)
            for i in range(rows):
                moved = (
                    load(effects, top + i)
                    - load(last_effects, top + i)
                    - filled(constant[i]) * raised
                )
                bend += moved * (moved if weights is None else moved * load(weights, i))
        for place, pack in enumerate((rise, bend, length, root(error))):
            store(state, _RISE + place, pack)
        noise = filled(_ROUNDING) * root(noise) / larger(one - momentum, filled(0.05))
        store(state, GOAL, larger(load(state, GOAL), noise))
        if _judge(state):
            return count + 1, True
    return sweeps, False
