"""Training rows that have no finite fit, as a fold's may although the whole table's do.

Every route that cross-validates treats them alike. An outcome that the rows lack is unlikely, but
not impossible. Where columns separate the outcomes, a slight penalty keeps the fit finite.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from riata.design import Dataset, Sample, Scaling
from riata.engine.fits import PathArrays
from riata.engine.fitting import fit_path, fit_to_predict
from riata.engine.no_finite_fit import SeparationError
from riata.engine.options import SolveOptions
from riata.objective.losses.loss import UNLIKELY, AbsentOutcomeError
from riata.support.arrays import Floats, Mask

# On standardized columns: too slight to move a finite estimate visibly, yet it holds the others.
SLIGHT_RIDGE = 1e-8
# The penalty weight for columns that were to go unpenalized beside others.
_SLIGHT_WEIGHT = 1e-3


def fit_fold(
    data: Dataset,
    options: SolveOptions,
    lams: Floats | None,
    radius: float | None = None,
    on_separation: Callable[[], None] = lambda: None,
    guide: PathArrays | None = None,
) -> PathArrays:
    """A finite fit at each of `lams`, or within `radius`. `on_separation` may warn, or refuse.

    Its objectives may be NaN. The fits to all the rows, as a `guide`, can only make it quicker.
    """
    try:
        if radius is not None:
            from riata.engine.radius import fit_within

            return fit_within(data, options, radius).fits
        return fit_to_predict(data, options, lams, guide)
    except SeparationError:
        on_separation()
        return _held_by_a_slight_penalty(data, options, lams)
    except AbsentOutcomeError as error:
        if not options.intercept or data.blocks is None:
            raise
        mean, blocks = error.mean, data.blocks
    present = options.loss.outcome_shares(mean) > 0
    if np.count_nonzero(present) < 2:
        return constant_fit(options.loss.null_scores(mean), np.ones(1) if lams is None else lams)
    blocks = blocks.map(partial(_of_classes, present))
    fewer = replace(data, outputs=int(present.sum()), blocks=blocks, moments=None)
    return _with_absent_classes(fit_fold(fewer, options, lams, radius, on_separation), present)


def constant_fit(scores: Floats, lams: Floats) -> PathArrays:
    """The same scores for every row, at each lam."""
    intercepts, zeros = np.tile(scores, (len(lams), 1)), np.zeros((2, len(lams)))
    coefs, scaling = np.empty((*intercepts.shape, 0)), Scaling(*np.empty((4, 0)))
    support = np.empty(0, dtype=np.intp)
    return PathArrays(
        lams, support, coefs, intercepts, intercepts.copy(), scaling, zeros[0], zeros[1]
    )


def _held_by_a_slight_penalty(
    data: Dataset, options: SolveOptions, lams: Floats | None
) -> PathArrays:
    weights = np.maximum(options.by_column.penalty_weights, _SLIGHT_WEIGHT)
    by_column = options.by_column._replace(penalty_weights=weights)
    options = replace(options, by_column=by_column, refit_ridge=SLIGHT_RIDGE)
    if lams is None or lams.all():
        return fit_path(data, options, lams).fits
    ridge = replace(options, l1_ratio=0.0, standardize=True, relax=None, adaptive=0.0)
    parts = [fit_path(data, ridge, np.array([SLIGHT_RIDGE])).fits]
    parts[0].lams[:] = 0
    if lams.any():
        parts.append(fit_path(data, options, lams[lams > 0]).fits)
    return PathArrays.joined(parts).take(np.where(lams > 0, np.cumsum(lams > 0), 0))


def _of_classes(present: Mask, sample: Sample) -> Sample:
    offset = None if sample.offset is None else sample.offset[:, present]
    return replace(sample, targets=sample.targets.compress(present, axis=1), offset=offset)


def _with_absent_classes(fits: PathArrays, present: Mask) -> PathArrays:
    """An absent class's score follows the mean of the others', far below it."""

    def widened(values: Floats, below: float) -> Floats:
        whole: Floats = (values.mean(axis=1, keepdims=True) + below).repeat(len(present), axis=1)
        whole[:, present] = values
        return whole

    return replace(
        fits,
        coefs=widened(fits.coefs, 0),
        centred_intercepts=widened(fits.centred_intercepts, np.log(UNLIKELY)),
        intercepts=widened(fits.intercepts, np.log(UNLIKELY)),
    )
