"""A SciPy sparse matrix as a `Matrix`. Products serve sixteen vectors for each stored value."""

from collections.abc import Callable
from functools import cached_property, partial, reduce
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from riata.design.dense.kernels import empty_lanes
from riata.design.sparse.kernels import (
    add_cross,
    add_power_sums,
    first_entries,
    gather,
    normal_product,
    scatter,
    turn,
)
from riata.support.arrays import Floats, Indices
from riata.support.native import LANES
from riata.support.threads import parallel_map, split_evenly, thread_count

# With fewer vectors than this, SciPy's product of one vector at a time is quicker.
_FEWEST_FOR_LANES = 2
# Storing X the other way takes as long as this many products, so it waits until they are made.
_PRODUCTS_BEFORE_TURNING, _LANE_PRODUCTS_BEFORE_TURNING = 6, 1
# Products in lanes go by row if there are this many rows for each column, and more than the lanes
# of which fit in a core's cache.
_TALL, _CACHED_ROWS = 1.5, 8192
# A scattered read of eight lanes takes as long as this many dense operations.
_OPERATIONS_PER_VALUE = 40
# Vectors in a pass, which share the cost of each column's end.
_AT_ONCE = 2 * LANES

_NOTHING = np.empty(0)


class SparseMatrix:
    """Holds float64 values, each position at most once: by row, by column, or both as needed."""

    def __init__(self, held: Any) -> None:
        self._held = held
        self.shape: tuple[int, int] = held.shape
        self.stored = len(held.data)
        self._cuts: dict[int, NDArray[Any]] = {}  # for a row, where each column reaches it
        self._single_products = self._lane_products = 0

    @classmethod
    def of(cls, matrix: Any) -> "SparseMatrix":
        """From any sparse format, which is left untouched."""
        layout = sparse.csr_array if matrix.format == "csr" else sparse.csc_array
        held = layout(matrix.astype(np.float64, copy=False))
        if not held.has_canonical_format:
            held = held.copy()
            held.sum_duplicates()
        return cls(held)

    @property
    def product_cost(self) -> float:
        return 0.1 * self.stored + 0.5 * sum(self.shape)

    @cached_property
    def by_row(self) -> Any:
        return self._held.tocsr()

    @cached_property
    def by_column(self) -> Any:
        return self._held.tocsc()

    def _for_one_vector(self) -> tuple[Any, Any]:
        """X and Xᵀ. Each line's end costs as much as ten values, so longer lines are quicker."""
        self._single_products += 1
        turned = self._single_products > _PRODUCTS_BEFORE_TURNING or "by_row" in self.__dict__
        return self._rows_twice if turned and self.shape[0] < self.shape[1] else self._held_twice

    @cached_property
    def _held_twice(self) -> tuple[Any, Any]:
        return self._held, self._held.T

    @cached_property
    def _rows_twice(self) -> tuple[Any, Any]:
        return self.by_row, self.by_row.T

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], NDArray[Any], Floats]:
        return _unsigned(self.by_column)

    def dense_rows(self, rows: slice) -> Floats:
        part = self.by_row[rows].tocoo()
        dense = np.zeros(part.shape)
        dense[part.row, part.col] = part.data
        return dense

    def take_rows(self, rows: slice | Indices) -> "SparseMatrix":
        return SparseMatrix(self.by_row[rows])

    def take_columns(self, columns: Indices) -> "SparseMatrix":
        return SparseMatrix(self.by_column[:, columns])

    def shifted(self, shift: Floats) -> "SparseMatrix":
        # Only columns whose mean dwarfs their spread are shifted, and those are nearly full.
        ones = sparse.csc_array(np.ones((self.shape[0], 1)))
        return SparseMatrix.of(self.by_column - ones @ sparse.csc_array(shift[None]))

    def power_sums(self, weights: Floats) -> Floats:
        held, sums = self._held, np.zeros((2, self.shape[1]))
        add_power_sums(*_unsigned(held), np.ascontiguousarray(weights), held.format == "csr", sums)
        return sums

    def times(
        self, coefs: Floats, base: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        base = np.zeros(len(coefs)) if base is None else base
        if len(coefs) < _FEWEST_FOR_LANES:
            matrix = self._for_one_vector()[0]
            result = np.array([matrix @ coef + b for coef, b in zip(coefs, base, strict=True)])
            return result if weights is None else result * weights
        result, weights = (
            np.empty((len(coefs), self.shape[0])),
            _NOTHING if weights is None else weights,
        )
        by_row = not len(weights) and self._prefers_rows()
        for start in range(0, len(coefs), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            group, own_base = np.ascontiguousarray(coefs[some]), base[some].copy()
            if by_row:
                self._gather(self.by_row, _in_lanes(group), own_base, result[some])
                continue
            lanes = empty_lanes(self.shape[0], _width(len(group)))
            self._times_in_bands(group, own_base, weights, lanes)
            if len(weights) and len(coefs) == lanes.shape[1]:
                return lanes.T  # Weighted values go straight to `correlate`, which wants lanes.
            turn(lanes, result[some])  # NumPy is slow along short lines.
        return result

    def correlate(self, vectors: Floats) -> Floats:
        if len(vectors) < _FEWEST_FOR_LANES:
            transposed = self._for_one_vector()[1]
            return np.array([transposed @ vector for vector in vectors])
        result = np.empty((len(vectors), self.shape[1]))
        by_row = vectors.flags.c_contiguous and self._prefers_rows()
        for start in range(0, len(vectors), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            if by_row:
                spans = _spans(self.shape[0], self._threads())
                parts = parallel_map(partial(self._correlate_rows, vectors[some]), spans)
                turn(reduce(iadd, parts), result[some])
            else:
                self._gather(self.by_column, _in_lanes(vectors[some]), _NOTHING, result[some])
        return result

    def _prefers_rows(self) -> bool:
        """Lanes are visited at scattered places, so they had better be those of the short side."""
        self._lane_products += 1
        at_hand = self._held.format == "csr" or self._lane_products > _LANE_PRODUCTS_BEFORE_TURNING
        return at_hand and self.shape[0] > _TALL * self.shape[1] and self.shape[0] > _CACHED_ROWS

    def _gather(self, stored: Any, lanes: Floats, base: Floats, out: Floats) -> None:
        starts, places, values = _unsigned(stored)
        task = partial(gather, starts[:-1], starts[1:], places, values, lanes, base, out)
        parallel_map(task, _spans(out.shape[1], self._threads()))

    def _correlate_rows(self, vectors: Floats, span: tuple[int, int]) -> Floats:
        """In lanes."""
        starts, places, values = _unsigned(self.by_row)
        lanes = empty_lanes(self.shape[1], _width(len(vectors)))
        lines = starts[:-1], starts[1:], places, values
        scatter(*lines, vectors, _NOTHING, _NOTHING, lanes, (0, len(lanes)), span)
        return lanes

    def normal_operator(
        self, mean: Floats, inverse: Floats, weights: Floats
    ) -> Callable[[Floats], Floats] | None:
        # Separate calls would hold the GIL for a third of a small product, and would pass the
        # rows of a large one from core to core.
        if not _FEWEST_FOR_LANES < len(weights) <= LANES:
            return None
        lanes = np.zeros((self.shape[0], LANES))
        lanes[:, : len(weights)] = weights.T
        _, rows, values = self._arrays
        shares = [
            partial(normal_product, starts, stops, band, rows, values, mean, inverse, lanes)
            for starts, stops, band in self._bands()
        ]
        if len(shares) == 1:
            return shares[0]
        return lambda vectors: reduce(iadd, parallel_map(lambda share: share(vectors), shares))

    def _threads(self) -> int:
        return thread_count(_OPERATIONS_PER_VALUE * self.stored)

    def _bands(self) -> list[tuple[NDArray[Any], NDArray[Any], tuple[int, int]]]:
        """A band of rows for each thread, with each column's first and last entries in it."""
        starts, rows, _ = self._arrays
        spans, cuts = _spans(self.shape[0], self._threads()), self._cuts
        cuts |= {0: starts[:-1], self.shape[0]: starts[1:]}
        for _, bottom in spans:
            if bottom not in cuts:
                cuts[bottom] = first_entries(starts, rows, bottom)
        return [(cuts[top], cuts[bottom], (top, bottom)) for top, bottom in spans]

    def _times_in_bands(self, coefs: Floats, base: Floats, weights: Floats, out: Floats) -> None:
        rest, span = (*self._arrays[1:], coefs, base, weights, out), (0, self.shape[1])
        parallel_map(lambda band: scatter(band[0], band[1], *rest, band[2], span), self._bands())

    def cross(self, other: "SparseMatrix", weights: Floats) -> Floats:
        starts, rows, values = self._arrays
        by_row = other.by_row
        result = np.zeros((self.shape[1], other.shape[1]))
        add_cross(starts, rows, values, weights, by_row.indptr, by_row.indices, by_row.data, result)
        return result

    def row_gram(self, weights: Floats) -> Floats:
        transposed = SparseMatrix(self.by_row.T)
        return transposed.cross(transposed, weights)

    def find_not_finite(self) -> tuple[int, int, float] | None:
        if np.isfinite(self._held.data).all():
            return None
        entries = self.by_row.tocoo()
        first = np.argmin(np.isfinite(entries.data))
        return int(entries.row[first]), int(entries.col[first]), float(entries.data[first])


def _unsigned(matrix: Any) -> tuple[NDArray[Any], NDArray[Any], Floats]:
    """Its three arrays. Unsigned indices spare the kernels a test for negative ones."""
    unsigned = f"u{matrix.indices.itemsize}"
    return matrix.indptr.view(unsigned), matrix.indices.view(unsigned), matrix.data


def _in_lanes(vectors: Floats) -> Floats:
    """Their transpose, filled up to whole lanes."""
    if not len(vectors) % LANES and vectors.T.flags.c_contiguous:
        return vectors.T
    lanes = empty_lanes(vectors.shape[1], _width(len(vectors)))
    if len(vectors) % LANES:
        lanes[:] = 0
    turn(np.ascontiguousarray(vectors), lanes)
    return lanes


def _width(vectors: int) -> int:
    return LANES if vectors <= LANES else _AT_ONCE


def _spans(length: int, parts: int) -> list[tuple[int, int]]:
    return [(part.start, part.stop) for part in split_evenly(length, parts)]
