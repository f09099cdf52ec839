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
from riata.solvers.path import held, stretches, sweeping
from riata.solvers.path import squared as squared_path
from riata.solvers.quadratic import choice
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.sweeps import coordinate
from riata.solvers.quadratic.sweeps.elimination import improve_eliminated
from riata.solvers.quadratic.sweeps.runs import Request, Sweeps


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


@pytest.mark.parametrize("seed", range(4))
def test_sets_of_indicators_step_to_the_least_squares_optimum(seed, sweeps_alone):
    rng = np.random.default_rng(seed)
    sets = [np.eye(size)[rng.integers(size, size=900)][:, seed % 2 :] for size in (4, 60, 400)]
    X = sparse.csr_array(np.hstack([rng.normal(size=(900, 2)), *sets]))
    y = target(rng, X, "squared")
    options = [
        {},
        {"weights": rng.exponential(size=900) * (rng.random(900) < 0.9)},
        {"l1_ratio": 0.5, "bounds": (-0.2, 0.3)},
        {"intercept": False, "bounds": (0, np.inf)},
    ][seed]
    path = riata.path(X, y, np.geomspace(0.1, 1e-3, 32), solver="coordinate", **options)
    assert max(violation(X, y, path[k], **options) for k in (10, 20, -1)) < 1e-6


@pytest.fixture
def no_fallback(monkeypatch):
    """Counts runs of sweeps, and fails if a path gives them up."""
    runs, improve = [], Sweeps.improve

    def counted(self, *arguments):
        runs.append(outcome := improve(self, *arguments))
        assert outcome[1]
        return outcome

    monkeypatch.setattr(Sweeps, "improve", counted)
    return runs


@pytest.mark.parametrize("seed", range(4))
def test_dense_paths_with_many_active_columns_are_swept(seed, no_fallback, monkeypatch):
    monkeypatch.setattr(squared_path, "DENSE", 0.1)  # So that a small problem will do.
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(450, 900)) + 1e4 * (seed == 1) * rng.random(900)
    X[:, 5], X = 3.0, np.asarray(X, order="CF"[seed % 2])
    y = (X - X.mean(axis=0)) @ rng.normal(size=900) + 10 * rng.normal(size=450)
    options = [
        {},
        {"weights": rng.exponential(size=450) * (rng.random(450) < 0.95)},
        {"l1_ratio": 0.5, "intercept": False, "bounds": (-0.5, 0.7)},
        {"penalty_weights": rng.uniform(0.5, 2, 900) * (np.arange(900) > 2)},
    ][seed]
    lams = np.geomspace(4, 0.5, 60)
    path = riata.path(X, y, lams, **options)
    assert no_fallback
    assert max(violation(X, y, path[k], **options) for k in range(5, 60, 9)) < 1e-6


def test_sweeps_that_stall_leave_the_path_to_a_factor(monkeypatch):
    monkeypatch.setattr(sweeping.SweepEstimate, "budget", lambda *_: 2)
    monkeypatch.setattr(squared_path, "DENSE", 0.1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(450, 900))
    y = X @ rng.normal(size=900)
    assert riata.path(X, y, np.geomspace(4, 0.5, 40)).violations.max() < 1e-6


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("depth", [1e-2, 1e-4])
def test_stretches_join_into_the_whole_path(threads, depth, monkeypatch):
    rng = np.random.default_rng(threads)
    X = words(rng, 400, 1000 if depth > 1e-3 else 300)
    y = target(rng, X, "squared")
    lams = riata.path(X, y).lams[0] * np.geomspace(1, depth, 100)
    whole = riata.path(X, y, lams)
    monkeypatch.setattr(stretches, "thread_count", lambda _: threads)
    path = riata.path(X, y, lams)
    assert_allclose(path.objectives, whole.objectives, rtol=1e-9)
    assert max(violation(X, y, path[k]) for k in (40, 52, 68, 83, 84, 99)) < 1e-6


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("budget", [2, 300])
def test_a_held_matrix_is_swept_in_stretches(threads, budget, monkeypatch):
    monkeypatch.setattr(held, "thread_count", lambda _: threads)
    monkeypatch.setattr(sweeping.SweepEstimate, "budget", lambda *_: budget)
    rng = np.random.default_rng(threads)
    X = rng.normal(size=(3000, 650))
    y = X[:, :40].sum(axis=1) + 5 * rng.normal(size=3000)
    options = {"l1_ratio": 0.5, "bounds": (-0.1, 1)} if threads == 2 else {}
    path, exact = (riata.path(X, y, solver=solver, **options) for solver in ("auto", "active_set"))
    assert_allclose(path.coefs, exact.coefs, atol=1e-6)
    assert path.violations.max() < 1e-6
    assert (path.violations.max() > 1e-9) == (budget > 2)  # Sweeps that stall leave it to a factor.


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_eliminating_the_sure_coefficients_reaches_the_same_answer(unit):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 120)) * 3
    gram, linear = Gram(Z.T @ Z / 200), unit * rng.normal(size=(1, 120))
    l1, reach = (np.arange(120) > 3) * 1.0, unit * np.where(np.arange(120) % 9, np.inf, 0.1)
    problem = Quadratic(gram, linear, ElasticNet(l1, 0 * l1, -reach, reach), unit)
    lams = unit * np.array([0.11, 0.1])
    exact = choice.QuadraticSolver("active_set").minimize(problem, lams, np.zeros((1, 120)), 0)
    coefs = np.clip(exact * rng.uniform(0.999, 1.001, exact.shape), -reach, reach)
    request = Request(problem.penalty, unit, lams, np.full(2, 1e-7))
    pulls = linear - gram.product(coefs)
    assert improve_eliminated(coordinate.sweeps_on(gram), request, pulls, coefs)[1]
    assert_allclose(coefs, exact, atol=1e-7 * unit)
    assert ((coefs == 0) == (exact == 0)).all()


def test_dependent_columns_are_not_eliminated():
    Z = np.random.default_rng(1).normal(size=(50, 10))[:, [0, *range(10)]]
    free, coefs = np.full(11, np.inf), np.linspace(2, 1, 11)[None]
    request = Request(ElasticNet(np.ones(11), np.zeros(11), -free, free), 1.0, *np.ones((2, 1)))
    sweeps = coordinate.sweeps_on(Gram(Z.T @ Z))
    assert improve_eliminated(sweeps, request, np.zeros((1, 11)), coefs) is None
