"""Errors name the place and the remedy; degenerate input is valid."""

import numpy as np
import pytest
from scipy import sparse

import riata

X = np.random.default_rng(0).normal(size=(12, 3))
Y = X[:, 0] + 1


def spoilt(array, index, value):
    array = np.array(array, dtype=object if isinstance(value, str) else float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": spoilt(X, (4, 2), np.inf)}, "X has infinity at row 4, column 2.*Drop"),
        ({"X": sparse.csr_array(spoilt(X, (4, 2), np.nan))}, "X has NaN at row 4, column 2"),
        ({"X": spoilt(np.tile(X, 500), (7, 1400), np.nan)}, "NaN at row 7, column 1400"),
        ({"X": spoilt(X, (4, 2), np.nan), "weights": spoilt(np.ones(12), 4, 0)}, "NaN at row 4"),
        ({"X": np.ma.masked_equal(X, X[3, 1])}, "NaN at row 3, column 1"),
        ({"X": spoilt(X, (1, 0), "tall")}, "'tall' at row 1, column 0.*riata.fit"),
        ({"X": X * 1e200}, "beyond 1e150.*units"),
        ({"X": X * 1e-200}, "less than 1e-145.*units"),
        ({"X": X + 0j}, "complex"),
        ({"X": X[:, 0]}, r"reshape\(-1, 1\)"),
        ({"X": [[1, 2], [3]]}, "ragged"),
        ({"X": X[:0], "y": Y[:0]}, "empty"),
        ({"X": X[:, :0]}, "empty"),
        ({"y": spoilt(Y, 5, np.nan)}, "y has NaN at row 5"),
        ({"y": Y[:-1]}, "X has 12 rows but y has 11"),
        ({"y": None}, "y is missing"),
        ({"weights": spoilt(np.ones(12), 3, -1)}, "negative value -1 at row 3"),
        ({"weights": np.zeros(12)}, "weights are zero"),
        ({"weights": np.ones(5)}, "weights has 5"),
        ({"offset": np.ones((12, 2))}, "offset has 2 columns"),
        ({"lam": -1}, "lam is negative"),
        ({"lam": np.nan}, "finite"),
        ({"lam": None}, "needs lam"),
        ({"l1_ratio": 2}, "l1_ratio is 2"),
        ({"loss": "hinge"}, "squared, logistic"),
        ({"solver": "magic"}, "auto"),
        ({"penalty_weights": [1, -1, 1]}, "negative for column 1"),
        ({"penalty_weights": [1, 1]}, "3 columns"),
        ({"bounds": (1, 2)}, "must contain 0"),
        ({"bounds": (0, [1, np.nan, 1])}, "NaN for column 1"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(riata.InputError, match=message):
        riata.solve(**{"X": X, "y": Y, "lam": 0.1} | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lams": [1, -1]}, "negative value -1 at position 1"),
        ({"lams": []}, "one or more"),
        ({"folds": 1}, "at least 2"),
        ({"folds": "all"}, '"loo"'),
        ({"folds": 2.5}, "whole number"),
        ({"folds": np.zeros(12)}, "leaves none"),
        ({"folds": [0, 1]}, "folds has 2"),
        ({"seed": -1}, "seed"),
        ({"X": X[:1], "y": Y[:1]}, "leaves none"),
    ],
)
def test_cross_validation_refusals(changes, message):
    with pytest.raises(riata.InputError, match=message):
        riata.cross_validate(**{"X": X, "y": Y} | changes)


def test_predict_checks_its_input():
    fit = riata.solve(X, Y, 0.1)
    with pytest.raises(riata.InputError, match="2 columns, but the fit has 3"):
        fit.predict(X[:, :2])
    with pytest.raises(riata.InputError, match="NaN at row 1, column 2"):
        fit.predict(spoilt(X, (1, 2), np.nan))
    assert fit.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize(("X", "y"), [(X[:1], Y[:1]), (np.ones((12, 2)), Y), (X, np.full(12, 0.1))])
def test_nothing_to_learn_gives_the_mean(X, y, l1_ratio):
    for fit in (*riata.path(X, y, l1_ratio=l1_ratio), riata.solve(X, y, 0, l1_ratio=l1_ratio)):
        assert not fit.coef.any()
        assert fit.intercept == pytest.approx(y.mean())
        assert fit.violation == 0
    if len(y) > 1:
        for folds in (3, "loo"):
            assert np.isfinite(riata.cross_validate(X, y, folds, l1_ratio=l1_ratio).error).all()


def test_an_unreachable_tolerance_warns_with_the_figure():
    with pytest.warns(riata.ConvergenceWarning, match=r"violation is \d.*above tol=1e-30"):
        fit = riata.solve(X, np.exp(Y), 0.001, tol=1e-30)
    assert not fit.converged


def test_frames_must_keep_their_column_order():
    import pandas as pd

    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0})
    for fit in (riata.solve(frame, Y, 0.1), riata.path(frame, Y)):
        assert fit.predict(frame) == pytest.approx(fit.predict(frame.to_numpy(float)))
        with pytest.raises(riata.InputError, match="Column 0 of X is 'b'"):
            fit.predict(frame[["b", "a"]])


@pytest.mark.parametrize("y", [["a", "b"] * 5 + ["a", np.nan], np.ma.array(Y > 1, mask=Y[11] == Y)])
def test_a_missing_label_is_no_class(y):
    with pytest.raises(riata.InputError, match="at row 11"):
        riata.solve(X, y, 0.1, loss="multinomial")


def test_tiny_values_are_refused_without_an_intercept_too():
    with pytest.raises(riata.InputError, match="less than 1e-145"):
        riata.solve(X * 1e-170, Y, 0.1, intercept=False)
