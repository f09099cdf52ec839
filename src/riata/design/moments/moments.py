"""Weighted means and covariances of [X y] for each fold, in one pass, mergeable across blocks.

A mean is kept as an anchor (the values of an actual row) plus a small remainder. So an offset of
1e9 cancels exactly, and a constant column has a variance of exactly zero.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from riata.design.moments.kernels import (
    absorb_folds,
    accumulate_rows,
    add_products,
    centre_rows,
    empty_tile,
)
from riata.design.sample import Sample, refuse_values
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Values in a tile of rows, which is centred and multiplied while in the second-level cache.
_TILE = 2**16
# With fewer rows than this in a tile, updating the covariance costs more than the product.
_FEWEST_TILE_ROWS = 256
# Operations in one kernel call: about 20 ms, so that Ctrl-C is prompt.
_WORK_PER_CALL = 1e9
# Folds' covariance matrices above this share of X are too large for each thread to have its own.
_LARGE_SHARE = 1 / 16
# From this many columns, threads share a single matrix if their own would take this share of X.
_FEWEST_BANDED, _BANDED_SHARE = 768, 1 / 4

# Rows that are not all in memory are fitted through a columns × columns matrix for each fold.
# These limits are 512 MB for one such matrix, and 2 GB for those of all folds.
MOST_BLOCK_COLUMNS = 8000
_MOST_BLOCK_VALUES = 250_000_000

_NO_WEIGHTS = np.empty(0)
_NO_FOLDS = np.empty(0, dtype=np.intp)


class Moments(NamedTuple):
    """Each field has one entry for each fold. Of the q variables, X's p columns come first."""

    rows: Floats  # rows of positive weight
    weight: Floats
    anchor: Floats  # (folds, q)
    remainder: Floats  # (folds, q): the mean less the anchor
    variance: Floats  # (folds, q)
    covariance: Floats  # (folds, q, p), of which only the lower triangle is kept

    @classmethod
    def zeros(cls, folds: int, columns: int, outputs: int) -> "Moments":
        variables = columns + outputs
        vectors = np.zeros((3, folds, variables))
        totals = np.zeros((2, folds))
        covariance = np.zeros((folds, variables, columns))
        return cls(totals[0], totals[1], vectors[0], vectors[1], vectors[2], covariance)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, fold by fold."""
        merged = Moments(*(field.copy() for field in self))
        folds = np.arange(len(self.weight))
        absorb_folds(folds, folds, *merged, *other)
        return merged

    def of_columns(self, columns: Sequence[int] = ()) -> "Moments":
        """Of the targets and only these columns, which are in ascending order."""
        _, variables, p = self.covariance.shape
        used = np.array([*columns, *range(p, variables)], dtype=np.intp)
        anchor, remainder, variance = (field.take(used, axis=1) for field in self[2:5])
        covariance = self.covariance.take(used, axis=1).take(used[: len(columns)], axis=2)
        return Moments(self.rows, self.weight, anchor, remainder, variance, covariance)

    def pool(self, folds: Indices | None = None) -> "Moments":
        """The given folds (all by default) as one. Nothing is subtracted, so no digits are lost."""
        if folds is None:
            if len(self.weight) == 1:
                return self
            folds = np.arange(len(self.weight))
        _, variables, columns = self.covariance.shape
        pooled = Moments.zeros(1, columns, variables - columns)
        absorb_folds(np.zeros_like(folds), folds, *pooled, *self)
        return pooled


def check_width(columns: int, folds: int) -> None:
    """Refuse row blocks whose moments would be too large to hold and to send."""
    most = min(MOST_BLOCK_COLUMNS, int((_MOST_BLOCK_VALUES / folds) ** 0.5))
    if columns > most:
        limit = f"{most:,}" if most == MOST_BLOCK_COLUMNS else f"{most:,} with {folds:,} folds"
        raise InputError(
            f"X has {columns:,} columns, and the limit for rows read in blocks is {limit}. "
            "Use fewer folds, or give wide data as one array, which may be sparse or memory-mapped."
        )


def moments_of(sample: Sample, folds: int = 1) -> Moments:
    """The moments of each of the sample's `folds`, or of all its rows as one."""
    rows, columns = sample.matrix.shape
    outputs = sample.targets.shape[1]

    def accumulate(part: slice) -> Moments:
        moments = Moments.zeros(folds, columns, outputs)
        add_rows(moments, sample, part)
        return moments

    # Each thread fills a covariance matrix of its own, which takes rows enough to repay.
    work = rows * _work_per_row(columns, outputs)
    large = folds > 1 and sample.folds is not None and folds * columns > rows * _LARGE_SHARE
    if large and thread_count(work / 2) > 1:
        return _fold_by_fold(sample, folds, work)
    threads = min(thread_count(work / 2), rows // (_FEWEST_TILE_ROWS * folds))
    if threads <= 1:
        return accumulate(slice(0, rows))
    if folds == 1 and columns >= _FEWEST_BANDED and threads * columns > rows * _BANDED_SHARE:
        return _band_by_band(sample, thread_count(work / 2))
    total, *rest = parallel_map(accumulate, split_evenly(rows, threads))
    for part in rest:
        absorb_folds(np.arange(folds), np.arange(folds), *total, *part)
    return total


def _fold_by_fold(sample: Sample, folds: int, work: float) -> Moments:
    """Threads take whole folds, and so share one set of covariance matrices."""
    rows, columns = sample.matrix.shape
    moments, weights = Moments.zeros(folds, columns, sample.targets.shape[1]), sample.row_weights()

    def accumulate(some: slice) -> None:
        assert sample.folds is not None
        own = weights * ((some.start <= sample.folds) & (sample.folds < some.stop))
        add_rows(moments, replace(sample, weights=own), slice(0, rows))

    parallel_map(accumulate, split_evenly(folds, thread_count(work / 2)))
    return moments


def _band_by_band(sample: Sample, threads: int) -> Moments:
    """Threads take bands of the covariance matrix, of equal area, for each tile of rows in turn."""
    columns, outputs = sample.matrix.shape[1], sample.targets.shape[1]
    moments, weights = Moments.zeros(1, columns, outputs), sample.row_weights()
    cuts = np.unique((columns * np.sqrt(np.linspace(0, 1, threads + 1))).astype(int)).tolist()
    tile, used = empty_tile(columns + outputs, _FEWEST_TILE_ROWS), np.flatnonzero(weights)
    for start in range(0, len(used), _FEWEST_TILE_ROWS):
        checkpoint()
        chosen = used[start : start + _FEWEST_TILE_ROWS]
        gapless = chosen[-1] - chosen[0] < len(chosen)
        part = sample.take(slice(chosen[0], chosen[-1] + 1) if gapless else chosen)
        given = part.matrix.dense_rows(slice(None)), part.targets, part.row_weights()
        old = centre_rows(*given, np.arange(len(chosen)), tile, 0, *moments[:5])
        add = partial(add_products, tile, len(chosen), old, moments.covariance[0])
        parallel_map(add, pairwise(cuts))
    if not np.isfinite(moments.variance).all():
        refuse_values(sample.matrix)
    return moments


def add_rows(moments: Moments, sample: Sample, part: slice) -> None:
    """Add some of the sample's rows to the moments, in place and on one thread."""
    rows, columns = sample.matrix.shape
    outputs, folds = sample.targets.shape[1], len(moments.weight)
    tile_rows = rows_in_tile(rows, columns + outputs)
    step = tile_rows * folds
    if sample.matrix.stored == rows * columns:
        step *= max(1, int(_WORK_PER_CALL / (_work_per_row(columns, outputs) * step)))
    for start in range(part.start, part.stop, step):
        checkpoint()
        chunk = slice(start, min(start + step, part.stop))
        finite = accumulate_rows(
            sample.matrix.dense_rows(chunk),
            sample.targets[chunk],
            _NO_WEIGHTS if sample.weights is None else sample.weights[chunk],
            _NO_FOLDS if folds == 1 or sample.folds is None else sample.folds[chunk],
            tile_rows,
            *moments,
        )
        if not finite:
            refuse_values(sample.matrix)


def rows_in_tile(rows: int, variables: int) -> int:
    """How many rows of one fold are centred and multiplied together."""
    return max(1, min(rows, max(_FEWEST_TILE_ROWS, _TILE // variables)))


def _work_per_row(columns: int, outputs: int) -> int:
    return (columns + outputs) * (columns + 64)  # Moving a value costs about 64 operations.
