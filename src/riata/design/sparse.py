"""A SciPy sparse matrix as a `Matrix`. Products serve eight vectors for each stored value."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES, add_multiple, load_lanes, store_lanes
from riata.support.threads import parallel_map, split_evenly, thread_count

# With fewer vectors than this, SciPy's product of one vector at a time is quicker.
_FEWEST_FOR_LANES = 3
# A scattered read of eight lanes takes as long as this many dense operations.
_OPERATIONS_PER_VALUE = 40
# Columns whose coefficients are laid out in lanes at once.
_STRIP = 32


class SparseMatrix:
    """Holds float64 values by column, each position at most once."""

    def __init__(self, by_column: Any) -> None:
        self._by_column = by_column
        self._cuts: dict[int, NDArray[Any]] = {}  # for a row, where each column reaches it

    @classmethod
    def of(cls, matrix: Any) -> "SparseMatrix":
        """From any sparse format, which is left untouched."""
        by_column = sparse.csc_array(matrix.astype(np.float64, copy=False))
        if not by_column.has_canonical_format:
            by_column = by_column.copy()
            by_column.sum_duplicates()
        return cls(by_column)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._by_column.shape
        return rows, columns

    @property
    def stored(self) -> int:
        return len(self._by_column.data)

    @property
    def product_cost(self) -> float:
        return 0.15 * self.stored + 1.0 * sum(self.shape)

    @cached_property
    def _by_row(self) -> Any:
        return self._by_column.tocsr()

    @cached_property
    def _transposed(self) -> Any:
        return self._by_column.T  # SciPy takes as long to make this view as to multiply by it.

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], NDArray[Any], Floats]:
        # Unsigned indices spare the kernels a test for negative ones.
        starts, rows = self._by_column.indptr, self._by_column.indices
        unsigned = f"u{rows.itemsize}"
        return starts.view(unsigned), rows.view(unsigned), self._by_column.data

    def dense_rows(self, rows: slice) -> Floats:
        part = self._by_row[rows].tocoo()
        dense = np.zeros(part.shape)
        dense[part.row, part.col] = part.data
        return dense

    def take_rows(self, rows: slice | Indices) -> "SparseMatrix":
        return SparseMatrix(self._by_row[rows].tocsc())

    def take_columns(self, columns: Indices) -> "SparseMatrix":
        return SparseMatrix(self._by_column[:, columns])

    def shifted(self, shift: Floats) -> "SparseMatrix":
        # Only columns whose mean dwarfs their spread are shifted, and those are nearly full.
        ones = sparse.csc_array(np.ones((self.shape[0], 1)))
        return SparseMatrix.of(self._by_column - ones @ sparse.csc_array(shift[None]))

    def power_sums(self, weights: Floats) -> Floats:
        by_column = self._by_column
        with np.errstate(over="ignore"):
            squares = (by_column.data**2, by_column.indices, by_column.indptr)
        return np.array([weights @ by_column, weights @ sparse.csc_array(squares, self.shape)])

    def times(self, coefs: Floats, base: Floats | None = None) -> Floats:
        base = np.zeros(len(coefs)) if base is None else base
        if len(coefs) < _FEWEST_FOR_LANES:
            return np.array(
                [self._by_column @ coef + b for coef, b in zip(coefs, base, strict=True)]
            )
        parts = []
        for start in range(0, len(coefs), LANES):
            group = np.ascontiguousarray(coefs[start : start + LANES])
            lanes = _empty_lanes(self.shape[0])
            own_base = np.ascontiguousarray(base[start : start + LANES])
            self._times_in_bands(group, own_base, lanes)
            parts.append(lanes[:, : len(group)])
        return (parts[0] if len(parts) == 1 else np.hstack(parts)).T

    def correlate(self, vectors: Floats) -> Floats:
        if len(vectors) < _FEWEST_FOR_LANES:
            return np.array([self._transposed @ vector for vector in vectors])
        result = np.empty((len(vectors), self.shape[1]))
        for start in range(0, len(vectors), LANES):
            lanes = group = vectors[start : start + LANES].T
            if group.shape[1] < LANES or not group.flags.c_contiguous:
                lanes = _empty_lanes(self.shape[0])
                lanes[:, : group.shape[1]], lanes[:, group.shape[1] :] = group, 0
            gather = partial(_gather, *self._arrays, lanes, result[start : start + LANES])
            parallel_map(gather, self._ranges(self.shape[1]))
        return result

    def _ranges(self, length: int) -> list[tuple[int, int]]:
        threads = thread_count(_OPERATIONS_PER_VALUE * self.stored)
        return [(part.start, part.stop) for part in split_evenly(length, threads)]

    def _times_in_bands(self, coefs: Floats, base: Floats, out: Floats) -> None:
        """Each thread fills its own band of rows, which is also likelier to fit its cache."""
        starts, rows, values = self._arrays
        bands = self._ranges(self.shape[0])
        for _, bottom in bands[:-1]:
            if bottom not in self._cuts:
                self._cuts[bottom] = _cut(starts, rows, bottom)
        cuts = {**self._cuts, 0: starts[:-1], self.shape[0]: starts[1:]}
        parallel_map(
            lambda band: _scatter(
                cuts[band[0]], cuts[band[1]], rows, values, coefs, base, out, band
            ),
            bands,
        )

    def cross(self, other: "SparseMatrix", weights: Floats) -> Floats:
        starts, rows, values = self._arrays
        by_row = other._by_row
        result = np.zeros((self.shape[1], other.shape[1]))
        _add_cross(
            starts, rows, values, weights, by_row.indptr, by_row.indices, by_row.data, result
        )
        return result

    def row_gram(self, weights: Floats) -> Floats:
        transposed = SparseMatrix(self._by_row.T)
        return transposed.cross(transposed, weights)

    def find_not_finite(self) -> tuple[int, int, float] | None:
        if np.isfinite(self._by_column.data).all():
            return None
        entries = self._by_row.tocoo()
        first = np.argmin(np.isfinite(entries.data))
        return int(entries.row[first]), int(entries.col[first]), float(entries.data[first])


def _empty_lanes(rows: int) -> Floats:
    """An array whose every row is exactly one cache line."""
    buffer = np.empty((rows + 1) * LANES)
    skip = -buffer.ctypes.data % (8 * LANES) // 8
    return buffer[skip : skip + rows * LANES].reshape(rows, LANES)


@kernel
def _cut(starts: Indices, rows: Indices, row: int) -> Indices:
    """The first entry of each column at or below `row`."""
    cuts = starts[:-1].copy()
    for j in range(len(cuts)):
        for entry in range(starts[j], starts[j + 1]):
            cuts[j] += rows[entry] < row
    return cuts


@kernel
def _scatter(
    starts: Indices,
    stops: Indices,
    rows: Indices,
    values: Floats,
    coefs: Floats,
    base: Floats,
    out: Floats,
    band: tuple[int, int],
) -> None:
    """out[i, k] = base[k] + Σⱼ xᵢⱼ · coefs[k, j], for a band of rows and the entries in it."""
    buffer, used = np.zeros((_STRIP, LANES)), np.empty(_STRIP, dtype=np.bool_)
    for k in range(len(base)):
        buffer[0, k] = base[k]
    for i in range(band[0], band[1]):
        store_lanes(out, i * LANES, load_lanes(buffer, 0))
    for left in range(0, coefs.shape[1], _STRIP):
        width = min(_STRIP, coefs.shape[1] - left)
        for j in range(width):
            used[j] = False
            for k in range(len(coefs)):
                buffer[j, k] = coefs[k, left + j]
                used[j] |= coefs[k, left + j] != 0
        for j in range(width):
            if used[j]:
                coef = load_lanes(buffer, j * LANES)
                for entry in range(starts[left + j], stops[left + j]):
                    at = np.intp(rows[entry]) * LANES
                    store_lanes(out, at, add_multiple(load_lanes(out, at), values[entry], coef))


@kernel
def _gather(
    starts: Indices,
    rows: Indices,
    values: Floats,
    vectors: Floats,
    out: Floats,
    span: tuple[int, int],
) -> None:
    """out[k, j] = Σᵢ xᵢⱼ · vectors[i, k], for a span of columns."""
    buffer = np.zeros((1, LANES))
    zero = load_lanes(buffer, 0)
    for j in range(span[0], span[1]):
        total = zero
        for entry in range(starts[j], starts[j + 1]):
            at = np.intp(rows[entry]) * LANES
            total = add_multiple(total, values[entry], load_lanes(vectors, at))
        store_lanes(buffer, 0, total)
        for k in range(len(out)):
            out[k, j] = buffer[0, k]


@kernel
def _add_cross(
    starts: Indices,
    rows: Indices,
    values: Floats,
    weights: Floats,
    other_starts: Indices,
    other_columns: Indices,
    other_values: Floats,
    out: Floats,
) -> None:
    """out[j, k] += Σᵢ wᵢ xᵢⱼ zᵢₖ, with X stored by column and Z by row."""
    for j in range(len(out)):
        line = out[j]
        for entry in range(starts[j], starts[j + 1]):
            i = np.intp(rows[entry])
            factor = weights[i] * values[entry]
            for other in range(np.uintp(other_starts[i]), np.uintp(other_starts[i + 1])):
                line[np.uintp(other_columns[other])] += factor * other_values[other]
