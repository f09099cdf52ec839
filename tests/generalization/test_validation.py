"""Splits, the verdict's rule, intervals and class metrics, apart from any model."""

import functools

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from riata.generalization.folds.dealing import Deal, TimeCounts, deal_folds, time_folds
from riata.generalization.folds.plans import Plan
from riata.generalization.scores.intervals import Residuals
from riata.generalization.scores.metrics import calibration
from riata.generalization.scores.ranking import ranking
from riata.generalization.scores.verdict import Rival, compare
from riata.generalization.tuning.nested import Scoreboard

TEN = frozenset(range(10))


@pytest.mark.parametrize(
    "plan",
    [
        Plan.rotating(TEN),
        Plan.forward(TEN),
        Plan.single(TEN, frozenset({10, 11}), in_time=False, refit=True),
    ],
)
def test_tuning_never_touches_the_tested_folds(plan):
    for outer, inner in zip(plan.outer, plan.inner, strict=True):
        assert not outer.train & set(outer.test)
        assert all(split.train | set(split.test) <= outer.train for split in inner)
        assert all(not split.train & set(split.test) for split in inner)


def test_ten_nested_folds_take_55_fits():
    class Tunable:
        degree, lam_count = 1, 2

    fitted = []

    def score(candidates, split):
        fitted.append(split.train)
        return [np.tile([2.0, 1.0], (len(split.test), 1))]

    board = Scoreboard(score, lambda _: 0, np.ones(10))
    result = board.validate([Tunable()], Plan.rotating(TEN), "min", "")
    assert len(fitted) == len(set(fitted)) == 55
    assert result.fold_errors.tolist() == [1] * 10


@pytest.mark.parametrize("holdout", [None, 0.25])
def test_groups_stay_whole_and_classes_are_spread(holdout):
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(80), 3))
    labels = (groups < 20).astype(np.intp)
    folds = deal_folds(groups, labels, 5, 0, holdout)
    assert all(len(set(folds[groups == group])) == 1 for group in range(80))
    assert all(labels[folds == fold].mean() == 0.25 for fold in set(folds))
    assert np.mean(folds >= 5) == (holdout or 0)


@pytest.mark.parametrize("holdout", [None, 0.01, 0.9])
def test_time_folds_rise_with_time_and_keep_ties(holdout):
    times = np.sort(np.random.default_rng(1).integers(0, 25, 100)).astype(float)
    folds = time_folds(times, 10, holdout)
    assert (np.diff(folds) >= 0).all()
    assert not np.diff(folds)[np.diff(times) == 0].any()
    assert folds[0] < 10 <= folds[-1] < 20


def test_the_verdict_needs_a_clear_and_steady_win():
    def verdict(ours, *rivals):
        field = [Rival(np.full(10, 10.0), False), *rivals]
        return compare(np.zeros(10) + ours, field, np.ones(10), rows=200, independent=200).label

    simpler, richer = Rival(np.ones(10), False), Rival(np.ones(10), True)
    assert verdict(1.15, simpler, richer) == "good"
    assert verdict(1.25, richer) == "underfit"
    assert verdict(1.25, simpler, richer) == "overfit"
    assert verdict(np.array([0.9] * 4 + [5] * 6), simpler) == "good"
    assert verdict(np.array([1.01] * 9 + [20]), simpler) == "good"
    assert verdict(9.95) == "no signal"


@pytest.mark.parametrize("count", [9, 19, 1000, 54_321])
def test_the_interval_is_the_conformal_order_statistic(count):
    residuals = Residuals.of(
        -np.random.default_rng(2).permutation(count) - 1.0, *np.ones((2, count))
    )
    rank = -(-9 * (count + 1) // 10)
    assert rank <= residuals.half_width(0.9) <= rank + (count > 1000) * count / 1000


def test_auc_counts_ties_and_weights():
    rng = np.random.default_rng(3)
    scores, weights = rng.random(500).round(1), rng.random(500)
    positive = rng.random(500) < scores
    truth = roc_auc_score(positive, scores, sample_weight=weights)
    assert ranking("yes", positive, scores, weights).roc.auc == pytest.approx(truth)
    bins = calibration(positive, scores, np.ones(500))
    assert np.dot(bins.observed, bins.rows) == pytest.approx(positive.sum())


@pytest.mark.parametrize("seed", range(20))
def test_batches_are_dealt_as_the_whole_is(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, rng.integers(5, 400), p=[0.7, 0.25, 0.05, 0])
    share, totals = rng.uniform(0.05, 0.9), np.bincount(labels, minlength=4)
    deal, before, found = Deal(totals, True, 5, seed, share), np.zeros(4, int), []
    for batch in np.split(labels, np.sort(rng.integers(len(labels), size=6))):
        found.extend(deal.folds(batch, before))
        before = before + np.bincount(batch, minlength=4)
    whole = deal_folds(np.arange(len(labels)), labels, 5, seed, share)
    assert found == whole.tolist()
    assert np.abs(np.bincount(labels, whole >= 5, 4) - share * totals).max() < 1.5


def test_any_row_is_as_likely_to_be_held_out():
    held = [deal_folds(np.arange(40), None, 5, seed, 0.25) >= 5 for seed in range(600)]
    assert np.abs(np.mean(held, axis=0) - 0.25).max() < 0.07


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e17])
def test_endless_times_are_rounded_alike_in_any_batches(monkeypatch, unit):
    monkeypatch.setattr("riata.generalization.folds.dealing.MOST_TIMES", 200)
    times = np.sort(np.random.default_rng(0).normal(size=3000)) * unit
    whole = TimeCounts.of(times)
    merged = functools.reduce(TimeCounts.merge, map(TimeCounts.of, np.split(times, [0, 90, 700])))
    assert 100 < len(whole.times) <= 200
    assert [each.tolist() for each in whole[:2]] == [each.tolist() for each in merged[:2]]
    folds = time_folds(times, 5, None)
    assert (np.diff(folds) >= 0).all()
    assert np.abs(np.bincount(folds) - 300).max() < 70
