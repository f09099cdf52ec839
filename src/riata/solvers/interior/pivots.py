"""Quantile loss and the elastic net along a path, by pivots from one lam's answer to the next.

Each row and each coefficient is a *term* with a corner. There is a direction for each coefficient:
it moves one held term by 1 and no other held term, or else it is free and moves none. The free
directions are orthonormal under l2, so Newton's step is a sum of them. Each step goes to the exact
minimum along its line, past any number of corners, and holds the term at which it stops. Without a
ridge this is the simplex method with Barrodale and Roberts's long steps.
"""

from typing import NamedTuple, cast

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import line_of
from riata.support.threads import checkpoint

# Tied targets would make steps of no length. So steps see each moved by up to this share of a
# typical residual, and only the answer is found from the true ones.
_SHAKE = 1e-9
# For each unit of a direction's length: a slope, and a change in a term, that are rounding error.
_LEVEL, _UNMOVED = 1e-13, 1e-11
# A start from nothing takes a few steps for each coefficient, and a lam on a path far fewer.
_MOST_STEPS_EACH = 30
# Multiply-adds in one kernel call: about 0.1 s, so that Ctrl-C is prompt.
_WORK_PER_CALL = 10**8

_TINY = 1e-300  # a slope that the first corner overcomes
_GOING, _SOLVED, _LOST = range(3)
_FREE = cast(int, np.intp(-1))  # For a literal, Numba would compile each callee once more.


