"""The state of the pivoting method for quantile loss, and its moves.

Each row and each coefficient is a *term* with a corner. There is a direction for each coefficient:
it moves one held term by 1 and no other held term, or else it is free and moves none. The free
directions are orthonormal under l2, so Newton's step is a sum of them.
"""

from typing import NamedTuple, cast

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine
from riata.support.native import line_of

# Tied targets would make steps of no length. So steps see each moved by up to this share of a
# typical residual, and only the answer is found from the true ones.
_SHAKE = 1e-9
# A term that changes by less than this share of a direction's length is not moved by it.
_UNMOVED = 1e-11

FREE = cast(int, np.intp(-1))  # For a literal, Numba would compile each callee once more.


class Basis(NamedTuple):
    """Terms are numbered with the rows first. A coefficient's residual is minus its value."""

    columns: Floats  # [Z 1]ᵀ
    targets: Floats
    weights: Floats
    low: float  # the least pull of a row; the greatest is 1 more
    residuals: Floats  # of each term
    sides: Floats  # of each term's corner: ±1, or 0 if it is held
    directions: Floats
    held: Indices  # for each direction: its term, or `FREE`
    row_pull: Floats  # on each coefficient, of the rows that are not held

    @classmethod
    def at(
        cls,
        start: Floats,
        columns: Floats,
        targets: Floats,
        weights: Floats,
        low: float,
        unit: float,
    ) -> "Basis":
        """With every coefficient held where it is."""
        size, rows = columns.shape
        shaken = targets + _SHAKE * unit * np.sin(np.arange(1.0, rows + 1) ** 2)
        residuals = np.append(shaken - start @ columns, -start)
        sides = np.append(np.where(residuals[:rows] > 0, 1.0, -1.0), np.zeros(size))
        row_pull = columns @ (weights * (low + (sides[:rows] > 0)))
        state = residuals, sides, np.eye(size), rows + np.arange(size), row_pull
        return cls(columns, targets, weights, low, *state)


@subroutine
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@subroutine
def add_scaled(amount: float, vector: Floats, out: Floats) -> None:
    if amount != 0:
        for j in range(len(vector)):
            out[j] += amount * vector[j]


@subroutine
def net_pull(state: Basis, lam: float, penalty: ElasticNet, coef: Floats, pull: Floats) -> None:
    """Of the ridge, and of the terms that are not held."""
    l1, l2, rows = penalty.l1, penalty.l2, len(state.targets)
    for j in range(len(coef)):
        pull[j] = state.row_pull[j] + lam * (state.sides[rows + j] * l1[j] - l2[j] * coef[j])


@subroutine
def pull_range(state: Basis, lam: float, penalty: ElasticNet, term: int) -> tuple[float, float]:
    """The least and the greatest pull that a held term can give."""
    j = term - len(state.targets)
    if j < 0:
        return state.weights[term] * state.low, state.weights[term] * (state.low + 1)
    value, threshold = -state.residuals[term], lam * penalty.l1[j]
    least = -np.inf if value >= penalty.upper[j] else threshold if value < 0 else -threshold
    most = np.inf if value <= penalty.lower[j] else -threshold if value > 0 else threshold
    return least, most


@subroutine
def put_on_side(state: Basis, term: int, side: float) -> None:
    if term < len(state.targets):
        before = state.sides[term]
        change = (abs(side) - abs(before)) * state.low + (side > 0) - (before > 0)
        for j in range(len(state.row_pull)):
            state.row_pull[j] += state.weights[term] * change * state.columns[j, term]
    state.sides[term] = side


@subroutine
def conjugate(state: Basis, l2: Floats, k: int) -> float:
    """Make a direction orthogonal to the free ones under l2; return its own square."""
    own, weighted = line_of(state.directions, k, 0), np.empty(len(l2))
    for j in range(len(l2)):
        weighted[j] = l2[j] * own[j]
    for other in range(len(l2)):
        if state.held[other] == FREE:
            free = line_of(state.directions, other, 0)
            add_scaled(-dot(free, weighted), free, own)
    square = 0.0
    for j in range(len(l2)):
        square += l2[j] * own[j] * own[j]
    return square


