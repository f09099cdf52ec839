"""Small likelihood paths, which one kernel follows lam by lam."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from optimality import violation

import riata
from riata.objective.losses import LOSSES
from riata.solvers.newton import newton

CANONICAL = "logistic", "poisson", "multinomial"


@pytest.fixture
def calls(monkeypatch):
    """For each call of the kernel, the lams that it was given and those that it solved."""
    record, follow = [], newton.continue_path

    def recorded(models, lams, *rest):
        record.append((len(lams), follow(models, lams, *rest)))
        return record[-1][1]

    monkeypatch.setattr(newton, "continue_path", recorded)
    return record


def table(loss, rows, columns, random):
    X = random.standard_normal((rows, columns)) + 0.7 * random.standard_normal((rows, 1))
    scores = X[:, :4] @ random.standard_normal((4, 3)) / 2
    y = {
        "logistic": random.logistic(size=rows) < scores[:, 0],
        "poisson": random.poisson(np.exp(scores[:, 0].clip(-3, 3))),
        "multinomial": (scores + random.gumbel(size=scores.shape)).argmax(axis=1),
    }
    return X * random.lognormal(size=columns) + random.normal(size=columns), y[loss]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loss", CANONICAL)
def test_every_lam_is_optimal_under_any_options(loss, seed, calls):
    random = np.random.default_rng([seed, len(loss)])
    rows, columns = (60, 300) if seed % 4 == 3 else (250, 9)
    X, y = table(loss, rows, columns, random)
    choices = {
        "l1_ratio": 0.4,
        "weights": random.integers(0, 4, rows).astype(float),
        "offset": random.normal(size=(rows, 3) if loss == "multinomial" else rows) / 3,
        "penalty_weights": np.append(0, random.uniform(0.5, 2, columns - 1)),
        "bounds": (-0.2, 0.4),
        "intercept": False,
        "standardize": False,
    }
    options = {name: value for name, value in choices.items() if random.random() < 0.4}
    path = riata.path(X, y, loss=loss, **options)
    assert calls
    assert all(solved == given for given, solved in calls)
    for place in range(0, len(path), 7):
        assert violation(X, y, path[place], loss=loss, **options) <= 1e-6


@pytest.mark.parametrize("loss", CANONICAL)
def test_repeated_and_uneven_lams_give_the_single_fits(loss, calls):
    X, y = table(loss, 200, 6, np.random.default_rng(1))
    lams = np.array([0.1, 0.05, 0.05, 0.05 - 1e-13, 0.049, 1e-3, 9e-4, 9e-4, 1e-6])
    path = riata.path(X, y, loss=loss, lams=lams, l1_ratio=0.9)
    assert calls
    for fit in path:
        alone = riata.solve(X, y, lam=fit.lam, loss=loss, l1_ratio=0.9)
        assert_allclose(fit.predict(X), alone.predict(X), rtol=1e-4, atol=1e-6)


def test_a_lam_that_is_too_far_off_takes_damped_steps_and_the_path_goes_on(calls):
    random = np.random.default_rng(2)
    X = random.standard_normal((300, 3))
    y = random.poisson(np.exp(3.5 * X[:, 0]))
    lams = riata.path(X, y, loss="poisson").lams[[1, 70, 71, 72, 73, 74]]
    calls.clear()
    path = riata.path(X, y, loss="poisson", lams=lams)
    assert calls[0][1] < calls[0][0]
    assert calls[-1][1] == calls[-1][0] > 1
    assert max(violation(X, y, fit, loss="poisson") for fit in path) <= 1e-6


@pytest.mark.parametrize("rows", [101, 512, 1100])
@pytest.mark.parametrize("loss", CANONICAL)
def test_deviances_in_one_pass_equal_those_of_the_rows(loss, rows):
    random, kind = np.random.default_rng(3), LOSSES[loss]
    _, y = table(loss, rows, 4, random)
    targets = kind.encode(y, np.unique(y) if kind.classifies else None).T
    scores = random.standard_normal((4, *targets.shape)) * np.array([0, 1, 10, 300])[:, None, None]
    weights = random.random(rows)
    expected = kind.deviance(targets, scores.astype(np.longdouble)) @ weights
    assert_allclose(kind.total_deviance(targets, scores, weights), expected.astype(float), 1e-14)
