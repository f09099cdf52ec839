"""Intervals for a lasso's terms that allow for their selection, by repeated sample splitting.

One half of the rows selects columns, and the other gives a classical interval for each term, beside
those columns. If each such interval misses with probability α/2, then half or more of them miss
with probability at most α, however they depend on one another. So the medians of their ends cover.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.design import Dataset, Moments, Sample
from riata.design.blocks.dask import is_dask
from riata.design.row_labels import check_row_order
from riata.engine.datasets import as_dataset
from riata.engine.fitting import own_threads
from riata.engine.inference import as_level, format_table
from riata.engine.inputs import check_column_order
from riata.engine.no_finite_fit import SeparationError
from riata.engine.options import SolveOptions, loss_named
from riata.engine.settling import settled
from riata.engine.subsets import fit_unpenalized
from riata.generalization.folds.assignment import FoldedData, as_folds
from riata.generalization.folds.dask import partitioned_folds
from riata.generalization.tuning.cross_validation import Tuning, tune
from riata.objective.losses import Loss
from riata.objective.losses.loss import AbsentOutcomeError
from riata.support.arrays import Floats, Indices
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.support.progress import report, watch

# A half selects at most one column for this many rows of the other. Least squares' intervals are
# exact at any size, but a likelihood's need many rows for each term.
_ROWS_PER_TERM, _ROWS_PER_LIKELIHOOD_TERM = 2, 10
# Each half is cross-validated on its own folds, so it needs two of them.
_FEWEST_FOLDS = 4


@dataclass(eq=False, repr=False)
class SelectionIntervals:
    """Each array has an entry for each of `columns`, in the units of X."""

    columns: Indices
    estimates: Floats  # the median over the splits, with no shrinkage
    lower: Floats
    upper: Floats
    p_values: Floats  # for a coefficient of 0; not adjusted for the number of columns
    selected: Floats  # the share of the splits that selected the column
    level: float
    names: list[object] | None = field(default=None, kw_only=True)  # of all of a frame's columns

    def summary(self, names: Sequence[str] | None = None) -> str:
        """A table of the terms. `names` has one for each column of X."""
        known = self.names if names is None else names
        labels = [f"x{j}" if known is None else str(known[j]) for j in self.columns]
        columns = {
            "estimate": self.estimates,
            f"{50 * (1 - self.level):g}%": self.lower,
            f"{50 * (1 + self.level):g}%": self.upper,
            "p": self.p_values,
            "selected": self.selected,
        }
        return format_table(labels, columns)

    def __repr__(self) -> str:
        return self.summary()


def selection_intervals(
    X: Any,
    y: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    level: float = 0.95,
    *,
    splits: int = 20,
    folds: Any = 10,
    seed: int = 0,
    l1_ratio: float = 1.0,
    loss: str | Loss = "squared",
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    column_groups: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = True,
) -> SelectionIntervals:
    """Confidence intervals and p-values for coefficients, in a model that a lasso selects.

    Args:
        columns: Their positions in X. By default, those of `cross_validate(X, y).best`.
        splits: How many times to halve the rows. More make the answer depend less on `seed`.
        folds: A count, or an id for each row. A half is made of whole folds.

    The other arguments are those of `solve`.
    """
    check_row_order(X=X, y=y, folds=folds)
    check_column_order(X, penalty_weights, None, column_groups)
    if is_dask(X):
        X, folds = partitioned_folds(X, y, loss_named(loss), weights, offset, folds, seed)
    data = as_dataset(X, y, loss_named(loss), weights, offset)
    options = SolveOptions.checked(
        data.columns, loss, l1_ratio, penalty_weights, None, intercept, standardize
    ).with_groups(column_groups, False, data.outputs)
    wanted = None if columns is None else _as_positions(columns, data.columns)
    with own_threads(data):
        folded = as_folds(folds, data, seed, X, y)
        return split_intervals(folded, settled(data, options), wanted, level, splits, seed)


def split_intervals(
    folded: FoldedData,
    options: SolveOptions,
    columns: Indices | None = None,
    level: float = 0.95,
    splits: int = 20,
    seed: int = 0,
) -> SelectionIntervals:
    """For rows, or moments, that are numbered by fold."""
    data, folds = folded.data, len(folded.splits)
    _check_supported(folded, options)
    level = as_level(level)
    splits, random = whole_number(splits, "splits", 1), np.random.default_rng(seed)
    if options.loss.quadratic and data.sample is None:
        data = replace(data, moments=data.fold_moments(folds))
    if columns is None:
        columns = _selected(FoldedData.numbered(data, folds), options, None)
    found = np.empty((splits, 5, len(columns)))
    for done, own in enumerate(found if len(columns) else (), 1):
        order = random.permutation(folds)
        first, second = (
            _half(data, order[: folds // 2], folds),
            _half(data, order[folds // 2 :], folds),
        )
        per_term = _ROWS_PER_TERM if options.loss.quadratic else _ROWS_PER_LIKELIHOOD_TERM
        most = second.rows // per_term + np.count_nonzero(options.by_column.penalty_weights == 0)
        with watch(lambda *_: None):
            chosen = _selected(FoldedData.numbered(first, folds // 2), options, int(most))
            own[:4] = _classical(second, options, chosen, columns, (1 + level) / 2)
        own[4] = np.isin(columns, chosen)
        report("Splitting the rows", done, splits)

    estimates, lower, upper, tails, selected = found.swapaxes(0, 1)
    return SelectionIntervals(
        columns,
        np.array([np.nan if np.isnan(own).all() else np.nanmedian(own) for own in estimates.T]),
        np.sort(lower, axis=0)[splits // 2],
        np.sort(upper, axis=0)[(splits - 1) // 2],
        np.minimum(2 * np.sort(tails, axis=0)[(splits - 1) // 2], 1),
        selected.mean(axis=0),
        level,
        names=data.names,
    )


def _check_supported(folded: FoldedData, options: SolveOptions) -> None:
    unsupported = {
        "several targets or classes": folded.data.outputs > 1,
        f"{options.loss.name} loss, which has no standard errors": not options.loss.is_likelihood,
        "l1_ratio=0, which selects nothing": options.l1_ratio == 0,
        "bounds": options.bounded,
    }
    for name in filter(unsupported.get, unsupported):
        raise InputError(f"Intervals after selection cannot be combined with {name}.")
    if not folded.is_partition or len(folded.splits) < _FEWEST_FOLDS:
        raise InputError(
            f"Intervals after selection need at least {_FEWEST_FOLDS} folds that share no rows. "
            "Give a count, or an id for each row."
        )


def _as_positions(columns: ArrayLike, width: int) -> Indices:
    positions = np.atleast_1d(columns)
    whole = positions.ndim == 1 and (positions.dtype.kind in "iu" or not positions.size)
    if not whole or ((positions < 0) | (positions >= width)).any():
        raise InputError(f"columns must list positions in X, from 0 to {width - 1}.")
    return positions.astype(np.intp)


def _half(data: Dataset, kept: Indices, folds: int) -> Dataset:
    """The rows of some folds, which are numbered anew."""
    numbers = np.full(folds, -1)
    numbers[kept] = np.arange(len(kept))
    blocks = None if data.blocks is None else data.blocks.map(partial(_of_folds, numbers))
    if data.moments is not None:
        moments = Moments(*(field[kept] for field in data.moments))
        return replace(data, rows=int(moments.rows.sum()), blocks=blocks, moments=moments)
    assert blocks is not None
    return replace(data, rows=blocks.reduce(_weighted_rows, int.__add__), blocks=blocks)


def _of_folds(numbers: Indices, sample: Sample) -> Sample:
    """The other rows lose their weight, which unlike removing them copies nothing."""
    assert sample.folds is not None
    own = numbers[sample.folds]
    return replace(sample, weights=sample.row_weights() * (own >= 0), folds=np.maximum(own, 0))


def _weighted_rows(sample: Sample) -> int:
    return int(np.count_nonzero(sample.row_weights()))


def _selected(folded: FoldedData, options: SolveOptions, most: int | None) -> Indices:
    validation, _ = tune(folded, options, None, Tuning(max_terms=most))
    return np.flatnonzero(validation.best.coef.ravel())


def _classical(
    data: Dataset, options: SolveOptions, chosen: Indices, columns: Indices, level: float
) -> Floats:
    """Rows of estimates, lower ends, upper ends and p-values, each beside the chosen columns.

    Where these rows cannot estimate a term, its interval is the whole line.
    """
    found = np.tile([[np.nan], [-np.inf], [np.inf], [1.0]], len(columns))
    among = np.isin(columns, chosen)
    for places in [np.flatnonzero(among)] * bool(among.any()) + [*np.argwhere(~among)]:
        used = np.union1d(chosen, columns[places])
        try:
            fits = fit_unpenalized(replace(data, single_output=True), options, used)
        except (SeparationError, AbsentOutcomeError):
            continue
        if fits.inference is None:
            continue
        coef = np.zeros(len(used))
        coef[slice(None) if fits.support is None else fits.support] = fits.coefs[0, 0]
        ends = fits.inference.confidence_intervals(coef, level).T
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.nan_to_num(coef / fits.inference.standard_errors)
        table = np.array([coef, *ends, fits.inference.p_values(ratios)])
        own = table[:, np.searchsorted(used, columns[places])]
        found[:, places] = np.where(np.isnan(own[1]), found[:, places], own)
    return found
