"""The exact solver: Newton steps on the set of coefficients that are free to move.

With the signs s of the active set A fixed, the optimum solves (G + lam·l2)_AA β_A = c_A − lam·l1·s.
A step toward it stops where a coefficient reaches zero or a bound, and that one leaves A. Then the
coefficients that breach their optimality conditions join A. The objective falls in every round.
"""

from typing import NamedTuple

import numpy as np

from riata.objective.certificate import breach, violation_scale
from riata.solvers.quadratic.cholesky import (
    append,
    begin_projections,
    factorize,
    finish_projection,
    project,
    remove,
    solve_backward,
    solve_forward,
)
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import EPSILON, Floats, Indices, Mask
from riata.support.compiled import kernel, subroutine
from riata.support.native import borrowed
from riata.support.threads import checkpoint

# Multiply-adds in one kernel call: about 0.1 s, so that Ctrl-C is prompt.
_WORK_PER_CALL = 5e8
# A breach within this factor of the rounding noise may be noise itself. Only a few rounds are
# spent on such breaches, which rules out cycling among tied columns.
_NOISE_MARGIN = 1e3
_POLISH_ROUNDS = 3
# A pivot below this share of its diagonal marks a column as dependent on the active ones.
_DEPENDENT = 1e-10
# With more members than this, reading the factor bounds the work. Candidates are then projected
# eight at a time, and a well-conditioned step is trusted to have settled the members' pulls.
_LARGE = 128
_TRUSTED_PIVOT, _QUIET = 1e-3, 2e-14
# Appending this share of the members, one by one, takes as long as a new factor.
_MOST_APPENDED = 1 / 16

# Places in the array that carries the kernel's progress from one call to the next.
_DONE, _COUNT, _ROUND, _POLISHED, PROGRESS = range(5)
# Six vectors, and the columns of eight candidates.
SCRATCH_ROWS = 14


class Factor(NamedTuple):
    """Where the method stopped, from which it can go on with another set of columns."""

    coef: Floats
    signs: Floats
    members: Indices
    triangle: Floats

    def moved(self, old: Indices, new: Indices) -> "Factor | None":
        """From one ascending set of columns to another; None if that lacks some that are in use."""
        used = np.flatnonzero(self.coef + self.signs)
        places = np.zeros(len(old), dtype=np.intp)
        places[used] = np.searchsorted(new, old[used]).clip(max=len(new) - 1)
        if (new[places[used]] != old[used]).any():
            return None
        coef, signs = np.zeros((2, len(new)))
        coef[places[used]], signs[places[used]] = self.coef[used], self.signs[used]
        return Factor(coef, signs, places[self.members], self.triangle)

    def rewound(self, coef: Floats, free: Mask) -> "Factor":
        """For an earlier point of the path, whose `free` coefficients mostly joined first."""
        members, signs = self.members[np.logical_and.accumulate(free[self.members])], 0 * coef
        signs[members] = np.sign(coef[members])
        return Factor(coef, signs, members, self.triangle)


