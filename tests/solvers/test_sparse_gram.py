"""Sweeps on the sparse Gram matrix of a tall table of categories."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse
from sparse_problems import indicators, outcomes, pupils

import riata
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps import runs
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.packs import PACK, zero_packs
from riata.solvers.quadratic.sweeps.runs import Request, Sweeps
from riata.solvers.quadratic.sweeps.sparse_gram import SparseGram


def arranged(X):
    X = sparse.csc_array(X)
    return Columns.of(Lines(X.indptr, X.indices, X.data), np.ones(X.shape[0]), np.ones(X.shape[1]))


def always(monkeypatch, on_matrix):
    monkeypatch.setattr(SparseGram, "pays", lambda *_: on_matrix)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_matrix_is_the_product_of_the_columns(seed, weighted):
    rng = np.random.default_rng(seed)
    lone = rng.normal(size=(300, 9)) * (rng.random((300, 9)) < np.linspace(0, 1, 9))
    X = sparse.hstack([pupils(rng, 300, 40, dropped=seed % 2), lone])
    columns, weights = arranged(X), zero_packs(300) + 1
    gram, V = SparseGram(columns), X.toarray()[:, columns.order]
    for _ in range(2):  # The second filling keeps nothing of the first.
        if weighted:
            weights[:] = rng.random((300, PACK))
        starts, places, values = gram.under(weights if weighted else None)
        for lam in (0, PACK - 1):
            own = values[:, lam] if weighted else values
            found = sparse.csc_array((own, places, starts), shape=(V.shape[1],) * 2)
            assert_allclose(found.toarray(), V.T * weights[:, lam] @ V, rtol=1e-5, atol=1e-4)
    assert len(places) == np.count_nonzero(np.abs(V.T) @ np.abs(V) + np.eye(V.shape[1]))


@pytest.mark.parametrize("sweeps", [1, 4])
@pytest.mark.parametrize("seed", range(6))
def test_sweeps_on_the_matrix_take_the_steps_of_those_on_the_rows(seed, sweeps, monkeypatch):
    rng = np.random.default_rng(seed)
    X = pupils(rng, 900, 120, dropped=seed % 2)
    size, weights = X.shape[1], rng.random((3, 900)) / 450
    wall = np.full(size, np.inf if seed % 3 else 0.05)
    penalty = ElasticNet(np.ones(size), np.full(size, seed // 3), -wall, wall)
    noise = rng.normal(size=(3, 900)) * weights
    pulls = (noise - weights * (noise.sum(axis=1) / weights.sum(axis=1))[:, None]) @ X
    request, ends = Request(penalty, 1.0, np.array([3e-3, 1e-3, 1e-4]), np.zeros(3), sweeps), []
    for on_matrix in (False, True):
        always(monkeypatch, on_matrix)
        ends.append(np.zeros((3, size)))
        Sweeps.weighted(arranged(X), weights, centred=True).improve(request, pulls, ends[-1])
    assert ends[0].any(axis=1).all()
    # Rounding decides how far a whole set rises, which changes no centred score.
    by_rows, on_matrix = (scores - scores.mean(axis=0) for scores in (X @ end.T for end in ends))
    assert_allclose(on_matrix, by_rows, atol=2e-4 * np.abs(by_rows).max())


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_paths_on_the_matrix_are_optimal(loss, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = pupils(rng, 3000, 700, dropped=seed % 2)
    X = sparse.hstack([X, sparse.random_array((3000, 50), density=0.03, rng=rng)], format="csc")
    y, used, run = outcomes(loss, X, rng), [], runs.run_on_matrix
    options = {"loss": loss} | [
        {},
        {"weights": rng.exponential(size=3000) * (rng.random(3000) < 0.9)},
        {"l1_ratio": 0.9, "bounds": (-0.5, 1), "intercept": False},
    ][seed]
    always(monkeypatch, True)
    monkeypatch.setattr(runs, "run_on_matrix", lambda *given: used.append(1) or run(*given))
    lams = riata.path(X, y, max_terms=1, **options).lams[0] * np.geomspace(1, 3e-3, 48)
    path = riata.path(X, y, lams, **options)
    assert used
    assert violation(X, y, path[-1], **options) < 1e-6


def test_movers_are_settled_from_a_run_on_the_matrix(monkeypatch):
    rng, settled, settle = np.random.default_rng(0), [], runs.settle_movers
    words = sparse.csc_array((rng.random((3000, 2000)) < 0.001) * 1.0)
    X = sparse.hstack([words, words[:, :12] + words[:, 12:24]], format="csc")
    y = rng.normal(size=3000)
    always(monkeypatch, True)
    monkeypatch.setattr(runs, "settle_movers", lambda *a: settled.append(r := settle(*a)) or r)
    monkeypatch.setattr("riata.solvers.path.sweeping.SweepEstimate.give_up", None)
    path = riata.path(X, y, l1_ratio=0.5)
    assert any(settled)
    assert violation(X, y, path[-1], l1_ratio=0.5) < 1e-6


@pytest.mark.parametrize(
    ("levels", "sweeps", "pays"),
    [([5, 20, 300], 30, True), ([5, 20, 300], 1, False), ([1000] * 8, 1000, False)],
)
def test_the_matrix_is_made_for_long_runs_on_levels_that_meet_often(levels, sweeps, pays):
    rng = np.random.default_rng(0)
    X = sparse.hstack([indicators(rng.integers(count, size=20_000)) for count in levels])
    for weighted in (False, True):
        assert SparseGram(arranged(X)).pays(sweeps, weighted, flat=False) == pays


@pytest.mark.parametrize("weighted", [False, True])
def test_rounding_leaves_the_matrix_of_dependent_columns_definite(weighted):
    rng = np.random.default_rng(0)
    parts = [indicators(rng.integers(count, size=60_000)) for count in (2, 7, 90)]
    X = sparse.hstack([*parts, np.ones((60_000, 1))], format="csc") * 0.1
    columns, weights = arranged(X), zero_packs(60_000) + 1 / 3
    starts, places, values = SparseGram(columns).under(weights if weighted else None)
    found = sparse.csc_array((values[:, 0] if weighted else values, places, starts)).toarray()
    exact = (X.T @ X)[columns.order][:, columns.order].toarray() / (3 if weighted else 1)
    assert_allclose(found, exact, rtol=2e-6)
    assert np.linalg.eigvalsh(found.astype(float))[0] > 0
