"""Dask arrays and frames give the in-memory answer, in few passes."""

import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from big_problems import LOSSES, assert_same_path, problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import riata
from riata.generalization.folds.assignment import deal_strata, stratified_folds

ROWS = 600
CUTS = [(ROWS,), (1, 0, 299, 0, 293, 7), (0, 450, 150, 0)]


def lazy(array, rows=CUTS[1]):
    return da.from_array(array, chunks=(rows, *array.shape[1:]))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rows", CUTS)
def test_a_path_is_the_same_however_the_rows_are_cut(loss, rows):
    X, y, weights, offset = problem(loss, ROWS)
    options = {"loss": loss, "lams": [0.05, 0.01, 0.001, 0]}
    expected = riata.path(X, y, weights=weights, offset=offset, **options)
    by_columns = da.from_array(X, chunks=(rows, 2))
    other_cuts = lazy(offset, (200, 0, 400))
    found = riata.path(by_columns, lazy(y, (599, 1)), weights=weights, offset=other_cuts, **options)
    assert_same_path(found, expected)
    assert_array_equal(found.classes, expected.classes)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_cross_validation_has_the_in_memory_folds_and_errors(loss, l1_ratio):
    X, y, weights, _ = problem(loss, ROWS)
    options = {
        "loss": loss,
        "folds": 3,
        "seed": 5,
        "lams": [0.03, 0.002],
        "l1_ratio": l1_ratio,
    }
    expected = riata.cross_validate(X, y, weights=weights, keep_predictions=True, **options)
    found = riata.cross_validate(
        lazy(X), y, weights=lazy(weights), keep_predictions=True, **options
    )
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
    assert_allclose(found.predictions, expected.predictions, rtol=1e-6, atol=1e-6)
    assert_same_path(found.path, expected.path)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_default_grids_agree(loss):
    X, y, _, _ = problem(loss, ROWS)
    assert_allclose(
        riata.path(lazy(X, (300, 300)), y, loss=loss).lams, riata.path(X, y, loss=loss).lams, 1e-9
    )


def test_frames_with_unknown_lengths_empty_partitions_and_fold_ids():
    X, y, weights, _ = problem("logistic", ROWS)
    table = pd.DataFrame(X, columns=list("abcde"))
    table = table.assign(y=y, w=weights, site=np.array(list("pqr"))[np.arange(ROWS) % 3])
    table["kept"] = (table.index < 100) | (table.index >= 320)

    def run(frame):
        frame = frame[frame["kept"]]
        return riata.cross_validate(
            frame[list("abcde")], frame["y"], frame["site"], [0.02, 0.005],
            weights=frame["w"], loss="logistic",
        )  # fmt: skip

    found, expected = run(dd.from_pandas(table, npartitions=6)), run(table)
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
    assert_same_path(found.path, expected.path)


def test_unknown_chunk_sizes_several_targets_and_sparse_blocks():
    X, y, _, _ = problem("squared", ROWS)
    Y, keep = np.column_stack([y, X[:, 1] - y]), X[:, 2] > 0
    by_columns = da.from_array(X, chunks=(CUTS[1], 3))
    found = riata.path(by_columns[lazy(keep)], lazy(Y)[lazy(keep)])
    assert_same_path(found, riata.path(X[keep], Y[keep]))
    thin = np.where(X > 0.5, X, 0)[:, 1:]
    blocks = lazy(thin, (400, 200)).map_blocks(sparse.csr_array)
    assert_same_path(riata.path(blocks, y), riata.path(thin, y))


def test_leave_one_out_radius_and_dependent_columns():
    X, y, _, _ = problem("squared", ROWS)
    found, expected = (riata.cross_validate(A, y, "loo", l1_ratio=0) for A in (lazy(X), X))
    assert_allclose(found.error, expected.error, rtol=1e-9)
    found, expected = (riata.solve(A, y, radius=0.5) for A in (lazy(X), X))
    assert_allclose(found.coef, expected.coef, atol=1e-9)
    X = np.column_stack([X, X[:, 1] + X[:, 2]])
    found, expected = (riata.solve(A, y, lam=0) for A in (lazy(X), X))
    assert_allclose(found.coef, expected.coef, atol=1e-9)
    assert not found.unique


@pytest.mark.parametrize("loss", LOSSES)
def test_predictions_are_lazy_and_equal(loss):
    X, y, _, offset = problem(loss, ROWS)
    fitted = riata.path(X[:, 1:], y, [0.1, 0.01], loss=loss)
    for model in (fitted, fitted[1]):
        found = model.predict(lazy(X[:, 1:]), offset)
        assert isinstance(found, da.Array)
        assert_allclose(found.compute(), model.predict(X[:, 1:], offset), rtol=1e-9, atol=1e-12)


