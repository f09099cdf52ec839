"""Ridge by quasi-Newton steps, and the blocks that guide them and conjugate gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse, special

import riata
from riata.design import as_matrix, scaling_of
from riata.design.affine import Affine
from riata.engine.fitters import recentred
from riata.sklearn import HuberRegressor
from riata.solvers.newton import quasi_newton
from riata.solvers.newton.newton import ProximalNewton
from riata.solvers.newton.own_blocks import OwnBlocks
from riata.solvers.newton.scaled_steps import ScaledSteps

LOSSES = ["logistic", "multinomial", "poisson", "gamma", riata.losses.Huber(0.7)]


def drawn(loss, rng, rows=2000, columns=60, decay=1.0):
    """The columns' principal spreads fall as a power of their rank."""
    turn = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    X = rng.normal(size=(rows, columns)) * np.arange(1, columns + 1.0) ** -decay @ turn
    signal = X @ rng.normal(size=(columns, 3))
    signal /= signal.std(axis=0)
    y = {
        "multinomial": (2 * signal + rng.gumbel(size=signal.shape)).argmax(axis=1),
        "logistic": rng.binomial(1, special.expit(2 * signal[:, 0])),
        "poisson": rng.poisson(np.exp(signal[:, 0])),
        "gamma": rng.gamma(3, np.exp(signal[:, 0])),
    }.get(getattr(loss, "name", loss), 50 + signal[:, 0] + rng.standard_t(2, rows))
    return X, y


def calls_of(owner, name, monkeypatch):
    calls, own = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or own(*given))
    return calls


@pytest.fixture
def newton_calls(monkeypatch):
    """Small problems take quasi-Newton steps too. These are the calls that they leave to Newton."""
    monkeypatch.setattr(quasi_newton, "_LEAST_WORK", 0)
    monkeypatch.setattr("riata.solvers.newton.continuation._MOST_HESSIAN_WORK", 0)
    calls = calls_of(ProximalNewton, "_solve", monkeypatch)
    return lambda: [given for given in calls if given[0].penalty.size > 40]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_steps_alone_certify_a_coarse_grid(loss, seed, newton_calls):
    rng = np.random.default_rng(seed)
    X, y = drawn(loss, rng)
    X[:, 0], X[:, 1], X[:, 2] = 3.0, X[:, 3], rng.random(len(y)) < 0.005
    X = sparse.csr_array(X * (rng.random(X.shape) < 0.2)) if seed == 5 else X
    options = {"loss": loss, "l1_ratio": 0.0} | [
        {},
        {"intercept": False},
        {"standardize": False, "weights": rng.integers(3, size=len(y))},
        {"penalty_weights": rng.uniform(0.5, 2, 60) * (np.arange(60) != 9)},
        {"offset": rng.normal(size=(len(y), 3) if loss == "multinomial" else len(y)) / 3},
        {},
    ][seed]
    path = riata.path(X, y, [1, 0.03, 1e-3], **options)
    assert max(violation(X, y, fit, **options) for fit in path) < 1e-6
    assert not newton_calls()


def test_newton_finishes_what_the_steps_leave(newton_calls, monkeypatch):
    monkeypatch.setattr(quasi_newton, "_MOST_PASSES", 3)
    X, y = drawn("poisson", np.random.default_rng(0))
    options = {"loss": "poisson", "l1_ratio": 0.0}
    assert violation(X, y, riata.solve(X, y, 1e-3, **options), **options) < 1e-6
    assert len(newton_calls()) == 1


