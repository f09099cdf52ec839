import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import _setting, violation
from problems import awkward_problem
from sklearn.datasets import load_diabetes

import riata

RAW = {"intercept": False, "standardize": False}
X, Y = load_diabetes(return_X_y=True)


def norm(coef, X, options):
    units = _setting(X, options.get("weights"), options["intercept"], options["standardize"])[-1]
    sizes, weights = np.abs(coef.T * units).astype(float), options.get("penalty_weights", 1)
    return np.sum(weights * sizes) if options["l1_ratio"] else np.sqrt(np.sum(weights * sizes**2))


def test_a_binding_l1_ball_found_in_exact_arithmetic():
    case = json.loads((Path(__file__).parents[1] / "data/cases/l1-ball-binding.json").read_text())
    fit = riata.solve(case["X"], case["y"], radius=2.5, standardize=False)
    expected = case["expected"]
    assert_allclose(fit.coef, expected["coef"], rtol=1e-13)
    assert_allclose(
        [fit.intercept, fit.objective, fit.lam],
        [expected[key] for key in ("intercept", "objective", "equivalent_alpha")],
        rtol=1e-13,
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("solver", ["auto", "coordinate", "gradient", "sgd"])
def test_the_norm_of_a_penalized_fit_gives_back_its_lam(solver, l1_ratio):
    penalized = riata.solve(X, Y, 1.5, l1_ratio=l1_ratio)
    radius = np.linalg.norm(penalized.coef * X.std(axis=0), 2 - l1_ratio)
    fit = riata.solve(X, Y, radius=radius, l1_ratio=l1_ratio, solver=solver)
    accuracy = 1e-11 if solver == "auto" else 1e-4
    assert_allclose(fit.lam, 1.5, rtol=accuracy)
    assert_allclose(fit.coef, penalized.coef, rtol=accuracy)
    assert_allclose(np.linalg.norm(fit.coef * X.std(axis=0), 2 - l1_ratio), radius, rtol=1e-13)
    assert_allclose(fit.objective, np.mean((Y - fit.predict(X)) ** 2) / 2, rtol=1e-13)


def test_a_radius_at_a_knot():
    for knot in list(riata.lars(X, Y, standardize=False))[:-1]:
        fit = riata.solve(X, Y, radius=np.abs(knot.coef).sum(), standardize=False)
        assert_allclose(fit.coef, knot.coef, atol=1e-8)
        assert_allclose(fit.lam, knot.lam, rtol=1e-9)


def test_a_slack_ball_gives_least_squares():
    fit = riata.solve(X, Y, radius=1e6)
    assert fit.lam == 0
    assert_allclose(fit.standard_errors, riata.solve(X, Y, 0).standard_errors)


def test_a_ball_is_slack_if_any_minimiser_fits_in_it():
    # Of the solutions of a + 2b = 2, the shortest has an L1 norm of 1.2, but (0, 1) has 1.
    fit = riata.solve([[1.0, 2.0]], [2.0], radius=1.1, **RAW)
    assert (fit.lam, fit.unique) == (0, False)
    assert_allclose(fit.coef, [0, 1], atol=1e-13)
    assert_allclose(riata.solve([[1.0, 2.0]], [2.0], radius=0.9, **RAW).lam, 0.4)


@pytest.mark.parametrize(("l1_ratio", "lam"), [(1, riata.lars(X, Y).lams[0]), (0, np.inf)])
def test_radius_zero(l1_ratio, lam):
    fit = riata.solve(X, Y, radius=0, l1_ratio=l1_ratio)
    assert not fit.coef.any()
    assert_allclose([fit.lam, fit.intercept, fit.objective], [lam, Y.mean(), Y.var() / 2])


def test_every_ball_binds_on_separable_classes():
    fit = riata.solve([[-1.0], [1.0]], [0, 1], radius=12, loss="logistic")
    assert_allclose([fit.coef[0], fit.lam], [12, 1 / (1 + np.exp(12))], rtol=1e-8)


@pytest.mark.parametrize(
    ("loss", "seed"),
    [("squared", seed) for seed in range(60)]
    + [(loss, seed) for loss in ("logistic", "multinomial", "poisson") for seed in range(6)],
)
def test_awkward_problems(loss, seed):
    X, y, options = awkward_problem(seed, loss, most_columns=12)
    options["l1_ratio"] = seed % 2
    if loss != "squared":
        options.pop("penalty_weights", None)  # Unpenalized columns could separate the classes.
    lam = riata.path(X, y, **options).lams[seed % 30 + 5]
    radius = norm(riata.solve(X, y, lam, **options).coef, X, options) * (0.5, 1, 3)[seed % 3]
    fit = riata.solve(X, y, radius=radius, **options)
    assert norm(fit.coef, X, options) <= radius * (1 + 1e-12)
    assert fit.lam == 0 or norm(fit.coef, X, options) >= radius * (1 - 1e-12)
    assert fit.lam == np.inf or violation(X, y, fit, **options) < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "negative"),
        ({"radius": np.nan}, "finite"),
        ({"lam": 1}, "not both"),
        ({"l1_ratio": 0.5}, "elastic net"),
        ({"y": np.ones((442, 2))}, "once for each"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(riata.InputError, match=message):
        riata.solve(X, **{"y": Y, "radius": 1, **options})
