"""The held-out results of a fit, and the figures that follow from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riata.generalization.scores.accuracy import error_rate_bound
from riata.generalization.scores.dependence import design_effect, stretches
from riata.generalization.scores.intervals import Residuals
from riata.generalization.scores.metrics import effective_rows, weighted_quantiles
from riata.model.judge.tally import Tallier, Tally, TestedSplit
from riata.model.options import FitOptions
from riata.model.prediction import noise_scale
from riata.model.prepare.data import PreparedData
from riata.model.schema.diagnostics import HeldOutSample
from riata.model.schema.record import Hits, Performance
from riata.model.select.fold_data import ExpandedCoefs
from riata.model.select.linear import LinearChoice
from riata.model.select.linear_score import LARGEST
from riata.model.select.stage import Selection
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices

# Quantiles and AUC come from this many held-out rows at most, which fixes them to about 0.1%.
_SAMPLED_ROWS = 200_000
_DRAWN_ROWS, _DRAWN_EXTREMES = 1000, 20
# The relative error of a mean, summed plainly over up to millions of equal values.
_MEAN_ROUNDING = 1e-9
# A sample stands for a streamed table unless the whole has this much more error: then some rows
# outside it matter, and a pass finds them.
_UNLIKE_THE_SAMPLE = 1.5
# A partial likelihood's deviance below this is rounding: no event had another row at risk.
_NO_PAIRS = 1e-12


@dataclass(frozen=True)
class HeldOutResults:
    """Fold errors are in the order of the plan's tested folds.

    For two classes, `thresholds` are the one asked for, or ½, and then the second class's share.
    """

    data: PreparedData
    tally: Tally
    tolerance: float | None
    thresholds: tuple[float, ...]

    @classmethod
    def of(cls, selection: Selection, data: PreparedData, options: FitOptions) -> Self:
        """From a pass over `data`, which is the selection's own or its sample."""
        plan, target = data.plan, data.target
        final = TestedSplit((), selection.final, data.constant_scores(plan.final))
        splits = [
            TestedSplit(split.test, score, data.constant_scores(split.train))
            for split, score in zip(plan.outer, selection.outer, strict=True)
        ]
        thresholds: tuple[float, ...] = (0.5 if options.threshold is None else options.threshold,)
        if len(target.classes) == 2:
            thresholds += (float(f"{data.target_means(plan.final)[-1]:.3g}"),)
        stride = -(-int(data.fold_rows[plan.tested].sum()) // _SAMPLED_ROWS)
        reference = float(target.in_own_units(data.held.y[:1])[0])
        tallier = Tallier(
            target,
            len(data.fold_rows),
            final,
            splits,
            options.tolerance,
            thresholds,
            stride,
            reference,
        )
        return cls(data, data.blocks.reduce(tallier, Tally.merge), options.tolerance, thresholds)

    def for_all_rows(self, selection: Selection, options: FitOptions) -> "HeldOutResults":
        """From a sample to the whole table. Squared errors follow from its moments."""
        data, linear, least = selection.data, selection.fit, selection.final.least
        if data is self.data:
            return self
        plain = data.target.objective.quadratic and not data.target.log and self.tolerance is None
        plain &= least is None or bool(self.tally.rows.means.min(initial=np.inf) > least)
        if not plain or not isinstance(linear, LinearChoice):
            return self.of(selection, data, options)
        chosen, learner = linear.chosen, linear.search.learner
        if any(score.expansion is not chosen.expansion for score in selection.outer):
            return self.of(selection, data, options)
        losses, plan = np.zeros_like(self.tally.losses), data.plan
        for fold in plan.final:
            losses[:2, fold] = learner.loss(chosen, linear.final.expanded(), fold)[0]
        for split, fit in zip(plan.outer, linear.outer, strict=True):
            level = data.constant_scores(split.train)[None]
            mean = ExpandedCoefs(np.empty(0, dtype=np.intp), np.empty((0, 1)), level)
            for fold in split.test:
                losses[1:, fold] = [
                    learner.loss(chosen, w, fold)[0] for w in (fit.expanded(), mean)
                ]
        whole = replace(self, data=data, tally=replace(self.tally, losses=losses, extremes=[]))
        ratio = whole.error / (self.error or 1.0)
        alike = (
            1 / _UNLIKE_THE_SAMPLE < ratio < _UNLIKE_THE_SAMPLE
            or whole.error < 1e-9 * data.target_spread**2
        )
        return whole if alike else self.of(selection, data, options)

    @property
    def tested_rows(self) -> int:
        return int(self.data.fold_rows[self.data.plan.tested].sum())

    @property
    def fold_weights(self) -> Floats:
        return self.data.fold_weights[self.data.plan.tested]

    @property
    def fold_errors(self) -> Floats:
        return self.tally.losses[1, self.data.plan.tested] / self.fold_weights

    @property
    def error(self) -> float:
        return self.pooled(self.fold_errors)

    @property
    def baseline_errors(self) -> Floats:
        """Zero for a constant target, where the rounding of a mean is all that is left."""
        tested, y = self.data.plan.tested, self.data.held.y
        constant = (
            not np.ptp(y) and self.data.held.offset is None and self.data.held.periods is None
        )
        if constant and np.allclose(self.data.fold_means[tested], y[0], _MEAN_ROUNDING, 0):
            return np.zeros(len(tested))
        return self.tally.losses[2, tested] / self.fold_weights

    @property
    def clusters(self) -> Indices | None:
        """Of the sampled rows, such that different ones are about independent."""
        roles, clusters = self.data.roles, self.tally.rows.clusters
        return stretches(clusters) if roles.time else clusters if roles.groups else None

    def pooled(self, fold_errors: Floats) -> float:
        error = float((self.fold_weights / self.fold_weights.sum()) @ fold_errors)
        return min(LARGEST, error if error > _NO_PAIRS * bool(self.data.target.follow_up) else 0.0)

    def performance(self) -> Performance:
        """All but the figures that are particular to classes."""
        data, final, rows = self.data, sorted(self.data.plan.final), self.tally.rows
        train = float(self.tally.losses[0, final].sum() / data.fold_weights[final].sum())
        learnt, tested = (round(n * data.mean_count) for n in (data.rows, self.tested_rows))
        if not tested:
            return Performance(learnt, 0, data.validation, max(train, 0.0))
        error, baseline = self.error, self.pooled(self.baseline_errors)
        if data.target.follow_up:  # Deviance grows with a fold's size, but the gain does not.
            plain = float(self.tally.losses[2, final].sum() / data.fold_weights[final].sum())
            train = max(baseline - (plain - train), 0.0)
        own_scale = self._own_scale_errors() if data.target.log else (None, None)
        misses = [None, None]
        if data.target.is_amount:
            sizes = np.abs(rows.actual - rows.predicted)
            misses = weighted_quantiles(sizes, rows.weights, np.array([0.5, 0.9])).tolist()
        return Performance(
            rows=learnt,
            heldout_rows=tested,
            validation=data.validation,
            train_error=train,
            heldout_error=error,
            baseline_error=baseline,
            r_squared=1 - error / baseline if baseline > error / LARGEST else None,
            original_scale_error=own_scale[0],
            original_scale_baseline_error=own_scale[1],
            half_within=misses[0],
            nine_in_ten_within=misses[1],
            share_below=None
            if data.target.objective.is_smooth
            else float(np.average(rows.actual <= rows.predicted, weights=rows.weights)),
            accuracy=None if self.tolerance is None else self.hits(0),
        )

    def hits(self, threshold: int) -> Hits:
        """The bound counts the rows at what they are worth, given their weights and clusters."""
        rows = self.tally.rows
        share = min(float(self.tally.hit_weights[threshold] / self.fold_weights.sum()), 1.0)
        count = self.tested_rows * effective_rows(rows.weights) / len(rows.weights)
        influence = rows.weights * (rows.hits[:, threshold] - share) * (0 < share < 1)
        count /= design_effect(influence, self.clusters, 0.95)
        return Hits(share, 1 - error_rate_bound((1 - share) * count, count, 0.95), self.tolerance)

    def _own_scale_errors(self) -> tuple[float, float]:
        """The model's, and that of predicting the training rows' mean in the target's units."""
        weights, baseline = self.data.fold_weights, 0.0
        sums, squares = self.tally.own_scale[1:].reshape(2, -1)
        for split in self.data.plan.outer:
            train, test = sorted(split.train), list(split.test)
            mean = sums[train].sum() / weights[train].sum()
            baseline += (squares[test] - 2 * mean * sums[test] + mean**2 * weights[test]).sum()
        errors = np.array([self.tally.own_scale[0], baseline]) / self.fold_weights.sum()
        model, plain = np.nan_to_num(errors, nan=LARGEST).clip(0, LARGEST).tolist()
        return model, plain

    def residuals(self, loss: Loss) -> Residuals | None:
        if not self.data.target.is_amount:
            return None
        rows, means = self.tally.rows, self.tally.rows.means[:, 0]
        scaled = (rows.y - means) / noise_scale(loss, means)
        weights = rows.weights * self.data.mean_weight / self.data.mean_count
        groups = rows.clusters if self.data.roles.groups else None
        return Residuals.of(scaled.clip(-LARGEST, LARGEST), means, weights, groups)

    def sample(self) -> HeldOutSample:
        """Some rows to draw, among them the worst misses."""
        y, means = self.tally.rows.y, self.tally.rows.means
        if self.data.target.follow_up:
            return HeldOutSample([], [])
        if self.data.target.classes:
            drawn = some_rows(len(y), _DRAWN_ROWS)
            return HeldOutSample(y[drawn].tolist(), means[drawn, y[drawn].astype(np.intp)].tolist())
        worst = np.argsort(-np.abs(y - means[:, 0]))[:_DRAWN_EXTREMES]
        drawn = np.union1d(
            some_rows(len(y), _DRAWN_ROWS - _DRAWN_EXTREMES * (len(y) > _DRAWN_ROWS)), worst
        )
        return HeldOutSample(y[drawn].tolist(), means[drawn, 0].tolist())


def some_rows(rows: int, most: int) -> Indices:
    """A fixed random choice of at most `most` rows, in order."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))
