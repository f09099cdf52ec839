"""Sweeps on sparse columns that have no intercept to centre them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse
from sparse_problems import indicators, outcomes, pupils

import riata
from riata.solvers.quadratic.sweeps import tether
from riata.solvers.quadratic.sweeps.runs import Sweeps
from riata.solvers.quadratic.sweeps.sparse_gram import SparseGram


def clicks(rng, rows=4000):
    sizes = 2, 3, 5, 8, 20, 50, 150, 400, 900
    return sparse.hstack([indicators(rng.integers(n, size=rows)) for n in sizes], format="csc")


def far_path(X, y, **options):
    top = riata.path(X, y, max_terms=1, **options).lams[0]
    return riata.path(X, y, top * np.geomspace(1, 0.003, 40), **options)


@pytest.mark.parametrize("on_matrix", [False, True])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_paths_are_optimal(seed, loss, on_matrix, monkeypatch):
    monkeypatch.setattr(SparseGram, "pays", lambda *_: on_matrix)
    rng = np.random.default_rng(seed)
    X = pupils(rng, 4000, 900) if seed else clicks(rng)
    y = outcomes(loss, X, rng) + 3 * (loss != "logistic")
    options = {"loss": loss, "intercept": False, "standardize": seed == 1}
    options |= {"l1_ratio": 0.5, "weights": rng.uniform(0.5, 2, len(y))} if seed == 2 else {}
    path = far_path(X, y, **options)
    assert max(violation(X, y, path[k], **options) for k in (10, 25, 39)) < 1e-6
    assert not path.intercepts.any()


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_it_spares_most_sweeps(loss, runs, monkeypatch):
    improve, results = Sweeps.improve, []

    def counted(*arguments):
        runs.append((outcome := improve(*arguments))[0])
        return outcome

    monkeypatch.setattr(Sweeps, "improve", counted)
    X = clicks(rng := np.random.default_rng(0))
    y = outcomes(loss, X, rng)
    for left in (tether._FACTOR_LEFT, 1e9):
        monkeypatch.setattr(tether, "_FACTOR_LEFT", left)
        runs.clear()
        fit = riata.solve(X, y, 0.5 / len(y), loss=loss, intercept=False, standardize=False)
        results.append((sum(runs), fit.objective))
    assert_allclose(results[0][1], results[1][1], rtol=1e-9)
    assert 0 < results[0][0] < 0.5 * results[1][0]
