"""A NumPy array as a `Matrix`: any order and dtype, read in tiles and never copied whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.dense.kernels import add_dots, add_multiples, add_power_sums
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import line_of, prefetch
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Values in a tile: converted to float64, it stays in the second-level cache.
_TILE = 2**16
# A tile's extent along the axis that is contiguous in memory: long enough for prefetching.
_RUN = 2**11
# Values in a piece that is read in place: a few milliseconds' worth, so that Ctrl-C is prompt.
_SWEEP = 2**24
# Multiply-adds in one call of BLAS, for the same reason.
_BLAS_CALL = 2**28
# BLAS multiplies without packing for one vector, or up to this many operations. It also wins with
# more vectors, or shorter lines, than these.
_SMALL_PRODUCT, _MOST_SKINNY, _SHORTEST_LINE = 10**6, 32, 48
# A Gram matrix is summed over panels at least this deep, so that adding them up costs little.
_PANEL_DEPTH = 512
# Rows of a large Gram matrix that one thread fills at a time.
_BAND = 256
# A selection or shift is copied out if it has fewer values than this (32 MB)...
_COPY_LIMIT = 2**22
# ...or takes under this share of the array's bytes. Otherwise it is applied tile by tile.
_COPY_SHARE = 1 / 8
# Nanoseconds for each value and vector, when eight vectors share a product.
PRODUCT_COST = 0.03
# Gathering a column takes this many times longer than reading it in place among the others.
_GATHER_COST = 8
# Fewer values are gathered in the time of the calls that would spare them. More than these (4 MB)
# have left the cache, and their copy is better freed before the next is made.
_FEWEST_SPLICED, _MOST_SPLICED = 2**15, 2**19

_ALL = slice(None)


@dataclass(slots=True)
class DenseMatrix:
    """`array[:, columns]` less each of `shifts` in turn, since their sum would be rounded."""

    array: NDArray[Any]
    columns: Indices | None = None
    shifts: tuple[Floats, ...] = ()
    readiness: float = 1.0  # to copy, as a share of the usual limits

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
        return PRODUCT_COST * self.array.size

    def dense_rows(self, rows: slice) -> NDArray[Any]:
        return self.array[rows] if self._is_whole() else self._tile(rows, _ALL)

    def take_rows(self, rows: slice | Indices) -> "DenseMatrix":
        return DenseMatrix(self.array[rows], self.columns, self.shifts, self.readiness)

    def take_columns(self, columns: Indices) -> "DenseMatrix":
        return DenseMatrix(
            self.array,
            columns if self.columns is None else self.columns[columns],
            tuple(shift[columns] for shift in self.shifts),
            self.readiness,
        )._copied_if_small()

    def spliced(self, sources: Indices, fresh: "DenseMatrix") -> "DenseMatrix":
        """Column sources[j] of this array or, if that is negative, the next one of `fresh`."""
        copy, new = np.empty((len(self.array), len(sources))), np.flatnonzero(sources < 0)
        _splice(self.array, np.maximum(sources, 0), fresh.array, new, copy)
        return DenseMatrix(copy)

    def repays_splicing(self) -> bool:
        """Whether columns are quicker to take from this copy than from the rows that it is of."""
        plain = self._is_whole() and self.array.flags.c_contiguous
        return plain and _FEWEST_SPLICED < self.stored <= _MOST_SPLICED

    def shifted(self, shift: Floats) -> "DenseMatrix":
        shifts = *self.shifts, shift
        return DenseMatrix(self.array, self.columns, shifts, self.readiness)._copied_if_small()

    def power_sums(self, weights: Floats) -> Floats:
        return self.sums_with(np.ascontiguousarray(weights[None]))[:2]

    def sums_with(self, weights: Floats) -> Floats:
        """`power_sums` under the first row of `weights`, above X's product with the last."""
        sums = np.zeros((3, self.shape[1]))
        if self._is_whole() and self.array.size <= _TILE and self.array.flags.c_contiguous:
            by_row = self.array.shape[1] > 1
            add_power_sums(weights, 0, self.array if by_row else self.array.T, sums, 0, by_row)
            return sums

        def add(part: slice) -> None:
            for top, left, lines, by_row in self._lines(_ALL, part):
                add_power_sums(weights, top, lines, sums, left, by_row)

        self._share(add, self.shape[1], vectors=1)
        return sums

    def times(
        self, coefs: Floats, base: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        result = self._product(coefs, along_rows=True)
        if base is not None:
            result += base[:, None]
        if weights is not None:
            result *= weights
        return result

    def correlate(self, vectors: Floats) -> Floats:
        return self._product(vectors, along_rows=False)

    def normal_operator(self, mean: Floats, inverse: Floats, weights: Floats) -> None:
        return None

    def cross(self, other: "DenseMatrix", weights: Floats) -> Floats:
        if other is self:
            return sum_squares(
                lambda rows: (self._tile(rows, _ALL) * np.sqrt(weights[rows, None])).T,
                *self.shape,
            )

        def product(rows: slice) -> Floats:
            panel = self._tile(rows, _ALL) * weights[rows, None]
            return np.asarray(panel.T @ other._tile(rows, _ALL))

        return _sum_panels(product, self.shape[0], self.shape[1], other.shape[1])

    def row_gram(self, weights: Floats) -> Floats:
        return sum_squares(
            lambda columns: self._tile(_ALL, columns) * np.sqrt(weights[columns]), *self.shape[::-1]
        )

    def find_not_finite(self) -> tuple[int, int, float] | None:
        found = [
            (top + int(i), left + int(j), float(tile[i, j]))
            for top, left, tile in self._tiles(_ALL, _ALL, _TILE)
            for i, j in np.argwhere(~np.isfinite(tile))[:1]
        ]
        return min(found, default=None)

    def _product(self, vectors: Floats, along_rows: bool) -> Floats:
        """Each vector's dot product with every row, or else with every column."""
        if (
            self.columns is not None
            and _GATHER_COST * len(self.columns) > self.array.shape[1]
            and not self.shifts
        ):
            whole = DenseMatrix(self.array)
            if not along_rows:
                return whole.correlate(vectors).take(self.columns, axis=1)
            spread = np.zeros((len(vectors), whole.shape[1]))
            spread[:, self.columns] = vectors
            return whole.times(spread)
        count, length = len(vectors), self.shape[0 if along_rows else 1]
        native = self._is_whole() and self.array.dtype == np.float64
        if native and self.array.size * count <= _SMALL_PRODUCT and self.array.flags.forc:
            # Unlike `@`, `dot` releases the GIL even if the result is small.
            return np.asarray(np.dot(vectors, self.array.T if along_rows else self.array))
        line = self.shape[1 if self._is_by_row() else 0]
        unpacked = count == 1 and native and self._is_in_place() and self.array.flags.aligned
        by_blas = count > _MOST_SKINNY or line < _SHORTEST_LINE or unpacked
        dots = along_rows == self._is_by_row()
        vectors = vectors if by_blas else np.ascontiguousarray(vectors)
        result = np.zeros((len(vectors), length))

        def add(part: slice) -> None:
            region = (part, _ALL) if along_rows else (_ALL, part)
            if by_blas:
                for top, left, tile in self._tiles(
                    *region, _BLAS_CALL // count if native else _TILE
                ):
                    start, first, tile = (left, top, tile.T) if along_rows else (top, left, tile)
                    own = vectors[:, start : start + len(tile)]
                    if start == 0:
                        np.matmul(own, tile, out=result[:, first : first + tile.shape[1]])
                    else:
                        result[:, first : first + tile.shape[1]] += own @ tile
                return
            for top, left, lines, _ in self._lines(*region):
                start, first = (left, top) if along_rows else (top, left)
                if dots:
                    add_dots(vectors, start, lines, result, first, False)
                else:
                    add_multiples(vectors, start, lines, result, first)

        self._share(add, length, count)
        return result

    def _is_whole(self) -> bool:
        return self.columns is None and not self.shifts

    def _is_in_place(self) -> bool:
        """Whether its lines can be read where they are."""
        return self._is_whole() and self.array.strides[self._is_by_row()] == self.array.itemsize

    def _is_by_row(self) -> bool:
        rows, columns = self.array.shape
        return columns > 1 and (
            rows == 1 or abs(self.array.strides[1]) < abs(self.array.strides[0])
        )

    def _copied_if_small(self) -> "DenseMatrix":
        if self.stored > self.readiness * max(_COPY_LIMIT, _COPY_SHARE * self.array.nbytes / 8):
            return self
        copy = np.empty(self.shape, order="C" if self._is_by_row() else "F")
        self._share(lambda rows: self._fill(rows, _ALL, copy[rows]), len(copy), vectors=8)
        return DenseMatrix(copy)

    def _tile(self, rows: slice, columns: slice) -> NDArray[Any]:
        """A view if possible, in the array's dtype; otherwise a small copy."""
        if self.columns is None and not any(shift[columns].any() for shift in self.shifts):
            return self.array[rows, columns]
        shape = [
            len(range(length)[part])
            for length, part in zip(self.shape, (rows, columns), strict=True)
        ]
        tile = np.empty(shape, order="C" if self._is_by_row() else "F")
        self._fill(rows, columns, tile)
        return tile

    def _fill(self, rows: slice, columns: slice, out: Floats) -> None:
        if self.columns is None:
            out[:] = self.array[rows, columns]
        elif self._is_by_row() and out.size > _TILE // 16:
            # NumPy would gather these columns one at a time, across the grain of the array.
            _take(self.array[rows], self.columns[columns], out)
        else:
            out[:] = self.array[rows, self.columns[columns]]
        for shift in self.shifts:
            out -= shift[columns]

    def _tiles(
        self, rows: slice, columns: slice, size: int
    ) -> Iterator[tuple[int, int, NDArray[Any]]]:
        """A region in pieces of about `size` values, each with its first row and column."""
        top, bottom, _ = rows.indices(self.shape[0])
        left, right, _ = columns.indices(self.shape[1])
        height, width = max(bottom - top, 1), max(right - left, 1)
        if self._is_by_row():
            width = min(width, max(_RUN, size // height))
            height = max(size // width, 1)
        else:
            height = min(height, max(_RUN, size // width))
            width = max(size // height, 1)
        for j in range(left, right, width):
            for i in range(top, bottom, height):
                checkpoint()
                yield (
                    i,
                    j,
                    self._tile(slice(i, min(i + height, bottom)), slice(j, min(j + width, right))),
                )

    def _lines(self, rows: slice, columns: slice) -> Iterator[tuple[int, int, NDArray[Any], bool]]:
        """Tiles as contiguous lines, and whether those are rows."""
        by_row = self._is_by_row()
        for top, left, tile in self._tiles(rows, columns, _SWEEP if self._is_in_place() else _TILE):
            lines = tile if by_row else tile.T
            contiguous = lines.strides[1] == lines.itemsize and lines.flags.aligned
            yield top, left, lines if contiguous else lines.copy(), by_row

    def _share(self, task: Callable[[slice], None], length: int, vectors: int) -> None:
        # Reading a value from memory takes about as long as sixteen operations on it.
        threads = thread_count(self.stored * (16 + 2 * vectors))
        parallel_map(task, split_evenly(length, threads))


def sum_squares(panel: Callable[[slice], Floats], depth: int, size: int) -> Floats:
    """Σ PPᵀ over the panels P. Threads share a large result in bands, rather than each fill one."""
    if size < 4 * _BAND:
        return _sum_panels(lambda part: _own_products(panel(part)), depth, size, size)
    add_squares(panel, depth, total := np.zeros((size, size)))
    return total


def add_squares(
    panel: Callable[[slice], NDArray[Any]], depth: int, total: NDArray[Any], first: int = 0
) -> None:
    """Add Σ PPᵀ to the rows of `total` from `first` on, and make their columns the same."""
    count = len(total) - first
    parts = split_evenly(count, max(count // _BAND, thread_count(count * len(total) * depth)))
    bands = [slice(first + part.start, first + part.stop) for part in parts[::-1]]

    def add(lines: NDArray[Any], band: slice) -> None:
        total[band, : band.start] += lines[band] @ lines[: band.start].T
        total[band, band] += lines[band] @ lines[band].T  # `dot` would copy a strided band.

    for start in range(0, depth, _PANEL_DEPTH):
        checkpoint()
        parallel_map(partial(add, panel(slice(start, start + _PANEL_DEPTH))), bands)
    for band in bands:
        total[: band.start, band] = total[band, : band.start].T


def _own_products(lines: Floats) -> Floats:
    return np.asarray(np.dot(lines, lines.T))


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
def _take(rows: NDArray[Any], columns: Indices, out: Floats) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            prefetch(line_of(rows, i + 1, columns[j]), 0)
            out[i, j] = rows[i, np.uintp(columns[j])]


@kernel
def _splice(old: Floats, sources: Indices, fresh: Floats, new: Indices, out: Floats) -> None:
    for i in range(len(out)):
        line, source = line_of(out, i, 0), line_of(old, i, 0)
        for j in range(len(sources)):
            line[j] = source[np.uintp(sources[j])]
        for k in range(len(new)):
            line[np.uintp(new[k])] = fresh[i, k]
