"""X with centred columns of unit spread, as a view. Solvers work in these units only."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from riata.design.matrix import Matrix
from riata.design.sample import refuse_values
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.errors import InputError

# Centring after a sum of squares, rather than before, loses a factor of (mean/spread)² in
# precision. Columns that would lose more than this are shifted before every product...
_TOLERATED_LOSS = 1e3
# ...or this, for a Gram matrix, beside which a shift costs little. A sparse column that passes
# either limit is nine-tenths full already.
_TOLERATED_GRAM_LOSS = 10.0


class Scaling(NamedTuple):
    """Column j is standardized as (x − shift − mean) / spread; a constant column becomes zeros.

    Without an intercept nothing is centred, and the spread is the root mean square.
    """

    shift: Floats
    mean: Floats
    spread: Floats
    inverse: Floats  # 1 / spread, or 0

    @classmethod
    def of(cls, shift: Floats, mean: Floats, variance: Floats, columns: int) -> "Scaling":
        """The first `columns` are X's, and any others are targets."""
        spread, inverse = np.empty(len(mean)), np.empty(len(mean))
        if (faint := _fill_spreads(mean, variance, spread, inverse)) >= 0:
            name, place = ("X", faint) if faint < columns else ("y", faint - columns)
            raise InputError(
                f"Column {place} of {name} (counting from 0) varies by less than 1e-145, so that "
                "its squares vanish. Use smaller units, or drop it."
            )
        return cls(shift, mean, spread, inverse)

    @property
    def centre(self) -> Floats:
        return self.shift + self.mean

    def take(self, columns: slice | Indices) -> "Scaling":
        shift, mean, spread, inverse = self
        return Scaling(shift[columns], mean[columns], spread[columns], inverse[columns])

    def apply(self, matrix: Matrix) -> "Standardized":
        """The standardized view of some rows, which need not be those that gave the scaling."""
        centre = self.centre
        offset = (centre**2 > _TOLERATED_LOSS * self.spread**2) & (self.spread > 0)
        if not offset.any():
            return Standardized(matrix, centre, self.inverse)
        shifted = matrix.shifted(np.where(offset, self.shift, 0))
        return Standardized(shifted, np.where(offset, self.mean, centre), self.inverse)

    def apply_centring(self, rows: Floats) -> Floats:
        """A centred copy of a few dense rows."""
        centred = np.subtract(rows, self.shift, dtype=np.float64)
        centred -= self.mean
        return centred


@kernel
def _fill_spreads(mean: Floats, variance: Floats, spread: Floats, inverse: Floats) -> int:
    """The first column whose variance cannot be represented, or −1."""
    for j in range(len(mean)):
        spread[j] = np.sqrt(variance[j])
        inverse[j] = 1 / spread[j] if spread[j] > 0 else 0.0
        if not (variance[j] > 1e-290 or (variance[j] == 0 and mean[j] == 0)):
            return j
    return -1


def scaling_of(
    matrix: Matrix,
    weights: Floats,
    intercept: bool,
    targets: bool = False,
    sums: Floats | None = None,
) -> Scaling:
    """The scaling under weights that sum to 1, from `power_sums` and a look at offset columns."""
    mean, square = matrix.power_sums(weights) if sums is None else sums
    if not np.isfinite(square).all():
        refuse_values(matrix)
    mean = mean.copy()  # It is kept, and a view would keep all the sums.
    shift, columns = np.zeros(len(mean)), 0 if targets else len(mean)
    if not intercept:
        return Scaling.of(shift, mean, square, columns)._replace(mean=shift)

    # Shift first by an actual row, which leaves a constant column exactly zero; then, should that
    # row be an outlier, by the mean.
    for attempt in range(2):
        offset = np.flatnonzero(mean**2 > _TOLERATED_LOSS * (square - mean**2))
        if len(offset) == 0:
            break
        part = matrix.take_columns(offset)
        heaviest = int(np.argmax(weights))
        shift[offset] += (
            mean[offset] if attempt else part.dense_rows(slice(heaviest, heaviest + 1))[0]
        )
        mean[offset], square[offset] = part.shifted(shift[offset]).power_sums(weights)
    return Scaling.of(shift, mean, np.maximum(square - mean**2, 0), columns)


