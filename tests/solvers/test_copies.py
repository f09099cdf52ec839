"""Copies of a sparse column under a ridge term are solved as one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse

import riata
from riata.design.standardized import Standardized
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.path import follower
from riata.solvers.path.copies import Copies
from riata.solvers.quadratic.sweeps.runs import Sweeps


def documents(seed, loss, rows=150):
    """Shared words, and several that each document has to itself: some scaled, some negated."""
    rng = np.random.default_rng(seed)
    shared = rng.poisson(0.1, (rows, 60)).astype(float)
    own = np.eye(rows)[:, rng.integers(rows, size=700)] * rng.choice([1, 1, 1, 2, -1], 700)
    signal = shared @ rng.normal(size=60) + rng.normal(size=rows)
    y = {
        "logistic": signal > 0,
        "multinomial": np.digitize(signal, [-1, 1]),
        "poisson": rng.poisson(np.exp(signal / 3)),
    }.get(loss, signal)
    return sparse.csr_array(np.hstack([shared, own])), y, rng


@pytest.fixture
def merged(monkeypatch):
    """How many columns each merger has saved."""
    saved, among = [], Copies.among

    def counted(*arguments):
        if copies := among(*arguments):
            saved.append(len(copies.groups) - len(copies.firsts))
        return copies

    monkeypatch.setattr(Copies, "among", counted)
    return saved


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "poisson", "quantile"])
@pytest.mark.parametrize("seed", range(4))
def test_paths_are_certified_and_are_those_of_dense_columns(loss, seed, merged, monkeypatch):
    monkeypatch.setattr("riata.engine.fitters.storage._MOST_DENSITY", 0)
    X, y, rng = documents(seed, loss)
    options = {"loss": loss, "l1_ratio": 0.5} | [
        {},
        {"bounds": (-0.03, 0.07), "intercept": False},
        {"weights": rng.exponential(size=150) * (rng.random(150) < 0.9), "standardize": False},
        {"penalty_weights": rng.choice([1.0, 2.0], 760)},
    ][seed]
    lams = np.geomspace(0.05, 0.002, 6 if loss == "quantile" else 20)
    path = riata.path(X, y, lams, **options)
    assert max(merged) > 20
    assert max(violation(X, y, path[k], **options) for k in (3, -1)) < 1e-6
    assert_allclose(path.objectives, riata.path(X.toarray(), y, lams, **options).objectives, 1e-9)


def test_sweeps_need_not_even_them_out(monkeypatch):
    rng = np.random.default_rng(5)
    distinct = sparse.random_array((2000, 600), density=0.005, rng=rng)
    X, y = sparse.hstack([distinct] * 12, format="csr"), rng.normal(size=2000)
    used, improve = [], Sweeps.improve
    monkeypatch.setattr(Sweeps, "improve", lambda *a: used.append(r := improve(*a)) or r)
    path = riata.path(X, y, l1_ratio=0.9)
    assert violation(X, y, path[-1], l1_ratio=0.9) < 1e-6
    as_one, used[:] = sum(count for count, _ in used), []
    monkeypatch.setattr(Copies, "among", lambda *_: None)
    riata.path(X, y, l1_ratio=0.9)
    assert 0 < 2 * as_one < sum(count for count, _ in used)


def test_columns_that_only_seem_to_be_copies_are_parted(merged, monkeypatch):
    X, y, _ = documents(6, "squared")
    monkeypatch.setattr(Standardized, "fingerprints", lambda *_: np.arange(760) // 2 + 1.0)
    monkeypatch.setattr(follower, "_FEW", 20)
    path = riata.path(X, y, l1_ratio=0.5)
    assert merged
    assert path.violations.max() < 1e-6
    assert violation(X, y, path[-1], l1_ratio=0.5) < 1e-6


def test_only_columns_with_the_same_ridged_penalty_are_grouped():
    ones = np.ones(7)
    penalty = ElasticNet(ones, np.array([1, 1, 1, 1, 0, 0, 1.0]), -ones, ones / 10)
    copies = Copies.among(np.array([0.5, -0.5, 0.5, 0.5, 0.7, 0.7, 0]), penalty)
    assert copies.groups.tolist() == [0, 1, 0, 0, 2, 3, 4]
    at_bounds = copies.penalty_of_sums(penalty).upper[None]
    assert (copies.shared(at_bounds, penalty) == 0.1).all()
    assert Copies.among(np.arange(7.0), penalty) is None
