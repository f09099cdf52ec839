"""What every basis offers, and the checks that they share."""

import math
from collections.abc import Sequence

import msgspec

from riata.support.arrays import Floats, as_floats
from riata.support.errors import InputError
from riata.support.memory import physical_memory

# Each term costs a name and a coefficient even when there are few rows.
MAX_TERMS = 10_000_000


class Basis(msgspec.Struct, frozen=True, tag_field="kind"):
    """Functions φ₁ … φₖ of a row. None is constant: the intercept is the model's own."""

    def expand(self, X: object) -> Floats:
        """The (rows, terms) matrix of function values. A 1-D X is one column."""
        raise NotImplementedError

    def names(self, columns: Sequence[str]) -> list[str]:
        """A name for each term, given the names of X's columns."""
        raise NotImplementedError


def as_columns(X: object, expected: int | None = None) -> Floats:
    """X as a dense, finite float64 matrix, with `expected` columns if that is given."""
    if hasattr(X, "toarray") and hasattr(X, "shape"):
        check_size(X.shape[0], math.prod(X.shape[1:]))
        X = X.toarray()
    matrix = as_floats(X, "X")
    if matrix.ndim > 2:
        raise InputError(f"X has {matrix.ndim} dimensions. Give one column, or rows by columns.")
    if matrix.ndim < 2:
        matrix = matrix.reshape(-1, 1)
    if expected is not None and matrix.shape[1] != expected:
        raise InputError(f"X has {matrix.shape[1]} columns, but should have {expected}.")
    return matrix


def check_size(rows: int, terms: int) -> None:
    """Refuse an expansion that cannot be held, before any of it is built."""
    needed, allowed = 8 * rows * terms, physical_memory() // 2  # The fit needs the other half.
    if terms <= MAX_TERMS and needed <= allowed:
        return
    size = (
        f"{terms:,} columns and need {needed / 1e9:,.1f} GB for {rows:,} rows"
        if terms < 10**30
        else "more than 1e30 columns"
    )
    raise InputError(
        f"The expansion would have {size}. The limits are {MAX_TERMS:,} columns and "
        f"{allowed / 1e9:,.1f} GB. Lower the degree, drop the interactions or use fewer columns."
    )