def active_set(
    problem: Quadratic,
    lams: Floats,
    start: Floats | Factor,
    most_active: int,
    out: Floats,
    same_lam: bool = False,
) -> tuple[int, Factor]:
    """Fill the rows of `out` in order; return how many are solved, and the last factor.

    Should more than `most_active` coefficients become active, it stops, with its current point in
    the next row. A factor serves as the start only for the same Hessian; and under a ridge term,
    only if it is that of the `same_lam`.
    """
    gram, size = problem.hessian.matrix(), out.shape[1]
    whole = np.zeros(2 * size + PROGRESS, dtype=np.intp)
    members, listed, progress = whole[:size], whole[size:-PROGRESS], whole[-PROGRESS:]
    room = size
    if most_active < size:  # It may begin with more than that, and its last round end with more.
        begun = np.count_nonzero(start.coef + start.signs if isinstance(start, Factor) else start)
        room = min(size, max(int(begun), _most_after_round(most_active)))
    if isinstance(start, Factor):
        progress[_COUNT] = count = len(start.members)
        progress[_ROUND] = same_lam
        out[0], signs, members[:count], factor = (
            start.coef,
            start.signs,
            start.members,
            start.triangle,
        )
        if len(factor) < room:
            factor = np.empty((room + room // 8,) * 2)
            factor[:count, :count] = start.triangle[:count, :count]
    else:
        out[0], signs, factor = start, np.zeros(size), np.empty((room, room))
    scratch = np.empty((SCRATCH_ROWS, size))
    arrays = gram, problem.linear, lams, *problem.elastic_net, out, factor, members, signs, progress
    while follow_lams(*arrays, scratch, listed, problem.target_spread, most_active):
        checkpoint()
    done, count, _, _ = progress.tolist()
    return done, Factor(out[min(done, len(out) - 1)], signs, members[:count], factor)


@kernel
def _most_after_round(count: int) -> int:
    """Growing by half at most keeps wasted work in proportion.

    A member added in error costs as much to remove as it did to add.
    """
    return count + count // 2 + 8


@subroutine
def begin_again(progress: Indices, same_lam: bool) -> None:
    """Ready `follow_lams` for another linear term, from its last answer and with its factor."""
    progress[_DONE], progress[_ROUND], progress[_POLISHED] = 0, same_lam, 0


@kernel
def follow_lams(
    gram: Floats,
    linear: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    out: Floats,
    factor: Floats,
    members: Indices,
    signs: Floats,
    progress: Indices,
    scratch: Floats,
    listed: Indices,
    target_spread: float,
    most_active: int,
) -> bool:
    """Run rounds until every lam is solved; return True to be called again. Signs are 0 off A."""
    # On a few columns, counting references would take as long as the arithmetic.
    gram, linear, out, factor, scratch = borrowed((gram, linear, out, factor, scratch))
    lower, upper, signs, members, listed = borrowed((lower, upper, signs, members, listed))
    size, columns = len(gram), scratch[6:]
    pull, diagonal, thresholds = scratch[0], scratch[1], scratch[2]
    breaches, carried, column = scratch[3], scratch[4], columns[0]
    squares, ridged = scratch[5], False
    for j in range(size):
        squares[j] = gram[j, j]
        ridged |= l2[j] > 0
    done, count = progress[_DONE], progress[_COUNT]
    rounds, polished = progress[_ROUND], progress[_POLISHED]
    work, noise, stale = 0.0, 0.0, True

    while done < len(lams) and count <= most_active and work < _WORK_PER_CALL:
        lam, coef = lams[done], out[done]
        if stale:
            noise = _update_pull(gram, squares, linear[done % len(linear)], coef, listed, pull)
            stale = False
        for j in range(size):
            thresholds[j] = lam * l1[j]
            diagonal[j] = squares[j] + lam * l2[j]
        known = count
        for j in range(size if rounds == 0 and done == 0 else 0):
            if signs[j] == 0 and coef[j] != 0 and lower[j] < coef[j] < upper[j]:
                members[count], signs[j] = j, 1.0 if coef[j] > 0 else -1.0
                count += 1
        anew = rounds == 0 and (ridged or count - known > _MOST_APPENDED * count)
        for i in range(count if anew else known, count):
            j = members[i]
            length = project(factor, members, i, gram[j], column)
            append(factor, i, column, length, diagonal[j])
            anew |= diagonal[j] - length < _DEPENDENT * diagonal[j]
        if anew:
            factorize(factor, members, count, gram, diagonal)
            work += count * count * count / 30

        # Members are judged with their signs held, and the others as the certificate judges them.
        inside = outside = 0.0
        candidates = 0
        for j in range(size):
            if (signs[j] == 0) & (coef[j] == 0) & (abs(pull[j]) <= thresholds[j]):
                continue
            net = pull[j] - lam * l2[j] * coef[j]
            rounding = noise + 4 * EPSILON * thresholds[j]
            if signs[j] != 0:
                breaches[j] = net - thresholds[j] * signs[j]
                inside = max(inside, abs(breaches[j]) / rounding)
            else:
                breaches[j] = breach(net, coef[j], thresholds[j], lower[j], upper[j])
                if abs(breaches[j]) > rounding and diagonal[j] > 0:
                    outside = max(outside, abs(breaches[j]) / rounding)
                    listed[candidates] = j
                    candidates += 1
        polished += rounds > 0 and max(inside, outside) < _NOISE_MARGIN
        settled = inside <= 2 and candidates == 0
        if settled or polished > _POLISH_ROUNDS or rounds > 100 + 10 * size:
            done, rounds, polished, largest = done + 1, 0, 0, 0.0
            for j in range(size if done < len(lams) else 0):
                change = linear[done % len(linear), j] - linear[(done - 1) % len(linear), j]
                out[done, j], pull[j] = coef[j], pull[j] + change
                largest = max(largest, abs(change))
            noise += EPSILON * largest
            continue

        for i in range(count):
            carried[i] = breaches[members[i]] if inside > 2 else 0.0
        if inside > 2:
            solve_forward(factor, count, carried)
        # A new lam first moves the members, since most apparent breaches vanish when they do.
        if rounds > 0 or count == 0:
            before = count
            count = _admit(
                gram, diagonal, thresholds, breaches, coef, listed[:candidates], noise,
                target_spread, factor, members, count, signs, carried, columns,
            )  # fmt: skip
            work += (count - before) * count * count / 2
        # Asked before the step, since that drops a dependent member but leaves its rounding errors.
        before, stale = count, noise > _QUIET * target_spread
        for i in range(0 if stale or count <= _LARGE else count):
            stale |= factor[i, i] * factor[i, i] < _TRUSTED_PIVOT * diagonal[members[i]]
        count = step_to_walls(
            thresholds, lower, upper, coef, factor, members, count, signs, carried, column
        )
        work += (before - count + 1) * 2.0 * count * count + count * size
        rounds, stale = rounds + 1, stale or count <= max(_LARGE, size - count)
        for j in range(0 if stale else size):
            pull[j] = thresholds[j] * signs[j] + lam * l2[j] * coef[j]
            if signs[j] == 0:
                outside = linear[done % len(linear), j]
                for i in range(size):
                    outside -= gram[j, i] * coef[i]
                pull[j] = outside

    progress[_DONE], progress[_COUNT] = done, count
    progress[_ROUND], progress[_POLISHED] = rounds, polished
    return bool(done < len(lams) and count <= most_active)


@subroutine
def _update_pull(
    gram: Floats, squares: Floats, linear: Floats, coef: Floats, used: Indices, pull: Floats
) -> float:
    """pull = c − Gβ. Returns the size of its rounding error."""
    count, largest, total = 0, 0.0, 0.0
    for j in range(len(coef)):
        pull[j] = linear[j]
        largest = max(largest, abs(linear[j]))
        total += abs(coef[j]) * squares[j]
        used[count] = j
        count += coef[j] != 0
    # Four rows at a time, so that `pull` is read and written a quarter as often.
    for i in range(0, count - 3, 4):
        a, b, c, d = used[i], used[i + 1], used[i + 2], used[i + 3]
        wa, wb, wc, wd = coef[a], coef[b], coef[c], coef[d]
        for j in range(len(pull)):
            pull[j] -= wa * gram[a, j] + wb * gram[b, j] + wc * gram[c, j] + wd * gram[d, j]
    for i in range(count - count % 4, count):
        a, wa = used[i], coef[used[i]]
        for j in range(len(pull)):
            pull[j] -= wa * gram[a, j]
    return EPSILON * (largest + total) + 1e-300


@subroutine
def _admit(
    gram: Floats,
    diagonal: Floats,
    thresholds: Floats,
    breaches: Floats,
    coef: Floats,
    candidates: Indices,
    noise: float,
    target_spread: float,
    factor: Floats,
    members: Indices,
    count: int,
    signs: Floats,
    carried: Floats,
    columns: Floats,
) -> int:
    """Add candidates, the worst first, if they would still breach after the pending step."""
    room, patience = _most_after_round(count), 4  # A run of refusals ends it too.
    first = stop = known = 0  # The first `known` entries are ready for candidates[first:stop].
    for turn in range(len(candidates)):
        if count >= room or patience <= 0:
            break
        if turn == stop:
            known = count if count > _LARGE and len(candidates) - turn > 2 else 0
            first, stop = turn, min(turn + (8 if known else 1), len(candidates))
            for place in range(first, stop):
                for i in range(place + 1, len(candidates)):
                    if abs(breaches[candidates[i]]) > abs(breaches[candidates[place]]):
                        candidates[i], candidates[place] = candidates[place], candidates[i]
            if known:
                begin_projections(factor, members, known, gram, candidates[first:stop], columns)

        j, column = candidates[turn], columns[turn - first]
        length = finish_projection(factor, members, known, count, gram[j], column)
        remaining = breaches[j]
        for i in range(count):
            remaining -= column[i] * carried[i]
        direction = 1.0 if breaches[j] > 0 else -1.0
        dependent = diagonal[j] - length < _DEPENDENT * diagonal[j]
        # A copy of a member ties with it. Admitting that would split one coefficient in two.
        tie = min(_NOISE_MARGIN * noise, 1e-7 * violation_scale(thresholds[j], target_spread))
        if direction * remaining <= (tie if dependent else 0.0):
            patience -= 1
            continue
        append(factor, count, column, length, diagonal[j])
        members[count], carried[count] = j, remaining / factor[count, count]
        signs[j] = direction if coef[j] == 0 else 1.0 if coef[j] > 0 else -1.0
        count += 1
        patience = 0 if dependent else patience + 1
    return count


@subroutine
def step_to_walls(
    thresholds: Floats,
    lower: Floats,
    upper: Floats,
    coef: Floats,
    factor: Floats,
    members: Indices,
    count: int,
    signs: Floats,
    carried: Floats,
    step: Floats,
) -> int:
    """Take the Newton step U⁻¹·carried, dropping members in its way; return how many remain."""
    while count > 0:
        for i in range(count):
            step[i] = carried[i]
        solve_backward(factor, count, step)
        share, blocker, wall = 1.0, -1, 0.0
        for i in range(count):
            j = members[i]
            limit = upper[j] if step[i] > 0 else lower[j]
            if thresholds[j] > 0 and signs[j] * step[i] < 0:
                limit = 0.0
            if share * abs(step[i]) > abs(limit - coef[j]):
                share, blocker, wall = abs((limit - coef[j]) / step[i]), i, limit
        for i in range(count):
            j = members[i]
            moved = min(max(coef[j] + share * step[i], lower[j]), upper[j])
            coef[j] = 0.0 if thresholds[j] > 0 and moved * signs[j] < 0 else moved
            carried[i] *= 1 - share
        if blocker < 0:
            break
        coef[members[blocker]], signs[members[blocker]] = wall, 0.0
        remove(factor, members, count, blocker, carried)
        count -= 1
    return count
