"""The results that callers hold: one solution, or a path of them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riata.engine.fits import PathArrays
from riata.engine.inference import Inference, format_table
from riata.engine.prediction import check_like_the_fit, predicted_means
from riata.objective.losses import LOSSES, Loss
from riata.support.arrays import Floats, Indices
from riata.support.checks import as_number
from riata.support.errors import ConvergenceWarning, InputError
from riata.support.text import figure, text_table

if TYPE_CHECKING:
    from riata.engine.path_source import PathSource


@dataclass(slots=True, eq=False)
class Solution:
    """A fit at one lam. With several targets or classes, `coef` is (columns, outputs)."""

    coef: Floats
    intercept: Any  # a float, or one for each output
    lam: float
    objective: float
    violation: float
    converged: bool
    fitted_loss: Loss = LOSSES["squared"]
    classes: NDArray[Any] | None = None
    unique: bool = True  # False if this unpenalized fit is one of many; by default, the least
    inference: Inference | None = field(default=None, repr=False)
    names: list[object] | None = field(default=None, repr=False)  # of a frame's columns
    has_offset: bool = field(default=False, repr=False)

    @property
    def loss(self) -> str:
        return self.fitted_loss.name

    @property
    def standard_errors(self) -> Floats | None:
        """Aligned with `coef`, for a unique, unpenalized fit; otherwise None."""
        return None if self.inference is None else self.inference.standard_errors

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """Means; for logistic loss the probability of `classes[1]`; for multinomial, of each."""
        check_like_the_fit(X, offset, self.names, self.has_offset)
        coefs = self.coef.T.reshape(1, -1, len(self.coef))
        intercepts = np.reshape(self.intercept, (1, -1))
        means = predicted_means(
            X, offset, len(self.coef), None, coefs, intercepts, self.fitted_loss
        )
        return means[:, 0, 0] if self.coef.ndim == 1 else means[:, 0]

    def confidence_intervals(self, level: float = 0.95) -> Floats:
        """The lower and upper end for each coefficient, along a last axis."""
        if self.inference is None:
            raise InputError(
                "Confidence intervals need a unique fit with no penalty or bounds. "
                "Use lam=0, and drop any dependent columns."
            )
        return self.inference.confidence_intervals(self.coef, level)

    def summary(self, names: Sequence[str] | None = None, level: float = 0.95) -> str:
        """A table of the terms, with their uncertainty where that is valid."""
        if names is None:
            names = [str(name) for name in self.names or (f"x{j}" for j in range(len(self.coef)))]
        if len(names) != len(self.coef):
            raise InputError(f"There are {len(names)} names for {len(self.coef)} columns.")
        if self.inference is not None and self.coef.ndim == 1:
            return self.inference.summary(names, self.coef, self.intercept, level)
        coefs = np.vstack([self.intercept, self.coef.reshape(len(names), -1)]).T
        if self.inference is not None:
            return "\n\n".join(
                f"Target {k}\n"
                + self.inference.of_target(k).summary(names, coef[1:], coef[0], level)
                for k, coef in enumerate(coefs)
            )
        outputs = range(len(coefs)) if self.classes is None else self.classes
        titles = ["estimate"] if len(coefs) == 1 else outputs
        table = format_table(
            ["(intercept)", *names], dict(zip(map(str, titles), coefs, strict=True))
        )
        return f"{table}\n{self!r}"

    def __repr__(self) -> str:
        many = "" if self.unique else "; not unique: one of many minimisers"
        return (
            f"<Solution: {self.loss} loss, lam={self.lam:.4g}, {np.count_nonzero(self.coef)} of "
            f"{self.coef.size} coefficients nonzero, violation={self.violation:.1e}"
            f"{'' if self.converged else ', NOT converged'}{many}>"
        )


@dataclass(eq=False, repr=False)
class Path:
    """Fits at several lams; `path[i]` is a `Solution`."""

    fits: PathArrays
    columns: int
    single_output: bool
    fitted_loss: Loss
    classes: NDArray[Any] | None
    tol: float
    names: list[object] | None = field(default=None, kw_only=True)
    has_offset: bool = field(default=False, kw_only=True)
    source: "PathSource | None" = field(default=None, kw_only=True)

    @property
    def loss(self) -> str:
        return self.fitted_loss.name

    @property
    def lams(self) -> Floats:
        return self.fits.lams

    @cached_property
    def coefs(self) -> Floats:
        """(lams, columns), or (lams, columns, outputs). Built when first asked for."""
        return self._dense(self.fits.coefs)

    @property
    def intercepts(self) -> Floats:
        return self.fits.intercepts[:, 0] if self.single_output else self.fits.intercepts

    @property
    def violations(self) -> Floats:
        return self.fits.violations

    @property
    def objectives(self) -> Floats:
        return self.fits.objectives

    @property
    def converged(self) -> bool:
        return bool(self.violations.max() <= self.tol)

    @property
    def terms(self) -> Indices:
        """The number of columns in use."""
        return self.fits.terms

    @cached_property
    def df(self) -> Floats:
        """Degrees of freedom, without intercepts. For the lasso, the nonzero coefficients."""
        return self._source("df").df(self.fits)

    @cached_property
    def deviance_explained(self) -> Floats:
        """As a share of that of the fit with no columns. For squared loss this is R²."""
        return self._source("deviance_explained").deviance_explained(self.fits)

    @cached_property
    def aic(self) -> Floats:
        """Akaike's criterion, but for a constant that all fits to these rows share."""
        return self._source("aic").criteria(self.fits, self.df).aic

    @cached_property
    def bic(self) -> Floats:
        """Schwarz's criterion, but for the same constant."""
        return self._source("bic").criteria(self.fits, self.df).bic

    def at(self, lam: float) -> Solution:
        """The exact solution at any lam: one off the path is solved, not interpolated."""
        if (lam := as_number(lam, "lam")) < 0:
            raise InputError(f"lam is negative ({lam:g}). Use 0 or a positive value.")
        if lam in self.lams:
            return self[int(np.argmax(self.lams == lam))]
        solution = replace(self, fits=self._source("at").solve(lam))[0]
        if not solution.converged:
            warnings.warn(f"The fit did not converge: {solution!r}", ConvergenceWarning, 2)
        return solution

    def summary(self) -> str:
        """A table with a row for each lam, which is also what `print` shows."""
        columns = {"lam": [figure(lam) for lam in self.lams], "terms": list(map(str, self.terms))}
        with suppress(InputError):  # The rows are gone, but the rest can still be shown.
            shares = self.deviance_explained.round(4) + 0.0
            columns["deviance explained"] = [f"{share:.2%}" for share in shares]
        rows = zip(map(str, range(len(self))), *columns.values(), strict=True)
        return "\n".join([*text_table([["", *columns], *rows]), repr(self)])

    __str__ = summary

    def _source(self, name: str) -> "PathSource":
        if self.source is None:
            raise InputError(
                f"{name} needs the rows, which a pickled path or one of plain LAR does not hold. "
                "Ask for it before pickling, or call riata.path again."
            )
        return self.source

    def __getstate__(self) -> dict[str, Any]:
        """Without the rows, which may be large or private."""
        return vars(self) | {"source": None}

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """As `Solution.predict`, with an axis for the lams after that of the rows."""
        check_like_the_fit(X, offset, self.names, self.has_offset)
        fits = self.fits
        means = predicted_means(
            X, offset, self.columns, fits.support, fits.coefs, fits.intercepts, self.fitted_loss
        )
        return means[..., 0] if self.single_output else means

    def __len__(self) -> int:
        return len(self.lams)

    @overload
    def __getitem__(self, index: int) -> Solution: ...

    @overload
    def __getitem__(self, index: slice) -> "Path": ...

    def __getitem__(self, index: int | slice) -> "Solution | Path":
        fits = self.fits
        if isinstance(index, slice):
            return replace(self, fits=fits.take(np.arange(len(self))[index]))
        lam, violation = float(fits.lams[index]), float(fits.violations[index])
        plain = lam == 0 or fits.never_penalized
        return Solution(
            self._dense(fits.coefs[index, None])[0].copy(),
            float(fits.intercepts[index, 0])
            if self.single_output
            else fits.intercepts[index].copy(),
            lam,
            float(fits.objectives[index]),
            violation,
            violation <= self.tol,
            self.fitted_loss,
            self.classes,
            fits.unique or not plain,
            fits.inference if plain else None,
            self.names,
            self.has_offset,
        )

    def __iter__(self) -> Iterator[Solution]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return (
            f"<Path: {self.loss} loss, {len(self)} lams from {self.lams[0]:.4g} to "
            f"{self.lams[-1]:.4g}, {self.columns} columns, violation={self.violations.max():.1e}>"
        )

    def _dense(self, coefs: Floats) -> Floats:
        if self.fits.support is not None:
            held, coefs = coefs, np.zeros((*coefs.shape[:2], self.columns))
            coefs[..., self.fits.support] = held
        return coefs[:, 0] if self.single_output else coefs.swapaxes(1, 2)
