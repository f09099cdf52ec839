"""Least squares against NIST's certified values, exact fractions and statsmodels."""

import json
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import reference_file
from scipy import linalg

import riata
from riata.solvers.direct import choice as direct
from riata.solvers.direct import pivoted_qr


def exact_least_squares(X, y):
    """The intercept and coefficients, by Gauss–Jordan elimination on fractions."""
    rows = np.array([[Fraction(1), *map(Fraction, row)] for row in np.column_stack([X, y])])
    system = rows[:, :-1].T @ rows
    for i in range(len(system)):
        system[i] /= system[i, i]
        for other in set(range(len(system))) - {i}:
            system[other] -= system[other, i] * system[i]
    return system[:, -1].astype(float)


@pytest.mark.parametrize(
    "name",
    ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", *(f"Wampler{k}" for k in range(1, 6))],
)
def test_nist_to_thirteen_digits(name):
    certified = json.loads(reference_file("nist/certified.json").read_text())[name]
    table = np.loadtxt(reference_file(f"nist/{name}.csv"), delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, certified["degree"] + 1)
    fit = riata.solve(X, y, 0, intercept=certified["intercept"])

    first = 0 if certified["intercept"] else 1
    coef = np.append(fit.intercept, fit.coef)[first:]
    errors = [fit.inference.intercept_standard_error, *fit.standard_errors][first:]
    assert_allclose(coef, np.array(certified["coef"], dtype=float), rtol=1e-13)
    assert_allclose(errors, np.array(certified["stderr"], dtype=float), rtol=1e-9, atol=1e-9)
    assert fit.inference.r_squared == pytest.approx(float(certified["r_squared"]), rel=1e-10)


@pytest.mark.parametrize("degree", [2, 5, 8, 11])
def test_ill_conditioned_columns_reach_the_last_digits(degree):
    rng = np.random.default_rng(degree)
    X = rng.random((40, 1)) ** np.arange(1, degree + 1)
    y = rng.normal(size=40)
    fit = riata.solve(X, y, 0)
    assert fit.unique
    assert_allclose(np.append(fit.intercept, fit.coef), exact_least_squares(X, y), rtol=1e-14)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("rows", "columns", "rank"), [(30, 8, 5), (6, 20, 6), (12, 40, 4)])
def test_many_minimisers_give_the_least_norm_and_say_so(rows, columns, rank, standardize):
    rng = np.random.default_rng(rows)
    X = (
        rng.integers(-5, 6, (rows, rank))
        @ rng.integers(-5, 6, (rank, columns))
        * 2.0 ** rng.integers(-3, 4, columns)
    )
    y = rng.normal(size=rows)
    s = X.std(axis=0) if standardize else 1
    expected = np.linalg.pinv((X - X.mean(axis=0)) / s, rcond=1e-10) @ (y - y.mean()) / s
    fit = riata.solve(X, y, 0, standardize=standardize)
    assert_allclose(fit.coef, expected, atol=1e-11)
    assert not fit.unique
    assert fit.standard_errors is None
    assert "not unique" in repr(fit)


def test_a_copy_in_other_units_with_an_offset_counts_as_dependent():
    rng = np.random.default_rng(0)
    celsius = rng.normal(20, 1, 50)
    fit = riata.solve(
        np.column_stack([celsius, celsius + 273.15]), 2 * celsius + rng.normal(size=50), 0
    )
    assert not fit.unique
    assert fit.coef[0] == pytest.approx(fit.coef[1])


@pytest.mark.parametrize("lam", [1e-14, 1e-8, 1.0])
def test_ridge_on_graded_ill_conditioned_columns(lam):
    rng = np.random.default_rng(1)
    X, y = (rng.integers(1, 40, (30, 1)) / 4) ** np.arange(1, 10), rng.normal(size=30)
    centred = np.array([[Fraction(value) for value in row] for row in np.column_stack([X, y])])
    centred -= centred.sum(axis=0) / 30
    system = centred[:, :-1].T @ centred / 30 + np.eye(9, 10, dtype=int) * Fraction(lam)
    for i in range(9):
        system[i] /= system[i, i]
        for other in set(range(9)) - {i}:
            system[other] -= system[other, i] * system[i]
    for lams in ([lam], lam * 2.0 ** np.arange(10)):
        path = riata.path(X, y, lams, l1_ratio=0, standardize=False)
        assert_allclose(path.coefs[0], system[:, -1].astype(float), rtol=1e-7)


