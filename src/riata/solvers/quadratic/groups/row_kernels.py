"""The loops of `rows`, whose docstring has the symbols."""

from typing import NamedTuple

import numpy as np

from riata.solvers.quadratic.active_set import step_to_walls
from riata.solvers.quadratic.cholesky import (
    append,
    factorize,
    project,
    solve_backward,
    solve_forward,
)
from riata.solvers.quadratic.groups.listed_lines import add_lines, fill_dots
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import LEFT, LOWER, PLAIN, TRANSPOSED, dpotrf, dsyrk, dtrsm, line_of

# Their columns are still in cache for the second product.
_GROUPS_AT_ONCE = 16


class Rows(NamedTuple):
    """The problem, with its columns in the order of their groups."""

    columns: Floats  # Zᵀ
    linear: Floats  # c, as (columns, outputs)
    ridge: Floats  # ρ
    starts: Indices  # Group g has the columns from starts[g] to starts[g + 1].
    sizes: Floats  # ‖z‖² for each column
    gains: Floats  # for each group, the most that a unit change in t can move its pull


class Point(NamedTuple):
    norms: Floats  # η
    fitted: Floats  # t, as (outputs, rows)
    measured: Floats  # t, when the rest was last filled in
    reaches: Floats  # for each group at zero, a bound on the length of its pull
    units: Floats  # u, as (columns, outputs)
    ratios: Floats  # ‖u‖ for each group
    gap: Floats  # Z·ηu − t


class Factors(NamedTuple):
    """Of M = UᵀU and of S, at some earlier point.

    A group's column of U⁻ᵀV is a sum of `lines`, each times its `shares` for the outputs: one line
    for each column of Z, or with a single output one for all.
    """

    of_rows: Floats
    of_groups: Floats
    members: Indices  # the groups in the order of their factor
    lines: Floats
    shares: Floats
    owners: Indices  # the group of each line
    places: Indices  # the first line of each group; −1 if it has none
    counts: Indices  # of the members, and of the lines


@kernel
def measure(rows: Rows, lam: float, point: Point) -> tuple[float, float]:
    """Fill in the point from its η and t. Returns a bound on its violation, and the trace of M."""
    columns, linear, ridge, starts, sizes, gains = rows
    norms, fitted, measured, reaches, units, ratios, gap = point
    outputs, length = fitted.shape
    listed, coefs = np.empty(len(columns), dtype=np.intp), np.empty(units.shape)
    drift, breach, trace, square = 0.0, 0.0, float(length), 0.0
    for k in range(outputs):
        for i in range(length):
            drift += (fitted[k, i] - measured[k, i]) ** 2
            gap[k, i], measured[k, i] = -fitted[k, i], fitted[k, i]
    for g in range(len(norms)):
        reaches[g] = np.inf if norms[g] > 0 else reaches[g] + gains[g] * np.sqrt(drift)
    for first in range(0, len(norms), _GROUPS_AT_ONCE):
        some, count = range(first, min(first + _GROUPS_AT_ONCE, len(norms))), 0
        for g in some:
            for j in range(starts[g], 0 if reaches[g] < lam else starts[g + 1]):
                listed[count], count = j, count + 1
        fill_dots(columns, listed[:count], fitted, units)
        count = 0
        for g in some:
            norm, ratios[g] = norms[g], 0.0
            if reaches[g] < lam:
                continue
            for j in range(starts[g], starts[g + 1]):
                shrink = 1 / (lam * (1 + ridge[j] * norm))
                for k in range(outputs):
                    units[j, k] = unit = (linear[j, k] - units[j, k]) * shrink
                    ratios[g], coefs[j, k] = ratios[g] + unit * unit, norm * unit
                listed[count], count, trace = (
                    j,
                    count + (norm > 0),
                    trace + norm * shrink * sizes[j],
                )
            ratios[g] = np.sqrt(ratios[g])
            reaches[g] = np.inf if norm > 0 else lam * ratios[g]
            breach = max(breach, abs(ratios[g] - 1) if norm > 0 else ratios[g] - 1)
        add_lines(columns, listed[:count], coefs, gap)
    for k in range(outputs):
        for i in range(length):
            square += gap[k, i] ** 2
    return breach + gains.max() * np.sqrt(square) / lam, trace


