"""Squared loss in standardized units: σ_y²/2 − cᵀβ + βᵀGβ/2 for each target."""

from dataclasses import dataclass

import numpy as np

from riata.design import Dataset, Moments, Scaling, scaling_of
from riata.design.dense.matrix import DenseMatrix
from riata.design.gram import Gram, ImplicitGram
from riata.objective.penalties.elastic_net import ElasticNet, violation
from riata.support.arrays import Floats
from riata.support.compiled import kernel
from riata.support.triangles import mirror


@dataclass(slots=True)
class NormalEquations:
    data: Dataset
    intercept: bool
    scaling: Scaling
    target_scaling: Scaling
    gram: Gram | ImplicitGram
    linear: Floats  # c, one row for each target

    @classmethod
    def from_moments(cls, data: Dataset, intercept: bool) -> "NormalEquations":
        """With the Gram matrix held outright: one pass over the rows, or none."""
        moments = data.fold_moments().pool()
        both = scaling_from(moments, intercept)
        uncentred = both.mean if intercept else moments.anchor[0] + moments.remainder[0]
        covariance = moments.covariance[0]
        table = covariance if data.moments is None and data.sample else np.empty(covariance.shape)
        _standardize(covariance, both.inverse, uncentred, intercept, table)
        p = data.columns
        columns, targets = both.take(slice(p)), both.take(slice(p, None))
        return cls(data, intercept, columns, targets, Gram(table[:p]), table[p:])

    @classmethod
    def from_columns(cls, data: Dataset, intercept: bool) -> "NormalEquations":
        """With the Gram matrix implied, for rows in memory with too many columns for it."""
        sample = data.sample
        assert sample is not None
        weights = sample.row_weights() / sample.row_weights().sum()
        target_scaling = scaling_of(DenseMatrix(sample.targets), weights, intercept, targets=True)
        matrix, vectors = sample.matrix, target_scaling.apply_centring(sample.targets).T * weights
        sums = None
        if isinstance(matrix, DenseMatrix) and len(vectors) == 1:  # One pass then gives c too.
            sums = matrix.sums_with(np.vstack([weights, vectors]))
        scaling = scaling_of(matrix, weights, intercept, sums=None if sums is None else sums[:2])
        design = scaling.apply(matrix)
        if sums is not None and design.matrix is matrix:
            linear = (sums[2:] - design.mean * vectors.sum()) * design.inverse
        else:
            linear = design.correlate(vectors)
        return cls(data, intercept, scaling, target_scaling, ImplicitGram(design, weights), linear)

    @property
    def row_rank(self) -> int:
        """The largest rank that the rows allow G."""
        return self.data.rows - self.intercept

    def pulls(self, coefs: Floats) -> Floats:
        """c − Gβ, for coefficients with the axes (lams, targets, columns)."""
        product = self.gram.product(coefs.reshape(-1, coefs.shape[-1])).reshape(coefs.shape)
        return np.subtract(self.linear, product, out=product)

    def certify(
        self, lams: Floats, coefs: Floats, pulls: Floats, penalty: ElasticNet
    ) -> tuple[Floats, Floats]:
        """The worst violation at each lam, and the loss at each lam and target."""
        arrays = np.ascontiguousarray(coefs), np.ascontiguousarray(pulls), self.linear
        return _certify(lams, *arrays, self.target_scaling.spread, *penalty)


def scaling_from(moments: Moments, intercept: bool) -> Scaling:
    """The scaling of X's columns and then the targets, from the moments of a single fold."""
    columns = moments.covariance.shape[2]
    if intercept:
        return Scaling.of(moments.anchor[0], moments.remainder[0], moments.variance[0], columns)
    mean, zeros = moments.anchor[0] + moments.remainder[0], np.zeros(moments.anchor.shape[1])
    return Scaling.of(zeros, mean, moments.variance[0] + mean**2, columns)._replace(mean=zeros)


@kernel
def _certify(
    lams: Floats,
    coefs: Floats,
    pulls: Floats,
    linear: Floats,
    spreads: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
) -> tuple[Floats, Floats]:
    worst, losses = np.empty(len(lams)), np.empty((len(lams), len(spreads)))
    for k in range(len(lams)):
        worst[k] = 0.0
        for target, spread in enumerate(spreads):
            coef, pull = coefs[k, target], pulls[k, target]
            worst[k] = max(worst[k], violation(pull, coef, lams[k], l1, l2, lower, upper, spread))
            explained = 0.0
            for j in range(len(coef)):
                explained += coef[j] * (linear[target, j] + pull[j])
            losses[k, target] = (spread * spread - explained) / 2
    return worst, losses


@kernel
def _standardize(
    covariance: Floats, inverse: Floats, mean: Floats, centred: bool, table: Floats
) -> None:
    """Fill `table`, which may be `covariance`, with G above c. The targets keep their units."""
    variables, p = covariance.shape
    for i in range(variables):
        scale, own_mean = inverse[i] if i < p else 1.0, 0.0 if centred else mean[i]
        for j in range(min(i + 1, p)):
            table[i, j] = (covariance[i, j] + own_mean * mean[j]) * scale * inverse[j]
    mirror(table)
