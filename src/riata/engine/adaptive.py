"""The adaptive lasso: columns that a first, ridge fit finds weak are penalized the more."""

from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from riata.design import Dataset, Sample
from riata.engine.fitters.choice import fitter_for
from riata.engine.options import SolveOptions
from riata.engine.subsets import fit_unpenalized, single_stage
from riata.objective.losses import Loss
from riata.support.arrays import Floats
from riata.support.errors import InputError

# The weight of a column that the first fit leaves at zero. No default path reaches it.
_HEAVIEST = 1e12


def adapted(data: Dataset, options: SolveOptions) -> SolveOptions:
    """With each weight v times (the largest size / its own)^power, learnt from these rows alone."""
    if not options.adaptive:
        return options
    if options.loss.quadratic and data.outputs > 1 and not options.joint:
        raise InputError(
            f"y has {data.outputs} targets, and adaptive would give each weights of its own. "
            "Fit each alone, or add joint=True."
        )
    # The best ridge if signal and noise are alike in size. It fades as rows are added.
    lams = np.array([data.columns / data.rows * _null_curvature(data, options)])
    ridge = replace(single_stage(options, options.by_column), l1_ratio=0.0, standardize=True)
    first = fitter_for(data, ridge, lams).fit(lams)
    scaled = first.coefs[0] * (first.scaling.spread if options.standardize else 1)
    squares = np.zeros(data.columns)
    squares[slice(None) if first.support is None else first.support] = (scaled**2).sum(axis=0)
    if (groups := options.groups) is not None:
        squares = (np.bincount(groups, squares) / np.bincount(groups))[groups]
    weights = options.by_column.penalty_weights
    if (largest := squares[weights > 0].max(initial=0)) > 0:
        shares = np.minimum(squares / largest, 1) ** (options.adaptive / 2)
        weights = weights / np.maximum(shares, 1 / _HEAVIEST)
    by_column = options.by_column._replace(penalty_weights=weights)
    return replace(options, by_column=by_column, adaptive=0.0)


def _null_curvature(data: Dataset, options: SolveOptions) -> float:
    """The mean ∂²L/∂f² of the fit with no columns, which gives a ridge the loss's units."""
    if options.loss.quadratic:
        return 1.0
    assert data.blocks is not None
    scores = fit_unpenalized(data, options, np.empty(0, dtype=np.intp)).intercepts[0]
    weight, curvature, deviance = data.blocks.reduce(partial(_sums, options.loss, scores), add)
    # A kinked loss has no curvature, but bends on average as 1 / the size of its residuals.
    return float(
        curvature / weight if curvature > 0 else weight / deviance if deviance > 0 else 1.0
    )


def _sums(loss: Loss, intercepts: Floats, sample: Sample) -> Floats:
    """The weighted sums of 1, of the curvature and of the deviance."""
    loss, weights, targets = loss.on(sample), sample.row_weights(), sample.targets.T
    scores = np.zeros(targets.shape) + intercepts[:, None]
    scores += 0 if sample.offset is None else sample.offset.T
    deviance, curvature = loss.deviance(targets, scores) @ weights, 0.0
    if loss.is_smooth:
        curvature = loss.curvature(targets, scores).diagonal().mean(axis=0) @ weights
    return np.array([weights.sum(), curvature, deviance])
