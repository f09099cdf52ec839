"""The group lasso and joint selection."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from group_optimality import group_violation
from group_problems import random_problem
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

import riata


@pytest.mark.parametrize("seed", range(36))
def test_paths_are_optimal(seed):
    X, y, options = random_problem(seed)
    path = riata.path(X, y, **options)
    assert path.converged
    single = riata.solve(X, y, path.lams[len(path) // 2], **options)
    assert_allclose(single.objective, path.objectives[len(path) // 2], rtol=1e-7)
    for fit in [single, *path[::11]]:
        assert group_violation(X, y, fit, **options) < 1.1e-6
    penalized = options.get("penalty_weights", np.ones(X.shape[1])) > 0
    assert not path.coefs[0][penalized].any()
    assert path.coefs[1][penalized].any()


@pytest.mark.parametrize("loss", ["cox", "huber", "tweedie", "negative_binomial"])
def test_further_losses_agree_with_proximal_gradient_descent(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 6))
    y = rng.poisson(np.exp(X[:, 0] + 1)) + 1
    y = np.column_stack([y, X[:, 5] < 1]) if loss == "cox" else y
    options = {"column_groups": [0, 1, 0, 1, 2, 2], "loss": loss}
    path = riata.path(X, y, **options)[5::30]
    assert_allclose(
        path.coefs, riata.path(X, y, path.lams, solver="gradient", **options).coefs, atol=1e-5
    )
    assert path.terms[0] == 2
    assert 1 < path.df[0] < 2
    assert 5.9 < path.df[-1] < 6


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 9)) * np.arange(1, 10) + rng.normal(size=(120, 1))
    Y = X[:, :4] @ rng.normal(size=(4, 3)) + rng.normal(size=(120, 3))
    return X, Y, np.array(list("abcabcdde"))


def test_the_objective_is_that_of_a_general_convex_solver(data):
    cp = pytest.importorskip("cvxpy")
    X, Y, groups = data
    fit = riata.solve(X, Y[:, 0], 0.4, column_groups=groups, l1_ratio=0.7)
    coef, intercept = cp.Variable(9), cp.Variable()
    scaled = cp.multiply(X.std(axis=0), coef)
    norms = sum(np.sqrt((groups == g).sum()) * cp.norm(scaled[groups == g]) for g in "abcde")
    loss = cp.sum_squares(Y[:, 0] - X @ coef - intercept) / 240
    best = cp.Problem(cp.Minimize(loss + 0.4 * (0.7 * norms + 0.15 * cp.sum_squares(scaled))))
    assert_allclose(fit.objective, best.solve(solver="CLARABEL"), rtol=1e-7)
    assert_allclose(fit.coef, coef.value, atol=1e-4)


@pytest.mark.parametrize("copies", [1, 70])
def test_joint_selection_is_scikit_learns_multi_task_net(data, copies):
    X, Y, _ = data
    X = np.hstack([X, np.random.default_rng(1).normal(size=(120, 9 * copies))])
    fit = riata.solve(X, Y, 0.5, joint=True, l1_ratio=0.8, standardize=False)
    peer = linear_model.MultiTaskElasticNet(0.5, l1_ratio=0.8, tol=1e-13, max_iter=10**5).fit(X, Y)
    assert_allclose(fit.coef, peer.coef_.T, atol=1e-6)
    penalty = 0.8 * np.linalg.norm(fit.coef, axis=1).sum() + 0.1 * (fit.coef**2).sum()
    assert_allclose(fit.objective, ((Y - fit.predict(X)) ** 2).sum() / 240 + 0.5 * penalty)


@pytest.mark.parametrize(
    "extra", [{}, {"joint": True}, {"relax": 0.3}, {"adaptive": True, "joint": True}]
)
def test_every_storage_gives_the_same_cross_validation(data, extra):
    X, Y, groups = data
    options = {"column_groups": groups, "lams": [2, 0.5, 0.1, 0], **extra}
    expected = riata.cross_validate(X, Y, 3, **options)
    for found in (
        riata.cross_validate(sparse.csc_array(X), Y, 3, **options),
        riata.cross_validate(da.from_array(X, (70, 9)), da.from_array(Y, (70, 3)), 3, **options),
        riata.Accumulator(3).add(X[:50], Y[:50]).add(X[50:], Y[50:]).cross_validate(**options),
    ):
        assert_allclose(found.error, expected.error, rtol=1e-6)
        assert_allclose(found.path.coefs, expected.path.coefs, atol=1e-6)
        assert_allclose(found.path.bic, expected.path.bic, rtol=1e-6)
        assert_allclose(found.path.deviance_explained, expected.path.deviance_explained, 1e-6)


def test_classes_on_dask(data):
    X, Y, groups = data
    options = {"column_groups": groups, "joint": True, "loss": "multinomial"}
    y = Y.argmax(axis=1)
    fit = riata.solve(da.from_array(X, (70, 9)), da.from_array(y, 70), 0.05, **options)
    assert group_violation(X, y, fit, **options) < 1e-6


def test_a_column_can_be_dropped_from_its_group(data):
    X, Y, groups = data
    reach = np.where(np.arange(9) == 3, 0, np.inf)
    fit = riata.solve(X, Y[:, 0], 0.1, column_groups=groups, bounds=(-reach, reach))
    zeroed = riata.solve(X * (reach > 0), Y[:, 0], 0.1, column_groups=groups)
    assert_allclose(fit.coef, zeroed.coef, atol=1e-8)


def test_labels_under_other_columns_names_are_refused(data):
    X, Y, groups = data
    frame = pd.DataFrame(X, columns=list("rstuvwxyz"))
    with pytest.raises(riata.InputError, match="column_groups"):
        riata.solve(frame, Y, 1, column_groups=pd.Series(groups, frame.columns[::-1]))


def test_a_lam_whose_square_overflows_is_not_certified_blindly(data):
    X, Y, groups = data
    with pytest.warns(riata.ConvergenceWarning):
        riata.solve(X * 1e60, Y[:, 0] * 1e100, 1e159, column_groups=groups, standardize=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column_groups": [0, 0, 1]}, "a label for each column"),
        ({"column_groups": [0] * 8 + [None]}, "no label for column 8"),
        ({"column_groups": [0] * 8 + [np.nan]}, "no label for column 8"),
        ({"bounds": (0, None)}, "column_groups cannot be combined with the bounds"),
        ({"solver": "sgd"}, "column_groups cannot be combined with solver"),
        ({"penalty_weights": np.arange(9)}, "differs from the rest of the group for column 3"),
        ({"lam": None, "radius": 1}, "radius cannot be combined with column_groups"),
        ({"joint": "yes"}, "joint is 'yes'"),
    ],
)
def test_refusals(data, options, message):
    X, Y, groups = data
    with pytest.raises(riata.InputError, match=message):
        riata.solve(X, Y[:, 0], **{"lam": 1, "column_groups": groups, **options})
