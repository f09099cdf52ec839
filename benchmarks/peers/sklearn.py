"""scikit-learn. `Ridge` sums its loss, so alpha = n·lam; for logistic loss C = 1/(n·lam)."""

from functools import partial

import numpy as np
from sklearn import linear_model

from benchmarks import families, peers
from benchmarks.peers import estimators
from benchmarks.problem import Answer

fit = partial(estimators.fit, linear_model)
predict = partial(estimators.predict, linear_model)


def _stop(tolerance):
    return {"tol": tolerance, "max_iter": peers.UNLIMITED} if tolerance else {}


def _nearest(problem, lam):
    return abs(np.log(problem.lams / lam)).argmin()


def path(problem, tolerance=None):
    peers.require_no_box(problem)
    if problem.loss == "quantile":
        return _quantile_path(problem)
    if problem.loss != "squared":
        return _logistic_path(problem, tolerance)
    if problem.l1_ratio == 0:
        return _ridge_path(problem)
    columns = problem.by_columns
    options = {"alphas": problem.lams, "l1_ratio": problem.l1_ratio, "positive": problem.positive}
    solve = partial(linear_model.enet_path, copy_X=False, **options, **_stop(tolerance))

    def call():
        X, y = peers.unweighted(problem, columns, problem.y.astype(columns.dtype))
        if y.ndim == 1:
            return [solve(X, y)[1]]
        # A 2-D y would mean the multi-task penalty, so the targets share only the Gram matrix.
        gram = X.T @ X
        return [solve(X, target, precompute=gram)[1] for target in y.T]

    return call, lambda coefs: Answer.of(np.transpose(coefs))


def _ridge_path(problem):
    """One copy of the target for each alpha, so that they all share one Gram matrix."""
    model = linear_model.Ridge(problem.rows * problem.lams, fit_intercept=problem.intercept)
    copies = np.tile(problem.y[:, None], len(problem.lams))
    call = partial(model.set_params(copy_X=False).fit, problem.by_columns, copies)
    return call, lambda model: Answer.of(model.coef_, model.intercept_)


def _quantile_path(problem):
    """A linear program for each lam."""
    X, model = problem.by_columns, partial(linear_model.QuantileRegressor, quantile=families.LEVEL)
    return (
        lambda: [model(alpha=lam).fit(X, problem.y) for lam in problem.lams],
        lambda fits: Answer.of([fit.coef_ for fit in fits], [fit.intercept_ for fit in fits]),
    )


def _logistic_path(problem, tolerance):
    """By SAGA, since liblinear penalizes the intercept."""
    X, options = problem.by_rows, {"l1_ratio": problem.l1_ratio, **_stop(tolerance)}

    def call():
        model = linear_model.LogisticRegression(solver="saga", warm_start=True, **options)
        fits = (model.set_params(C=C).fit(X, problem.y) for C in 1 / (problem.rows * problem.lams))
        return [(fit.coef_.T.copy(), fit.intercept_.copy()) for fit in fits]

    return call, lambda fits: Answer.of(*zip(*fits, strict=True))


def cv(problem):
    options = {"cv": problem.splits(), "n_jobs": peers.cores_for(problem)}
    if problem.loss == "squared":
        model = linear_model.LassoCV(alphas=problem.lams, **options)
        call = partial(model.fit, problem.by_columns, problem.y)
        return call, lambda model: estimators.answer(model, _nearest(problem, model.alpha_))
    options |= {"l1_ratios": [problem.l1_ratio], "solver": "saga", "scoring": "neg_log_loss"}
    model = linear_model.LogisticRegressionCV(Cs=1 / (problem.rows * problem.lams), **options)

    def read(model):
        return estimators.answer(model, _nearest(problem, 1 / (problem.rows * np.max(model.C_))))

    return partial(model.fit, problem.by_rows, problem.y), read


def loo(problem):
    def read(model):
        return estimators.answer(model, _nearest(problem, model.alpha_ / problem.rows))

    model = linear_model.RidgeCV(problem.rows * problem.lams)
    return partial(model.fit, problem.by_columns, problem.y), read


def solve(problem):
    name = "Lasso" if problem.l1_ratio else "Ridge" if problem.lams[0] else "LinearRegression"
    model = estimators.build(linear_model, name, problem)
    return partial(model.fit, problem.by_columns, problem.y), estimators.answer


def loop(problem):
    call, read = solve(problem)
    return peers.repeated(call, problem), read


def lars(problem):
    gram = "auto" if problem.rows > problem.columns else None
    # The default of 500 steps would end the path early; and each step reserves a row of output.
    options = {"method": "lasso", "Gram": gram, "max_iter": 10 * min(problem.rows, problem.columns)}
    call = partial(linear_model.lars_path, problem.by_columns, problem.y, **options)
    return call, lambda fits: estimators.between_knots(problem, fits[0], fits[2].T)


def sgd(problem):
    options = {"max_iter": peers.SGD_EPOCHS, "tol": None}
    model = linear_model.SGDRegressor(alpha=problem.lams[0], **options)
    return partial(model.fit, problem.by_rows, problem.y), None
