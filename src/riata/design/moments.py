"""Weighted means and covariances of [X y] for each fold, in one pass, mergeable across blocks.

A mean is kept as an anchor (the values of an actual row) plus a small remainder. So an offset of
1e9 cancels exactly, and a constant column has a variance of exactly zero.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design.sample import Sample, refuse_values
from riata.design.skinny import add_dots
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, strict_kernel, subroutine
from riata.support.errors import InputError
from riata.support.native import (
    LANES,
    TRANSPOSED,
    UPPER,
    dsyrk,
    line_of,
    load_lanes,
    prefetch,
    store_lanes,
    transpose_lanes,
)
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Values in a tile of rows, which is centred and multiplied while in the second-level cache.
_TILE = 2**16
# With fewer rows than this in a tile, updating the covariance costs more than the product.
_FEWEST_TILE_ROWS = 256
# Up to this width, packing a tile takes BLAS longer than its faster product saves.
_MOST_COLUMNS_BY_DOTS = 256
# Operations in one kernel call: about 20 ms, so that Ctrl-C is prompt.
_WORK_PER_CALL = 1e9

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
        _absorb(folds, folds, *merged, *other)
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
        _absorb(np.zeros_like(folds), folds, *pooled, *self)
        return pooled


def check_width(columns: int, folds: int) -> None:
    """Refuse row blocks whose moments would be too large to hold and to send."""
    most = min(MOST_BLOCK_COLUMNS, int((_MOST_BLOCK_VALUES / folds) ** 0.5))
    if columns > most:
        limit = f"{most:,}" if most == MOST_BLOCK_COLUMNS else f"{most:,} with {folds:,} folds"
        raise InputError(
            f"X has {columns:,} columns, and the limit for rows read in blocks is {limit}. "
            "Give wider data as one array, which may be sparse or memory-mapped."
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
    threads = min(thread_count(work / 2), rows // (_FEWEST_TILE_ROWS * folds))
    if threads <= 1:
        return accumulate(slice(0, rows))
    total, *rest = parallel_map(accumulate, split_evenly(rows, threads))
    for part in rest:
        _absorb(np.arange(folds), np.arange(folds), *total, *part)
    return total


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
        finite = _accumulate(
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


@kernel
def _accumulate(
    X: NDArray[Any],
    targets: Floats,
    weights: Floats,
    folds: Indices,
    tile_rows: int,
    rows: Floats,
    weight: Floats,
    anchor: Floats,
    remainder: Floats,
    variance: Floats,
    covariance: Floats,
) -> bool:
    """Deal the rows out to their folds, and absorb each fold's rows whenever they fill a tile."""
    columns = X.shape[1]
    waiting = np.empty((len(weight), tile_rows), dtype=np.intp)
    counts = np.zeros(len(weight), dtype=np.intp)
    shares = np.empty(tile_rows)
    # One variable a line, and a spare place for the shift between means. An odd number of cache
    # lines keeps the lines from competing for the same cache sets.
    stride = LANES * (tile_rows // LANES + 1 | 1)
    buffer = np.empty(anchor.shape[1] * stride + LANES)
    skip = LANES - np.intp(buffer.ctypes.data % np.uintp(64)) // 8
    tile = buffer[skip : skip + anchor.shape[1] * stride].reshape(anchor.shape[1], stride)
    for i in range(len(X) + len(weight)):
        if i < len(X):
            if len(weights) and weights[i] == 0:
                continue
            fold = folds[i] if len(folds) else 0
            waiting[fold, counts[fold]] = i
            counts[fold] += 1
            if counts[fold] < tile_rows:
                continue
        else:
            fold = i - len(X)
        chosen = waiting[fold, : counts[fold]]
        counts[fold] = 0
        if len(chosen):
            for k in range(len(chosen)):
                shares[k] = weights[chosen[k]] if len(weights) else 1.0
            _gather(X, chosen, tile[:columns])
            _gather(targets, chosen, tile[columns:])
            rows[fold] += len(chosen)
            weight[fold] = _absorb_tile(
                tile,
                shares[: len(chosen)],
                weight[fold],
                anchor[fold],
                remainder[fold],
                variance[fold],
                covariance[fold],
            )
    finite = True
    for value in variance.flat:
        finite &= bool(value < np.inf)
    return finite


@subroutine
def _gather(source: NDArray[Any], chosen: Indices, tile: Floats) -> None:
    """tile[j, k] = source[chosen[k], j]. Contiguous rows are transposed eight by eight."""
    columns, stride, done = source.shape[1], tile.shape[1], 0
    if columns >= LANES and source.strides[1] == source.itemsize:
        done = len(chosen) - len(chosen) % LANES
        for k in range(0, done, LANES):
            for left in range(0, columns, LANES):
                j = min(left, columns - LANES)
                block = (
                    load_lanes(line_of(source, chosen[k], j), 0),
                    load_lanes(line_of(source, chosen[k + 1], j), 0),
                    load_lanes(line_of(source, chosen[k + 2], j), 0),
                    load_lanes(line_of(source, chosen[k + 3], j), 0),
                    load_lanes(line_of(source, chosen[k + 4], j), 0),
                    load_lanes(line_of(source, chosen[k + 5], j), 0),
                    load_lanes(line_of(source, chosen[k + 6], j), 0),
                    load_lanes(line_of(source, chosen[k + 7], j), 0),
                )
                for line, values in enumerate(transpose_lanes(block)):
                    store_lanes(tile, (j + line) * stride + k, values)
                # Rows are too short for the processor to learn their pattern by itself.
                for ahead in range(k + 2 * LANES, min(k + 3 * LANES, done)):
                    prefetch(line_of(source, chosen[ahead], j), 0)
    for j in range(columns):
        for k in range(np.uintp(done), np.uintp(len(chosen))):
            tile[j, k] = source[np.uintp(chosen[k]), j]


@subroutine
def _absorb_tile(
    tile: Floats,
    shares: Floats,
    weight: float,
    anchor: Floats,
    remainder: Floats,
    variance: Floats,
    covariance: Floats,
) -> float:
    """Centre a tile on its own mean and add it to one fold's moments; return the new weight.

    With shares a and b of the weight, and means δ apart: C = a·C_old + b·C_tile + ab·δδᵀ.
    """
    count = len(shares)
    added, heaviest = 0.0, 0
    for k in range(count):
        added += shares[k]
        if shares[k] > shares[heaviest]:
            heaviest = k
    old, new = weight / (weight + added), added / (weight + added)
    roots = np.empty(count)
    for k in range(count):
        shares[k] /= added
        roots[k] = np.sqrt(new * shares[k])

    for j in range(len(tile)):
        line = line_of(tile, j, 0)
        own_anchor = line[heaviest]
        mean = square = 0.0
        for k in range(count):
            line[k] -= own_anchor
            mean += shares[k] * line[k]
        for k in range(count):
            line[k] = (line[k] - mean) * roots[k]
            square += line[k] * line[k]
        apart = _merge_mean(anchor, remainder, j, own_anchor, mean, old, new)
        line[count] = np.sqrt(old * new) * apart
        variance[j] = old * variance[j] + square + line[count] * line[count]

    p, depth, stride = covariance.shape[1], count + 1, tile.shape[1]
    first = 0
    if p > _MOST_COLUMNS_BY_DOTS:
        dsyrk((UPPER, TRANSPOSED, p, depth, 1.0, tile, stride, old, covariance, p))
        first = p
    for i in range(first, len(tile)):
        for j in range(min(i + 1, p)):
            covariance[i, j] *= old
    for j in range(len(tile)):  # Whole vectors of values leave no slow remainder.
        for k in range(depth, LANES * -(-depth // LANES)):
            tile[j, k] = 0.0
    add_dots(
        tile[first:], 0, tile[:p, : LANES * -(-depth // LANES)], covariance[first:], 0, first == 0
    )
    return weight + added


@strict_kernel
def _merge_mean(
    anchor: Floats,
    remainder: Floats,
    j: int,
    other_anchor: float,
    other_remainder: float,
    own_share: float,
    other_share: float,
) -> float:
    """Merge variable j's mean with another, on the heavier one's anchor; return their distance."""
    apart = (other_anchor - anchor[j]) + (other_remainder - remainder[j])
    if other_share > own_share:
        anchor[j], remainder[j] = other_anchor, other_remainder - own_share * apart
    else:
        remainder[j] += other_share * apart
    return float(apart)


@kernel
def _absorb(
    into: Indices,
    taken: Indices,
    rows: Floats,
    weight: Floats,
    anchor: Floats,
    remainder: Floats,
    variance: Floats,
    covariance: Floats,
    other_rows: Floats,
    other_weight: Floats,
    other_anchor: Floats,
    other_remainder: Floats,
    other_variance: Floats,
    other_covariance: Floats,
) -> None:
    """Add the other moments' fold taken[k] to fold into[k], as in `_absorb_tile`."""
    apart = np.empty(anchor.shape[1])
    for k in range(len(into)):
        a, b = into[k], taken[k]
        if other_weight[b] == 0:
            continue
        total = weight[a] + other_weight[b]
        old, new = weight[a] / total, other_weight[b] / total
        rows[a] += other_rows[b]
        weight[a] = total
        for i in range(len(apart)):
            apart[i] = np.sqrt(old * new) * _merge_mean(
                anchor[a], remainder[a], i, other_anchor[b, i], other_remainder[b, i], old, new
            )
            distance = apart[i]
            variance[a, i] = old * variance[a, i] + new * other_variance[b, i] + distance**2
            line, other_line = covariance[a, i], other_covariance[b, i]
            for j in range(min(i + 1, len(line))):
                line[j] = old * line[j] + new * other_line[j] + distance * apart[j]
