"""Which rows train and which are held out."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design import Dataset, LocalBlocks, Sample
from riata.support.arrays import Floats, Indices, check_length, place
from riata.support.errors import InputError

# Runs of rows drawn from one generator. It bounds the work wasted by starting in mid-stream.
_RUNS_PER_STREAM = 4096


def shuffled_folds(rows: int, count: int, seed: int, first_row: int = 0) -> Indices:
    """Each run of `count` consecutive rows is dealt to the folds in an order of its own.

    So the folds are balanced, and a row's fold depends only on its position: not on how many rows
    follow, nor on how they are divided into blocks.
    """
    length, stop = _RUNS_PER_STREAM * count, first_row + rows
    folds = np.empty(rows, dtype=np.intp)
    for start in range(first_row - first_row % length, stop, length):
        runs = min(-((start - stop) // count), _RUNS_PER_STREAM)
        ordered = np.arange(count)[None].repeat(runs, axis=0)
        dealt = np.random.default_rng([seed, start // length]).permuted(
            ordered, axis=1, out=ordered
        )
        low, high = max(start, first_row), min(start + length, stop)
        folds[low - first_row : high - first_row] = dealt.ravel()[low - start : high - start]
    return folds


def stratified_folds(labels: NDArray[Any], count: int, seed: int) -> Indices:
    """Shuffled folds that share out every class evenly, as well as the rows."""
    _, strata, totals = np.unique(labels, return_inverse=True, return_counts=True)
    return deal_strata(strata, count, seed, np.zeros_like(totals), totals)


def deal_strata(
    strata: Indices, count: int, seed: int, before: Indices, totals: Indices
) -> Indices:
    """For one block, given how many rows of each stratum come `before` it and in all blocks.

    Each stratum is dealt in runs, as by `shuffled_folds`. The rows too few for a last run go to
    the next folds in turn, carrying on from one stratum to the next.
    """
    folds, order = np.empty(len(strata), dtype=np.intp), np.argsort(strata, kind="stable")
    sizes, (runs, spare) = np.bincount(strata, minlength=len(totals)), np.divmod(totals, count)
    ends, first_runs, first_spare = sizes.cumsum(), runs.cumsum() - runs, spare.cumsum() - spare
    for k in np.flatnonzero(sizes):
        rows = order[ends[k] - sizes[k] : ends[k]]
        in_runs = int(np.clip(runs[k] * count - before[k], 0, len(rows)))
        if in_runs:
            position = int(first_runs[k] * count + before[k])
            folds[rows[:in_runs]] = shuffled_folds(in_runs, count, seed, position)
        turns = np.random.default_rng([seed, first_spare[k], 1]).permutation(spare[k])
        taken = max(before[k] - runs[k] * count, 0)
        folds[rows[in_runs:]] = (first_spare[k] + turns[taken:][: len(rows) - in_runs]) % count
    return folds


def strata_of(sample: Sample) -> Indices:
    """Each row's class, from 1. Rows without weight form class 0, and so displace no others."""
    targets = sample.targets
    labels = targets.argmax(axis=1) if targets.shape[1] > 1 else targets[:, 0].astype(np.intp)
    return np.where(sample.row_weights() > 0, labels + 1, 0)


class RowSplit(NamedTuple):
    """Views of a block in which only the training rows, or only the held-out ones, have weight."""

    train: Callable[[Sample], Sample]
    test: Callable[[Sample], Sample]


@dataclass
class FoldedData:
    """Splits of a dataset. In a partition, split k holds out the rows whose fold is k."""

    data: Dataset
    splits: list[RowSplit]
    is_partition: bool

    @classmethod
    def numbered(cls, data: Dataset, count: int) -> "FoldedData":
        """For data whose rows, or moments, are already assigned to folds."""
        splits = [
            RowSplit(partial(_by_fold, k, False), partial(_by_fold, k, True)) for k in range(count)
        ]
        return cls(data, splits, True)


