"""adelie, with its early exit off."""

from benchmarks import peers  # isort: skip  Counts the cores before adelie pins this thread.

import adelie
import numpy as np

from benchmarks.problem import Answer

_FAMILIES = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}


def _inputs(problem):
    """X, the loss, and the options that a path and its cross-validation share."""
    X, threads = problem.by_columns, peers.cores_for(problem)
    weights = None if problem.weights is None else problem.weights / problem.weights.sum()
    options = {"alpha": problem.l1_ratio, "intercept": problem.intercept, "n_threads": threads}
    y = problem.y.astype(X.dtype)
    if problem.loss == "cox":
        loss = adelie.glm.cox(np.zeros(len(y)), *y.T.copy(), weights=weights, tie_method="breslow")
        options["intercept"] = False
    elif problem.joint:  # It averages the loss over the targets or classes.
        family = adelie.glm.multigaussian
        if problem.loss == "multinomial":
            family, y = adelie.glm.multinomial, np.eye(int(y.max()) + 1)[y.astype(int)]
        loss = family(y, weights=weights)
        options["penalty"] = np.full(problem.columns, 1 / y.shape[1])
    else:
        loss = getattr(adelie.glm, _FAMILIES[problem.loss])(y, weights=weights)
    if problem.group_size > 1:
        options["groups"] = np.arange(0, problem.columns, problem.group_size)
    wrap = adelie.matrix.sparse if problem.sparse else adelie.matrix.dense
    return wrap(X, n_threads=threads), loss, options | {"early_exit": False, "progress_bar": False}


def _constraints(problem):
    if np.isinf([problem.lower, problem.upper]).all():
        return None
    lower, upper = np.array([[problem.lower], [problem.upper]])
    return [adelie.constraint.box(lower, upper) for _ in range(problem.columns)]


def _read(problem, state):
    # A path that ends early is scored on its last fit at the remaining lams.
    last = np.minimum(np.arange(len(problem.lams)), len(state.intercepts) - 1)
    coefs = state.betas.toarray()[last].reshape(len(last), problem.columns, -1)
    return Answer.of(coefs, state.intercepts[last])


def path(problem, tolerance=None):
    X, loss, options = _inputs(problem)
    if tolerance:
        options |= {"tol": tolerance, "irls_tol": tolerance, "max_iters": 100 * peers.UNLIMITED}
    options |= {
        "lmda_path": problem.lams.astype(problem.by_columns.dtype),
        "constraints": _constraints(problem),
    }
    return lambda: adelie.grpnet(X, loss, **options), lambda state: _read(problem, state)


def cv(problem):
    """It takes neither folds nor a grid, but draws ten folds and the same grid for itself."""
    X, loss, options = _inputs(problem)
    refit, read = path(problem)
    grid = {"min_ratio": problem.lams[-1] / problem.lams[0], "lmda_path_size": len(problem.lams)}

    def call():
        adelie.cv_grpnet(X, loss, n_folds=10, seed=0, **grid, **options)
        return refit()

    return call, read
