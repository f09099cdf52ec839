"""Sweeps, on their own and as the method for sparse columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse

import riata
from riata.design import scaling_of
from riata.design.gram import Gram, ImplicitGram
from riata.engine.inputs import as_matrix
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.quadratic import choice, coordinate
from riata.solvers.quadratic.problem import Quadratic


def words(rng, rows=300, columns=900, values=6000):
    """Counts with a few full columns, very many thin ones, and some copies and empty ones."""
    shares = 1 / np.arange(1, columns + 1)
    places = rng.integers(rows, size=values), rng.choice(columns, values, p=shares / shares.sum())
    return sparse.csr_array((np.ones(values), places), (rows, columns))


def target(rng, X, loss):
    signal = X @ rng.normal(size=X.shape[1])
    signal = (signal - signal.mean()) / signal.std()
    noisy = signal + rng.normal(size=len(signal))
    if loss in ("poisson", "gamma"):
        return rng.poisson(np.exp(signal)) + 0.1 * (loss == "gamma")
    return (noisy > 0) * 1.0 if loss == "logistic" else noisy


@pytest.fixture
def sweeps_alone(monkeypatch):
    """Conjugate gradients would reach the optimum even after wrong sweeps, so they are left out."""
    for module in (choice, coordinate):
        monkeypatch.setattr(module, "conjugate_gradients", lambda *_: (0, False))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, Gram])
def test_sweeps_reach_the_textbook_limit(storage, sweeps_alone):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.7, (30, 6)) * 1.0, rng.normal(size=30)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    gram, linear, weights = Z.T @ Z / 30, Z.T @ y / 30, np.full(30, 1 / 30)
    lams, expected = np.array([0.1, 0.01]), np.zeros((2, 6))
    for j in list(range(6)) * 200:
        aim = expected[:, j] + linear[j] - expected @ gram[j]
        shrunk = np.sign(aim) * np.maximum(abs(aim) - lams, 0) / (1 + lams)
        expected[:, j] = shrunk.clip(-0.1, 0.1)
    assert {0, 0.1} <= set(abs(expected).flat)

    hessian = Gram(gram)
    if storage is not Gram:
        matrix = as_matrix(storage(X))
        hessian = ImplicitGram(scaling_of(matrix, weights, True).apply(matrix), weights)
    penalty = ElasticNet(np.ones(6), np.ones(6), np.full(6, -0.1), np.full(6, 0.1))
    problem, coefs = Quadratic(hessian, linear[None], penalty, 1.0), np.zeros((2, 6))
    assert coordinate.coordinate_descent(problem, lams, np.full(2, 1e-12), 200, coefs)[1]
    assert_allclose(coefs, expected, rtol=1e-10)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(4))
def test_sparse_paths_are_certified(loss, seed, monkeypatch):
    monkeypatch.setattr(choice.QuadraticSolver, "_break_even", lambda *_: 0)
    rng = np.random.default_rng(seed)
    X = words(rng)
    y, units = target(rng, X, loss), 10.0 ** rng.integers(-60, 60, X.shape[1])
    options = {"loss": loss} | [
        {"weights": rng.exponential(size=len(y)) * (rng.random(len(y)) < 0.9)},
        {"l1_ratio": 0.5, "intercept": False, "bounds": (-0.2, 0.3)},
        {"offset": rng.normal(size=len(y)) / 3, "penalty_weights": rng.uniform(0.5, 2, 900)},
        {},
    ][seed]
    X = X if len(options) > 1 else sparse.csr_array(X * units)
    path = riata.path(X, y, **options)
    assert np.count_nonzero(path.coefs[-1]) > 100
    assert max(violation(X, y, path[k], **options) for k in (len(path) // 2, -1)) < 1e-6


@pytest.mark.parametrize("loss", ["squared", "logistic", riata.losses.Huber(0.3)])
def test_sweeps_need_no_help_on_text(loss, sweeps_alone, monkeypatch):
    monkeypatch.setattr(choice, "MOST_FACTORED", 0)
    rng = np.random.default_rng(5)
    X = words(rng, 600, 3000, 20_000)
    y = target(rng, X, loss)
    assert violation(X, y, riata.path(X, y, loss=loss)[-1], loss=loss) < 1e-6