class Pivots(NamedTuple):
    """Terms are numbered with the rows first. A coefficient's residual is minus its value."""

    columns: Floats  # [Z 1]ᵀ
    targets: Floats
    weights: Floats
    low: float  # the least pull of a row; the greatest is 1 more
    residuals: Floats  # of each term
    sides: Floats  # of each term's corner: ±1, or 0 if it is held
    directions: Floats
    held: Indices  # for each direction: its term, or `_FREE`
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
    ) -> "Pivots":
        """With every coefficient held where it is."""
        size, rows = columns.shape
        shaken = targets + _SHAKE * unit * np.sin(np.arange(1.0, rows + 1) ** 2)
        residuals = np.append(shaken - start @ columns, -start)
        sides = np.append(np.where(residuals[:rows] > 0, 1.0, -1.0), np.zeros(size))
        row_pull = columns @ (weights * (low + (sides[:rows] > 0)))
        state = residuals, sides, np.eye(size), rows + np.arange(size), row_pull
        return cls(columns, targets, weights, low, *state)

    def follow(self, lams: Floats, penalty: ElasticNet) -> tuple[Floats, Floats]:
        """The coefficients and the rows' weighted pulls, unchecked, up to a lam that fails."""
        coefs, pulls = (np.empty((len(lams), size)) for size in self.columns.shape)
        size, rows = self.columns.shape
        steps = min(_WORK_PER_CALL // (size * (size + rows)) + 1, size + 10)
        for done, lam in enumerate(lams):
            for _ in range(_MOST_STEPS_EACH * (size + 10) // steps):
                checkpoint()
                if outcome := _solve(self, lam, penalty, steps, coefs[done], pulls[done]):
                    break
            if outcome != _SOLVED:
                return coefs[:done], pulls[:done]
        return coefs, pulls


@kernel
def _solve(
    state: Pivots, lam: float, penalty: ElasticNet, steps: int, coef: Floats, pulls: Floats
) -> int:
    size, rows = state.columns.shape
    directions, held, l2 = state.directions, state.held, penalty.l2
    pull, line, changes = np.empty(size), np.empty(size), np.empty(rows + size)
    for _ in range(steps):
        for j in range(size):
            coef[j], line[j] = -state.residuals[rows + j], 0.0
        _net_pull(state, lam, penalty, coef, pull)
        chosen, steepest, sign, slope, unsettled, newton = _FREE, _LEVEL, 0.0, 0.0, False, 0.0
        for k in range(size):
            direction = line_of(directions, k, 0)
            along, length = _dot(direction, pull), np.sqrt(_dot(direction, direction))
            if held[k] == _FREE:
                unsettled, newton = unsettled or abs(along) > _LEVEL * length, newton + along**2
                _add(along, direction, line)
                continue
            least, most = _corner(state, lam, penalty, held[k])
            own = max(along + least, -along - most)
            if own > steepest * length:
                chosen, steepest, slope = k, own / length, own
                sign = 1.0 if along + least > 0 else -1.0
        if unsettled:
            chosen, slope, curvature = _FREE, newton, newton
        elif chosen == _FREE:
            _answer(state, lam, penalty, coef, pulls)
            return _SOLVED
        else:
            curvature, term = _conjugate(state, l2, chosen), held[chosen]
            for j in range(size):
                line[j] = sign * directions[chosen, j]
            own = state.residuals[term] if term >= rows else 0.0
            _put(state, term, np.sign(own) if own != 0 else -sign)

        _find_changes(state, line, changes)
        step, term = _search(state, lam, penalty, changes, slope, lam * curvature, np.bool_(1))
        if not step < np.inf:
            return _LOST
        _add(-step, changes, state.residuals)
        if term != _FREE:
            _hold(state, penalty, term, changes, chosen, 1.0 if chosen == _FREE else curvature)
        elif chosen != _FREE:
            held[chosen] = _FREE
            for j in range(size):
                directions[chosen, j] /= np.sqrt(curvature)
    return _GOING


@subroutine
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@subroutine
def _add(amount: float, vector: Floats, out: Floats) -> None:
    if amount != 0:
        for j in range(len(vector)):
            out[j] += amount * vector[j]


@subroutine
def _net_pull(state: Pivots, lam: float, penalty: ElasticNet, coef: Floats, pull: Floats) -> None:
    """Of the ridge, and of the terms that are not held."""
    l1, l2, rows = penalty.l1, penalty.l2, len(state.targets)
    for j in range(len(coef)):
        pull[j] = state.row_pull[j] + lam * (state.sides[rows + j] * l1[j] - l2[j] * coef[j])


@subroutine
def _corner(state: Pivots, lam: float, penalty: ElasticNet, term: int) -> tuple[float, float]:
    """The least and the greatest pull that a held term can give."""
    j = term - len(state.targets)
    if j < 0:
        return state.weights[term] * state.low, state.weights[term] * (state.low + 1)
    value, threshold = -state.residuals[term], lam * penalty.l1[j]
    least = -np.inf if value >= penalty.upper[j] else threshold if value < 0 else -threshold
    most = np.inf if value <= penalty.lower[j] else -threshold if value > 0 else threshold
    return least, most


@subroutine
def _put(state: Pivots, term: int, side: float) -> None:
    if term < len(state.targets):
        before = state.sides[term]
        change = (abs(side) - abs(before)) * state.low + (side > 0) - (before > 0)
        for j in range(len(state.row_pull)):
            state.row_pull[j] += state.weights[term] * change * state.columns[j, term]
    state.sides[term] = side


@subroutine
def _conjugate(state: Pivots, l2: Floats, k: int) -> float:
    """Make a direction orthogonal to the free ones under l2; return its own square."""
    own, weighted = line_of(state.directions, k, 0), np.empty(len(l2))
    for j in range(len(l2)):
        weighted[j] = l2[j] * own[j]
    for other in range(len(l2)):
        if state.held[other] == _FREE:
            free = line_of(state.directions, other, 0)
            _add(-_dot(free, weighted), free, own)
    square = 0.0
    for j in range(len(l2)):
        square += l2[j] * own[j] * own[j]
    return square


@subroutine
def _find_changes(state: Pivots, line: Floats, changes: Floats) -> None:
    """How far each term's residual falls along the line."""
    rows = len(state.targets)
    for i in range(rows):
        changes[i] = 0.0
    for j in range(len(line)):
        changes[rows + j] = line[j]
        _add(line[j], line_of(state.columns, j, 0), changes)


@subroutine
def _search(
    state: Pivots,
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
    tiny, stop, best = _UNMOVED * np.sqrt(_dot(line, line)), _FREE, np.inf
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
                    _put(state, other, -sides[other])
            else:
                steps[kept], costs[kept], terms[kept] = own, costs[i], other
                kept += own < step if left <= cost else other != term
        count = kept
    return (slope / curvature, _FREE) if slope < best * curvature else (best, stop)


@subroutine
def _hold(
    state: Pivots, penalty: ElasticNet, term: int, changes: Floats, k: int, square: float
) -> None:
    """Give the term to direction k, or to a free one, and take it out of all the others."""
    (size, rows), directions, held = state.columns.shape, state.directions, state.held
    corner, moves, normal = 0.0, np.empty(size), np.empty(size)
    if term >= rows + size:
        term -= size
        corner = penalty.upper[term - rows] if changes[term] > 0 else penalty.lower[term - rows]
    state.residuals[term] = -corner
    _put(state, term, 0.0)
    for j in range(size):
        normal[j] = state.columns[j, term] if term < rows else j == term - rows
    most = -1.0 if k == _FREE else np.inf
    for other in range(size):
        moves[other] = _dot(line_of(directions, other, 0), normal)
        if held[other] == _FREE and abs(moves[other]) > most:
            k, most = other, abs(moves[other])
    own, held[k] = line_of(directions, k, 0), term
    for other in range(size):
        if held[other] == _FREE:  # A rotation, which keeps the free directions orthonormal.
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
            _add(-moves[other], own, line_of(directions, other, 0))
            if term >= rows:
                directions[other, term - rows] = 0.0


@subroutine
def _answer(state: Pivots, lam: float, penalty: ElasticNet, coef: Floats, pulls: Floats) -> None:
    """Meet the held rows' true targets, and find their pulls. The second round undoes rounding."""
    (size, rows), columns, held = state.columns.shape, state.columns, state.held
    pull, unmet = np.empty(size), np.empty(size)
    for i in range(rows):
        pulls[i] = abs(state.sides[i]) * state.weights[i] * (state.low + (state.sides[i] > 0))
    for j in range(size):
        state.row_pull[j] = _dot(line_of(columns, j, 0), pulls)
    for _ in range(2):
        for k, term in enumerate(held):
            unmet[k] = state.targets[term] if 0 <= term < rows else 0.0
            for j in range(size if 0 <= term < rows else 0):
                unmet[k] -= columns[j, term] * coef[j]
        for k in range(size):
            _add(unmet[k], line_of(state.directions, k, 0), coef)
        _net_pull(state, lam, penalty, coef, pull)
        for term in held:
            for j in range(size if 0 <= term < rows else 0):
                pull[j] += pulls[term] * columns[j, term]
        for k, term in enumerate(held):
            if term == _FREE:
                direction = line_of(state.directions, k, 0)
                along = _dot(direction, pull)
                _add(along / lam, direction, coef)
                for j in range(size):
                    pull[j] -= along * penalty.l2[j] * direction[j]
        for k, term in enumerate(held):
            if 0 <= term < rows:
                pulls[term] -= _dot(line_of(state.directions, k, 0), pull)
    _net_pull(state, lam, penalty, coef, pull)
    _centre(state, lam, penalty, pull, coef)


@subroutine
def _centre(state: Pivots, lam: float, penalty: ElasticNet, pull: Floats, coef: Floats) -> None:
    """Where the objective is level along some directions, move to the mean of their middles."""
    size, rows = state.columns.shape
    line, shift, changes, ties = np.empty(size), np.zeros(size), np.empty(rows + size), 0
    for k, term in enumerate(state.held):
        if term == _FREE:
            continue
        direction = line_of(state.directions, k, 0)
        along, level = _dot(direction, pull), _LEVEL * np.sqrt(_dot(direction, direction))
        (least, most), tied = _corner(state, lam, penalty, term), False
        for sign, slope in ((1.0, along + least), (-1.0, -along - most)):
            if slope > -level:
                curvature = lam * _conjugate(state, penalty.l2, k)
                for j in range(size):
                    line[j] = sign * direction[j]
                _find_changes(state, line, changes)
                if term >= rows:  # It must not pass its own corner either.
                    state.sides[term] = np.sign(state.residuals[term])
                step, _ = _search(state, lam, penalty, changes, _TINY, 0.0, np.bool_(0))
                state.sides[term] = 0.0
                if step < np.inf and step * curvature < level:
                    _add(step / 2, line, shift)
                    tied = True
        ties += tied
    _add(1 / max(ties, 1), shift, coef)
