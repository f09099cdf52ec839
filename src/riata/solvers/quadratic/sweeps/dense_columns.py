"""Dense columns in a sweep, four to each pass down the rows.

A pass adds the last four columns' steps to the effects, and takes the next four's products with
them. What those four then do to each other follows from their overlaps, Σᵢ wᵢvᵢⱼvᵢₖ.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import Singles, filled, load, store
from riata.support.arrays import Floats, Indices
from riata.support.compiled import inlined, kernel, subroutine

# Their steps and sums then fill sixteen registers of half a pack. One at a time takes four times as
# long, for reading and writing the effects.
ABREAST = 4
# Packs for each column: its overlaps with those before it among its four.
OVERLAP_PACKS = ABREAST - 1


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
def pass_columns(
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
def fill_overlaps(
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
