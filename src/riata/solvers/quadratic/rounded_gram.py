"""The Gram matrix of a path's working sets in single precision, which is all that sweeps need.

New columns are appended, so each product of two columns is found once and never moved.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.gram import ImplicitGram
from riata.solvers.quadratic.packs import PACK, Singles
from riata.solvers.quadratic.sweeps import Sweeps
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Room is made for this many times the columns wanted. Those out of use stay until it is full.
_ROOM = 1.5
# A copy of a part takes about three sweeps, and shortens dozens if the part is below this share.
_WORTH_COPYING = 0.88
# Columns that are multiplied at once: enough for BLAS, while few products are found twice.
_PANEL = 192


class RoundedGram:
    def __init__(self, gram: ImplicitGram) -> None:
        self._design, self._roots = gram.design, np.sqrt(gram.weights)
        self._columns = np.empty(0, dtype=np.intp)  # in the order of their arrival
        self._values = np.empty((0, len(self._roots)), np.float32)  # √W Z, a row for each column
        self._matrix = np.empty((0, 0), np.float32)

    def sweeps(self, wanted: Indices) -> tuple[Indices, Sweeps]:
        """On these ascending columns, or on all that are held if those are hardly more."""
        self._include(wanted)
        columns, matrix = self._columns, self._matrix
        if len(wanted) < _WORTH_COPYING * len(columns):
            kept = np.flatnonzero(np.isin(columns, wanted))
            columns, matrix = columns[kept], self._part(kept, len(kept))
        order = np.argsort(columns)
        return columns[order], Sweeps.on_matrix(matrix, np.argsort(order))

    def _include(self, wanted: Indices) -> None:
        new = np.setdiff1d(wanted, self._columns, assume_unique=True)
        if len(self._columns) + len(new) > len(self._matrix):
            self._make_room(wanted)
        first, self._columns = len(self._columns), np.append(self._columns, new)
        if len(new):
            work = len(new) * len(self._columns) * len(self._roots)
            threads = thread_count(work)
            count = threads * -(-len(new) // (threads * _PANEL))
            panels = [slice(first + p.start, first + p.stop) for p in split_evenly(len(new), count)]
            parallel_map(self._read, panels, work)
            parallel_map(self._multiply, panels[::-1], work)

    def _make_room(self, wanted: Indices) -> None:
        kept = np.flatnonzero(np.isin(self._columns, wanted))
        room = min(int(_ROOM * len(wanted)), len(self._design.mean))
        values = np.empty((room, len(self._roots)), np.float32)
        self._values.take(kept, axis=0, out=values[: len(kept)], mode="clip")
        self._values, self._columns = values, self._columns[kept]
        self._matrix = self._part(kept, room)

    def _part(self, kept: Indices, room: int) -> Singles:
        _copy_part(self._matrix, kept, part := np.empty((room, room), np.float32))
        return part

    def _read(self, panel: slice) -> None:
        part = self._design.take_columns(self._columns[panel])
        values = part.matrix.dense_rows(slice(None))
        _turn(values, part.mean, part.inverse, self._roots, self._values[panel])

    def _multiply(self, panel: slice) -> None:
        checkpoint()
        rows = self._matrix[panel, : panel.stop]
        np.matmul(self._values[panel], self._values[: panel.stop].T, out=rows)
        self._matrix[: panel.start, panel] = rows[:, : panel.start].T


@kernel
def _turn(values: NDArray[Any], mean: Floats, inverse: Floats, roots: Floats, out: Singles) -> None:
    """out = (√W Z)ᵀ, in strips of rows that fill a cache line of it."""
    for top in range(0, len(values), PACK):
        for j in range(len(out)):
            for i in range(np.uintp(top), np.uintp(min(top + PACK, len(values)))):
                out[j, i] = (values[i, j] - mean[j]) * inverse[j] * roots[i]


@kernel
def _copy_part(matrix: Singles, kept: Indices, out: Singles) -> None:
    for i in range(len(kept)):
        source, line = matrix[kept[i]], out[i]
        for j in range(len(kept)):
            line[j] = source[np.uintp(kept[j])]