def test_inference_matches_statsmodels():
    import statsmodels.api as sm

    rng = np.random.default_rng(2)
    X, weights = rng.normal(5, 2, (25, 3)), rng.random(25)
    Y = X[:, :2] + rng.normal(size=(25, 2))
    expected = sm.WLS(Y[:, 1], sm.add_constant(X), weights / weights.mean()).fit()
    fit = riata.solve(X, Y[:, 1], 0, weights=weights)
    assert_allclose(fit.standard_errors, expected.bse[1:])
    assert_allclose(fit.confidence_intervals(0.9), expected.conf_int(0.1)[1:])
    assert fit.inference.residual_sd == pytest.approx(np.sqrt(expected.scale))
    line = fit.summary(["a", "b", "c"]).splitlines()[1].split()
    assert line[0] == "(intercept)"
    truth = expected.params[0], expected.bse[0], expected.tvalues[0], expected.pvalues[0]
    assert_allclose(np.array(line[1:5], dtype=float), truth, rtol=1e-5)

    both = riata.solve(X, Y, 0, weights=weights)
    assert_allclose(both.standard_errors[:, 1], fit.standard_errors)
    assert fit.summary() in both.summary()


def test_penalized_fits_offer_no_standard_errors():
    rng = np.random.default_rng(3)
    fit = riata.solve(rng.normal(size=(20, 3)), rng.normal(size=20), 0.01)
    assert fit.standard_errors is None
    assert "std. error" not in fit.summary()
    with pytest.raises(riata.InputError, match="no penalty"):
        fit.confidence_intervals()


@pytest.mark.parametrize("columns", [12, 3000])
def test_ridge_leaves_nothing_to_penalized_columns_when_free_ones_fit_exactly(columns):
    rng = np.random.default_rng(4)
    X, y, free = rng.normal(size=(6, columns)), rng.normal(size=6), np.arange(columns) < 5
    path = riata.path(X, y, l1_ratio=0, penalty_weights=~free)
    assert path.lams[-1] > 1e-6
    assert_allclose(path.coefs[:, ~free], 0, atol=1e-10)
    assert_allclose(path[-1].predict(X), y)


@pytest.mark.parametrize("spread", [0.2, 3])
def test_least_norm_on_wide_sparse_data(spread):
    from scipy import sparse

    rng = np.random.default_rng(5)
    X = sparse.random_array((750, 3000), density=0.01, rng=rng) * np.exp(
        rng.normal(0, spread, 3000)
    )
    y, centred = rng.normal(size=750), X.toarray() - X.mean(axis=0)
    fit = riata.solve(X, y, 0, standardize=False)
    assert_allclose(fit.coef, np.linalg.lstsq(centred, y - y.mean(), rcond=1e-12)[0], atol=1e-7)
    assert not fit.unique


@pytest.mark.parametrize("shape", [(60, 300), (600, 40), (1200, 12)])
@pytest.mark.parametrize("lam", [0.1, 1e-13])
def test_ridge_with_a_full_set_of_unpenalized_dummies(shape, lam):
    rng = np.random.default_rng(6)
    X, y, weights = rng.normal(size=shape), rng.normal(size=shape[0]), np.arange(shape[1]) > 2
    X[:, :3], X[:, 4] = np.eye(3)[np.arange(shape[0]) % 3], X[:, 5]
    fit = riata.solve(X, y, lam, l1_ratio=0, penalty_weights=weights)
    without = riata.solve(X[:, 1:], y, lam, l1_ratio=0, penalty_weights=weights[1:])
    assert_allclose(fit.coef[3:], without.coef[2:], atol=1e-9)
    assert_allclose(fit.predict(X), without.predict(X[:, 1:]), atol=1e-9)


@pytest.mark.parametrize("gap", [0, 1e-9])
def test_tall_data_tells_dependent_columns_from_nearly_dependent_ones(gap):
    rng = np.random.default_rng(7)
    x, z = rng.normal(size=(2, 2000))
    # Rounding coefficients of 1e9 alone gives a violation of 0.9e-6 to 1.7e-6, by chance.
    fit = riata.solve(np.column_stack([x, x + gap * z]), x + z, 0, tol=2e-6 if gap else 1e-6)
    assert fit.unique == bool(gap)
    assert_allclose(fit.coef, [1 - 1 / gap, 1 / gap] if gap else [0.5, 0.5], rtol=0.05)


