"""What a loss takes from the data before any fit: its open parameter, and its null fit."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from riata.design import Blocks, Dataset, LocalBlocks, Sample, as_matrix
from riata.design.typical import typical_targets
from riata.engine.degenerate import fit_fold
from riata.engine.fits import PathArrays
from riata.engine.options import SolveOptions
from riata.objective.losses import Loss
from riata.support.arrays import Floats
from riata.support.progress import watch

# With this many rows for each column, an unpenalized fit's residuals are at most a tenth too
# small. Past this many columns it costs more than a path.
_ROWS_PER_COLUMN, _MOST_COLUMNS = 5, 500
# Fitting and estimating take turns until the estimate's logarithm moves by less than this: to
# rounding where it is part of a maximum-likelihood answer, and otherwise well within its own error.
_EXACT, _ROUGH, _MOST_TURNS = 1e-8, 3e-2, 50
# A ridge that only keeps the pilot finite and unique.
_SLIGHT = 1e-6


def settled(data: Dataset, options: SolveOptions, lams: Floats | None = None) -> SolveOptions:
    """With a loss whose open parameter, if it has one, is estimated together with a pilot fit.

    One value then serves every lam and every fold, so that their losses can be compared.
    """
    loss = options.loss
    if loss.is_settled or data.blocks is None:
        return options
    unpenalized = lams is not None and not lams.any()
    tall = data.columns <= min(data.rows / _ROWS_PER_COLUMN - 1, _MOST_COLUMNS)
    typical = typical_targets(data.blocks, less_offset=not loss.null_from_mean)
    limits = np.log(loss.estimate_range(typical))
    centre = loss.null_scores(typical.mean(keepdims=True))
    centre = centre if loss.null_from_mean else np.median(typical, keepdims=True)

    # The pilot has the caller's bounds, but an ordinary penalty: a slight ridge, or else a lasso.
    pilot = SolveOptions.checked(data.columns, loss, 1.0 - tall, intercept=options.intercept)
    weights = (options.by_column.penalty_weights > 0).astype(np.float64)
    pilot.by_column = options.by_column._replace(penalty_weights=weights)
    pilot.bounded, pilot.tol = options.bounded, _ROUGH / 30
    rows: Blocks[Floats] = LocalBlocks([np.array(np.broadcast_arrays(typical, centre, 1.0))])
    level, fits = _estimate(loss, rows, limits, None), None
    for _ in range(_MOST_TURNS):
        pilot.loss = loss.with_parameters({loss.estimates: float(np.exp(level))})
        lam = 0.0 if unpenalized else _SLIGHT
        if not (unpenalized or tall):  # The least lam that noise alone would seldom pass.
            variance = _mean(rows, partial(_squared_pull, pilot.loss)) or 1.0
            lam = np.sqrt(variance * 2 * np.log(2 * data.columns) / data.rows)
        with watch(lambda *_: None):
            fits = fit_fold(data, pilot, np.array([lam]), guide=fits)
        rows = data.blocks.map(partial(_scored, fits))
        last, level = level, _estimate(loss, rows, limits, level)
        if abs(level - last) < (_EXACT if unpenalized else _ROUGH):
            break
    return replace(options, loss=loss.with_parameters({loss.estimates: float(np.exp(level))}))


def null_scores(data: Dataset, loss: Loss) -> Floats:
    """The best intercept of each output beside the offset alone, under a settled loss."""
    assert data.blocks is not None
    bare = replace(data, columns=1, blocks=data.blocks.map(_without_columns), moments=None)
    scores: Floats = fit_fold(bare, SolveOptions.checked(1, loss), np.ones(1)).intercepts[0]
    return scores


def log_root(
    function: Callable[[float], float], limits: Floats, near: float, steps_by_value: bool = False
) -> float:
    """The logarithm at which a function turns negative, or else the nearer of the `limits`.

    If the function `steps_by_value`, it says about how far away that is.
    """
    from scipy.optimize import brentq

    at = cache(lambda level: function(float(np.exp(level))))
    inner = outer = float(near)
    size = max(1.5 * abs(at(inner)), _EXACT) if steps_by_value else 0.25
    step = size if at(inner) > 0 else -size
    while (at(outer) > 0) == (step > 0):
        inner, outer, step = outer, float(np.clip(outer + step, *limits)), 2 * step
        if inner == outer:
            return outer
    return float(brentq(at, inner, outer, xtol=_EXACT / 10))


def _estimate(loss: Loss, rows: Blocks[Floats], limits: Floats, near: float | None) -> float:
    """The logarithm of the open parameter that suits some `_scored` rows."""
    start = limits.mean() if near is None else near
    return log_root(lambda value: _mean(rows, partial(loss.estimating_terms, value)), limits, start)


def _mean(rows: Blocks[Floats], terms: Callable[[Floats, Floats], Floats]) -> float:
    total, weight = rows.reduce(partial(_weighted_sum, terms), operator.add)
    return float(total / weight)


def _scored(fits: PathArrays, sample: Sample) -> Floats:
    """The targets, scores and weights of the rows that have weight."""
    rows = np.flatnonzero(sample.row_weights())
    scores = [np.empty(0), *(scores[0, 0] for _, scores in fits.scores(sample, rows))]
    return np.array([sample.targets[rows, 0], np.concatenate(scores), sample.row_weights()[rows]])


def _weighted_sum(terms: Callable[[Floats, Floats], Floats], scored: Floats) -> Floats:
    targets, scores, weights = scored
    return np.array([terms(targets, scores) @ weights, weights.sum()])


def _squared_pull(loss: Loss, targets: Floats, scores: Floats) -> Floats:
    return loss.pull(targets, scores.copy()) ** 2


def _without_columns(sample: Sample) -> Sample:
    return replace(sample, matrix=as_matrix(np.zeros((len(sample.targets), 1))))
