"""Least squares and ridge. These sum their loss, so lam = alpha / the rows' total weight."""

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer

from riata.engine.fitters.choice import Fitter, fitter_for
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitting import fit_in_order, own_threads
from riata.engine.options import SolveOptions
from riata.generalization.folds.assignment import as_folds
from riata.generalization.tuning.fold_fits import FoldFitter
from riata.generalization.tuning.leave_one_out import leave_one_out
from riata.sklearn.base import Regressor, with_parameters, within_n_jobs
from riata.sklearn.parameters import RULES, SIZES, Rule, one_of
from riata.sklearn.problem import Models, Problem, warn_of
from riata.sklearn.tuning import Metadata, Scorer, Tuned
from riata.solvers.direct import choice as direct
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.threads import parallel_map

# Targets with alphas of their own share a path, which fits each of them at all of its alphas.
_ALPHAS_PER_PATH = 32
# Leave-one-out predictions held at once (128 MB).
_MOST_PREDICTIONS = 2**24
_SOLVERS = one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


@with_parameters
class LinearRegression(Regressor):
    """Least squares; where many θ are equally good, the one of least norm."""

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    _several_targets = True

    @within_n_jobs
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem = self._problem(X, y, sample_weight)
        options = problem.options(0.0, self.fit_intercept, self.positive, self.tol)
        with own_threads(data := problem.data):
            fitter = fitter_for(data, options, lams := np.zeros(1))
            assert isinstance(fitter, SquaredFitter)
            fits = fitter.fit(lams) if self.positive else fitter.fit_coefs()
            model = Models.of(fits, problem.columns)
            if not (self.positive or sparse.issparse(problem.X)):
                self._keep_singular_values(problem, fitter)
        self._keep_regression(problem, model, self.fit_intercept)
        self.coef_ = self.coef_.reshape(*problem.y.shape[1:], -1)
        return self

    def _keep_singular_values(self, problem: Problem, fitter: SquaredFitter) -> None:
        squares = _ridge_of(fitter).spectrum(0.0).eigenvalues * problem.weight
        self.rank_ = len(squares)
        self.singular_ = np.zeros(min(problem.X.shape), problem.dtype)
        self.singular_[: self.rank_] = np.sqrt(np.sort(squares)[::-1])


# RANSACRegressor knows how many rows a fit needs only for instances of this class.
linear_model.LinearRegression.register(LinearRegression)


@with_parameters
class Ridge(Regressor):
    """Minimizes ‖y − Xθ‖² + alpha·‖θ‖², with one alpha or one for each target."""

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alpha": SIZES, "solver": _SOLVERS}
    _several_targets = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._fit(self._problem(X, y, sample_weight))

    def _fit(self, problem: Problem) -> Self:
        options = problem.options(0.0, self.fit_intercept, self.positive, self.tol)
        lams, targets = np.ravel(self.alpha) / problem.weight, problem.sample.targets
        if len(lams) == 1:
            model = problem.solve(options, lams)
        elif len(lams) == targets.shape[1]:
            model = _by_target(problem, options, lams)
        else:
            raise InputError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(lams)} != {targets.shape[1]}. Give one alpha, or one for each target."
            )
        self._keep_regression(problem, model, self.fit_intercept)
        self.n_iter_, self.solver_ = np.ones(targets.shape[1], dtype=np.int32), self.solver
        return self


