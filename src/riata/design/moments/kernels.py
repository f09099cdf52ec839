"""The kernels behind `Moments`, whose fields they take one by one and update in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design.dense.kernels import add_dots
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, strict_kernel, subroutine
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
