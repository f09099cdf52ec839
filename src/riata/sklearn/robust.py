"""Huber and quantile regression."""

from dataclasses import KW_ONLY, replace
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from riata.engine.fits import PathArrays
from riata.engine.fitters.residual import Location
from riata.engine.fitting import fit_to_predict
from riata.engine.settling import log_root
from riata.objective.losses.robust import Huber, Quantile
from riata.sklearn.base import Regressor, with_parameters
from riata.sklearn.parameters import RULES, Rule, one_of
from riata.sklearn.problem import Models, Problem
from riata.solvers.quadratic.batches import MOST_FACTORED
from riata.support.arrays import Floats

# In typical residuals of the null fit. A scale below the first has collapsed to 0.
_SCALES = 1e-7, 1e30


@with_parameters
class HuberRegressor(Regressor):
    """Minimizes Σ (σ + σ·H(r/σ)) + alpha·‖θ‖² in θ and σ. H is z² up to `epsilon`."""

    _: KW_ONLY
    epsilon: float = 1.35
    alpha: float = 0.0001
    fit_intercept: bool = True
    tol: float = 1e-5
    # These only steer scikit-learn's solver.
    max_iter: int = 100
    warm_start: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "epsilon": Rule(
            "a number, 1 or more", lambda v: isinstance(v, Real) and 1 <= float(v) < np.inf
        )
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem = self._problem(X, y, sample_weight)
        options = problem.options(0.0, self.fit_intercept, tol=self.tol)
        shares, lam = problem.sample.row_weights() / problem.weight, self.alpha / problem.weight
        unit = Location.of(problem.data, self.fit_intercept).unit
        limits = np.log(unit) + np.log(_SCALES)
        last: PathArrays | None = None

        @cache
        def fit_at(scale: float) -> Models:
            nonlocal last
            own = replace(options, loss=Huber(self.epsilon * scale))
            last = fit_to_predict(problem.data, own, np.array([lam * scale]), guide=last)
            return Models.of(last, problem.columns)

        def correction(scale: float) -> float:
            """From log σ to the best one for the residuals of its fit."""
            sizes = np.abs(_residuals(problem, fit_at(scale)))

            def excess(other: float) -> float:
                return float(shares @ np.minimum(sizes / other, self.epsilon) ** 2 - 1)

            return log_root(excess, limits - [1, 0], np.log(scale)) - float(np.log(scale))

        level = log_root(correction, limits, np.log(unit), steps_by_value=True)
        self.scale_ = float(np.exp(level))
        if level > limits[0] or problem.data.columns >= MOST_FACTORED:
            model = fit_at(self.scale_)
        else:  # As σ falls to 0, σ·H(r/σ) becomes 2·epsilon·|r|.
            model = problem.solve(replace(options, loss=Quantile()), lam / (2 * self.epsilon))
        self._keep(model, np.float64, flat_coef=True, flat_intercept=True)
        self.outliers_ = np.abs(_residuals(problem, model)) > self.scale_ * self.epsilon
        self.n_iter_ = 1
        return self


def _residuals(problem: Problem, model: Models) -> Floats:
    scores = problem.sample.matrix.times(model.coefs[0], model.intercepts[0])
    residuals: Floats = problem.sample.targets[:, 0] - scores[0]
    return residuals


@with_parameters
class QuantileRegressor(Regressor):
    """Minimizes the mean of max(quantile·r, (quantile − 1)·r) + alpha·‖θ‖₁."""

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    # These only steer scikit-learn's solvers.
    solver: str = "highs"
    solver_options: Any = None

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "quantile": Rule("between 0 and 1", lambda v: isinstance(v, Real) and 0 < float(v) < 1),
        "solver": one_of("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem = self._problem(X, y, sample_weight)
        options = replace(problem.options(1.0, self.fit_intercept), loss=Quantile(self.quantile))
        self._keep(
            problem.solve(options, self.alpha), np.float64, flat_coef=True, flat_intercept=True
        )
        self.n_iter_ = 1
        return self
