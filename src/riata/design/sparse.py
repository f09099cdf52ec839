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

_NO_WEIGHTS = np.empty(0)


class SparseMatrix:
    """Holds float64 values, each position at most once: by row, by column, or both as needed."""

    def __init__(self, held: Any) -> None:
        self._held = held
        self.shape: tuple[int, int] = held.shape
        self.stored = len(held.data)
        self._cuts: dict[int, NDArray[Any]] = {}  # for a row, where each column reaches it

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

    @cached_property
    def _by_longer_line(self) -> tuple[Any, Any]:
        """X and Xᵀ for single products, in which each line's end costs as much as ten values."""
        matrix = self.by_row if self.shape[0] < self.shape[1] else self._held
        return matrix, matrix.T

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], NDArray[Any], Floats]:
        # Unsigned indices spare the kernels a test for negative ones.
        starts, rows = self.by_column.indptr, self.by_column.indices
        unsigned = f"u{rows.itemsize}"
        return starts.view(unsigned), rows.view(unsigned), self.by_column.data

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
        transposed = self._held.T
        with np.errstate(over="ignore"):
            squares = transposed.data**2, transposed.indices, transposed.indptr
        return np.array(
            [transposed @ weights, type(transposed)(squares, transposed.shape) @ weights]
        )

    def times(
        self, coefs: Floats, base: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        base = np.zeros(len(coefs)) if base is None else base
        if len(coefs) < _FEWEST_FOR_LANES:
            matrix = self._by_longer_line[0]
            result = np.array([matrix @ coef + b for coef, b in zip(coefs, base, strict=True)])
            return result if weights is None else result * weights
        parts, weights = [], _NO_WEIGHTS if weights is None else weights
        for start in range(0, len(coefs), LANES):
            group = np.ascontiguousarray(coefs[start : start + LANES])
            lanes = _empty_lanes(self.shape[0])
            self._times_in_bands(group, base[start : start + LANES].copy(), weights, lanes)
            parts.append(lanes[:, : len(group)])
        return (parts[0] if len(parts) == 1 else np.hstack(parts)).T

    def correlate(self, vectors: Floats) -> Floats:
        if len(vectors) < _FEWEST_FOR_LANES:
            return np.array([self._by_longer_line[1] @ vector for vector in vectors])
        result, threads = np.empty((len(vectors), self.shape[1])), self._threads()
        for start in range(0, len(vectors), LANES):
            lanes = group = vectors[start : start + LANES].T
            if group.shape[1] < LANES or not group.flags.c_contiguous:
                lanes = _empty_lanes(self.shape[0])
                lanes[:, : group.shape[1]], lanes[:, group.shape[1] :] = group, 0
            arrays = *self._arrays, lanes, result[start : start + LANES]
            if threads == 1:
                _gather(*arrays, (0, self.shape[1]))
            else:
                parallel_map(partial(_gather, *arrays), _spans(self.shape[1], threads))
        return result

    def _threads(self) -> int:
        return thread_count(_OPERATIONS_PER_VALUE * self.stored)

    def _times_in_bands(self, coefs: Floats, base: Floats, weights: Floats, out: Floats) -> None:
        """Each thread fills its own band of rows, which is also likelier to fit its cache."""
        starts, rows, values = self._arrays
        rest = rows, values, coefs, base, weights, out
        if (threads := self._threads()) == 1:
            _scatter(starts[:-1], starts[1:], *rest, (0, self.shape[0]))
            return
        bands, cuts = _spans(self.shape[0], threads), self._cuts
        for row in (0, *(bottom for _, bottom in bands)):
            if row not in cuts:
                cuts[row] = _cut(starts, rows, row)
        parallel_map(lambda band: _scatter(cuts[band[0]], cuts[band[1]], *rest, band), bands)

    def cross(self, other: "SparseMatrix", weights: Floats) -> Floats:
        starts, rows, values = self._arrays
        by_row = other.by_row
        result = np.zeros((self.shape[1], other.shape[1]))
        _add_cross(
            starts, rows, values, weights, by_row.indptr, by_row.indices, by_row.data, result
        )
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


def _spans(length: int, parts: int) -> list[tuple[int, int]]:
    return [(part.start, part.stop) for part in split_evenly(length, parts)]


@kernel
def _empty_lanes(rows: int) -> Floats:
    """An array whose every row is exactly one cache line."""
    buffer = np.empty((rows + 1) * LANES)
    skip = LANES - np.intp(buffer.ctypes.data % np.uintp(64)) // 8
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
    weights: Floats,
    out: Floats,
    band: tuple[int, int],
) -> None:
    """out[i, k] = wᵢ(base[k] + Σⱼ xᵢⱼ · coefs[k, j]), for a band of rows and its entries."""
    buffer, used = np.zeros((_STRIP, LANES)), np.empty(_STRIP, dtype=np.bool_)
    zero = load_lanes(buffer, 0)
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
    for i in range(band[0], band[1] if len(weights) else 0):
        store_lanes(out, i * LANES, add_multiple(zero, weights[i], load_lanes(out, i * LANES)))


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
