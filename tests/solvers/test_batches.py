"""How a likelihood's lams are grouped, and what a group passes from one step to the next."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimality import violation

import riata
from riata.design.gram import Gram
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.path.follower import PathFollower
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.problem import Quadratic

GRIDS = {
    "coarse": np.geomspace(0.2, 1e-3, 12),
    "repeated": np.repeat(np.geomspace(0.2, 2e-3, 8), 3),
    "uneven": np.array([5, 4, 0.1, 0.099, 0.098, 0.01, 0.0099, 2e-3]),
}


def classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 60))
    return X, (X[:, :30] @ rng.normal(size=(30, 3)) + rng.gumbel(size=(500, 3))).argmax(axis=1)


@pytest.mark.parametrize("grid", GRIDS)
def test_short_batches_give_the_path_of_long_ones(grid, monkeypatch):
    X, y = classes(0)
    lengths, solve = [], PathFollower._solve_batch

    def noted(follower, lams, *more):
        lengths.append(len(lams))
        return solve(follower, lams, *more)

    monkeypatch.setattr(PathFollower, "_solve_batch", noted)
    short = riata.path(X, y, GRIDS[grid], loss="multinomial")
    batches = len(lengths)
    monkeypatch.setattr(LikelihoodProblem, "longest_travel", lambda *_: np.inf)
    long = riata.path(X, y, GRIDS[grid], loss="multinomial")
    assert batches > len(lengths) - batches
    assert_allclose(short.objectives, long.objectives, rtol=1e-9)
    assert max(violation(X, y, fit, loss="multinomial") for fit in short) < 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_a_rewound_factor_gives_the_answers_of_a_new_one(seed):
    rng, size = np.random.default_rng(seed), 260
    Z = rng.normal(size=(600, size)) / 25
    if seed % 4 == 3:
        Z[:, 1] = Z[:, 0] + Z[:, 2]
    limit = np.where(rng.random(size) < seed % 2 / 3, 0.5, np.inf)
    penalty = ElasticNet(rng.uniform(0.5, 1.5, size), np.zeros(size), -limit, limit)
    lams, y = np.geomspace(0.3, 0.1, 6), rng.normal(size=600)
    starts, kept = np.zeros((6, size)), {}
    for step in range(6):
        linear = (y + rng.normal(size=(6, 600)) / 5 ** (step + 1)) @ Z
        problem = Quadratic(Gram(Z.T @ Z), linear, penalty, 1.0)
        new = QuadraticSolver("active_set").minimize(problem, lams, np.zeros((1, size)), 0)
        starts = QuadraticSolver("active_set").minimize(problem, lams, starts, 0, kept=kept)
        assert_allclose(starts, new, atol=1e-10)
        assert_array_equal(starts != 0, new != 0)
        assert len(kept) == (step > 0)
