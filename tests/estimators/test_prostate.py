"""Tables 3.2 and 3.3 of The Elements of Statistical Learning, to their printed digits."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import reference_file

import riata
from riata.sklearn import LinearRegression, RiataRegressor, Ridge


@pytest.fixture(scope="module")
def book():
    return json.loads(reference_file("tables/published.json").read_text())["prostate"]


@pytest.fixture(scope="module")
def prostate():
    table = pl.read_csv(reference_file("tables/prostate.csv"))
    X, y, train = table[:, :8].to_numpy(), table["lpsa"].to_numpy(), table["train"].to_numpy()
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    return X[train], y[train], X[~train], y[~train]


def fitted(method, X, y):
    if method == "ridge":  # The book centres y, but not the training columns.
        return y.mean(), Ridge(24.176431, fit_intercept=False).fit(X, y - y.mean()).coef_
    if method == "lasso":  # Its bound is a share of the least-squares norm.
        radius = 0.375 * np.abs(riata.solve(X, y, 0).coef) @ X.std(axis=0)
        model = RiataRegressor(riata.solve(X, y, radius=radius).lam).fit(X, y)
    else:
        model = LinearRegression().fit(X[:, :2] if method == "best_subset" else X, y)
    return model.intercept_, np.pad(model.coef_, (0, 8 - len(model.coef_)))


@pytest.mark.parametrize("method", ["ls", "best_subset", "ridge", "lasso"])
def test_coefficients_and_test_errors(book, prostate, method):
    X, y, new_X, new_y = prostate
    intercept, coef = fitted(method, X, y)
    errors = (new_y - intercept - new_X @ coef) ** 2
    printed = book["table_3_3"][method]["printed"]
    assert_allclose([intercept, *coef], printed["coef"], rtol=0, atol=5e-4)
    assert errors.mean() == pytest.approx(printed["test_error"], abs=5e-4)
    assert errors.std(ddof=1) / len(errors) ** 0.5 == pytest.approx(printed["std_error"], abs=5e-4)


def test_standard_errors(book, prostate):
    fit, printed = riata.solve(*prostate[:2], lam=0), book["table_3_2"]["printed"]
    coef = np.append(fit.intercept, fit.coef)
    errors = np.append(fit.inference.intercept_standard_error, fit.standard_errors)
    for name, values in {"coef": coef, "stderr": errors, "z": coef / errors}.items():
        assert_allclose(values, printed[name], rtol=0, atol=5e-3)
