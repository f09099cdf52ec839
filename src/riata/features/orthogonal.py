"""Polynomials in one column that stay well conditioned at any degree.

Newton's polynomials on Leja nodes, p₀ = 1 and pₖ₊₁ = pₖ·(x − nodeₖ)·stepₖ, are what Gaussian
elimination with partial pivoting makes of the powers. Being products, their values are right to
a few roundings wherever the points lie: in clusters, far from zero or with outliers, where the
three-term recurrence of orthogonal polynomials loses every digit.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from riata.features.basis import Basis, as_columns, check_size
from riata.support.arrays import Floats, as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError

_BLOCK_ROWS = 8192  # A block of a few dozen terms stays in the second-level cache.


class NewtonBasis(msgspec.Struct, frozen=True):
    """The polynomials p₀ … p_degree. All but the first `rank` vanish on the training points."""

    nodes: list[float]
    steps: list[float]
    rank: int

    @classmethod
    def learn(cls, x: Floats, degree: int, weights: Floats | None = None) -> Self:
        """Put each node where the last polynomial is largest, and scale the next to match."""
        values = np.ones(len(x)) if weights is None else np.sqrt(weights / weights.max())
        scratch = np.empty(len(x))
        nodes: list[float] = []
        steps: list[float] = []
        peak, rank = int(values.argmax()), 1
        with np.errstate(under="ignore"):
            while rank <= degree:
                nodes.append(float(x[peak]))
                values *= np.abs(np.subtract(x, nodes[-1], out=scratch), out=scratch)
                peak = int(values.argmax())
                if values[peak] == 0:
                    steps.append(steps[0] if steps else 1.0)
                    break
                # A power of two, so that scaling never rounds.
                steps.append(math.ldexp(1.0, min(1023, 1 - math.frexp(values[peak])[1])))
                values *= steps[-1]
                rank += 1
        spare = range(degree - len(nodes))
        return cls(nodes + [nodes[k % rank] for k in spare], steps + steps[-1:] * len(spare), rank)

    def values(self, x: Floats) -> Floats:
        """The (rank, points) values of the polynomials that do not vanish."""
        values = np.ones((self.rank, len(x)))
        for k in range(1, self.rank):
            np.subtract(x, self.nodes[k - 1], out=values[k])
            values[k] *= self.steps[k - 1]
            values[k] *= values[k - 1]
        return values

    def moments(self, x: Floats, y: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
        """Σ w·p·pᵀ and Σ w·p·y over the points."""
        gram, products = np.zeros((self.rank, self.rank)), np.zeros(self.rank)
        for start in range(0, len(x), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            values = self.values(x[rows])
            weighted = values if weights is None else values * weights[rows]
            gram += weighted @ values.T
            products += weighted @ y[rows]
        return (gram + gram.T) / 2, products

    def in_powers(self, number: type) -> NDArray[Any]:
        """Column k holds pₖ's coefficients of 1, x, x², …, as Fractions or Decimals."""
        table = np.full((len(self.nodes) + 1,) * 2, number(0), dtype=object)
        table[0, 0] = number(1)
        for k, (node, step) in enumerate(zip(self.nodes, self.steps, strict=True)):
            scaled = table[: k + 1, k] * number(step)
            table[1 : k + 2, k + 1] = scaled
            table[: k + 1, k + 1] -= scaled * number(node)
        return table

    def from_powers(self, number: type) -> NDArray[Any]:
        """The inverse of `in_powers`, by x·pₖ = nodeₖ·pₖ + pₖ₊₁/stepₖ."""
        nodes = np.array([number(node) for node in self.nodes], dtype=object)
        steps = np.array([number(step) for step in self.steps], dtype=object)
        table = np.full((len(nodes) + 1,) * 2, number(0), dtype=object)
        table[0, 0] = number(1)
        for k in range(1, len(table)):
            table[:k, k] = table[:k, k - 1] * nodes[:k]
            table[1 : k + 1, k] += table[:k, k - 1] / steps[:k]
        return table


class OrthogonalPolynomial(Basis, frozen=True, tag="orthogonal"):
    """Polynomials of degree 1, 2, … in one column, uncorrelated on the training points, where
    each has mean 0 and variance 1. The first k terms serve for a fit of degree k.

    m distinct points support only m − 1 terms, so `degree` may be less than was asked for.
    """

    newton: NewtonBasis
    mixing: list[list[float]]  # Term k is Σⱼ mixing[k][j]·pⱼ.

    @classmethod
    def learn(cls, X: object, degree: int, weights: object = None) -> Self:
        x, w = weighted_points(as_columns(X, 1)[:, 0], weights)
        degree = min(whole_number(degree, "degree", 1), len(x) - 1)
        check_size(len(x), degree)
        newton = NewtonBasis.learn(x, degree, w)
        kept = newton.rank - 1
        newton = NewtonBasis(newton.nodes[:kept], newton.steps[:kept], newton.rank)
        gram, _ = newton.moments(x, x, w)
        mixing = np.tril(np.linalg.inv(np.linalg.cholesky(gram / gram[0, 0])))
        return cls(newton, mixing[1:].tolist())

    @property
    def degree(self) -> int:
        return len(self.mixing)

    def expand(self, X: object) -> Floats:
        x = as_columns(X, 1)[:, 0]
        check_size(len(x), self.degree)
        return (self._mixing() @ self.newton.values(x)).T

    def names(self, columns: Sequence[str]) -> list[str]:
        return [f"P{k}({columns[0]})" for k in range(1, self.degree + 1)]

    def to_powers(self, coef: object, intercept: float = 0.0) -> tuple[Floats, float]:
        """The same polynomial as (coefficients of x, x², …; intercept), for display.

        Keep predicting with `expand`: at a high degree, rounding these ruins the fit.
        """
        coef = as_floats(coef, "coef")
        newton = [Fraction(value) for value in coef @ self._mixing()[: len(coef)]]
        newton[0] += Fraction(float(intercept))
        powers = self.newton.in_powers(Fraction)[: len(coef) + 1] @ np.array(newton)
        return powers[1:].astype(np.float64), float(powers[0])

    def _mixing(self) -> Floats:
        return np.array(self.mixing).reshape(self.degree, self.newton.rank)


def weighted_points(x: Floats, weights: object) -> tuple[Floats, Floats | None]:
    """The points of positive weight, and their weights."""
    from riata.design.sample import as_weights  # Here, so that naming terms loads no kernels.

    if len(x) == 0:
        raise InputError("There are no points. Give at least one.")
    if (w := as_weights(weights, len(x))) is None:
        return x, None
    if w.max() == 0:
        raise InputError("Every weight is zero. Give at least one row a positive weight.")
    return x[w > 0], np.ldexp(w[w > 0], -math.frexp(w.max())[1])