def as_folds(folds: Any, data: Dataset, seed: int, X: Any, y: Any) -> FoldedData:
    """From a count, "loo", an id for each row, a scikit-learn splitter, or a list of its splits."""
    sample = data.sample
    if sample is None or sample.folds is not None:
        if isinstance(folds, str) and sample is None:
            raise InputError(
                f"folds is {folds!r}, but for rows that are not in memory, leave-one-out is "
                "limited to ridge and least squares. Use a number of folds."
            )
        if not isinstance(folds, Integral):
            raise InputError("These rows already have their folds. Give only the number of folds.")
        return FoldedData.numbered(data, int(folds))
    rows = len(sample.targets)
    if isinstance(folds, str):
        if folds != "loo":
            raise InputError(
                f'folds is {folds!r}. Use a count, "loo", an id for each row or a splitter.'
            )
        ids = np.arange(rows)
    elif isinstance(folds, Integral):
        stratify = data.classes is not None or sample.times is not None
        ids = _dealt(sample, stratify, check_fold_count(int(folds), seed), seed)
    elif hasattr(folds, "split"):
        try:
            pairs = list(folds.split(X, y))
        except ValueError as error:
            remedy = "If it needs groups, pass list(splitter.split(X, y, groups)) as folds."
            raise InputError(f"The splitter refused these rows: {error} {remedy}") from error
        return _from_pairs(data, sample, pairs)
    elif not hasattr(folds, "__iter__"):
        raise InputError(f"folds is {folds!r}. Use a whole number, such as 10.")
    else:
        listed = folds if hasattr(folds, "shape") else list(folds)
        if isinstance(listed, list) and listed and isinstance(listed[0], (tuple, list)):
            return _from_pairs(data, sample, listed)
        ids = _from_ids(np.asarray(listed), rows)
    return _partition(data, sample, ids)


def check_fold_count(count: int, seed: int) -> int:
    if count < 2:
        raise InputError(f"folds is {count}. Use at least 2.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}. Use a whole number, 0 or more.")
    return count


def _dealt(sample: Sample, stratify: bool, count: int, seed: int) -> Indices:
    rows = len(sample.targets)
    if not stratify:
        return shuffled_folds(rows, min(count, rows), seed)
    return stratified_folds(strata_of(sample), min(count, rows), seed)


def _from_ids(ids: NDArray[Any], rows: int) -> Indices:
    distinct = distinct_ids(ids)
    check_length(ids, "folds", rows)
    return np.searchsorted(distinct, ids)


def distinct_ids(ids: NDArray[Any]) -> NDArray[Any]:
    """The fold ids in use, sorted."""
    if ids.ndim != 1:
        raise InputError(f"folds has shape {ids.shape}. Give one fold id for each row.")
    if ids.dtype == object:
        # An id is of the commonest type, or any number if that is one; None and NaN are not.
        common = Counter(map(type, ids)).most_common(1)[0][0] if len(ids) else int
        kind = Real if issubclass(common, Real) or common is type(None) else common
        usable = np.array([isinstance(each, kind) and str(each) != "nan" for each in ids])
    else:
        usable = ids == ids
    if not usable.all():
        raise InputError(
            f"folds has no id{place(int(usable.argmin()))}. Give it one like the rest."
        )
    return np.unique(ids)


def _partition(data: Dataset, sample: Sample, ids: Indices) -> FoldedData:
    assigned = replace(data, blocks=LocalBlocks([replace(sample, folds=ids)]))
    return FoldedData.numbered(assigned, int(ids.max()) + 1)


def _from_pairs(data: Dataset, sample: Sample, pairs: list[Any]) -> FoldedData:
    rows = np.arange(len(sample.targets))
    try:
        pairs = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except (IndexError, ValueError) as error:
        raise InputError(
            f"Each split must be a pair of training and held-out rows: {error}."
        ) from None
    if not pairs:
        raise InputError("folds has no splits. Give at least one.")
    ids = np.full(len(rows), -1)
    for k, (_, test) in enumerate(pairs):
        ids[test] = k
    each_once = ids.min() >= 0 and sum(len(test) for _, test in pairs) == len(rows)
    if each_once and all(
        np.array_equal(np.bincount(train, minlength=len(rows)), ids != k)
        for k, (train, _) in enumerate(pairs)
    ):
        return _partition(data, sample, ids)
    return FoldedData(
        data,
        [RowSplit(partial(_by_rows, train), partial(_by_rows, test)) for train, test in pairs],
        False,
    )


def _by_fold(fold: int, held_out: bool, sample: Sample) -> Sample:
    return _weighted(sample, (sample.folds == fold) == held_out)


def _by_rows(rows: Indices, sample: Sample) -> Sample:
    return _weighted(sample, np.bincount(rows, minlength=len(sample.targets)))


def _weighted(sample: Sample, counts: Any) -> Sample:
    weights: Floats = sample.row_weights() * counts
    return replace(sample, weights=weights, folds=None)
