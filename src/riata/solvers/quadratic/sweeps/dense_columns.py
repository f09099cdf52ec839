"""Dense columns in a sweep, four to each pass down the rows; or those of a dense H.

A pass adds the last four columns' steps to the effects, and takes the next four's products with
them. What those four then do to each other follows from their overlaps, Σᵢ wᵢvᵢⱼvᵢₖ.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import PACK, Pack, Singles, differ, filled, load, store
from riata.solvers.quadratic.sweeps.sets import ABREAST, OVERLAP_PACKS
from riata.solvers.quadratic.sweeps.state import SWEEPS
from riata.solvers.quadratic.sweeps.steps import Run, keep_measures, no_measures, step_alone
from riata.support.arrays import Floats, Indices
from riata.support.compiled import inlined, kernel, subroutine
from riata.support.native import borrowed

# Rows of a held H that are added together, so that each effect is read once for all of them.
_BLOCK = 8


@kernel
def turn_standardized(
    values: NDArray[Any], mean: Floats, inverse: Floats, lines: Singles, top: int
) -> None:
    """Some rows of X, from `top` on, into the lines of Zᵀ."""
    for j in range(len(lines)):
        line = lines[j, top:]
        for i in range(len(values)):
            line[i] = (values[i, j] - mean[j]) * inverse[j]


@subroutine
def sweep_dense(
    run: Run, weights: Singles | None, first: int, after: int, level: Pack, effects: Singles
) -> Pack:
    """Returns the new level."""
    run, measures, raised = borrowed(run), no_measures(), filled(0)
    starts, values, sums, order = run.starts, run.values, run.room.sums, run.room.order
    if starts[after] == starts[first]:  # A class may have no columns, and its intercept no values.
        for j in range(first, after):
            mean = load(run.means, j)
            change, measures = step_alone(run, j, filled(0) - mean * level, measures)
            level += mean * change
        keep_measures(run.state, measures)
        return level
    if order[first] >= 0:
        shuffle(order[first:after], ABREAST, int(run.state[SWEEPS, 0]))
    changes, stepped, last = np.zeros((ABREAST, PACK), np.float32), starts[first], starts[after - 1]
    for turn in range(first, after, ABREAST):
        lead = order[turn] if order[turn] >= 0 else turn
        overlaps = run.room.overlaps[lead * OVERLAP_PACKS :]
        _pass_columns(values, stepped, starts[lead], last, weights, changes, sums, effects)
        stepped = starts[lead]
        if not run.state[SWEEPS, 0]:
            _fill_overlaps(values, stepped, last, len(effects), weights, overlaps)
        for k in range(min(ABREAST, after - turn)):
            product, mean = load(sums, k), load(run.means, lead + k)
            for earlier in range(k):
                product += load(overlaps, k * OVERLAP_PACKS + earlier) * load(changes, earlier)
            change, measures = step_alone(
                run, lead + k, product - mean * (level + raised), measures
            )
            raised += mean * change
            store(changes, k, change)
    _pass_columns(values, stepped, stepped, last, weights, changes, sums, effects)
    keep_measures(run.state, measures)
    return level + raised


@subroutine
def sweep_dense_matrix(run: Run, held: Singles, effects: Singles) -> None:
    run, measures = borrowed(run), no_measures()
    values, order = run.values, run.room.order
    # Changes that `effects` still lack, and where their rows of H start.
    changes, lines, waiting = np.zeros((_BLOCK, PACK), np.float32), np.zeros(_BLOCK, np.uintp), 0
    if order[0] >= 0:
        shuffle(order, 1, int(run.state[SWEEPS, 0]))
    for turn in range(len(held)):
        j = order[turn] if order[turn] >= 0 else turn
        product = load(held, j) + load(effects, j)
        for k in range(waiting):
            product += filled(values[lines[k] + np.uintp(j)]) * load(changes, k)
        change, measures = step_alone(run, j, product, measures)
        store(changes, waiting, change)
        lines[waiting] = run.starts[j]
        waiting += differ(change, filled(0))
        if waiting == _BLOCK or turn == len(held) - 1:
            _add_rows(values, lines, changes, waiting, effects)
            waiting = 0
    keep_measures(run.state, measures)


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
def shuffle(order: Indices, width: int, seed: int) -> None:
    """Whole runs of that width change places, by Knuth's congruential generator."""
    bits = np.uint64(seed)
    for last in range(len(order) // width - 1, 0, -1):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp((bits >> np.uint64(32)) * np.uint64(last + 1) >> np.uint64(32))
        for k in range(width):
            a, b = last * width + k, other * width + k
            order[a], order[b] = order[b], order[a]


@inlined
def _lines(first: int, last: int, rows: int) -> tuple[np.uintp, np.uintp, np.uintp, np.uintp]:
    """Where four columns start, given the first's start. The `last` stands in for any beyond it."""
    return (
        np.uintp(first),
        np.uintp(min(first + rows, last)),
        np.uintp(min(first + 2 * rows, last)),
        np.uintp(min(first + 3 * rows, last)),
    )


@subroutine
def _pass_columns(
    values: Singles,
    stepped: int,
    following: int,
    last: int,
    weights: Singles | None,
    steps: Singles,
    sums: Singles,
    effects: Singles,
) -> None:
    """Use up the `steps` of the columns from `stepped`; fill `sums` for those from `following`.

    Columns are given by where their values start.
    """
    s, t, u, v = _lines(stepped, last, len(effects))
    w, x, y, z = _lines(following, last, len(effects))
    a, b, c, d = load(steps, 0), load(steps, 1), load(steps, 2), load(steps, 3)
    e = f = g = h = filled(0)
    for i in range(np.uintp(len(effects))):
        effect = load(effects, i) + filled(values[s + i]) * a + filled(values[t + i]) * b
        effect = effect + filled(values[u + i]) * c + filled(values[v + i]) * d
        store(effects, i, effect)
        if weights is not None:
            effect *= load(weights, i)
        e, f = e + filled(values[w + i]) * effect, f + filled(values[x + i]) * effect
        g, h = g + filled(values[y + i]) * effect, h + filled(values[z + i]) * effect
    for k, total in enumerate((e, f, g, h)):
        store(sums, k, total)
        store(steps, k, filled(0))


@subroutine
def _fill_overlaps(
    values: Singles, first: int, last: int, rows: int, weights: Singles | None, out: Singles
) -> None:
    """Of the four columns whose values start at `first`."""
    w, x, y, z = _lines(first, last, rows)
    xw = yw = yx = zw = zx = zy = filled(0)
    for i in range(np.uintp(rows)):
        weight = filled(1) if weights is None else load(weights, i)
        a, b, c = filled(values[w + i]), filled(values[x + i]), filled(values[y + i])
        xw += b * weight * a
        third, fourth = c * weight, filled(values[z + i]) * weight
        yw, yx = yw + third * a, yx + third * b
        zw, zx, zy = zw + fourth * a, zx + fourth * b, zy + fourth * c
    for place, total in ((3, xw), (6, yw), (7, yx), (9, zw), (10, zx), (11, zy)):
        store(out, place, total)
