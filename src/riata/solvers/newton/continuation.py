"""A likelihood's path on columns that stay in the cache: lam by lam, in one kernel call.

Passes that lams share save nothing there, and each answer tells much of the next. Under a fixed H,
the linear term c = Hβ + pull(β) of Newton's model varies smoothly even where the path bends. So c
is extrapolated from the last few lams, and its model is solved. Steps under the same H correct
that, which takes two or three evaluations a lam, the certifying one included.
"""

from typing import NamedTuple

import numpy as np

from riata.design.affine import Held
from riata.objective.likelihood import Likelihood
from riata.objective.losses.exponentials import CANONICAL, canonical_curvature, canonical_pulls
from riata.objective.penalties.elastic_net import ElasticNet, violation
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.models import Models, make_safe
from riata.solvers.quadratic.active_set import PROGRESS, SCRATCH_ROWS, begin_again, follow_lams
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import PLAIN, TRANSPOSED, UPPER, borrowed, dgemv, dsyrk

# For fewer lams, cautious steps for each are as quick.
_FEWEST_LAMS = 4
# Operations for a Hessian and its factor: about 10 ms. Beyond it, products that serve several lams
# are quicker.
_MOST_HESSIAN_WORK = 5e8
# Answers that a guess is made from: two take a third more evaluations, and five no fewer. On an
# uneven grid there are fewer, so that their weights' sizes add up to no more than this.
_KNOWN, _MOST_WEIGHT = 4, 20.0
# H is found anew if a step leaves this share of the violation. A lam is given up after this many
# steps, or this many that raise it.
_SLOW, _MOST_STEPS, _MOST_RISES = 0.3, 24, 2
# Work is counted in values of a product with one vector. A score's exponential is worth this many,
# and a model's solution this many for each entry of H, whose own products run this much faster.
_SCORE_WORK, _ENTRY_WORK, _HESSIAN_SPEED = 10, 6, 3
# Of one step for each lam in a kernel call, which then takes about 0.1 s, so that Ctrl-C is prompt.
_WORK_PER_CALL = 1.5e8


class _Rows(NamedTuple):
    lines: Floats  # [Z 1]ᵀ, for one output after another unless they are all the same
    firsts: Indices  # each output's first line
    ends: Indices  # 0, and the end of each output's coefficients
    targets: Floats
    weights: Floats
    offset: Floats  # empty for none
    loss: int  # its place in `CANONICAL`


def may_continue(likelihood: Likelihood, penalty: Penalty) -> bool:
    """On few enough of the columns."""
    known = likelihood.loss.name in CANONICAL and isinstance(penalty, ElasticNet)
    return known and likelihood.is_one_block


def suits_continuation(likelihood: Likelihood, penalty: Penalty, lams: int) -> bool:
    if lams < _FEWEST_LAMS or not may_continue(likelihood, penalty):
        return False
    rows = likelihood.only_block
    held = all(isinstance(design, Held) for design in rows.designs)
    return held and (len(rows.weights) + penalty.size / 3) * penalty.size**2 <= _MOST_HESSIAN_WORK


def lams_for_a_call(models: Models) -> int:
    return max(int(_WORK_PER_CALL / _step_work(models)), _FEWEST_LAMS)


def _step_work(models: Models) -> int:
    block, size = models.likelihood.only_block, models.penalty.size
    return 2 * size * len(block.weights) + _SCORE_WORK * block.targets.size + _ENTRY_WORK * size**2


def continue_path(
    models: Models, lams: Floats, tolerance: float, coefs: Floats, pulls: Floats, errors: Floats
) -> int:
    """From coefs[0], fill the rows of the last three. Returns how many lams are solved."""
    likelihood, block, penalty = models.likelihood, models.likelihood.only_block, models.penalty
    assert isinstance(penalty, ElasticNet)
    ends = likelihood.ends
    arrays = [design.lines for design in block.designs if isinstance(design, Held)]
    lines, firsts = (
        (arrays[0], 0 * ends) if block.has_one_design else (np.concatenate(arrays), ends)
    )
    offset = block.targets[:0] if block.offset is None else block.offset
    loss = CANONICAL.index(likelihood.loss.name)
    # Copies, so that a caller's read-only array does not cost another compilation.
    rows = _Rows(lines, firsts, ends, block.targets.copy(), block.weights, offset.copy(), loss)

    size, values = penalty.size, penalty.size * len(block.weights)
    price = (2 * values + (values + size**2) * size / 2 / _HESSIAN_SPEED) / _step_work(models)
    limits = tolerance, models.longest_step(coefs[0]), 2 * price
    spreads = models.target_spread, models.least_curvature
    return _follow(rows, *penalty, lams.copy(), *spreads, *limits, coefs, pulls, errors)


