"""Sweeps on a least-squares path, and whether they beat a factor, by the work that each would do.

Work is counted in multiply-adds of a whole vector register, for one batch of lams.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riata.solvers.quadratic.batches import ALWAYS_FACTORED
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.proximal import unsolved
from riata.solvers.quadratic.sweeps.coordinate import MARGIN, ROUGH, RUNS_ALONE
from riata.solvers.quadratic.sweeps.difficulty import (
    FEWEST_SWEEPS,
    Overlap,
    sweeps_if_independent,
)
from riata.solvers.quadratic.sweeps.elimination import improve_eliminated
from riata.solvers.quadratic.sweeps.runs import LONG_RUN, TURN, Request, Sweeps
from riata.support.arrays import Floats, Indices

# For each cube of the active columns: updating a factor along sixteen lams, or making one for
# each lam because a ridge term has changed the diagonal.
_UPDATES, _NEW_FACTORS = 0.16, 0.8
# What one value of a sweep counts for. A sparse one is read and written at scattered places. A
# dense one brings copies and products with X, and its sweeps multiply as the path goes on.
SCATTERED, DENSE = 7, 2.2
# Going back to a factor means building it afresh, so sweeps must be this much dearer first.
_RELUCTANCE = 2.0
# Sweeps are given up after this many times the expected number.
_PATIENCE = 6
# A step in the movers ends a run on sparse columns. Each run is longer than the last, since what
# they leave is a wider valley, which needs momentum.
_MOST_SPARSE_RUNS = 16
# A rough answer takes about this many sweeps, and leaves half of those expected for the rest.
_ROUGH_RUN = 9
# Eliminating takes as long as one sweep for each 100 columns. It is done where far more are
# expected, once a violation this small has settled most signs.
_COLUMNS_PER_SWEEP, _NEAR = 60, 0.2


@dataclass
class SweepEstimate:
    """What one path expects of its sweeps."""

    rows: int
    hardness: float = 1.0  # by which these columns are worse than independent ones
    chosen: bool = False
    failed: bool = False
    work: float = 0.0  # of the sweeps on the last working set
    expected: float = 0.0  # and their number
    affordable: float = np.inf  # the sweeps that take as long as going back to a factor would

    def count(self, active: float, ridge: float) -> float:
        return self.hardness * sweeps_if_independent(active, self.rows, ridge)

    def choose(self, active: float, ridge: float, sweep_work: float, rebuilding: float = 0) -> bool:
        """Decide for a working set, in which one sweep takes that much work.

        Going back to a factor also takes the work of `rebuilding` its Gram matrix.
        """
        factoring = (_NEW_FACTORS if ridge else _UPDATES) * active**3
        self.expected = self.count(active, ridge)
        self.work = self.expected * sweep_work
        returning = _RELUCTANCE * factoring + rebuilding
        self.affordable = FEWEST_SWEEPS + returning / sweep_work
        self.chosen = self.work < (returning if self.chosen else factoring)
        self.chosen &= active > ALWAYS_FACTORED and not self.failed
        return self.chosen

    def budget(self, used: int) -> int:
        """For the next run of a batch that has used so many."""
        return int(min(_PATIENCE * self.expected + 100, LONG_RUN, self.affordable - used))

    def give_up(self, used: int) -> None:
        """Sweeps that were only dearer than a factor may pay again on a larger working set."""
        self.failed = used + 1 <= self.affordable
        self.hardness *= max(_RELUCTANCE * used / self.expected, 1)
        self.chosen = False

    def learn(self, used: int, active: float, ridge: float) -> None:
        """From the sweeps that certified a batch."""
        self.hardness *= (used / self.count(active, ridge)) ** 0.5


def sweep_until_solved(
    sweeps: Sweeps,
    problem: Quadratic,
    lams: Floats,
    tolerance: float,
    coefs: Floats,
    estimate: SweepEstimate,
    pulls_at: Callable[[Floats], Floats] | None = None,
) -> int:
    """Improve `coefs` in place. Returns the sweeps that it took, or 0 if they were given up."""
    pulls_at = pulls_at or problem.pulls_at
    goals = tolerances = np.full(len(lams), tolerance)
    pulls, total, penalty = pulls_at(coefs), 0, problem.elastic_net
    eliminating = sweeps.held and tolerance <= ROUGH and not penalty.l2.any()
    eliminating &= estimate.expected > FEWEST_SWEEPS + penalty.size / _COLUMNS_PER_SWEEP
    expected = _ROUGH_RUN if tolerance > ROUGH else estimate.expected / 2
    for run in range(RUNS_ALONE + 2 * eliminating if sweeps.held else _MOST_SPARSE_RUNS):
        if (most := estimate.budget(total)) < 1:
            break
        aims, turn = np.maximum(MARGIN * goals, MARGIN**RUNS_ALONE * tolerance), TURN * (run + 2)
        request = Request(penalty, problem.target_spread, lams, aims, most, turn, expected)
        outcome = None
        if eliminating and unsolved(problem, lams, np.full(len(lams), _NEAR), coefs, pulls).any():
            request = request._replace(tolerances=np.full(len(lams), _NEAR / 20))
        else:
            goals = request.tolerances
            outcome = improve_eliminated(sweeps, request, pulls, coefs) if eliminating else None
        used, done = outcome or sweeps.improve(request, pulls, coefs)
        total += used
        if not done:
            break
        if tolerance > ROUGH:
            return total
        if not unsolved(problem, lams, tolerances, coefs, pulls := pulls_at(coefs)).any():
            return total
    estimate.give_up(total)
    return 0


def expected_hardness(matrix: Floats, used: Indices, active: float, rows: int) -> float:
    """From the columns in use so far, once so many are active."""
    return Overlap.in_matrix(matrix, used).plan(active, rows).hardness
