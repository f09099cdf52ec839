"""Symmetric matrices by their lower triangles, which take half the memory.

An array may have further rows below its square, and those are kept whole.
"""

import numpy as np

from riata.support.arrays import Floats
from riata.support.compiled import kernel
from riata.support.native import LANES


class Triangle:
    """A copy of the values on and below the diagonal, row after row."""

    def __init__(self, matrix: Floats) -> None:
        self.shape = rows, columns = matrix.shape
        self.values = np.empty(rows * columns - columns * (columns - 1) // 2)
        _copy(matrix, self.values, True)

    def lower(self) -> Floats:
        """A new array, with zeros above the diagonal."""
        _copy(matrix := np.zeros(self.shape), self.values, False)
        return matrix

    def symmetric(self) -> Floats:
        """A new array."""
        _copy(matrix := np.empty(self.shape), self.values, False)
        mirror(matrix)
        return matrix


@kernel
def mirror(matrix: Floats) -> None:
    """Copy the lower triangle to the upper, in strips that read whole cache lines."""
    size = matrix.shape[1]
    for start in range(0, size, LANES):
        for j in range(start + 1, size):
            for i in range(start, min(start + LANES, j)):
                matrix[i, j] = matrix[j, i]


@kernel
def _copy(matrix: Floats, values: Floats, packing: bool) -> None:
    start = 0
    for i in range(len(matrix)):
        line = matrix[i, : i + 1]
        packed = values[start : start + len(line)]
        source, target = (line, packed) if packing else (packed, line)
        for j in range(len(line)):
            target[j] = source[j]
        start += len(line)
