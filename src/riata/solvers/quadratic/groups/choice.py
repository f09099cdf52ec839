"""The choice among solvers for a penalty on groups: by estimated cost, corrected as it goes."""

import numpy as np

from riata.design.gram import Gram
from riata.solvers.quadratic.batches import (
    DENSE_ITERATIONS,
    MOST_FACTORED,
    MOST_ITERATIONS,
    begin_batch,
    expected_after,
    held_if_quicker,
)
from riata.solvers.quadratic.groups.gradients import group_gradients
from riata.solvers.quadratic.groups.newton import KeptFactor, group_newton
from riata.solvers.quadratic.groups.rows import cost_by_rows, group_rows
from riata.solvers.quadratic.groups.sweeps.runs import group_sweeps, sweep_cost
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.support.arrays import Floats
from riata.support.native import LANES

# Costs in nanoseconds. One lam takes Newton's method these times the cube and the square of the
# active columns: by chord steps for one output, and by steps on the norms for several.
_CHORD_COSTS, _NORM_COSTS = (0.04, 4.0), (0.25, 15.0)
# An iteration of conjugate gradients takes this much for each coefficient, and this much Python.
_COLUMN_COST, _CALL_COST = 6.0, 4000.0
# On no more columns than this, Newton's method is over before the costs could be compared.
_FEW_COLUMNS = 64


class GroupSolver:
    """Solves the quadratic problems of one path, and learns how hard they are to iterate on."""

    def __init__(self) -> None:
        self._expected_iterations = 40.0
        self._trusts_sweeps = True
        self._kept = KeptFactor()

    def minimize(
        self, problem: Quadratic, lams: Floats, starts: Floats, tolerance: float
    ) -> Floats:
        """Newton's method where few columns are active, X has few rows, or iterations fail."""
        coefs = np.empty((len(lams), starts.shape[1]))
        outputs = block_of(problem.hessian)[1]
        factorable = lams[-1] > 0 and coefs.shape[1] <= outputs * MOST_FACTORED
        done, columns = 0, coefs.shape[1] // outputs
        if factorable and columns <= _FEW_COLUMNS:
            done = group_newton(problem, lams, starts, tolerance, columns, coefs, self._kept)
        elif factorable and len(starts) > 1 and self._prefers_rows(problem, starts):
            coefs[:] = starts
            done = group_rows(problem, lams, tolerance, coefs)
        start = starts[min(done, len(starts) - 1)]
        while done < len(lams):
            room = self._room(problem, len(lams) - done) if factorable else -1
            if np.count_nonzero(start) <= outputs * room:
                rest = slice(done, None)
                known = starts[rest] if len(starts) > 1 else start[None]
                own = problem.for_lams(rest)
                done += group_newton(
                    own, lams[rest], known, tolerance, room, coefs[rest], self._kept
                )
                if done == len(lams):
                    break
                start = coefs[done].copy()

            batch = begin_batch(problem, lams, starts, start, coefs, done)
            own_lams, own_coefs = lams[batch], coefs[batch]
            if not (
                lams[-1] > 0
                and self._sweep(problem.for_lams(batch), own_lams, tolerance, own_coefs)
            ):
                problem = held_if_quicker(problem)
                own = problem.for_lams(batch)
                self.iterate(own, own_lams, np.full(len(own_lams), tolerance), own_coefs)
                if factorable and _worst_violation(own, own_lams, own_coefs) > 1.5 * tolerance:
                    group_newton(
                        own, own_lams, own_coefs, tolerance, MOST_FACTORED, own_coefs, self._kept
                    )
            done, start = batch.stop, coefs[batch.stop - 1]
        return coefs

    def iterate(self, problem: Quadratic, lams: Floats, tolerances: Floats, coefs: Floats) -> bool:
        """Conjugate gradients in place, for no longer than factoring would take. True if solved."""
        columns, budget = coefs.shape[1] // block_of(problem.hessian)[1], MOST_ITERATIONS
        if columns <= MOST_FACTORED and lams[-1] > 0:
            exact = columns**2 * (_NORM_COSTS[0] * columns + _NORM_COSTS[1])
            budget = min(int(exact / _gradient_cost(problem, len(lams))) + 50, budget)
        return self._learn(*group_gradients(problem, lams, tolerances, budget, coefs))

    def _sweep(self, problem: Quadratic, lams: Floats, tolerance: float, coefs: Floats) -> bool:
        """The same by sweeps, if they are cheaper and have not failed on this path."""
        if not self._trusts_sweeps:
            return False
        if sweep_cost(problem, len(lams)) >= _gradient_cost(problem, len(lams)):
            return False
        used, self._trusts_sweeps = group_sweeps(problem, lams, tolerance, coefs)
        return self._learn(used, self._trusts_sweeps)

    def _learn(self, used: int, solved: bool) -> bool:
        self._expected_iterations = expected_after(self._expected_iterations, used, solved)
        return solved

    def _iteration_cost(self, problem: Quadratic, lams: int) -> float:
        by_sweeps = sweep_cost(problem, lams) if self._trusts_sweeps else np.inf
        return min(by_sweeps, _gradient_cost(problem, lams))

    def _prefers_rows(self, problem: Quadratic, starts: Floats) -> bool:
        outputs = block_of(problem.hessian)[1]
        # About half of the candidates that screening adds turn out active.
        active = (np.count_nonzero(starts[-1]) + starts.shape[1]) / 2 / outputs
        cubic, square = _CHORD_COSTS if outputs == 1 else _NORM_COSTS
        iterations = max(self._expected_iterations, DENSE_ITERATIONS)
        iterating = iterations * self._iteration_cost(problem, len(starts))
        return cost_by_rows(problem, active) < min(iterating, active**2 * (cubic * active + square))

    def _room(self, problem: Quadratic, lams: int) -> int:
        """The number of active columns up to which Newton's method beats iterating, or −1."""
        block, outputs = block_of(problem.hessian)
        held = isinstance(block, Gram)
        iterating = max(self._expected_iterations, DENSE_ITERATIONS * held) * self._iteration_cost(
            problem, lams
        )
        cubic, square = _CHORD_COSTS if outputs == 1 else _NORM_COSTS
        room = min((iterating / cubic) ** (1 / 3), (iterating / square) ** 0.5)
        # Building the matrix of many more columns than that would cost more than it saves.
        return int(room) if held or problem.penalty.size // outputs <= 3 * room else -1


def _worst_violation(problem: Quadratic, lams: Floats, coefs: Floats) -> float:
    """From pulls found afresh: those that iterations carry gather rounding error."""
    pulls = problem.pulls_at(coefs)
    return float(problem.penalty.violations(pulls, coefs, lams, problem.target_spread).max())


def _gradient_cost(problem: Quadratic, lams: int) -> float:
    """Of an iteration, for each lam."""
    shared = problem.hessian.product_cost + _CALL_COST
    return float(shared * max(LANES / lams, 1) ** 0.7 + _COLUMN_COST * problem.penalty.size)
