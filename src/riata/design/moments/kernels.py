"""The kernels behind `Moments`, whose fields they take one by one and update in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.dense.kernels import add_dots, empty_lanes
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, strict_kernel, subroutine
from riata.support.native import (
    LANES,
    PLAIN,
    TRANSPOSED,
    UPPER,
    dgemm,
    dsyrk,
    line_of,
    load_lanes,
    prefetch,
    store_lanes,
    transpose_lanes,
)

# Up to this width, packing a tile takes BLAS longer than its faster product saves.
_MOST_COLUMNS_BY_DOTS = 256


@kernel
def accumulate_rows(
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
    waiting = np.empty((len(weight), tile_rows), dtype=np.intp)
    counts = np.zeros(len(weight), dtype=np.intp)
    tile = empty_tile(anchor.shape[1], tile_rows)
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
            sums = rows, weight, anchor, remainder, variance
            old = centre_rows(X, targets, weights, chosen, tile, fold, *sums)
            add_products(tile, len(chosen), old, covariance[fold], (0, X.shape[1]))
    finite = True
    for value in variance.flat:
        finite &= bool(value < np.inf)
    return finite


@kernel
def empty_tile(variables: int, rows: int) -> Floats:
    """One variable a line, and a spare place for the shift between means.

    An odd number of cache lines keeps the lines from competing for the same cache sets.
    """
    return empty_lanes(variables, LANES * (rows // LANES + 1 | 1))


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


@kernel
def centre_rows(
    X: NDArray[Any],
    targets: Floats,
    weights: Floats,
    chosen: Indices,
    tile: Floats,
    fold: int,
    rows: Floats,
    totals: Floats,
    anchors: Floats,
    remainders: Floats,
    variances: Floats,
) -> float:
    """Centre some rows on their own mean in the tile, and add them to a fold's means and variances.

    With shares a and b of the weight, and means δ apart: C = a·C_old + b·C_tile + ab·δδᵀ. The
    tile's products are the last two terms. Returns a.
    """
    count, weight, shares = len(chosen), totals[fold], np.empty(len(chosen))
    anchor, remainder, variance = anchors[fold], remainders[fold], variances[fold]
    _gather(X, chosen, tile[: X.shape[1]])
    _gather(targets, chosen, tile[X.shape[1] :])
    added, heaviest = 0.0, 0
    for k in range(count):
        shares[k] = weights[chosen[k]] if len(weights) else 1.0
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
        for k in range(count + 1, LANES * (count // LANES + 1)):  # Whole vectors are quicker.
            line[k] = 0.0
    rows[fold] += count
    totals[fold] += added
    return float(old)


@kernel
def add_products(
    tile: Floats, count: int, old: float, covariance: Floats, band: tuple[int, int]
) -> None:
    """Finish `centre_rows`, for a band of X's columns. The last band takes the targets too."""
    p, depth, stride, first = covariance.shape[1], count + 1, tile.shape[1], 0
    if p > _MOST_COLUMNS_BY_DOTS:
        top, bottom = band
        own, height, first = tile[top], bottom - top, p if bottom == p else len(tile)
        dsyrk((UPPER, TRANSPOSED, height, depth, 1.0, own, stride, old, covariance[top, top:], p))
        sizes, left = (top, height, depth), covariance[top]
        dgemm((TRANSPOSED, PLAIN, *sizes, 1.0, tile, stride, own, stride, old, left, p))
    for i in range(first, len(tile)):
        for j in range(min(i + 1, p)):
            covariance[i, j] *= old
    lines = tile[:p, : LANES * (count // LANES + 1)]
    add_dots(tile[first:], 0, lines, covariance[first:], 0, first == 0)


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
def absorb_folds(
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
    """Add the other moments' fold taken[k] to fold into[k], as in `centre_rows`."""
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
