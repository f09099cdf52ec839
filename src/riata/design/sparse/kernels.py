"""Products with a matrix stored by column, for eight or sixteen vectors side by side in lanes.

One that is stored by row is its transpose stored by column, so `gather` and `scatter` change roles.
"""

import numpy as np

from riata.design.dense.kernels import empty_lanes
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, strict_kernel, subroutine
from riata.support.native import (
    LANES,
    add_multiple,
    borrowed,
    line_of,
    load_lanes,
    store_lanes,
    transpose_lanes,
)

# Columns whose coefficients are laid out in lanes at once.
_STRIP = 32


@kernel
def turn(source: Floats, out: Floats) -> None:
    """out = sourceᵀ, where both have room. The rest of `out` is left as it is."""
    _turn_part(source, 0, out, 0, min(len(source), out.shape[1]), min(source.shape[1], len(out)))


@subroutine
def _turn_part(source: Floats, left: int, out: Floats, place: int, rows: int, columns: int) -> None:
    """out[j, place + i] = source[i, left + j]."""
    source, out = borrowed(source), borrowed(out)
    from_step, to_step = source.shape[1], out.shape[1]
    whole_rows, whole_columns = rows - rows % LANES, columns - columns % LANES
    for i in range(0, whole_rows, LANES):
        for j in range(0, whole_columns, LANES):
            at = i * from_step + left + j
            tile = transpose_lanes((
                load_lanes(source, at), load_lanes(source, at + from_step),
                load_lanes(source, at + 2 * from_step), load_lanes(source, at + 3 * from_step),
                load_lanes(source, at + 4 * from_step), load_lanes(source, at + 5 * from_step),
                load_lanes(source, at + 6 * from_step), load_lanes(source, at + 7 * from_step),
            ))  # fmt: skip
            for k, line in enumerate(tile):
                store_lanes(out, (j + k) * to_step + place + i, line)
    for j in range(whole_columns, columns):
        for i in range(whole_rows):
            out[j, place + i] = source[i, left + j]
    for i in range(whole_rows, rows):
        for j in range(columns):
            out[j, place + i] = source[i, left + j]


@kernel
def first_entries(starts: Indices, rows: Indices, row: int) -> Indices:
    """The first entry of each column at or below `row`."""
    cuts = starts[:-1].copy()
    for j in range(len(cuts)):
        for entry in range(starts[j], starts[j + 1]):
            cuts[j] += rows[entry] < row
    return cuts


@kernel
def scatter(
    starts: Indices,
    stops: Indices,
    rows: Indices,
    values: Floats,
    coefs: Floats,
    base: Floats,
    weights: Floats,
    out: Floats,
    band: tuple[int, int],
    span: tuple[int, int],
) -> None:
    """out[i, k] = wᵢ(base[k] + Σⱼ xᵢⱼ · coefs[k, j]), over a span of columns.

    It is for a band of rows, whose entries are those from `starts` to `stops`.
    """
    lanes = out.shape[1]
    buffer, used = np.zeros((_STRIP, lanes)), np.empty(_STRIP, dtype=np.bool_)
    zero = load_lanes(buffer, 0)
    for k in range(len(base)):
        buffer[0, k] = base[k]
    for i in range(band[0], band[1]):
        for lane in range(0, lanes, LANES):
            store_lanes(out, i * lanes + lane, load_lanes(buffer, lane))
    for left in range(span[0], span[1], _STRIP):
        width = min(_STRIP, span[1] - left)
        used[:] = False
        for k in range(len(coefs)):
            line = line_of(coefs, k, left)
            for j in range(width):
                used[j] |= line[j] != 0
        _turn_part(coefs, left, buffer, 0, len(coefs), width)
        for j in range(width):
            if used[j]:
                low, high = (
                    load_lanes(buffer, j * lanes),
                    load_lanes(buffer, (j + 1) * lanes - LANES),
                )
                for entry in range(starts[left + j], stops[left + j]):
                    at, value = np.intp(rows[entry]) * lanes, values[entry]
                    store_lanes(out, at, add_multiple(load_lanes(out, at), value, low))
                    if lanes > LANES:
                        at += LANES
                        store_lanes(out, at, add_multiple(load_lanes(out, at), value, high))
    for i in range(band[0], band[1] if len(weights) else 0):
        for at in range(i * lanes, (i + 1) * lanes, LANES):
            store_lanes(out, at, add_multiple(zero, weights[i], load_lanes(out, at)))


