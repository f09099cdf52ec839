"""Least angle regression: the whole path, one straight segment at a time.

While the active set A and its signs s hold, pull_A = lam·l1·s. So as lam falls by γ, the
coefficients move by γ·d, where G_AA d = l1·s, and the pulls by −γ·Gd. The segment ends at a knot,
where another pull reaches its threshold or, for the lasso, a coefficient reaches zero.
"""

from typing import NamedTuple

import numpy as np

from riata.design.gram import ImplicitGram
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.path.follower import PathSegment, join
from riata.solvers.path.squared import squared_loss
from riata.solvers.quadratic.batches import MOST_FACTORED
from riata.solvers.quadratic.cholesky import (
    append,
    factorize,
    project,
    remove,
    solve_backward,
    solve_forward,
)
from riata.support.arrays import EPSILON, Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.errors import InputError
from riata.support.threads import checkpoint

# Knots in one kernel call, which then share one pass over X. Fewer would leave that pass bound by
# memory; with more, the working set would be out of date before the end.
_BATCH = 48
# Inactive columns in a working set: several times as many as can enter during a batch.
_CANDIDATES = 400
# A breach outside the working set below this is a tie with a column inside it.
_TIE = 1e-11
# Pulls and coefficients are equal if within these shares of σ_y and of Σ|β|. The first is generous,
# so that exact ties share a knot; the second is not, as Σ|β| is huge on nearly dependent columns.
_TARGET_NOISE, _COEF_NOISE = 64 * EPSILON, EPSILON
# A pivot below this share of its diagonal is rounding error: the column depends on active ones.
_DEPENDENT = 1e-13


class Limits(NamedTuple):
    """The path ends at whichever it meets first."""

    steps: int
    active: int
    lam: float


