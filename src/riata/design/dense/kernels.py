"""Products of a dense matrix with a few vectors, at the speed at which memory can be read.

BLAS first copies the matrix into a packed form, which takes longer than so thin a product itself,
and accepts only floats. These kernels read any dtype in place. `lines` are the matrix's rows or
its columns, whichever lie contiguously.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats
from riata.support.compiled import kernel
from riata.support.native import (
    LANES,
    LINES_IN_REGISTERS,
    add_multiple,
    line_of,
    load_lanes,
    prefetch,
    store_lanes,
)

# The stretch of a line that is worked on at once, so that the vectors' part stays in cache.
_RUN = 1024
# Lines read side by side: enough to amortize the sums' loads and stores, few enough to prefetch.
_STREAMS = 16
# Lines that meet four vectors at once. Their sums and operands just fit in 32 registers, or in 16.
_ABREAST = 4 if LINES_IN_REGISTERS > 4 else 3


@kernel
def empty_lanes(rows: int, width: int) -> Floats:
    """An array that starts a cache line, so that no vector of its rows straddles two."""
    buffer = np.empty(rows * width + LANES)
    skip = LANES - np.intp(buffer.ctypes.data % np.uintp(64)) // 8
    return buffer[skip : skip + rows * width].reshape(rows, width)


@kernel
def add_dots(
    vectors: Floats, start: int, lines: NDArray[Any], out: Floats, first: int, triangular: bool
) -> None:
    """out[k, first + i] += vectors[k, start:] · lines[i]; if `triangular`, only for i ≤ k.

    Four vectors meet several lines at a time, so that each load feeds about two multiplications.
    """
    count, length = lines.shape
    last_line, last_vector = count - 1, len(vectors) - 1
    run = _RUN if len(vectors) > _STREAMS else 4 * _RUN  # Each new stretch restarts prefetching.
    for left in range(0, length, run):
        for i in range(0, count, _ABREAST):
            a, b = line_of(lines, i, left), line_of(lines, min(i + 1, last_line), left)
            c = line_of(lines, min(i + 2, last_line), left)
            d = line_of(lines, min(i + 3, last_line), left)
            for k in range(i if triangular else 0, len(vectors), 4):
                s = line_of(vectors, k, start + left)
                t = line_of(vectors, min(k + 1, last_vector), start + left)
                u = line_of(vectors, min(k + 2, last_vector), start + left)
                v = line_of(vectors, min(k + 3, last_vector), start + left)
                sa = sb = sc = sd = ta = tb = tc = td = ua = ub = uc = ud = va = vb = vc = vd = 0.0
                for j in range(min(run, length - left)):
                    aj, bj, cj, sj, tj, uj, vj = a[j], b[j], c[j], s[j], t[j], u[j], v[j]
                    sa, sb, sc = sa + sj * aj, sb + sj * bj, sc + sj * cj
                    ta, tb, tc = ta + tj * aj, tb + tj * bj, tc + tj * cj
                    ua, ub, uc = ua + uj * aj, ub + uj * bj, uc + uj * cj
                    va, vb, vc = va + vj * aj, vb + vj * bj, vc + vj * cj
                    if _ABREAST > 3:
                        dj = d[j]
                        sd, td, ud, vd = sd + sj * dj, td + tj * dj, ud + uj * dj, vd + vj * dj
                sums = sa, sb, sc, sd, ta, tb, tc, td, ua, ub, uc, ud, va, vb, vc, vd
                for row in range(min(4, len(vectors) - k)):
                    stop = min(count, k + row + 1) if triangular else count
                    for column in range(min(_ABREAST, stop - i)):
                        out[k + row, first + i + column] += sums[4 * row + column]


@kernel
def add_multiples(
    vectors: Floats, start: int, lines: NDArray[Any], out: Floats, first: int
) -> None:
    """out[k, first:] += Σᵢ vectors[k, start + i] · lines[i], several vectors at a time."""
    count, length = lines.shape
    factors, sums = np.zeros((_STREAMS, len(vectors) + -len(vectors) % LANES)), np.zeros(LANES)
    zero = load_lanes(sums, 0)
    for left in range(0, length, _RUN):
        right = min(left + _RUN, length)
        whole = right - (right - left) % LANES
        for top in range(0, count, _STREAMS):
            bottom = min(top + _STREAMS, count)
            for i in range(top, bottom):
                for k in range(len(vectors)):
                    factors[i - top, k] = vectors[k, start + i]
            for j in range(left, whole, LANES):
                for k in range(0, len(vectors), LINES_IN_REGISTERS):
                    a = b = c = d = e = f = g = h = zero
                    for i in range(top, bottom):
                        x, by = load_lanes(line_of(lines, i, j), 0), line_of(factors, i - top, k)
                        prefetch(line_of(lines, i + _STREAMS, j), 0)
                        a, b = add_multiple(a, by[0], x), add_multiple(b, by[1], x)
                        c, d = add_multiple(c, by[2], x), add_multiple(d, by[3], x)
                        if LINES_IN_REGISTERS > 4:
                            e, f = add_multiple(e, by[4], x), add_multiple(f, by[5], x)
                            g, h = add_multiple(g, by[6], x), add_multiple(h, by[7], x)
                    totals = a, b, c, d, e, f, g, h
                    for row in range(LINES_IN_REGISTERS):
                        if k + row < len(vectors):
                            place = line_of(out, k + row, first + j)
                            store_lanes(
                                place, 0, add_multiple(load_lanes(place, 0), 1.0, totals[row])
                            )
            for j in range(whole, right):  # For the last few, the lanes hold the vectors.
                for k in range(0, len(vectors), LANES):
                    total = zero
                    for i in range(top, bottom):
                        x = load_lanes(line_of(factors, i - top, k), 0)
                        total = add_multiple(total, np.float64(lines[i, j]), x)
                    store_lanes(sums, 0, total)
                    for row in range(min(LANES, len(vectors) - k)):
                        out[k + row, first + j] += sums[row]


@kernel
def add_power_sums(
    weights: Floats, start: int, lines: NDArray[Any], out: Floats, first: int, by_row: bool
) -> None:
    """Add each column's Σ w·x, Σ w·x² and Σ v·x to the rows of `out`; `weights` are w and v."""
    shares, others = line_of(weights, 0, start), line_of(weights, len(weights) - 1, start)
    totals, squares = line_of(out, 0, first), line_of(out, 1, first)
    products, (count, length) = line_of(out, 2, first), lines.shape
    if not by_row:
        for i in range(count):
            a, total, square, product = line_of(lines, i, 0), 0.0, 0.0, 0.0
            for j in range(length):
                total += shares[j] * a[j]
                square += shares[j] * a[j] * a[j]
                product += others[j] * a[j]
            totals[i] += total
            squares[i] += square
            products[i] += product
        return
    for i in range(0, count, 4):
        k, m, n = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
        a, b = line_of(lines, i, 0), line_of(lines, k, 0)
        c, d = line_of(lines, m, 0), line_of(lines, n, 0)
        wa, wb, wc, wd = shares[i], shares[k] * (k > i), shares[m] * (m > k), shares[n] * (n > m)
        va, vb, vc, vd = others[i], others[k] * (k > i), others[m] * (m > k), others[n] * (n > m)
        for j in range(length):
            aj, bj, cj, dj = a[j], b[j], c[j], d[j]
            totals[j] += wa * aj + wb * bj + wc * cj + wd * dj
            squares[j] += wa * aj * aj + wb * bj * bj + wc * cj * cj + wd * dj * dj
            products[j] += va * aj + vb * bj + vc * cj + vd * dj
