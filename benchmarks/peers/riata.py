"""Riata, through its public calls and at its default tolerance."""

from functools import partial

import numpy as np

import riata
from benchmarks import families
from benchmarks.peers import SGD_EPOCHS, estimators, repeated
from benchmarks.problem import Answer
from riata.support.compiled import announce_compilation as announce_compilation

IN_PROCESS = True  # A fork would load every compiled kernel again.
_LOSSES = {
    "tweedie": riata.losses.Tweedie(families.POWER),
    "negative_binomial": riata.losses.NegativeBinomial(families.THETA),
    "huber": riata.losses.Huber(families.DELTA),
    "quantile": riata.losses.Quantile(families.LEVEL),
    "cox": riata.losses.Cox("breslow"),
}


def _call(function, problem, **more):
    bounded = np.isfinite([problem.lower, problem.upper]).any()
    options = {
        "loss": _LOSSES.get(problem.loss, problem.loss),
        "l1_ratio": problem.l1_ratio,
        "weights": problem.weights,
        "bounds": (problem.lower, problem.upper) if bounded else None,
        "intercept": problem.intercept,
        "standardize": False,
        "joint": problem.joint,
    }
    if problem.group_size > 1:
        options["column_groups"] = np.arange(problem.columns) // problem.group_size
    return partial(function, problem.X, problem.y, **options, **more)


def _read_path(fits):
    return Answer.of(fits.coefs, fits.intercepts, violation=np.max(fits.violations))


def _read_solution(fit):
    return Answer.of([fit.coef], [fit.intercept], violation=np.max(fit.violation))


def path(problem):
    return _call(riata.path, problem, lams=problem.lams), _read_path


def relaxed(problem):
    """A refit minimizes no one objective, so it is certified but not scored."""
    call = _call(riata.path, problem, lams=problem.lams, relax=0.0)
    return call, lambda fits: np.max(fits.violations)


def relaxed_cv(problem):
    call = partial(cv(problem)[0], relax=True)
    return call, lambda validation: np.max(validation.path.violations)


def adaptive(problem):
    """Its weights are its own, so it takes its default grid and is not scored."""
    return _call(riata.path, problem, adaptive=True), lambda fits: np.max(fits.violations)


def cv(problem):
    call = _call(riata.cross_validate, problem, lams=problem.lams, folds=problem.folds)
    return call, lambda validation: _read_path(validation.path)


def loo(problem):
    call, read = cv(problem)
    return partial(call, folds="loo"), read


def solve(problem):
    return _call(riata.solve, problem, lam=float(problem.lams[0])), _read_solution


def loop(problem):
    call, read = solve(problem)
    return repeated(call, problem), read


def lars(problem):
    def read(fits):
        answer = estimators.between_knots(problem, fits.lams, fits.coefs)
        answer.violation = np.max(fits.violations)
        return answer

    return partial(riata.lars, problem.X, problem.y, intercept=False, standardize=False), read


def sgd(problem):
    """A few epochs reach no optimum, on either side, so they are timed but not scored."""
    call, _ = solve(problem)
    return partial(call, solver="sgd", epochs=SGD_EPOCHS), None


def descend(problem):
    """The size of the textbook example: a quartic through six points."""
    x = np.arange(6.0)
    options = {"lam": 0.2, "step": 1e-6 / 6, "epochs": 100_000, "shuffle": False}
    return partial(riata.descend, np.vander(x, 5), x**2, stochastic=True, **options), None


def fit(problem):
    return estimators.fit(riata.sklearn, problem)


def predict(problem):
    return estimators.predict(riata.sklearn, problem)


def stream(problem):
    return partial(riata.fit, problem.file, "y", penalty="lasso"), lambda model: model.violation


def mapped(problem):
    X, random = np.load(problem.file, mmap_mode="r"), np.random.default_rng(0)
    X.max()  # Makes the mapped pages resident, so that only memory beyond them is counted.
    signal = X[:, random.choice(X.shape[1], 20)] @ random.standard_normal(20)
    y = signal + signal.std() / np.sqrt(3) * random.standard_normal(len(X))
    return partial(riata.path, X, y), lambda fits: np.max(fits.violations)
