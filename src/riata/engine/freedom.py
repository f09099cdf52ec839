"""Degrees of freedom: how many parameters each fit of a path has in effect, beside intercepts.

For the lasso that is the number of coefficients that are free to move. A ridge term, or a group's
norm, holds those back, and leaves tr((H + lam·P″)⁻¹H), where H is the Hessian of the loss.
"""

from dataclasses import replace
from operator import add

import numpy as np

from riata.design import Dataset, Sample
from riata.engine.adaptive import adapted
from riata.engine.fits import PathArrays
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.options import SolveOptions
from riata.engine.stages import staged_fitter
from riata.engine.subsets import on_columns
from riata.objective.likelihood import Likelihood
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.support.threads import checkpoint

# Each lam takes a solve with a matrix of this side: about a second.
_MOST_TRACED = 3000
# Raising the diagonal by this share makes dependent columns count once.
_DIAGONAL_SHARE = 1e-11


def degrees_of_freedom(data: Dataset, options: SolveOptions, fits: PathArrays) -> Floats:
    free = _free_to_move(options, fits)
    counts = np.minimum(free.sum(axis=2), data.rows - options.intercept).sum(axis=1)
    if options.loss.score_per_class:  # A shift common to all classes changes nothing.
        counts -= free.all(axis=1).sum(axis=1)
    plain = options.l1_ratio == 1 and not options.is_grouped
    if plain or not options.loss.is_smooth or not free.any():
        return np.asarray(counts, dtype=np.float64)
    if (relax := options.relax) is not None:
        options, order = replace(options, relax=None), np.argsort(-fits.lams, kind="stable")
        fits = staged_fitter(data, options, fits.lams).fit(fits.lams[order])
        shrunk = degrees_of_freedom(data, options, fits)[np.argsort(order)]
        return np.asarray(relax * shrunk + (1 - relax) * counts)
    options = adapted(data, options)
    if options.loss.quadratic and options.l1_ratio == 0 and not options.bounded:
        ridge = SquaredFitter.of(data, options, 100).ridge_at_any_price()
        if ridge is not None:
            eigenvalues = ridge.spectrum(fits.lams.min()).eigenvalues
            return np.asarray(data.outputs * (1 / (1 + fits.lams[:, None] / eigenvalues)).sum(1))
    return _traces(data, options, fits, free)


def _free_to_move(options: SolveOptions, fits: PathArrays) -> Mask:
    _, lower, upper = (field[_support(fits)] for field in options.by_column)
    return np.asarray((fits.coefs != 0) & (lower < fits.coefs) & (fits.coefs < upper))


def _support(fits: PathArrays) -> Indices:
    return np.arange(fits.coefs.shape[2]) if fits.support is None else fits.support


def _traces(data: Dataset, options: SolveOptions, fits: PathArrays, free: Mask) -> Floats:
    places = np.flatnonzero(fits.coefs.any(axis=(0, 1)))
    columns, scaling, outputs = _support(fits)[places], fits.scaling.take(places), data.outputs
    together = outputs if options.joint or not options.loss.quadratic else 1
    if len(columns) * together > _MOST_TRACED:
        raise InputError(
            f"The path has {len(columns) * together:,} coefficients in use, and with this penalty "
            f"df is limited to {_MOST_TRACED:,}. Take the larger lams, as in path[:50].df."
        )
    spread = np.ones(data.columns)
    spread[columns] = scaling.spread
    penalty = options.penalty(spread).take(columns)
    penalty, data = penalty.with_intercepts(together, True), on_columns(data, columns)
    shape = len(fits.lams), -1, penalty.size
    coefs = np.dstack([fits.coefs[..., places] * scaling.spread, fits.centred_intercepts])
    fitted = options.intercept and not options.loss.quadratic and options.loss.has_intercept
    free = np.dstack([free[..., places], np.full(fits.intercepts.shape, fitted)])

    if options.loss.quadratic:
        gram = np.pad(NormalEquations.from_moments(data, options.intercept).gram.matrix(), (0, 1))
        hessian = np.kron(np.eye(together), gram)
    else:
        assert data.blocks is not None
        weight = data.blocks.reduce(total_weight, add)
        loss = options.loss if data.sample is None else options.loss.on(data.sample)
        likelihood = Likelihood.of(data.blocks, loss, scaling, outputs, weight)
    traces = np.full(len(fits.lams), -fitted * (outputs - options.loss.score_per_class), float)
    for k, lam in enumerate(fits.lams):
        for coef, moving in zip(coefs.reshape(shape)[k], free.reshape(shape)[k], strict=True):
            checkpoint()
            if not options.loss.quadratic:
                hessian = likelihood.evaluate(coef[None], hessian_at=0).hessian
            own = hessian[np.ix_(moving, moving)]
            penalized = own + lam * _penalty_hessian(
                penalty.take(np.flatnonzero(moving)), coef[moving]
            )
            penalized += np.diag(_DIAGONAL_SHARE * own.diagonal() + 1e-300)
            traces[k] += np.linalg.solve(penalized, own).trace()
    return traces.clip(0)


def _penalty_hessian(penalty: ElasticNet | GroupNet, coef: Floats) -> Floats:
    """P″ away from zero. A group adds diag(l1²)/N − uuᵀ/N³, with norm N and u = l1²β."""
    if isinstance(penalty, ElasticNet):
        return np.diag(penalty.l2)
    l1, l2, _, _ = penalty.net
    same = penalty.labels[:, None] == penalty.labels
    norms = np.where(l1 > 0, np.sqrt(same @ (l1 * coef) ** 2), 1)
    slopes = l1**2 * coef / norms**1.5
    return np.asarray(np.diag(l2 + l1**2 / norms) - same * np.outer(slopes, slopes))


def total_weight(sample: Sample) -> float:
    return float(sample.row_weights().sum())
