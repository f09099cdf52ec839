"""The expanded design of all folds, held as rows or as moments.

Either gives the engine a set of training folds under an encoding, and scores coefficients on
other folds. Nothing else in fitting knows which of the two it has.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from riata.design import Blocks, Dataset, Moments, Sample, as_matrix, moments_of, scaling_of
from riata.design.moments.moments import check_width
from riata.features.encoding import Encoding
from riata.features.expansion import Expansion, Predictors
from riata.generalization.folds.plans import FoldSet
from riata.generalization.scores.criteria import RANKING_METRICS, metric_errors
from riata.model.prepare.data import PreparedData, TableRows, deviances, joined, sample_of
from riata.model.schema.target import Target
from riata.support.arrays import EPSILON, Floats, Indices

# Values in one array of scores: (lams, outputs, rows).
_MOST_SCORES = 2_000_000
# So few are put in rows, as the targets are, which leaves a first fit one kernel less to compile.
_FEW_VALUES = 2**17


@dataclass(frozen=True)
class ExpandedCoefs:
    """Fits at several lams, as coefficients of some expanded columns."""

    columns: Indices
    coefs: Floats  # (columns, lams·outputs)
    intercepts: Floats  # (lams, outputs)


class Training(Protocol):
    """The expanded design of some folds."""

    @property
    def rows(self) -> int: ...

    def statistics(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance."""

    def encoded(self, encoding: Encoding) -> Dataset: ...


class Design(Protocol):
    def training(self, folds: FoldSet) -> Training: ...

    def loss(self, fitted: ExpandedCoefs, fold: int) -> Floats:
        """At each lam, the summed weighted loss on one fold; after a row for any other metric."""


class RowDesign:
    """For any loss and any shape."""

    def __init__(self, data: PreparedData, expansion: Expansion, metric: str = "loss") -> None:
        self._scorer = _Scorer(data.target, metric)
        whole = joined(data.blocks.reduce(_listed, operator.add)) if data.is_streamed else data.held
        self._data, self._whole, self._matrix = data, whole, expansion.matrix(whole.predictors)
        self._bare = replace(whole, predictors=Predictors.none(len(whole.y)))
        self._sparse = expansion.is_sparse
        if not self._sparse:  # Rows are taken from it over and over.
            self._matrix = np.ascontiguousarray(self._matrix)

    def training(self, folds: FoldSet) -> Training:
        whole = self._whole
        chosen = np.zeros(len(self._data.fold_rows), dtype=bool)
        chosen[list(folds)] = True
        rows = np.flatnonzero(chosen[whole.folds])
        if len(rows) == len(whole.y):
            return _TrainingRows(self._matrix, whole, self._data)
        return _TrainingRows(self._matrix[rows], self._bare[rows], self._data)

    def loss(self, fitted: ExpandedCoefs, fold: int) -> Floats:
        return self._scorer(self._matrix, self._bare, fitted, fold)


@dataclass(frozen=True)
class _Scorer:
    """Gives `Design.loss` from rows."""

    target: Target
    metric: str

    def __call__(
        self, design: Floats, whole: TableRows, fitted: ExpandedCoefs, fold: int
    ) -> Floats:
        (lam_count, outputs), members = fitted.intercepts.shape, np.flatnonzero(whole.folds == fold)
        total = np.zeros((1 + (self.metric != "loss"), lam_count))
        in_pairs = self.metric in RANKING_METRICS or whole.periods is not None
        parts = 1 if in_pairs else 1 + len(members) * lam_count * outputs // _MOST_SCORES
        for places in np.array_split(members, parts) if len(members) else ():
            matrix, rows = design[places], whole[places]
            if len(fitted.columns) < matrix.shape[1]:
                matrix = matrix[:, fitted.columns]
            with np.errstate(over="ignore", invalid="ignore"):
                scores = (fitted.coefs.T @ matrix.T).reshape(lam_count, outputs, len(places))
                scores += fitted.intercepts[..., None]
                if rows.offset is not None:
                    scores += rows.offset
            total[-1] += deviances(self.target, rows, scores) @ rows.weights
            if self.metric != "loss":
                sample = sample_of(np.zeros((len(places), 1)), rows, self.target, True)
                errors = metric_errors(self.metric, self.target.objective, sample, scores)
                # A fold with no pair to rank favours no lam.
                total[0] += rows.weights.sum() * np.nan_to_num(errors, nan=0.5)
        return total


@dataclass(frozen=True)
class _TrainingRows:
    matrix: Floats
    source: TableRows
    data: PreparedData

    @property
    def rows(self) -> int:
        return len(self.source.y)

    def statistics(self) -> tuple[Floats, Floats]:
        weights = self.source.weights
        scaling = scaling_of(as_matrix(self.matrix), weights / weights.sum(), True)
        return scaling.centre, scaling.spread**2

    def encoded(self, encoding: Encoding) -> Dataset:
        sample = sample_of(
            encoding.apply(self.matrix), self.source, self.data.target, self.data.weighted
        )
        return Dataset.of(sample, single_output=self.data.target.outputs == 1)


