"""Tasks on a module of scikit-learn's classes: its own, or Riata's drop-in for it."""

import numpy as np

from benchmarks.problem import Answer


def build(module, name, problem):
    """The class at its defaults, but for the penalty of a problem that has a single lam."""
    lam, total = problem.lams[0], problem.rows
    penalties = {
        "Ridge": {"alpha": total * lam},
        "Lasso": {"alpha": lam},
        "LassoLars": {"alpha": lam},
        "ElasticNet": {"alpha": lam, "l1_ratio": problem.l1_ratio},
        "LogisticRegression": {"C": 1 / (total * lam or 1)},
        "PoissonRegressor": {"alpha": lam},
    }
    if name == "LogisticRegression" and problem.l1_ratio == 1:
        penalties[name] |= {"l1_ratio": 1, "solver": "liblinear"}
    return getattr(module, name)(**penalties.get(name, {}))


def answer(model, at=0):
    return Answer.of([np.squeeze(model.coef_).T], [model.intercept_], at)


def fit(module, problem):
    X, y = problem.X, problem.y
    # liblinear penalizes the intercept, which is another objective, so it is timed but not scored.
    scored = getattr(build(module, problem.estimator, problem), "solver", "") != "liblinear"
    read = answer if len(problem.lams) == 1 and scored else None
    return lambda: build(module, problem.estimator, problem).fit(X, y), read


def predict(module, problem):
    # A prediction costs the same whatever the fit saw, so the fit is kept short.
    model, X = build(module, problem.estimator, problem), problem.X
    quick = {"cv": 2, "Cs": 2, "alphas": (0.2, 0.1), "n_nonzero_coefs": 20}
    names = quick.keys() & model.get_params()
    model.set_params(
        **{name: quick[name] for name in names - ({"alphas"} if "Cs" in names else set())}
    )
    model.fit(X[:100], problem.y[:100])
    return lambda: model.predict(X), None


def between_knots(problem, knots, coefs):
    """A LARS path at the problem's lams: it is linear between its knots."""
    place = np.interp(-problem.lams, -np.asarray(knots), np.arange(len(knots)))
    before = place.astype(int)
    after, share = np.minimum(before + 1, len(knots) - 1), (place - before)[:, None]
    return Answer.of((1 - share) * coefs[before] + share * coefs[after])
