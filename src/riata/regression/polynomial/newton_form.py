"""A polynomial Σ aₖ·pₖ(x) in Newton's basis, evaluated with about 32 digits.

Each number is an unevaluated sum high + low, in which low collects the roundings of high.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np

from riata.features.orthogonal import NewtonBasis
from riata.regression.polynomial.decimal_solver import Decimals
from riata.support.arrays import Floats
from riata.support.compiled import strict_kernel
from riata.support.native import fma

# Points handled side by side, so that the inner loops use vector registers and the first cache.
_WIDTH = 128


@dataclass(frozen=True)
class NewtonForm:
    """The rows of `table` are the basis's nodes and steps, then the high and low parts of a."""

    table: Floats

    @classmethod
    def of(cls, basis: NewtonBasis, coef: Decimals) -> Self:
        high = [float(value) for value in coef]
        low = [float(value - Decimal(part)) for value, part in zip(coef, high, strict=True)]
        nodes, steps = basis.nodes[: len(coef) - 1], basis.steps[: len(coef) - 1]
        return cls(np.array([[*nodes, 0.0], [*steps, 0.0], high, low]))

    def __call__(self, x: Floats) -> Floats:
        values = np.empty(len(x))
        _evaluate(self.table, x, values)
        return values

    def residual_sums(
        self, x: Floats, y: Floats, weights: Floats | None
    ) -> tuple[list[Decimal], float]:
        """Σ w·r·pₖ for each k, and Σ w·r², of the residuals r."""
        sums = np.zeros((self.table.shape[1], 2, _WIDTH))
        squares = _sum_residuals(
            self.table, x, y, np.empty(0) if weights is None else weights, sums
        )
        return [Decimal(high) + Decimal(low) for high, low in sums[:, :, 0].tolist()], squares


@strict_kernel
def _add(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    total = a + b
    kept = total - a
    return total, ((a - (total - kept)) + (b - kept)) + (a_low + b_low)


@strict_kernel
def _next_factor(a: float, a_low: float, x: float, node: float, step: float) -> tuple[float, float]:
    """a·(x − node)·step. The step is a power of two."""
    gap, gap_low = _add(x, 0.0, -node, 0.0)
    gap, gap_low = gap * step, gap_low * step
    product = a * gap
    return product, fma(a, gap_low, fma(a_low, gap, fma(a, gap, -product)))


@strict_kernel
def _horner(table: Floats, x: Floats, high: Floats, low: Floats) -> None:
    for i in range(len(x)):
        high[i], low[i] = table[2, -1], table[3, -1]
    for k in range(table.shape[1] - 2, -1, -1):
        node, step, coef, coef_low = table[0, k], table[1, k], table[2, k], table[3, k]
        for i in range(len(x)):
            term, term_low = _next_factor(high[i], low[i], x[i], node, step)
            high[i], low[i] = _add(term, term_low, coef, coef_low)


@strict_kernel
def _evaluate(table: Floats, x: Floats, values: Floats) -> None:
    low = np.empty(_WIDTH)
    for first in range(0, len(x), _WIDTH):
        high = values[first : first + _WIDTH]
        _horner(table, x[first : first + _WIDTH], high, low)
        for i in range(len(high)):
            high[i] += low[i] if abs(high[i]) < np.inf else 0.0


@strict_kernel
def _sum_residuals(table: Floats, x: Floats, y: Floats, weights: Floats, sums: Floats) -> float:
    """Leaves each Σ w·r·pₖ in sums[k, :, 0], and returns Σ w·r². Empty weights are ones."""
    high, low = np.empty(_WIDTH), np.empty(_WIDTH)
    squares = squares_low = 0.0
    for first in range(0, len(x), _WIDTH):
        points = x[first : first + _WIDTH]
        _horner(table, points, high, low)
        block_squares = 0.0
        for i in range(len(points)):
            residual, residual_low = _add(y[first + i], 0.0, -high[i], -low[i])
            residual, residual_low = _add(residual, 0.0, residual_low, 0.0)
            weight = weights[first + i] if len(weights) else 1.0
            high[i], low[i] = _next_factor(residual, residual_low, weight, 0.0, 1.0)
            block_squares += high[i] * residual
        squares, squares_low = _add(squares, squares_low, block_squares, 0.0)
        for k in range(len(sums)):
            node, step, total, total_low = table[0, k], table[1, k], sums[k, 0], sums[k, 1]
            for i in range(len(points)):
                total[i], total_low[i] = _add(total[i], total_low[i], high[i], low[i])
                high[i], low[i] = _next_factor(high[i], low[i], points[i], node, step)
    for k in range(len(sums)):
        total, total_low = sums[k, 0], sums[k, 1]
        for i in range(1, _WIDTH):
            total[0], total_low[0] = _add(total[0], total_low[0], total[i], total_low[i])
    return squares + squares_low
