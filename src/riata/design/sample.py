"""Rows held in memory, and the checks that turn a caller's arrays into them."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from riata.design.dense.matrix import DenseMatrix
from riata.design.matrix import Matrix
from riata.support.arrays import (
    Floats,
    Indices,
    as_numeric,
    not_finite,
    per_row,
    place,
)
from riata.support.errors import InputError


@dataclass(slots=True)
class Sample:
    """X with what belongs to each of its rows. Absent weights are ones."""

    matrix: Matrix
    targets: Floats  # (rows, outputs)
    weights: Floats | None = None
    offset: Floats | None = None  # (rows, outputs); for squared loss, already subtracted
    folds: Indices | None = None  # each row's fold, from 0
    times: Floats | None = None  # of survival, whose targets are the events: start, stop, stratum

    def row_weights(self) -> Floats:
        return np.ones(len(self.targets)) if self.weights is None else self.weights

    def take(self, rows: slice | Indices) -> "Sample":
        return Sample(
            self.matrix.take_rows(rows),
            self.targets[rows],
            None if self.weights is None else self.weights[rows],
            None if self.offset is None else self.offset[rows],
            None if self.folds is None else self.folds[rows],
            None if self.times is None else self.times[rows],
        )


def as_matrix(X: Any) -> Matrix:
    """Wrap an array, a numeric frame or a sparse matrix. Its values are checked when first read."""
    if type(X) is not np.ndarray and hasattr(X, "tocsc"):
        from riata.design.sparse.matrix import SparseMatrix

        check_shape(X.shape)
        if X.dtype.kind not in "biuf":
            raise InputError(f"X has dtype {X.dtype}. Convert it to real numbers.")
        return SparseMatrix.of(X)
    array = as_numeric(X, "X")
    check_shape(array.shape)
    return DenseMatrix(array)


def check_shape(shape: tuple[float, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {shape}. "
            "For a single column pass X.reshape(-1, 1); for a single row, X.reshape(1, -1)."
        )


def as_weights(weights: object, rows: int) -> Floats | None:
    if weights is None:
        return None
    array = per_row(weights, "weights", rows)
    if rows and array.max() > 1e250:
        raise InputError("weights has values beyond 1e250. Divide them all by the largest.")
    if rows and array.min() < 0:
        row = int(np.argmax(array < 0))
        raise InputError(
            f"weights has the negative value {array[row]:g}{place(row)}. Use 0 to leave a row out."
        )
    return array


def check_finite(matrix: Matrix) -> None:
    if (found := matrix.find_not_finite()) is not None:
        raise not_finite("X", found[2], found[:2])


def refuse_values(matrix: Matrix) -> NoReturn:
    """Explain why sums of squares of X and y came out as NaN or infinite."""
    check_finite(matrix)
    raise InputError("X or y has values beyond 1e150, whose squares overflow. Use larger units.")
