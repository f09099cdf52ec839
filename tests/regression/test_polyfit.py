import json
import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import reference_file

import riata
from riata import InputError, polyfit

RANDOM = np.random.default_rng(0)
X = RANDOM.random(30)
Y = np.cos(5 * X) + 0.1 * RANDOM.normal(size=30)
POINTS = {
    "unit": X,
    "years": 1990.0 + np.arange(30),
    "timestamps": 1.7e9 + 1e4 * X,
    "outliers": np.r_[X[:28], 1e4, -3e6],
    "clusters": np.r_[X[:15] * 1e-6, 5 + X[15:] * 1e-3],
    "tiny": X * 1e-12,
    "repeated": np.round(4 * X) - 2,
}


@pytest.fixture(autouse=True, scope="module")
def many_digits():
    with mpmath.workdps(900):
        yield


def exact_moments(x, y, w, powers, standardize):
    """The mean normal equations of unrounded powers, and the scales that the penalty sees."""
    w = np.array([mpmath.mpf(v) for v in w])
    w = w / w.sum()
    design = np.array([[mpmath.mpf(v) ** k for k in powers] for v in x])
    centred = design - (w @ design if powers[0] == 0 else 0)
    spreads = [mpmath.sqrt(v) if standardize else 1 for v in w @ centred**2]
    scales = np.array([s if k else 0 for s, k in zip(spreads, powers, strict=True)])
    return design.T * w @ design, design.T * w @ y, scales


def exact_solve(matrix, target):
    return np.array(mpmath.lu_solve(matrix.tolist(), target.tolist()).tolist())[:, 0]


def exact_ridge(x, y, w, powers, lam, standardize=False):
    gram, products, scales = exact_moments(x, y, w, powers, standardize)
    vanishing = mpmath.mpf("1e-400")
    return exact_solve(gram + np.diag((lam or vanishing) * scales**2), products)


def all_coefficients(fit, intercept=True):
    return np.r_[fit.intercept, fit.coef] if intercept else fit.coef


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", *(f"Wampler{k}" for k in "12345")]
)
def test_thirteen_digits_of_the_certified_values(name):
    certified = json.loads(reference_file("nist/certified.json").read_text())[name]
    y, x = np.loadtxt(reference_file(f"nist/{name}.csv"), delimiter=",", skiprows=1).T
    intercept = certified["intercept"]
    fit = polyfit(x, y, certified["degree"], intercept=intercept)
    errors = [fit.inference.intercept_standard_error] * intercept + [*fit.standard_errors]
    assert_allclose(all_coefficients(fit, intercept), np.float64(certified["coef"]), rtol=1e-13)
    # Wampler2's y fits exactly only as decimals; as float64 it leaves residuals of 1e-15.
    slack = 2e-15 if name == "Wampler2" else 0
    assert_allclose(errors, np.float64(certified["stderr"]), rtol=1e-13, atol=slack)
    for key in ("residual_sd", "r_squared"):
        assert_allclose(getattr(fit.inference, key), float(certified[key]), rtol=1e-12, atol=slack)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    points=st.sampled_from(list(POINTS)),
    powers=st.sets(st.integers(1, 9), min_size=1).map(sorted),
    lam=st.sampled_from([0, 0, 1e-30, 1e-12, 0.1, 1e9]),
    intercept=st.booleans(),
    standardize=st.booleans(),
    weighted=st.booleans(),
)
def test_least_squares_and_ridge_are_exact(points, powers, lam, intercept, standardize, weighted):
    x, w = POINTS[points], np.arange(30.0) % 4 * 0.3 if weighted else np.ones(30)
    options = {"intercept": intercept, "standardize": standardize}
    fit = polyfit(x, Y, powers=powers, lam=lam, weights=w if weighted else None, **options)
    every = [0] * intercept + powers
    exact = exact_ridge(x, Y, w, every, lam, standardize)
    assert_allclose(all_coefficients(fit, intercept), exact.astype(float), rtol=1e-13)
    new = np.r_[x[w > 0], (x[1:4] + x[2:5]) / 2]
    values = [float(exact @ [mpmath.mpf(v) ** k for k in every]) for v in new]
    assert_allclose(fit.predict(new), values, rtol=1e-12, atol=1e-13)
    assert fit.converged


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("lam", [0.02, 1e-5, 1e-11, 1e-25])
@pytest.mark.parametrize(
    ("points", "degree", "standardize"),
    [("unit", 15, False), ("years", 6, True), ("repeated", 7, False)],
)
def test_the_lasso_is_exact_however_small_the_penalty(points, degree, standardize, lam, l1_ratio):
    x = POINTS[points]
    coef = all_coefficients(polyfit(x, Y, degree, lam, l1_ratio, standardize))
    gram, products, scales = exact_moments(x, Y, np.ones(30), range(degree + 1), standardize)
    gram, thresholds = gram + np.diag(scales**2 * lam * (1 - l1_ratio)), scales * lam * l1_ratio
    on = coef != 0
    exact = exact_solve(gram[np.ix_(on, on)], (products - thresholds * np.sign(coef))[on])
    assert_allclose(coef[on], exact.astype(float), rtol=1e-13)
    assert np.all(abs(products - gram[:, on] @ exact)[~on] <= thresholds[~on])


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
def test_the_objective_is_that_of_solve(l1_ratio, intercept, standardize):
    options = {"l1_ratio": l1_ratio, "intercept": intercept, "standardize": standardize}
    options |= {"lam": 0.01, "weights": 1 + np.arange(30) % 3}
    fit = polyfit(X, Y, 4, **options)
    general = riata.solve(riata.polynomial_features(X, 4), Y, **options)
    assert_allclose(all_coefficients(fit), all_coefficients(general), rtol=1e-8)
    assert fit.objective == pytest.approx(general.objective, rel=1e-10)
    assert fit.standard_errors is None


