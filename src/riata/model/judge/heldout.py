"""One pass over the rows: training error, held-out predictions and what follows from them."""

from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from riata.features.expansion import Expansion
from riata.generalization.folds.assignment import shuffled_folds
from riata.generalization.scores import metrics
from riata.generalization.scores.accuracy import Accuracy, accuracy
from riata.generalization.scores.intervals import Residuals
from riata.model.prediction import noise_scale
from riata.model.prepare.data import PreparedData, TableRows
from riata.model.schema.record import ClassResults, HeldOutSample, Hits, Performance
from riata.model.schema.target import Target
from riata.model.select.fold_data import ExpandedCoefs
from riata.model.select.learner import Candidate, CandidateFit, Learner
from riata.support.arrays import Floats, Indices

# Quantiles and AUC come from this many held-out rows at most, which fixes them to about 0.1%.
_SAMPLED_ROWS = 200_000
_DRAWN_ROWS = 1000
_LARGEST = 1e300
# The relative error of a mean, summed plainly over up to millions of equal values.
_MEAN_ROUNDING = 1e-9


@dataclass(frozen=True)
class LinearScore:
    """A fit at one lam, as a function of rows."""

    expansion: Expansion
    coefs: Floats
    intercept: Floats

    @classmethod
    def of(cls, fit: CandidateFit) -> "LinearScore":
        return cls(fit.encoding.expansion, fit.expanded_coefs(), fit.intercepts[0])

    def scores(self, rows: TableRows) -> Floats:
        """(rows, outputs)."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.expansion.product(rows.predictors, self.coefs) + self.intercept
        return np.clip(np.nan_to_num(scores, nan=_LARGEST), -_LARGEST, _LARGEST)


@dataclass(frozen=True)
class Tally:
    """Sums over all rows, and a sample of the held-out ones. Tallies of blocks merge."""

    losses: Floats  # (3, folds): of the final model, the held-out models and the mean
    own_scale_loss: Floats
    misses: Indices
    confusion: Indices
    y: Floats
    means: Floats
    weights: Floats

    def merge(self, other: "Tally") -> "Tally":
        pairs = [(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)]
        return Tally(*(a + b for a, b in pairs[:4]), *map(np.concatenate, pairs[4:]))


@dataclass(frozen=True)
class HeldOutResults:
    """The held-out results of a fit. Fold errors are in the order of the plan's tested folds."""

    data: PreparedData
    tally: Tally
    tolerance: float | None

    @classmethod
    def of(
        cls,
        data: PreparedData,
        final: LinearScore,
        outer: list[LinearScore],
        tolerance: float | None,
    ) -> "HeldOutResults":
        stride = -(-int(data.fold_rows[data.plan.tested].sum()) // _SAMPLED_ROWS)
        splits = [
            (split.test, predictor, data.constant_scores(split.train))
            for split, predictor in zip(data.plan.outer, outer, strict=True)
        ]
        count = partial(_tally, data.target, len(data.fold_rows), final, splits, tolerance, stride)
        return cls(data, data.blocks.reduce(count, Tally.merge), tolerance)

    def extended(
        self, data: PreparedData, learner: Learner, chosen: Candidate, fits: list[CandidateFit]
    ) -> "HeldOutResults":
        """From a sample to all of `data`, whose squared errors follow from its moments.

        `fits` are the final one, then one for each outer split.
        """
        losses, plan = np.zeros_like(self.tally.losses), data.plan
        for fold in plan.final:
            losses[0, fold] = learner.loss(chosen, fits[0].expanded(), fold)[0]
        for split, fit in zip(plan.outer, fits[1:], strict=True):
            level = data.constant_scores(split.train)[None]
            mean = ExpandedCoefs(np.empty(0, dtype=np.intp), np.empty((0, 1)), level)
            for fold in split.test:
                losses[1:, fold] = [
                    learner.loss(chosen, w, fold)[0] for w in (fit.expanded(), mean)
                ]
        return HeldOutResults(data, replace(self.tally, losses=losses), None)

    @property
    def fold_weights(self) -> Floats:
        return self.data.fold_weights[self.data.plan.tested]

    @property
    def fold_errors(self) -> Floats:
        return self.tally.losses[1, self.data.plan.tested] / self.fold_weights

    @property
    def baseline_errors(self) -> Floats:
        """Zero for a constant target, where the rounding of a mean is all that is left."""
        tested, y = self.data.plan.tested, self.data.held.y
        if not np.ptp(y) and np.allclose(self.data.fold_means[tested], y[0], _MEAN_ROUNDING, 0):
            return np.zeros(len(tested))
        return self.tally.losses[2, tested] / self.fold_weights

    def pooled(self, fold_errors: Floats) -> float:
        return min(_LARGEST, float((self.fold_weights / self.fold_weights.sum()) @ fold_errors))

    def performance(self, classes: ClassResults | None) -> Performance:
        data, final = self.data, sorted(self.data.plan.final)
        tested = int(data.fold_rows[data.plan.tested].sum())
        train = float(self.tally.losses[0, final].sum() / data.fold_weights[final].sum())
        if not tested:
            return Performance(data.rows, 0, data.validation, train)
        error, baseline = self.pooled(self.fold_errors), self.pooled(self.baseline_errors)
        own_scale = min(_LARGEST, float(self.tally.own_scale_loss / self.fold_weights.sum()))
        hits = None
        if classes is not None or self.tolerance is not None:
            counted = Accuracy(int(self.tally.misses), tested)
            hits = Hits(float(counted), 1 - counted.error_bound(0.95), self.tolerance)
        return Performance(
            rows=data.rows,
            heldout_rows=tested,
            validation=data.validation,
            train_error=train,
            heldout_error=error,
            baseline_error=baseline,
            r_squared=1 - error / baseline if baseline > error / _LARGEST else None,
            original_scale_error=own_scale if data.target.log else None,
            accuracy=hits,
            auc=float(np.mean([c.auc for c in classes.rocs])) if classes and classes.rocs else None,
        )

    def residuals(self) -> Residuals | None:
        if self.data.target.classes:
            return None
        means = self.tally.means[:, 0]
        return Residuals.of((self.tally.y - means) / noise_scale(self.data.target.objective, means))

    def class_results(self) -> ClassResults | None:
        labels, tally = self.data.target.labels, self.tally
        if not labels or not len(tally.y):
            return None
        shown = range(1 if len(labels) == 2 else 0, len(labels))
        rocs = [
            metrics.roc(labels[k], tally.y == k, tally.means[:, k], tally.weights) for k in shown
        ]
        claimed = np.ones(len(tally.y), np.intp) if len(labels) == 2 else tally.means.argmax(axis=1)
        chances = tally.means[np.arange(len(claimed)), claimed]
        calibration = metrics.calibration(tally.y == claimed, chances, tally.weights)
        return ClassResults([c for c in rocs if c], calibration, tally.confusion.tolist())

    def sample(self) -> HeldOutSample:
        drawn = some_rows(len(self.tally.y), _DRAWN_ROWS)
        y, means = self.tally.y[drawn], self.tally.means[drawn]
        column = y.astype(np.intp) if self.data.target.classes else 0
        return HeldOutSample(y.tolist(), means[np.arange(len(y)), column].tolist())


def some_rows(rows: int, most: int) -> Indices:
    """A fixed random choice of at most `most` rows, in order."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def _tally(
    target: Target,
    folds: int,
    final: LinearScore,
    splits: list[tuple[tuple[int, ...], LinearScore, Floats]],
    tolerance: float | None,
    stride: int,
    rows: TableRows,
) -> Tally:
    scores = np.zeros((3, len(rows.y), target.outputs))
    scores[0] = final.scores(rows)
    tested = np.zeros(len(rows.y), dtype=bool)
    for test, predictor, constant in splits:
        members = np.flatnonzero(np.isin(rows.folds, test))
        scores[1, members], scores[2, members] = predictor.scores(rows[members]), constant
        tested[members] = True
    deviances = target.deviance(rows.y, scores.transpose(0, 2, 1)) * rows.weights
    losses = np.array([np.bincount(rows.folds, each, folds) for each in deviances], np.float64)

    y, weights, means = rows.y[tested], rows.weights[tested], target.means(scores[1, tested])
    own_scale_loss, misses, confusion = np.zeros(()), 0, np.zeros((0, 0), dtype=np.intp)
    if target.classes:
        confusion = metrics.confusion(y.astype(np.intp), means.argmax(axis=1), len(target.classes))
        misses = len(y) - confusion.trace()
    elif len(y):
        actual = target.in_own_units(y)
        predicted = np.clip(target.in_own_units(means[:, 0]), -1e150, 1e150)
        own_scale_loss = weights @ (actual - predicted) ** 2
        misses = 0 if tolerance is None else accuracy(actual, predicted, tolerance).errors
    kept: Indices | slice = slice(None)
    if stride > 1:
        kept = np.flatnonzero(shuffled_folds(len(rows.y), stride, 1729, rows.first)[tested] == 0)
    counts = np.array(misses), confusion
    return Tally(losses, own_scale_loss, *counts, y[kept], means[kept], weights[kept])
