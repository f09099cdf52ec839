"""Tables on which coordinate descent stops early."""

import numpy as np
import pandas as pd
from optimality import violation
from reference import reference_file
from sklearn.datasets import load_diabetes

import riata


def assert_exact_path(X, y, **options):
    path = riata.path(X, y, **options)
    assert path.violations.max() < 1e-8
    assert max(violation(X, y, path[k], **options) for k in (20, 60, 99)) < 1e-8


def test_cubic_diabetes():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    for l1_ratio in (1, 0):
        assert_exact_path(riata.polynomial_features(X, 3), y, l1_ratio=l1_ratio)


def test_one_hot_ames():
    table = pd.read_csv(reference_file("tables/ames.csv"), keep_default_na=False)
    y, X = table.pop("Sale_Price"), pd.get_dummies(table, dtype=float)
    assert_exact_path(X, y)
    plain = riata.solve(X, y, 0)
    assert not plain.unique
    assert violation(X, y, plain) < 1e-12


def test_gasoline_from_a_cold_start():
    X = pd.read_csv(reference_file("tables/gasoline.csv"))
    y = X.pop("octane")
    fit = riata.solve(X, y, 1e-4 * riata.path(X, y).lams[0])
    assert np.count_nonzero(fit.coef) == 54
    assert violation(X, y, fit) < 1e-9
