"""Quantile loss and the elastic net along a path, by pivots from one lam's answer to the next.

Each step goes to the exact minimum along its line, past any number of corners, and holds the term
at which it stops. Without a ridge this is the simplex method, with long steps.
"""

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.interior.basis import (
    FREE,
    Basis,
    add_scaled,
    conjugate,
    dot,
    find_changes,
    hold,
    line_search,
    net_pull,
    pull_range,
    put_on_side,
)
from riata.support.arrays import Floats
from riata.support.compiled import kernel, subroutine
from riata.support.native import line_of
from riata.support.threads import checkpoint

# A slope below this, for each unit of a direction's length, is rounding error.
_LEVEL = 1e-13
# A start from nothing takes a few steps for each coefficient, and a lam on a path far fewer.
_MOST_STEPS_EACH = 30
# Multiply-adds in one kernel call: about 0.1 s, so that Ctrl-C is prompt.
_WORK_PER_CALL = 10**8

_TINY = 1e-300  # a slope that the first corner overcomes
_GOING, _SOLVED, _LOST = range(3)


def follow_by_pivots(state: Basis, lams: Floats, penalty: ElasticNet) -> tuple[Floats, Floats]:
    """The coefficients and the rows' weighted pulls, unchecked, up to a lam that fails."""
    coefs, pulls = (np.empty((len(lams), size)) for size in state.columns.shape)
    size, rows = state.columns.shape
    steps = min(_WORK_PER_CALL // (size * (size + rows)) + 1, size + 10)
    for done, lam in enumerate(lams):
        for _ in range(_MOST_STEPS_EACH * (size + 10) // steps):
            checkpoint()
            if outcome := _solve(state, lam, penalty, steps, coefs[done], pulls[done]):
                break
        if outcome != _SOLVED:
            return coefs[:done], pulls[:done]
    return coefs, pulls


@kernel
def _solve(
    state: Basis, lam: float, penalty: ElasticNet, steps: int, coef: Floats, pulls: Floats
) -> int:
    size, rows = state.columns.shape
    directions, held, l2 = state.directions, state.held, penalty.l2
    pull, line, changes = np.empty(size), np.empty(size), np.empty(rows + size)
    for _ in range(steps):
        for j in range(size):
            coef[j], line[j] = -state.residuals[rows + j], 0.0
        net_pull(state, lam, penalty, coef, pull)
        chosen, steepest, sign, slope, unsettled, newton = FREE, _LEVEL, 0.0, 0.0, False, 0.0
        for k in range(size):
            direction = line_of(directions, k, 0)
            along, length = dot(direction, pull), np.sqrt(dot(direction, direction))
            if held[k] == FREE:
                unsettled, newton = unsettled or abs(along) > _LEVEL * length, newton + along**2
                add_scaled(along, direction, line)
                continue
            least, most = pull_range(state, lam, penalty, held[k])
            own = max(along + least, -along - most)
            if own > steepest * length:
                chosen, steepest, slope = k, own / length, own
                sign = 1.0 if along + least > 0 else -1.0
        if unsettled:
            chosen, slope, curvature = FREE, newton, newton
        elif chosen == FREE:
            _answer(state, lam, penalty, coef, pulls)
            return _SOLVED
        else:
            curvature, term = conjugate(state, l2, chosen), held[chosen]
            for j in range(size):
                line[j] = sign * directions[chosen, j]
            own = state.residuals[term] if term >= rows else 0.0
            put_on_side(state, term, np.sign(own) if own != 0 else -sign)

        find_changes(state, line, changes)
        step, term = line_search(state, lam, penalty, changes, slope, lam * curvature, np.bool_(1))
        if not step < np.inf:
            return _LOST
        add_scaled(-step, changes, state.residuals)
        if term != FREE:
            hold(state, penalty, term, changes, chosen, 1.0 if chosen == FREE else curvature)
        elif chosen != FREE:
            held[chosen] = FREE
            for j in range(size):
                directions[chosen, j] /= np.sqrt(curvature)
    return _GOING


@subroutine
def _answer(state: Basis, lam: float, penalty: ElasticNet, coef: Floats, pulls: Floats) -> None:
    """Meet the held rows' true targets, and find their pulls. The second round undoes rounding."""
    (size, rows), columns, held = state.columns.shape, state.columns, state.held
    pull, unmet = np.empty(size), np.empty(size)
    for i in range(rows):
        pulls[i] = abs(state.sides[i]) * state.weights[i] * (state.low + (state.sides[i] > 0))
    for j in range(size):
        state.row_pull[j] = dot(line_of(columns, j, 0), pulls)
    for _ in range(2):
        for k, term in enumerate(held):
            unmet[k] = state.targets[term] if 0 <= term < rows else 0.0
            for j in range(size if 0 <= term < rows else 0):
                unmet[k] -= columns[j, term] * coef[j]
        for k in range(size):
            add_scaled(unmet[k], line_of(state.directions, k, 0), coef)
        net_pull(state, lam, penalty, coef, pull)
        for term in held:
            for j in range(size if 0 <= term < rows else 0):
                pull[j] += pulls[term] * columns[j, term]
        for k, term in enumerate(held):
            if term == FREE:
                direction = line_of(state.directions, k, 0)
                along = dot(direction, pull)
                add_scaled(along / lam, direction, coef)
                for j in range(size):
                    pull[j] -= along * penalty.l2[j] * direction[j]
        for k, term in enumerate(held):
            if 0 <= term < rows:
                pulls[term] -= dot(line_of(state.directions, k, 0), pull)
    net_pull(state, lam, penalty, coef, pull)
    _centre(state, lam, penalty, pull, coef)


@subroutine
def _centre(state: Basis, lam: float, penalty: ElasticNet, pull: Floats, coef: Floats) -> None:
    """Where the objective is level along some directions, move to the mean of their middles."""
    size, rows = state.columns.shape
    line, shift, changes, ties = np.empty(size), np.zeros(size), np.empty(rows + size), 0
    for k, term in enumerate(state.held):
        if term == FREE:
            continue
        direction = line_of(state.directions, k, 0)
        along, level = dot(direction, pull), _LEVEL * np.sqrt(dot(direction, direction))
        (least, most), tied = pull_range(state, lam, penalty, term), False
        for sign, slope in ((1.0, along + least), (-1.0, -along - most)):
            if slope > -level:
                curvature = lam * conjugate(state, penalty.l2, k)
                for j in range(size):
                    line[j] = sign * direction[j]
                find_changes(state, line, changes)
                if term >= rows:  # It must not pass its own corner either.
                    state.sides[term] = np.sign(state.residuals[term])
                step, _ = line_search(state, lam, penalty, changes, _TINY, 0.0, np.bool_(0))
                state.sides[term] = 0.0
                if step < np.inf and step * curvature < level:
                    add_scaled(step / 2, line, shift)
                    tied = True
        ties += tied
    add_scaled(1 / max(ties, 1), shift, coef)
