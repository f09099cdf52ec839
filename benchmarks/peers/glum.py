"""glum, which minimizes half the mean deviance, as Riata does."""

import glum

from benchmarks import families, peers
from benchmarks.problem import Answer

_FAMILIES = {
    "squared": "normal",
    "logistic": "binomial",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": glum.TweedieDistribution(families.POWER),
    "negative_binomial": glum.NegativeBinomialDistribution(1 / families.THETA),
}


def _options(problem):
    family, intercept = _FAMILIES[problem.loss], problem.intercept
    return {"family": family, "l1_ratio": problem.l1_ratio, "fit_intercept": intercept}


def path(problem, tolerance=None):
    X = problem.by_columns
    grid = {"alpha": problem.lams.tolist(), "alpha_search": True, "gradient_tol": tolerance}
    return (
        lambda: glum.GeneralizedLinearRegressor(**grid, **_options(problem)).fit(X, problem.y),
        lambda model: Answer.of(model.coef_path_, model.intercept_path_),
    )


def cv(problem):
    X = problem.by_columns
    grid = {"alphas": problem.lams, "cv": problem.splits(), "n_jobs": peers.cores_for(problem)}
    return (
        lambda: glum.GeneralizedLinearRegressorCV(**grid, **_options(problem)).fit(X, problem.y),
        lambda fit: Answer.of([fit.coef_], fit.intercept_, abs(problem.lams - fit.alpha_).argmin()),
    )
