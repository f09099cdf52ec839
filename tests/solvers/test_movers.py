"""A cluster of movers steps to the exact minimum of its valley."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse

import riata
from riata.solvers.quadratic.sweeps import table
from riata.solvers.quadratic.sweeps.movers import Outputs, Rows, Swept, settle_movers
from riata.solvers.quadratic.sweeps.packs import zero_packs
from riata.solvers.quadratic.sweeps.state import GOAL, LAM, LENGTH, STATE_PACKS


@pytest.mark.parametrize("classes", [False, True])
def test_columns_that_differ_only_where_little_bends_are_settled_exactly(classes):
    # Two columns differ only in light rows; or one column's two classes only by a rare third.
    V = np.array([[1.0, 1], [1, 1], [0, 0]] if classes else [[1.0, 1], [1, 0], [0, 1]])
    weights = np.float32([0.5, 0.25, 0.25] if classes else [1, 1e-5, 2e-5])
    shares = np.float32([0.75, 0.25, 1e-5] if classes else [])
    hessian = V.T * weights.astype(float) @ V
    if classes:
        mu = shares.astype(float)
        hessian *= (np.diag(mu * mu.sum()) - np.outer(mu, mu))[:2, :2]

    packs, state = zero_packs(2 + classes, table.COLUMN_PACKS), zero_packs(STATE_PACKS)
    slopes = np.float32([2e-5, 1e-5 if classes else -1e-5])
    packs[:2, table.ABOVE], packs[:2, table.BELOW] = slopes[:, None], 2
    packs[:2, table.KINK], packs[:2, table.STEP], packs[:2, table.LAST_MOVE] = -100, 1, -1e-5
    state[[LAM, LENGTH]], state[GOAL] = 1, 1e-7
    X, count = sparse.csc_array(np.hstack([V, np.zeros((3, int(classes)))])), len(packs)
    columns = X.indptr.astype(np.intp), X.indices.astype(np.uint32), X.data.astype(np.float32)
    outputs, intercepts = np.arange(count) * classes, np.full(3 * classes, 2)
    terms = np.float32([[1], [0], [1e-6]]).repeat(count, axis=1)
    own = zero_packs(count), terms, zero_packs(0, 2), packs, state
    row_packs = [zero_packs(len(each)) + each[:, None] for each in (weights, shares.repeat(3))]
    effects = zero_packs(9 if classes else 3)
    rows = Rows(*row_packs, effects, np.ones(3, np.float32), zero_packs(1)[0])

    assert settle_movers(
        Swept(*columns, *own, Outputs(outputs, intercepts, zero_packs(3), count)), rows, 1
    )
    moves = packs[:2, table.MOVE, 0].astype(float)
    assert_allclose(moves, np.linalg.solve(hessian, slopes), rtol=1e-3)
    assert np.abs(slopes - hessian @ moves).max() < 1e-7
    moved = np.append(V.T * moves[:, None], np.zeros(3)) if classes else V @ moves
    assert_allclose(effects[:, 0], moved, atol=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_least_squares_settles_its_movers_too(seed, monkeypatch):
    # Some rare words are the sum of two others, and only a slight ridge shares out their work.
    rng, settled = np.random.default_rng(seed), []
    words = sparse.csc_array((rng.random((3000, 2000)) < 0.001) * 1.0)
    X = sparse.hstack([words, words[:, :12] + words[:, 12:24]], format="csc")
    y, options = rng.normal(size=3000), {"l1_ratio": 0.5, "weights": rng.uniform(0.5, 2, 3000)}

    def noted(*given):
        settled.append(settle_movers(*given))
        return settled[-1]

    monkeypatch.setattr("riata.solvers.quadratic.sweeps.runs.settle_movers", noted)
    path = riata.path(X, y, **options)
    assert any(settled)
    assert max(violation(X, y, path[k], **options) for k in (70, 85, 99)) < 1e-6
