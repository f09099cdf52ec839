"""Coordinate descent, proximal gradient and SGD, on the objective that every solver shares."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimality import violation
from problems import awkward_problem
from scipy import sparse
from sklearn.datasets import load_diabetes

import riata
from riata.solvers.sgd import driver as sgd

SOLVERS = ["coordinate", "gradient", "sgd"]
LOSSES = ["squared", "logistic", "multinomial", "poisson"]
X, Y = load_diabetes(return_X_y=True)


def sparse_problem(rows, columns, density, loss="squared"):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=density, rng=rng, format="csr")
    y = X @ rng.normal(size=columns) + rng.normal(size=rows)
    classes = {"logistic": [0], "multinomial": [-0.5, 0.5], "poisson": [-1, 0, 1, 2]}
    return X, y + 100 if loss == "squared" else np.digitize(y, classes[loss])


@pytest.mark.parametrize("solver", SOLVERS)
def test_paths_and_cross_validation_agree_with_the_exact_solver(solver):
    lams = [30, 10, 3, 1, 0.3]
    exact = riata.cross_validate(X, Y, 3, lams)
    result = riata.cross_validate(X, Y, 3, lams, solver=solver)
    assert_allclose(result.error, exact.error, rtol=1e-6)
    assert_allclose(result.path.objectives, exact.path.objectives, rtol=1e-11)
    assert_array_equal(result.path.coefs != 0, exact.path.coefs != 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_several_targets_and_an_offset(solver):
    targets, offset = np.column_stack([Y, 1e9 + 1e-3 * Y[::-1]]), 500 * X[:, 0]
    fit = riata.solve(X, targets, 0.5, l1_ratio=0.5, offset=offset, solver=solver)
    assert violation(X, targets, fit, l1_ratio=0.5, offset=offset) < 1e-6


@pytest.mark.filterwarnings("ignore::riata.ConvergenceWarning")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_awkward_problems_are_solved_or_said_not_to_be(loss, solver):
    converged = []
    for seed in range(40 if loss == "squared" else 8):
        X, y, options = awkward_problem(seed, loss, most_columns=12)
        if loss != "squared":
            options.pop("penalty_weights", None)  # Unpenalized columns could separate the classes.
        lam = riata.path(X, y, **options).lams[seed % 30 + 10]
        fit = riata.solve(X, y, lam, solver=solver, **options)
        assert violation(X, y, fit, **options) < 1e-6 or not fit.converged
        converged.append(fit.converged)
    # Gradient steps alone cannot cross the valleys of nearly dependent columns at a tiny lam.
    assert np.mean(converged) >= {"coordinate": 1, "gradient": 0.95, "sgd": 0.75}[solver]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_columns_too_many_for_a_gram_matrix(loss, solver):
    X, y = sparse_problem(600, 400, 0.02, loss)
    options = {"loss": loss, "l1_ratio": 0.1, "offset": np.linspace(0, 1, 600)}
    fit = riata.solve(X, y, 0.05, solver=solver, **options)
    assert violation(X, y, fit, **options) < 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
def test_sparse_data_stays_sparse(solver):
    X, y = sparse_problem(5000, 5000, 0.001)
    riata.solve(X[:500], y[:500], 1.0, l1_ratio=0.01, solver=solver)  # compiles
    tracemalloc.start()
    fit = riata.solve(X, y, 1.0, l1_ratio=0.01, solver=solver)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.converged
    assert np.count_nonzero(fit.coef) > 1000
    assert peak < 8 * 5000 * 5000 / 20


@pytest.mark.parametrize("solver", ["coordinate", "gradient"])
def test_correlated_columns_are_certified(solver):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 1)) + 0.03 * rng.normal(size=(300, 60))
    y = X @ rng.normal(size=60) + 0.1 * rng.normal(size=300)
    path = riata.path(X, y, solver=solver)
    assert violation(X, y, path[-1]) < 1e-6


@pytest.mark.parametrize("name", ["sgd-unscaled", "sgd-sparse-intercept"])
def test_sgd_needs_no_scaling_and_no_step(name):
    case = json.loads((Path(__file__).parents[1] / f"data/cases/{name}.json").read_text())
    storage = sparse.csr_array if case["settings"].get("sparse") else np.array
    fit = riata.solve(storage(case["X"]), case["y"], 0, solver="sgd")
    assert_allclose(fit.objective, case["expected"]["objective"], rtol=1e-9)
    assert_allclose(fit.coef, case["expected"]["coef"], rtol=1e-5)


def test_a_few_epochs_are_seeded_and_said_to_be_too_few():
    with pytest.warns(riata.ConvergenceWarning):
        fits = [riata.solve(X, Y, 1, solver="sgd", epochs=5, seed=seed) for seed in (1, 1, 2)]
    assert_array_equal(fits[0].coef, fits[1].coef)
    assert fits[0].objective != fits[2].objective
    assert not fits[0].converged
    assert_allclose(fits[0].violation, violation(X, Y, fits[0]), rtol=1e-9)
    assert fits[0].objective < 1.05 * riata.solve(X, Y, 1).objective


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_sgd_recovers_from_a_step_that_diverges(loss, monkeypatch):
    monkeypatch.setattr(sgd, "_STEP", 30.0)
    fit = riata.solve(X, Y, 1, loss=loss, solver="sgd")
    assert violation(X, Y, fit, loss=loss) < 1e-6


@pytest.mark.parametrize("options", [{"epochs": 5}, {"solver": "sgd", "epochs": 0}])
def test_epochs_are_checked(options):
    with pytest.raises(riata.InputError, match="epochs"):
        riata.solve(X, Y, 1, **options)