class MomentDesign:
    """For squared loss. After one pass over the blocks, no fit depends on the number of rows."""

    def __init__(self, data: PreparedData, expansion: Expansion, metric: str = "loss") -> None:
        of_block = partial(_block_moments, expansion, len(data.fold_rows), data.weighted)
        if data.moments is not None and not any(expansion.curves):
            self.moments = data.moments
        else:
            check_width(expansion.width, len(data.fold_rows))
            self.moments = data.blocks.reduce(of_block, Moments.merge)
        self._grams = [_symmetric(covariance) for covariance in self.moments.covariance]

    def training(self, folds: FoldSet) -> Training:
        return _TrainingMoments(self.moments.pool(np.array(sorted(folds), dtype=np.intp)))

    def loss(self, fitted: ExpandedCoefs, fold: int) -> Floats:
        """W·((ȳ − b − θᵀx̄)² + var y − 2θᵀcov(x, y) + θᵀcov(x)θ)."""
        moments, columns, coefs = self.moments, fitted.columns, fitted.coefs
        means, variances = moments.anchor[fold] + moments.remainder[fold], moments.variance[fold]
        gram = self._grams[fold]
        if len(columns) < len(gram):
            gram = gram[columns][:, columns]
        bias = means[-1] - fitted.intercepts[:, 0] - means[columns] @ coefs
        pull = gram @ coefs - 2 * moments.covariance[fold, -1, columns, None]
        spread = variances[-1] + np.einsum("jk,jk->k", coefs, pull)
        # Huge coefficients that cancel leave only rounding, which must not pass for a good fit.
        rounding = 4 * EPSILON * (np.sqrt(variances[columns]) @ np.abs(coefs)) ** 2
        loss: Floats = moments.weight[fold] * (bias**2 + np.maximum(spread, 0) + rounding)
        return loss[None]


class StreamedDesign(MomentDesign):
    """For rows too many to hold, of which each Newton step, or refinement, takes a pass."""

    def __init__(self, data: PreparedData, expansion: Expansion, metric: str = "loss") -> None:
        super().__init__(data, expansion)
        self._data, self._expansion, self._scorer = data, expansion, _Scorer(data.target, metric)

    def training(self, folds: FoldSet) -> Training:
        data, moments = self._data, super().training(folds)
        if data.target.objective.quadratic and folds != data.plan.final:
            return moments  # Only the final fit needs every digit.
        blocks = data.blocks.map(partial(_in_folds, sorted(folds)))
        return _TrainingBlocks(moments, blocks, data.target)

    def loss(self, fitted: ExpandedCoefs, fold: int) -> Floats:
        if self._data.target.objective.quadratic and self._scorer.metric == "loss":
            return super().loss(fitted, fold)
        task = partial(_block_loss, self._expansion, self._scorer, fitted, fold)
        return self._data.blocks.reduce(task, operator.add)


@dataclass(frozen=True)
class _TrainingBlocks:
    moments: Training
    blocks: Blocks[TableRows]
    target: Target

    @property
    def rows(self) -> int:
        return self.moments.rows

    def statistics(self) -> tuple[Floats, Floats]:
        return self.moments.statistics()

    def encoded(self, encoding: Encoding) -> Dataset:
        target, blocks = self.target, self.blocks.map(partial(_encode, encoding, self.target))
        if target.objective.quadratic:
            return replace(self.moments.encoded(encoding), blocks=blocks)
        moments = blocks.reduce(moments_of, Moments.merge)
        return Dataset.of_moments(moments, target.outputs == 1, blocks)


def _listed(rows: TableRows) -> list[TableRows]:
    return [rows]


def _in_folds(folds: list[int], rows: TableRows) -> TableRows:
    return rows[np.flatnonzero(np.isin(rows.folds, folds))]


def _encode(encoding: Encoding, target: Target, rows: TableRows) -> Sample:
    matrix = encoding.apply(encoding.expansion.matrix(rows.predictors))
    return sample_of(matrix, rows, target, weighted=True)


def _block_loss(
    expansion: Expansion, scorer: _Scorer, fitted: ExpandedCoefs, fold: int, rows: TableRows
) -> Floats:
    return scorer(expansion.matrix(rows.predictors), rows, fitted, fold)


def _block_moments(expansion: Expansion, folds: int, weighted: bool, rows: TableRows) -> Moments:
    X = expansion.matrix(rows.predictors)
    is_small = not expansion.is_sparse and X.size < _FEW_VALUES
    matrix = as_matrix(np.ascontiguousarray(X) if is_small else X)
    weights = rows.weights if weighted else None
    return moments_of(Sample(matrix, np.array(rows.y[:, None]), weights, folds=rows.folds), folds)


def _symmetric(covariance: Floats) -> Floats:
    lower = covariance[:-1]
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


@dataclass(frozen=True)
class _TrainingMoments:
    moments: Moments

    @property
    def rows(self) -> int:
        return int(self.moments.rows[0])

    def statistics(self) -> tuple[Floats, Floats]:
        moments = self.moments
        return moments.anchor[0, :-1] + moments.remainder[0, :-1], moments.variance[0, :-1]

    def encoded(self, encoding: Encoding) -> Dataset:
        """With the encoding's map A: means become Aᵀμ, and covariances AᵀCA."""
        old = self.moments
        if encoding.is_identity:
            return Dataset(self.rows, encoding.width, 1, True, moments=old)
        new = Moments.zeros(1, encoding.width, 1)._replace(rows=old.rows, weight=old.weight)
        half = encoding.apply(_symmetric(old.covariance[0]))
        new.covariance[0, :-1] = encoding.apply(half.T)
        vectors = np.stack([old.anchor[0, :-1], old.remainder[0, :-1], old.covariance[0, -1]])
        new.anchor[0, :-1], new.remainder[0, :-1], new.covariance[0, -1] = encoding.apply(vectors)
        new.anchor[0, -1], new.remainder[0, -1] = old.anchor[0, -1], old.remainder[0, -1]
        new.variance[0] = np.append(new.covariance[0].diagonal(), old.variance[0, -1])
        return Dataset(self.rows, encoding.width, 1, True, moments=new)
