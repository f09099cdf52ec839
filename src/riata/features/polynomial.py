"""Powers and products of columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from math import comb

import numpy as np

from riata.features.basis import Basis, as_columns, check_size
from riata.support.arrays import Floats
from riata.support.checks import whole_number
from riata.support.errors import InputError

# Beyond this the powers of 2 overflow and those of ½ vanish.
_MAX_DEGREE = 1000


class Polynomial(Basis, frozen=True, tag="polynomial"):
    """Monomials of degree 1 to `degree`, lowest degree first: a, b, a², ab, b², a³, …

    `interactions=False` leaves out products of different columns, and `powers=False` leaves out
    terms in which a column is repeated.
    """

    columns: int
    degree: int
    interactions: bool = True
    powers: bool = True

    def __post_init__(self) -> None:
        if whole_number(self.degree, "degree", 1) > _MAX_DEGREE:
            raise InputError(f"degree is {self.degree:,}, but the limit is {_MAX_DEGREE:,}.")

    @property
    def size(self) -> int:
        """The number of terms, found without listing them."""
        if not self.interactions:
            return self.columns * self._top_degree
        if self.powers:
            return comb(self.columns + self.degree, self.degree) - 1
        return sum(comb(self.columns, k) for k in range(1, self.degree + 1))

    @property
    def _top_degree(self) -> int:
        return self.degree if self.powers or self.interactions else 1

    def expand(self, X: object) -> Floats:
        X = as_columns(X, self.columns)
        check_size(len(X), self.size)
        terms = np.empty((len(X), self.size), order="F")
        terms[:, : self.columns] = X
        try:
            with np.errstate(over="raise", under="ignore"):
                self._multiply_out(terms)
        except FloatingPointError:
            row, column = np.unravel_index(np.abs(X).argmax(), X.shape)
            raise InputError(
                f"X has {X[row, column]:g} at row {row}, column {column} (counting from 0), which "
                f"overflows at degree {self.degree}. Rescale the column or lower the degree."
            ) from None
        return terms

    def _multiply_out(self, terms: Floats) -> None:
        # starts[j] is where the last degree's terms whose first factor is column j begin.
        starts = list(range(self.columns + 1))
        for _ in range(1, self._top_degree):
            following = [starts[-1]]
            for j in range(self.columns):
                first = starts[j] if self.powers else starts[j + 1]
                last = starts[-1] if self.interactions else starts[j + 1]
                following.append(following[-1] + last - first)
                target = terms[:, following[-2] : following[-1]]
                np.multiply(terms[:, j : j + 1], terms[:, first:last], out=target)
            starts = following

    def factors(self) -> Iterator[tuple[int, ...]]:
        """For each term, the columns that are multiplied: (0, 0, 2) is x₀²x₂."""
        choose = combinations_with_replacement if self.powers else combinations
        for degree in range(1, self._top_degree + 1):
            if self.interactions:
                yield from choose(range(self.columns), degree)
            else:
                yield from ((j,) * degree for j in range(self.columns))

    def names(self, columns: Sequence[str]) -> list[str]:
        check_size(0, self.size)
        return [
            "*".join(power_name(columns[j], power) for j, power in Counter(factors).items())
            for factors in self.factors()
        ]


def power_name(column: str, power: int) -> str:
    """The first power of x is named x, and the second x^2."""
    return column if power == 1 else f"{column}^{power}"


def polynomial_features(
    X: object, degree: int, *, interactions: bool = True, powers: bool = True
) -> Floats:
    """Every product of up to `degree` columns of X, in float64 and without a constant column.

    Two columns at degree 2 give a, b, a², ab, b². `interactions=False` keeps powers only, and
    `powers=False` keeps interactions only. A 1-D X is one column. The result is dense.
    """
    degree = whole_number(degree, "degree", 1)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2:  # Before a sparse or lazy X is made dense.
        check_size(shape[0], Polynomial(shape[1], degree, interactions, powers).size)
    X = as_columns(X)
    return Polynomial(X.shape[1], degree, interactions, powers).expand(X)
