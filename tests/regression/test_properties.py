"""Optimality and invariances over seeded, awkward problems."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimality import squared_objective, violation
from problems import awkward_problem
from scipy import sparse

import riata
from riata.solvers.path.follower import PathFollower


def correlated(seed, n, p, terms=5, share=0.5):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - share) * rng.normal(size=(n, p)) + np.sqrt(share) * rng.normal(size=(n, 1))
    return X, X[:, :terms] @ rng.normal(size=min(terms, p)) + rng.normal(size=n)


@pytest.mark.parametrize("seed", range(250))
def test_awkward_problems_are_solved(seed):
    X, y, options = awkward_problem(seed)
    path = riata.path(X, y, **options)
    cold = riata.solve(X, y, path.lams[seed % 100], **options)
    for fit in (path[0], path[40], path[-1], cold, riata.solve(X, y, 0, **options)):
        assert fit.converged
        assert violation(X, y, fit, **options) <= 1e-6
    assert cold.objective == pytest.approx(
        path.objectives[seed % 100], rel=1e-7, abs=1e-20 * np.mean(y**2)
    )


@pytest.mark.parametrize("seed", range(12))
def test_larger_awkward_problems_take_the_screening_route(seed, monkeypatch):
    follow, followed = PathFollower.follow, []
    monkeypatch.setattr(PathFollower, "follow", lambda *a: followed.append(1) or follow(*a))
    problems = (
        awkward_problem(100 * seed + k, most_rows=150, most_columns=1500) for k in range(99)
    )
    X, y, options = next(p for p in problems if p[0].shape[1] > 700 and p[2]["l1_ratio"])
    path = riata.path(X, y, **options)
    assert followed
    for fit in (path[30], path[-1], riata.solve(X, y, path.lams[-1], **options)):
        assert violation(X, y, fit, **options) <= 1e-6


@pytest.mark.parametrize("shape", [(60, 8), (30, 90), (50, 1500)])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
class TestInvariances:
    def test_dense_equals_sparse_in_any_layout(self, shape, l1_ratio):
        X, y = correlated(1, *shape)
        X = np.round(4 * X) * (np.abs(X) > 1)
        expected = riata.path(X, y, l1_ratio=l1_ratio)
        strided = np.repeat(X, 2, axis=1)[:, ::2]
        for same in (
            sparse.csr_matrix(X),
            sparse.coo_array(X),
            np.asfortranarray(X),
            X.astype(np.float32),
            X.astype(np.int8),
            strided,
        ):
            path = riata.path(same, y, l1_ratio=l1_ratio)
            assert_allclose(path.lams, expected.lams, rtol=1e-9)
            assert_allclose(path.coefs, expected.coefs, atol=1e-6 if l1_ratio == 0.5 else 1e-10)
            assert_allclose(path.predict(same), expected.predict(X), atol=1e-5)

    def test_weights_equal_repeated_rows(self, shape, l1_ratio):
        X, y = correlated(2, *shape)
        counts = np.random.default_rng(2).integers(0, 4, len(y))
        weighted = riata.solve(X, y, 0.1, l1_ratio=l1_ratio, weights=counts)
        repeated = riata.solve(X.repeat(counts, axis=0), y.repeat(counts), 0.1, l1_ratio=l1_ratio)
        assert_allclose(weighted.coef, repeated.coef, atol=1e-10)
        assert weighted.intercept == pytest.approx(repeated.intercept)
        assert weighted.objective == pytest.approx(repeated.objective)

    def test_units_and_offsets_change_only_their_own_coefficients(self, shape, l1_ratio):
        X, y = correlated(3, *shape)
        X = np.round(X * 1024) / 1024
        units, shift = np.ones(shape[1]), np.zeros(shape[1])
        units[:2], shift[2] = (1e100, 1e-100), 1e9
        plain = riata.solve(X, y, 0.05, l1_ratio=l1_ratio)
        for storage in (np.asarray, sparse.csc_array):
            changed = riata.solve(storage(X * units + shift), y, 0.05, l1_ratio=l1_ratio)
            assert_allclose(changed.coef * units, plain.coef, atol=1e-10)

    def test_several_targets_are_independent(self, shape, l1_ratio):
        X, y = correlated(4, *shape)
        Y = np.column_stack([y, 100 * X[:, 3] + y[::-1], np.ones(len(y))])
        lams = [0.3, 0.0, 2.0]
        together = riata.path(X, Y, lams, l1_ratio=l1_ratio)
        assert together.coefs.shape == (3, shape[1], 3)
        for target in range(3):
            alone = riata.path(X, Y[:, target], lams, l1_ratio=l1_ratio)
            assert_allclose(together.coefs[..., target], alone.coefs, atol=1e-6)
            assert_allclose(together[0].predict(X)[:, target], alone[0].predict(X), atol=1e-5)

    def test_objective_is_as_documented(self, shape, l1_ratio):
        X, y = correlated(5, *shape)
        rng = np.random.default_rng(5)
        options = {
            "l1_ratio": l1_ratio,
            "weights": rng.random(len(y)),
            "penalty_weights": rng.random(shape[1]),
        }
        for fit in riata.path(X + 3, y, [0.01, 1, 0.1], **options):
            assert fit.objective == pytest.approx(squared_objective(X + 3, y, fit, **options))


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.2}, {"bounds": (0, 0.05)}, {"l1_ratio": 0}])
def test_thousands_of_active_columns_in_sparse_data(options):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2100, 3000), density=0.004, rng=rng, format="csr")
    y = X @ rng.normal(size=3000) + rng.normal(size=2100)
    path = riata.path(X, y, **options)
    assert np.count_nonzero(path.coefs[-1]) > 1000
    assert violation(X, y, path[-1], **options) <= 1e-6


def test_sparse_data_is_never_densified():
    import tracemalloc

    X = sparse.random_array((20_000, 20_000), density=1e-4, rng=np.random.default_rng(0))
    y = X @ np.ones(20_000)
    tracemalloc.start()
    for l1_ratio in (1, 0):
        assert riata.solve(X, y, 0.02, l1_ratio=l1_ratio).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # Dense, X would take 3,200 MB.


def test_default_grids():
    X, y = correlated(6, 50, 10)
    tall, wide = riata.path(X, y), riata.path(X[:10], y[:10])
    assert len(tall) == 100
    assert_allclose(np.diff(np.log(tall.lams)), np.log(1e-4) / 99)
    assert wide.lams[-1] / wide.lams[0] == pytest.approx(1e-2)
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(X.T))
    assert_allclose(
        riata.path(X, y, l1_ratio=0).lams[[0, -1]], [1e3 * eigenvalues[-1], 1e-3 * eigenvalues[0]]
    )


def test_grid_starts_where_the_penalized_coefficients_leave_zero():
    X, y = correlated(7, 50, 10)
    path = riata.path(X, y, penalty_weights=[0, 0] + [1] * 8)
    assert path.coefs[0, :2].all()
    assert not path.coefs[0, 2:].any()
    assert (
        riata.solve(X, y, path.lams[0] * (1 - 1e-9), penalty_weights=[0, 0] + [1] * 8)
        .coef[2:]
        .any()
    )


def test_a_copied_column_is_not_selected_twice():
    X, y = correlated(8, 40, 6)
    coefs = riata.path(np.hstack([X, 3 * X]), y).coefs
    assert not (coefs[:, :6] * coefs[:, 6:]).any()


def test_offset_is_subtracted_from_the_target():
    X, y = correlated(9, 40, 6)
    fit = riata.solve(X, y, 0.1, offset=X[:, 0] ** 2)
    assert_array_equal(fit.coef, riata.solve(X, y - X[:, 0] ** 2, 0.1).coef)
    assert_allclose(fit.predict(X, offset=X[:, 0] ** 2), fit.predict(X, 0) + X[:, 0] ** 2)


def test_inputs_are_left_untouched():
    X, y = correlated(10, 30, 600)
    weights, lams = np.arange(30.0), np.array([0.1, 0.0, 0.5])
    duplicated = sparse.csc_array((np.ones(3), [0, 0, 5], [0, 3]), shape=(30, 1))
    for array in (X, y, weights, lams, duplicated.data, duplicated.indices):
        array.flags.writeable = False
    for l1_ratio in (0, 1):
        assert riata.cross_validate(
            X, y, 3, lams, weights=weights, l1_ratio=l1_ratio
        ).path.converged
    assert riata.solve(duplicated, y, 0).coef == pytest.approx(
        riata.solve(duplicated.toarray(), y, 0).coef
    )
    assert duplicated.nnz == 3


def test_a_start_with_more_nonzeros_than_the_rank():
    X, y = correlated(11, 60, 600, terms=30, share=0)
    for lams, bounds in (([0.1, 0], (0, None)), ([0.1, 1e-20], None)):
        fit = riata.path(X, y, lams, l1_ratio=0.5, bounds=bounds)[1]
        assert violation(X, y, fit, l1_ratio=0.5, bounds=bounds) <= 1e-6


def test_a_slice_of_a_path_is_a_path():
    path = riata.path(*correlated(12, 30, 4))
    assert_array_equal(path[2:9:3].coefs, path.coefs[2:9:3])


def test_the_certificate_counts_its_own_rounding():
    """Huge coefficients that cancel leave float64 few digits of the pull."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(12, 1)) + 1e-4 * rng.normal(size=(12, 2))
        y = rng.normal(size=12)
        fit = riata.solve(X, y, 1e-7, tol=1)
        assert violation(X, y, fit) <= fit.violation < 1e-4
        X = rng.normal(size=(12, 3)) @ rng.normal(size=(3, 150)) + 1e-3 * rng.normal(size=(12, 150))
        X = X / X.std(axis=0) + 3
        fit = riata.solve(X, y, 1e-6, tol=1e-3)
        assert violation(X, y, fit) <= fit.violation
