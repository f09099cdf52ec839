"""Standard errors, confidence intervals and the summary table of an unpenalized fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riata.design import Scaling
from riata.support.arrays import Floats
from riata.support.checks import as_number
from riata.support.errors import InputError
from riata.support.text import text_table


@dataclass(frozen=True, slots=True)
class Inference:
    """Classical inference, which assumes independent rows and a model fixed before the data.

    With several targets each field has a last axis for them. A term that the data cannot
    estimate, such as a constant column, has NaN.
    """

    standard_errors: Floats
    intercept_standard_error: float | Floats | None  # None without an intercept
    residual_sd: float | Floats | None  # None, like r_squared, unless the loss is squared
    degrees_of_freedom: float  # infinite where the normal distribution applies
    r_squared: float | Floats | None

    @classmethod
    def of_least_squares(
        cls,
        whitening: Floats,
        scaling: Scaling,
        intercept: bool,
        rows: int,
        mean_squared_error: float | Floats,
        target_variance: float | Floats,
    ) -> "Inference":
        """Cov(β) = G⁻¹ · MSE / (rows − parameters), with G⁻¹ = BᵀB for B = `whitening`."""
        freedom = rows - len(whitening) - intercept
        noise = np.sqrt(mean_squared_error / freedom) if freedom else mean_squared_error * np.nan
        basis = whitening * scaling.inverse
        lengths = np.sqrt(np.vecdot(whitening.T, whitening.T)) * scaling.inverse
        lengths[scaling.spread == 0] = np.nan
        centre = basis @ scaling.centre
        return cls(
            np.multiply.outer(lengths, noise),
            np.sqrt(1 + centre @ centre) * noise if intercept else None,
            np.sqrt(rows) * noise,
            freedom,
            1 - mean_squared_error / np.where(target_variance > 0, target_variance, np.nan),
        )

    @classmethod
    def of_likelihood(
        cls, basis: Floats, scaling: Scaling, intercept: bool, freedom: float
    ) -> "Inference":
        """Cov(β, b) = BᵀB for the rows B of `basis`, whose last column is the intercept's."""
        slopes = np.linalg.norm(basis[:, :-1], axis=0) * scaling.inverse
        slopes[scaling.spread == 0] = np.nan
        constant = basis[:, -1] - basis[:, :-1] @ (scaling.centre * scaling.inverse)
        return cls(
            slopes, float(np.linalg.norm(constant)) if intercept else None, None, freedom, None
        )

    def margin(self, level: float) -> float:
        """How many standard errors a confidence interval extends to each side."""
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, (1 + as_level(level)) / 2))

    def p_values(self, ratios: Floats) -> Floats:
        """Two-sided, for estimates over their standard errors."""
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(self.degrees_of_freedom, -np.abs(ratios)))

    def confidence_intervals(self, coef: Floats, level: float = 0.95) -> Floats:
        """The lower and upper end for each coefficient, along a new last axis."""
        half_width = self.margin(level) * self.standard_errors
        return np.stack([coef - half_width, coef + half_width], axis=-1)

    def summary(
        self, names: Sequence[str], coef: Floats, intercept: float, level: float = 0.95
    ) -> str:
        """A table with a row for each term of a single target."""
        errors, freedom = self.standard_errors, self.degrees_of_freedom
        if self.intercept_standard_error is not None:
            names, coef = ["(intercept)", *names], np.append(intercept, coef)
            errors = np.append(self.intercept_standard_error, errors)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = coef / errors
        half_width = self.margin(level) * errors
        columns = {
            "estimate": coef,
            "std. error": errors,
            "z" if freedom == np.inf else "t": ratios,
            "p": self.p_values(ratios),
            f"{50 * (1 - level):g}%": coef - half_width,
            f"{50 * (1 + level):g}%": coef + half_width,
        }
        table = format_table(names, columns)
        if self.residual_sd is None:
            return table
        return (
            f"{table}\nResidual standard deviation {self.residual_sd:.6g} on {freedom:g} "
            f"degrees of freedom; R² = {self.r_squared:.6g}"
        )

    def of_target(self, target: int) -> "Inference":
        def own(values: float | Floats | None) -> float | None:
            return None if values is None else float(np.asarray(values)[target])

        return Inference(
            self.standard_errors[:, target],
            own(self.intercept_standard_error),
            own(self.residual_sd),
            self.degrees_of_freedom,
            own(self.r_squared),
        )


def as_level(level: float) -> float:
    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level is {level}. Use a value between 0 and 1, such as 0.95.")
    return level


def format_table(names: Sequence[str], columns: dict[str, Floats]) -> str:
    """Aligned text, with a row for each name."""
    cells = [[title, *(f"{value:.6g}" for value in values)] for title, values in columns.items()]
    return "\n".join(text_table(list(zip(["", *map(str, names)], *cells, strict=True))))
