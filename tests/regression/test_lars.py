import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from problems import awkward_problem
from scipy import sparse
from sklearn.datasets import load_diabetes

import riata

CASES = Path(__file__).parents[1] / "data" / "cases"
DIABETES = load_diabetes(return_X_y=True)


def with_midpoints(path):
    """A knot that was missed shows between its neighbours, if not at them."""
    knots = list(path)
    yield from knots
    for a, b in zip(knots, knots[1:], strict=False):  # noqa: RUF007
        yield replace(a, coef=(a.coef + b.coef) / 2, lam=(a.lam + b.lam) / 2)


@pytest.mark.parametrize("name", ["lar-sign-change", "lars-exact-tie"])
def test_knots_found_in_exact_arithmetic(name):
    case = json.loads((CASES / f"{name}.json").read_text())
    path = riata.lars(case["X"], case["y"], case["settings"]["method"], standardize=False)
    expected = case["expected"]
    assert_allclose(path.lams, expected["knot_alphas"], rtol=1e-13)
    assert_allclose(path.coefs, expected["knot_coefs"], rtol=1e-12)
    assert_allclose(path.intercepts[-1], expected["intercept"], rtol=1e-13)
    assert_allclose(path.objectives[-1], expected["objective"], rtol=1e-13)
    assert path.violations.max() < 1e-13


def test_a_diabetes_column_leaves_and_returns_under_the_lasso_only():
    lasso, lar = riata.lars(*DIABETES), riata.lars(*DIABETES, method="lar")
    assert lar.active == [2, 8, 3, 6, 1, 9, 4, 7, 5, 0]  # Efron et al. (2004), figure 3
    assert lasso.events == [*lar.events, (10, 6, False), (11, 6, True)]
    assert lasso.active == [2, 8, 3, 1, 9, 4, 7, 5, 0, 6]
    assert_allclose(lar.coefs[-1], riata.solve(*DIABETES, lam=0).coef, rtol=1e-10)
    assert lasso[-1].unique


def test_limits_cut_the_same_path_short():
    whole = riata.lars(*DIABETES)
    for limit in (0, 3):
        assert_allclose(riata.lars(*DIABETES, max_steps=limit).coefs, whole.coefs[: limit + 1])
        assert_allclose(riata.lars(*DIABETES, max_active=limit).coefs, whole.coefs[: limit + 1])
    for lam in (2.0, 1000.0):
        path = riata.lars(*DIABETES, min_lam=lam)
        assert_allclose(path.lams, [*whole.lams[whole.lams > lam], lam])
        assert_allclose(path.coefs[-1], riata.solve(*DIABETES, lam).coef, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::riata.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(80))
def test_awkward_problems_are_optimal_all_along(seed):
    X, y, options = awkward_problem(seed, most_rows=25, most_columns=25)
    options = {key: options.get(key) for key in ("intercept", "standardize", "weights")}
    bounds = (0, None) if seed % 4 == 0 else None
    path = riata.lars(X, y, positive=bool(bounds), **options)
    assert path.lams[-1] == 0
    assert (np.diff(path.lams) < 0).all()
    worst = max(violation(X, y, fit, bounds=bounds, **options) for fit in with_midpoints(path))
    # Nearly dependent columns give huge coefficients, whose rounding no method can certify.
    rounding = 1e-15 * np.abs(path.fits.coefs * path.fits.scaling.spread).sum(axis=2).max()
    assert worst < 1e-6 or (not path.converged and worst * 1e-6 * y.std() < rounding)


@pytest.mark.parametrize("seed", range(30))
def test_many_columns_tied_at_the_first_knot(seed):
    # Some of the tied columns must stay out, and which ones depends on all the others.
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 8)) + rng.normal(size=(12, 1))
    y = np.linalg.lstsq(X.T, rng.choice([-1.0, 1.0], 8))[0]
    options = {"intercept": False, "standardize": False}
    path = riata.lars(X, y, **options)
    assert max(violation(X, y, fit, **options) for fit in with_midpoints(path)) < 1e-9


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_wide_data_is_traced_on_working_sets(storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 3000)) * (rng.random((70, 3000)) < 0.2)
    X[:, 5], X[:, 6] = X[:, 0], 1.0
    y = X[:, :5].sum(axis=1) + rng.normal(size=70)
    path = riata.lars(storage(X), y)
    assert np.count_nonzero(path.coefs[-1]) == 69
    assert not path[-1].unique
    assert_allclose(path[-1].predict(X), y, atol=1e-10)
    assert max(violation(X, y, fit) for fit in list(with_midpoints(path))[::3]) < 1e-9

    lar = riata.lars(storage(X), y, method="lar")
    assert [event.enters for event in lar.events] == [True] * 69
    Z = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    excess = np.abs((y - lar.predict(X).T) @ Z) / 70 - lar.lams[:, None]
    assert excess.max() < 1e-12
    assert excess[lar.coefs != 0].min() > -1e-12


def test_a_constant_target_has_one_knot():
    path = riata.lars(DIABETES[0], np.full(442, 3.0))
    assert (path.lams.tolist(), path.intercepts.tolist(), path.events) == ([0], [3], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "stagewise"}, "no method"),
        ({"method": "lar", "positive": True}, "cross zero"),
        ({"max_steps": -1}, "max_steps"),
        ({"min_lam": -1}, "min_lam"),
        ({"y": np.ones((442, 2))}, "once for each"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(riata.InputError, match=message):
        riata.lars(DIABETES[0], **{"y": DIABETES[1], **options})
