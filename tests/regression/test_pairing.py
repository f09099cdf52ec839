"""Rows that could be paired wrongly, and predictions that lack their offset."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import riata

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
y = 3 * X["a"] - 2 * X["b"] + rng.normal(size=400)
positive = pd.Series(rng.random(400) + 1)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: riata.solve(X, y, 0.1, offset=positive),
        lambda: riata.solve(X, y.abs(), radius=0.1, loss="poisson", offset=positive),
        lambda: riata.path(X, y, offset=positive)[:3],
        lambda: riata.cross_validate(X, y, 3, offset=positive).best,
        lambda: riata.cross_validate(X, y, "loo", l1_ratio=0, offset=positive).path,
        lambda: riata.cross_validate(dd.from_pandas(X, 2), y, 3, offset=positive).best,
        lambda: pickle.loads(pickle.dumps(riata.Accumulator().add(X, y, offset=positive))).solve(0),
    ],
)
def test_a_fit_with_an_offset_predicts_only_with_one(fit):
    fit = fit()
    with pytest.raises(riata.InputError, match=r"had an offset.*offset=0"):
        fit.predict(X)
    assert_allclose(fit.predict(X, offset=0.5), fit.predict(X, offset=np.full(400, 0.5)))


@pytest.mark.parametrize(
    "call",
    [
        lambda: riata.solve(X, y[::-1], 0),
        lambda: riata.lars(X, y[::-1]),
        lambda: riata.path(X, y, weights=positive[::-1]),
        lambda: riata.solve(X.to_numpy(), y, 0, offset=positive[::-1]),
        lambda: riata.cross_validate(X, y, (positive > 1.5)[::-1]),
        lambda: riata.Accumulator().add(X, y[::-1]),
        lambda: riata.solve(X, y, 0).predict(X, positive[::-1]),
        lambda: riata.solve(dd.from_pandas(X, 2), y[::-1], 0),
        lambda: riata.solve(X, y, 1, penalty_weights=pd.Series({"b": 0, "a": 1})),
        lambda: riata.solve(X, y, 1, bounds=(None, pd.Series({"b": 0, "a": 1}))),
    ],
)
def test_the_same_labels_in_another_order_are_refused(call):
    with pytest.raises(riata.InputError, match=r"in another order.*\.loc.*to_numpy"):
        call()


def test_labels_that_agree_or_are_unrelated_pair_by_position():
    expected = riata.solve(X.to_numpy(), y.to_numpy(), 0).coef
    assert_allclose(riata.solve(X[::-1], y[::-1], 0).coef, expected)
    assert_allclose(riata.solve(X, y.set_axis(y.index * 2), 0).coef, expected)


def merged():
    left = dd.from_pandas(X.assign(key=range(400)), 3)
    return left.merge(dd.from_pandas(pd.DataFrame({"key": range(400), "y": y})[::-1], 3), on="key")


def test_a_lazy_merge_gives_its_rows_in_one_order():
    frame = merged()
    assert_allclose(riata.solve(frame[["a", "b"]], frame["y"], 0).coef, riata.solve(X, y, 0).coef)
    errors = [riata.cross_validate(frame[["a", "b"]], frame["y"], 3, [0]).error for _ in range(3)]
    assert errors[0] == errors[1] == errors[2]


def test_a_lazy_merge_is_not_paired_by_position():
    frame = merged()
    lazy, held = frame[["a", "b"]], frame["y"].compute().to_numpy()
    for call in (
        lambda: riata.solve(lazy, held, 0),
        lambda: riata.solve(lazy, da.from_array(held), 0),
        lambda: riata.solve(lazy.to_dask_array(), frame["y"].to_dask_array(), 0),
        lambda: riata.solve(X, y, 0).predict(lazy),
    ):
        with pytest.raises(riata.InputError, match=r"new order.*persist"):
            call()
    frame = frame.persist()
    fit = riata.solve(frame[["a", "b"]], frame["y"].compute(), 0)
    assert_allclose(fit.coef, riata.solve(X, y, 0).coef)


@pytest.mark.parametrize("columns", [3, 500])
def test_a_column_that_hardly_varies_is_named(columns):
    values = np.random.default_rng(0).normal(size=(20, columns))
    with pytest.raises(riata.InputError, match="Column 0 of y"):
        riata.solve(values, y[:20] * 1e-150, 0.1)
    values[:, 2] *= 1e-150
    with pytest.raises(riata.InputError, match="Column 2 of X"):
        riata.solve(values, y[:20], 0.1)
