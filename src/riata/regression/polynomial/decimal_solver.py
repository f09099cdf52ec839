"""The normal equations of a polynomial's powers, in as many decimal digits as they need.

The data enter only through moments of Newton's basis, which is well conditioned. All the
ill-conditioning lies in the change from that basis to powers, a table no larger than the degree,
so the extra digits cost the same for ten points as for ten million.
"""

import math
from decimal import Context, Decimal
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.features.orthogonal import NewtonBasis
from riata.support.arrays import Floats
from riata.support.errors import InputError

Decimals = NDArray[Any]

# The 32 digits of the refined moments, and 8 for the basis's own condition and the sums.
_GUARD_DIGITS = 40
_FLOAT_DIGITS = 305  # The largest power of ten that float64 holds, with a little room.


def decimals(values: Floats) -> Decimals:
    return np.array([Decimal(value) for value in values.ravel().tolist()]).reshape(values.shape)


def _growth(basis: NewtonBasis) -> tuple[float, float]:
    """Bounds on log₁₀ of the largest entry of the tables from and to powers."""
    pairs = list(zip(map(abs, basis.nodes), basis.steps, strict=True))
    reach = max((node + 1 / step for node, step in pairs[: basis.rank]), default=1.0)
    factors = (math.log10(1 + node) + math.log10(step) for node, step in pairs[: basis.rank - 1])
    return len(pairs) * math.log10(max(reach, 1)), max(accumulate(factors, initial=0.0))


def precision(basis: NewtonBasis, l1: float) -> Context:
    """A context with enough digits for a `PowerSystem` on this basis."""
    growth = _growth(basis)
    if not max(growth) < _FLOAT_DIGITS:
        raise InputError(
            f"At degree {len(basis.nodes)}, the powers of x or their coefficients overflow. "
            "Shift and scale x to lie near ±1, or lower the degree."
        )
    # Normal equations square the condition number, and the vanishing ridge squares it again.
    digits = 2 * sum(growth) + _GUARD_DIGITS
    if basis.rank <= len(basis.nodes):
        digits = 2 * (digits - _log_below_one(l1)) + _GUARD_DIGITS
    return Context(prec=math.ceil(digits) + 10)


def _log_below_one(value: float) -> float:
    return math.log10(value) if 0 < value < 1 else 0.0


class PowerSystem:
    """Minimises ½cᵀMc − cᵀBᵀm + penalty, for the coefficients c of the given powers.

    B takes c to Newton's basis, where G is the mean of p·pᵀ and m that of p·y; M = BᵀGB.
    Power 0 is the intercept. Build and use it inside the context that `precision` gives.
    """

    def __init__(
        self,
        basis: NewtonBasis,
        gram: Decimals,
        powers: list[int],
        l1: float,
        l2: float,
        scaled: bool,
    ) -> None:
        self.gram = gram
        self.to_newton: Decimals = basis.from_powers(Decimal)[:, powers]
        self.seen = self.to_newton[: basis.rank]  # The other terms vanish on the data.
        self.moments = self.seen.T @ (gram @ self.seen)
        self.penalized = np.array(powers) > 0
        variances = self._column_variances(basis)
        self.constant = self.penalized & (variances == 0)
        self.spreads = np.array([value.sqrt() or Decimal(1) for value in variances])
        scales = (self.spreads if scaled else decimals(np.ones(len(powers)))) * self.penalized
        self.thresholds, self.ridge = scales * Decimal(l1), scales * scales * Decimal(l2)

        # With too few distinct points, a ridge far below any true curvature, and below the L1
        # term, picks the least-norm minimiser without moving the fit.
        self._tie_break = 0 * scales
        if basis.rank <= len(basis.nodes):
            exponent = 2 * _growth(basis)[1] + _GUARD_DIGITS - _log_below_one(l1)
            size = Decimal(10) ** -math.ceil(exponent) / max(1, scales.max()) ** 2
            self._tie_break = scales * scales * size
        self._hessian = self.moments + np.diag(self.ridge + self._tie_break)
        self._table = self._hessian.copy()
        self._free = np.zeros(len(powers), dtype=bool)

    def _column_variances(self, basis: NewtonBasis) -> Decimals:
        """About the mean if there is an intercept, and otherwise about zero."""
        squares = self.moments.diagonal()
        variances = squares if self.penalized.all() else squares - self.moments[0] ** 2 / squares[0]
        floor = Decimal(10) ** -math.ceil(2 * sum(_growth(basis)) + _GUARD_DIGITS)
        return np.asarray(variances * (variances > floor * squares))

    def _free_exactly(self, wanted: NDArray[np.bool_]) -> None:
        """Sweep the table, so that its block for the free coefficients is −(their Hessian)⁻¹."""
        for k in np.flatnonzero(wanted != self._free):
            pivot, column = self._table[k, k], self._table[k].copy()
            ratios = column / pivot
            for i in range(len(column)):
                self._table[i, i:] -= column[i] * ratios[i:]
                self._table[i:, i] = self._table[i, i:]
            self._table[k] = self._table[:, k] = ratios if wanted[k] else -ratios
            self._table[k, k] = -1 / pivot
        self._free = wanted.copy()

    def minimise(self, products: Decimals, start: Decimals) -> Decimals:
        """The best coefficients, given m as `products`.

        Without an L1 term this is one Newton step. With one, each step keeps the signs and stops
        where a coefficient reaches zero; then the one that is pulled hardest is let in.
        """
        target = self.seen.T @ products
        coef = start.copy()
        kinked = (self.thresholds > 0).astype(bool)
        signs = np.array([int(value.compare(0)) for value in coef])
        while True:
            free = ~kinked | (signs != 0)
            self._free_exactly(free)
            pull = target - self._hessian @ coef - self.thresholds * signs
            step = 0 * coef
            step[free] -= self._table[np.ix_(free, free)] @ pull[free]
            crossing = np.flatnonzero(kinked & ((coef + step) * signs < 0))
            if len(crossing):
                first = min(crossing, key=lambda j: -coef[j] / step[j])
                coef = coef - step * (coef[first] / step[first])
                coef[first], signs[first] = Decimal(0), 0
                continue
            coef = coef + step
            if free.all():
                return np.asarray(coef)
            pull = target - self._hessian @ coef
            hardest = max(np.flatnonzero(~free), key=lambda j: abs(pull[j]) / self.thresholds[j])
            # The margin is above all rounding, so the objective falls strictly and cannot cycle.
            if abs(pull[hardest]) <= self.thresholds[hardest] * (1 + Decimal("1e-20")):
                return np.asarray(coef)
            signs[hardest] = int(pull[hardest].compare(0))

    def variances(self) -> Decimals:
        """The diagonal of the inverse Hessian; 0 for a coefficient held at zero."""
        return np.asarray(-self._table.diagonal() * self._free)

    def determined(self) -> bool:
        """Whether the minimiser owes nothing to the tie-break."""
        # This sum counts the directions in which the tie-break is the only curvature.
        return bool(self._tie_break @ self.variances() < Decimal("0.5"))