@kernel
def factor(rows: Rows, lam: float, point: Point, factors: Factors) -> None:
    """Both afresh, for the groups whose norms are positive."""
    columns, _, ridge, starts, _, _ = rows
    of_rows, of_groups, members, lines, shares, owners, places, counts = factors
    length, used, count = columns.shape[1], 0, 0
    for g, norm in enumerate(point.norms):
        for j in range(starts[g], starts[g + 1] if norm > 0 else 0):
            scale = np.sqrt(norm / (lam * (1 + ridge[j] * norm)))
            for i in range(length):
                lines[used, i] = scale * columns[j, i]
            used += 1
    dsyrk((LOWER, PLAIN, length, used, 1.0, lines, length, 0.0, of_rows, length))
    for i in range(length):
        of_rows[i, i] += 1
    dpotrf((LOWER, length, of_rows, length, np.empty(1, dtype=np.int32)))

    counts[1], diagonal, order = 0, np.empty(len(places)), np.empty(len(places), dtype=np.intp)
    for g, norm in enumerate(point.norms):
        places[g] = -1
        if norm > 0:
            members[count], order[g], diagonal[count] = (
                g,
                count,
                _append_lines(rows, lam, point, g, factors),
            )
            count += 1
    used, counts[0] = counts[1], count
    if not count:
        return
    dtrsm((LEFT, LOWER, PLAIN, PLAIN, length, used, 1.0, of_rows, length, lines, length))
    products = np.empty((used, used))
    dsyrk((LOWER, TRANSPOSED, used, length, 1.0, lines, length, 0.0, products, used))
    if shares.shape[1] > 1:
        overlaps = np.empty((1, used))
        by_output = shares[:used].T.copy()
        for a in range(used):
            overlap, line = line_of(overlaps, 0, a), line_of(products, a, a)
            for b in range(len(line)):
                overlap[b] = 0.0
            for k in range(len(by_output)):
                others = line_of(by_output, k, a)
                for b in range(len(line)):
                    overlap[b] += others[0] * others[b]
            for b in range(len(line)):
                line[b] *= overlap[b]
    if used > count:
        sums = np.zeros((count, count))
        for a in range(used):
            for b in range(a, used):
                twice = a != b and owners[a] == owners[b]
                sums[order[owners[a]], order[owners[b]]] += products[a, b] * (1 + twice)
        products = sums
    for a in range(count):
        order[a], diagonal[a] = a, diagonal[a] + products[a, a]
    factorize(of_groups, order, count, products, diagonal)


@subroutine
def _append_lines(rows: Rows, lam: float, point: Point, g: int, factors: Factors) -> float:
    """Append a group's column of V, yet to be multiplied by U⁻ᵀ. Returns its entry of D."""
    columns, _, ridge, starts, _, _ = rows
    lines, shares, counts, outputs = (
        factors.lines,
        factors.shares,
        factors.counts,
        len(point.fitted),
    )
    factors.places[g], bend = counts[1], 0.0
    for j in range(starts[g], starts[g + 1]):
        shrink, fresh = 1 / (1 + ridge[j] * point.norms[g]), outputs > 1 or j == starts[g]
        counts[1] += fresh
        at = counts[1] - 1
        factors.owners[at] = g
        for k in range(outputs):
            unit = point.units[j, k] / (point.ratios[g] or 1.0)
            shares[at, k], bend = unit * shrink, bend + lam * ridge[j] * shrink * unit * unit
        scale = 1.0
        if outputs == 1:
            scale, shares[at, 0] = shares[at, 0], 1.0
        line, column = line_of(lines, at, 0), line_of(columns, j, 0)
        for i in range(len(line)):
            line[i] = scale * column[i] + (0.0 if fresh else line[i])
    return bend