@kernel
def gather(
    starts: Indices,
    stops: Indices,
    rows: Indices,
    values: Floats,
    vectors: Floats,
    base: Floats,
    out: Floats,
    span: tuple[int, int],
) -> None:
    """out[k, j] = base[k] + Σᵢ xᵢⱼ · vectors[i, k], for a span of columns. `base` may be empty."""
    lanes, buffer = vectors.shape[1], np.zeros((_STRIP, 2 * LANES))
    for k in range(len(base)):
        buffer[0, k] = base[k]
    low_base, high_base = load_lanes(buffer, 0), load_lanes(buffer, LANES)
    for left in range(span[0], span[1], _STRIP):
        width = min(_STRIP, span[1] - left)
        for j in range(width):
            low, high = low_base, high_base
            for entry in range(starts[left + j], stops[left + j]):
                at, value = np.intp(rows[entry]) * lanes, values[entry]
                low = add_multiple(low, value, load_lanes(vectors, at))
                if lanes > LANES:
                    high = add_multiple(high, value, load_lanes(vectors, at + LANES))
            store_lanes(buffer, 2 * j * LANES, low)
            store_lanes(buffer, (2 * j + 1) * LANES, high)
        _turn_part(buffer, 0, out, left, width, len(out))


@strict_kernel  # Sums in vector registers would need gathers, which are slower.
def add_power_sums(
    starts: Indices, places: Indices, values: Floats, weights: Floats, by_row: bool, out: Floats
) -> None:
    """Add Σ w·x and Σ w·x² of each column to the two rows of `out`, from either storage."""
    for line in range(len(starts) - 1):
        total = square = 0.0
        for entry in range(starts[line], starts[line + 1]):
            place, value = places[entry], values[entry]
            if by_row:
                out[0, place] += weights[line] * value
                out[1, place] += weights[line] * value * value
            else:
                total += weights[place] * value
                square += weights[place] * value * value
        if not by_row:
            out[0, line], out[1, line] = out[0, line] + total, out[1, line] + square


@kernel
def add_cross(
    starts: Indices,
    rows: Indices,
    values: Floats,
    weights: Floats,
    other_starts: Indices,
    other_columns: Indices,
    other_values: Floats,
    out: Floats,
) -> None:
    """out[j, k] += Σᵢ wᵢ xᵢⱼ zᵢₖ, with X stored by column and Z by row."""
    for j in range(len(out)):
        line = out[j]
        for entry in range(starts[j], starts[j + 1]):
            i = np.intp(rows[entry])
            factor = weights[i] * values[entry]
            for other in range(np.uintp(other_starts[i]), np.uintp(other_starts[i + 1])):
                line[np.uintp(other_columns[other])] += factor * other_values[other]


@kernel
def normal_product(
    starts: Indices,
    stops: Indices,
    band: tuple[int, int],
    rows: Indices,
    values: Floats,
    mean: Floats,
    inverse: Floats,
    weights: Floats,
    vectors: Floats,
) -> Floats:
    """One band of rows' share of `Matrix.normal_operator`'s product, with `weights` in lanes."""
    count, columns = len(vectors), len(mean)
    scaled, sums = np.empty((count, columns)), np.zeros(LANES)
    for k in range(count):
        level = vectors[k, columns] if vectors.shape[1] > columns else 0.0
        for j in range(columns):
            scaled[k, j] = vectors[k, j] * inverse[j]
            level -= scaled[k, j] * mean[j]
        sums[k] = level
    fitted, total = empty_lanes(len(weights), LANES), load_lanes(np.zeros(LANES), 0)
    scatter(starts, stops, rows, values, scaled, sums, sums[:0], fitted, band, (0, columns))
    flat, flat_weights = fitted[band[0] : band[1]].ravel(), weights[band[0] : band[1]].ravel()
    for i in range(len(flat)):
        flat[i] *= flat_weights[i]
    for i in range(0, len(flat), LANES):
        total = add_multiple(total, 1.0, load_lanes(flat, i))
    store_lanes(sums, 0, total)
    out = np.empty(vectors.shape)
    gather(starts, stops, rows, values, fitted, sums[:0], out, (0, columns))
    for k in range(count):
        line, level = out[k], sums[k]
        for j in range(columns):
            line[j] = (line[j] - mean[j] * level) * inverse[j]
        for j in range(columns, len(line)):
            line[j] = level
    return out
