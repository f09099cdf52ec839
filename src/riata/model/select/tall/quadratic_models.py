"""Tuning on quadratic models of each fold's loss, which two passes give for every lam and split.

Every lam worth having is near the weakly penalized fit, where such a model is all but exact. That
fit sees only the training folds. The fits that are kept are finished on the loss itself.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from riata.design import Sample, Scaling
from riata.design.blocks.blocks import DeferredBlocks
from riata.design.moments.moments import Moments
from riata.engine.fits import PathArrays
from riata.engine.grid import largest_lam, log_grid
from riata.engine.options import SolveOptions
from riata.features.encoding import Encoding
from riata.features.expansion import Expansion
from riata.generalization.folds.plans import FoldSet
from riata.model.prepare.data import PreparedData, TableRows, sample_of
from riata.model.schema.target import Target
from riata.model.select.fold_data import ExpandedCoefs
from riata.model.select.tall.newton import (
    LocalLoss,
    Passes,
    TallProblem,
    pull_spread,
)
from riata.objective.certificate import with_rounding
from riata.objective.normal_equations import scaling_from
from riata.support.arrays import Floats

# Each of twenty folds has a Hessian, and all of them take 40 MB at this many coefficients.
_MOST_COEFFICIENTS = 500
# The rarest outcome needs this many rows for each term, or the loss is far from quadratic.
_OUTCOMES_PER_TERM = 20
# The models are made around a ridge fit, at this share of the loss's typical curvature...
_WEAK_RIDGE = 1e-3
# ...once a step would gain only this share of the loss, so that the sample leaves no trace.
_NEAR = 1e-6
# The grid starts where a penalty adds this share to the loss. Stronger ones are beyond the models.
_TRUSTED = 0.05
# Its depth below a lasso's top; and ridge's ends, as multiples of the typical curvature.
_LASSO_DEPTH, _RIDGE_ENDS = 1e-5, (1e3, 1e-7)
# A sample says too little of a level with under this share of the rows, which so starts at 0.
_RARE = 2e-3
_EVERYTHING_SHRUNK = 1e100


def suits_quadratic_models(data: PreparedData, expansion: Expansion) -> bool:
    """For a tall table."""
    loss, plan = data.target.objective, data.plan
    if len(plan.outer) != 1 or data.constraints.free.any():
        return False
    shares = loss.outcome_shares(data.target_means(plan.outer[0].train))
    return (
        0 < expansion.width * data.target.outputs <= _MOST_COEFFICIENTS
        and not expansion.sparse_width
        and (not loss.separates or shares.min() * data.rows > _OUTCOMES_PER_TERM * expansion.width)
    )


class Terms(NamedTuple):
    """A candidate's terms on some training folds, and their moments there."""

    folds: FoldSet
    encoding: Encoding
    moments: Moments
    options: SolveOptions