@pytest.mark.parametrize("intercept", [False, True])
def test_weighted_inference_is_that_of_solve(intercept):
    options = {"intercept": intercept, "weights": 7.0 * (np.arange(30) % 3)}
    fit = polyfit(X, Y, 2, **options)
    general = riata.solve(riata.polynomial_features(X, 2), Y, lam=0, **options)
    assert_allclose(fit.confidence_intervals(), general.confidence_intervals(), rtol=1e-10)
    assert str(fit.summary()) == str(general.summary(["x", "x^2"]))


def test_many_points():
    # Repeating every point changes nothing, so the small problem's exact answer still holds.
    order = np.random.default_rng(1).permutation(30 * 7001) % 30
    fit = polyfit(X[order], Y[order], 12)
    exact = exact_ridge(X, Y, np.ones(30), range(13), 0)
    assert_allclose(all_coefficients(fit), exact.astype(float), rtol=1e-13)


@pytest.mark.parametrize("degree", [29, 30, 45])
def test_interpolants_pass_through_every_point(degree):
    fit = polyfit(X, Y, degree)
    assert_allclose(fit.predict(X), Y, rtol=1e-15)
    assert fit.unique == (degree == 29)
    assert ("not unique" in str(fit)) == (degree > 29)
    assert np.isnan(fit.standard_errors).all() if fit.unique else fit.standard_errors is None


def test_repeated_points_count_once_towards_uniqueness():
    x, y = [1, 1, 2, 2, 3, 3], [0, 2, 3, 5, 8, 10]
    assert polyfit(x, y, 2).coef.tolist() == [0, 1]
    assert not polyfit(x, y, 3).unique
    assert_allclose(polyfit(x, y, 3).predict([1, 2, 3]), [1, 4, 9])
    assert polyfit(x, y, 3, intercept=False).unique
    assert not polyfit([0, 1, 2], [0, 1, 4], 3, intercept=False).unique
    assert not polyfit([-2, -1, 1, 2], [4, 1, 1, 4], powers=[2, 4]).unique
    assert polyfit([1, 2, 3], [1, 5, 2], powers=[9]).unique


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("lam", "l1_ratio"), [(0, 0), (0.1, 0), (0.1, 1)])
def test_constants(lam, l1_ratio, standardize):
    for x, y in [([3, 3], [1, 3]), ([0], [2]), (X, np.full(30, 2))]:
        fit = polyfit(x, y, 3, lam, l1_ratio, standardize)
        assert (fit.intercept, fit.coef.tolist(), fit.converged) == (2, [0, 0, 0], True)
    assert polyfit(X, np.zeros(30), 3, lam, l1_ratio, standardize).coef.tolist() == [0, 0, 0]
    assert polyfit(X, Y, 0, lam, l1_ratio, standardize).predict(9) == pytest.approx(Y.mean())


@pytest.mark.parametrize("factor", [2.0**-900, 2.0**900])
def test_the_unit_of_y_does_not_matter(factor):
    plain, scaled = polyfit(X, Y, 8), polyfit(X, Y * factor, 8)
    assert_array_equal(scaled.coef, plain.coef * factor)
    assert_allclose(scaled.standard_errors, plain.standard_errors * factor)


def test_shapes_and_order():
    fit = pickle.loads(pickle.dumps(polyfit(X[:, None], 1 + 2 * X + 3 * X**3, powers=[3, 1])))
    assert_allclose(fit.coef, [3, 2])
    assert fit.predict(2) == pytest.approx(29)
    assert fit.predict(X[:, None]).shape == (30,)
    assert fit.predict(1e200) == np.inf
    assert_allclose(polyfit(np.int32([50_000, 60_000]), [25, 36], powers=[2]).coef, [1e-8])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, Y), {}, "degree or powers"),
        ((X, Y, 2), {"powers": [1]}, "degree or powers"),
        ((X, Y, -1), {}, "at least 0"),
        ((X, Y, 101), {}, "limit is 100"),
        ((X, Y, 10**12), {}, "limit is 100"),
        ((X, Y, 0), {"intercept": False}, "nothing to fit"),
        ((X, Y), {"powers": [2, 2]}, "twice"),
        ((X, Y), {"powers": [0, 1]}, "at least 1"),
        ((X, Y[1:], 2), {}, "30 values"),
        ((np.ones((30, 2)), Y, 2), {}, "polynomial_features"),
        (([], [], 2), {}, "no points"),
        (([1, np.nan], [1, 2], 1), {}, "NaN at row 1"),
        ((X, Y, 2, -1), {}, "lam"),
        ((X, Y, 2), {"weights": np.zeros(30)}, "Every weight is zero"),
        ((X * 1e200, Y, 2), {}, "overflow"),
        ((X * 1e-200, Y, 2), {}, "overflow"),
        ((X * 1e-100, Y * 1e200, 2), {}, "overflow"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(InputError, match=message):
        polyfit(*arguments, **options)
