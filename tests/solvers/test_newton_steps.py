"""Each way of taking Newton's steps, with the ways that could cover for it left out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import partial_likelihood, violation
from problems import awkward_problem
from scipy import sparse
from swept_problems import drawn, only_sweeps, refuse

import riata
from riata.engine.datasets import as_dataset
from riata.engine.fitters.likelihood import LikelihoodFitter
from riata.objective.losses import LOSSES
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.newton import models
from riata.solvers.newton.newton import ProximalNewton
from riata.solvers.newton.row_space import RowSpace
from riata.solvers.path import likelihood as problem
from riata.solvers.path.relay import Relay
from riata.solvers.path.squared import SquaredProblem
from riata.solvers.quadratic import choice
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.sweeps.models import ModelSweeps, _shift_classes
from riata.solvers.quadratic.sweeps.set_rows import find_sets


@pytest.mark.parametrize("rows", [501, 512, 1100])
@pytest.mark.parametrize("name", ["logistic", "poisson", "multinomial"])
def test_compiled_pulls_are_exact_to_rounding(name, rows):
    rng = np.random.default_rng(0)
    outputs = 3 if name == "multinomial" else 1
    scores = rng.uniform(-1, 1, (4, outputs, rows)) * np.array([1e-3, 1, 30, 280])[:, None, None]
    exact = np.exp(scores.astype(np.longdouble))
    exact /= {"logistic": 1 + exact, "poisson": 1}.get(name, exact.sum(axis=1, keepdims=True))
    pulls = LOSSES[name].pull(np.zeros((outputs, rows)), np.asfortranarray(scores))
    assert_allclose(-pulls, exact.astype(float), rtol=1e-13 if outputs > 1 else 1e-15)
    targets = rng.random((outputs, rows))
    assert_allclose(LOSSES[name].pull(targets, scores.copy()), targets + pulls, atol=1e-15)
    wild = np.array([[[np.nan, -np.inf, -1e300]] * outputs])
    assert np.isnan(LOSSES[name].pull(np.zeros((outputs, 3)), wild)[..., 0]).all()


def test_the_compiled_logistic_deviance_is_exact_to_rounding():
    scores = np.append(np.linspace(-40, 40, 801), [-600, 600, 1e-20])[:, None, None]
    for share in (0.0, 1.0):
        exact = 2 * np.log1p(np.exp((1 - 2 * share) * scores.ravel().astype(np.longdouble)))
        found = LOSSES["logistic"].total_deviance(np.full((1, 1), share), scores, np.ones(1))
        assert_allclose(found, exact.astype(float), rtol=2e-15)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_a_chain_is_the_curvature_of_the_partial_likelihood(ties):
    X, y, rng = drawn(1, "cox")
    weights, strata = rng.integers(3, size=len(y)) * 1.0, rng.integers(3, size=len(y))
    loss, (scores, change) = riata.losses.Cox(ties, strata), rng.normal(size=(2, len(y)))
    bound = loss.on(as_dataset(X, y, loss, weights, None).sample)
    chain = bound.chain(scores[None], np.zeros((1, len(y))))
    (diagonal,), (backward,), (forward,), links, (strengths,) = chain
    means, mean, kicks = change[bound.chain_order], 0.0, np.zeros(len(y))
    for i in reversed(range(len(y))):
        means[i] = mean = mean + backward[i] * (means[i] - mean)
    np.add.at(kicks, links, strengths[:, 1:] * (means[links[:, :1]] - means[links[:, 1:]]))
    for i in range(len(y)):
        means[i] = mean = mean + forward[i] * (means[i] - mean) + kicks[i]

    moved = (scores + np.longdouble(step) * change for step in (1e-6, -1e-6))
    ahead, behind = (partial_likelihood(y, f, weights, ties, strata)[1] for f in moved)
    truth = ((ahead - behind) / 2e-6 * weights / weights.sum())[bound.chain_order].astype(float)
    found = diagonal * (change[bound.chain_order] - means)
    assert np.linalg.norm(found - truth) < 1e-8 * np.linalg.norm(truth)


@pytest.mark.parametrize("name", ["cox", "multinomial"])
@pytest.mark.parametrize("seed", range(4))
def test_sweeps_alone_certify_coupled_losses(name, seed, monkeypatch):
    only_sweeps(monkeypatch)
    X, y, rng = drawn(seed, name)
    loss, shape = name, (len(y), 3)
    if name == "cox":
        strata = rng.integers(3, size=len(y)) if seed % 2 else None
        loss, shape = riata.losses.Cox("efron" if seed < 2 else "breslow", strata), len(y)
    options = {"loss": loss} | [
        {"weights": rng.exponential(size=len(y)) * (rng.random(len(y)) < 0.9)},
        {"l1_ratio": 0.5, "intercept": name == "cox", "bounds": (-0.1, 0.2)},
        {"offset": rng.normal(size=shape) / 3, "penalty_weights": rng.uniform(0.5, 2, 400)},
        {"standardize": False},
    ][seed]
    path = riata.path(X, y, np.geomspace(0.2, 0.005, 32), **options)
    assert np.count_nonzero(path.coefs[-1]) > 60
    assert max(violation(X, y, path[k], **options) for k in (16, -1)) < 1e-6


def test_late_entries_leave_sweeps_to_other_methods(monkeypatch):
    monkeypatch.setattr(QuadraticSolver, "will_factor", lambda *_: False)
    X, y, rng = drawn(2, "cox")
    y = np.column_stack([y[:, 0] * rng.random(len(y)), y])
    loss = riata.losses.Cox()
    fit = riata.path(X, y, np.geomspace(0.2, 0.005, 24), loss=loss)[-1]
    assert violation(X, y, fit, loss=loss) < 1e-6


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_columns_that_differ_only_in_light_rows_are_settled_exactly(loss, monkeypatch):
    X, y, rng = drawn(3, loss, 200, 300)
    weights, shared = np.ones(200), rng.choice(150, 10, replace=False)
    weights[150:] = 1e-5
    pairs = np.zeros((200, 20))
    pairs[shared.repeat(2), np.arange(20)] = pairs[150 + np.arange(20), np.arange(20)] = 30
    X, options = sparse.csr_array(sparse.hstack([X, pairs])), {"loss": loss, "weights": weights}
    only_sweeps(monkeypatch)
    used = count_sweeps(monkeypatch)
    path = riata.path(X, y, np.geomspace(0.1, 0.01, 16), standardize=False, **options)
    assert violation(X, y, path[-1], standardize=False, **options) < 1e-6
    assert sum(used) < 1000


def count_sweeps(monkeypatch):
    used, improve = [], ModelSweeps.improve

    def counted(*arguments):
        count, done = improve(*arguments)
        used.append(count)
        return count, done

    monkeypatch.setattr(ModelSweeps, "improve", counted)
    return used


def categories(rng, rows, sizes):
    """Full sets of indicators, with a few common levels and many rare ones."""
    shares = [1 / np.arange(1, size + 1) for size in sizes]
    levels = [rng.choice(len(own), rows, p=own / own.sum()) for own in shares]
    return sparse.csr_array(
        np.hstack([np.eye(size)[own] for size, own in zip(sizes, levels, strict=True)])
    )


@pytest.mark.parametrize("loss", ["logistic", "poisson", "multinomial"])
@pytest.mark.parametrize("seed", range(4))
def test_sets_of_indicators_are_swept_to_the_end_of_the_path(loss, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = categories(rng, 500, [3, 8, 20, 40, 70, 120])
    scores = X @ rng.normal(size=(X.shape[1], 4)) / 2
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y = {"logistic": y % 2, "poisson": rng.poisson(np.exp(scores[:, 0] / 2))}.get(loss, y)
    options = {"loss": loss} | [
        {},
        {"weights": rng.exponential(size=500) * (rng.random(500) < 0.9)},
        {"l1_ratio": 0.8, "bounds": (-1.5, 2)},
        {"penalty_weights": rng.uniform(0.5, 2, X.shape[1])},
    ][seed]
    only_sweeps(monkeypatch)
    monkeypatch.setattr("riata.solvers.newton.swept._TURN_WORK", 0)  # as for a large table
    used = count_sweeps(monkeypatch)
    path = riata.path(X, y, **options)
    assert max(violation(X, y, path[k], **options) for k in (40, 70, -1)) < 1e-6
    assert sum(used) < (12_000 if loss == "multinomial" else 2500)


def test_only_neighbours_that_share_no_row_and_cover_many_are_a_set():
    rng = np.random.default_rng(0)
    first, second = np.eye(3)[rng.integers(3, size=60)], np.eye(5)[rng.integers(5, size=60)]
    X = sparse.csc_array(
        np.hstack([np.ones((60, 1)), first, second[:, 1:], np.ones((60, 1)), np.eye(60)[:, :4]])
    )
    assert find_sets(X.indptr, X.indices, 60).tolist() == [0, 1, 1, 1, 2, 2, 2, 2, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("name", ["logistic", "multinomial"])
def test_a_relay_gives_the_path_and_ends_where_it_saturates(name, monkeypatch):
    X, y, _ = drawn(4, name, 130, 120)
    monkeypatch.setattr(problem.LikelihoodProblem, "suits_relay", lambda *_: False)
    expected = riata.path(X, y, loss=name)
    monkeypatch.setattr(problem.LikelihoodProblem, "suits_relay", lambda *_: True)
    path = riata.path(X, y, loss=name)
    assert len(path) == len(expected) < 100
    assert_allclose(path.objectives, expected.objectives, rtol=1e-9)
    assert violation(X, y, path[-1], loss=name) < 1e-6


def test_a_failure_in_one_leg_ends_the_relay(monkeypatch):
    X, y, _ = drawn(4, "logistic")
    monkeypatch.setattr(problem.LikelihoodProblem, "suits_relay", lambda *_: True)
    monkeypatch.setattr(Relay, "_rough", refuse)
    with pytest.raises(AssertionError, match="Another"):
        riata.path(X, y, loss="logistic")


@pytest.mark.parametrize("name", ["logistic", "poisson", "gamma"])
@pytest.mark.parametrize("seed", range(3))
def test_wide_sparse_ridge_is_certified_in_the_span_of_the_rows(name, seed, monkeypatch):
    monkeypatch.setattr(
        "riata.engine.fitters.wide_ridge.WideRidgeFitter.if_quicker", lambda *_: None
    )
    monkeypatch.setattr(LikelihoodFitter, "fit", refuse)
    X, y, rng = drawn(seed, name, 80, 2100)
    X = sparse.csr_array(sparse.hstack([X, 1e6 + rng.normal(size=(80, 1)) * (seed != 1)]))
    options = {"loss": name, "l1_ratio": 0} | [
        {"weights": rng.exponential(size=80) * (rng.random(80) < 0.9)},
        {"intercept": False, "penalty_weights": rng.uniform(0.5, 2, 2101)},
        {"offset": rng.normal(size=80), "standardize": False},
    ][seed]
    path = riata.path(X, y, np.geomspace(100, 1e-5, 10), **options)
    assert max(violation(X, y, path[k], **options) for k in (0, 5, -1)) < 1e-6


def test_rows_that_overlap_too_much_are_fitted_in_the_columns(monkeypatch):
    monkeypatch.setattr(
        "riata.engine.fitters.wide_ridge.WideRidgeFitter.if_quicker", lambda *_: None
    )
    monkeypatch.setattr("riata.solvers.newton.row_space._MOST_ITERATIONS", 1)
    X, y, _ = drawn(0, "logistic", 80, 2100)
    fit = riata.solve(X, y, 0.1, loss="logistic", l1_ratio=0)
    assert violation(X, y, fit, loss="logistic", l1_ratio=0) < 1e-6


@pytest.mark.parametrize("name", ["logistic", "poisson", "cox"])
def test_a_small_path_takes_few_evaluations(name, monkeypatch):
    X, y, _ = drawn(5, name, 600, 15, 3.0)
    counts, original = [], models.Models.violations
    monkeypatch.setattr(
        models.Models, "violations", lambda *given: counts.append(len(given[1])) or original(*given)
    )
    path = riata.path(X.toarray(), y, loss=name)
    assert path.violations.max() < 1e-6
    assert sum(counts) < 5 * len(path)


def test_classes_on_a_few_full_sets_of_indicators_are_factored(monkeypatch):
    """Sweeps would creep there, for ten times as long."""
    monkeypatch.setattr("riata.solvers.newton.swept.SweptSteps.step", refuse)
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(20)[rng.integers(20, size=4000)] for _ in range(6)])
    y = (X @ rng.normal(size=(120, 3)) / 3 + rng.gumbel(size=(4000, 3))).argmax(axis=1)
    assert riata.path(sparse.csc_array(X), y, loss="multinomial").violations.max() < 1e-6


def test_nearly_separable_classes_on_rare_indicators_reach_the_end_of_the_path(monkeypatch):
    rng = np.random.default_rng(7)
    X = categories(rng, 1500, np.geomspace(2, 280, 12).astype(int))
    scores = X @ (rng.normal(size=(X.shape[1], 4)) * (rng.random((X.shape[1], 4)) < 0.3))
    y = (2 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)
    only_sweeps(monkeypatch)
    used = count_sweeps(monkeypatch)
    path = riata.path(X, y, loss="multinomial")
    assert violation(X, y, path[-1], loss="multinomial") < 1e-6
    assert sum(used) < 8000


def test_indicators_with_the_same_pull_join_together_and_copies_do_not(monkeypatch):
    # Each of 600 levels has two rows, and the levels fall into three lots with the same outcomes.
    levels = sparse.csc_array(np.eye(600).repeat(2, axis=0))
    X, y = sparse.hstack([levels, -levels[:, :50]]), (np.arange(1200) // 2 % 3) ** 2.0
    sets, restrict = [], SquaredProblem.restrict
    monkeypatch.setattr(
        SquaredProblem, "restrict", lambda *given: sets.append(given[1]) or restrict(*given)
    )
    fit = riata.solve(X, y, lam=0.01)
    assert violation(X, y, fit) < 1e-6
    assert 0 < len(sets) < 7
    assert not (fit.coef[:50] * fit.coef[600:]).any()


def test_movers_that_crowd_a_few_rows_do_not_fail_the_sweeps(monkeypatch):
    X, y, options = awkward_problem(50, "multinomial")
    monkeypatch.setattr(QuadraticSolver, "iterate", refuse)
    path = riata.path(X, y, np.geomspace(0.55609, 0.55609e-6, 100)[:68], **options)
    assert violation(X, y, path[-1], **options) < 1e-6


@pytest.mark.parametrize("classes", [3, 4, 5])
def test_a_columns_classes_shift_together_to_their_least_penalty(classes):
    rng = np.random.default_rng(classes)
    before = rng.normal(size=(2, classes, 30)) * (rng.random((2, classes, 30)) < 0.8)
    l1, l2 = rng.random(30), rng.lognormal(size=30) * (np.arange(30) % 3 > 0)
    penalty = ElasticNet(*np.tile([l1, l2, -np.inf + l1, np.inf + l1], classes))
    _shift_classes((after := before.copy()).reshape(2, -1), classes, penalty)
    assert_allclose(np.diff(after, axis=1), np.diff(before, axis=1), atol=1e-14)
    assert (after[..., -1] == before[..., -1]).all()
    slope = (l1 * np.sign(after) + l2 * after).sum(axis=1)
    assert (np.abs(slope) <= l1 * (after == 0).sum(axis=1) + 1e-13)[:, :-1].all()


def rare_levels_with_wild_targets(seed, rows, levels):
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, levels + 1) ** 1.5
    level = rng.choice(levels, rows, p=shares / shares.sum())
    X = np.column_stack([np.eye(levels)[level], rng.normal(size=(rows, 5))])
    return X, X @ rng.normal(size=levels + 5) + rng.standard_t(1.5, rows)


@pytest.mark.parametrize("seed", range(3))
def test_huber_steps_serve_levels_whose_rows_are_all_beyond_delta(seed, monkeypatch):
    X, y = rare_levels_with_wild_targets(seed, 600, 80)
    monkeypatch.setattr("riata.solvers.interior.near_rows.NearRows.minimize", refuse)
    path = riata.path(X, y, loss=riata.losses.Huber(1.0))
    assert max(violation(X, y, path[k], loss="huber") for k in (30, 60, 99)) < 1e-6


def test_huber_sweeps_reach_rows_that_are_far_beyond_the_typical_residual(monkeypatch):
    X, _, rng = drawn(0, "huber", rows=400, columns=300, mean=0.01)
    y, runs = rng.lognormal(sigma=3.5, size=400), []
    only_sweeps(monkeypatch)
    improve = ModelSweeps.improve
    monkeypatch.setattr(ModelSweeps, "improve", lambda *given: runs.append(1) or improve(*given))
    # No row is beyond this δ, so the answer is that of least squares.
    path = riata.path(X, y, loss=riata.losses.Huber(1e9))
    monkeypatch.undo()
    assert_allclose(path.objectives, riata.path(X, y, path.lams).objectives, rtol=1e-9)
    assert 0 < len(runs) < 2 * len(path.lams)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.3])
def test_each_lam_keeps_its_ridged_factor_from_step_to_step(l1_ratio, monkeypatch):
    rng, starts = np.random.default_rng(0), []
    X = rng.normal(size=(1500, 130))
    y = rng.gamma(3, np.exp(X @ rng.normal(size=130) / 12))
    options, solve = {"loss": "gamma", "l1_ratio": l1_ratio, "bounds": (-0.1, 1)}, choice.active_set

    def noted(problem, lams, start, *more, same_lam=False):
        starts.append(same_lam)
        return solve(problem, lams, start, *more, same_lam=same_lam)

    monkeypatch.setattr(choice, "active_set", noted)
    path = riata.path(X, y, **options)
    assert np.mean(starts) > 0.4
    assert max(violation(X, y, path[k], **options) for k in range(9, 100, 15)) < 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_ridge_on_many_classes_iterates_under_each_ones_own_block(seed, monkeypatch):
    rng, used = np.random.default_rng(seed), []
    X = rng.normal(size=(700, 40)).cumsum(axis=1) * rng.lognormal(size=40)
    X[:, 0], X[:, 1] = 3.0, X[:, 2]
    y = (X[:, 3:11] / X[:, 3:11].std(axis=0) * 6 + rng.gumbel(size=(700, 8))).argmax(axis=1)
    further = [
        {},
        {"intercept": False},
        {"standardize": False, "weights": rng.integers(3, size=700)},
        {"penalty_weights": np.r_[rng.uniform(0.5, 2, 39), 0]},
        {"bounds": (np.r_[0, [-np.inf] * 38, 0], np.r_[0, [np.inf] * 38, 0])},
        {"offset": rng.normal(size=(700, 8))},
    ]
    options = {"loss": "multinomial", "l1_ratio": 0.0} | further[seed]

    def counted(*given):
        used.append(conjugate_gradients(*given))
        return used[-1]

    monkeypatch.setattr("riata.solvers.newton.scaled_steps.conjugate_gradients", counted)
    monkeypatch.setattr(
        ProximalNewton, "_iterations_are_cheaper", lambda own, *_: own.penalty.size > 99
    )
    monkeypatch.setattr(QuadraticSolver, "iterate", refuse)
    path = riata.path(X, y, np.geomspace(1, 1e-5, 24), **options)
    assert max(violation(X, y, path[k], **options) for k in (0, 9, 23)) < 1e-6
    assert 0 < np.mean([count for count, _ in used]) < 20


def test_a_step_in_the_rows_meets_the_intercepts_goal_too():
    # Each row's part is far within the goal, but together they pull on the intercept.
    bends = np.where(np.arange(40_000) % 2, 100.0, 0.01)[None]
    unmet, lams = np.where(bends > 1, 1e-8, -1e-12), np.ones((1, 1))
    space = RowSpace(None, None, lambda vectors: vectors, np.ones(40_000), has_intercept=True)
    step, change, level = space._step(unmet, bends, lams, goal=3e-5)
    assert abs((unmet - lams * step - bends * (change + level)).sum()) <= 3e-5
