"""[Z 1]: standardized columns followed by one of ones, for the intercept, with row weights W."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from riata.design.dense.matrix import DenseMatrix, sum_squares
from riata.design.matrix import Matrix
from riata.design.standardized import Standardized, row_sums
from riata.design.tabled import TabledMatrix
from riata.support.arrays import Floats, Indices

# With no more values than this, a view's several calls take longer than its arithmetic.
_MOST_HELD = 2**17
# Random directions that tell the rows' lengths, to within about half.
_PROBES = 8
# On rows with fewer values than this, BLAS gives this many vectors their scores sooner.
_SHORT_ROW, _FEWEST_FOR_BLAS = 256, 5


class Affine:
    """A view, for any storage and size."""

    def __init__(self, design: Standardized, weights: Floats) -> None:
        self.design, self.weights = design, weights

    @classmethod
    def of(cls, design: Standardized, weights: Floats, may_hold: bool) -> "Affine":
        rows, columns = design.matrix.shape
        small = design.matrix.stored == rows * columns <= _MOST_HELD
        if may_hold and small:
            return Held(design, weights)
        if isinstance(design.matrix, TabledMatrix):
            return _Tabled(design, weights)
        return (_ShortRows if _has_short_rows(design.matrix) else Affine)(design, weights)

    def times(self, coefs: Floats) -> Floats:
        return self.design.times(coefs[:, :-1], coefs[:, -1])

    def lines_of(self, columns: Indices) -> Floats:
        """A new row for each of some columns of Z."""
        return self.design.take_columns(columns).times(np.eye(len(columns)))

    def lines_at(self, rows: slice) -> Floats:
        """[Z 1]ᵀ on some rows."""
        values = self.design.matrix.dense_rows(rows).T
        lines = np.empty((len(values) + 1, values.shape[1]))
        lines[-1] = 1
        np.subtract(values, self.design.mean[:, None], out=lines[:-1])
        lines[:-1] *= self.design.inverse[:, None]
        return lines

    def correlate(self, vectors: Floats) -> Floats:
        """[Z 1]ᵀr for each row r of `vectors`."""
        totals = row_sums(vectors)
        return np.concatenate([self.design.correlate(vectors, totals), totals[:, None]], axis=1)

    def pull(self, residuals: Floats) -> Floats:
        """[Z 1]ᵀWr. May overwrite `residuals`."""
        residuals *= self.weights
        return self.correlate(residuals)

    def cross(self, other: "Affine", curvature: Floats) -> Floats:
        """[Z 1]ᵀ W diag(c) [Z_other 1], for c ≥ 0."""
        weights = self.weights * curvature
        last_row, last_column = other.correlate(weights[None])[0], self.correlate(weights[None])[0]
        block = np.empty((len(last_column), len(last_row)))
        block[:-1, :-1] = self.design.cross(other.design, weights)
        block[-1], block[:, -1] = last_row, last_column
        return block

    def own_crosses(self, curvatures: Floats) -> Iterator[Floats]:
        """`cross` with itself, for each row of `curvatures`."""
        return (self.cross(self, own) for own in curvatures)

    def sampled_crosses(self, curvatures: Floats, share: float) -> Iterator[Floats]:
        """`own_crosses`, estimated from about that share of the rows for each.

        A row's chance is in proportion to its term's size, wc‖z‖², so that rare levels are seen.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(self.design.mean) + 1))
        lengths = np.mean(self.times(signs) ** 2, axis=0) + signs.shape[1] / 2
        for own in curvatures * self.weights:
            sizes = own * lengths
            chances = np.minimum(sizes * (share / (sizes.mean() or 1)), 1)
            rows = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
            sample = Affine(self.design.take_rows(rows), own[rows] / chances[rows])
            yield sample.cross(sample, np.ones(len(rows)))


def _has_short_rows(matrix: Matrix) -> bool:
    if not isinstance(matrix, DenseMatrix) or matrix.columns is not None or matrix.shifts:
        return False
    array = matrix.array
    return array.dtype == np.float64 and array.flags.c_contiguous and array.shape[1] < _SHORT_ROW


class _ShortRows(Affine):
    """A view of a plain array, where many dot products would each end before they gain speed."""

    def times(self, coefs: Floats) -> Floats:
        if len(coefs) < _FEWEST_FOR_BLAS:
            return super().times(coefs)
        scaled = coefs[:, :-1] * self.design.inverse
        scores: Floats = scaled @ self.design.matrix.dense_rows(slice(None)).T
        scores += (coefs[:, -1] - scaled @ self.design.mean)[:, None]
        return scores


class _Tabled(Affine):
    """Cell 0 is 1 in every row, so [Z 1] is itself made of the same cells."""

    def own_crosses(self, curvatures: Floats) -> Iterator[Floats]:
        matrix = self.design.matrix
        assert isinstance(matrix, TabledMatrix)
        columns = matrix.shifted(self.design.mean).columns * self.design.inverse[:, None]
        whole = TabledMatrix(matrix.cells, np.vstack([columns, np.eye(1, columns.shape[1])]))
        return whole.own_crosses(curvatures * self.weights)


class Held(Affine):
    """The same as a plain array, with one of its `lines` for each column."""

    def __init__(self, design: Standardized, weights: Floats) -> None:
        super().__init__(design, weights)
        self.lines = super().lines_at(slice(None))

    @cached_property
    def _weighted(self) -> Floats:
        return np.multiply(self.lines.T, self.weights[:, None], order="C")

    def times(self, coefs: Floats) -> Floats:
        return np.asarray(coefs @ self.lines)

    def lines_of(self, columns: Indices) -> Floats:
        return self.lines[columns]

    def lines_at(self, rows: slice) -> Floats:
        return self.lines[:, rows]

    def correlate(self, vectors: Floats) -> Floats:
        return np.asarray(vectors @ self.lines.T)

    def pull(self, residuals: Floats) -> Floats:
        if len(residuals) < len(self.lines):
            return super().pull(residuals)
        return np.asarray(residuals @ self._weighted)

    def cross(self, other: Affine, curvature: Floats) -> Floats:
        if not isinstance(other, Held):
            return super().cross(other, curvature)
        if other is not self:
            return np.asarray(self.lines * curvature @ other._weighted)
        root = self.lines * np.sqrt(self.weights * curvature)
        return np.asarray(root @ root.T)


def stacked_crosses(designs: list[Affine], factors: Floats) -> Floats | None:
    """The `cross` of designs k and m under factors[k]·factors[m], all in one product.

    None if they are not dense, or if one large design serves for all: its blocks are symmetric.
    """
    dense = all(isinstance(each.design.matrix, DenseMatrix) for each in designs)
    held = all(isinstance(each, Held) for each in designs)
    if not (held or (dense and any(each is not designs[0] for each in designs))):
        return None
    ends = np.cumsum([0, *(len(each.design.mean) + 1 for each in designs)])
    roots = factors * np.sqrt(designs[0].weights)

    def panel(rows: slice) -> Floats:
        lines = np.empty((ends[-1], len(roots[0, rows])))
        for k, design in enumerate(designs):
            np.multiply(design.lines_at(rows), roots[k, rows], out=lines[ends[k] : ends[k + 1]])
        return lines

    return sum_squares(panel, roots.shape[1], ends[-1])
