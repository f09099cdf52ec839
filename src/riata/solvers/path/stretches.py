"""Stretches of one path side by side, since a sweep cannot be shared among threads."""

from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from riata.design.gram import ImplicitGram
from riata.design.matrix import is_sparse
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.path.follower import (
    FOR_GROUPS,
    FOR_SKETCHES,
    FOR_SWEEPS,
    PathFollower,
    PathSegment,
    join,
)
from riata.solvers.path.screen import Screen
from riata.solvers.path.squared import SquaredProblem
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.support.arrays import Floats
from riata.support.progress import watch
from riata.support.threads import parallel_map, thread_count

# Below this share of the first lam nearly every column is active, and batches cost alike. Above
# it each batch costs about as much as all those before.
_SATURATED = 5e-3
# The first lams have few active columns, and are not worth a thread.
_CHEAP_SHARE = 1 / 3
# Operations for each stored value that threads can share on a sparse path; Python does the rest.
_PATH_WORK = 200


def cut_stretches(lams: Floats, done: int, threads: int) -> list[int]:
    """Where to cut lams[done:] into stretches of about equal work, one for each thread at most."""
    batches = (len(lams) - max(done + 1, int(len(lams) * _CHEAP_SHARE))) // PACK
    saturated = int(np.count_nonzero(lams < _SATURATED * lams[0])) // PACK
    length = PACK * max(round((saturated + 1) / threads), 1)
    further = min(threads - 1, batches * PACK // length)
    return [done, *range(len(lams) - further * length, len(lams) + 1, length)]


def follow_implied(
    problem: Quadratic,
    lams: Floats,
    tolerance: float,
    rows: int,
    method: str,
    screen: Screen | None,
) -> PathSegment:
    """Solve descending lams from zero, where the Gram matrix is only implied."""
    (gram, outputs), penalty, null_pull = (
        block_of(problem.hessian),
        problem.penalty,
        problem.linear[0],
    )
    assert isinstance(gram, ImplicitGram)
    lasso = isinstance(penalty, ElasticNet) and not penalty.l2.any()
    rank = rows if lasso else penalty.size
    screening = FOR_SWEEPS if isinstance(penalty, ElasticNet) else FOR_GROUPS
    screening = FOR_SKETCHES if lasso and screen else screening

    def new_follower() -> PathFollower:
        solver = QuadraticSolver(method)
        own = SquaredProblem(
            gram, null_pull, penalty, problem.target_spread, solver, outputs, screen
        )
        return PathFollower(own, tolerance, rank, screening)

    def solve(stretch: tuple[int, int]) -> list[PathSegment]:
        first, own = stretch[0] == 0, lams[slice(*stretch)]
        with nullcontext() if first else watch(lambda *_: None):
            if not first:
                return new_follower().leap(own, null_pull)
            nothing = np.empty(0, np.intp), np.empty((1, 0)), np.zeros(1), np.zeros(1)
            top = np.maximum(penalty.entry_ratios(null_pull[None], np.ones(1)).max(), lams[:1])
            return new_follower().follow(own, PathSegment(top, *nothing), null_pull)

    # Dense columns give threads enough to do, in products.
    swept = QuadraticSolver(method).trusts_sweeps(gram, penalty) and lams[-1] > 0
    swept = swept and is_sparse(gram.design.matrix)
    threads = thread_count(_PATH_WORK * gram.design.matrix.stored) if swept else 1
    cuts = cut_stretches(lams, 0, threads)
    return join([part for parts in parallel_map(solve, pairwise(cuts)) for part in parts])
