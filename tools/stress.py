"""Run seeded, awkward problems through every solver and loss, checked by independent code.

Usage: python tools/stress.py [FIRST_SEED] [STOP_SEED]. The tests keep a quick slice of this.
"""

import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import riata
from riata.engine.no_finite_fit import SeparationError

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from group_optimality import group_violation
from group_problems import random_problem
from optimality import violation
from problems import awkward_problem

# Each seed takes the next pair. The solvers that are slow by nature come round less often.
LOSSES = ("squared", "logistic", "multinomial", "poisson", "gamma")
LOSSES += ("shares", "tweedie", "negative_binomial", "huber", "cox", "quantile")
SMOOTH = LOSSES[:-1]
ROTA = [
    *[("squared", "auto")] * 30,
    *[("squared", solver) for solver in ("active_set", "coordinate", "gradient", "lars")] * 4,
    *[(loss, "auto") for loss in LOSSES[1:]] * 10,
    *[(loss, "path") for loss in LOSSES[:6]] * 3,
    *[(loss, "radius") for loss in SMOOTH],
    *[(loss, solver) for loss in SMOOTH[1:] for solver in ("active_set", "coordinate", "gradient")],
    *[("any", "groups")] * 14,
    *[(loss, "sgd") for loss in (*LOSSES[:4], "shares")],
]
SHARES_OF_TOP = (0, 1e-6, 1e-4, 1e-2, 0.1, 0.5, 1, 2)
TOLERANCE = 1e-6


def rough_pull(y, loss):
    """In the units of the loss's own."""
    name = getattr(loss, "name", loss)
    if name in ("gamma", "tweedie"):
        return y * y.mean() ** (1 - getattr(loss, "power", 2))
    if name in ("huber", "quantile"):
        return loss.pull_at(y - np.median(y))
    return y[:, -1] * (y[:, -2] < np.median(y[:, -2])) if name == "cox" else y


def top_lam(X, y, options):
    """About the largest useful lam, from the columns' covariance with a numeric y."""
    X = X.toarray() if hasattr(X, "toarray") else X
    y = rough_pull(y, options["loss"])
    X, y = X - options["intercept"] * X.mean(axis=0), y - options["intercept"] * y.mean()
    if options["standardize"]:
        X = X / np.where(X.any(axis=0), np.sqrt(np.mean(X**2, axis=0)), 1)
    return np.abs(y @ X).max() / len(y) or 1.0


def fit(seed, loss, solver):
    X, y, options = awkward_problem(seed, loss)
    rng = np.random.default_rng([seed, 1])
    if solver == "lars":
        options = {key: options[key] for key in ("intercept", "standardize")}
        knots = riata.lars(X, y, **options)
        return X, y, options, knots[rng.integers(len(knots))]
    if solver == "radius":
        options["l1_ratio"] = round(options["l1_ratio"])
        return X, y, options, riata.solve(X, y, radius=rng.random() * y.std() + 1e-9, **options)
    if solver == "path":
        grid = np.geomspace(1, rng.choice([1e-2, 1e-4, 1e-6]), rng.choice([5, 20, 100]))
        path = riata.path(X, y, grid * top_lam(X, y, options), **options)
        return X, y, options, path[rng.choice([path.violations.argmax(), len(path) - 1])]
    lam = rng.choice(SHARES_OF_TOP) * top_lam(X, y, options)
    limits = {"epochs": 200} if solver == "sgd" else {}
    return X, y, options, riata.solve(X, y, lam, solver=solver, **limits, **options)


def fit_groups(seed):
    """A few lams, coarse or fine, so that every method for groups has its turn."""
    X, y, options = random_problem(seed, ((60, 8), (150, 25), (30, 60), (40, 700), (90, 1200)))
    rng = np.random.default_rng([seed, 1])
    top = riata.path(X, y, max_terms=30, **options).lams[0]
    lams = top * np.geomspace(0.9, rng.choice([0.1, 1e-2, 1e-3]), rng.choice([2, 6, 30]))
    return X, y, options, riata.path(X, y, lams, **options)[rng.choice([-2, -1])]


def outcome(seed, loss, solver):
    grouped = solver == "groups"
    try:
        X, y, options, solution = fit_groups(seed) if grouped else fit(seed, loss, solver)
    except SeparationError:
        return "separable"
    except Exception as error:
        return f"CRASH {error!r}"
    if not solution.converged:
        return "warned"
    found = (group_violation if grouped else violation)(X, y, solution, **options)
    return "certified" if found <= TOLERANCE else f"WRONG {found:.2g}"


def main(first=0, stop=100_000):
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", riata.ConvergenceWarning)
    tally, slowest = Counter(), (0.0, None)
    for seed in range(first, stop):
        loss, solver = ROTA[seed % len(ROTA)]
        start = time.process_time()
        result = outcome(seed, loss, solver)
        if seed - first >= 20 * len(ROTA):  # By then everything has been compiled.
            slowest = max(slowest, (time.process_time() - start, seed))
        tally[solver, result.split()[0]] += 1
        if result[0].isupper() or (result == "warned" and solver in ("auto", "path", "groups")):
            print(seed, loss, solver, result, flush=True)
    for (solver, result), count in sorted(tally.items()):
        print(f"{solver:12}{result:12}{count:8,}")
    print(f"Slowest: {slowest[0]:.1f} s, seed {slowest[1]}")
    return any(result.isupper() for _, result in tally)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