def lars_knots(
    equations: NormalEquations, penalty: ElasticNet, lasso: bool, limits: Limits
) -> PathSegment:
    """The solution at every knot, each certified on all columns.

    If the Gram matrix is only implied, a batch of knots is traced on a working set. Pulls are
    linear between knots, so the batch stands up to the first knot that another column breaches.
    """
    size, pulls = penalty.size, equations.linear
    ratios = penalty.entry_ratios(pulls, np.ones(1))
    lam, coef, signs = max(ratios.max(), limits.lam), np.zeros(size), np.zeros(size)
    tracer = _Tracer(equations, penalty, lasso, limits)
    parts: list[PathSegment] = []
    steps, kept = 0, np.empty(0, dtype=np.intp)
    while True:
        checkpoint()
        variables = tracer.working_set(kept, ratios)
        batch = min(limits.steps - steps, _BATCH, max(2**23 // size, 4))
        lams, coefs, sign_rows, ended = tracer.trace(lam, coef[variables], signs[variables], batch)
        points, pulls, sound = tracer.certify(lams, coefs)
        parts.append(points.take(slice(1 if parts else 0, sound)))
        steps += sound - 1
        if sound == len(lams) and (ended or steps == limits.steps):
            return parts[0] if len(parts) == 1 else join(parts)
        lam = lams[sound - 1]
        coef[variables], signs[variables] = coefs[sound - 1], sign_rows[sound - 1]
        # A working set that made no progress only grows, which guarantees an end.
        kept = np.flatnonzero(signs) if sound > 1 else variables
        near = slice(sound - 1, sound + 1)
        ratios = penalty.entry_ratios(pulls[near], np.maximum(lams[near], EPSILON * lam))


class _Tracer:
    """Traces and certifies batches of knots on the current working set."""

    def __init__(
        self, equations: NormalEquations, penalty: ElasticNet, lasso: bool, limits: Limits
    ) -> None:
        self._equations, self._whole_penalty = equations, penalty
        self._lasso, self._limits = lasso, limits
        self._variables, self._penalty = np.arange(penalty.size), penalty
        self._part: ImplicitGram | None = None

    def working_set(self, kept: Indices, ratios: Floats) -> Indices:
        """The kept columns and those nearest to entering; all, if their Gram matrix is held."""
        gram = self._equations.gram
        if not isinstance(gram, ImplicitGram):
            return self._variables
        if len(kept) > MOST_FACTORED:
            raise InputError(
                f"The path has more than {MOST_FACTORED:,} active columns, the limit for lars. "
                "End it sooner with max_active or min_lam, or use riata.path."
            )
        ratios[kept] = np.inf
        count = min(len(kept) + _CANDIDATES, len(ratios))
        self._variables = np.sort(np.argpartition(ratios, -count)[-count:])
        self._penalty = self._whole_penalty.take(self._variables)
        self._part = gram.restrict(self._variables, self._part.known() if self._part else None)
        return self._variables

    def trace(
        self, lam: float, coef: Floats, signs: Floats, steps: int
    ) -> tuple[Floats, Floats, Floats, bool]:
        """Lams, coefficients and signs from the given knot on, and whether the path has ended."""
        equations, penalty, limits = self._equations, self._penalty, self._limits
        lams, (coefs, sign_rows) = np.empty(steps + 1), np.empty((2, steps + 1, len(coef)))
        lams[0], coefs[0], sign_rows[0] = lam, coef, signs
        knots = _trace(
            (self._part or equations.gram).matrix(), equations.linear[0, self._variables],
            penalty.l1, penalty.lower, self._lasso, equations.row_rank, limits.active, limits.lam,
            equations.target_scaling.spread[0], lams, coefs, sign_rows,
        )  # fmt: skip
        ended = knots <= steps or lams[steps] <= limits.lam
        return lams[:knots], coefs[:knots], sign_rows[:knots], ended

    def certify(self, lams: Floats, coefs: Floats) -> tuple[PathSegment, Floats, int]:
        """The knots, their pulls on all columns, and how many come before the first unsound one."""
        equations, variables = self._equations, self._variables
        gram, spread = equations.gram, equations.target_scaling.spread[0]
        if isinstance(gram, ImplicitGram) and self._part is not None:
            pulls = gram.product_with(self._part, coefs)
        else:
            pulls = gram.product(coefs)
        np.subtract(equations.linear, pulls, out=pulls)
        own = pulls.take(variables, axis=1)
        # Plain LAR asks that active pulls be at their thresholds, whatever the coefficients' signs.
        judged = coefs if self._lasso else np.copysign(coefs, own)
        errors, sound = self._penalty.violations(own, judged, lams, spread), len(lams)
        if len(variables) < pulls.shape[1]:
            pulls[:, variables] = 0
            origin = np.zeros((1, pulls.shape[1]))
            outside = self._whole_penalty.violations(pulls, origin, lams, spread)
            pulls[:, variables] = own
            sound = 1 + int(np.argmax(np.append((outside > np.maximum(errors, _TIE))[1:], True)))
            errors = np.maximum(errors, outside)
        losses = squared_loss(equations.linear[:, variables], own, coefs, spread)
        return PathSegment(lams, variables, coefs, errors, losses), pulls, sound


@kernel
def _trace(
    gram: Floats,
    linear: Floats,
    l1: Floats,
    lower: Floats,
    lasso: bool,
    rank: int,
    most_active: int,
    least_lam: float,
    target_spread: float,
    lams: Floats,
    coefs: Floats,
    sign_rows: Floats,
) -> int:
    """Fill the rows after the first, until they or the path end; return how many hold knots."""
    size = len(linear)
    factor, members = np.empty((size, size)), np.empty(size, dtype=np.intp)
    scratch = np.zeros((6, size))
    pull, rate, direction = scratch[0], scratch[1], scratch[2]
    column, diagonal, barred = scratch[3], scratch[4], scratch[5]
    count = 0
    for j in range(size):
        diagonal[j] = gram[j, j]
        if sign_rows[0, j] != 0:
            members[count], direction[count] = j, coefs[0, j]
            count += 1
    factorize(factor, members, count, gram, diagonal)
    _multiply(gram, members, count, direction, rate)
    for j in range(size):
        pull[j] = linear[j] - rate[j]

    knot = pivots = 0
    while lams[knot] > least_lam and knot + 1 < len(lams):
        lam, coef, signs = lams[knot], coefs[knot], sign_rows[knot]
        noise = _TARGET_NOISE * target_spread
        for i in range(count):
            direction[i] = l1[members[i]] * signs[members[i]]
            noise += _COEF_NOISE * abs(coef[members[i]])
        solve_forward(factor, count, direction)
        solve_backward(factor, count, direction)
        _multiply(gram, members, count, direction, rate)
        for i in range(count):
            column[members[i]] = direction[i]
        # Rounding could make tied columns take turns for ever; then no more of them enter.
        stuck = pivots > 100 + 4 * size
        event, chosen = _next_event(
            lam, coef, signs, pull, rate, column, l1, lower, barred, noise,
            lasso, count < rank, stuck,
        )  # fmt: skip
        if event <= least_lam:
            event, chosen = least_lam, -1

        sign = length = 0.0
        if chosen >= 0 and signs[chosen] == 0:
            sign = 1.0 if pull[chosen] > lam * rate[chosen] else -1.0
            length = project(factor, members, count, gram[chosen], column)
            if diagonal[chosen] - length <= _DEPENDENT * diagonal[chosen]:
                barred[chosen] = 1.0
                continue
        pivots += 1
        if event < lam:
            knot, pivots = knot + 1, 0
            lams[knot] = event
            for j in range(size):
                coefs[knot, j], sign_rows[knot, j] = 0.0, signs[j]
                pull[j] -= (lam - event) * rate[j]
            for i in range(count):
                j = members[i]
                moved = coef[j] + (lam - event) * direction[i]
                coefs[knot, j] = moved if (moved * signs[j] if lasso else abs(moved)) > noise else 0
        if chosen < 0 or (sign != 0 and count == most_active):
            break
        sign_rows[knot, chosen] = sign
        if sign != 0:
            append(factor, count, column, length, diagonal[chosen])
            members[count] = chosen
            count += 1
        else:
            place = 0
            while members[place] != chosen:
                place += 1
            remove(factor, members, count, place, direction)
            count, coefs[knot, chosen] = count - 1, 0.0
            for j in range(size):
                barred[j] = 0.0
    return knot + 1


@subroutine
def _next_event(
    lam: float,
    coef: Floats,
    signs: Floats,
    pull: Floats,
    rate: Floats,
    direction: Floats,
    l1: Floats,
    lower: Floats,
    barred: Floats,
    noise: float,
    may_leave: bool,
    may_enter: bool,
    skip_ties: bool,
) -> tuple[float, int]:
    """The next lam at which a column enters or leaves, and that column.

    Each is judged by where it would be at lam = 0. A column that depends on the active ones has no
    pull there, so it never enters. Of the events due at once the first column's is taken, which is
    Murty's rule: it reaches the right active set without cycling.
    """
    best, chosen = 0.0, -1
    for j in range(len(coef)):
        if signs[j] != 0:
            final = coef[j] + lam * direction[j]
            if not may_leave or signs[j] * final >= -noise:
                continue
            event = final / direction[j] if abs(coef[j]) > noise else lam
        else:
            final = pull[j] - lam * rate[j]
            if not may_enter or barred[j] or abs(final) <= noise or (final < 0 and lower[j] == 0):
                continue
            gap = lam * l1[j] - (pull[j] if final > 0 else -pull[j])
            event = lam * (abs(final) / (abs(final) + gap)) if gap > noise else lam
        if event >= lam:
            if signs[j] != 0 or not skip_ties:
                return lam, j
        elif event > best:
            best, chosen = event, j
    return best, chosen


@subroutine
def _multiply(gram: Floats, members: Indices, count: int, vector: Floats, out: Floats) -> None:
    """out = G[:, members] · vector."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(count):
        row, value = gram[members[i]], vector[i]
        for j in range(len(out)):
            out[j] += value * row[j]
