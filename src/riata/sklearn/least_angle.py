"""Least angle regression, and the lasso by its knots."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import UNUSED

from riata.regression.least_angle import LarsPath, lars
from riata.sklearn.base import Regressor, with_parameters
from riata.sklearn.elastic_net import path_problem
from riata.sklearn.parameters import RULES, check_parameters
from riata.sklearn.problem import Models, Problem
from riata.support.arrays import EPSILON, Floats
from riata.support.errors import InputError


def lars_path(
    X: Any,
    y: Any,
    Xy: Any = None,
    *,
    Gram: Any = None,
    max_iter: int = 500,
    alpha_min: float = 0,
    method: str = "lar",
    copy_X: bool = True,
    eps: float = EPSILON,
    copy_Gram: bool = True,
    verbose: int = 0,
    return_path: bool = True,
    return_n_iter: bool = False,
    positive: bool = False,
) -> tuple[Any, ...]:
    """As scikit-learn's, without an intercept: the knots, the active columns and the coefs."""
    check_parameters("lars_path", {"max_iter": max_iter, "method": method}, RULES)
    if X is None:
        raise InputError(
            "X cannot be None. lars_path works from X and y; Gram and Xy are not read."
        )
    problem = path_problem(X, y)
    limits: dict[str, Any] = {"max_steps": max_iter, "min_lam": alpha_min, "positive": positive}
    path = lars(replace(problem.data, single_output=True), None, method, False, False, **limits)
    alphas, coefs = _knots(path, problem.dtype)
    if not return_path:
        alphas, coefs = alphas[-1:], coefs[:, -1]
    return (alphas, path.active, coefs, len(path) - 1)[: 4 if return_n_iter else 3]


def _knots(path: LarsPath, dtype: type) -> tuple[Floats, Floats]:
    return path.lams.astype(dtype), path.coefs.T.astype(dtype, copy=False)


@with_parameters
class LeastAngle(Regressor):
    _: KW_ONLY
    fit_intercept: bool = True
    # These only steer scikit-learn's solver.
    verbose: Any = False
    precompute: Any = "auto"
    eps: float = EPSILON
    copy_X: bool = True

    # Parameters only of the classes that are told where to stop.
    fit_path = True
    jitter = random_state = None

    def _trace(self, problem: Problem, method: str, **limits: Any) -> Self:
        targets = problem.sample.targets
        if self.jitter is not None:
            noise = check_random_state(self.random_state).uniform(0, self.jitter, (len(targets), 1))
            targets = targets + noise
        paths = [
            lars(problem.X, target, method, self.fit_intercept, False, **limits)
            for target in targets.T
        ]
        ends = [Models.of(path.fits.take(np.array([-1])), problem.columns) for path in paths]
        coefs, intercepts, violations, objectives = map(np.hstack, zip(*ends, strict=True))
        model = Models(coefs, intercepts, violations.max(keepdims=True), objectives)
        self._keep_regression(problem, model, self.fit_intercept)

        def keep(name: str, values: list[Any]) -> None:
            setattr(self, name, values[0] if len(values) == 1 else values)

        keep("n_iter_", [len(path) - 1 for path in paths])
        if self.fit_path:
            knots = [_knots(path, problem.dtype) for path in paths]
            keep("alphas_", [alphas for alphas, _ in knots])
            keep("coef_path_", [coefs for _, coefs in knots])
            keep("active_", [path.active for path in paths])
        else:
            keep("alphas_", [path.lams[-1:].astype(problem.dtype) for path in paths])
            self.coef_ = np.atleast_2d(self.coef_)
            if self.fit_intercept:
                self.intercept_ = np.atleast_1d(self.intercept_)
        return self


@with_parameters
class _FixedLeastAngle(LeastAngle):
    _: KW_ONLY
    fit_path: bool = True
    jitter: Any = None
    random_state: Any = None

    _several_targets = True
    __metadata_request__fit: ClassVar[dict[str, str]] = {"Xy": UNUSED}


@with_parameters
class Lars(_FixedLeastAngle):
    """Least angle regression, until `n_nonzero_coefs` columns have entered."""

    _: KW_ONLY
    n_nonzero_coefs: int = 500

    def fit(self, X: Any, y: Any, Xy: Any = None) -> Self:
        return self._trace(self._problem(X, y, None), "lar", max_active=self.n_nonzero_coefs)


@with_parameters
class LassoLars(_FixedLeastAngle):
    """`Lasso`, with every knot of its path down to `alpha`, however many steps that takes."""

    alpha: float = 1.0
    _: KW_ONLY
    positive: bool = False
    max_iter: int = 500

    def fit(self, X: Any, y: Any, Xy: Any = None) -> Self:
        problem = self._problem(X, y, None)
        return self._trace(problem, "lasso", min_lam=self.alpha, positive=self.positive)
