"""skglm: coordinate descent for squared and Huber loss, and Newton steps for likelihoods."""

from functools import partial

import numpy as np
from scipy import sparse
from skglm import GeneralizedLinearEstimator, Lasso, datafits, penalties, solvers

from benchmarks import families
from benchmarks.problem import Answer

_compiled = set()


def compile_for(problem):
    """Its kernels cannot be cached, so compile each kind once, before any fork or timing."""
    if (kind := (problem.loss, problem.sparse)) not in _compiled:
        _compiled.add(kind)
        X = np.asfortranarray(np.random.default_rng(0).standard_normal((40, 20)))
        X, y = sparse.csc_matrix(X) if problem.sparse else X, (X[:, 0] > 0).astype(float)
        _fit(problem, X, y, np.array([0.1, 0.01]), {})


def _fit(problem, X, y, lams, stop):
    """Rows of coefficients, each followed by its intercept if there is one."""
    if problem.loss == "squared":
        return Lasso(fit_intercept=problem.intercept, **stop).path(X, y, lams)[1].T
    datafit = datafits.Logistic() if problem.loss == "logistic" else datafits.Poisson()
    solver = solvers.ProxNewton(fit_intercept=problem.intercept, warm_start=True, **stop)
    if problem.loss == "huber":
        datafit = datafits.Huber(families.DELTA)
        solver = solvers.AndersonCD(fit_intercept=problem.intercept, warm_start=True, **stop)
    model = GeneralizedLinearEstimator(datafit, penalties.L1(lams[0]), solver)
    fits = []
    for model.penalty.alpha in lams:
        model.fit(X, y)
        fits.append(np.r_[model.coef_.ravel(), model.intercept_])
    return np.array(fits)


def path(problem, tolerance=None):
    def read(fits):
        return Answer.of(fits[:, : problem.columns], fits[:, -1] * problem.intercept)

    stop = {"tol": tolerance, "max_iter": 1000} if tolerance else {}
    return partial(_fit, problem, problem.by_columns, problem.y, problem.lams, stop), read
