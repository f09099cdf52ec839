"""Choosing a basis by name, or making one from a Python function."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from riata.features.basis import Basis, as_columns, check_size
from riata.features.knots import Knots
from riata.features.local import BoundedSpline, Gaussian, Spline
from riata.features.orthogonal import OrthogonalPolynomial
from riata.features.polynomial import Polynomial
from riata.support.arrays import Floats, as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError

BasisFunction = Callable[[Floats], object]

# The type of a field that msgspec is to save and load. A Python function cannot be saved.
SavedBasis = Polynomial | OrthogonalPolynomial | Gaussian | Spline | BoundedSpline | Knots


class FunctionBasis(Basis, frozen=True, tag="function"):
    """A caller's function from X to (rows, terms). It is given a 1-D array if X has one column."""

    function: BasisFunction
    columns: int
    size: int

    @classmethod
    def learn(cls, X: object, function: BasisFunction) -> Self:
        X = as_columns(X)
        return cls(function, X.shape[1], _call(function, X).shape[1])

    def expand(self, X: object) -> Floats:
        terms = _call(self.function, as_columns(X, self.columns))
        if terms.shape[1] != self.size:
            raise InputError(
                f"The basis function gave {terms.shape[1]} terms, but {self.size} in training. "
                "It must give the same terms for any rows."
            )
        return terms

    def names(self, columns: Sequence[str]) -> list[str]:
        name = getattr(self.function, "__name__", "")
        name = name if name.isidentifier() else "f"
        arguments = ", ".join(columns) if len(columns) <= 3 else "X"
        if self.size == 1:
            return [f"{name}({arguments})"]
        return [f"{name}{k + 1}({arguments})" for k in range(self.size)]


def _call(function: BasisFunction, X: Floats) -> Floats:
    given = np.array(X[:, 0] if X.shape[1] == 1 else X)  # A copy, which the function may change.
    terms = as_floats(function(given), "The basis function's result")
    if terms.ndim not in (1, 2) or len(terms) != len(X):
        raise InputError(
            f"The basis function gave shape {terms.shape} for {len(X)} rows. "
            "Return (rows, terms), as np.column_stack does."
        )
    return as_columns(terms)


def learn_basis(
    kind: str | BasisFunction, X: object, size: int = 3, *, weights: object = None
) -> SavedBasis | FunctionBasis:
    """A basis suited to the training rows X.

    `kind` is "polynomial" (with interactions), "powers" (without) or "orthogonal" (one column,
    under `weights`), for which `size` is the degree; "gaussian" or "spline", for which it is the
    number of terms a column; or a function.
    """
    if callable(kind):
        return FunctionBasis.learn(X, kind)
    size = whole_number(size, "size", 1)
    match kind:
        case "polynomial" | "powers":
            rows, columns = as_columns(X).shape
            basis = Polynomial(columns, size, interactions=kind == "polynomial")
            check_size(rows, basis.size)
            return basis
        case "orthogonal":
            return OrthogonalPolynomial.learn(X, size, weights)
        case "gaussian":
            return Gaussian.learn(X, size)
        case "spline":
            return Spline.learn(X, size)
    raise InputError(
        f"There is no basis named {kind!r}. Choose 'polynomial', 'powers', 'orthogonal', "
        "'gaussian' or 'spline', or give a function."
    )
