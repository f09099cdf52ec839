"""Moments of separate columns, as frames hold them, without first making one array of them."""

from collections.abc import Sequence

from riata.design.dense.kernels import empty_lanes
from riata.design.dense.matrix import DenseMatrix
from riata.design.moments.moments import Moments, add_rows, rows_in_tile
from riata.design.sample import Sample
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES, load_lanes, store_lanes, transpose_lanes


def moments_of_columns(
    columns: Sequence[Floats], targets: Floats, weights: Floats | None, ids: Indices, folds: int
) -> Moments:
    """Each fold's moments, on one thread. The columns are contiguous and read-only.

    Folds are dealt fastest from rows, so a tile's worth for each fold is turned into rows at a
    time, in a buffer that stays in the cache.
    """
    (rows, outputs), width = targets.shape, len(columns)
    moments = Moments.zeros(folds, width, outputs)
    step = rows_in_tile(rows, width + outputs) * folds
    padded = [*columns, *(columns[0] for _ in range(-width % LANES))]
    groups = {left: tuple(padded[left : left + LANES]) for left in range(0, width, LANES)}
    buffer = empty_lanes(min(step, rows), len(padded))
    for start in range(0, rows, step):
        part = slice(start, start + step)
        chunk = buffer[: rows - start]
        for left, group in groups.items():
            _interleave(group, start, chunk, left)
        shares = None if weights is None else weights[part]
        sample = Sample(DenseMatrix(chunk[:, :width]), targets[part], shares, folds=ids[part])
        add_rows(moments, sample, slice(0, len(chunk)))
    return moments


@kernel
def _interleave(columns: tuple[Floats, ...], start: int, rows: Floats, left: int) -> None:
    """rows[i, left + j] = columns[j][start + i], for `LANES` columns."""
    a, b, c, d, e, f, g, h = columns
    count, stride = rows.shape
    done = count - count % LANES
    for i in range(0, done, LANES):
        at = start + i
        block = (
            load_lanes(a, at),
            load_lanes(b, at),
            load_lanes(c, at),
            load_lanes(d, at),
            load_lanes(e, at),
            load_lanes(f, at),
            load_lanes(g, at),
            load_lanes(h, at),
        )
        for line, values in enumerate(transpose_lanes(block)):
            store_lanes(rows, (i + line) * stride + left, values)
    for j in range(LANES):
        for i in range(done, count):
            rows[i, left + j] = columns[j][start + i]
