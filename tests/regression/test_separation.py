"""Whether a likelihood has a maximum, and fits whose rows differ vastly in scale."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

import riata
from riata.engine.no_finite_fit import SeparationError
from riata.sklearn import LogisticRegression, PoissonRegressor

STORAGES = {
    "dense": np.asarray,
    "sparse": sparse.csr_array,
    "blocks": lambda X: da.from_array(X, chunks=(len(X) // 2 + 1, -1)),
}


def has_maximum(X, y, loss, intercept=True, positive=False):
    """By Stiemke's lemma: some positive multipliers make the rows' directions cancel."""
    Z = np.column_stack([X, np.ones(len(X))]) if intercept else X
    if loss == "poisson":
        A, least = -Z, np.where(y > 0, -np.inf, 1)
    else:
        units = np.eye(y.max() + 1)[:, int(loss == "logistic") :]
        pairs = [(i, k) for i in range(len(y)) for k in range(y.max() + 1) if k != y[i]]
        A = np.array([np.kron(units[y[i]] - units[k], Z[i]) for i, k in pairs])
        least = np.ones(len(A))
    held = positive & (np.arange(A.shape[1]) % Z.shape[1] < X.shape[1])
    bounds = [(bound, None) for bound in least]
    zeros = np.zeros(A.shape[1])
    program = A.T[held], zeros[held], A.T[~held], zeros[~held], bounds
    return linprog(np.zeros(len(A)), *program).status == 0


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
def test_separation_is_decided_as_by_a_linear_program(loss):
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows, columns = rng.integers(6, 20), rng.integers(1, 5)
        X = rng.integers(-2, 3, (rows, columns)) * (rng.random((rows, columns)) < 0.6) * 1.0
        classes = 2 + (loss == "multinomial")
        y = (X[:, 0] + rng.normal(size=rows)).round().clip(0, classes - 1).astype(int)
        y[:classes] = np.arange(classes)
        intercept, positive = seed % 4 > 0, seed % 5 == 0
        storage = STORAGES["blocks" if seed % 29 == 1 else ("dense", "sparse")[seed % 3 == 0]]
        given = storage(X * 10.0 ** rng.integers(-9, 9, columns))
        options = {"loss": loss, "intercept": intercept, "bounds": (0, None) if positive else None}
        verdicts.append(has_maximum(X, y, loss, intercept, positive))
        if verdicts[-1]:
            assert riata.solve(given, y, 0, **options).converged
        else:
            with pytest.raises(SeparationError):
                riata.solve(given, y, 0, **options)
    assert 5 < sum(verdicts) < 55


@pytest.mark.parametrize("gap", [1e-3, 1e-7, 1e-10, 0])
def test_the_least_overlap_is_told_from_a_tie_or_a_gap(gap):
    y = np.array([0, 0, 0, 1, 1, 1])
    with pytest.raises(SeparationError):
        riata.solve(np.c_[[-2, -1, 0, gap, 1, 2]], y, 0, loss="logistic")
    if gap:
        slope = riata.solve(np.c_[[-2, -1, gap, -gap, 1, 2]], y, 0, loss="logistic").coef[0]
        pulls = np.array([2, 1, -gap]) / (1 + np.exp(slope * np.array([2, 1, -gap])))
        assert abs(pulls.sum()) < 1e-4 * gap


def overlapping():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, (X[:, 0] + 0.5 * X[:, 1] + rng.logistic(size=200) > 0) * 1


@pytest.mark.parametrize(
    ("far", "storage"),
    [
        (9999999, "dense"),
        (9999999, "sparse"),
        (9999999, "blocks"),
        (1e12, "dense"),
        (1e30, "dense"),
    ],
)
def test_a_far_row_on_its_own_side_changes_nothing(far, storage):
    X, y = overlapping()
    expected = sm.Logit(y[1:], sm.add_constant(X[1:])).fit(disp=0, tol=1e-12)
    X[0, 0], y[0] = far, 1
    fit = riata.solve(STORAGES[storage](X), y, 0, loss="logistic")
    assert fit.converged
    assert_allclose([fit.intercept, *fit.coef], expected.params, rtol=1e-7)
    assert_allclose(fit.standard_errors, expected.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("far", [9999999, 1e12])
@pytest.mark.parametrize("C", [np.inf, 1e4, 1])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_far_row_changes_no_estimator(far, C, classes, l1_ratio):
    X, y = overlapping()
    y = y + 1 - (classes == 3) * (np.arange(200) % 4 == 1) * (y + 1)
    expected = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X[1:], y[1:])
    X[0, 0], y[0] = far, 2
    assert_allclose(
        LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y).coef_, expected.coef_, atol=1e-6
    )


def test_a_far_row_changes_no_path():
    X, y = overlapping()
    lams, options = np.array([1, 0.1, 0.01, 0]), {"l1_ratio": 0, "standardize": False}
    expected = riata.path(X[1:], y[1:], lams * 200 / 199, loss="logistic", **options)
    X[0, 0], y[0] = 1e10, 1
    assert_allclose(riata.path(X, y, lams, loss="logistic", **options).coefs, expected.coefs, 1e-5)


@pytest.mark.parametrize("ratio", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("groups", [2, 3])
@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_poisson_groups_of_unlike_means_get_their_own(ratio, groups, storage):
    group = np.arange(90) % groups
    y = np.random.default_rng(0).poisson(np.array([2, 2 * ratio, ratio])[group])
    X = STORAGES[storage](np.eye(groups)[group, 1:])
    logs = np.log([y[group == k].mean() for k in range(groups)])
    fit = riata.solve(X, y, 0, loss="poisson")
    assert fit.converged
    assert_allclose([fit.intercept, *(fit.intercept + fit.coef)], logs, atol=1e-8)
    error = y[group == 0].sum() ** -0.5
    assert_allclose(fit.inference.intercept_standard_error, error, rtol=1e-3)
    ridge = PoissonRegressor(alpha=1e-3).fit(X, y)
    # The large groups are fitted exactly, so the small one's residual balances the penalty.
    residual = np.mean((y - np.exp(ridge.intercept_)) * (group == 0))
    assert_allclose(residual, -1e-3 * ridge.coef_.sum(), rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson", "gamma"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("usual", [5, 0.1, 3e6])
def test_a_fold_with_a_constant_target_predicts_that_constant(loss, l1_ratio, usual):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), [usual] * 29 + [1.4 * usual]
    found = riata.cross_validate(X, y, 5, keep_predictions=True, loss=loss, l1_ratio=l1_ratio)
    assert np.isfinite(found.error).all()
    assert_allclose(found.predictions[-1], usual, rtol=1e-9)
    assert len(riata.path(X, [usual] * 30, loss=loss, l1_ratio=l1_ratio)) == 100
