"""Folds that are judged by a metric, and whose fits may be relaxed to several degrees."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from riata.design import Sample, as_matrix
from riata.design.blocks.blocks import DeferredBlocks
from riata.engine.degenerate import SLIGHT_RIDGE, fit_fold
from riata.engine.fits import PathArrays
from riata.engine.options import SolveOptions
from riata.engine.relaxed import blended
from riata.generalization.folds.assignment import FoldedData
from riata.generalization.scores.criteria import RANKING_METRICS, metric_errors
from riata.generalization.tuning.error_curve import ErrorCurve
from riata.generalization.tuning.fold_fits import FoldErrors, FoldFitter
from riata.support.arrays import Floats
from riata.support.errors import InputError


class JudgedFolds(FoldFitter):
    def __init__(
        self,
        folds: FoldedData,
        options: SolveOptions,
        lams: Floats | None,
        keep_predictions: bool,
        metric: str = "loss",
    ) -> None:
        if metric != "loss" and folds.data.blocks is None:
            raise InputError(f'metric="{metric}" needs the rows, but only moments were kept.')
        super().__init__(folds, replace(options, refit_ridge=SLIGHT_RIDGE), lams, keep_predictions)
        self._metric = metric
        self._relax: float | None = None
        self._both_ends: dict[int, list[PathArrays]] = {}

    def score(self, lams: Floats) -> FoldErrors:
        """Folds with no pair of rows to rank are left out."""
        scores = super().score(lams)
        assert scores.by_fold is not None
        assert scores.weights is not None
        if self._metric not in RANKING_METRICS:
            return scores
        if not (ranked := ~np.isnan(scores.by_fold[:, 0])).any():
            raise InputError(
                f'metric="{self._metric}" compares held-out rows whose outcomes differ, but no '
                "fold has such a pair. Use fewer folds."
            )
        by_fold, shares = scores.by_fold[ranked], scores.weights[ranked]
        curve = ErrorCurve.of(by_fold, shares)
        return scores._replace(
            error=curve.error,
            standard_error=curve.standard_error,
            by_fold=by_fold,
            weights=shares / shares.sum(),
        )

    def score_relaxed(self, lams: Floats, degrees: Floats) -> list[FoldErrors]:
        """At each γ of `degrees`. A fold's two fits serve them all."""
        scores = []
        for self._relax in degrees.tolist():
            scores.append(self.score(lams))
        self._relax, self._both_ends = None, {}
        return scores

    def _fit(self, fold: int, lams: Floats) -> PathArrays:
        if self._relax is None:
            return super()._fit(fold, lams)
        if fold not in self._both_ends:
            data, ends = self.training(fold), (self._options, replace(self._options, relax=0.0))
            self._both_ends[fold] = [fit_fold(data, options, lams) for options in ends]
        fits, refits = self._both_ends[fold]
        return blended(fits, refits, self._relax)

    def _error(self, fits: PathArrays, fold: int) -> Floats:
        if self._metric == "loss":
            return super()._error(fits, fold)
        assert self.data.blocks is not None
        loss, blocks = self._options.loss, DeferredBlocks(self.data.blocks, self._splits[fold].test)
        if self._metric not in RANKING_METRICS:
            sums = blocks.reduce(partial(_error_sums, self._metric, self._options, fits), add)
            return np.asarray(sums[:-1] / sums[-1])
        parts, scores = zip(*blocks.reduce(partial(_scored_rows, fits), add), strict=True)
        rows = parts[0]
        if len(parts) > 1:
            targets = np.concatenate([part.targets for part in parts])
            rows = Sample(rows.matrix, targets, np.concatenate([p.row_weights() for p in parts]))
        return metric_errors(self._metric, loss, rows, np.concatenate(scores, axis=2))


def _error_sums(metric: str, options: SolveOptions, fits: PathArrays, sample: Sample) -> Floats:
    """The weighted sum of the errors at each lam, and then that of the weights."""
    sums = np.zeros(len(fits.lams) + 1)
    for part, scores in fits.scores(sample, np.flatnonzero(sample.row_weights())):
        errors = metric_errors(metric, options.loss, part, scores)
        sums += part.row_weights().sum() * np.append(errors, 1)
    return sums


def _scored_rows(fits: PathArrays, sample: Sample) -> list[tuple[Sample, Floats]]:
    """The rows with weight, without their X, and their scores."""
    rows = np.flatnonzero(sample.row_weights())
    bare = replace(sample, matrix=as_matrix(np.empty((len(sample.targets), 0))))
    return [(bare.take(rows), fits.all_scores(sample, rows))]
