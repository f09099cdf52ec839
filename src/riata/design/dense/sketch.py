"""X at one byte a value, whose products with residuals are quick and have a known error.

Column j is middleⱼ + stepⱼ·(qⱼ + eⱼ), for whole numbers |q| ≤ 127, and a vector is t·ρ + d for
16-bit ρ. The products qᵀρ are exact, and by Cauchy and Schwarz the rest is at most
stepⱼ·(‖eⱼ‖‖r‖ + ‖qⱼ‖‖d‖). Most columns lie further than that below their thresholds.
"""

import threading
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from riata.design.dense.matrix import DenseMatrix
from riata.design.dense.pairs import WIDTH, add_pair_products, load_pairs, no_sums, store_sums
from riata.support.arrays import Floats, Mask
from riata.support.compiled import kernel, strict_kernel, subroutine
from riata.support.native import LINES_IN_REGISTERS, line_of, prefetch
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

_LEVELS = 127
# The largest entry of ρ, and the most that their sizes add up to, so that qᵀρ fits 32 bits.
_LARGEST, _LARGEST_TOTAL = 2**15 - 2, 2**31 / _LEVELS / 2
# Columns whose ranges are found and which are then rounded, while they are still in the cache.
_STRIP = 128
# Columns in one kernel call, so that Ctrl-C is prompt.
_PER_CALL = 2**13
_VECTORS = LINES_IN_REGISTERS  # that share each read
_AHEAD = 4096  # bytes: a page, across which the processor would not fetch by itself


class _Rounded(NamedTuple):
    codes: NDArray[np.int8]  # q, as (blocks of columns, pairs of rows, columns in a block × 2)
    middle: Floats
    step: Floats
    error: Floats  # ‖e‖


class Sketch:
    """Of a matrix with all its array's columns. It is filled when it is first used."""

    def __init__(self, matrix: DenseMatrix) -> None:
        self._matrix, self._lock = matrix, threading.Lock()
        self._rounded: _Rounded | None = None

    @classmethod
    def shared(cls, matrix: DenseMatrix) -> "Sketch":
        """The one that another fit of this matrix still holds, as folds differ only in weights."""
        return _in_use.setdefault(id(matrix), cls(matrix))

    def screen(
        self, vectors: Floats, centre: Floats, scale: Floats, lams: Floats, limits: Floats
    ) -> tuple[Floats, Mask]:
        """Roughly scale·(X − centre)ᵀr for each row r of `vectors`; and the doubtful columns.

        For every other column j and each k, the true product is within ±lams[k]·limits[j].
        """
        array, centre = self._matrix.array, sum(self._matrix.shifts, centre)
        with self._lock:
            rounded = self._rounded = self._rounded or _round(array)
        count, rows = vectors.shape
        sizes = np.abs(vectors)
        units = np.maximum(sizes.max(axis=1) / _LARGEST, sizes.sum(axis=1) / _LARGEST_TOTAL)
        units[units == 0] = 1
        scaled = vectors / units[:, None]
        whole = np.zeros((count + -count % _VECTORS, rows + rows % 2), np.int16)
        whole[:count, :rows] = np.rint(scaled)
        # Each entry of d is at most t/2. The margin covers the rounding in this very bound.
        lengths = np.sqrt(np.vecdot(scaled, scaled)) * (1 + 1e-6)
        terms = np.array([units, scaled.sum(axis=1), lengths, lams / units])
        products, doubtful = np.empty((count, len(centre))), np.zeros(len(centre), np.bool_)
        arrays = whole.view(np.int32), terms, *rounded, centre, scale, limits, products, doubtful

        def multiply(blocks: slice) -> None:
            _screen(blocks.start, blocks.stop, *arrays)

        parallel_map(multiply, split_evenly(len(rounded.codes), thread_count(4 * array.size)))
        return products, doubtful


# Results keep their matrix, so it must not keep its sketch.
_in_use: WeakValueDictionary[int, Sketch] = WeakValueDictionary()


