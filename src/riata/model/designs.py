"""The universal design of all folds, held as rows or as moments.

Either gives the engine a set of training folds under an encoding, and scores coefficients on
other folds. Nothing else in fitting knows which of the two it has.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from riata.design import Dataset, Moments, Sample, as_matrix, moments_of, scaling_of
from riata.features.encoding import Encoding
from riata.features.expansion import Expansion
from riata.generalization.splits import Folds
from riata.model.data import Data, Rows
from riata.support.arrays import EPSILON, Floats, Indices

# Values in one array of scores: (rungs, outputs, rows).
_MOST_SCORES = 2_000_000


@dataclass(frozen=True)
class Weights:
    """Fitted rungs, as coefficients of some universal columns."""

    columns: Indices
    coefs: Floats  # (columns, rungs·outputs)
    intercepts: Floats  # (rungs, outputs)


class Training(Protocol):
    """The universal design of some folds."""

    @property
    def rows(self) -> int: ...

    def statistics(self) -> tuple[Floats, Floats]:
        """Each column's mean and variance."""

    def encoded(self, encoding: Encoding) -> Dataset: ...


class Design(Protocol):
    def training(self, folds: Folds) -> Training: ...

    def loss(self, weights: Weights, fold: int) -> Floats:
        """Each rung's summed weighted loss on one fold."""


class RowDesign:
    """For any loss and any shape."""

    def __init__(self, data: Data, expansion: Expansion) -> None:
        self._data, self._matrix = data, expansion.matrix(data.whole.predictors)
        self._sparse = expansion.is_sparse
        if not self._sparse:  # Rows are taken from it over and over.
            self._matrix = np.ascontiguousarray(self._matrix)

    def training(self, folds: Folds) -> Training:
        whole = self._data.whole
        chosen = np.zeros(len(self._data.fold_rows), dtype=bool)
        chosen[list(folds)] = True
        rows = np.flatnonzero(chosen[whole.folds])
        weights = whole.weights[rows] if self._data.weighted else None
        matrix = self._matrix if len(rows) == len(whole.y) else self._matrix[rows]
        return _TrainingRows(matrix, self._data.target.encode(whole.y[rows]), weights)

    def loss(self, weights: Weights, fold: int) -> Floats:
        whole, (rungs, outputs) = self._data.whole, weights.intercepts.shape
        members, total = np.flatnonzero(whole.folds == fold), np.zeros(rungs)
        for rows in np.array_split(members, 1 + len(members) * rungs * outputs // _MOST_SCORES):
            matrix = self._matrix[rows]
            if len(weights.columns) < matrix.shape[1]:
                matrix = matrix[:, weights.columns]
            with np.errstate(over="ignore", invalid="ignore"):
                scores = (weights.coefs.T @ matrix.T).reshape(rungs, outputs, len(rows))
                scores += weights.intercepts[..., None]
            total += self._data.target.deviance(whole.y[rows], scores) @ whole.weights[rows]
        return total


@dataclass(frozen=True)
class _TrainingRows:
    matrix: Floats
    targets: Floats
    weights: Floats | None

    @property
    def rows(self) -> int:
        return len(self.targets)

    def statistics(self) -> tuple[Floats, Floats]:
        weights = np.ones(self.rows) if self.weights is None else self.weights
        scaling = scaling_of(as_matrix(self.matrix), weights / weights.sum(), True)
        return scaling.centre, scaling.spread**2

    def encoded(self, encoding: Encoding) -> Dataset:
        sample = Sample(as_matrix(encoding.apply(self.matrix)), self.targets, self.weights)
        return Dataset.of(sample, single_output=self.targets.shape[1] == 1)


class MomentDesign:
    """For squared loss. After one pass over the blocks, no fit depends on the number of rows."""

    def __init__(self, data: Data, expansion: Expansion) -> None:
        of_block = partial(_block_moments, expansion, len(data.fold_rows), data.weighted)
        self._moments = data.blocks.reduce(of_block, Moments.merge)
        self._grams = [_symmetric(covariance) for covariance in self._moments.covariance]

    def training(self, folds: Folds) -> Training:
        return _TrainingMoments(self._moments.pool(np.array(sorted(folds), dtype=np.intp)))

    def loss(self, weights: Weights, fold: int) -> Floats:
        """W·((ȳ − b − θᵀx̄)² + var y − 2θᵀcov(x, y) + θᵀcov(x)θ)."""
        moments, columns, coefs = self._moments, weights.columns, weights.coefs
        means, variances = moments.anchor[fold] + moments.remainder[fold], moments.variance[fold]
        gram = self._grams[fold]
        if len(columns) < len(gram):
            gram = gram[columns][:, columns]
        bias = means[-1] - weights.intercepts[:, 0] - means[columns] @ coefs
        pull = gram @ coefs - 2 * moments.covariance[fold, -1, columns, None]
        spread = variances[-1] + np.einsum("jk,jk->k", coefs, pull)
        # Huge coefficients that cancel leave only rounding, which must not pass for a good fit.
        rounding = 4 * EPSILON * (np.sqrt(variances[columns]) @ np.abs(coefs)) ** 2
        loss: Floats = moments.weight[fold] * (bias**2 + np.maximum(spread, 0) + rounding)
        return loss


def _block_moments(expansion: Expansion, folds: int, weighted: bool, rows: Rows) -> Moments:
    matrix = as_matrix(expansion.matrix(rows.predictors))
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
