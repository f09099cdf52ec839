"""Fitting a path to each split's training rows, and scoring it on the held-out ones."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design import Blocks, Dataset, Moments, Sample
from riata.design.blocks.blocks import DeferredBlocks, Result
from riata.design.blocks.shared_passes import share_passes
from riata.design.moments.training import TrainingRows, WholeMoments
from riata.engine.degenerate import fit_fold
from riata.engine.fits import PathArrays
from riata.engine.fitters.choice import Fitter, fitter_for
from riata.engine.fitters.gram_choice import prefers_moments
from riata.engine.fitters.squared import CANCELLED
from riata.engine.options import SolveOptions
from riata.generalization.folds.assignment import FoldedData, RowSplit
from riata.generalization.tuning.error_curve import ErrorCurve
from riata.objective.losses import Loss
from riata.solvers.path.screen import sketch_if_quicker
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.native import LANES
from riata.support.progress import report, watch
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Moments are kept for each fold while they take under this share of X or this many values (64 MB),
# and the folds are few enough that pooling them is quicker than reading the rows again.
_MOMENT_SHARE, _FEW_MOMENT_VALUES = 1 / 4, 2**23
_MOST_MOMENT_FOLDS = 500
# Otherwise the folds in progress take that share or this many values (128 MB). Each has a Gram
# matrix and a factor of its shorter side, and half as much again for its tiles and its solver.
_FOLD_VALUES, _MATRICES_IN_A_FOLD = 2**24, 2.5
# Subtracting forms two Gram matrices, which even a few lams repay up to this width for each fold.
_COLUMNS_FOR_EACH_FOLD = 400
_MOST_HESSIAN_VALUES = 2**26  # for folds that share passes (512 MB)
_LARGE = 2**25  # values of X
# Up to this many, a likelihood's training rows are copied, so that its many passes skip the rest.
_COPIED = 2**20
# A row's pulls, for one lam, take about as long as its products with this many columns.
_ROW_WORK = 100
# Folds that share each pass over row blocks. Each has a thread, and a Hessian in every result.
_MOST_SHARING = 20
_SCORES_AT_ONCE = 2**18  # which stay in cache


class FoldErrors(NamedTuple):
    error: Floats
    standard_error: Floats
    violations: Floats
    predictions: Floats | None  # (rows, lams, outputs)
    by_fold: Floats | None  # (folds, lams)
    weights: Floats | None

    def extended(self, other: "FoldErrors") -> "FoldErrors":
        """Followed by the same folds' errors at further lams."""
        curves = [np.append(own, further) for own, further in zip(self[:3], other[:3], strict=True)]
        tables = [
            None if own is None or further is None else np.concatenate([own, further], axis=1)
            for own, further in (
                (self.predictions, other.predictions),
                (self.by_fold, other.by_fold),
            )
        ]
        return FoldErrors(curves[0], curves[1], curves[2], tables[0], tables[1], self.weights)

    def first(self, lams: int) -> "FoldErrors":
        return FoldErrors(
            self.error[:lams],
            self.standard_error[:lams],
            self.violations[:lams],
            None if self.predictions is None else self.predictions[:, :lams],
            None if self.by_fold is None else self.by_fold[:, :lams],
            self.weights,
        )