def _round(array: NDArray[Any]) -> _Rounded:
    rows, columns = array.shape
    codes = np.empty((-(-columns // WIDTH), -(-rows // 2), 2 * WIDTH), np.int8)
    middle, step, error = table = np.empty((3, columns))
    by_row = array.strides[1] == array.itemsize
    lines = array if by_row else array.T

    def fill(blocks: slice) -> None:
        stop = min(blocks.stop * WIDTH, columns)
        for left in range(blocks.start * WIDTH, stop, _PER_CALL):
            checkpoint()
            _fill(lines, by_row, left, min(left + _PER_CALL, stop), codes.view(np.int64), table)

    parallel_map(fill, split_evenly(len(codes), thread_count(32 * array.size)))
    return _Rounded(codes, middle, step, error)


@strict_kernel
def _fill(
    lines: NDArray[Any], by_row: bool, first: int, stop: int, codes: NDArray[Any], table: Floats
) -> None:
    rows, pairs = lines.shape[0 if by_row else 1], codes.shape[1]
    strip, scratch = np.empty((rows, _STRIP)), np.empty((3, _STRIP))
    low, high, inverse = scratch[0], scratch[1], scratch[2]
    words = np.zeros(_STRIP // 4, np.int64)
    both = words.view(np.int16)  # Single bytes are far slower to write, and to copy.
    for left in range(first, stop, _STRIP):
        width = min(_STRIP, stop - left)
        middle, step, error = table[0, left:], table[1, left:], table[2, left:]
        _read(lines, by_row, left, width, strip)
        for j in range(width):
            low[j], high[j], error[j] = np.inf, -np.inf, 0.0
        for i in range(rows):
            a = line_of(strip, i, 0)
            for j in range(width):
                low[j] = a[j] if a[j] < low[j] else low[j]
                high[j] = a[j] if a[j] > high[j] else high[j]
        for j in range(width):
            middle[j] = (low[j] + high[j]) / 2
            step[j] = max(high[j] - middle[j], middle[j] - low[j], 1e-300) / _LEVELS
            inverse[j] = 1 / step[j]
        for pair in range(pairs):  # An odd last row is repeated, and meets a zero.
            a, b = line_of(strip, 2 * pair, 0), line_of(strip, min(2 * pair + 1, rows - 1), 0)
            for j in range(width):
                u, v = (a[j] - middle[j]) * inverse[j], (b[j] - middle[j]) * inverse[j]
                near_u, near_v = np.rint(u), np.rint(v)
                error[j] += (u - near_u) ** 2 + (v - near_v) ** 2
                both[j] = np.int32(near_u) & 255 | np.int32(near_v) << 8
            for block in range(-(-width // WIDTH)):
                at, start = np.uintp(left // WIDTH + block), np.uintp(WIDTH // 4 * block)
                for j in range(np.uintp(WIDTH // 4)):
                    codes[at, np.uintp(pair), j] = words[start + j]
        for j in range(width):
            error[j] = np.sqrt(error[j])


@subroutine
def _read(lines: NDArray[Any], by_row: bool, left: int, width: int, strip: Floats) -> None:
    if by_row:
        for i in range(len(strip)):
            source, target = line_of(lines, i, left), line_of(strip, i, 0)
            for j in range(0, width, 8):
                prefetch(line_of(lines, i + 4, left), j)
            for j in range(width):
                target[j] = source[j]
        return
    for top in range(0, len(strip), 16):
        for j in range(np.uintp(width)):
            for i in range(np.uintp(top), np.uintp(min(top + 16, len(strip)))):
                strip[i, j] = lines[np.uintp(left) + j, i]


@kernel
def _screen(
    first: int,
    stop: int,
    vectors: NDArray[np.int32],
    terms: Floats,
    codes: NDArray[np.int8],
    middle: Floats,
    step: Floats,
    error: Floats,
    centre: Floats,
    scale: Floats,
    limits: Floats,
    products: Floats,
    doubtful: Mask,
) -> None:
    """`terms` are t, and then Σr, ‖r‖ and lam, each in units of t. `vectors` hold ρ in pairs."""
    pairs, run = codes.shape[1], _STRIP // WIDTH
    sums = np.empty((_VECTORS, _STRIP), np.int32)
    rounding = float(_LEVELS * pairs)  # ‖q‖‖d‖ ≤ 127√n · t√n/2
    for start in range(first, stop, run):
        blocks = min(run, stop - start)
        part = slice(start * WIDTH, (start + blocks) * WIDTH)
        for top in range(0, len(vectors), _VECTORS):
            for block in range(blocks):
                a = b = c = d = e = f = g = h = no_sums()
                for pair in range(np.uintp(pairs)):
                    place = ((start + block) * pairs + np.intp(pair)) * 2 * WIDTH
                    x = load_pairs(codes, place)
                    prefetch(codes, place + _AHEAD)
                    a = add_pair_products(a, x, line_of(vectors, top, 0)[pair])
                    b = add_pair_products(b, x, line_of(vectors, top + 1, 0)[pair])
                    c = add_pair_products(c, x, line_of(vectors, top + 2, 0)[pair])
                    d = add_pair_products(d, x, line_of(vectors, top + 3, 0)[pair])
                    if _VECTORS > 4:
                        e = add_pair_products(e, x, line_of(vectors, top + 4, 0)[pair])
                        f = add_pair_products(f, x, line_of(vectors, top + 5, 0)[pair])
                        g = add_pair_products(g, x, line_of(vectors, top + 6, 0)[pair])
                        h = add_pair_products(h, x, line_of(vectors, top + 7, 0)[pair])
                for k in range(_VECTORS):
                    store_sums(sums, k * _STRIP + block * WIDTH, (a, b, c, d, e, f, g, h)[k])
            middles, steps, errors = middle[part], step[part], error[part]
            centres, scales, bounds, flags = centre[part], scale[part], limits[part], doubtful[part]
            for k in range(top, min(top + _VECTORS, len(products))):
                unit, total, length, lam = terms[0, k], terms[1, k], terms[2, k], terms[3, k]
                out, exact = line_of(products, k, start * WIDTH), line_of(sums, k - top, 0)
                for j in range(len(flags)):
                    value = scales[j] * (steps[j] * exact[j] + (middles[j] - centres[j]) * total)
                    slack = scales[j] * steps[j] * (errors[j] * length + rounding)
                    flags[j] |= not abs(value) + slack <= lam * bounds[j]
                    out[j] = value * unit
