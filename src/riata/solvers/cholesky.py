"""A Cholesky factor UᵀU of the active columns' Gram matrix, kept up as columns come and go.

U is the top left `count` × `count` corner of a square array. `members` lists its columns.
"""

import numpy as np

from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine
from riata.support.native import LOWER, PLAIN, TRANSPOSED, dpotrf, dtrsv

# A dependent column's pivot is raised to this share of its diagonal: about the rounding error that
# it has anyway. The next Newton step then runs along the null direction until some coefficient
# reaches zero, which swaps the column in with no special case.
PIVOT_FLOOR = 1e-14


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
    for i in range(count):
        column[i] = row[members[i]]
    solve_forward(factor, count, column)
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
def factorize(
    factor: Floats, members: Indices, count: int, gram: Floats, diagonal: Floats, column: Floats
) -> None:
    """Build U afresh, for G with its diagonal replaced."""
    for i in range(count):
        row = gram[members[i]]
        for j in range(i + 1, count):
            factor[i, j] = row[members[j]]
        factor[i, i] = diagonal[members[i]]
    failed = np.zeros(1, dtype=np.int32)
    dpotrf((LOWER, count, factor, len(factor), failed))
    sound = 0
    while failed[0] == 0 and sound < count:
        if factor[sound, sound] ** 2 < PIVOT_FLOOR * diagonal[members[sound]]:
            break
        sound += 1
    for i in range(sound, count):
        length = project(factor, members, i, gram[members[i]], column)
        append(factor, i, column, length, diagonal[members[i]])
