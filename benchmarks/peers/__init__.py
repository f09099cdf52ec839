"""One file for each contender, with one function for each task that it can do.

A task takes a `Problem`, and a tolerance if the default is to be tightened. It returns the call
to time, and a function from that call's result to an `Answer` (or a certificate), or None.
It raises NotImplementedError if the library cannot solve that objective.
"""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
SGD_EPOCHS = 5
# With a tightened tolerance, no limit on iterations may stop a peer first.
UNLIMITED = 1_000_000


def cores_for(problem):
    """Every core, unless the problem is so small that threads would slow the peer down."""
    return CORES if problem.rows * problem.columns >= 100_000 else 1


def require(supported):
    if not supported:
        raise NotImplementedError


def require_no_box(problem):
    require(problem.lower in (0, float("-inf")) and problem.upper == float("inf"))


def unweighted(problem, X, y):
    """Rows scaled by √weight: the same squared loss, for a call that takes no weights."""
    if problem.weights is None:
        return X, y
    root = (problem.weights / problem.weights.mean()) ** 0.5
    return X * root[:, None], y * root


def repeated(call, problem):
    """A loop of 10,000 calls."""

    def loop():
        for _ in range(round(10_000 * problem.scale) - 1):
            call()
        return call()

    return loop
