"""Categories within categories, and numbers that belong to a level."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation
from scipy import sparse
from sparse_problems import indicators, outcomes, pupils

import riata
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps import nesting
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.models import ModelSweeps
from riata.solvers.quadratic.sweeps.runs import Sweeps
from riata.solvers.quadratic.sweeps.sparse_gram import SparseGram


@pytest.mark.parametrize("dropped", [0, 1])
def test_each_parent_is_the_sum_of_its_children_and_its_rest(dropped):
    rng = np.random.default_rng(dropped)
    X = pupils(rng, 900, 120, dropped)
    roots, scales = rng.random(900) * (rng.random(900) < 0.9), rng.lognormal(size=X.shape[1])
    columns = Columns.of(Lines(X.indptr, X.indices, X.data), roots, scales)
    V = (X.toarray() * roots[:, None] * scales)[:, columns.order]
    parents, members, ratios = columns.indicators.families
    # The schools, the sexes and the age; but no kind of test.
    expected = range(125 - 2 * dropped, X.shape[1])
    assert sorted(columns.order[parents[:, 0] + parents[:, 1]]) == list(expected)
    at = 0
    for first, parent, count, rest in parents:
        whole = V[:, first + members[at : at + count]] @ ratios[at : at + count]
        whole[members[at + count : at + count + rest]] += ratios[at + count : at + count + rest]
        assert_allclose(whole, V[:, first + parent], rtol=1e-6)
        at += count + rest


def test_a_column_that_splits_a_child_or_varies_within_one_is_no_parent():
    pupil = np.arange(600) // 5
    split, varying = (pupil < 60) * 1.0, (pupil < 60) * 1.0
    split[7], varying[123] = 0, 1.001
    X = sparse.hstack([np.column_stack([split, varying]), indicators(pupil)], format="csc")
    columns = Columns.of(Lines(X.indptr, X.indices, X.data), np.ones(600), np.ones(122))
    assert len(columns.indicators.rows.firsts) == 1
    assert not len(columns.indicators.families.parents)


@pytest.fixture
def sweeps(monkeypatch):
    used = []

    def counted(improve):
        def run(*arguments):
            outcome = improve(*arguments)
            used.append(outcome[0])
            return outcome

        return run

    for kind in (Sweeps, ModelSweeps):
        monkeypatch.setattr(kind, "improve", counted(kind.improve))
    return used


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "multinomial", "cox"])
@pytest.mark.parametrize("seed", range(3))
def test_nested_paths_are_optimal(loss, seed, sweeps):
    rng = np.random.default_rng(seed)
    rows = 1500 if loss == "cox" else 4000
    X = pupils(rng, rows, 500 if loss == "cox" else 900, dropped=seed % 2)
    y = outcomes(loss, X, rng)
    options = {"loss": loss} | [
        {},
        {"weights": rng.exponential(size=rows) * (rng.random(rows) < 0.9)},
        {"l1_ratio": 0.9, "bounds": (-0.5, 1), "intercept": loss == "cox"},
    ][seed]
    lams = riata.path(X, y, max_terms=1, **options).lams[0] * np.geomspace(1, 3e-3, 48)
    path = riata.path(X, y, lams, **options)
    assert sweeps
    assert violation(X, y, path[-1], **options) < 1e-6


@pytest.mark.parametrize(("on_matrix", "share"), [(False, 1 / 2), (True, 3 / 4)])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_steps_of_parents_spare_sweeps(loss, on_matrix, share, sweeps, monkeypatch):
    """Fewer on the sparse Gram matrix, which is rounded and has a raised diagonal."""
    monkeypatch.setattr(SparseGram, "pays", lambda *_: on_matrix)
    rng = np.random.default_rng(5)
    X = pupils(rng, 20_000, 1500)
    y = outcomes(loss, X, rng)
    riata.path(X, y, loss=loss)
    followed = sum(sweeps)
    sweeps.clear()
    monkeypatch.setattr(nesting, "_find_families", lambda *_: ([], [], []))
    riata.path(X, y, loss=loss)
    assert 0 < followed < share * sum(sweeps)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_panel_whose_ages_are_birth_plus_year_goes_over_to_a_factor(loss, sweeps):
    rng = np.random.default_rng(3)
    person, year = np.divmod(np.arange(4200), 7)
    age, schooling = rng.integers(30, size=600)[person] + year, rng.integers(9, size=600)[person]
    numbers = sparse.csc_array(np.column_stack([age, schooling]) + 1.0)
    X = sparse.hstack([indicators(person, 1), indicators(year, 1), numbers], format="csc")
    scores = rng.normal(size=600)[person] / 2 + age / 20 + year / 10
    y = (
        rng.poisson(np.exp(3.8 + scores / 50))
        if loss == "poisson"
        else scores + rng.normal(size=4200) / 4
    )
    path = riata.path(X, y, loss=loss)
    assert violation(X, y, path[-1], loss=loss) < 1e-6
    assert 0 < sum(sweeps) < (5000 if loss == "poisson" else 1000)
