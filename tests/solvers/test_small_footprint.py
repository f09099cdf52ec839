"""The matrices that are packed, reused in place or cut to size to save memory."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from riata.design import scaling_of
from riata.design.dense import matrix as dense
from riata.design.gram import Gram, ImplicitGram
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.quadratic.active_set import active_set
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.sweeps.rounded_gram import RoundedGram
from riata.support.triangles import Triangle


@pytest.mark.parametrize("further", [0, 3])
@pytest.mark.parametrize("size", [0, 1, 8, 21])
def test_a_triangle_gives_its_matrix_back(size, further):
    matrix = np.random.default_rng(size).normal(size=(size + further, size))
    triangle, lower = Triangle(matrix), np.tril(matrix)
    assert_array_equal(triangle.lower(), lower)
    lower[:size] += np.tril(matrix[:size], -1).T
    assert_array_equal(triangle.symmetric(), lower)


@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("rows", [20, 150])
def test_a_rounded_gram_follows_its_working_sets(rows, order, copied, monkeypatch):
    monkeypatch.setattr(dense, "_PANEL_DEPTH", 50)
    monkeypatch.setattr(dense, "_BAND", 16)
    rng = np.random.default_rng(rows)
    X = np.array(rng.normal(size=(rows, 200)) + 1e6 * (np.arange(200) % 7 == 0), order=order)
    weights = rng.uniform(size=rows) * (rng.uniform(size=rows) < 0.8)
    weights[50:100] = 0
    weights /= weights.sum()
    matrix = dense.DenseMatrix(X)
    matrix = matrix if copied else replace(matrix, readiness=0)
    whole = ImplicitGram(scaling_of(matrix, weights, True).apply(matrix), weights)
    Z = X - weights @ X
    Z /= np.sqrt(weights @ Z**2)
    rounded = RoundedGram(200)
    sets = [np.sort(rng.permutation(200)[:size]) for size in (30, 35, 120, 121, 60, 200, 199, 150)]
    for wanted in [*sets, sets[-1], sets[-1][::2], sets[-1][1::2]]:
        columns = rounded.sweeps(wanted, whole.restrict(wanted)).columns
        assert_array_equal(np.sort(columns.order), np.arange(len(wanted)))
        own = Z[:, wanted[columns.order]]
        assert_allclose(columns.values, ((own.T * weights) @ own).ravel(), atol=1e-5)


@pytest.mark.parametrize("most_active", [0, 5, 40])
@pytest.mark.parametrize("begun", [0, 100])
def test_a_factor_cut_to_size_can_go_on(most_active, begun):
    rng = np.random.default_rng(most_active)
    Z, free = rng.normal(size=(400, 150)) / 20, np.full(150, np.inf)
    penalty = ElasticNet(np.ones(150), np.zeros(150), -free, free)
    problem = Quadratic(Gram(Z.T @ Z), rng.normal(size=(1, 150)), penalty, 1.0)
    lams, (exact, coefs) = np.array([0.01]), np.empty((2, 1, 150))
    active_set(problem, lams, np.zeros(150), 150, exact)
    done, factor = active_set(problem, lams, 1.0 * (np.arange(150) < begun), most_active, coefs)
    assert not done
    assert len(factor.members) <= len(factor.triangle) < 150
    assert active_set(problem, lams, factor, 150, coefs)[0]
    assert_allclose(coefs, exact, atol=1e-10)


def test_a_gram_product_skips_unused_rows_in_parts(monkeypatch):
    monkeypatch.setattr("riata.design.gram._GATHERED", 1000)
    rng = np.random.default_rng(0)
    matrix, vectors = rng.normal(size=(120, 120)), rng.normal(size=(12, 120))
    for used in (np.arange(120) % 3 == 0, 0):
        assert_allclose(Gram(matrix).product(vectors * used), vectors * used @ matrix, atol=1e-12)
