"""Tweedie, negative binomial and binomial shares against statsmodels, and losses as objects."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import riata
from riata.engine.datasets import as_dataset
from riata.engine.settling import null_scores
from riata.losses import Cox, Huber, NegativeBinomial, Quantile, Tweedie
from riata.objective.losses import LOSSES

rng = np.random.default_rng(0)
X, W, OFFSET = rng.normal(size=(300, 4)), rng.uniform(0.5, 2, 300), rng.normal(0, 0.3, 300)
MEAN, DESIGN = np.exp(0.5 + X[:, 0] - X[:, 1] / 2 + OFFSET), sm.add_constant(X)
CLAIMS = 100 * rng.gamma(2 * rng.poisson(MEAN))
COUNTS = rng.poisson(rng.gamma(2, MEAN / 2))
TRIALS = rng.integers(1, 9, 300)
SHARES = rng.binomial(TRIALS, MEAN / (1 + MEAN)) / TRIALS


def assert_same(fit, truth):
    assert_allclose([fit.intercept, *fit.coef], truth.params, rtol=1e-6)
    assert_allclose(fit.standard_errors, truth.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("power", [1, 1.2, 1.5, 1.9, 2])
def test_tweedie(power):
    y, family = CLAIMS + (power in (1, 2)), sm.families.Tweedie(var_power=power)
    truth = sm.GLM(y, DESIGN, family, offset=OFFSET, var_weights=W).fit(tol=1e-13)
    assert_same(riata.solve(X, y, 0, loss=Tweedie(power), offset=OFFSET, weights=W), truth)


def test_negative_binomial_with_a_given_theta():
    family = sm.families.NegativeBinomial(alpha=1 / 3)
    truth = sm.GLM(COUNTS, DESIGN, family, offset=OFFSET, freq_weights=TRIALS).fit(tol=1e-13)
    fit = riata.solve(X, COUNTS, 0, loss=NegativeBinomial(3), offset=OFFSET, weights=TRIALS)
    assert_same(fit, truth)


def test_theta_is_that_of_maximum_likelihood():
    model = sm.NegativeBinomial(COUNTS, DESIGN, offset=OFFSET)
    truth = model.fit(model.fit(disp=False).params, "newton", tol=1e-12, disp=False).params
    fit = riata.solve(X, COUNTS, 0, loss="negative_binomial", offset=OFFSET)
    assert_allclose([fit.intercept, *fit.coef, 1 / fit.fitted_loss.theta], truth, rtol=1e-6)
    path = riata.path(X, COUNTS, loss="negative_binomial", offset=OFFSET)
    assert path.fitted_loss.theta == pytest.approx(1 / truth[-1], rel=1e-2)


def test_counts_that_scatter_too_little_get_the_poisson_fit():
    y = np.round(MEAN)
    fit, poisson = (riata.solve(X, y, 0, loss=name) for name in ("negative_binomial", "poisson"))
    assert_allclose(fit.coef, poisson.coef, atol=1e-6)


def test_shares_are_their_trials_one_by_one():
    truth = sm.GLM(SHARES, DESIGN, sm.families.Binomial(), var_weights=TRIALS).fit(tol=1e-13)
    assert_same(riata.solve(X, SHARES, 0, loss="logistic", weights=TRIALS), truth)
    rows = np.repeat(np.arange(300), TRIALS)
    outcomes = np.concatenate([np.arange(n) < round(n * y) for n, y in zip(TRIALS, SHARES)])  # noqa: B905
    grouped = riata.path(X, SHARES, loss="logistic", weights=TRIALS)
    single = riata.path(X[rows], outcomes, grouped.lams, loss="logistic")
    assert grouped.classes is None
    assert_allclose(grouped.coefs, single.coefs, atol=1e-6)
    assert_allclose(grouped.objectives, single.objectives, rtol=1e-9)


def test_a_share_between_the_ends_prevents_separation():
    x = np.arange(6.0)[:, None]
    assert riata.solve(x, [0, 0, 0.25, 0.75, 1, 1], 0, loss="logistic").converged
    with pytest.raises(riata.InputError, match="separate"):
        riata.solve(x, [0, 0, 0.5, 1, 1, 1], 0, loss="logistic")


@pytest.mark.parametrize(
    ("loss", "y", "value"),
    [("tweedie", CLAIMS, -1), (Tweedie(2), CLAIMS + 1, 0), ("negative_binomial", COUNTS, -1),
     ("logistic", SHARES, 1.5)],
)  # fmt: skip
def test_a_bad_target_is_refused_with_its_row(loss, y, value):
    with pytest.raises(riata.InputError, match=f"{value} at row 7"):
        riata.solve(X, np.where(np.arange(300) == 7, value, y), 0.1, loss=loss)


@pytest.mark.parametrize(
    ("kind", "value", "name"),
    [(Tweedie, 0.5, "power"), (Tweedie, "a", "power"), (NegativeBinomial, 0, "theta"),
     (Huber, -1, "delta"), (Huber, np.nan, "delta"), (Quantile, 1, "level"), (Cox, "x", "ties")],
)  # fmt: skip
def test_a_bad_parameter_is_refused_by_name(kind, value, name):
    with pytest.raises(riata.InputError, match=name):
        kind(value)


@pytest.mark.parametrize(
    "loss", [Tweedie(1.2), NegativeBinomial(3), Huber(2), Quantile(0.9), Cox("breslow")], ids=repr
)
def test_parameters_survive_json_and_pickle(loss):
    again = LOSSES[loss.name].with_parameters(json.loads(json.dumps(loss.parameters)))
    assert repr(again) == repr(loss) == repr(pickle.loads(pickle.dumps(loss)))


@pytest.mark.parametrize(
    "loss",
    [LOSSES["squared"], Tweedie(), NegativeBinomial(3), Huber(1), Quantile(0.713)],
    ids=lambda loss: loss.name,
)
def test_no_constant_beats_the_null_scores(loss):
    best = null_scores(as_dataset(X, COUNTS, loss, W, OFFSET), loss)
    scores = (best + np.array([0, -1e-4, 1e-4]))[:, None, None] + OFFSET
    assert (loss.deviance(COUNTS[None] * 1.0, scores) @ W).argmin() == 0


def test_the_module_is_reached_from_the_package_and_loaded_only_then():
    code = "import sys, riata; assert 'numba' not in sys.modules; riata.losses.Cox()"
    subprocess.run([sys.executable, "-c", code], check=True)