@subroutine
def find_changes(state: Basis, line: Floats, changes: Floats) -> None:
    """How far each term's residual falls along the line."""
    rows = len(state.targets)
    for i in range(rows):
        changes[i] = 0.0
    for j in range(len(line)):
        changes[rows + j] = line[j]
        add_scaled(line[j], line_of(state.columns, j, 0), changes)


@subroutine
def line_search(
    state: Basis,
    lam: float,
    penalty: ElasticNet,
    changes: Floats,
    slope: float,
    curvature: float,
    cross: np.bool_,
) -> tuple[float, int]:
    """The best step, and the term that stops it. Past the last term come the coefficients' bounds.

    Each corner that is passed takes its cost from the slope, and changes side if told to `cross`.
    """
    (size, rows), sides, residuals = state.columns.shape, state.sides, state.residuals
    steps, costs, terms = (
        np.empty(rows + size),
        np.empty(rows + size),
        np.empty(rows + size, np.intp),
    )
    line, count = changes[rows:], 0
    tiny, stop, best = _UNMOVED * np.sqrt(dot(line, line)), FREE, np.inf
    for j in range(size):
        wall = penalty.upper[j] if line[j] > 0 else penalty.lower[j]
        if abs(line[j]) > tiny and (wall + residuals[rows + j]) / line[j] < best:
            best, stop = max((wall + residuals[rows + j]) / line[j], 0.0), rows + size + j
    reach = min(best, slope / curvature) if curvature > 0 else best
    for i in range(rows + size):
        width = state.weights[i] if i < rows else 2 * lam * penalty.l1[i - rows]
        steps[count], costs[count] = max(residuals[i] / changes[i], 0.0), width * abs(changes[i])
        terms[count] = i
        count += (sides[i] * changes[i] > tiny) & (steps[count] < reach) & (width > 0)
    while count:  # Selection, as for a weighted median.
        step, term, cost, before = steps[count // 2], terms[count // 2], costs[count // 2], 0.0
        for i in range(count):
            before += costs[i] if steps[i] < step else 0.0
        left, kept = slope - before - step * curvature, 0
        if left <= cost:
            best, stop = step, term
        for i in range(count):
            own, other = steps[i], terms[i]
            if left > 0 and (own < step or (other == term and left > cost)):
                slope -= costs[i]
                if cross:
                    put_on_side(state, other, -sides[other])
            else:
                steps[kept], costs[kept], terms[kept] = own, costs[i], other
                kept += own < step if left <= cost else other != term
        count = kept
    return (slope / curvature, FREE) if slope < best * curvature else (best, stop)


@subroutine
def hold(
    state: Basis, penalty: ElasticNet, term: int, changes: Floats, k: int, square: float
) -> None:
    """Give the term to direction k, or to a free one, and take it out of all the others."""
    (size, rows), directions, held = state.columns.shape, state.directions, state.held
    corner, moves, normal = 0.0, np.empty(size), np.empty(size)
    if term >= rows + size:
        term -= size
        corner = penalty.upper[term - rows] if changes[term] > 0 else penalty.lower[term - rows]
    state.residuals[term] = -corner
    put_on_side(state, term, 0.0)
    for j in range(size):
        normal[j] = state.columns[j, term] if term < rows else j == term - rows
    most = -1.0 if k == FREE else np.inf
    for other in range(size):
        moves[other] = dot(line_of(directions, other, 0), normal)
        if held[other] == FREE and abs(moves[other]) > most:
            k, most = other, abs(moves[other])
    own, held[k] = line_of(directions, k, 0), term
    for other in range(size):
        if held[other] == FREE:  # A rotation, which keeps the free directions orthonormal.
            free = line_of(directions, other, 0)
            length = np.sqrt(moves[k] ** 2 + square * moves[other] ** 2)
            cos, sin = moves[k] / length, moves[other] / length
            for j in range(size):
                own[j], free[j] = (
                    cos * own[j] + sin * square * free[j],
                    cos * free[j] - sin * own[j],
                )
            moves[k], moves[other] = length, 0.0
    for j in range(size):
        own[j] /= moves[k]
    for other in range(size):
        if other != k:
            add_scaled(-moves[other], own, line_of(directions, other, 0))
            if term >= rows:
                directions[other, term - rows] = 0.0
