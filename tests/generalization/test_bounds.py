import copy
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from riata import InputError, accuracy, failure_bound, sample_size, simulate_bound


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(1, 10**12), st.integers(1, 99), st.integers(1, 999))
def test_sample_size_is_the_least_that_suffices(models, percent, permille):
    n = sample_size(models, percent / 100, permille / 1000)
    survival, delta = 1 - Fraction(percent, 100), Fraction(permille, 1000)
    assert models * survival**n <= delta < models * survival ** (n - 1)
    assert failure_bound(models, percent / 100, n) == float(models * survival**n)


def test_ties_and_extremes():
    assert sample_size(1, 0.5, 0.125) == 3
    assert sample_size(1, 0.1, 0.81) == 2
    assert sample_size(2**10000, 0.5, 0.25) == 10002
    assert sample_size(1e6, 1e-18, 0.05) == pytest.approx(np.log(2e7) * 1e18, rel=1e-14)
    assert failure_bound(10, 0.1, 0) == 10
    assert failure_bound(10, 0.1, 10**30) == 0


@pytest.mark.parametrize("arguments", [(0, 0.1, 0.1), (2.5, 0.1, 0.1), (5, 10, 0.1), (5, 0.1, 0)])
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        sample_size(*arguments)


def test_the_bound_holds_and_is_nearly_tight():
    result = simulate_bound(10, 0.1, [0, 20, 40, 51], trials=20_000)
    # Ten disjoint arcs: inclusion and exclusion give the exact chance of missing one.
    k = np.arange(1, 11)
    signed_counts = -((-1.0) ** k) * binom.pmf(k, 10, 0.5) * 1024
    exact = np.array([signed_counts @ (1 - k / 10) ** n for n in result.sizes])
    assert np.all(exact <= result.bounds)
    assert np.all(np.abs(result.failure_rates - exact) < 4 * np.sqrt(exact / 20_000))
    assert result.failure_rates[-1] > 0.8 * result.bounds[-1]


def test_accuracy_of_numbers_and_labels():
    assert accuracy([1.0, 2.0, 3.0, 4.0], [1.1, 2.2, 3.0, 3.9], 0.1) == 0.75
    assert accuracy([1e16], [1e16 + 2], 0.1) == 0
    assert accuracy(["a", "b"], np.array(["a", "c"], dtype=object)) == 0.5
    assert accuracy([[1], [0]], [True, False]) == 1
    assert copy.deepcopy(accuracy([1, 2], [1, 3])).errors == 1


@pytest.mark.parametrize("errors", [0, 1, 17, 99])
def test_error_bound_is_the_exact_binomial_one(errors):
    result = accuracy(np.zeros(100), np.arange(100) < errors)
    assert result.error_rate == errors / 100
    assert binom.cdf(errors, 100, result.error_bound(0.9)) == pytest.approx(0.1, rel=1e-10)


def test_all_wrong_bounds_nothing():
    assert accuracy([1], [2]).error_bound() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1]), "2 rows"),
        (([], []), "shape"),
        (([0, 1], [0.2, 0.9]), "Give a tolerance"),
        ((["1"], [1]), "text"),
        (([1.0], [np.nan], 0.1), "NaN"),
        (([1.0], [1.0], -1), "at least 0"),
    ],
)
def test_accuracy_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        accuracy(*arguments)