@subroutine
def _correlate(
    factors: Factors, listed: Indices, vectors: Floats, dots: Floats, out: Floats
) -> None:
    """out[g] −= (U⁻ᵀV)_g · vectors, for the groups of the `listed` lines."""
    fill_dots(factors.lines, listed, vectors, dots)
    for a in listed:
        total = 0.0
        for k in range(len(vectors)):
            total += factors.shares[a, k] * dots[a, k]
        out[factors.owners[a]] -= total


@subroutine
def _fill_row(
    rows: Rows,
    lam: float,
    point: Point,
    g: int,
    factors: Factors,
    order: Indices,
    dots: Floats,
    row: Floats,
) -> None:
    """The group's row of S. It is given lines, if it has none."""
    of_rows, _, _, lines, shares, owners, places, counts = factors
    for h in range(len(row)):
        row[h] = 0.0
    if places[g] < 0:
        row[g] = _append_lines(rows, lam, point, g, factors)
        for a in range(places[g], counts[1]):
            solve_forward(of_rows, len(of_rows), line_of(lines, a, 0))
    for a in range(places[g], counts[1]):
        if owners[a] != g:
            break
        fill_dots(lines, order[: counts[1]], lines[a : a + 1], dots)
        for b in range(counts[1]):
            overlap = 0.0
            for k in range(shares.shape[1]):
                overlap += shares[a, k] * shares[b, k]
            row[owners[b]] += dots[b, 0] * overlap


@kernel
def step(
    rows: Rows, lam: float, point: Point, factors: Factors, growth: float, least: float
) -> None:
    """Newton's step, where M has grown by `growth` since it was factored. Uses up the gap."""
    norms, fitted, _, _, _, ratios, gap = point
    of_rows, of_groups, members, lines, shares, owners, _, counts = factors
    outputs, length = gap.shape
    table, count = np.zeros((8, len(norms))), counts[0]
    order, dots = np.arange(len(lines)), np.empty(shares.shape)
    slopes, carried, row, column, before, zeros, upper, held = (
        table[0],
        table[1],
        table[2],
        table[3],
        table[4],
        table[5],
        table[6],
        table[7],
    )
    for g in range(len(norms)):
        slopes[g], before[g], upper[g] = growth * lam * (ratios[g] - 1), norms[g], np.inf
    for k in range(outputs):
        solve_forward(of_rows, length, line_of(gap, k, 0))
    _correlate(factors, order[: counts[1]], gap, dots, slopes)
    for a in range(count):
        carried[a], held[members[a]] = slopes[members[a]], 1.0
    solve_forward(of_groups, count, carried)
    for g in range(len(norms)):
        if not held[g] and (norms[g] > 0 or ratios[g] > 1 + least):
            known = counts[1]
            _fill_row(rows, lam, point, g, factors, order, dots, row)
            _correlate(factors, order[known : counts[1]], gap, dots, slopes)
            square, remaining = project(of_groups, members, count, row, column), slopes[g]
            for a in range(count):
                remaining -= column[a] * carried[a]
            # Most breaches vanish with the pending step, and so does that of a copy.
            if norms[g] > 0 or remaining > least * lam:
                append(of_groups, count, column, square, row[g])
                members[count], carried[count] = g, remaining / of_groups[count, count]
                count += 1
    counts[0] = step_to_walls(
        zeros, zeros, upper, norms, of_groups, members, count, held, carried, column
    )

    for a in range(counts[1]):
        for k in range(outputs):
            dots[a, k] = (norms[owners[a]] - before[owners[a]]) * shares[a, k]
    add_lines(lines, order[: counts[1]], dots, gap)
    for k in range(outputs):
        solve_backward(of_rows, length, line_of(gap, k, 0))
        for i in range(length):
            fitted[k, i] += gap[k, i] / growth