@pytest.mark.parametrize("options", [{"bounds": (-100, 100)}, {"solver": "coordinate"}])
def test_other_routes_know_the_rank_too(options):
    rng = np.random.default_rng(8)
    X, y = rng.normal(size=(60, 4)), rng.normal(size=60)
    errors = riata.solve(X, y, 0).standard_errors
    assert_allclose(riata.solve(X, y, 0, **options).standard_errors, errors)
    assert not riata.solve(X[:, [0, 1, 0]], y, 0, **options).unique


def test_wide_data_with_a_repeated_row():
    rng = np.random.default_rng(9)
    X, y = rng.normal(size=(40, 900))[[0, *range(40)]], rng.normal(size=41)
    fit = riata.solve(X, y, 0, intercept=False, standardize=False)
    assert_allclose(fit.coef, np.linalg.lstsq(X, y, rcond=1e-10)[0], atol=1e-13)
    assert not riata.lars(X, y)[-1].unique


def graded_with_indicators(rng, rows=1200, numbers=110, sets=3, levels=10):
    """Also the directions in which the centred columns vanish."""
    parts = [rng.normal(size=(rows, numbers)) * np.geomspace(1, 1e-5, numbers)]
    X = np.hstack(parts + [np.eye(levels)[rng.integers(levels, size=rows)] for _ in range(sets)])
    null = np.hstack([np.zeros((sets, numbers)), np.kron(np.eye(sets), np.ones(levels))])
    order = rng.permutation(X.shape[1])
    return X[:, order], null[:, order]


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("seed", range(3))
def test_ridge_on_unlike_scales_and_full_sets_of_indicators(seed, count, monkeypatch):
    monkeypatch.setattr(pivoted_qr, "jacobi_svd", None)  # The slow route is not needed.
    rng = np.random.default_rng(seed)
    X, null = graded_with_indicators(rng)
    y, spread = rng.normal(size=len(X)), X.std(axis=0)
    Z, lams = (X - X.mean(axis=0)) / spread, np.geomspace(1e-14, 1e3, count)
    path = riata.path(X, y, lams, l1_ratio=0, standardize=False)
    # The answer is orthogonal to `null`, so adding that makes the system well-conditioned.
    system = Z.T @ Z / len(X) + (null / spread).T @ (null / spread) / 100
    for lam, coef in zip(lams, path.coefs, strict=True):
        expected = linalg.cho_solve(
            linalg.cho_factor(system + np.diag(lam / spread**2)), Z.T @ y / len(X)
        )
        assert_allclose(coef * spread, expected, atol=1e-9 * abs(expected).max())
        assert_allclose(coef, expected / spread, atol=1e-9 * abs(expected / spread).max())


@pytest.mark.parametrize(("shape", "lams"), [((500, 1500), 2), ((1500, 500), 2), ((400, 600), 19)])
@pytest.mark.parametrize("seed", range(4))
def test_sparse_ridge_by_iterating_on_either_side(shape, lams, seed, monkeypatch):
    from scipy import sparse

    monkeypatch.setattr(direct, "SmallSide", None)  # Nothing is factored.
    monkeypatch.setattr(direct, "_CUBE_PER_VALUE", 1)
    monkeypatch.setattr(direct, "_SPARSE_PATH_SIDE", 0)
    monkeypatch.setattr("riata.engine.fitters.squared.SquaredFitter._by_quadratics", None)
    rng = np.random.default_rng(seed)
    X = sparse.random_array(shape, density=0.02, rng=rng).toarray()
    X[:, 0], X[:, 1], X[3] = 2.0, 1e4 * (seed == 0) + rng.normal(size=len(X)), X[4]
    y, intercept = rng.normal(size=(len(X), 2)), seed < 3
    weights = rng.exponential(size=len(X)) * (rng.random(len(X)) < 0.9)
    options = {"l1_ratio": 0, "weights": weights, "intercept": intercept, "standardize": False}
    stored = (sparse.csr_array, sparse.csc_array)[seed % 2](X)
    path = riata.path(stored, y, np.geomspace(0.1, 0.01, lams), **options)
    share = weights / weights.sum()
    centred = X - intercept * (share @ X)
    for lam, coef in zip(path.lams, path.coefs, strict=True):
        system = centred.T * share @ centred + lam * np.eye(shape[1])
        assert_allclose(coef, np.linalg.solve(system, centred.T * share @ y), atol=2e-6)
