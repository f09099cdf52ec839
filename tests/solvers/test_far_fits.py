"""One lam, or a few, far below the top of the path."""

import numpy as np
import pytest
from optimality import violation
from scipy import sparse
from sparse_problems import indicators, outcomes

import riata
from riata.solvers.newton.swept import SweepRecord
from riata.solvers.path import follower
from riata.solvers.quadratic.sweeps import difficulty


def documents(seed, rows=1500, words=2500):
    """Which words each has. Long ones have more of every word, which is a common factor."""
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(sigma=0.8, size=(rows, 1)) * 12 / np.arange(5, words + 5)
    X = sparse.csc_array((rng.poisson(rates) > 0) * 1.0)
    return X, outcomes("logistic", X, rng), rng


def far_lam(X, y, share, **options):
    return share * riata.path(X, y, max_terms=1, **options).lams[0]


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "multinomial", "cox"])
@pytest.mark.parametrize("lams", [[0.03], [0.5, 0.1, 0.02]])
def test_far_fits_on_text_are_optimal(loss, lams):
    X, _, rng = documents(1, 500, 1500)
    y = outcomes(loss, X, rng)
    path = riata.path(X, y, far_lam(X, y, np.array(lams), loss=loss), loss=loss)
    assert violation(X, y, path[0], loss=loss) < 1e-6
    assert violation(X, y, path[-1], loss=loss) < 1e-6


def test_early_working_sets_are_solved_only_roughly(runs, monkeypatch):
    X, y, _ = documents(0)
    lam, counts = far_lam(X, y, 0.01, loss="logistic"), []
    for step in (follower._LONG_STEP, np.inf):
        monkeypatch.setattr(follower, "_LONG_STEP", step)
        runs.clear()
        riata.solve(X, y, lam, loss="logistic")
        counts.append(len(runs))
    assert 0 < counts[0] < 0.7 * counts[1]


def test_shuffling_common_words_spares_sweeps(runs, monkeypatch):
    X, y, _ = documents(0)
    options, counts = {"loss": "logistic", "standardize": False}, []
    lam = far_lam(X, y, 0.01, **options)
    for common in (difficulty._COMMON, 2):
        monkeypatch.setattr(difficulty, "_COMMON", common)
        runs.clear()
        riata.solve(X, y, lam, **options)
        counts.append(sum(runs))
    assert 0 < counts[0] < 0.8 * counts[1]


def test_factors_that_won_on_a_small_working_set_are_not_forced_on_a_large_one():
    assert not SweepRecord().is_outdone(300)
    assert [SweepRecord(outdone_at=500).is_outdone(size) for size in (600, 2500)] == [True, False]


def test_one_lam_for_classes_is_swept_however_many_rows_there_are(runs):
    rng = np.random.default_rng(0)
    X = sparse.hstack([indicators(rng.integers(n, size=12_000)) for n in (400, 900)], format="csc")
    y = outcomes("multinomial", X, rng)
    lam = far_lam(X, y, 0.1, loss="multinomial")
    assert riata.solve(X, y, lam, loss="multinomial").violation < 1e-6
    assert runs


@pytest.mark.parametrize("value", [1.0, -3.0, 0.02])
@pytest.mark.parametrize("seed", range(3))
def test_a_penalized_constant_column_is_optimal_in_use_or_not(seed, value):
    X, _, rng = documents(seed, 700, 1200)
    y = outcomes("logistic", X, rng)
    X = sparse.hstack([X, np.full((700, 1), value)], format="csc")
    options = {"loss": "logistic", "intercept": False, "standardize": False}
    path = riata.path(X, y, far_lam(X, y, np.geomspace(1, 0.01, 20), **options), **options)
    assert max(violation(X, y, path[k], **options) for k in (5, 12, 19)) < 1e-6
    assert not path.intercepts.any()


@pytest.mark.parametrize("seed", range(4))
def test_a_number_that_is_a_function_of_a_category_leaves_the_certificate_whole(seed):
    # It enters along a null direction, and that long step leaves errors in every member's pull.
    rng = np.random.default_rng(seed)
    day, others = rng.integers(300, size=5000), rng.integers(40, size=(3, 5000))
    parts = [indicators(own) for own in (day, day // 30, *others)]
    X = sparse.hstack([*parts, day[:, None] / 365 + 1], format="csc")
    y = 30 * (outcomes("squared", X, rng) + day / 50)
    for share in (2e-5, 1e-5, 5e-6, 3e-6):
        assert violation(X, y, riata.solve(X, y, far_lam(X, y, share))) < 1e-6
