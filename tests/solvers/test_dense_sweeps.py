"""A likelihood on dense columns, swept under each lam's own curvature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import special

import riata
from riata.design import as_matrix, scaling_of
from riata.engine.fitters import storage as stored
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.newton import dense_choice, swept
from riata.solvers.newton.dense_choice import DenseChoice
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.dense_columns import shuffle
from riata.solvers.quadratic.sweeps.difficulty import Overlap, expected_active
from riata.solvers.quadratic.sweeps.runs import Request, Sweeps
from riata.support.threads import thread_limit


def drawn(seed, loss, rows, columns, common=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + common * rng.normal(size=(rows, 1))
    signal = X @ (rng.normal(size=(columns, 3)) * (np.arange(columns) % 5 == 0)[:, None])
    signal /= signal.std(axis=0)
    times = np.ceil(20 * rng.exponential(np.exp(-signal[:, 0])))
    y = {
        "cox": np.column_stack([times, rng.random(rows) < 0.7]),
        "multinomial": (2 * signal + rng.gumbel(size=signal.shape)).argmax(axis=1),
        "logistic": rng.binomial(1, special.expit(2 * signal[:, 0])),
        "poisson": rng.poisson(3 * np.exp(signal[:, 0] / 2)),
    }.get(loss, rng.gamma(3, np.exp(signal[:, 0] / 2)))
    return X, y, rng


@pytest.mark.parametrize("columns", [1, 3, 4, 6, 9])
def test_four_columns_to_a_pass_step_as_they_would_one_at_a_time(columns):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(70, columns)) + 2 * rng.normal(size=(70, 1)) + 50
    matrix, weights = as_matrix(X), rng.random((2, 70))
    design = scaling_of(matrix, np.full(70, 1 / 70), intercept=True).apply(matrix)
    own = Columns.centred(design, None)
    pulls, coefs, zeros = rng.normal(size=(2, columns)), np.zeros((2, columns)), np.zeros(columns)
    free = ElasticNet(zeros, zeros, zeros - np.inf, zeros + np.inf)
    request = Request(free, 1.0, np.ones(2), np.zeros(2), most_sweeps=1)
    Sweeps.weighted(own, weights, centred=False).improve(request, pulls, coefs)

    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    for weight, pull, coef in zip(weights, pulls, coefs, strict=True):
        hessian = Z.T * weight @ Z
        stepping = np.tril(hessian, -1) + np.diag(hessian.diagonal() / own.plan()[0])
        assert_allclose(coef, np.linalg.solve(stepping, pull), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("name", ["logistic", "poisson", "multinomial", "cox", "gamma", "huber"])
@pytest.mark.parametrize("seed", range(4))
def test_sweeps_alone_certify_dense_paths(name, seed, runs, monkeypatch):
    monkeypatch.setattr(dense_choice, "ALWAYS_FACTORED", 10)
    monkeypatch.setattr(dense_choice, "_SET_UP", -1e6)
    monkeypatch.setattr(QuadraticSolver, "iterate", None)
    X, y, rng = drawn(seed, name, 150, 61 + seed)
    X[:, 1], X[:, 2] = 3, X[:, 3]
    X = [X + 1e4, np.asfortranarray(X), (X * rng.lognormal(0, 3, X.shape[1])), np.float32(X)][seed]
    loss = riata.losses.Cox("efron", rng.integers(2, size=150)) if name == "cox" else name
    loss = riata.losses.Huber(2.0) if name == "huber" else loss
    offset = rng.normal(size=(150, 3) if name == "multinomial" else 150) / 3
    options = {"loss": loss} | [
        {"weights": rng.exponential(size=150) * (rng.random(150) < 0.9)},
        {"l1_ratio": 0.5, "intercept": name == "cox", "bounds": (-0.1, 0.2)},
        {"offset": offset, "penalty_weights": rng.uniform(0.5, 2, X.shape[1])},
        {"standardize": False},
    ][seed]
    path = riata.path(X, y, np.geomspace(0.2, 0.01, 32), **options)
    assert sum(runs) > 30
    assert max(violation(X, y, path[k], **options) for k in (16, -1)) < 1e-6


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("common", [0, 1, 30])
def test_columns_are_swept_unless_they_are_nearly_copies(common, threads, runs):
    X, y, _ = drawn(0, "poisson", 700, 900, common)
    with thread_limit(threads):
        path = riata.path(X, y, loss="poisson", l1_ratio=0.5)
    assert 100 < sum(runs) < 1500 if common < 30 else not runs
    assert violation(X, y, path[-1], loss="poisson", l1_ratio=0.5) < 1e-6


@pytest.mark.parametrize("width", [1, 4])
def test_a_shuffle_moves_whole_runs_and_leaves_a_short_one_last(width):
    order = np.arange(42)
    with np.errstate(over="ignore"):
        shuffle.py_func(order, width, 3)
    whole = order[: 42 // width * width].reshape(-1, width)
    assert sorted(order) == list(range(42))
    assert (np.diff(whole) == 1).all()
    assert (whole[:, 0] % width == 0).all()
    assert np.count_nonzero(order != np.arange(42)) > 25


def test_a_held_matrix_with_a_common_factor_takes_few_sweeps():
    X, _, rng = drawn(4, "poisson", 1200, 300, common=1)
    matrix, coefs, zeros = np.corrcoef(X.T), np.zeros((1, 300)), np.zeros(300)
    truth, free = (
        rng.normal(size=(1, 300)),
        ElasticNet(zeros, zeros, zeros - np.inf, zeros + np.inf),
    )
    sweeps = Sweeps.on_matrix(np.float32(matrix), np.arange(300))
    used, done = sweeps.improve(
        Request(free, 1.0, np.ones(1), np.full(1, 1e-4)), truth @ matrix, coefs
    )
    assert done
    assert used < 50
    assert_allclose(coefs, truth, atol=3e-3)


def test_sweeps_that_take_too_long_leave_the_batch_to_a_factor(runs, monkeypatch):
    X, y, _ = drawn(1, "logistic", 450, 700)
    expected = riata.path(X, y, loss="logistic")
    whole, runs[:] = sum(runs), []
    monkeypatch.setattr(swept, "_RELUCTANCE", 0.01)
    monkeypatch.setattr(DenseChoice, "affordable", 200)
    assert_allclose(riata.path(X, y, loss="logistic").coefs, expected.coefs, atol=1e-5)
    assert 0 < sum(runs) < whole


def test_a_fit_without_a_penalty_has_its_hessian_after_a_swept_path(runs):
    X, y, _ = drawn(2, "poisson", 900, 600)
    path = riata.path(X, y, [*np.geomspace(0.1, 0.001, 20), 0], loss="poisson")
    assert runs
    assert_allclose(path.coefs[-1], riata.solve(X, y, lam=0, loss="poisson").coef, atol=1e-8)


def test_the_overlap_of_equal_correlations():
    matrix = np.full((600, 600), 0.3) + 0.7 * np.eye(600)
    overlap = Overlap.in_matrix(4 * matrix, np.arange(600))
    assert_allclose(overlap[:2], [599 * 0.09, 0.09])
    assert overlap.factor == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=0.01)
    assert overlap.plan(600, np.inf).shuffled
    assert not Overlap.in_matrix(np.eye(600), np.arange(600)).plan(600, np.inf).shuffled


def test_the_overlap_of_a_design_is_that_of_its_matrix():
    X, _, rng = drawn(3, "poisson", 40, 12, common=1)
    weights = rng.dirichlet(np.ones(40))
    design = scaling_of(as_matrix(X), weights, intercept=True).apply(as_matrix(X))
    expected = Overlap.in_matrix(np.cov(X.T, aweights=weights), np.arange(12))
    assert_allclose(Overlap.in_design(design, weights), expected)


def test_fewer_candidates_join_as_the_places_fill():
    assert expected_active(100, 300, np.inf) == 200
    assert expected_active(100, 300, 200) == pytest.approx(200 - 100 / np.e)
    assert expected_active(100, 10**6, 200) == expected_active(250, 300, 200) == 200


@pytest.mark.parametrize("storage", [np.float64, np.bool_, np.float16, np.asfortranarray])
@pytest.mark.parametrize("name", ["logistic", "multinomial", "cox"])
def test_an_array_of_mostly_zeros_has_the_same_path_by_sparse_methods(name, storage, monkeypatch):
    X, y, rng = drawn(5, name, 400, 220)
    X, weights = storage(X > 1.6), rng.random(400) * (rng.random(400) < 0.9)
    made, convert = [], stored.as_matrix
    monkeypatch.setattr(stored, "as_matrix", lambda own: made.append(own) or convert(own))
    options = {"loss": name, "weights": weights, "lams": np.geomspace(0.1, 0.005, 20)}
    path = riata.path(X, y, **options)
    monkeypatch.setattr(stored, "_MOST_DENSITY", 0)
    assert_allclose(path.objectives, riata.path(X, y, **options).objectives, rtol=1e-10)
    assert len(made) == 1
    assert violation(np.float64(X), y, path[-1], loss=name, weights=weights) < 1e-6


@pytest.mark.parametrize(("lam", "l1_ratio", "copies"), [(0.01, 1, 1), (0.01, 0, 0), (0, 1, 0)])
def test_one_fit_stores_mostly_zeros_as_sparse_only_with_an_l1_term(
    lam, l1_ratio, copies, monkeypatch
):
    X, y, _ = drawn(5, "gamma", 1500, 220)
    X, made, convert = (X > 1.6) * 1.0, [], stored.as_matrix
    monkeypatch.setattr(stored, "as_matrix", lambda own: made.append(own) or convert(own))
    fit = riata.solve(X, y, lam, l1_ratio=l1_ratio, loss="gamma")
    assert len(made) == copies
    assert violation(X, y, fit, l1_ratio=l1_ratio, loss="gamma") < 1e-6


def test_one_dense_fit_is_swept_unless_it_has_no_penalty(runs):
    X, y, _ = drawn(0, "poisson", 900, 800)
    lam = riata.path(X, y, loss="poisson", max_terms=1).lams[0] / 100
    fit = riata.solve(X, y, lam, loss="poisson")
    assert runs
    assert violation(X, y, fit, loss="poisson") < 1e-6
    runs.clear()
    riata.solve(X[:, :500], y, 0.0, loss="poisson")
    assert not runs