class QuadraticModels:
    """For one design. Its own coordinates are the expanded columns, standardized over all rows."""

    def __init__(self, data: PreparedData, expansion: Expansion, moments: Moments) -> None:
        self._data, self._loss = data, data.target.objective
        blocks = DeferredBlocks(data.blocks, partial(_sample, expansion, data.target))
        self._scaling = scaling_from(moments.pool(), True).take(slice(expansion.width))
        self._passes = Passes(blocks, self._loss, self._scaling)
        self._by_fold: dict[int, LocalLoss] = {}
        means = data.target_means(data.plan.outer[0].train)
        self._weak_lam = _WEAK_RIDGE * self._loss.null_curvature(means)

    def settle(self, terms: Terms, weak_fit: Callable[[float], ExpandedCoefs]) -> bool:
        """Make the models, from a sample's ridge fit at a given lam. False if that fails."""
        folds = np.flatnonzero(self._data.fold_rows).tolist()
        lam = self._weak_lam

        def around(at: Floats, bent: bool = True) -> LocalLoss:
            found = self._passes.around([frozenset([fold]) for fold in folds], at, True)
            self._by_fold = dict(zip(folds, found, strict=True))
            return self._pooled(terms.folds, damped=False)

        rough = weak_fit(lam)
        is_rare = (_leaps(self._scaling, 1)[:-1] > 0) & (self._scaling.centre < _RARE)
        known = ~is_rare[rough.columns]
        around(self._coordinates(replace(rough, coefs=rough.coefs * known[:, None]))[0])
        start = self._pooled(terms.folds)
        return self._problem(terms)[0].descend(around, start, lam, _NEAR) is not None

    def can_tune(self, splits: Iterable[tuple[Terms, tuple[int, ...]]]) -> bool:
        """Whether the weak fit to each split's terms does about as well on its test folds.

        If not, as with a few unlike groups, the best lam may be stronger than the models reach.
        """
        held_out = within = 0.0
        for terms, test in splits:
            problem, lams = self._problem(terms)[0], np.array([self._weak_lam])
            coefs = problem.solved(self._pooled(terms.folds), lams) @ problem.basis.T
            model = self._pooled(frozenset(test), damped=False)
            held_out, within = held_out + model.losses(coefs)[0], within + model.loss
        return bool(held_out <= (1 + _TRUSTED / 2) * within)

    def grid(self, terms: Terms) -> Floats:
        """Its top is rounded, so that it is the same from any sample."""
        problem, local = self._problem(terms)[0], self._pooled(terms.folds)
        if terms.options.l1_ratio:
            null = problem.solved(local, np.array([_EVERYTHING_SHRUNK]))[0]
            pull = (local.pull + local.hessian @ (local.at - problem.basis @ null)) @ problem.basis
            top = _rounded_up(largest_lam(pull[None] / local.weight, problem.penalty) or 1.0)
            lams = log_grid(top, top * _LASSO_DEPTH)
        else:
            unit = _rounded_up(self._loss.null_curvature(self._data.target_means(terms.folds)))
            lams = log_grid(unit * _RIDGE_ENDS[0], unit * _RIDGE_ENDS[1])
        losses = local.losses(problem.solved(local, lams) @ problem.basis.T)
        return lams[
            min(np.count_nonzero(losses > losses[-1] + _TRUSTED * local.loss), len(lams) - 2) :
        ]

    def path(self, terms: Terms, lams: Floats) -> PathArrays:
        """Of the models alone, and so with no certificate."""
        (problem, scaling), unknown = self._problem(terms), np.full(len(lams), np.nan)
        coefs = problem.solved(self._pooled(terms.folds), lams)
        return self._in_callers_units(terms, scaling, lams, coefs, unknown, unknown)

    def finished(self, terms: Terms, lam: float) -> PathArrays | None:
        """The certified fit, unless Newton's steps fail."""
        problem, scaling = self._problem(terms)

        def around(at: Floats, bent: bool) -> LocalLoss:
            # A rare level's curvature may change a hundredfold in one step, so none is kept.
            return self._passes.around([terms.folds], at, True)[0]

        found = problem.descend(around, self._pooled(terms.folds), lam)
        if found is None:
            return None
        lams, outputs = np.array([lam]), self._data.target.outputs
        curvature = self._loss.null_curvature(self._data.target_means(terms.folds))
        violations = with_rounding(
            np.array([found.violation]),
            lams,
            found.coefs.reshape(1, outputs, -1) * curvature,
            terms.options.elastic_net(scaling.spread).l1,
            scaling.spread,
            np.full(outputs, problem.target_spread),
        )
        objectives = np.array([found.objective])
        return self._in_callers_units(
            terms, scaling, lams, found.coefs[None], violations, objectives
        )

    def deviances(self, fitted: ExpandedCoefs, folds: tuple[int, ...]) -> Floats:
        """(folds, 1, lams). A single fit may be far from the models, so it takes a pass."""
        coefs, models = self._coordinates(fitted), [self._by_fold[fold] for fold in folds]
        if len(coefs) == 1:
            models = self._passes.around([frozenset([fold]) for fold in folds], coefs[0], True)
        return np.array([[2 * model.losses(coefs).clip(0)] for model in models])

    def _pooled(self, folds: FoldSet, damped: bool = True) -> LocalLoss:
        whole = reduce(LocalLoss.merge, (self._by_fold[fold] for fold in sorted(folds)))
        return whole.damped(_leaps(self._scaling, self._data.target.outputs) * damped)

    def _problem(self, terms: Terms) -> tuple[TallProblem, Scaling]:
        """In the terms' own standardized units."""
        own, encoding, outputs = self._scaling, terms.encoding, self._data.target.outputs
        scaling = scaling_from(terms.moments, True).take(slice(encoding.width))
        slopes = encoding.apply(np.eye(len(own.spread))) * scaling.inverse
        apart = (encoding.apply(own.shift[None])[0] - scaling.shift) - scaling.mean
        basis = np.zeros((len(slopes) + 1, encoding.width + 1))
        basis[:-1, :-1], basis[-1, -1] = slopes * own.spread[:, None], 1
        basis[-1, :-1] = (apart + encoding.apply(own.mean[None])[0]) * scaling.inverse
        options = terms.options
        problem = TallProblem(
            np.kron(np.eye(outputs), basis).astype(np.float64),
            options.elastic_net(scaling.spread).with_intercepts(outputs, True),
            outputs,
            pull_spread(self._data, self._loss, terms.folds),
            options.tol * (0.5 if options.l1_ratio else 0.05),
            _leaps(scaling, outputs),
        )
        return problem, scaling

    def _coordinates(self, fitted: ExpandedCoefs) -> Floats:
        own, columns = self._scaling, fitted.columns
        table = np.zeros((fitted.intercepts.size, len(own.spread) + 1))
        table[:, columns] = fitted.coefs.T * own.spread[columns]
        table[:, -1] = fitted.intercepts.ravel() + own.centre[columns] @ fitted.coefs
        return table.reshape(len(fitted.intercepts), -1)

    def _in_callers_units(
        self,
        terms: Terms,
        scaling: Scaling,
        lams: Floats,
        coefs: Floats,
        *certificate: Floats,
    ) -> PathArrays:
        table = coefs.reshape(len(lams), self._data.target.outputs, -1)
        intercepts = table[..., -1] - self._loss.score_per_class * table[..., -1:].mean(axis=1)
        return PathArrays.from_standardized(
            lams,
            None,
            table[..., :-1].copy(),
            intercepts,
            scaling,
            terms.options.bounds,
            *certificate,
        )


def _sample(expansion: Expansion, target: Target, rows: TableRows) -> Sample:
    sample = sample_of(expansion.matrix(rows.predictors), rows, target, True)
    sample.folds = rows.folds
    return sample


def _leaps(scaling: Scaling, outputs: int) -> Floats:
    """As in `TallProblem`. A column is taken for an indicator if its moments are those of one."""
    means = scaling.centre
    is_indicator = np.isclose(scaling.spread**2, means * (1 - means), rtol=1e-3, atol=0)
    return np.tile(np.append(is_indicator * scaling.inverse, 0), outputs)


def _rounded_up(value: float) -> float:
    return float(2.0 ** math.ceil(math.log2(value)))
