import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from big_problems import assert_same_path, problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import riata

X, Y, WEIGHTS, OFFSET = problem("squared", 500)


@pytest.mark.parametrize("seed", range(6))
def test_any_batching_gives_the_in_memory_result(seed):
    rng = np.random.default_rng(seed)
    y = np.column_stack([Y, X[:, 1] - Y]) if seed % 2 else Y
    total = riata.Accumulator(folds=4, seed=seed)
    for rows in np.split(np.arange(500), [0, *np.sort(rng.integers(0, 500, 3 * seed))]):
        batch = sparse.csr_array(X[rows]) if rng.random() < 0.5 else X[rows]
        total.add(batch, y[rows], WEIGHTS[rows], OFFSET[rows])
        total = pickle.loads(pickle.dumps(total))
    rows = {"weights": WEIGHTS, "offset": OFFSET}
    assert total.rows == np.count_nonzero(WEIGHTS)
    for l1_ratio in (1, 0.5, 0):
        expected = riata.cross_validate(X, y, 4, seed=seed, l1_ratio=l1_ratio, **rows)
        found = total.cross_validate(l1_ratio=l1_ratio)
        assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
        assert_same_path(total.path(l1_ratio=l1_ratio), riata.path(X, y, l1_ratio=l1_ratio, **rows))
    found, expected = total.solve(0), riata.solve(X, y, 0, **rows)
    assert_allclose(found.coef, expected.coef, atol=1e-9)
    assert_allclose(found.standard_errors, expected.standard_errors, rtol=1e-9)


def test_shares_merge_in_any_order_and_fit_at_any_time():
    first = riata.Accumulator().add(X[:123], Y[:123])
    second = riata.Accumulator(first_row=123).add(X[123:], Y[123:])
    assert_same_path(first.path(), riata.path(X[:123], Y[:123]))
    total = riata.Accumulator().merge(second).merge(riata.Accumulator()).merge(first)
    assert_allclose(total.cross_validate().error, riata.cross_validate(X, Y).error, rtol=1e-9)
    assert (first.rows, second.rows, total.rows) == (123, 377, 500)


def test_folds_of_ones_own():
    ids = np.arange(500) // 200
    found = riata.Accumulator(folds=3).add(X, Y, folds=ids).cross_validate()
    assert_allclose(found.fold_errors, riata.cross_validate(X, Y, ids).fold_errors, rtol=1e-9)


def test_a_bad_batch_changes_nothing():
    frame = pd.DataFrame(X, columns=list("abcde"))
    total = riata.Accumulator().add(frame[:200], Y[:200])
    spoilt = X.copy()
    spoilt[499, 3] = np.nan
    for call, message in [
        (lambda: total.add(spoilt, Y), "NaN at row 499, column 3"),
        (lambda: total.add(X[:, 1:], Y), "4 columns, but earlier rows had 5"),
        (lambda: total.add(frame[list("abced")], Y), "is 'e', but earlier it was 'd'"),
        (lambda: total.add(X, X), r"y has shape \(rows, 5\)"),
        (lambda: total.add(X, Y, weights=-WEIGHTS), "negative"),
        (lambda: total.add(X, Y, folds=np.arange(500)), "10 at row 10"),
        (lambda: total.merge(riata.Accumulator(folds=3)), "10 folds and the other 3"),
        (lambda: total.path(loss="poisson"), "squared loss only"),
        (lambda: total.path(weights=WEIGHTS), "Give weights to add"),
        (lambda: total.cross_validate(keep_predictions=True), "only moments"),
        (lambda: riata.Accumulator().path(), "empty"),
    ]:
        with pytest.raises(riata.InputError, match=message):
            call()
    total.add(X[200:], Y[200:])
    clean = riata.Accumulator().add(frame[:200], Y[:200]).add(X[200:], Y[200:])
    assert_array_equal(total.cross_validate().error, clean.cross_validate().error)


@pytest.mark.parametrize(("dtype", "order"), [(np.int8, "C"), (np.float32, "F")])
def test_a_wide_memory_mapped_array_is_not_copied(tmp_path, dtype, order):
    rows, columns, rng = 1000, 120_000 // np.dtype(dtype).itemsize, np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.integers(0, 3, (rows, columns), np.int8).astype(dtype, order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = mapped[:, :5] @ np.arange(1.0, 6) + rng.normal(size=rows)
    lams = np.geomspace(2, 0.2, 8)
    riata.path(mapped[:, :3000], y, lams)  # Loading the kernels takes memory too.
    tracemalloc.start()
    try:
        fitted = riata.path(mapped, y, lams)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    assert_array_equal(np.flatnonzero(fitted[-1].coef), np.arange(5))
    assert_allclose(fitted.coefs[:, :5], riata.path(mapped[:, :5], y, lams).coefs, atol=1e-9)
