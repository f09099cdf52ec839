"""The choice among solvers for a quadratic problem: by estimated cost, corrected as it goes."""

import numpy as np

from riata.design.gram import Gram
from riata.objective import Penalty
from riata.solvers.active_set import active_set
from riata.solvers.conjugate import conjugate_gradients
from riata.solvers.coordinate import coordinate_descent
from riata.solvers.gradient import proximal_gradient
from riata.solvers.quadratic import Quadratic, predict_coefs
from riata.support.arrays import Floats
from riata.support.native import LANES
from riata.support.threads import parallel_map, thread_count

SOLVERS = ("auto", "active_set", "coordinate", "gradient", "sgd")
# Asked for by name, these do all the work. SGD needs rows, so it is no solver of quadratics.
_CLASSIC = {"coordinate": coordinate_descent, "gradient": proximal_gradient}

# A Gram matrix and its factor are built for at most this many columns: 1 GB together.
MOST_FACTORED = 8000
# Up to this many columns the active-set method is always quick, so nothing is estimated.
_ALWAYS_FACTORED = 200
# Conjugate gradients give up here even when nothing else is possible.
_MOST_ITERATIONS = 20_000
# On small problems a solver asked for by name may go on for about this many nanoseconds.
_CLASSIC_PATIENCE = 5e8

# Nanoseconds for one lam. The active-set method takes this times (active columns)³: for its
# updates alone, or for a new factor as well when a ridge term changes the diagonal.
_LASSO_COST, _ELASTIC_NET_COST = 0.008, 0.018
# An iteration of conjugate gradients takes a product, this much a column, and this much Python.
_COLUMN_COST, _CALL_COST = 3.0, 4000.0


class QuadraticSolver:
    """Solves the quadratic problems of one path, and learns how hard they are to iterate on."""

    def __init__(self, method: str = "auto") -> None:
        self._method = method
        self._expected_iterations = 40.0
        self._failures = 0

    def _most_active(self, product_cost: float, penalty: Penalty) -> int:
        """The size of active set up to which factoring beats iterating."""
        size = len(penalty.l1)
        if self._method == "active_set" or size <= _ALWAYS_FACTORED:
            return size
        iterating = self._expected_iterations * _iteration_cost(product_cost, size)
        break_even = int((iterating / _cubic_cost(penalty)) ** (1 / 3))
        return min(max(break_even, _ALWAYS_FACTORED), MOST_FACTORED)

    def will_factor(self, product_cost: float, penalty: Penalty, active: int) -> bool:
        """Whether to build the Hessian of a working set, given how many are active already."""
        size = len(penalty.l1)
        if self._method == "active_set":
            return True
        if self._method in _CLASSIC:  # The matrix then only serves to make products cheaper.
            return size <= _ALWAYS_FACTORED or size <= min(
                MOST_FACTORED, (10 * product_cost) ** 0.5
            )
        # Screening leaves about twice as many columns as turn out active.
        expected = max(active, size // 2, int(np.count_nonzero(penalty.l1 == 0)))
        return size <= MOST_FACTORED and expected <= self._most_active(product_cost, penalty)

    def minimize(
        self, problem: Quadratic, lams: Floats, starts: Floats, tolerance: float
    ) -> Floats:
        """A row of coefficients for each lam. `starts` has a row for each, or for the first only.

        The active-set method is exact. Iterations stop once the violation is within `tolerance`.
        """
        if self._method in _CLASSIC and self.will_factor(
            problem.hessian.product_cost, problem.penalty, 0
        ):
            problem = problem._replace(hessian=Gram(problem.hessian.matrix()))
        coefs = np.empty((len(lams), starts.shape[1]))
        done, start = 0, starts[0]
        while done < len(lams):
            rest = slice(done, None)
            if most_active := self._room(problem, int(np.count_nonzero(start))):
                done += active_set(
                    problem.for_lams(rest), lams[rest], start, most_active, coefs[rest]
                )
                if done == len(lams):
                    break
                start = coefs[done].copy()

            batch = slice(done, min(done + LANES * thread_count(), len(lams)))
            if len(starts) > 1:
                coefs[batch] = starts[batch]
            elif done > 1:
                coefs[batch] = predict_coefs(
                    lams[:done], coefs[:done], lams[batch], problem.penalty
                )
            else:
                coefs[batch] = start
            tolerances = np.full(len(lams[batch]), tolerance)
            if not self.iterate(problem.for_lams(batch), lams[batch], tolerances, coefs[batch]):
                self._finish(problem.for_lams(batch), lams[batch], coefs[batch])
            done, start = batch.stop, coefs[batch.stop - 1]
        return coefs

    def iterate(self, problem: Quadratic, lams: Floats, tolerances: Floats, coefs: Floats) -> bool:
        """Iterate in place; by default for no longer than factoring would take. True if solved."""
        size = coefs.shape[1]
        cost = _iteration_cost(problem.hessian.product_cost, size)
        budget = _MOST_ITERATIONS
        if self._method in _CLASSIC:
            # Each failure cuts the budget, so that a hopeless fit fails in bounded time.
            budget = max(max(budget, int(_CLASSIC_PATIENCE / cost)) >> self._failures, 100)
        elif size <= MOST_FACTORED:
            # Starting afresh, the active-set method also has to build its matrix and factor.
            budget = min(int(_cubic_cost(problem.penalty) * size**3 / cost) + 100, budget)

        def run(first: int) -> tuple[int, bool]:
            group = slice(first, first + LANES)
            return _CLASSIC.get(self._method, conjugate_gradients)(
                problem.for_lams(group), lams[group], tolerances[group], budget, coefs[group]
            )

        # The smallest lams take longest, so they start first.
        outcomes = parallel_map(run, reversed(range(0, len(lams), LANES)))
        solved = all(solved for _, solved in outcomes)
        used = max(iterations for iterations, _ in outcomes)
        self._expected_iterations = max(self._expected_iterations, used if solved else 4 * used)
        self._failures += not solved
        return solved

    def _room(self, problem: Quadratic, active: int) -> int:
        """How many coefficients the active-set method may take on now; 0 if it should not run."""
        cost, penalty = problem.hessian.product_cost, problem.penalty
        if self._method in _CLASSIC:
            return 0
        if not isinstance(problem.hessian, Gram):
            return len(penalty.l1) if self.will_factor(cost, penalty, active) else 0
        room = self._most_active(cost, penalty)
        return room if active <= room else 0

    def _finish(self, problem: Quadratic, lams: Floats, coefs: Floats) -> None:
        if coefs.shape[1] <= MOST_FACTORED and self._method not in _CLASSIC:
            active_set(problem, lams, coefs[0].copy(), coefs.shape[1], coefs)


def _iteration_cost(product_cost: float, size: int) -> float:
    return product_cost + _COLUMN_COST * size + _CALL_COST


def _cubic_cost(penalty: Penalty) -> float:
    return _ELASTIC_NET_COST if penalty.l2.any() else _LASSO_COST
