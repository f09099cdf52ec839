"""The loops of `runs`. Every pack has one value for each lam.

A group starts at N·u, where u is a unit vector, and has been moved by δ. With its threshold τ, let
r = pull − τ·u, which is small near an optimum. A step under the diagonal curvatures h ends at
(N + d)·(u + v), where

    v = (h·δ + r − Hδ − h·u·d) / (h·(N + d) + τ)

and the growth d makes ‖u + v‖ = 1, or else is −N. Then δ becomes (N + d)·v + d·u. No large terms
cancel, so single precision is enough, however small the move.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.solvers.quadratic.groups.sweeps.classes import (
    Classes,
    close_classes,
    open_classes,
)
from riata.solvers.quadratic.groups.sweeps.products import TINY, add_columns, fill_dots
from riata.solvers.quadratic.groups.sweeps.table import (
    COEFFICIENT_PACKS,
    GROUP_PACKS,
    GROWTH,
    LAST_MOVE,
    MOVE,
    NORM,
    SLOPE,
    UNIT,
    Layout,
)
from riata.solvers.quadratic.sweeps.kernels import carry_ahead
from riata.solvers.quadratic.sweeps.packs import Singles, differ, filled, larger, load, root, store
from riata.solvers.quadratic.sweeps.state import BEND, GOAL, LAM, MOMENTUM, RIDGE, RISE, judge
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine

# A change below this share of the whole move, over 1 − momentum, is rounding error that momentum
# keeps alive. Only a new run can lessen it.
_ROUNDING = 1e-6


class Work(NamedTuple):
    """What a run changes."""

    table: Singles
    of_groups: Singles
    effects: Singles  # for each output, Vδ and then its level cᵀδ
    last_effects: Singles
    scratch: Singles  # for one group and each output: Hδ, then v's numerator, then the change
    olds: Singles  # likewise, δ before the step
    state: Singles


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
    classes: Classes | None,
    work: Work,
    sweeps: int,
) -> tuple[int, bool]:
    """Returns the sweeps used, and whether each lam has met its goal."""
    effects, last_effects, state = work.effects, work.last_effects, work.state
    rows = effects.shape[1] - 1
    for count in range(sweeps):
        if classes is None:
            carry_ahead(effects, last_effects, load(state, MOMENTUM))
        else:
            open_classes(classes, weights, load(state, MOMENTUM), effects, last_effects)
        _sweep(starts, places, values, weights, means, layout, curvatures, work)
        if classes is None:
            bend = load(state, BEND)
            for top in range(0, len(effects) * (rows + 1), rows + 1):
                raised = load(effects, top + rows) - load(last_effects, top + rows)
                for i in range(rows):
                    moved = load(effects, top + i) - load(last_effects, top + i)
                    moved -= filled(constant[i]) * raised
                    bend += moved * (moved if weights is None else moved * load(weights, i))
            store(state, BEND, bend)
        else:
            close_classes(classes, weights, effects, last_effects, state)
        if judge(state):
            return count + 1, True
    return sweeps, False


@subroutine
def _sweep(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    means: Singles,
    layout: Layout,
    curvatures: Singles,
    work: Work,
) -> None:
    """Step each group in turn, and leave in the state what `judge` needs of the columns."""
    _, groups, thresholds, scales, ridges = layout
    table, of_groups, effects, _, scratch, olds, state = work
    outputs, span, room = len(effects), effects.shape[1], scratch.shape[1]
    momentum, lam, ridge = load(state, MOMENTUM), load(state, LAM), load(state, RIDGE)
    rise = bend = length = error = noise = zero = filled(0)
    one = filled(1)
    for g, l1 in enumerate(thresholds):
        first, stop, threshold = groups[np.uintp(g)], groups[np.uintp(g + 1)], lam * filled(l1)
        for k in range(outputs):
            fill_dots(starts, places, values, weights, effects, first, stop, k, scratch)
        base = load(of_groups, GROUP_PACKS * g + NORM)
        growth = load(of_groups, GROUP_PACKS * g + GROWTH)
        excess, square, slope = zero, zero, filled(TINY)
        for c in range(first, stop):
            own_bend, scale = load(curvatures, c), filled(scales[np.uintp(c)])
            h = own_bend + ridge * filled(ridges[np.uintp(c)])
            inverse = one / (h * (base + growth) + threshold)
            for k in range(outputs):
                at, own = (c * outputs + k) * COEFFICIENT_PACKS, k * room + c - first
                last, unit = load(table, at + MOVE), load(table, at + UNIT)
                old = last + momentum * (last - load(table, at + LAST_MOVE))
                lost = load(scratch, own) - load(means, c) * load(effects, k * span + span - 1)
                aim = own_bend * old + load(table, at + SLOPE) - scale * lost
                store(scratch, own, aim)
                store(olds, own, old)
                turn = (aim - h * growth * unit) * inverse
                ahead = unit + turn
                excess, square = excess + turn * (unit + ahead), square + ahead * ahead
                slope += ahead * ahead * (h * inverse)
        # One Newton step on 1/‖u + v‖, which is linear in d if the curvatures are equal.
        growth = larger(growth + square / slope * (excess / (root(square) + one)), zero - base)
        norm, breach, extent, travel, outward = base + growth, zero, zero, zero, zero
        store(of_groups, GROUP_PACKS * g + GROWTH, growth)

        for c in range(first, stop):
            own_ridge = ridge * filled(ridges[np.uintp(c)])
            h, scale = load(curvatures, c) + own_ridge, filled(scales[np.uintp(c)])
            inverse = one / (h * norm + threshold if l1 else h)
            for k in range(outputs):
                at, own = (c * outputs + k) * COEFFICIENT_PACKS, k * room + c - first
                last, unit = load(table, at + MOVE), load(table, at + UNIT)
                turn = (load(scratch, own) - h * growth * unit) * inverse
                new = norm * turn + growth * unit if l1 else load(scratch, own) * inverse
                change, moved, level = new - load(olds, own), new - last, k * span + span - 1
                store(table, at + MOVE, new)
                store(table, at + LAST_MOVE, last)
                store(scratch, own, scale * change)
                store(effects, level, load(effects, level) + load(means, c) * (scale * change))
                change, extent = h * change, extent + (h * new) * (h * new)
                # The slope along the move stands in for the objective's rise.
                breach, rise = breach + change * change, rise - change * moved
                outward, travel = outward + moved * (unit + turn), travel + moved * moved
                length, bend = length + h * moved * moved, bend + own_ridge * moved * moved
        if differ(breach, zero):
            for k in range(outputs):
                add_columns(starts, places, values, effects, first, stop, k, scratch)
            size = larger(threshold, one) if l1 else filled(1 / THRESHOLD_FLOOR)
            inverse = one / (size * size)
            error, noise = larger(error, breach * inverse), larger(noise, extent * inverse)
            if l1:  # A norm bends by τ/N across its direction.
                across = larger(travel - outward * outward, zero)
                bend += threshold * across / larger(norm, root(travel) + filled(TINY))
    for place, pack in enumerate((rise, bend, length, root(error))):
        store(state, RISE + place, pack)
    noise = filled(_ROUNDING) * root(noise) / larger(one - momentum, filled(0.05))
    store(state, GOAL, larger(load(state, GOAL), noise))
