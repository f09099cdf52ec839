import math
from fractions import Fraction

import msgspec
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from riata import InputError, polynomial_features
from riata.features import Polynomial, SavedBasis, learn_basis

RANDOM = np.random.default_rng(0)
POINTS = {
    "uniform": RANDOM.random(200),
    "timestamps": 1.7e9 + 60.0 * np.arange(200),
    "outliers": np.r_[RANDOM.normal(size=197), 1e4, -3e6, 1e9],
    "clusters": np.r_[RANDOM.random(100) * 1e-6, 5 + RANDOM.random(100) * 1e-3],
    "tiny": RANDOM.random(200) * 1e-200,
}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.integers(1, 6), st.booleans(), st.booleans())
def test_terms_are_the_products_they_claim_to_be(columns, degree, interactions, powers):
    primes = [2, 3, 5, 7, 11][:columns]
    basis = Polynomial(columns, degree, interactions, powers)
    products = [math.prod(primes[j] for j in factors) for factors in basis.factors()]
    assert basis.expand([primes]).tolist() == [products]
    assert basis.size == len(set(products)) == len(set(basis.names("abcde")))


@pytest.mark.parametrize("powers", [True, False])
def test_order_is_the_customary_one(powers):
    X = np.random.default_rng(1).normal(size=(5, 4))
    peer = PolynomialFeatures(3, include_bias=False, interaction_only=not powers)
    assert_allclose(polynomial_features(X, 3, powers=powers), peer.fit_transform(X), rtol=1e-15)


def test_names():
    assert Polynomial(2, 2).names(["a", "b"]) == ["a", "b", "a^2", "a*b", "b^2"]
    assert Polynomial(2, 2, interactions=False).names(["a", "b"]) == ["a", "b", "a^2", "b^2"]


def test_integers_do_not_overflow():
    rows = [[1990, 3], [2024, 70000], [-2100, 12]]
    powers = [(d - k, k) for d in range(1, 7) for k in range(d + 1)]
    exact = [[float(a**i * b**j) for i, j in powers] for a, b in rows]
    assert_allclose(polynomial_features(np.array(rows, dtype=np.int32), 6), exact, rtol=1e-14)


def test_sparse_and_one_dimensional_input():
    X = np.array([[0.0, 2.0], [3.0, 0.0]])
    assert_array_equal(polynomial_features(scipy.sparse.csr_array(X), 2), polynomial_features(X, 2))
    assert polynomial_features([2, 3], 3).tolist() == [[2, 4, 8], [3, 9, 27]]


@pytest.mark.parametrize(
    ("X", "degree", "message"),
    [
        (np.ones((2, 500)), 5, r"268,318,178,225 columns and need 4,293\.1 GB"),
        (np.ones((2, 5000)), 900, "more than 1e30 columns"),
        (scipy.sparse.csr_array((10**6, 3000)), 2, "4,504,500 columns"),
        ([[1.0, 2.0], [3.0, 1e200]], 2, "row 1, column 1"),
        ([1.0, np.nan], 2, "NaN at row 1"),
        ([1.0], 0, "at least 1"),
        ([1.0], 2.5, "whole number"),
        ([1.0], 10**6, "limit is 1,000"),
    ],
)
def test_refusals(X, degree, message):
    with pytest.raises(InputError, match=message):
        polynomial_features(X, degree)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("points", POINTS)
def test_orthogonal_terms_are_orthonormal_on_awkward_points(points, weighted):
    x = POINTS[points]
    w = np.arange(200.0) % 7 if weighted else np.ones(200)
    basis = learn_basis("orthogonal", x, 25, weights=w if weighted else None)
    terms = np.column_stack([np.ones(200), basis.expand(x)])
    assert_allclose(terms.T * w @ terms / w.sum(), np.eye(26), atol=1e-10)


def test_orthogonal_terms_convert_to_powers():
    x = np.arange(12.0)
    y = 7 + x - 3 * x**2 + 0.5 * x**3
    basis = learn_basis("orthogonal", x, 5)
    coef = basis.expand(x).T @ y / 12
    powers, intercept = basis.to_powers(coef, y.mean())
    assert_allclose([intercept, *powers], [7, 1, -3, 0.5, 0, 0], atol=1e-11)
    assert_allclose(basis.to_powers(coef[:3], y.mean())[0], [1, -3, 0.5])
    identity = basis.newton.in_powers(Fraction) @ basis.newton.from_powers(Fraction)
    assert (identity == np.eye(6)).all()


@pytest.mark.parametrize("kind", ["orthogonal", "spline", "gaussian"])
@pytest.mark.parametrize("distinct", [1, 2, 3, 5])
def test_few_distinct_values_give_few_terms(kind, distinct):
    x = np.tile(np.arange(distinct), 6)
    basis = learn_basis(kind, x, 8)
    terms = basis.expand(x)
    assert terms.shape[1] == len(basis.names(["x"])) <= distinct
    assert np.linalg.matrix_rank(np.column_stack([np.ones(len(x)), terms])) == distinct


@pytest.mark.parametrize("kind", ["polynomial", "powers", "orthogonal", "gaussian", "spline"])
def test_a_saved_basis_expands_identically(kind):
    X = np.random.default_rng(2).normal(size=(40, 1 if kind == "orthogonal" else 2))
    basis = learn_basis(kind, X, 6)
    loaded = msgspec.json.decode(msgspec.json.encode(basis), type=SavedBasis)
    assert_array_equal(loaded.expand(3 * X), basis.expand(3 * X))
    assert len(set(loaded.names(["a", "b"][: X.shape[1]]))) == basis.expand(X).shape[1]
    with pytest.raises(InputError, match="has 3 columns"):
        basis.expand(np.ones((2, 3)))


def test_splines_hold_cubics_and_continue_straight():
    x = np.linspace(0, 1, 50)
    basis = learn_basis("spline", x, 7)
    coef = np.linalg.lstsq(np.column_stack([np.ones(50), basis.expand(x)]), x**3)[0]
    new = np.array([-2, 0.333, 1, 3])
    assert_allclose(coef[0] + basis.expand(new) @ coef[1:], [0, 0.333**3, 1, 7], atol=1e-10)


def test_gaussians():
    basis = learn_basis("gaussian", np.arange(5), 3)
    assert_allclose(basis.expand([0, 1e200]), [np.exp([0, -0.5, -2]), [0, 0, 0]])
    assert learn_basis("gaussian", np.arange(5), 1).expand([2]).tolist() == [[1]]


def test_a_function_is_a_basis():
    def wave(x):
        x *= 2
        return np.column_stack([np.sin(x), np.cos(x)])

    x = np.array([0.0, 1.0])
    basis = learn_basis(wave, x)
    assert_allclose(basis.expand(x), [[0, 1], [np.sin(2), np.cos(2)]])
    assert x.tolist() == [0, 1]
    assert basis.names(["t"]) == ["wave1(t)", "wave2(t)"]
    assert learn_basis(np.exp, x).names(["t"]) == ["exp(t)"]
    with pytest.raises(InputError, match="for 2 rows"):
        learn_basis(lambda x: [x, x, x], x)
    with pytest.raises(InputError, match="no basis named 'fourier'"):
        learn_basis("fourier", x)
