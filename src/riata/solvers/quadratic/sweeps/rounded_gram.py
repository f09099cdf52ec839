"""The Gram matrix of a path's working sets in single precision, which is all that sweeps need.

New columns are appended, so most products of two columns are found only once.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.gram import ImplicitGram
from riata.solvers.quadratic.sweeps.packs import PACK, Singles
from riata.solvers.quadratic.sweeps.runs import Sweeps
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Room is made for this many times the columns wanted. Those out of use stay until it is full.
_ROOM = 1.3
# Columns that are multiplied at once: enough for BLAS, while few products are found twice.
_PANEL = 192


class RoundedGram:
    def __init__(self, gram: ImplicitGram) -> None:
        self._design, self._roots = gram.design, np.sqrt(gram.weights)
        self._columns = np.empty(0, dtype=np.intp)  # in the order of the rows below
        self._values = np.empty((0, len(self._roots)), np.float32)  # √W Z, a row for each column
        self._matrix = np.empty((0, 0), np.float32)

    def sweeps(self, wanted: Indices) -> Sweeps:
        """On these ascending columns, which are brought to the front. Earlier sweeps are spoilt."""
        new = np.setdiff1d(wanted, self._columns, assume_unique=True)
        if len(self._columns) + len(new) > len(self._matrix):
            self._make_room(wanted, len(new))
        first, self._columns = len(self._columns), np.append(self._columns, new)
        if len(new):
            work = len(new) * len(self._columns) * len(self._roots)
            threads = thread_count(work)
            count = threads * -(-len(new) // (threads * _PANEL))
            panels = [slice(first + p.start, first + p.stop) for p in split_evenly(len(new), count)]
            parallel_map(self._read, panels, work)
            parallel_map(self._multiply, panels[::-1], work)
        count = self._bring_forward(wanted)
        return Sweeps.on_matrix(self._matrix, np.searchsorted(wanted, self._columns[:count]))

    def _bring_forward(self, wanted: Indices) -> int:
        """Returns how many of them are held."""
        held = np.isin(self._columns, wanted)
        count = int(np.count_nonzero(held))
        places = np.flatnonzero(~held[:count]), count + np.flatnonzero(held[count:])
        _swap(self._matrix, self._values, self._columns, *places)
        return count

    def _make_room(self, wanted: Indices, new: int) -> None:
        kept = self._bring_forward(wanted)
        if len(wanted) <= len(self._matrix):
            self._columns = self._columns[: len(self._matrix) - new]
            return
        room = min(int(_ROOM * len(wanted)), len(self._design.mean))
        values, matrix, self._columns = self._values, self._matrix, self._columns[:kept]
        self._values = np.empty((room, len(self._roots)), np.float32)
        self._matrix = np.empty((room, room), np.float32)
        self._values[:kept], self._matrix[:kept, :kept] = values[:kept], matrix[:kept, :kept]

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
def _swap(
    matrix: Singles, values: Singles, columns: Indices, some: Indices, others: Indices
) -> None:
    """Column some[k] changes places with others[k]."""
    for k in range(len(some)):
        a, b = some[k], others[k]
        columns[a], columns[b] = columns[b], columns[a]
        for i in range(values.shape[1]):
            values[a, i], values[b, i] = values[b, i], values[a, i]
        for i in range(len(columns)):
            matrix[a, i], matrix[b, i] = matrix[b, i], matrix[a, i]
    for i in range(len(columns)):
        line = matrix[i]
        for k in range(len(some)):
            a, b = np.uintp(some[k]), np.uintp(others[k])
            line[a], line[b] = line[b], line[a]
