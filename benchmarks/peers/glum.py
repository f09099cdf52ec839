"""glum, which minimizes half the mean deviance, as Riata does."""

from glum import GeneralizedLinearRegressor

from benchmarks.problem import Answer

_FAMILIES = {"squared": "normal", "logistic": "binomial", "poisson": "poisson"}


def path(problem, tolerance=None):
    X = problem.by_columns
    options = {
        "family": _FAMILIES[problem.loss],
        "alpha": problem.lams.tolist(),
        "alpha_search": True,
        "l1_ratio": problem.l1_ratio,
        "fit_intercept": problem.intercept,
        "gradient_tol": tolerance,
    }
    return (
        lambda: GeneralizedLinearRegressor(**options).fit(X, problem.y),
        lambda model: Answer.of(model.coef_path_, model.intercept_path_),
    )
