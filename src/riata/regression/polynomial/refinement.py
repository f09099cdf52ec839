"""Fit the powers of one column, refining against the data when float64 sums are not enough."""

import math
from dataclasses import dataclass
from decimal import Decimal, localcontext

import numpy as np

from riata.features.orthogonal import NewtonBasis
from riata.objective.penalties.elastic_net import ElasticNet
from riata.regression.polynomial.decimal_solver import Decimals, PowerSystem, decimals, precision
from riata.regression.polynomial.newton_form import NewtonForm
from riata.support.arrays import EPSILON, Floats

_TARGET = Decimal("1e-13")  # The relative error allowed in each coefficient, by a cautious bound.
_ROUNDING = 4 * EPSILON  # The typical relative error of a float64 moment.
_REFINEMENTS = 3  # Each gains at least 8 digits, and refined sums hold 32.


@dataclass(frozen=True)
class PowerFit:
    """Arrays are aligned with the powers. Means are under the weights."""

    coef: Floats
    form: NewtonForm
    unique: bool
    objective: float
    violation: float
    residual_rms: float
    r_squared: float
    sensitivities: Floats  # Without a penalty, √diag (XᵀWX)⁻¹ for weights that sum to 1.


def fit_powers(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    powers: list[int],
    l1: float,
    l2: float,
    standardize: bool,
) -> PowerFit:
    """`powers` starts with 0 if there is an intercept. `l1` and `l2` are the penalty's parts."""
    # In units of a power of two near y's size, no square overflows and nothing is rounded.
    low, high = y.min(), y.max()
    unit = math.ldexp(1.0, math.frexp(max(high, -low))[1] - 1)
    y, l1 = y / unit, l1 / unit
    basis = NewtonBasis.learn(x, max(powers), weights)
    gram, products = basis.moments(x, y, weights)
    total = gram[0, 0]
    square = _sum_of_squares(y, weights) / total
    spread = math.sqrt(
        square if powers[0] else _sum_of_squares(y - products[0] / total, weights) / total
    )

    with localcontext(precision(basis, l1)):
        system = PowerSystem(basis, decimals(gram) / Decimal(total), powers, l1, l2, standardize)
        fit = _Refinement(system, basis, decimals(products) / Decimal(total), Decimal(square))
        for _ in range(_REFINEMENTS):
            if fit.accurate():
                break
            fit.refine(x, y, weights, Decimal(total))
        unique, coef = system.determined(), fit.coef
        penalty = system.thresholds @ abs(coef) + system.ridge @ (coef * coef) / 2
        # What is left of a true zero is only noise, and would read as a real term.
        lost = (unique and l1 == l2 == 0) & (abs(coef) <= fit.errors())
        lost |= system.penalized if powers[0] == 0 and low == high else system.constant
        return PowerFit(
            coef=np.where(lost, 0.0, (coef * Decimal(unit)).astype(np.float64)),
            form=NewtonForm.of(basis, system.to_newton @ coef * Decimal(unit)),
            unique=unique,
            objective=float((fit.mean_square / 2 + penalty) * Decimal(unit) ** 2),
            violation=_violation(fit, spread),
            residual_rms=float(fit.mean_square.sqrt()) * unit,
            r_squared=_r_squared(fit, centred=powers[0] == 0),
            sensitivities=np.sqrt(abs(system.variances())).astype(np.float64),
        )


def _sum_of_squares(values: Floats, weights: Floats | None) -> float:
    return float(values @ (values if weights is None else values * weights))


class _Refinement:
    """A solution, the moments of y that it came from, and a bound on their error."""

    def __init__(
        self, system: PowerSystem, basis: NewtonBasis, products: Decimals, square: Decimal
    ):
        self.system, self.basis, self.products = system, basis, products
        self.coef = system.minimise(products, 0 * system.spreads)
        self.fitted = system.seen @ self.coef
        self.mean_square = max(Decimal(0), square - self._gain(self.fitted, products))

        gram = system.gram.astype(np.float64)
        norms = np.sqrt(gram.diagonal())
        least = np.linalg.eigvalsh(gram / norms / norms[:, None])[0]
        self._norms, self._rounding = decimals(norms), Decimal(_ROUNDING / math.sqrt(abs(least)))
        self._size = square.sqrt() + self._norms @ abs(self.fitted)
        self.noise = self._rounding * self._size  # The error of the fitted values.
        self._square_noise = Decimal(_ROUNDING) * self._size**2

    def _gain(self, change: Decimals, pull: Decimals) -> Decimal:
        """How much the mean squared residual falls when the Newton coefficients move."""
        return Decimal(change @ (2 * pull - self.system.gram @ change))

    def errors(self) -> Decimals:
        """A bound on each coefficient's error."""
        return np.array([self.noise * abs(value).sqrt() for value in self.system.variances()])

    def accurate(self) -> bool:
        coefficients = (self.errors() / _TARGET <= abs(self.coef)).all()
        return bool(coefficients and self._square_noise <= 10 * _TARGET * self.mean_square)

    def refine(self, x: Floats, y: Floats, weights: Floats | None, total: Decimal) -> None:
        """Correct the moments by those of the residuals, which are summed with 32 digits."""
        sums, squares = NewtonForm.of(self.basis, self.fitted).residual_sums(x, y, weights)
        pull, square = np.array(sums) / total, Decimal(squares) / total
        self.products = self.system.gram @ self.fitted + pull
        self.coef = self.system.minimise(self.products, self.coef)
        change = self.system.seen @ self.coef - self.fitted
        self.fitted = self.fitted + change
        self.mean_square = max(Decimal(0), square - self._gain(change, pull))
        self.noise = self._rounding * (self._norms @ abs(change) + Decimal(_ROUNDING) * self._size)
        self._square_noise = Decimal(_ROUNDING) * square
        if self.mean_square <= self.noise**2:
            self.mean_square = Decimal(0)


def _r_squared(fit: _Refinement, centred: bool) -> float:
    gram, fitted = fit.system.gram, fit.fitted.copy()
    if centred:
        fitted[0] = -(gram[0, 1:] @ fitted[1:]) / gram[0, 0]
    explained = fitted @ gram @ fitted
    total = explained + fit.mean_square
    return float(explained / total) if total > fit.noise**2 else math.nan


def _violation(fit: _Refinement, spread: float) -> float:
    """The certificate of the polynomial as held, allowing for the error of the moments."""
    system, coef, sigma = fit.system, fit.coef, fit.system.spreads
    pull = (system.seen.T @ fit.products - system.moments @ coef - system.ridge * coef) / sigma
    pulls = np.array([pull - fit.noise, pull + fit.noise], dtype=np.float64)
    coefs = np.array([np.sign(coef)] * 2, dtype=np.float64)
    unbounded = np.full(len(coef), np.inf)
    l1 = (system.thresholds / sigma).astype(np.float64)
    penalty = ElasticNet(l1, np.zeros(len(coef)), -unbounded, unbounded)
    return float(penalty.violations(pulls, coefs, np.ones(2), spread or 1.0).max())
