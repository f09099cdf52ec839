"""The Gram matrix of a path's working set in single precision, which is all that sweeps need.

Each set takes the last one's place in memory, and keeps the products of the columns that stay.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.dense.matrix import add_squares
from riata.design.gram import ImplicitGram
from riata.solvers.quadratic.sweeps.packs import Singles
from riata.solvers.quadratic.sweeps.runs import Sweeps
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.threads import parallel_map, split_evenly, thread_count

# Growing holds two matrices at once, while pages that are never written cost nothing. So room is
# reserved for this many columns for each row, which a lasso's working set hardly ever exceeds.
_ROOM = 2
# Rows of X that are gathered at once, and stay in the cache until they are rounded.
_STRIP = 32
# Gathering and rounding a value takes as long as this many operations.
_GATHER_WORK = 50


class RoundedGram:
    def __init__(self, most: int) -> None:
        """For working sets of up to so many columns."""
        self._most = most
        self._columns = np.empty(0, dtype=np.intp)  # in the order of the matrix's rows
        self._values = np.empty(0, np.float32)

    def sweeps(self, wanted: Indices, gram: ImplicitGram) -> Sweeps:
        """On these ascending columns, whose Gram matrix is `gram`. Earlier sweeps are spoilt."""
        size, old, values = len(wanted), len(self._columns), self._values
        kept = np.flatnonzero(np.isin(self._columns, wanted))
        new = np.setdiff1d(wanted, self._columns, assume_unique=True)
        self._columns = np.append(self._columns[kept], new)
        if len(values) < size**2:
            room = min(_ROOM * max(len(gram.weights), old), self._most)
            self._values = np.empty(max(room, size) ** 2, np.float32)
        _rearrange(values, old, kept, self._values, size)
        del values
        matrix = self._values[: size**2].reshape(size, size)
        order = np.searchsorted(wanted, self._columns)
        if len(new):
            matrix[len(kept) :] = 0
            add_squares(partial(_panel, gram, order), len(gram.weights), matrix, len(kept))
        return Sweeps.on_matrix(matrix, order)


def _panel(gram: ImplicitGram, order: Indices, rows: slice) -> Singles:
    """(√W Z)ᵀ for the columns in that order, on those of the rows that have weight."""
    design, roots = gram.design.take_rows(rows), np.sqrt(gram.weights[rows])
    panel = np.empty((np.count_nonzero(roots), len(order)), np.float32)
    mean, inverse = design.mean[order], design.inverse[order]

    def fill(part: slice) -> None:
        for top in range(part.start, part.stop, _STRIP):
            strip = slice(top, min(top + _STRIP, part.stop))
            out = panel[np.count_nonzero(roots[:top]) :]
            _round(design.matrix.dense_rows(strip), order, mean, inverse, roots[strip], out)

    parallel_map(fill, split_evenly(len(roots), thread_count(_GATHER_WORK * panel.size)))
    return panel.T


@kernel
def _round(
    values: NDArray[Any], order: Indices, mean: Floats, inverse: Floats, roots: Floats, out: Singles
) -> None:
    done = 0
    for i in range(len(values)):
        if roots[i] > 0:
            line, root = out[done], roots[i]
            for j in range(len(order)):
                line[j] = (values[i, np.uintp(order[j])] - mean[j]) * inverse[j] * root
            done += 1


@kernel
def _rearrange(source: Singles, old: int, kept: Indices, target: Singles, size: int) -> None:
    """The kept rows and columns of an old × old matrix become the corner of one of another size.

    The two may be the same memory, so rows that move back go first, and the rest in reverse.
    """
    count, line = len(kept), np.empty(len(kept), np.float32)
    for backward in (True, False):
        for turn in range(count):
            i = turn if backward else count - 1 - turn
            if (i * size <= kept[i] * old) == backward:
                before, after = source[kept[i] * old :], target[i * size :]
                for j in range(count):
                    line[j] = before[np.uintp(kept[j])]
                for j in range(count):
                    after[j] = line[j]