@dataclass(slots=True)
class Standardized:
    """Z = (matrix − mean) · inverse, applied around each product so that zeros stay unstored."""

    matrix: Matrix
    mean: Floats
    inverse: Floats

    def take_rows(self, rows: slice | Indices) -> "Standardized":
        return Standardized(self.matrix.take_rows(rows), self.mean, self.inverse)

    def take_columns(self, columns: Indices) -> "Standardized":
        matrix = self.matrix.take_columns(columns)
        return Standardized(matrix, self.mean[columns], self.inverse[columns]).centred()

    def centred(self) -> "Standardized":
        """The same Z, with every sizeable mean subtracted beforehand."""
        offset = (self.mean * self.inverse) ** 2 > _TOLERATED_GRAM_LOSS
        if not offset.any():
            return self
        shift = self.mean * offset
        return Standardized(self.matrix.shifted(shift), self.mean - shift, self.inverse)

    def times(
        self, coefs: Floats, intercepts: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        """W(b + Zβ) for each row β of `coefs`."""
        scaled, base = _unstandardize(np.ascontiguousarray(coefs), self.mean, self.inverse)
        return self.matrix.times(scaled, base if intercepts is None else base + intercepts, weights)

    def correlate(self, vectors: Floats, totals: Floats | None = None) -> Floats:
        """Zᵀr for each row r of `vectors`, whose sums are `totals` if the caller has them."""
        result = self.matrix.correlate(vectors)
        _standardize_lines(
            result, row_sums(vectors) if totals is None else totals, self.mean, self.inverse
        )
        return result

    def fingerprints(self, weights: Floats) -> Floats:
        """Each column's product with the same arbitrary vector, on the rows that have weight."""
        arbitrary = np.random.default_rng(0).standard_normal(len(weights))
        return np.asarray(self.correlate((weights * arbitrary)[None])[0])

    def cross(self, other: "Standardized", weights: Floats) -> Floats:
        """Zᵀ diag(w) Z_other."""
        result = self.matrix.cross(other.matrix, weights)
        own_sums = self.matrix.correlate(weights[None])[0]
        _standardize_lines(result, own_sums, other.mean, other.inverse)
        result -= np.outer(self.mean, other.correlate(weights[None]))
        result *= self.inverse[:, None]
        return result

    def normal_operator(self, weights: Floats) -> Callable[[Floats], Floats] | None:
        return self.matrix.normal_operator(self.mean, self.inverse, weights)

    def gram_with(self, other: "Standardized", weights: Floats) -> Floats:
        """`cross` under the very weights that gave the means, which spares two passes."""
        result = self.matrix.cross(other.matrix, weights)
        _standardize_lines(result, self.mean, other.mean, other.inverse)
        result *= self.inverse[:, None]
        return result

    def row_gram(self, weights: Floats) -> Floats:
        """Z diag(w) Zᵀ."""
        weights = weights * self.inverse**2
        result = self.matrix.row_gram(weights)
        overlap = self.matrix.times((weights * self.mean)[None])[0] - weights @ self.mean**2 / 2
        result -= overlap
        result -= overlap[:, None]
        return result


@lru_cache(maxsize=4)
def _ones(length: int) -> Floats:
    return np.ones(length)


def row_sums(vectors: Floats) -> Floats:
    """As a product, which unlike `sum` is quick in either memory order."""
    return vectors @ _ones(vectors.shape[1])


@kernel
def _unstandardize(coefs: Floats, mean: Floats, inverse: Floats) -> tuple[Floats, Floats]:
    """θ and b such that Zβ = b + Xθ."""
    scaled, base = np.empty(coefs.shape), np.empty(len(coefs))
    for k in range(len(coefs)):
        total = 0.0
        for j in range(len(mean)):
            scaled[k, j] = coefs[k, j] * inverse[j]
            total -= scaled[k, j] * mean[j]
        base[k] = total
    return scaled, base


@kernel
def _standardize_lines(products: Floats, totals: Floats, mean: Floats, inverse: Floats) -> None:
    """Zᵀr = (Xᵀr − mean · Σr) · inverse, in place."""
    for k in range(len(products)):
        line, total = products[k], totals[k]
        for j in range(len(line)):
            line[j] = (line[j] - mean[j] * total) * inverse[j]
