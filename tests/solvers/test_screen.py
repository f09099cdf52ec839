"""The sketch's bound, and the paths that rely on it, against products in long double."""

import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation

import riata
from riata.design.dense import matrix, sketch
from riata.design.dense.matrix import DenseMatrix
from riata.solvers.path import screen

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
}


@pytest.fixture
def screened(monkeypatch):
    """Small problems take the route of large ones. Lists whether each pass was spared."""
    monkeypatch.setattr(screen, "_FEWEST_VALUES", 0)
    monkeypatch.setattr(matrix, "_FEWEST_SPLICED", 0)
    spared, pulls = [], screen.Screen.pulls

    def recorded(*arguments):
        found = pulls(*arguments)
        spared.append(found is not None)
        return found

    monkeypatch.setattr(screen.Screen, "pulls", recorded)
    return spared


def wide(seed, rows=41, columns=1500):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X[:, 1::7] = rng.standard_cauchy(X[:, 1::7].shape)
    X[:, 2::7] = X[:, 2::7] > 0.5
    X[:, 3::70] += 1e3
    X[:, 4] = 3.0
    return X, X[:, [0, 2, 3, 5]] @ [2, -3, 1, 1] + rng.normal(size=rows), rng


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("rows", "columns", "count"), [(41, 301, 3), (1500, 17, 11), (2, 16, 8)])
def test_no_column_is_cleared_in_error(layout, rows, columns, count):
    X, _, rng = wide(0, rows, columns)
    X[:, 6] = 1
    X[0, 6] = -1  # With equal entries in a vector, the largest sum of whole numbers.
    vectors = rng.normal(size=(count, rows)) * np.geomspace(1e-9, 1e9, count)[:, None]
    vectors[0], vectors[1] = 1, 0
    centre, scale = X.mean(axis=0), rng.uniform(0.5, 2, columns)
    true = vectors.astype(np.longdouble) @ (X - centre) * scale
    lams = np.linalg.norm(vectors, axis=1)
    lams[1] = 1e6
    reach = (np.abs(true) / lams[:, None]).max(axis=0).astype(float)
    own = sketch.Sketch(DenseMatrix(LAYOUTS[layout](X)))
    rough, doubtful = own.screen(vectors, centre, scale, lams, reach * (1 - 1e-9))
    assert doubtful[reach > 0].all()
    step = np.ptp(X, axis=0) * scale / 254 + 1e-12
    assert (np.abs(rough - true) <= lams[:, None] * step * rows**0.5).all()
    assert not own.screen(vectors, centre, scale, lams, reach + 2 * step * rows**0.5)[1].any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False}, {"standardize": False}, {"l1_ratio": 0.8}, {"bounds": (0, 1)}],
)
def test_screened_paths_are_optimal(screened, seed, options):
    X, y, rng = wide(seed)
    X = list(LAYOUTS.values())[seed](X)
    weights = rng.uniform(0.1, 2, len(y)) * (rng.random(len(y)) > 0.1)
    path = riata.path(X, y, weights=weights, **options)
    assert any(screened)
    for k in range(0, len(path.lams), 11):
        found = violation(X, y, path[k], weights=weights, **options)
        assert found <= path.violations[k] + 1e-10 < 1e-6


def test_each_target_is_screened_by_its_own_residuals(screened):
    X, y, rng = wide(3)
    targets = np.column_stack([y, X[:, 7] + rng.normal(size=len(y))])
    path = riata.path(X, targets)
    assert any(screened)
    assert max(violation(X, targets, path[k]) for k in range(0, len(path.lams), 11)) < 1e-7


def test_folds_share_one_sketch_which_the_result_does_not_keep(screened, monkeypatch):
    X, y, _ = wide(4)
    made, rounded = [], sketch._round
    monkeypatch.setattr(sketch, "_round", lambda array: made.append(1) or rounded(array))
    result = riata.cross_validate(X, y, 4)
    gc.collect()
    assert (len(made), len(sketch._in_use)) == (1, 0)
    assert_allclose(pickle.loads(pickle.dumps(result)).error, result.error)
    monkeypatch.setattr(screen, "_FEWEST_VALUES", np.inf)
    assert_allclose(riata.cross_validate(X, y, 4).error, result.error, rtol=1e-8)
