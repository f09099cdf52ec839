"""The small interface through which everything else sees X, however it is stored."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from numpy.typing import NDArray

from riata.support.arrays import Floats, Indices


class Matrix(Protocol):
    """An n × p matrix of real numbers. Several vectors are passed as the rows of one array."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def stored(self) -> int:
        """How many values a pass over the matrix reads."""

    @property
    def product_cost(self) -> float:
        """Roughly the nanoseconds that one vector adds to `times` or `correlate`."""

    def dense_rows(self, rows: slice) -> NDArray[Any]:
        """A few rows as an array, which may be a view of the caller's."""

    def take_rows(self, rows: slice | Indices) -> Self: ...

    def take_columns(self, columns: Indices) -> Self: ...

    def shifted(self, shift: Floats) -> Self:
        """X − shift, subtracted before any product so that large offsets cancel exactly."""

    def power_sums(self, weights: Floats) -> Floats:
        """Σᵢ wᵢxᵢⱼ and Σᵢ wᵢxᵢⱼ², as two rows."""

    def times(
        self, coefs: Floats, base: Floats | None = None, weights: Floats | None = None
    ) -> Floats:
        """W(b + Xθ) for each row θ of `coefs` and entry b of `base`."""

    def correlate(self, vectors: Floats) -> Floats:
        """Xᵀr for each row r of `vectors`."""

    def normal_operator(
        self, mean: Floats, inverse: Floats, weights: Floats
    ) -> Callable[[Floats], Floats] | None:
        """v ↦ ZᵀWZv in a single call, if that beats `times` and `correlate` for this storage.

        Z is (X − mean)·inverse, and then a column of ones if v has one more entry. `weights` has a
        row for each of up to eight vectors.
        """

    def cross(self, other: Self, weights: Floats) -> Floats:
        """Xᵀ diag(w) Z, for Z = `other`. If that is X itself, no weight may be negative."""

    def row_gram(self, weights: Floats) -> Floats:
        """X diag(w) Xᵀ, with a non-negative weight for each column."""

    def find_not_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value of a NaN or infinity, if there is one."""


def is_sparse(matrix: Matrix) -> bool:
    """Without importing SciPy's sparse matrices, which dense fits never need."""
    return hasattr(type(matrix), "by_column")
