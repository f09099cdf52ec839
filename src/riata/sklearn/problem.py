"""A call to `fit` in the engine's terms, and the engine's answer in scikit-learn's."""

import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import exceptions

from riata.design import Dataset, Sample
from riata.engine.fits import PathArrays
from riata.engine.fitting import fit_path
from riata.engine.inputs import as_sample
from riata.engine.options import SolveOptions
from riata.objective.losses import LOSSES
from riata.support import errors
from riata.support.arrays import Floats, Indices

# scikit-learn's `tol` can tighten the engine's own, as far as float64 reliably allows.
_LOOSEST_TOL, _TIGHTEST_TOL = 1e-6, 1e-10


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for either library's warning."""


class Models(NamedTuple):
    """One model for each lam."""

    coefs: Floats  # (lams, outputs, columns)
    intercepts: Floats  # (lams, outputs)
    violations: Floats
    objectives: Floats

    @classmethod
    def of(cls, fits: PathArrays, columns: int) -> "Models":
        coefs = fits.coefs
        if fits.support is not None:
            coefs = np.zeros((*coefs.shape[:2], columns))
            coefs[..., fits.support] = fits.coefs
        return cls(coefs, fits.intercepts, fits.violations, fits.objectives)

    def take(self, lams: Any) -> "Models":
        return Models(*(field[lams] for field in self))

    @property
    def dual_gaps(self) -> Floats:
        """A bound on the lasso's duality gap that needs no further pass over X.

        The residuals divided by 1 + v are dual feasible, and leave a gap of at most
        v²·loss + 2v·penalty, where v is the violation.
        """
        return 2 * self.violations * self.objectives


@dataclass(slots=True)
class Problem:
    """X and y as scikit-learn's splitters and scorers take them, and as the engine does."""

    X: Any
    y: NDArray[Any]
    sample: Sample
    loss: str

    @classmethod
    def of(
        cls,
        X: Any,
        y: NDArray[Any],
        sample_weight: Any = None,
        loss: str = "squared",
        classes: NDArray[Any] | None = None,
    ) -> "Problem":
        if sample_weight is not None and isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        sample = as_sample(X, y, LOSSES[loss], classes, sample_weight, None)
        if sample.weights is not None and not sample.weights.any():
            raise errors.InputError("All sample weights are zero. Give some row a positive weight.")
        return cls(X, y, sample, loss)

    @property
    def data(self) -> Dataset:
        return Dataset.of(self.sample, single_output=False)

    @property
    def columns(self) -> int:
        return self.sample.matrix.shape[1]

    @property
    def weight(self) -> float:
        """The factor by which a summed loss exceeds the engine's mean loss."""
        return len(self.y) if self.sample.weights is None else float(self.sample.weights.sum())

    @property
    def dtype(self) -> type[np.floating[Any]]:
        """Of the fitted coefficients."""
        return np.float32 if self.X.dtype == np.float32 else np.float64

    def labels(self) -> Indices:
        """Each row's class, numbered from 0."""
        targets = self.sample.targets
        return targets[:, 0].astype(np.intp) if targets.shape[1] == 1 else targets.argmax(axis=1)

    def weighted(self, weights: Floats) -> "Problem":
        return replace(self, sample=replace(self.sample, weights=weights))

    def options(
        self, l1_ratio: float, intercept: bool, positive: bool = False, tol: float = _LOOSEST_TOL
    ) -> SolveOptions:
        return SolveOptions.checked(
            self.columns,
            self.loss,
            l1_ratio,
            bounds=(0, None) if positive else None,
            intercept=intercept,
            standardize=False,
            tol=min(max(tol, _TIGHTEST_TOL), _LOOSEST_TOL),
        )

    def solve(self, options: SolveOptions, lams: Any) -> Models:
        fits = fit_path(self.data, options, np.array(lams, dtype=np.float64, ndmin=1)).fits
        return Models.of(fits, self.columns)


def warn_of(violation: float) -> None:
    if not violation <= _LOOSEST_TOL:
        warnings.warn(
            f"The fit did not converge: it violates the optimality conditions by {violation:.2g}. "
            "The columns are too nearly dependent for float64: use a stronger penalty, or fewer.",
            ConvergenceWarning,
            stacklevel=4,
        )
