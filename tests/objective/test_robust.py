"""Huber and quantile loss against CVXPY, statsmodels and what defines them."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from optimality import violation
from problems import awkward_problem
from scipy import sparse, stats

import riata
from riata.losses import Huber, Quantile

rng = np.random.default_rng(0)
X, W, OFFSET = rng.normal(size=(80, 6)), rng.uniform(0.5, 2, 80), rng.normal(0, 0.3, 80)
Y = 5 + X[:, 0] - X[:, 1] / 2 + rng.standard_t(2, 80)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("loss", [Huber(0.5), Huber(1e-3), Quantile(0.8)], ids=repr)
def test_against_a_general_convex_solver(loss, l1_ratio):
    coef, intercept, lam = cp.Variable(6), cp.Variable(), 0.05 * loss.slopes[1]
    r = Y - OFFSET - X @ coef - intercept
    each = cp.huber(r, loss.delta) / 2 if loss.name == "huber" else cp.maximum(0.8 * r, -0.2 * r)
    penalty = l1_ratio * cp.norm1(coef) + (1 - l1_ratio) / 2 * cp.sum_squares(coef)
    problem = cp.Problem(cp.Minimize(each @ W / W.sum() + lam * penalty), [coef >= -0.2])
    problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    options = {"weights": W, "offset": OFFSET, "bounds": (-0.2, None), "standardize": False}
    fit = riata.solve(X, Y, lam, l1_ratio=l1_ratio, loss=loss, **options)
    assert fit.objective == pytest.approx(problem.value, rel=1e-8)
    assert_allclose(fit.coef, coef.value, atol=1e-5)


def test_huber_with_groups_converges_though_few_rows_are_within_delta():
    assert riata.path(X, Y, loss=Huber(0.02), column_groups=np.arange(6) // 2).converged


def test_delta_is_the_scale_of_hubers_second_proposal():
    fit = riata.solve(X, Y, 0, loss="huber")
    scale = fit.fitted_loss.delta / 1.345
    normal = stats.norm.expect(lambda z: min(z**2, 1.345**2))
    own = ((Y - fit.predict(X)) / scale).clip(-1.345, 1.345)
    assert np.mean(own**2) == pytest.approx(normal, rel=1e-6)
    assert fit.standard_errors is None


def test_huber_against_statsmodels():
    truth = sm.RLM(Y, sm.add_constant(X)).fit(conv="coefs", tol=1e-13, maxiter=500)
    fit = riata.solve(X, Y, 0, loss=Huber(1.345 * truth.scale))
    assert_allclose([fit.intercept, *fit.coef], truth.params, atol=1e-8)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@pytest.mark.parametrize(("unit", "shift"), [(1e-20, 0), (1e20, 0), (1, 1e7)])
def test_the_targets_unit_and_origin_change_nothing_else(loss, unit, shift):
    plain, moved = (riata.path(X, y, loss=loss) for y in (Y, Y * unit + shift))
    assert_allclose(moved.coefs / unit, plain.coefs, atol=1e-5)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_wild_targets_pull_no_more_than_far_ones(loss):
    fits = [riata.solve(X, Y + far * (np.arange(80) < 8), 0, loss=loss) for far in (1e3, 1e12)]
    assert_allclose(fits[0].coef, fits[1].coef, atol=1e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("tied", [False, True])
def test_a_tall_quantile_fit_is_exact_from_the_rows_near_it(storage, tied):
    rng = np.random.default_rng(2)
    X = np.column_stack([rng.normal(size=(20_000, 3)), rng.random(20_000) < 5e-4])
    y = X @ [2, 0, 1, 9] + rng.standard_t(2, 20_000) * (1 + np.abs(X[:, 1]))
    X, y = (X.round(), y.round()) if tied else (X, y)
    for fit in riata.path(storage(X), y, [0.05, 1e-3, 0], loss=Quantile(0.9)):
        assert violation(X, y, fit, loss="quantile") < 1e-6
        residuals = y - fit.predict(X)
        assert np.mean(residuals < -1e-9) <= 0.9 <= np.mean(residuals <= 1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_a_quantile_path_is_optimal_at_every_lam(seed):
    X, y, options = awkward_problem(seed, "quantile")
    path = riata.path(X, y, **options)
    assert path.converged
    assert max(violation(X, y, fit, **options) for fit in path[::14]) < 1e-6


def test_a_quantile_path_takes_the_middle_of_a_range_of_intercepts():
    for fit in riata.path(X, Y, [1e4, 1e3, 1e2], l1_ratio=0, loss="quantile"):
        assert fit.intercept == pytest.approx(np.median(Y - X @ fit.coef), abs=1e-7)


@pytest.mark.parametrize(
    ("options", "name"),
    [({"radius": 1}, "radius"), ({"lam": 0.1, "solver": "sgd"}, "sgd"),
     ({"lam": 0.1, "solver": "coordinate"}, "coordinate")],
)  # fmt: skip
def test_what_quantile_loss_cannot_do_is_refused_by_name(options, name):
    with pytest.raises(riata.InputError, match=f"quantile.*{name}|{name}.*quantile"):
        riata.solve(X, Y, loss="quantile", **options)
