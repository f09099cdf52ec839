"""The penalty's interface: its parts agree, and the path engine needs nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import riata
from riata.design import as_matrix, scaling_of
from riata.design.gram import ImplicitGram
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.path.follower import PathFollower, PathSegment, join
from riata.solvers.path.squared import SquaredProblem
from riata.solvers.quadratic.choice import QuadraticSolver


@pytest.mark.parametrize("seed", range(10))
def test_the_proximal_step_has_no_breach(seed):
    rng = np.random.default_rng(seed)
    l1, l2 = rng.choice([0, 0.5, 2.0], (2, 30))
    lower, upper = rng.choice([0, 0.3, np.inf], (2, 30))
    penalty, lams = ElasticNet(l1, l2, -lower, upper), np.array([1.0, 0.1])
    aims, curvatures = rng.normal(size=(2, 30)), rng.uniform(0.1, 3, (2, 30))
    coefs = penalty.proximal(aims, curvatures, lams)
    pulls = curvatures * (aims - coefs)
    assert_allclose(penalty.breaches(pulls, coefs, lams), 0, atol=1e-14)
    assert penalty.violations(pulls, coefs, lams, 1.0).max() < 1e-12
    assert penalty.violations(pulls + 1, coefs, lams, 1.0).min() > 0.1


class OnlyTheInterface:
    def __init__(self, inner):
        self._inner = inner

    def take(self, variables):
        return OnlyTheInterface(self._inner.take(variables))

    def __getattr__(self, name):
        assert name in vars(Penalty)
        return getattr(self._inner, name)


def test_a_path_is_followed_through_the_interface_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 300))
    y = X[:, :3].sum(axis=1) + rng.normal(size=60)
    weights, lams, free = np.full(60, 1 / 60), np.geomspace(0.5, 0.1, 10), np.full(300, np.inf)
    design = scaling_of(as_matrix(X), weights, True).apply(as_matrix(X))
    linear = design.correlate((weights * (y - y.mean()))[None])[0]
    penalty = OnlyTheInterface(ElasticNet(np.ones(300), np.zeros(300), -free, free))
    problem = SquaredProblem(
        ImplicitGram(design, weights), linear, penalty, y.std(), QuadraticSolver()
    )
    top = PathSegment(lams[:1], np.empty(0, np.intp), np.empty((1, 0)), np.zeros(1), np.zeros(1))
    found = join(PathFollower(problem, 1e-8, 60).follow(lams, top, linear)).on(np.arange(300))
    assert_allclose(found / X.std(axis=0), riata.path(X, y, lams).coefs, atol=1e-6)
