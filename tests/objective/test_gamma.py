"""Gamma loss, whose link is not the canonical one, against statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import riata

rng = np.random.default_rng(0)
X, W, OFFSET = rng.normal(size=(200, 4)), rng.uniform(0.5, 2, 200), rng.normal(0, 0.3, 200)
Y = rng.gamma(3, np.exp(5 + X[:, 0] - X[:, 1] / 2 + OFFSET) / 3)
FAMILY = sm.families.Gamma(sm.families.links.Log())


def test_estimates_and_standard_errors():
    truth = sm.GLM(Y, sm.add_constant(X), FAMILY, offset=OFFSET, var_weights=W).fit(tol=1e-13)
    fit = riata.solve(X, Y, 0, loss="gamma", offset=OFFSET, weights=W)
    assert_allclose([fit.intercept, *fit.coef], truth.params, rtol=1e-6)
    assert_allclose(fit.standard_errors, truth.bse[1:], rtol=1e-6)


def test_a_table_gets_the_same():
    truth = sm.GLM(Y, sm.add_constant(X), FAMILY).fit(tol=1e-13)
    model = riata.fit(pl.DataFrame(X).with_columns(y=Y), "y", "none", loss="gamma", degree=1)
    assert_allclose(list(model.coefficients.values()), truth.params[1:], rtol=1e-6)
    assert_allclose(list(model.standard_errors.values()), truth.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_targets_unit_moves_only_the_intercept(unit):
    plain, scaled = (riata.path(X, y, loss="gamma") for y in (Y, Y * unit))
    assert_allclose(scaled.coefs, plain.coefs, atol=1e-6)
    assert_allclose(scaled.intercepts, plain.intercepts + np.log(unit), atol=1e-6)


def test_a_zero_is_refused_with_its_row():
    y = np.where(np.arange(200) == 7, 0, Y)
    with pytest.raises(riata.InputError, match=r"non-positive value 0 at row 7"):
        riata.solve(X, y, 0.1, loss="gamma")
    with pytest.raises(riata.InputError, match=r"row 8 of the frame.*positive"):
        riata.fit(pl.DataFrame(X).with_columns(y=y), "y", loss="gamma")
    with pytest.raises(riata.InputError, match="no kernel for gamma"):
        riata.solve(X, Y, 0.1, loss="gamma", solver="sgd")
