"""Every storage, against plain NumPy on a dense copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from riata.design import Sample, as_matrix, moments_of, scaling_of
from riata.design.dense import matrix as dense
from riata.support import threads
from riata.support.threads import thread_limit

STORAGES = [np.ascontiguousarray, np.asfortranarray, np.float32, np.int16, sparse.csr_array]


def counts(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.poisson(0.7, (rows, columns)).astype(float)
    X[:, 0] += 30_000
    X[:, 1] = 7
    return X, rng.random(rows) * (rng.random(rows) < 0.9), rng


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(9, 4), (2500, 70), (70, 2500)])
@pytest.mark.parametrize("copy_limit", [0, 2**21])
def test_standardized_products(storage, shape, copy_limit, monkeypatch):
    monkeypatch.setattr(dense, "_COPY_LIMIT", copy_limit)
    X, w, rng = counts(*shape)
    w /= w.sum()
    matrix = as_matrix(storage(X))
    design = scaling_of(matrix, w, intercept=True).apply(matrix)
    Z = X - X[0] - w @ (X - X[0])
    Z /= np.where(w @ Z**2 > 0, np.sqrt(w @ Z**2), np.inf)

    for vectors in (1, 5, 19):
        coefs, residuals = (
            rng.normal(size=(vectors, shape[1])),
            rng.normal(size=(vectors, shape[0])),
        )
        assert_allclose(design.times(coefs), coefs @ Z.T, atol=1e-10)
        assert_allclose(design.correlate(residuals), residuals @ Z, atol=1e-10)
    some, other = np.arange(0, min(shape[1], 300), 2), rng.random(shape[0])
    part = design.take_columns(some)
    assert_allclose(part.cross(part, w), Z[:, some].T * w @ Z[:, some], atol=1e-12)
    assert_allclose(part.cross(design, other), Z[:, some].T * other @ Z, atol=1e-9)
    assert_allclose(
        design.take_rows(slice(3, 60)).row_gram(np.ones(shape[1])), Z[3:60] @ Z[3:60].T, atol=1e-9
    )


@pytest.mark.parametrize("storage", STORAGES)
def test_moments_by_fold_merge_and_pool(storage):
    X, w, rng = counts(9000, 40)
    Y, folds = rng.normal(size=(9000, 2)) + 1e9, rng.integers(3, size=9000)
    sample = Sample(as_matrix(storage(X)), Y, w, folds=folds)
    first, empty, rest = (
        moments_of(sample.take(rows), 3) for rows in (slice(10), slice(0), slice(10, None))
    )
    pooled = first.merge(empty).merge(rest).pool(np.array([0, 2]))

    rows = (folds != 1) & (w > 0)
    both = np.hstack([X, Y])[rows]
    covariance = np.cov((both - both[0]).T, aweights=w[rows], ddof=0)
    assert pooled.rows == rows.sum()
    assert_allclose(
        pooled.anchor[0] + pooled.remainder[0], np.average(both, axis=0, weights=w[rows])
    )
    assert_allclose(pooled.covariance[0], np.tril(covariance)[:, :40], atol=1e-13)
    assert_allclose(pooled.variance[0], covariance.diagonal(), atol=1e-13)
    assert pooled.variance[0, 1] == 0


@pytest.mark.parametrize("intercept", [0, 1])
def test_the_fused_sparse_product(intercept):
    X, _, rng = counts(50, 70)
    mean, inverse, weights = rng.random(70), rng.random(70), rng.random((5, 50))
    Z = np.column_stack([(X - mean) * inverse, np.ones(50)])[:, : 70 + intercept]
    vectors = rng.normal(size=(5, 70 + intercept))
    product = as_matrix(sparse.csr_array(X)).normal_operator(mean, inverse, weights)
    assert_allclose(product(vectors), (vectors @ Z.T * weights) @ Z, rtol=1e-9)


def test_large_sparse_products_are_shared_among_threads(monkeypatch):
    tasks = []
    monkeypatch.setattr(threads, "allowed_threads", lambda: 3)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(
        threads, "_map_on", lambda _, f, items: tasks.append(len(items)) or [*map(f, items)]
    )
    rng = np.random.default_rng(0)
    X = sparse.random_array((3001, 2000), density=0.05, rng=rng, format="csr")
    matrix, vectors, weights = as_matrix(X), rng.normal(size=(8, 2000)), rng.random((8, 3001))
    fitted = vectors @ X.T
    assert_allclose(matrix.times(vectors), fitted, atol=1e-10)
    assert_allclose(matrix.correlate(weights), weights @ X)
    assert tasks == [3, 3]
    product = matrix.normal_operator(np.zeros(2000), np.ones(2000), weights)
    assert_allclose(product(vectors), fitted * weights @ X, atol=1e-8)


def test_a_large_gram_matrix_is_filled_in_bands():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1100, 600)), rng.random(600)
    expected = X * weights @ X.T
    assert_allclose(as_matrix(X).row_gram(weights), expected, atol=1e-10)
    assert_allclose((turned := as_matrix(X.T)).cross(turned, weights), expected, atol=1e-10)


def test_threads_may_take_whole_folds():
    rng = np.random.default_rng(1)
    X, y, folds = rng.normal(size=(900, 300)), rng.normal(size=(900, 1)), np.arange(900) % 3
    with thread_limit(2):
        moments = moments_of(Sample(as_matrix(X), y, folds=folds), 3)
    for fold, covariance in enumerate(moments.covariance):
        expected = np.cov(X[folds == fold].T, bias=True)
        assert_allclose(np.tril(covariance[:300]), np.tril(expected), atol=1e-12)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("weighted", [False, True])
def test_threads_may_take_bands_of_one_covariance(storage, weighted, monkeypatch):
    X, w, rng = counts(1100, 800)
    Y, w = rng.normal(size=(1100, 2)) + 1e9, w if weighted else None
    monkeypatch.setattr("riata.design.moments.moments.add_rows", None)
    with thread_limit(3):
        moments = moments_of(Sample(as_matrix(storage(X)), Y, w))
    both = np.hstack([X, Y])
    covariance = np.cov((both - both[0]).T, aweights=w, ddof=0)
    assert moments.rows == (np.count_nonzero(w) if weighted else 1100)
    assert_allclose(moments.anchor[0] + moments.remainder[0], np.average(both, 0, w))
    assert_allclose(moments.covariance[0], np.tril(covariance)[:, :800], atol=1e-13)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("count", [2, 8, 11, 16, 21])
def test_tall_sparse_products_are_the_same_by_row(layout, count, monkeypatch):
    monkeypatch.setattr(threads, "allowed_threads", lambda: 3)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)
    rng = np.random.default_rng(count)
    X = sparse.random_array((9001, 45), density=0.05, rng=rng, format=layout)
    coefs, vectors, base = (rng.normal(size=(count, size)) for size in (45, 9001, 1))
    matrix = as_matrix(X)
    for _ in range(2):  # One stored by column is turned once it has been used.
        assert_allclose(matrix.times(coefs, base[:, 0]), coefs @ X.T + base, atol=1e-12)
        assert_allclose(matrix.correlate(vectors), vectors @ X, atol=1e-10)
    assert "by_row" in vars(matrix)