def _by_target(problem: Problem, options: SolveOptions, lams: Floats) -> Models:
    """One model, in which each target has its own lam."""
    sample = problem.sample
    coefs, intercepts = np.empty((1, len(lams), problem.columns)), np.empty((1, len(lams)))
    distinct, places = np.unique(lams, return_inverse=True)
    violation = np.zeros(1)
    for start in range(0, len(distinct), _ALPHAS_PER_PATH):
        own = np.flatnonzero(places // _ALPHAS_PER_PATH == start // _ALPHAS_PER_PATH)
        part = replace(problem, sample=replace(sample, targets=sample.targets.take(own, axis=1)))
        path = part.solve(options, distinct[start : start + _ALPHAS_PER_PATH])
        chosen = places[own] - start, np.arange(len(own))
        coefs[0, own], intercepts[0, own] = path.coefs[chosen], path.intercepts[chosen]
        violation = np.maximum(violation, path.violations.max())
    return Models(coefs, intercepts, violation, np.full(1, np.nan))


def _ridge_of(fitter: SquaredFitter) -> direct.RidgeSolver:
    """Even past the size at which the engine would rather iterate."""
    return fitter.ridge_at_any_price() or direct.RidgeSolver(fitter.equations, fitter.penalty)


class _Echo(Regressor):
    """Carries finished predictions to a scorer, in the place of X."""

    def predict(self, X: Any) -> Any:
        return X


@with_parameters
class RidgeCV(Tuned, Regressor):
    """`Ridge` at the best of `alphas`: by leave-one-out in closed form, unless `cv` is given."""

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    _rules: ClassVar[dict[str, Rule]] = RULES | {"alphas": SIZES}
    _several_targets = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        problem = self._problem(X, y, sample_weight)
        return self._tune(problem, *self._routed(problem.sample.weights, params))

    def _tune(self, problem: Problem, for_splitter: Metadata, for_scorer: Metadata) -> Self:
        alphas = np.array(self.alphas, dtype=np.float64, ndmin=1)
        options = problem.options(0.0, self.fit_intercept)
        with own_threads(data := problem.data):
            fitter: Fitter
            if self.cv is None:
                fitter = SquaredFitter.of(data, options, 100)
                scores = self._leave_one_out(problem, fitter, alphas, for_scorer)
            else:
                fitter, scores = self._by_folds(problem, options, alphas, for_splitter, for_scorer)
            self.alpha_, self.best_score_ = alphas[scores.argmax(axis=0)], scores.max(axis=0)
            lams = np.atleast_1d(self.alpha_) / problem.weight
            if scores.ndim == 2:
                model = _by_target(problem, options, lams)
            else:
                model = Models.of(fitter.fit(lams), problem.columns)
        self._keep_regression(problem, model, self.fit_intercept)
        return self

    def _leave_one_out(
        self, problem: Problem, fitter: SquaredFitter, alphas: Floats, params: Metadata
    ) -> Floats:
        """The score at each alpha, and for each target if they choose separately."""
        rows, targets = problem.sample.targets.shape
        if rows == 1:
            raise InputError("Leave-one-out cannot be done with 1 sample. Add rows.")
        lams, separately = alphas / problem.weight, self.alpha_per_target and targets > 1
        plain = not (separately or self.store_cv_results or self.scoring is not None)
        ridge, scores, kept = _ridge_of(fitter), [], []
        residuals = ridge.left_out(lams)
        if residuals is None and plain:
            errors: Floats = leave_one_out(fitter, ridge.spectrum(lams.min()), lams, False)[0]
            return np.asarray(errors * (-problem.weight / rows))

        def predictions() -> Iterator[Floats]:
            if residuals is not None:
                yield from problem.sample.targets - residuals.swapaxes(1, 2)
                return
            spectrum, step = (
                ridge.spectrum(lams.min()),
                max(_MOST_PREDICTIONS // (rows * targets), 1),
            )
            for start in range(0, len(lams), step):
                some = leave_one_out(fitter, spectrum, lams[start : start + step], True)[2]
                assert some is not None
                yield from some.swapaxes(0, 1)

        for result in predictions():
            if self.scoring is None:
                result = (result - problem.sample.targets) ** 2
                result *= problem.sample.row_weights()[:, None]
                scores.append(-result.mean(axis=0 if separately else None))
            else:
                scores.append(self._score_predictions(problem, result, separately, params))
            if self.store_cv_results:
                kept.append(result.reshape(problem.y.shape))
        if self.store_cv_results:
            self.cv_results_ = np.stack(kept, axis=-1, dtype=problem.dtype)
        return np.array(scores)

    def _score_predictions(
        self, problem: Problem, predictions: Floats, separately: bool, params: Metadata
    ) -> Any:
        scorer, y = get_scorer(self.scoring), problem.y
        if not separately:
            return scorer(_Echo(), predictions.reshape(y.shape), y, **params)
        return [scorer(_Echo(), *pair, **params) for pair in zip(predictions.T, y.T, strict=True)]

    def _by_folds(
        self,
        problem: Problem,
        options: SolveOptions,
        alphas: Floats,
        for_splitter: Metadata,
        for_scorer: Metadata,
    ) -> tuple[Fitter, Floats]:
        """The fitter of all rows, and the mean score at each alpha."""
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise InputError(f"cv!=None and {name}=True are incompatible. Drop one of them.")
        splits, weights = self._splits(problem, for_splitter), problem.sample.row_weights()
        folds = FoldFitter(as_folds(splits, problem.data, 0, None, None), options, alphas, False)
        scorer = Scorer(problem, self.scoring or "r2", for_scorer)
        if scorer.scoring == "r2" and min(len(test) for _, test in splits) < 2:
            scorer.scoring = "neg_mean_squared_error"
            message = "R² is undefined on a fold of one row, so mean squared error is used instead."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=3)

        def fit(fold: int) -> Models:
            lams = alphas / weights[splits[fold][0]].sum()
            fits = fit_in_order(fitter_for(folds.training(fold), options, lams), lams)
            return Models.of(fits, problem.columns)

        scored = [fold for fold, (_, test) in enumerate(splits) if weights[test].any()]
        paths = parallel_map(fit, scored, len(scored) * problem.columns**3)
        warn_of(max(path.violations.max() for path in paths))
        candidates = [Ridge(alpha, fit_intercept=self.fit_intercept) for alpha in alphas.tolist()]
        scores = [
            scorer.of_models(path, splits[fold][1], candidates)
            for fold, path in zip(scored, paths, strict=True)
        ]
        return folds.new_fitter(), np.mean(scores, axis=0)