class FoldFitter:
    """For tall data and squared loss, one pass gives every fold's fit and error from moments."""

    def __init__(
        self, folds: FoldedData, options: SolveOptions, lams: Floats | None, keep_predictions: bool
    ) -> None:
        data, count = folds.data, len(folds.splits)
        self._whole: WholeMoments | None = None  # where none are kept by fold
        fits, sample = 100 if lams is None else len(lams), data.sample
        self._sketch = sketch_if_quicker(data, fits)  # Held here, for the folds to share.
        if options.loss.quadratic and folds.is_partition:
            if sample is None or data.moments is not None:
                data = replace(data, moments=data.fold_moments(count))
            elif count * data.columns**2 > _room(sample, _FEW_MOMENT_VALUES):
                fits *= count if data.columns <= _COLUMNS_FOR_EACH_FOLD * count else 1
                if prefers_moments(data, options, fits):
                    self._whole = WholeMoments.of(data.fold_moments())
            elif count <= _MOST_MOMENT_FOLDS and prefers_moments(data, options, count * fits):
                data = replace(data, moments=data.fold_moments(count))
        if keep_predictions and data.blocks is None:
            raise InputError("Predictions need the rows, but only moments were kept.")
        self.data, self._splits, self._lams = data, folds.splits, lams
        self._options, self._keep_predictions = options, keep_predictions
        self._sizes = self._measure_splits()
        self._on_all_rows = None
        self.guide: PathArrays | None = None  # the path on all the rows, once that is known
        if folds.is_partition and not options.loss.sums_over_rows and data.sample is not None:
            self._on_all_rows = options.loss.on(data.sample)

    def new_fitter(self) -> Fitter:
        """For all the rows. It takes as much memory as a fold's, so none is kept beside those."""
        data = self.data
        if data.sample and self._whole is not None:
            data = replace(data, blocks=TrainingRows(data.sample, None, self._whole))
        return fitter_for(data, self._options, self._lams)

    def score(self, lams: Floats) -> FoldErrors:
        data, weights = self.data, self._sizes[:, 1]
        finished = itertools.count(1)
        predictions = None
        if self._keep_predictions and data.blocks is not None:
            rows = data.blocks.reduce(lambda sample: len(sample.targets), operator.add)
            predictions = np.full((rows, len(lams), data.outputs), np.nan)
        # A fold without weight is fitted only for its predictions.
        wanted = np.flatnonzero((weights > 0) | (self._keep_predictions & (self._sizes[:, 0] > 0)))

        def run(fitter: FoldFitter, fold: int) -> tuple[Floats, Floats]:
            with watch(lambda *_: None):
                fits = fitter._fit(fold, lams)
            if predictions is not None:
                fitter._predict(fits, fold, predictions)
            error = fitter._error(fits, fold) if weights[fold] else np.zeros(len(lams))
            report("Cross-validation", next(finished), len(wanted))
            return error, fits.violations

        outcomes = np.array(self._each_fold(run, wanted.tolist(), len(lams)))
        scored = weights[wanted] > 0
        by_fold, shares = outcomes[scored, 0], weights[wanted][scored] / weights.sum()
        curve, worst = ErrorCurve.of(by_fold, shares), outcomes[:, 1].max(axis=0)
        return FoldErrors(curve.error, curve.standard_error, worst, predictions, by_fold, shares)

    def _each_fold(
        self, run: Callable[["FoldFitter", int], Result], folds: list[int], lams: int
    ) -> list[Result]:
        """Side by side: sharing the cores, or else the passes over rows that are not in memory."""
        data = self.data
        if (sample := data.sample) is not None and data.moments is None:
            side = min(sample.matrix.shape)
            dense = sample.matrix.stored == math.prod(sample.matrix.shape)
            held = self._whole is not None or (dense and sample.matrix.stored <= _LARGE)
            at_once = _room(sample, _FOLD_VALUES) / (_MATRICES_IN_A_FOLD * side**2)
            shares = [folds[part] for part in split_evenly(len(folds), int(at_once))]
            if held and len(shares) < min(thread_count(), len(folds)):
                done = parallel_map(lambda share: [run(self, fold) for fold in share], shares)
                return list(itertools.chain(*done))
            if self._whole is not None:
                return parallel_map(partial(run, self), folds)
        if data.blocks is None or data.sample is not None:
            size = 10 * data.columns if data.moments is not None else data.rows
            width = data.columns + (not self._options.loss.quadratic) * _ROW_WORK
            work = len(folds) * max(lams, 20) * width * size * data.outputs
            if data.moments is None and data.sample and data.sample.matrix.stored > _LARGE:
                work = 0  # Each fit's passes then use every core, and one fit's memory is enough.
            return parallel_map(partial(run, self), folds, work)

        def run_on(blocks: Blocks[Sample], fold: int) -> Result:
            fitter = copy(self)
            fitter.data = replace(data, blocks=blocks)
            return run(fitter, fold)

        step = min(_MOST_HESSIAN_VALUES // (data.columns * data.outputs) ** 2, _MOST_SHARING) or 1
        groups = [folds[start : start + step] for start in range(0, len(folds), step)]
        return [result for group in groups for result in share_passes(data.blocks, run_on, group)]

    def _measure_splits(self) -> Floats:
        """For each split: its training rows, held-out weight, and training rows by class."""
        data = self.data
        if data.moments is not None and data.classes is None:
            sizes = np.column_stack([data.rows - data.moments.rows, data.moments.weight])
        else:
            assert data.blocks is not None
            sizes = data.blocks.reduce(partial(_split_sizes, self._splits), operator.add)
        used = sizes[:, 1] > 0
        if not used.any() or sizes[used, 0].min() == 0:
            raise InputError(
                "Cross-validation needs rows with weight both to train on and to hold out, but a "
                "fold leaves none. Use at least two folds that have such rows."
            )
        if data.classes is not None and used.sum() > 1:
            counts = sizes[used, 2:]
            if data.outputs == 1:
                counts = np.column_stack([sizes[used, 0] - counts[:, 0], counts])
            for lone in np.flatnonzero((counts.max(axis=0) == 1) & (counts.min(axis=0) == 0))[:1]:
                raise InputError(
                    f"Class {data.classes.tolist()[lone]!r} has only one row, which cannot be both "
                    "learnt from and tested. Add rows, merge it with another class, or remove it."
                )
        return sizes

    def training(self, fold: int) -> Dataset:
        data, view = self.data, self._splits[fold].train
        rows = int(self._sizes[fold, 0])
        if data.moments is None:
            assert data.blocks is not None
            sample = data.sample
            if sample and self._whole is not None:
                others = TrainingRows(view(sample), self._splits[fold].test(sample), self._whole)
                return replace(data, rows=rows, blocks=others)
            if sample and not self._options.loss.quadratic and sample.matrix.stored <= _COPIED:
                view = partial(_weighted_rows, view)
            return replace(data, rows=rows, blocks=data.blocks.map(view))
        kept = np.flatnonzero(np.arange(len(self._splits)) != fold)
        blocks = None if data.blocks is None else DeferredBlocks(data.blocks, view)
        return replace(data, rows=rows, blocks=blocks, moments=data.moments.pool(kept))

    def _fit(self, fold: int, lams: Floats) -> PathArrays:
        return fit_fold(self.training(fold), self._options, lams, guide=self.guide)

    def _error(self, fits: PathArrays, fold: int) -> Floats:
        data = self.data
        if data.moments is not None and self._options.loss.quadratic:
            errors, scale = squared_errors(fits, data.moments, fold)
            if data.blocks is None or not (errors < CANCELLED * scale).any():
                return np.asarray(np.maximum(errors, 0).sum(axis=1) / data.outputs)
        assert data.blocks is not None
        if not self._options.loss.sums_over_rows:
            assert data.sample is not None
            loss, split = self._options.loss, self._splits[fold]
            return added_deviance(fits, loss, data.sample, split, self._on_all_rows)
        held_out = DeferredBlocks(data.blocks, self._splits[fold].test)
        deviance: Floats = fits.mean_deviance(held_out, self._options.loss).mean(axis=1)
        return deviance

    def _predict(self, fits: PathArrays, fold: int, predictions: Floats) -> None:
        assert self.data.blocks is not None
        task = partial(_held_out_means, fits, self._options, self._splits[fold])
        first_row = 0
        for length, rows, means in self.data.blocks.reduce(task, operator.add):
            predictions[first_row + rows] = means
            first_row += length


def squared_errors(fits: PathArrays, moments: Moments, fold: int = 0) -> tuple[Floats, Floats]:
    """The mean squared error on one fold for each lam and target, and the size of its terms.

    With that fold's covariances C and means: C_yy − 2θᵀC_xy + θᵀC_xxθ + (ȳ − prediction at x̄)².
    """
    columns = moments.covariance.shape[2]
    anchor, remainder, variance = (
        moments.anchor[fold],
        moments.remainder[fold],
        moments.variance[fold],
    )
    used = slice(columns) if fits.support is None else fits.support
    lower, cross = (
        moments.covariance[fold, used][:, used],
        moments.covariance[fold, columns:][:, used],
    )
    coefs, scaling = fits.coefs, fits.scaling
    apart = (anchor[used] - scaling.shift) + (remainder[used] - scaling.mean)
    bias = (anchor[columns:] - fits.centred_intercepts) + remainder[columns:] - coefs @ apart
    # Only the lower triangle is kept, so θᵀCθ = 2θᵀLθ − Σ Cⱼⱼθⱼ².
    diagonal = np.vecdot(coefs * variance[used], coefs)
    product = (coefs.reshape(len(coefs) * len(cross), -1) @ lower).reshape(coefs.shape)
    errors = variance[columns:] + 2 * np.vecdot(product - cross, coefs) - diagonal + bias**2
    return errors, variance[columns:] + diagonal


def added_deviance(
    fits: PathArrays, loss: Loss, sample: Sample, split: RowSplit, on_both: Loss | None = None
) -> Floats:
    """What the held-out rows add to the training rows' deviance, for each unit of their weight.

    On their own they would have risk sets too small to tell much (Verweij and van Houwelingen).
    `on_both` is the loss bound to both kinds of row, if the caller has it.
    """
    training, held_out = split.train(sample), split.test(sample).row_weights()
    both = replace(training, weights=training.row_weights() + held_out)
    bound = (
        (on_both or loss.on(both), both.row_weights()),
        (loss.on(training), training.row_weights()),
    )
    added = []
    for scores in whole_scores(fits, sample):
        more, fewer = (
            own.total_deviance(sample.targets.T, scores, weights) for own, weights in bound
        )
        added.append(more - fewer)
    deviance: Floats = np.concatenate(added) / held_out.sum()
    return deviance


def whole_scores(fits: PathArrays, sample: Sample) -> Iterator[Floats]:
    """For all the rows of a single output, a few lams at a time: (lams, 1, rows)."""
    matrix = sample.matrix if fits.support is None else sample.matrix.take_columns(fits.support)
    design, step = fits.scaling.apply(matrix), max(_SCORES_AT_ONCE // len(sample.targets), LANES)
    for start in range(0, len(fits.lams), step):
        checkpoint()
        lams = slice(start, start + step)
        coefs = fits.coefs[lams, 0] * fits.scaling.spread
        scores = design.times(coefs, fits.centred_intercepts[lams, 0])[:, None]
        yield scores if sample.offset is None else scores + sample.offset.T


def _room(sample: Sample, least: int) -> float:
    """The values that matrices may take beside X."""
    return max(_MOMENT_SHARE * sample.matrix.stored, least)


def _weighted_rows(view: Callable[[Sample], Sample], sample: Sample) -> Sample:
    rows = view(sample)
    return rows.take(np.flatnonzero(rows.row_weights()))


def _split_sizes(splits: list[RowSplit], sample: Sample) -> Floats:
    sizes = np.empty((len(splits), 2 + sample.targets.shape[1]))
    for size, split in zip(sizes, splits, strict=True):
        training = split.train(sample).row_weights() > 0
        size[:2] = np.count_nonzero(training), split.test(sample).row_weights().sum()
        size[2:] = training @ sample.targets
    return sizes


def _held_out_means(
    fits: PathArrays, options: SolveOptions, split: RowSplit, sample: Sample
) -> list[tuple[int, np.ndarray, Floats]]:
    """The block's length, its held-out rows, and their predictions."""
    rows = np.flatnonzero(split.test(replace(sample, weights=None)).row_weights())
    means = [np.empty((*fits.centred_intercepts.shape, 0))]
    means += [options.loss.mean(scores) for _, scores in fits.scores(sample, rows)]
    return [(len(sample.targets), rows, np.concatenate(means, axis=2).transpose(2, 0, 1))]
