"""X = N·T as a `Matrix`, where each row of N draws on a few cells of some look-up tables.

T says how each column of X fills those cells. A product then costs a few operations for each table,
however many columns it has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from riata.design.dense.kernels import empty_lanes
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES, add_multiple, load_lanes, store_lanes
from riata.support.threads import checkpoint

# Columns that are multiplied together: enough for BLAS, and few enough to skip most zeros.
_BAND = 64
# Gram matrices in lanes are for this many cells at most (128 MB), and this many updates of each
# entry at least. A pass takes this many of each row's cells, whose lines then stay in the cache.
_MOST_IN_LANES, _UPDATES_PER_ENTRY, _STRIP = 1448, 12, 4


class Cells(NamedTuple):
    """N. Along each row the cells ascend, and the first is cell 0, whose share is 1."""

    places: NDArray[np.uint16]
    shares: Floats

    def take(self, rows: slice | Indices) -> "Cells":
        return Cells(self.places[rows], self.shares[rows])

    def gram(self, weights: Floats, size: int, first: int = 0) -> Floats:
        """Nᵀ diag(w) N; or its columns from the `first` cell of some table on."""
        gram, skipped = np.zeros((size, size - first)), np.count_nonzero(self.places[:1] < first)
        _add_gram(*self, np.ascontiguousarray(weights), int(skipped), gram)
        return gram

    def grams(self, weights: Floats, size: int) -> Iterator[Floats]:
        """`gram` for each row of `weights`. Eight in lanes take about as long as two alone."""
        updates = self.places.size * self.places.shape[1] / 2
        worthwhile = size <= _MOST_IN_LANES and updates > _UPDATES_PER_ENTRY * size**2
        for start in range(0, len(weights), LANES):
            some = weights[start : start + LANES]
            if worthwhile and len(some) > 1:
                yield from self._grams_in_lanes(some, size)
            else:
                yield from (self.gram(own, size) for own in some)

    def _grams_in_lanes(self, weights: Floats, size: int) -> Iterator[Floats]:
        lanes, upper = empty_lanes(len(self.places), LANES), empty_lanes(size * size, LANES)
        lanes[:, : len(weights)], lanes[:, len(weights) :], upper[:] = weights.T, 0, 0
        for first in range(0, self.places.shape[1], _STRIP):
            checkpoint()
            _add_grams(*self, lanes, first, size, upper)
        for own in upper.T[: len(weights)]:
            half = np.array(own).reshape(size, size)
            half.flat[:: size + 1] /= 2
            yield half + half.T

    def times(self, values: Floats) -> Floats:
        """Nv for each row v of `values`."""
        result = np.empty((len(values), len(self.places)))
        _times(*self, np.ascontiguousarray(values), result)
        return result

    def correlate(self, vectors: Floats, size: int) -> Floats:
        """Nᵀr for each row r of `vectors`."""
        result = np.zeros((len(vectors), size))
        _correlate(*self, np.ascontiguousarray(vectors), result)
        return result


@dataclass(frozen=True)
class TabledMatrix:
    """`columns` is Tᵀ: a row of cell values for each column of X."""

    cells: Cells
    columns: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells.places), len(self.columns)

    @property
    def stored(self) -> int:
        # Never the whole of X, which would have it copied out as a dense array.
        return min(self.cells.places.size, self.shape[0] * self.shape[1] // 5)

    @property
    def product_cost(self) -> float:
        return float(self.cells.places.size + self.columns.size / 4)

    def dense_rows(self, rows: slice) -> NDArray[Any]:
        return self.cells.take(rows).times(self.columns).T

    def take_rows(self, rows: slice | Indices) -> Self:
        return replace(self, cells=self.cells.take(rows))

    def take_columns(self, columns: Indices) -> Self:
        return replace(self, columns=self.columns[columns])

    def shifted(self, shift: Floats) -> Self:
        columns = self.columns.copy()
        columns[:, 0] -= shift
        return replace(self, columns=columns)

    def power_sums(self, weights: Floats) -> Floats:
        gram = self.cells.gram(weights, self.columns.shape[1])
        squares = np.vecdot(_banded_product(self.columns, gram), self.columns)
        return np.array([self.columns @ gram[0], squares])

    def times(
        self, coefs: Floats, base: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        values = coefs @ self.columns
        if base is not None:
            values[:, 0] += base
        product = self.cells.times(values)
        return product if weights is None else product * weights

    def correlate(self, vectors: Floats) -> Floats:
        return self.cells.correlate(vectors, self.columns.shape[1]) @ self.columns.T

    def normal_operator(self, mean: Floats, inverse: Floats, weights: Floats) -> None:
        return None

    def cross(self, other: Self, weights: Floats) -> Floats:
        return self._between(other, self.cells.gram(weights, self.columns.shape[1]))

    def own_crosses(self, weights: Floats) -> Iterator[Floats]:
        """`cross` with itself, for each row of `weights`."""
        grams = self.cells.grams(weights, self.columns.shape[1])
        return (self._between(self, gram) for gram in grams)

    def _between(self, other: Self, gram: Floats) -> Floats:
        return _banded_product(self.columns, _banded_product(other.columns, gram).T)

    def row_gram(self, weights: Floats) -> Floats:
        X = self.dense_rows(slice(None))
        return np.asarray(X * weights @ X.T)

    def find_not_finite(self) -> None:
        return None


def _banded_product(columns: Floats, right: Floats) -> Floats:
    """columns · right. Neighbouring columns fill cell 0 and a few neighbouring tables, no more."""
    product = np.outer(columns[:, 0], right[0])
    for start in range(0, len(columns), _BAND):
        band = columns[start : start + _BAND]
        if len(used := 1 + np.flatnonzero(band[:, 1:].any(axis=0))):
            cells = slice(used[0], used[-1] + 1)
            product[start : start + _BAND] += band[:, cells] @ right[cells]
    return product


# These kernels are handed their results, since one that allocates takes twice as long to compile.
@kernel
def _add_gram(
    places: NDArray[np.uint16], shares: Floats, weights: Floats, skipped: int, gram: Floats
) -> None:
    size, width = gram.shape[1], np.uintp(places.shape[1])
    first, least = np.uintp(len(gram) - size), np.uintp(skipped)
    for i in range(len(weights)):
        for a in range(width):
            cell, scaled = places[i, a], weights[i] * shares[i, a]
            for b in range(a if a > least else least, width):
                gram[cell, places[i, b] - first] += scaled * shares[i, b]
    top = len(gram) - size
    for start in range(0, size, 8):  # Mirrored in strips, which read whole cache lines.
        stop = start + 8 if start + 8 < size else size
        for column in range(stop):
            for row in range(start if start > column else column + 1, stop):
                gram[top + row, column] = gram[top + column, row]


@kernel
def _add_grams(
    places: NDArray[np.uint16],
    shares: Floats,
    weights: Floats,
    first: int,
    size: int,
    upper: Floats,
) -> None:
    """Add the upper triangle's lines for a strip of each row's cells. Each entry is in lanes."""
    width, zero = np.uintp(places.shape[1]), load_lanes(np.zeros(LANES), 0)
    for i in range(len(places)):
        for a in range(np.uintp(first), min(np.uintp(first + _STRIP), width)):
            line = np.intp(places[i, a]) * size
            scaled = add_multiple(zero, shares[i, a], load_lanes(weights, i * LANES))
            for b in range(a, width):
                at = (line + places[i, b]) * LANES
                store_lanes(upper, at, add_multiple(load_lanes(upper, at), shares[i, b], scaled))


@kernel
def _times(places: NDArray[np.uint16], shares: Floats, values: Floats, result: Floats) -> None:
    for k in range(len(values)):
        for i in range(len(places)):
            total = 0.0
            for a in range(places.shape[1]):
                total += shares[i, a] * values[k, places[i, a]]
            result[k, i] = total


@kernel
def _correlate(places: NDArray[np.uint16], shares: Floats, vectors: Floats, result: Floats) -> None:
    for k in range(len(vectors)):
        for i in range(len(places)):
            for a in range(places.shape[1]):
                result[k, places[i, a]] += shares[i, a] * vectors[k, i]
