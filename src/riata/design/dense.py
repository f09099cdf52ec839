"""A NumPy array as a `Matrix`: any order and dtype, read in tiles and never copied whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Values in a tile: converted to float64, it stays in the second-level cache.
_TILE = 2**16
# A tile's extent along the axis that is contiguous in memory: long enough for prefetching.
_RUN = 2**10
# A Gram matrix is summed over panels at least this deep, so that adding them up costs little.
_PANEL_DEPTH = 512
# A selection or shift is copied out if it has fewer values than this (16 MB)...
_COPY_LIMIT = 2**21
# ...or takes under this share of the array's bytes. Otherwise it is applied tile by tile.
_COPY_SHARE = 1 / 16

_ALL = slice(None)


@dataclass(slots=True)
class DenseMatrix:
    """`array[:, columns]` less each of `shifts` in turn, since their sum would be rounded."""

    array: NDArray[Any]
    columns: Indices | None = None
    shifts: tuple[Floats, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.array.shape
        return rows, columns if self.columns is None else len(self.columns)

    @property
    def stored(self) -> int:
        rows, columns = self.shape
        return rows * columns

    @property
    def product_cost(self) -> float:
        return 0.05 * self.stored

    def dense_rows(self, rows: slice) -> NDArray[Any]:
        if self.columns is None and not self.shifts:
            return self.array[rows]
        return self._tile(rows, _ALL)

    def take_rows(self, rows: slice | Indices) -> "DenseMatrix":
        return DenseMatrix(self.array[rows], self.columns, self.shifts)

    def take_columns(self, columns: Indices) -> "DenseMatrix":
        return DenseMatrix(
            self.array,
            columns if self.columns is None else self.columns[columns],
            tuple(shift[columns] for shift in self.shifts),
        )._copied_if_small()

    def shifted(self, shift: Floats) -> "DenseMatrix":
        return DenseMatrix(self.array, self.columns, (*self.shifts, shift))._copied_if_small()

    def power_sums(self, weights: Floats) -> Floats:
        sums = np.zeros((2, self.shape[1]))

        def add(part: slice) -> None:
            for rows, columns, tile in self._tiles(_ALL, part):
                by_row = tile.strides[1] == tile.itemsize
                _add_power_sums(
                    tile if by_row else tile.T,
                    by_row,
                    weights[rows],
                    sums[0, columns],
                    sums[1, columns],
                )

        self._share(add, self.shape[1], vectors=1)
        return sums

    def times(self, coefs: Floats) -> Floats:
        if self._is_one_tile():
            return np.asarray(coefs @ self.array.T)
        result = np.zeros((len(coefs), self.shape[0]))

        def add(part: slice) -> None:
            for rows, columns, tile in self._tiles(part, _ALL):
                result[:, rows] += coefs[:, columns] @ tile.T

        self._share(add, self.shape[0], len(coefs))
        return result

    def correlate(self, vectors: Floats) -> Floats:
        if self._is_one_tile():
            return np.asarray(vectors @ self.array)
        result = np.zeros((len(vectors), self.shape[1]))

        def add(part: slice) -> None:
            for rows, columns, tile in self._tiles(_ALL, part):
                result[:, columns] += vectors[:, rows] @ tile

        self._share(add, self.shape[1], len(vectors))
        return result

    def cross(self, other: "DenseMatrix", weights: Floats) -> Floats:
        def product(rows: slice) -> Floats:
            if other is self:
                panel = self._tile(rows, _ALL) * np.sqrt(weights[rows, None])
                return panel.T @ panel
            return (self._tile(rows, _ALL) * weights[rows, None]).T @ other._tile(rows, _ALL)

        return _sum_panels(product, self.shape[0], self.shape[1], other.shape[1])

    def row_gram(self, weights: Floats) -> Floats:
        def product(columns: slice) -> Floats:
            panel = self._tile(_ALL, columns) * np.sqrt(weights[columns])
            return panel @ panel.T

        return _sum_panels(product, self.shape[1], self.shape[0], self.shape[0])

    def find_not_finite(self) -> tuple[int, int, float] | None:
        found = [
            (rows.start + int(i), columns.start + int(j), float(tile[i, j]))
            for rows, columns, tile in self._tiles(_ALL, _ALL)
            for i, j in np.argwhere(~np.isfinite(tile))[:1]
        ]
        return min(found, default=None)

    def _is_one_tile(self) -> bool:
        plain = self.columns is None and not self.shifts and self.array.dtype == np.float64
        return plain and self.array.size <= 2 * _TILE

    def _copied_if_small(self) -> "DenseMatrix":
        if self.stored > max(_COPY_LIMIT, _COPY_SHARE * self.array.nbytes / 8):
            return self
        return DenseMatrix(self._tile(_ALL, _ALL))

    def _tile(self, rows: slice, columns: slice) -> Floats:
        tile = self.array[rows, columns if self.columns is None else self.columns[columns]]
        for shift in self.shifts:
            if shift[columns].any():
                tile = np.subtract(tile, shift[columns], dtype=np.float64)
        return tile.astype(np.float64, copy=False)

    def _tiles(self, rows: slice, columns: slice) -> Iterator[tuple[slice, slice, Floats]]:
        top, bottom, _ = rows.indices(self.shape[0])
        left, right, _ = columns.indices(self.shape[1])
        if abs(self.array.strides[1]) <= abs(self.array.strides[0]):
            width = max(1, min(right - left, max(_RUN, _TILE // (bottom - top))))
            height = _TILE // width
        else:
            height = min(bottom - top, max(_RUN, _TILE // max(1, right - left)))
            width = _TILE // height
        for j in range(left, right, width):
            for i in range(top, bottom, height):
                checkpoint()
                place = slice(i, min(i + height, bottom)), slice(j, min(j + width, right))
                yield *place, self._tile(*place)

    def _share(self, task: Callable[[slice], None], length: int, vectors: int) -> None:
        # Reading a value from memory takes about as long as sixteen operations on it.
        threads = thread_count(self.stored * (16 + 2 * vectors))
        parallel_map(task, split_evenly(length, threads))


def _sum_panels(product: Callable[[slice], Floats], depth: int, rows: int, columns: int) -> Floats:
    step = max(_PANEL_DEPTH, _TILE // max(rows, columns, 1))

    def add(part: slice) -> Floats:
        total = product(slice(part.start, min(part.start + step, part.stop)))
        for start in range(part.start + step, part.stop, step):
            checkpoint()
            total += product(slice(start, min(start + step, part.stop)))
        return total

    total, *rest = parallel_map(add, split_evenly(depth, thread_count(depth * rows * columns / 2)))
    for part in rest:
        total += part
    return total


@kernel
def _add_power_sums(
    lines: Floats, by_row: bool, weights: Floats, first: Floats, second: Floats
) -> None:
    """`lines` are the tile's rows or its columns, whichever lie contiguously."""
    for i in range(lines.shape[0]):
        line = lines[i]
        if by_row:
            weight = weights[i]
            for j in range(len(line)):
                first[j] += weight * line[j]
                second[j] += weight * line[j] * line[j]
        else:
            total = square = 0.0
            for j in range(len(line)):
                total += weights[j] * line[j]
                square += weights[j] * line[j] * line[j]
            first[i] += total
            second[i] += square