@pytest.mark.parametrize(("decay", "needed"), [(0.0, False), (1.5, True)])
def test_only_correlated_columns_are_worth_blocks(decay, needed, newton_calls, monkeypatch):
    made = calls_of(OwnBlocks, "at", monkeypatch)
    X, y = drawn("logistic", np.random.default_rng(0), 15_000, 500, decay)
    riata.solve(X, y, 1e-4, loss="logistic", l1_ratio=0.0)
    assert bool(made) == needed
    assert all(share < 1 for *_, share in made[:1])


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_of_the_rows_gives_nearly_their_block(seed):
    rng, rows = np.random.default_rng(seed), 20_000
    X = np.column_stack([rng.normal(size=(rows, 20)), np.eye(rows, 10)])
    curvature, weights = rng.uniform(0.5, 2, rows), np.full(rows, 1 / rows)
    matrix = as_matrix(X)
    design = Affine(scaling_of(matrix, weights, True).apply(matrix), weights)
    (block,) = design.sampled_crosses(curvature[None], 0.1)
    Z = np.column_stack([(X - X.mean(axis=0)) / X.std(axis=0), np.ones(rows)])
    ratios = np.linalg.eigvals(np.linalg.solve(Z.T * (weights * curvature) @ Z, block)).real
    assert 0.7 < ratios.min() < ratios.max() < 1.4  # So even the levels of one row were seen.


@pytest.mark.parametrize(("decay", "needed"), [(0.0, False), (1.0, True)])
def test_a_ridge_path_takes_blocks_once_plain_iterations_are_slow(decay, needed, monkeypatch):
    steps = calls_of(ScaledSteps, "step", monkeypatch)
    X, y = drawn("logistic", np.random.default_rng(0), 1400, 500, decay)
    options = {"loss": "logistic", "l1_ratio": 0.0}
    path = riata.path(X, y, np.geomspace(1, 1e-2, 20), **options)
    assert bool(steps) == needed
    assert max(violation(X, y, path[k], **options) for k in (5, -1)) < 1e-6


def test_a_factor_finishes_a_slight_ridge_as_a_decomposition_would(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(300, 3)), np.eye(4)[rng.integers(4, size=300)]])
    y = np.where(X[:, 3] > 0, 2, X[:, 0] + rng.logistic(size=300) > 0)
    options = {"loss": "multinomial", "l1_ratio": 0.0}
    decomposed = calls_of(recentred, "significant_eigenpairs", monkeypatch)
    quick = riata.solve(X, y, 1e-7, **options)
    assert not decomposed
    monkeypatch.setattr(recentred, "_LEAST_RIDGE", np.inf)
    assert_allclose(quick.coef, riata.solve(X, y, 1e-7, **options).coef, atol=1e-6)
    assert decomposed


def test_hubers_scale_is_sought_from_each_last_fit(monkeypatch):
    X, y = drawn(LOSSES[-1], np.random.default_rng(0), 500, 10)
    guided = calls_of(ProximalNewton, "minimize_near", monkeypatch)
    model = HuberRegressor(alpha=0.1).fit(X, y)
    assert len(guided) > 2
    pulls = np.clip((y - model.predict(X)) / model.scale_, -1.35, 1.35)
    assert_allclose(np.mean(pulls**2), 1, rtol=1e-6)
    assert_allclose(np.append(X.T @ pulls - 0.1 * model.coef_, pulls.sum()) / 500, 0, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_classes_on_many_sparse_columns_are_scaled_by_their_diagonals(seed, monkeypatch):
    rng, rows = np.random.default_rng(seed), 1500
    levels = rng.zipf(1.3, (rows, 3)) % 300 + [0, 300, 600]
    X = sparse.csr_array((np.ones(3 * rows), (np.repeat(np.arange(rows), 3), levels.ravel())))
    y = (X @ rng.normal(size=(X.shape[1], 4)) + rng.gumbel(size=(rows, 4))).argmax(axis=1)
    options = {"loss": "multinomial", "l1_ratio": 0.0, "standardize": False, "intercept": seed > 0}
    made = calls_of(OwnBlocks, "diagonal", monkeypatch)
    path = riata.path(X, y, np.geomspace(0.1, 1e-5, 1 + 9 * seed), **options)
    assert made
    assert max(violation(X, y, path[k], **options) for k in (0, -1)) < 1e-6
