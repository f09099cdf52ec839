"""`fit`, `cross_validate` and the estimators treat the same folds alike."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riata
from riata.engine.datasets import as_dataset
from riata.engine.degenerate import fit_fold
from riata.engine.options import SolveOptions


def drawn(loss, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 5))
    signal = X[:, 0] - X[:, 1] / 2
    if loss in ("logistic", "multinomial"):
        classes = np.arange(2 + (loss == "multinomial"))
        return X, (np.outer(signal, classes) + rng.gumbel(size=(120, len(classes)))).argmax(axis=1)
    return X, rng.poisson(np.exp(signal)) if loss == "poisson" else signal + rng.normal(
        0, noise, 120
    )


@pytest.mark.parametrize(
    ("loss", "noise"),
    [("squared", 1), ("squared", 1e-5), ("logistic", 1), ("multinomial", 1), ("poisson", 1)],
)
@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_fit_and_cross_validate_agree(loss, noise, penalty):
    X, y = drawn(loss, noise)
    model = riata.fit(pl.DataFrame(X).with_columns(y=y), "y", penalty, loss=loss, folds=4, seed=3)
    arrays = riata.cross_validate(X, y, 4, seed=3, loss=loss, l1_ratio=float(penalty == "lasso"))
    (curve,) = model.record.diagnostics.tuning
    assert_allclose(curve.lams, arrays.lams, rtol=1e-9)
    assert (len(curve.lams) > 100) == (noise < 1)
    assert_allclose(curve.error, arrays.error, rtol=1e-5, atol=1e-14)
    assert_allclose(curve.standard_error, arrays.standard_error, rtol=1e-3, atol=1e-14)
    if noise == 1:
        assert_allclose([model.lam, curve.lam_1se], [arrays.lam_min, arrays.lam_1se], rtol=1e-9)


def test_a_class_that_a_fold_lacks_is_unlikely_by_either_route():
    X, y = drawn("multinomial")
    groups = np.arange(120) % 3
    y = np.where((y == 2) & (groups > 0), 1, y)
    arrays = riata.cross_validate(X, y, groups, [0.05], loss="multinomial", keep_predictions=True)
    assert 0 < arrays.predictions[groups == 0, 0, 2].max() < 1e-9
    others = riata.solve(X[groups > 0], y[groups > 0], 0.05, loss="multinomial")
    assert_allclose(arrays.predictions[groups == 0, 0, :2], others.predict(X[groups == 0]), 1e-5)
    frame = pl.DataFrame(X).with_columns(y=y, site=groups)
    model = riata.fit(frame, "y", "lasso", 0.05, loss="multinomial", groups="site", folds=3)
    assert model.heldout_error == pytest.approx(arrays.error[0], rel=1e-5)


def test_a_fold_with_no_events_predicts_hardly_any():
    X, y = np.random.default_rng(0).normal(size=(30, 2)), [0] * 29 + [2]
    result = riata.cross_validate(X, y, 5, loss="poisson", keep_predictions=True)
    assert_allclose(result.predictions[-1], 1e-9)


def test_only_the_unpenalized_lams_of_separable_rows_change():
    X = np.linspace(-1, 1, 20)[:, None] ** [1, 2]
    options, lams = SolveOptions.checked(2, "logistic"), np.array([0.1, 0, 0.2])
    fits = fit_fold(as_dataset(X, X[:, 0] > 0, options.loss, None, None), options, lams)
    exact = riata.path(X, X[:, 0] > 0, [0.1, 0.2], loss="logistic")
    assert_allclose(fits.lams, lams)
    assert_allclose(fits.coefs[[0, 2], 0, 0], exact.coefs[:, 0], rtol=1e-5)
    assert fits.coefs[1, 0, 0] > 100
