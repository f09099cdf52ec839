"""Stretches of one path side by side, since a sweep cannot be shared among threads."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise

import numpy as np

from riata.solvers.path.follower import PathFollower, PathSegment, join
from riata.solvers.quadratic.packs import PACK
from riata.support.arrays import Floats
from riata.support.progress import watch
from riata.support.threads import parallel_map

# Below this share of the first lam nearly every column is active, and batches cost alike. Above
# it each batch costs about as much as all those before.
_SATURATED = 5e-3
# The first lams have few active columns, and are not worth a thread.
_CHEAP_SHARE = 1 / 3


def cut_stretches(lams: Floats, done: int, threads: int) -> list[int]:
    """Where to cut lams[done:] into stretches of about equal work, one for each thread at most."""
    batches = (len(lams) - max(done + 1, int(len(lams) * _CHEAP_SHARE))) // PACK
    saturated = int(np.count_nonzero(lams < _SATURATED * lams[0])) // PACK
    length = PACK * max(round((saturated + 1) / threads), 1)
    further = min(threads - 1, batches * PACK // length)
    return [done, *range(len(lams) - further * length, len(lams) + 1, length)]


def follow_from_zero(
    new_follower: Callable[[], PathFollower], lams: Floats, null_pull: Floats, threads: int
) -> PathSegment:
    """Solve descending lams, in at most that many stretches."""
    cuts = cut_stretches(lams, 0, threads)

    def solve(stretch: tuple[int, int]) -> list[PathSegment]:
        first, own = stretch[0] == 0, lams[slice(*stretch)]
        with nullcontext() if first else watch(lambda *_: None):
            if not first:
                return new_follower().leap(own, null_pull)
            nothing = np.empty(0, np.intp), np.empty((1, 0)), np.zeros(1), np.zeros(1)
            return new_follower().follow(own, PathSegment(lams[:1], *nothing), null_pull)

    return join([part for parts in parallel_map(solve, pairwise(cuts)) for part in parts])