class CountedSource:
    """A table, of which X and y are both columns, that counts how often it is read."""

    def __init__(self, loss):
        X, y, _, _ = problem(loss, ROWS)
        y = np.unique(y, return_inverse=True)[1] if loss == "logistic" else y
        table, self._reads, lock = np.column_stack([X, y]), 0, threading.Lock()

        def read(start):
            with lock:
                self._reads += 1
            return table[start : start + 200]

        parts = [da.from_delayed(dask.delayed(read)(k), (200, 6), float) for k in (0, 200, 400)]
        self.X, self.y = da.concatenate(parts)[:, :-1], da.concatenate(parts)[:, -1]

    def passes(self, call, **options):
        self._reads = 0
        call(self.X, self.y, **options)
        return self._reads / 3


def test_squared_loss_takes_one_pass():
    source = CountedSource("squared")
    assert source.passes(riata.path) == 1
    assert source.passes(riata.cross_validate) == 1
    assert source.passes(riata.cross_validate, l1_ratio=0) == 1


def test_lams_and_folds_share_the_passes_of_newton_steps():
    source, lams = CountedSource("logistic"), np.geomspace(0.03, 0.003, 16)
    one = source.passes(riata.solve, lam=0.003, loss="logistic")
    many = source.passes(riata.path, lams=lams, loss="logistic")
    folds = source.passes(riata.cross_validate, lams=lams, folds=10, loss="logistic")
    assert one <= 16
    assert many <= 2 * one
    assert folds <= 3 * many


@pytest.mark.parametrize(
    ("name", "value", "loss", "message"),
    [
        ("X", np.nan, "squared", "X has NaN at row 412, column 0"),
        ("X", np.inf, "logistic", "X has infinity at row 412, column 0"),
        ("y", np.nan, "squared", "y has NaN at row 412"),
        ("y", np.nan, "logistic", "y has NaN at row 412"),
        ("y", -1, "poisson", "negative count -1 at row 412"),
        ("weights", -2, "squared", "negative value -2 at row 412"),
        ("offset", np.inf, "poisson", "offset has infinity at row 412"),
        ("folds", np.nan, "squared", "folds has no id at row 412"),
    ],
)
def test_errors_name_the_row_of_the_whole(name, value, loss, message):
    X, _, weights, offset = problem(loss, ROWS)
    arrays = {"X": X, "y": np.arange(ROWS) % 2.0, "weights": weights, "offset": offset}
    arrays["folds"] = np.arange(ROWS) % 3.0
    arrays[name][412] = value
    with pytest.raises(riata.InputError, match=message):
        riata.cross_validate(**{key: lazy(array) for key, array in arrays.items()}, loss=loss)


def test_what_cannot_work_is_refused():
    X, y, _, _ = problem("squared", ROWS)
    for call, message in [
        (lambda: riata.path(lazy(X), y[1:]), "X has 600 rows but y has 599"),
        (lambda: riata.path(lazy(X), lazy(y)[1:]), "X has 600 rows but y has 599"),
        (lambda: riata.path(lazy(X)), "y is missing"),
        (lambda: riata.path(lazy(y), y), "rows and columns"),
        (lambda: riata.path(lazy(X)[:0], y[:0]), "X is empty"),
        (lambda: riata.path(lazy(X), y, weights=0 * y), "All weights are zero"),
        (lambda: riata.path(lazy(X), 0 * y, loss="logistic"), "single class"),
        (lambda: riata.path(da.zeros((4, 8001)), y[:4]), "limit for rows read in blocks is 8,000"),
        (lambda: riata.cross_validate(da.zeros((10, 5001)), y[:10]), "5,000 with 10 folds"),
        (lambda: riata.cross_validate(lazy(X), y, KFold(3)), "a count or an id"),
        (lambda: riata.cross_validate(lazy(X), y, "loo"), "ridge and least squares"),
    ]:
        with pytest.raises(riata.InputError, match=message):
            call()


@pytest.mark.parametrize("seed", range(30))
def test_stratified_folds_are_balanced_and_ignore_the_cuts(seed):
    rng = np.random.default_rng(seed)
    count, rows = int(rng.integers(2, 12)), int(rng.integers(12, 200))
    strata = rng.choice(5, rows, p=rng.dirichlet(np.full(5, 0.4)))
    whole, totals = stratified_folds(strata, count, seed), np.bincount(strata, minlength=5)
    for members in [strata >= 0, *(strata == k for k in range(5))]:
        assert np.ptp(np.bincount(whole[members], minlength=count)) <= 1
    before, pieces = np.zeros(5, dtype=np.intp), []
    for piece in np.split(strata, np.sort(rng.integers(0, rows, 6))):
        pieces.append(deal_strata(piece, count, seed, before, totals))
        before = before + np.bincount(piece, minlength=5)
    assert_array_equal(np.concatenate(pieces), whole)
