"""One lam is swept on rows that hold one value each, by the kernels that take sixteen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse
from swept_problems import drawn, only_sweeps

import riata
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.models import ModelSweeps
from riata.solvers.quadratic.sweeps.sparse_gram import SparseGram


@pytest.mark.parametrize("on_matrix", [False, True])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "cox"])
def test_flat_rows_give_the_fit_of_whole_packs(loss, on_matrix, monkeypatch):
    X, y, rng = drawn(0, loss, rows=900, columns=600, mean=0.01)
    levels = rng.integers(90, size=900)
    X = sparse.hstack([X, np.eye(90)[levels], np.eye(9)[levels // 10]], format="csc")
    if loss != "squared":
        only_sweeps(monkeypatch)
    monkeypatch.setattr(SparseGram, "pays", lambda *_: on_matrix)
    asked, own = [], Columns.are_flat_for
    monkeypatch.setattr(Columns, "are_flat_for", lambda *two: asked.append(own(*two)) or asked[-1])
    options = {"loss": loss, "weights": rng.integers(4, size=900)}
    flat = riata.solve(X, y, 0.002, **options)
    assert asked
    assert all(asked)
    assert violation(X, y, flat, **options) < 1e-6
    monkeypatch.setattr(Columns, "are_flat_for", lambda *_: False)
    assert_allclose(flat.objective, riata.solve(X, y, 0.002, **options).objective, rtol=1e-9)


def test_one_lam_is_swept_however_many_rows_there_are(monkeypatch):
    rng, rows, runs, improve = np.random.default_rng(0), 40_000, [], ModelSweeps.improve
    places = np.repeat(np.arange(rows), 5), rng.zipf(1.2, 5 * rows) % 8000
    X = sparse.csr_array((np.ones(5 * rows), places))
    y = X @ rng.normal(size=X.shape[1]) + rng.logistic(size=rows) > 0
    monkeypatch.setattr(ModelSweeps, "improve", lambda *given: runs.append(1) or improve(*given))
    fit = riata.solve(X, y, 1e-5, loss="logistic", standardize=False)
    pulls = X.T @ (y - 1 / (1 + np.exp(-X @ fit.coef - fit.intercept))) / rows / 1e-5
    assert runs
    assert np.abs(pulls).max() < 1 + 1e-5
    assert_allclose(pulls[fit.coef != 0], np.sign(fit.coef[fit.coef != 0]), atol=1e-5)
