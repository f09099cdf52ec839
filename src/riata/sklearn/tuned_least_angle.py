"""Least angle paths that stop where held-out error, or an information criterion, is least."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np

from riata.design.sample import check_finite
from riata.regression.least_angle import LarsPath, lars
from riata.sklearn.base import with_parameters, within_n_jobs
from riata.sklearn.least_angle import LeastAngle
from riata.sklearn.problem import Models, Problem
from riata.sklearn.tuning import Tuned
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.threads import parallel_map


@with_parameters
class _Stopped(LeastAngle):
    _: KW_ONLY
    max_iter: int = 500

    def _path(self, problem: Problem, method: str, positive: bool) -> LarsPath:
        data = replace(problem.data, single_output=True)
        limits: dict[str, Any] = {"max_steps": self.max_iter, "positive": positive}
        return lars(data, None, method, self.fit_intercept, False, **limits)


@with_parameters
class LarsCV(Tuned, _Stopped):
    """`Lars` down to the best of the folds' knots."""

    _: KW_ONLY
    cv: Any = None
    max_n_alphas: int = 1000
    n_jobs: int | None = None

    method: ClassVar[str] = "lar"
    positive = False

    @within_n_jobs
    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        problem = self._problem(X, y, None)
        check_finite(problem.sample.matrix)  # A fold's fit would name the wrong row.
        splits = self._splits(problem, self._routed(None, params)[0])

        def held_out(split: tuple[Indices, Indices]) -> tuple[Floats, Floats]:
            training = replace(problem, sample=problem.sample.take(split[0]))
            path = self._path(training, self.method, self.positive)
            scores = path.fits.all_scores(problem.sample, split[1])[:, 0]
            return path.lams, scores - problem.sample.targets[split[1], 0]

        folds = parallel_map(held_out, splits, len(splits) * len(problem.y) * problem.columns**2)
        alphas = np.unique(np.concatenate([knots for knots, _ in folds]))
        self.cv_alphas_ = alphas = alphas[:: max(len(alphas) // self.max_n_alphas, 1)]
        self.mse_path_ = np.column_stack([_errors_between(*fold, alphas) for fold in folds])
        self.alpha_ = alphas[self.mse_path_.mean(axis=1).argmin()]
        limits = {"min_lam": self.alpha_, "positive": self.positive, "max_steps": self.max_iter}
        return self._trace(problem, self.method, **limits)


def _errors_between(knots: Floats, residuals: Floats, alphas: Floats) -> Floats:
    """Residuals move in a line from knot to knot, so the mean of their squares is a parabola."""
    places = np.interp(-alphas, -knots, np.arange(len(knots)))
    before = places.astype(np.intp)
    share, steps = places - before, np.diff(residuals, axis=0, append=residuals[-1:])
    pairs = (residuals, residuals), (residuals, steps), (steps, steps)
    level, slope, bend = (np.vecdot(*pair)[before] for pair in pairs)
    return np.asarray(np.maximum(level + share * (2 * slope + share * bend), 0) / steps.shape[1])


@with_parameters
class LassoLarsCV(LarsCV):
    """`LassoLars` at the best of the folds' knots."""

    _: KW_ONLY
    positive: bool = False

    method: ClassVar[str] = "lasso"


@with_parameters
class LassoLarsIC(_Stopped):
    """`LassoLars` at the knot of least AIC or BIC, for a known variance of the noise."""

    criterion: str = "aic"
    _: KW_ONLY
    positive: bool = False
    noise_variance: float | None = None

    def fit(self, X: Any, y: Any, copy_X: Any = None) -> Self:
        problem = self._problem(X, y, None)
        rows, variance = len(problem.y), self.noise_variance or self._noise_variance(problem)
        path = self._path(problem, "lasso", self.positive)
        data, price = problem.data, 2 if self.criterion == "aic" else np.log(rows)
        assert data.blocks is not None
        errors = path.fits.mean_deviance(data.blocks, path.fitted_loss)[:, 0]
        # With no noise at all, the exact fit with the fewest terms wins.
        unit = variance or np.finfo(np.float32).tiny
        self.criterion_ = rows * (np.log(2 * np.pi * unit) + errors / unit) + price * path.terms
        best = self.criterion_.argmin(keepdims=True)
        self.alphas_, self.alpha_ = path.lams, path.lams[best[0]]
        self.noise_variance_, self.n_iter_ = variance, len(path) - 1
        model = Models.of(path.fits.take(best), problem.columns)
        self._keep_regression(problem, model, self.fit_intercept)
        return self

    def _noise_variance(self, problem: Problem) -> float:
        """From the residuals of least squares."""
        rows = len(problem.y)
        if (freedom := rows - problem.columns - self.fit_intercept) <= 0:
            raise InputError(
                "You are using LassoLarsIC in the case where the number of samples is smaller "
                f"than the number of features (n_samples={rows}), so the noise cannot be "
                "estimated. Give noise_variance."
            )
        plain = problem.solve(problem.options(0.0, self.fit_intercept, self.positive), 0.0)
        return float(2 * rows * plain.objectives[0] / freedom)