@kernel
def _follow(
    rows: _Rows,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    lams: Floats,
    spread: float,
    least_curvature: float,
    tolerance: float,
    longest_step: float,
    patience: float,
    coefs: Floats,
    pulls: Floats,
    errors: Floats,
) -> int:
    """H is renewed once lams have taken a `patience` of evaluations beyond two each."""
    rows, size = borrowed(rows), len(l1)
    residuals, weighted = np.empty(rows.targets.shape), np.empty(len(rows.weights))
    hessian, factor = np.empty((size, size)), np.empty((size, size))
    linear, answer, memory = np.zeros((1, size)), np.empty((1, size)), np.zeros((3, size))
    signs, progress = np.empty(size), np.zeros(PROGRESS, np.intp)
    members, listed = np.empty(size, np.intp), np.empty(size, np.intp)
    scratch, coef, spare = np.empty((SCRATCH_ROWS, size)), answer[0], np.inf
    for j in range(size):
        coef[j] = coefs[0, j]

    for k in range(len(lams)):
        pull, last_error, rises, mixed = pulls[k], np.inf, 0, 0
        if k:
            _extrapolate(lams, coefs, pulls, k, hessian, memory[0], linear[0])
        for step in range(_MOST_STEPS + 1):
            if k or step:
                model = hessian, linear, lams[k : k + 1], l1, l2, lower, upper, answer
                state = factor, members, signs, progress, scratch, listed
                while follow_lams(*model, *state, spread, size):
                    pass
            far = False
            for j in range(size):
                far |= not abs(coef[j] - coefs[max(k - 1, 0), j]) <= longest_step
            if far or step == _MOST_STEPS:
                return k
            _evaluate(rows, coef, residuals, weighted, pull)
            error = violation(pull, coef, lams[k], l1, l2, lower, upper, spread)
            rises += not error < last_error
            if rises > _MOST_RISES or error == np.inf:
                return k
            solved, mixed = error <= tolerance, mixed + 1
            spare += (step > 0) & (not solved)
            stale = spare >= patience * (1 + (step > 0)) or error > _SLOW * last_error
            begin_again(progress, not solved)
            if spare == np.inf or (stale and not solved):
                _fill_hessian(rows, residuals, hessian)
                make_safe(hessian, rows.ends, least_curvature)
                spare, mixed, signs[:], progress[:] = 0.0, 0, 0.0, 0
            if solved:
                errors[k] = error
                break
            _next_linear(hessian, coef, pull, signs, mixed > 1, memory, linear[0])
            last_error = error
        for j in range(size):
            coefs[k, j] = coef[j]
    return len(lams)


@subroutine
def _extrapolate(
    lams: Floats, coefs: Floats, pulls: Floats, k: int, hessian: Floats, guess: Floats, out: Floats
) -> None:
    """Hβ + pull at lams[k], by Lagrange's polynomial through the answers before it."""
    for first in range(max(k - _KNOWN, 0), k):
        guess[:], out[:], total = 0.0, 0.0, 0.0
        for known in range(first, k):
            weight = 1.0
            for other in range(first, k):
                if other != known:
                    weight *= (lams[k] - lams[other]) / (lams[known] - lams[other])
            total += abs(weight)
            for j in range(len(out)):
                guess[j] += weight * coefs[known, j]
                out[j] += weight * pulls[known, j]
        if total <= _MOST_WEIGHT:
            break
    dgemv((PLAIN, len(out), len(out), 1.0, hessian, len(out), guess, 1, 1.0, out, 1))


@subroutine
def _next_linear(
    hessian: Floats,
    coef: Floats,
    pull: Floats,
    signs: Floats,
    mixing: bool,
    memory: Floats,
    linear: Floats,
) -> None:
    """Hβ + pull(β), mixed with the last such term so that their errors cancel: a secant step."""
    size, along, length = len(coef), 0.0, 1e-300
    for j in range(size):
        memory[0, j] = pull[j]
    dgemv((PLAIN, size, size, 1.0, hessian, size, coef, 1, 1.0, memory, 1))
    for j in range(size):
        error = (memory[0, j] - linear[j]) * abs(signs[j])
        change, memory[1, j] = error - memory[1, j], error
        along, length = along + error * change, length + change * change
    share = along / length
    for j in range(size):
        term = memory[0, j]
        linear[j] = term - share * (term - memory[2, j]) if mixing and abs(share) < 1 else term
        memory[2, j] = term


@subroutine
def _evaluate(rows: _Rows, coef: Floats, residuals: Floats, weighted: Floats, pull: Floats) -> None:
    count, ends = len(weighted), rows.ends
    for m in range(len(residuals)):
        lines, size, own = rows.lines[rows.firsts[m]], ends[m + 1] - ends[m], coef[ends[m] :]
        dgemv((PLAIN, count, size, 1.0, lines, count, own, 1, 0.0, residuals[m], 1))
        for i in range(count if len(rows.offset) else 0):
            residuals[m, i] += rows.offset[m, i]
    canonical_pulls(rows.loss, rows.targets, residuals)
    for m in range(len(residuals)):
        for i in range(count):
            weighted[i] = residuals[m, i] * rows.weights[i]
        lines, size, own = rows.lines[rows.firsts[m]], ends[m + 1] - ends[m], pull[ends[m] :]
        dgemv((TRANSPOSED, count, size, 1.0, lines, count, weighted, 1, 0.0, own, 1))


@subroutine
def _fill_hessian(rows: _Rows, residuals: Floats, hessian: Floats) -> None:
    """Between classes a row bends by −μμᵀ. Each output's own block then overwrites that."""
    (outputs, count), ends, size = residuals.shape, rows.ends, len(hessian)
    means, roots = np.empty((outputs, count)), np.empty((outputs, count))
    scaled = np.empty((size, count))
    canonical_curvature(rows.loss, rows.targets, residuals, means, roots)
    for own in range(outputs == 1, 2):
        for m in range(outputs):
            for i in range(count):
                weight = rows.weights[i]
                means[m, i] = np.sqrt(weight * (roots[m, i] if own else means[m, i] ** 2))
            for j in range(ends[m], ends[m + 1]):
                line = rows.lines[rows.firsts[m] + j - ends[m]]
                for i in range(count):
                    scaled[j, i] = line[i] * means[m, i]
        for m in range(outputs if own else 1):
            first, width = ends[m], ends[m + 1] - ends[m] if own else size
            lines, corner, sign = scaled[first], hessian[first, first:], 1.0 if own else -1.0
            dsyrk((UPPER, TRANSPOSED, width, count, sign, lines, count, 0.0, corner, size))
    for i in range(size):
        for j in range(i):
            hessian[j, i] = hessian[i, j]
