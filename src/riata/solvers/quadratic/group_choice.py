"""The choice among solvers for a penalty on groups."""

import numpy as np

from riata.design.gram import Gram
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.batches import (
    DENSE_ITERATIONS,
    MOST_FACTORED,
    MOST_ITERATIONS,
    begin_batch,
    held_if_quicker,
    is_worth_holding,
)
from riata.solvers.quadratic.group_gradients import group_gradients
from riata.solvers.quadratic.group_newton import group_newton
from riata.solvers.quadratic.group_rows import cost_by_rows, group_rows
from riata.solvers.quadratic.problem import (
    Quadratic,
    block_of,
)
from riata.support.arrays import Floats
from riata.support.native import LANES

# For groups, one lam takes Newton's method these times the cube and the square of the active
# columns: by chord steps for one output, and by steps on the norms for several.
_CHORD_COSTS, _NORM_COSTS = (0.04, 4.0), (0.25, 15.0)
# An iteration for groups takes this much for each coefficient, and this much Python.
_GROUP_COLUMN_COST, _GROUP_CALL_COST = 6.0, 4000.0


class GroupSolver:
    def __init__(self) -> None:
        self._expected_iterations = 40.0

    def will_factor(self, product_cost: float, penalty: GroupNet, active: int, lams: int) -> bool:
        return is_worth_holding(product_cost, penalty.size)

    def minimize(
        self, problem: Quadratic, lams: Floats, starts: Floats, tolerance: float
    ) -> Floats:
        """Newton's method where few columns are active, X has few rows, or iterations fail."""
        coefs = np.empty((len(lams), starts.shape[1]))
        outputs = block_of(problem.hessian)[1]
        factorable = lams[-1] > 0
        factorable &= coefs.shape[1] <= outputs * MOST_FACTORED
        done, start = 0, starts[0]
        while done < len(lams):
            room = self._room_for_groups(problem, len(lams) - done) if factorable else -1
            if np.count_nonzero(start) <= outputs * room:
                rest = slice(done, None)
                known = starts[rest] if len(starts) > 1 else start[None]
                own = problem.for_lams(rest)
                done += group_newton(own, lams[rest], known, tolerance, room, coefs[rest])
                if done == len(lams):
                    break
                start = coefs[done].copy()

            batch = begin_batch(problem, lams, starts, start, coefs, done)
            own, own_lams = problem.for_lams(batch), lams[batch]
            by_rows = factorable and len(own_lams) > 1
            by_rows = by_rows and cost_by_rows(own, start) < self._iterating(own, len(own_lams))
            if by_rows:
                group_rows(own, own_lams, tolerance, coefs[batch])
            if not by_rows or _worst_violation(own, own_lams, coefs[batch]) > tolerance:
                problem = held_if_quicker(problem)
                own = problem.for_lams(batch)
                self.iterate(own, own_lams, np.full(len(own_lams), tolerance), coefs[batch])
                if factorable and _worst_violation(own, own_lams, coefs[batch]) > 1.5 * tolerance:
                    group_newton(
                        own, own_lams, coefs[batch], tolerance, MOST_FACTORED, coefs[batch]
                    )
            done, start = batch.stop, coefs[batch.stop - 1]
        return coefs

    def _iterating(self, problem: Quadratic, lams: int) -> float:
        """The expected nanoseconds of conjugate gradients for groups, at each lam."""
        least = DENSE_ITERATIONS * isinstance(block_of(problem.hessian)[0], Gram)
        return max(self._expected_iterations, least) * _group_iteration_cost(problem, lams)

    def _room_for_groups(self, problem: Quadratic, lams: int) -> int:
        """The number of active columns up to which Newton's method beats iterating, or −1."""
        block, outputs = block_of(problem.hessian)
        columns = problem.penalty.size // outputs
        iterating = self._iterating(problem, lams)
        cubic, square = _CHORD_COSTS if outputs == 1 else _NORM_COSTS
        room = min((iterating / cubic) ** (1 / 3), (iterating / square) ** 0.5)
        # Building the matrix of many more columns than that would cost more than it saves.
        return int(room) if isinstance(block, Gram) or columns <= 3 * room else -1

    def iterate(self, problem: Quadratic, lams: Floats, tolerances: Floats, coefs: Floats) -> bool:
        columns, budget = coefs.shape[1] // block_of(problem.hessian)[1], MOST_ITERATIONS
        if columns <= MOST_FACTORED and lams[-1] > 0:
            exact = columns**2 * (_NORM_COSTS[0] * columns + _NORM_COSTS[1])
            budget = min(int(exact / _group_iteration_cost(problem, len(lams))) + 50, budget)
        used, solved = group_gradients(problem, lams, tolerances, budget, coefs)
        self._expected_iterations = max(
            0.8 * self._expected_iterations, used * (1.5 if solved else 4)
        )
        return solved


def _worst_violation(problem: Quadratic, lams: Floats, coefs: Floats) -> float:
    """From pulls found afresh: those that iterations carry gather rounding error."""
    pulls = problem.linear - problem.hessian.product(coefs)
    return float(problem.penalty.violations(pulls, coefs, lams, problem.target_spread).max())


def _group_iteration_cost(problem: Quadratic, lams: int) -> float:
    """For each lam."""
    shared = problem.hessian.product_cost + _GROUP_CALL_COST
    return float(shared * max(LANES / lams, 1) ** 0.7 + _GROUP_COLUMN_COST * problem.penalty.size)
