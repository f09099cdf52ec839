"""Seeded slices of the simulations behind the verdict, the intervals and the held-out error."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta
from situations import VERDICTS, linear, noise, table

import riata


@pytest.mark.parametrize(
    ("make", "options", "right"), [v[1:] for v in VERDICTS], ids=[v[0] for v in VERDICTS]
)
def test_the_verdict_is_nearly_always_right(make, options, right):
    draws = 10 if options else 5
    frames = (make(np.random.default_rng([11, seed])) for seed in range(draws))
    assert sum(riata.fit(f, "y", **options).verdict != right for f in frames) <= 1


def test_no_optimism_on_noise_with_5000_columns():
    frames = [noise(np.random.default_rng([12, seed]), 50, 5000) for seed in range(3)]
    scores = [riata.fit(frame, "y", folds=5).record.performance for frame in frames]
    assert np.mean([score.r_squared for score in scores]) < 0.03


def repeated_measurements(seed):
    rng = np.random.default_rng([13, seed])
    subject = np.repeat(np.arange(40), 5)
    X = rng.standard_normal((40, 60))[subject] + 0.05 * rng.standard_normal((200, 60))
    return table(X, rng.standard_normal(40)[subject], subject=subject)


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_groups_remove_the_optimism_of_repeated_measurements(holdout):
    def mean_r_squared(**options):
        frames = map(repeated_measurements, range(6))
        models = [riata.fit(f, "y", "ridge", folds=5, holdout=holdout, **options) for f in frames]
        assert "subject" not in models[0].coefficients
        return np.mean([model.record.performance.r_squared for model in models])

    assert mean_r_squared(ignore="subject") > 0.8
    assert mean_r_squared(groups="subject") < 0.03


def test_time_folds_predict_only_from_the_past():
    rng = np.random.default_rng(14)
    t = rng.permutation(200)
    y = rng.standard_normal(200).cumsum()[t]
    model = riata.fit(table(t, y), "y", "none", degree=1, time="x0")
    errors = []
    for start in range(100, 200, 10):
        line = np.polyfit(t[t < start], y[t < start], 1)
        errors += list((np.polyval(line, t) - y)[(t >= start) & (t < start + 10)])
    assert model.heldout_error == pytest.approx(np.mean(np.square(errors)))


def test_a_holdout_table_never_changes_the_model():
    train, first, second = (linear(np.random.default_rng(seed), 80, 5) for seed in range(3))
    one, other = (riata.fit(train, "y", holdout=held, tolerance=0.5) for held in (first, second))
    assert one.coefficients == other.coefficients
    misses = (one.predict(first)["prediction"] - first["y"]).abs()
    assert one.heldout_error == pytest.approx((misses**2).mean())
    hits, right = one.record.performance.accuracy, (misses <= 0.5).sum()
    assert (hits.share, hits.at_least) == pytest.approx(
        (right / 80, beta.ppf(0.05, right, 81 - right))
    )


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_intervals_cover_at_their_level(loss):
    def draw(rng, rows):
        X = rng.standard_normal((rows, 4))
        y = (
            rng.poisson(np.exp(3 + 0.5 * X[:, 0]))
            if loss == "poisson"
            else X[:, 0] + rng.standard_t(3, rows)
        )
        return table(X, y)

    covered = []
    for seed in range(15):
        rng = np.random.default_rng([15, seed])
        model, new = riata.fit(draw(rng, 300), "y", "none", loss=loss), draw(rng, 2000)
        scored = model.predict(new, interval=0.9).with_columns(new["y"])
        covered.append(scored.select(pl.col("y").is_between("lower", "upper").mean()).item())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


def test_the_remedy_can_be_pasted_and_helps():
    data = VERDICTS[0][1](np.random.default_rng(16))
    model = riata.fit(data, "y", "none", degree=1)
    better = eval(model.record.diagnosis.remedy, {"riata": riata, "data": data})
    assert better.heldout_error < model.heldout_error / 3
