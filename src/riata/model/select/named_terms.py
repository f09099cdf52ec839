"""A fit's terms as users know them: by name, and in their columns' own units."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from itertools import product
from typing import Self

import numpy as np

from riata.features import OrthogonalPolynomial, Polynomial
from riata.features.encoding import Encoding
from riata.features.expansion import Curve, Expansion
from riata.features.knots import Axis, Knots
from riata.features.polynomial import power_name
from riata.model.schema.variables import Variables
from riata.support.arrays import Floats, Indices

_LARGEST = 1e308


def term_names(variables: Variables, encoding: Encoding) -> list[str]:
    """A distinct name for each term of an encoding."""
    names = expanded_names(variables, encoding.expansion)
    return distinct_names(names[source] for source in encoding.sources.tolist())


def expanded_names(variables: Variables, expansion: Expansion) -> list[str]:
    """For each column of the expanded design."""
    names = list[str]()
    for number, curve in zip(variables.numbers, expansion.curves, strict=True):
        names += [number.name] if curve is None else _curve_names(number.name, curve)
    names += [f"{variables.numbers[j].name} (missing)" for j in expansion.gappy]
    for category in variables.categories:
        names += category.slot_names()
    names += variables.sparse
    for pair in expansion.pairs:
        sides = (_cell_names(variables, axis) for axis in (pair.first, pair.second))
        names += map(" × ".join, product(*sides))
    return names


def distinct_names(names: Iterable[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for name in names:
        while name in distinct:  # A column may be called x^2 already.
            name += "'"
        distinct[name] = None
    return list(distinct)


def _cell_names(variables: Variables, axis: Axis) -> list[str]:
    if axis.knots:
        return Knots(axis.knots).names([variables.numbers[axis.input].name])
    category = variables.categories[axis.input - len(variables.numbers)]
    names = dict(zip(axis.cells, category.slot_names(), strict=True))
    return [*(names[cell] for cell in range(axis.size - 1)), f"{category.name}=(other)"]


def _curve_names(name: str, curve: Curve) -> list[str]:
    if not isinstance(curve.basis, Polynomial | OrthogonalPolynomial):
        return curve.basis.names([name])
    sign = "-" if curve.origin > 0 else "+"
    base = f"({name} {sign} {abs(curve.origin):.15g})" if curve.origin else name
    return [name, *(power_name(base, power) for power in range(2, curve.size + 1))]


@dataclass(frozen=True)
class Shown:
    """The linear map from fitted to displayed coefficients, with the intercept last.

    It is the identity but for `blocks`: a number's terms, and a matrix from their coefficients
    to those of the powers, whose last row adds to the intercept.
    """

    blocks: list[tuple[Indices, Floats]]

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        expansion, blocks = encoding.expansion, []
        bounds = np.searchsorted(encoding.sources, expansion.number_starts).tolist()
        for j, curve in enumerate(expansion.curves):
            if curve is not None and isinstance(curve.basis, Polynomial | OrthogonalPolynomial):
                terms = np.arange(bounds[j], bounds[j + 1])
                own = encoding.sources[terms] - expansion.number_starts[j]
                blocks.append((terms, _in_powers(curve)[np.append(own, -1)][:, own]))
        return cls(blocks)

    def apply(self, fitted: Floats) -> Floats:
        """Rows are the terms and then the intercept."""
        shown = fitted.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for terms, matrix in self.blocks:
                shown[terms] = matrix[:-1] @ fitted[terms]
                shown[-1] += matrix[-1] @ fitted[terms]
        return np.nan_to_num(shown)


def _in_powers(curve: Curve) -> Floats:
    """Column k has term k's coefficients of the displayed powers, and last its constant."""
    matrix = np.zeros((curve.size + 1, curve.size))
    if isinstance(curve.basis, OrthogonalPolynomial):
        return _orthogonal_in_powers(curve.basis)
    with np.errstate(over="ignore", under="ignore"):
        np.fill_diagonal(
            matrix, np.minimum(curve.scale ** -np.arange(1.0, curve.size + 1), _LARGEST)
        )
    matrix[-1, 0] = -curve.origin / curve.scale
    return matrix


def _orthogonal_in_powers(basis: OrthogonalPolynomial) -> Floats:
    with localcontext(Context(prec=60, Emax=10**9, Emin=-(10**9))):
        mixing = np.array([[Decimal(value) for value in row] for row in basis.mixing], dtype=object)
        powers = basis.newton.in_powers(Decimal) @ mixing.T
    matrix: Floats = np.roll(powers.astype(np.float64), -1, axis=0)
    return matrix.clip(-_LARGEST, _LARGEST)
