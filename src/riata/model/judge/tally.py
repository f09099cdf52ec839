"""One pass over the rows: their summed errors, a sample of the held-out ones, and the worst."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.generalization.folds.assignment import shuffled_folds
from riata.generalization.scores import metrics
from riata.generalization.scores.accuracy import within
from riata.model.prepare.data import TableRows, deviances
from riata.model.schema.target import Target
from riata.model.select.linear_score import LinearScore
from riata.support.arrays import Floats, Indices

# Of the rows with the largest errors, and of those with the largest gains, this many are kept.
EXTREME_ROWS = 5


class TestedSplit(NamedTuple):
    """Some folds, the model that never saw them, and the scores of one with no predictors."""

    folds: tuple[int, ...]
    model: LinearScore
    constant: Floats


class HeldOutRows(NamedTuple):
    """Each field has an entry for each row. `actual` and `predicted` are in the target's units."""

    y: Floats
    means: Floats  # (rows, 1), or each class's probability
    baseline_means: Floats
    actual: Floats
    predicted: Floats
    hits: Floats  # (rows, thresholds): 1 where the class is right, or the number close enough
    weights: Floats
    splits: Indices
    clusters: Indices


class ExtremeRow(NamedTuple):
    """`loss` and `baseline_loss` are weighted, and held out if the row was."""

    position: int
    loss: float
    baseline_loss: float
    row: TableRows


@dataclass(frozen=True)
class Tally:
    """Tallies of blocks merge.

    Attributes:
        losses: (3, folds): of the final model, the held-out models and the baseline.
        own_scale: In the target's own units, with t for the target less a reference value:
            the held-out models' squared error, and then for each fold Σw·t and Σw·t².
        hit_weights, confusion: At each threshold.
    """

    losses: Floats
    own_scale: Floats
    hit_weights: Floats
    confusion: Floats
    rows: HeldOutRows
    extremes: list[ExtremeRow]

    def merge(self, other: "Tally") -> "Tally":
        both = self.extremes + other.extremes
        kept = _most_extreme(*np.reshape([each[1:3] for each in both], (-1, 2)).T)
        return Tally(
            self.losses + other.losses,
            self.own_scale + other.own_scale,
            self.hit_weights + other.hit_weights,
            self.confusion + other.confusion,
            HeldOutRows._make(map(np.concatenate, zip(self.rows, other.rows, strict=True))),
            [both[k] for k in kept],
        )


@dataclass(frozen=True)
class Tallier:
    """Called on each block. One held-out row in `stride` is kept."""

    target: Target
    fold_count: int
    final: TestedSplit
    splits: list[TestedSplit]
    tolerance: float | None
    thresholds: tuple[float, ...]
    stride: int
    reference: float

    def __call__(self, rows: TableRows) -> Tally:
        target, scores = self.target, np.empty((3, len(rows.y), self.target.outputs))
        scores[:2], scores[2] = self.final.model.scores(rows), self.final.constant
        splits = np.full(len(rows.y), -1)
        for number, split in enumerate(self.splits):
            own = np.flatnonzero(np.isin(rows.folds, split.folds))
            scores[1, own], scores[2, own] = split.model.scores(rows[own]), split.constant
            splits[own] = number
        if rows.offset is not None:
            scores[2] += rows.offset[:, None]
        each_row = deviances(target, rows, scores.transpose(0, 2, 1)) * rows.weights
        losses = [np.bincount(rows.folds, each, self.fold_count) for each in each_row]
        extremes = [
            ExtremeRow(rows.first + k, each_row[1, k], each_row[2, k], rows[np.array([k])])
            for k in _most_extreme(each_row[1], each_row[2]).tolist()
        ]

        tested = np.flatnonzero(splits >= 0)
        held, confusion = self._held_out(rows, tested, scores, splits)
        kept: Indices | slice = slice(None)
        if self.stride > 1:
            kept = np.flatnonzero(
                shuffled_folds(len(rows.y), self.stride, 1729, rows.first)[tested] == 0
            )
        return Tally(
            np.array(losses, dtype=np.float64),
            self._own_scale(rows, held),
            held.weights @ held.hits,
            confusion,
            HeldOutRows._make(field[kept] for field in held),
            extremes,
        )

    def _held_out(
        self, rows: TableRows, tested: Indices, scores: Floats, splits: Indices
    ) -> tuple[HeldOutRows, Floats]:
        target, y, weights = self.target, rows.y[tested], rows.weights[tested]
        means, baseline = target.means(scores[1, tested]), target.means(scores[2, tested])
        if rows.subtracted is not None:
            y, means = y + rows.subtracted[tested], means + rows.subtracted[tested, None]
        hits, confusion, actual = np.zeros((len(y), 1)), np.zeros(0), target.in_own_units(y)
        predicted = np.clip(target.in_own_units(means[:, 0]), -1e150, 1e150)
        if classes := len(target.classes):
            guesses = [target.predicted_classes(means, threshold) for threshold in self.thresholds]
            hits = (np.transpose(guesses) == y[:, None]).astype(np.float64)
            confusion = np.array(
                [metrics.confusion(y.astype(np.intp), g, weights, classes) for g in guesses]
            )
        elif self.tolerance is not None and len(y):
            hits[:, 0] = within(actual, predicted, self.tolerance)
        clusters = tested + rows.first if rows.clusters is None else rows.clusters[tested]
        found = y, means, baseline, actual, predicted, hits, weights, splits[tested], clusters
        return HeldOutRows(*found), confusion

    def _own_scale(self, rows: TableRows, held: HeldOutRows) -> Floats:
        sums = np.zeros(1 + 2 * self.fold_count)
        if self.target.log:
            logs = rows.y if rows.subtracted is None else rows.y + rows.subtracted
            t = self.target.in_own_units(logs) - self.reference
            sums[0] = held.weights @ (held.actual - held.predicted) ** 2
            sums[1:] = np.ravel(
                [np.bincount(rows.folds, rows.weights * t**k, self.fold_count) for k in (1, 2)]
            )
        return sums


def _most_extreme(losses: Floats, baseline_losses: Floats) -> Indices:
    if len(losses) <= EXTREME_ROWS:
        return np.arange(len(losses))
    tops = (
        np.argpartition(v, -EXTREME_ROWS)[-EXTREME_ROWS:]
        for v in (losses, baseline_losses - losses)
    )
    return np.union1d(*tops)
