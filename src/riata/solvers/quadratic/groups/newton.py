"""The exact solver for groups: chord steps from a near start, or else steps on the norms."""

import threading

import numpy as np

from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.groups.chords import chord_steps
from riata.solvers.quadratic.groups.norms import group_norm, minimize_norms
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.threads import checkpoint

# Multiply-adds in one kernel call: about 0.1 s, so that Ctrl-C is prompt.
_WORK_PER_CALL = 1e9
# The last digits are cheap, so this share of the tolerance costs little more. Below the second
# figure, the curvature of a group that has just entered would be lost in rounding.
_MARGIN, _FINEST = 1e-2, 1e-12
# A linear term for each lam is only a model, and worth solving to this share of the first breach.
_FORCING = 0.02


class KeptFactor(threading.local):
    """The chord steps' last factor. It only steers, so it may serve the next problem too."""

    triangle, columns = np.empty((0, 0)), np.empty(0, dtype=np.intp)

    def make_room(self, size: int, active: int) -> None:
        if len(self.columns) != size + 1 or len(self.triangle) != active + 1:
            self.triangle, self.columns = np.empty((active + 1,) * 2), np.zeros(size + 1, np.intp)


def group_newton(
    problem: Quadratic,
    lams: Floats,
    starts: Floats,
    tolerance: float,
    most_active: int,
    out: Floats,
    kept: KeptFactor,
) -> int:
    """Fill the rows of `out` in order, at positive lams; return how many are solved.

    `starts` has a row for each, or for the first only. Should more than `most_active` columns
    become active, it stops, with its current point in the next row.
    """
    (hessian, outputs), penalty = block_of(problem.hessian), problem.penalty
    assert isinstance(penalty, GroupNet)
    penalty = penalty.take(np.arange(penalty.size // outputs))
    margin = _MARGIN if len(problem.linear) == 1 else 1
    shape, goal = (-1, outputs, penalty.size), max(margin * tolerance, _FINEST)
    linear = np.ascontiguousarray(problem.linear).reshape(shape)
    out[: len(starts)] = starts
    done, going = 0, True
    kept.make_room(penalty.size, min(penalty.size, most_active) if outputs == 1 else 0)
    arrays = (
        hessian.matrix(),
        linear,
        lams,
        *penalty.arrays,
        out.reshape(shape),
        kept.triangle,
        kept.columns,
    )
    while going and done < len(lams):
        checkpoint()
        done, going = _follow(*arrays, len(starts), done, problem.target_spread, goal, most_active)
    return done


@kernel
def _follow(
    gram: Floats,
    linear: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    members: Indices,
    starts: Indices,
    out: Floats,
    factor: Floats,
    factored: Indices,
    started: int,
    done: int,
    target_spread: float,
    goal: float,
    most_active: int,
) -> tuple[int, bool]:
    """The number of lams solved, and whether to be called again."""
    outputs, work = out.shape[1], 0.0
    norms, forcing = np.empty(len(starts) - 1), _FORCING if len(linear) > 1 else 0.0
    while done < len(lams) and work < _WORK_PER_CALL:
        lam, own, coef = lams[done], linear[done % len(linear)], out[done]
        if done >= started:
            _predict(lams, l1, members, starts, out, done)
        for g in range(len(norms)):
            norms[g] = group_norm(coef, l1, members[starts[g] : starts[g + 1]])
        spent = -1.0
        if outputs == 1:
            spent = chord_steps(
                gram, own[0], lam, l1, l2, members, starts, coef, target_spread, goal, forcing,
                factor, factored,
            )  # fmt: skip
        if spent < 0:
            spent = minimize_norms(
                gram, own, lam, l1, l2, members, starts, norms, coef, target_spread, goal,
                most_active,
            )  # fmt: skip
        if spent < 0:
            return done, False
        work, done = work + spent, done + 1
    return done, True


@subroutine
def _predict(
    lams: Floats, l1: Floats, members: Indices, starts: Indices, out: Floats, done: int
) -> None:
    """Continue the path into `out[done]`. A group that would turn back through zero stops there."""
    coef, last, before, reach = out[done], out[done - 1], out[max(done - 2, 0)], 0.0
    if done >= 2 and lams[done - 1] < lams[done - 2]:
        reach = min((lams[done - 1] - lams[done]) / (lams[done - 2] - lams[done - 1]), 2)
    for k in range(len(coef)):
        for j in range(len(l1)):
            coef[k, j] = last[k, j] + reach * (last[k, j] - before[k, j])
    for g in range(len(starts) - 1):
        overlap = 0.0
        for k in range(len(coef)):
            for i in range(starts[g], starts[g + 1]):
                overlap += coef[k, members[i]] * last[k, members[i]]
        if overlap <= 0 < l1[members[starts[g]]]:
            for k in range(len(coef)):
                for i in range(starts[g], starts[g + 1]):
                    coef[k, members[i]] = 0.0
