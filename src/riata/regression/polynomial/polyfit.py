"""`polyfit`: a polynomial in one variable, right to the last digits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.engine.inference import Inference
from riata.engine.results import Solution
from riata.features.orthogonal import weighted_points
from riata.features.polynomial import power_name
from riata.regression.polynomial.newton_form import NewtonForm
from riata.regression.polynomial.refinement import PowerFit, fit_powers
from riata.support.arrays import Floats, as_floats
from riata.support.checks import penalty_parts, whole_number
from riata.support.errors import InputError

# The work grows as the fifth power of the degree, and takes seconds here.
MAX_DEGREE = 100
_TOLERANCE = 1e-6  # The certificate's default everywhere; these fits reach rounding error.


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class PolynomialFit(Solution):
    """`coef` is aligned with `powers`.

    `predict` does not use it: at a high degree, merely rounding the coefficients ruins the fit.
    """

    powers: tuple[int, ...]
    form: NewtonForm

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """The polynomial at a number, at each of an array of them, or down a single column."""
        x = _one_column(X, "x")
        values = self.form(x.ravel()).reshape(x.shape)
        return values[()] if offset is None else values + _one_column(offset, "offset")

    __call__ = predict

    def summary(self, names: Sequence[str] | str | None = None, level: float = 0.95) -> str:
        """A table of the terms. `names` is the variable's name, or one name for each term."""
        if names is None or isinstance(names, str):
            names = [power_name(names or "x", power) for power in self.powers]
        return Solution.summary(self, names, level)

    def __repr__(self) -> str:
        degree = max(self.powers, default=0)
        return Solution.__repr__(self).replace("Solution:", f"PolynomialFit: degree {degree},")


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    degree: int | None = None,
    lam: float = 0.0,
    l1_ratio: float = 0.0,
    standardize: bool = False,
    intercept: bool = True,
    *,
    powers: Iterable[int] | None = None,
    weights: ArrayLike | None = None,
) -> PolynomialFit:
    """Fit y by the powers 1 … `degree` of x, or by the listed `powers`.

    The objective is that of `solve` on those columns, had the powers been taken without rounding.
    With too few distinct x to fix the polynomial, the result is the least-norm one of many and
    its `unique` is False.
    """
    chosen = _powers(degree, powers)
    if not chosen and not intercept:
        raise InputError("With no powers and no intercept there is nothing to fit.")
    points, targets = _one_column(x, "x"), _one_column(y, "y")
    if points.ndim != 1 or targets.ndim != 1:
        raise InputError(
            f"x has shape {points.shape} and y {targets.shape}, but polyfit takes one column of "
            "each. For several, use solve(polynomial_features(X, degree), y, lam=0)."
        )
    if len(points) != len(targets):
        raise InputError(f"x has {len(points)} values, but y has {len(targets)}.")
    (points, w), (targets, _) = weighted_points(points, weights), weighted_points(targets, weights)

    first = int(bool(intercept))
    fit = fit_powers(
        points, targets, w, [0] * first + chosen, *penalty_parts(lam, l1_ratio), standardize
    )
    if not (np.isfinite(fit.coef).all() and np.isfinite(fit.form.table).all()):
        raise InputError("The coefficients overflow. Rescale x or y, or lower the degree.")
    plain = lam == 0 or not chosen
    return PolynomialFit(
        coef=fit.coef[first:],
        intercept=float(fit.coef[0]) if intercept else 0.0,
        lam=float(lam),
        objective=fit.objective,
        violation=fit.violation,
        converged=fit.violation <= _TOLERANCE,
        unique=fit.unique or not plain,
        inference=_inference(fit, len(points), first) if plain and fit.unique else None,
        powers=tuple(chosen),
        form=fit.form,
    )


def _one_column(values: object, name: str) -> Floats:
    array = as_floats(values, name)
    return array[:, 0] if array.shape[1:] == (1,) else array


def _powers(degree: int | None, powers: Iterable[int] | None) -> list[int]:
    if (degree is None) == (powers is None):
        raise InputError("Give either degree or powers, such as degree=3 or powers=[1, 3].")
    if powers is not None and not isinstance(powers, Iterable):
        raise InputError(f"powers is {powers!r}. Give a list, such as powers=[2].")
    listed = [] if powers is None else [whole_number(power, "A power", 1) for power in powers]
    top = max(listed, default=0) if degree is None else whole_number(degree, "degree", 0)
    if top > MAX_DEGREE:
        raise InputError(
            f"The degree is {top:,}, but the limit is {MAX_DEGREE}. For a more flexible curve, "
            'fit the terms of riata.features.learn_basis("spline", x, size).'
        )
    if len(set(listed)) < len(listed):
        raise InputError(f"powers is {listed}, which lists a power twice. Give each once.")
    return listed if degree is None else list(range(1, top + 1))


def _inference(fit: PowerFit, rows: int, first: int) -> Inference:
    freedom = rows - len(fit.coef)
    noise = fit.residual_rms / math.sqrt(freedom) if freedom else math.nan
    errors = fit.sensitivities * noise
    return Inference(
        standard_errors=errors[first:],
        intercept_standard_error=float(errors[0]) if first else None,
        residual_sd=noise * math.sqrt(rows),
        degrees_of_freedom=freedom,
        r_squared=fit.r_squared,
    )
