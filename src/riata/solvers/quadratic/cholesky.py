"""A Cholesky factor UᵀU of the active columns' Gram matrix, kept up as columns come and go.

U is the top left `count` × `count` corner of a square array. `members` lists its columns.
"""

import numpy as np

from riata.design.dense.kernels import add_multiples
from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine
from riata.support.native import LOWER, PLAIN, TRANSPOSED, dpotrf, dtrsv

# A dependent column's pivot is raised to this share of its diagonal: about the rounding error that
# it has anyway. The next Newton step then runs along the null direction until some coefficient
# reaches zero, which swaps the column in with no special case.
PIVOT_FLOOR = 1e-14
# Rows of U solved among themselves before the rest is updated in one product.
_PANEL = 16


@subroutine
def solve_forward(factor: Floats, count: int, vector: Floats) -> None:
    """vector ← U⁻ᵀ vector."""
    if count:
        dtrsv((LOWER, PLAIN, PLAIN, count, factor, len(factor), vector, 1))


@subroutine
def solve_backward(factor: Floats, count: int, vector: Floats) -> None:
    """vector ← U⁻¹ vector."""
    if count:
        dtrsv((LOWER, TRANSPOSED, PLAIN, count, factor, len(factor), vector, 1))


@subroutine
def project(factor: Floats, members: Indices, count: int, row: Floats, column: Floats) -> float:
    """Fill `column` with U's next column for the given row of G; return its squared length."""
    return finish_projection(factor, members, 0, count, row, column)


@subroutine
def begin_projections(
    factor: Floats, members: Indices, count: int, gram: Floats, rows: Indices, columns: Floats
) -> None:
    """`project` for up to eight rows of G, in little more time than U takes to read once."""
    for k in range(8):
        row = gram[rows[min(k, len(rows) - 1)]]
        for i in range(count):
            columns[k, i] = row[members[i]]
    solved = np.empty((8, _PANEL))
    for top in range(0, count, _PANEL):
        bottom = min(top + _PANEL, count)
        for i in range(top, bottom):
            inverse = 1 / factor[i, i]
            for k in range(8):
                columns[k, i] *= inverse
                solved[k, i - top] = -columns[k, i]
            for j in range(i + 1, bottom):
                for k in range(8):
                    columns[k, j] += solved[k, i - top] * factor[i, j]
        add_multiples(solved, 0, factor[top:bottom, bottom:count], columns, bottom)


@subroutine
def finish_projection(
    factor: Floats, members: Indices, known: int, count: int, row: Floats, column: Floats
) -> float:
    """`project`, given the first `known` entries of `column`."""
    for j in range(known, count):
        value = row[members[j]]
        for i in range(known):
            value -= column[i] * factor[i, j]
        column[j] = value
    if known < count:
        corner, rest = factor[known, known:], column[known:]
        dtrsv((LOWER, PLAIN, PLAIN, count - known, corner, len(factor), rest, 1))
    length = 0.0
    for i in range(count):
        length += column[i] * column[i]
    return length


@subroutine
def append(factor: Floats, count: int, column: Floats, length: float, diagonal: float) -> None:
    """Extend U by a column from `project`."""
    for i in range(count):
        factor[i, count] = column[i]
    factor[count, count] = np.sqrt(max(diagonal - length, PIVOT_FLOOR * diagonal))


@subroutine
def remove(factor: Floats, members: Indices, count: int, place: int, carried: Floats) -> None:
    """Take out one column by Givens rotations, which also keep `carried` = U⁻ᵀr up to date."""
    last = count - 1
    for i in range(place, last):
        members[i] = members[i + 1]
    for i in range(count):
        line = factor[i, max(place, i - 1) : count]
        for j in range(len(line) - 1):
            line[j] = line[j + 1]
    for i in range(place, last):
        top, bottom = factor[i, i:last], factor[i + 1, i:last]
        length = np.sqrt(top[0] * top[0] + bottom[0] * bottom[0])
        cos, sin = top[0] / length, bottom[0] / length
        for j in range(len(top)):
            top[j], bottom[j] = cos * top[j] + sin * bottom[j], cos * bottom[j] - sin * top[j]
        upper, lower = carried[i], carried[i + 1]
        carried[i], carried[i + 1] = cos * upper + sin * lower, cos * lower - sin * upper


@subroutine
def factorize(factor: Floats, members: Indices, count: int, gram: Floats, diagonal: Floats) -> None:
    """Build U afresh, for G with its diagonal replaced.

    Among dependent members the whole diagonal is raised instead, until the factor exists: floors
    on many pivots in turn would compound their rounding errors.
    """
    failed, lift = np.ones(1, dtype=np.int32), 0.0
    while failed[0] and lift < 1:
        for i in range(count):
            row = gram[members[i]]
            for j in range(i + 1, count):
                factor[i, j] = row[members[j]]
            factor[i, i] = diagonal[members[i]] * (1 + lift)
        dpotrf((LOWER, count, factor, len(factor), failed))
        for i in range(count):
            failed[0] |= factor[i, i] * factor[i, i] < PIVOT_FLOOR * diagonal[members[i]]
        lift = 30 * max(lift, PIVOT_FLOOR)
