"""The same problem on fewer columns."""

from dataclasses import replace
from functools import partial

import numpy as np

from riata.design import Dataset, Moments, Sample
from riata.design.blocks.blocks import DeferredBlocks
from riata.engine.fits import PathArrays
from riata.engine.fitters.choice import fitter_for
from riata.engine.options import SolveOptions
from riata.objective.penalties.elastic_net import ColumnOptions
from riata.support.arrays import Indices


def on_columns(data: Dataset, columns: Indices, target: int | None = None) -> Dataset:
    """Some columns, in ascending order; and of several separate targets, perhaps only one."""
    if len(columns) == data.columns and target is None:
        return data
    moments, blocks = data.moments, data.blocks
    if moments is not None:
        moments = moments.pool().of_columns(columns.tolist())
        if target is not None:
            kept = np.append(np.arange(len(columns)), len(columns) + target)
            moments = Moments(*moments[:2], *(field.take(kept, axis=1) for field in moments[2:]))
    if blocks is not None:
        take = partial(_take, columns, target)
        blocks = blocks.map(take) if moments is None else DeferredBlocks(blocks, take)
    outputs = data.outputs if target is None else 1
    return replace(
        data, columns=len(columns), outputs=outputs, blocks=blocks, moments=moments, names=None
    )


def _take(columns: Indices, target: int | None, sample: Sample) -> Sample:
    targets = sample.targets if target is None else sample.targets.take([target], axis=1)
    return replace(sample, matrix=sample.matrix.take_columns(columns), targets=targets)


def single_stage(options: SolveOptions, by_column: ColumnOptions) -> SolveOptions:
    """For other columns, with no groups and no fit before or after."""
    bounded = bool(np.isfinite(by_column[1:]).any())
    plain = replace(options, groups=None, joint=False, relax=None, adaptive=0.0, solver="auto")
    return replace(plain, by_column=by_column, bounded=bounded, epochs=None)


def fit_unpenalized(
    data: Dataset, options: SolveOptions, columns: Indices, target: int | None = None
) -> PathArrays:
    """The fit to these columns alone, within their bounds. Its support counts among them."""
    if len(columns):
        _, lower, upper = (field[columns] for field in options.by_column)
        options = single_stage(options, ColumnOptions(np.ones(len(columns)), lower, upper))
        lam = options.refit_ridge if options.loss.separates else 0.0
        options = replace(options, l1_ratio=0.0, standardize=True) if lam else options
    else:  # A fit needs a column, so it gets one that is held at zero.
        held = ColumnOptions(np.ones(1), np.zeros(1), np.zeros(1))
        options = replace(single_stage(options, held), l1_ratio=1.0)
        columns, lam = np.zeros(1, dtype=np.intp), 1.0
    lams = np.array([lam])
    return fitter_for(on_columns(data, columns, target), options, lams).fit(lams)
