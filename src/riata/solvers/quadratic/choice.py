"""The choice among solvers for a quadratic problem: by estimated cost, corrected as it goes."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from riata.design.gram import Gram, Hessian, held_cost
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.quadratic.active_set import Factor, active_set
from riata.solvers.quadratic.batches import (
    ALWAYS_FACTORED,
    DENSE_ITERATIONS,
    MOST_FACTORED,
    MOST_ITERATIONS,
    begin_batch,
    expected_after,
    held_if_quicker,
    is_worth_holding,
)
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.fista import proximal_gradient
from riata.solvers.quadratic.problem import (
    Quadratic,
    block_of,
)
from riata.solvers.quadratic.sweeps.coordinate import coordinate_descent, suits_sweeps
from riata.support.arrays import Floats
from riata.support.native import LANES

if TYPE_CHECKING:
    from riata.objective.likelihood import Likelihood
    from riata.solvers.quadratic.groups.choice import GroupSolver

Iteration = Callable[[Quadratic, Floats, Floats, int, Floats], tuple[int, bool]]

SOLVERS = ("auto", "active_set", "coordinate", "gradient", "sgd")
# Asked for by name, these do all the work. SGD needs rows, so it is no solver of quadratics.
_CLASSIC: dict[str, Iteration] = {"coordinate": coordinate_descent, "gradient": proximal_gradient}

# On small problems a solver asked for by name may go on for about this many nanoseconds.
_CLASSIC_PATIENCE = 5e8

# Costs in nanoseconds, as measured on one core. For one lam the active-set method takes this times
# (active columns)³: to update its factor along a path, to make a new one because a ridge term has
# changed the diagonal, or to build one up from nothing.
_PATH_COST, _NEW_FACTOR_COST, _COLD_COST = 0.002, 0.012, 0.03
# An iteration of conjugate gradients takes a product, this much a column, and this much Python.
_COLUMN_COST, _CALL_COST = 2.0, 3000.0
# Factors of fewer columns than this are made sooner than a call from Python. Those that are kept
# hold no more values than this (64 MB).
_FEWEST_KEPT, _MOST_KEPT_VALUES = 90, 2**23


class QuadraticSolver:
    """Solves the quadratic problems of one path, and learns how hard they are to iterate on."""

    def __init__(self, method: str = "auto") -> None:
        self._method = method
        self._expected_iterations = 40.0
        self._failures = 0
        self.iterations = self.longest_run = 0  # so far
        self.last_factor: Factor | None = None

    @property
    def is_automatic(self) -> bool:
        return self._method == "auto"

    @cached_property
    def _groups(self) -> "GroupSolver":
        from riata.solvers.quadratic.groups.choice import GroupSolver  # Few fits need it.

        return GroupSolver()

    def will_factor(
        self, product_cost: float, penalty: Penalty, active: int, lams: int, repeats: float = 1.0
    ) -> bool:
        """Whether to build the Hessian of a working set, given how many are active already.

        Factoring is needed `repeats` times as often as iterating would be.
        """
        size = penalty.size
        if self._method in _CLASSIC or not isinstance(penalty, ElasticNet):
            # The matrix then only serves to make products cheaper.
            return is_worth_holding(product_cost, size)
        if self._method == "active_set" or size <= ALWAYS_FACTORED:
            return True
        # About half of the candidates that screening adds turn out active.
        expected = max((active + size) // 2, int(np.count_nonzero(penalty.l1 == 0)))
        cubic_cost = repeats * _cubic_cost(penalty, cold=lams == 1 and 2 * active < size)
        if self.last_factor is None:
            cubic_cost += _NEW_FACTOR_COST / lams
        most_active = self._break_even(product_cost, size, lams, cubic_cost)
        return size <= MOST_FACTORED and expected <= most_active

    def minimize(
        self,
        problem: Quadratic,
        lams: Floats,
        starts: Floats,
        tolerance: float,
        factor: Factor | None = None,
        kept: dict[float, Factor] | None = None,
    ) -> Floats:
        """A row of coefficients for each lam. `starts` has a row for each, or for the first only.

        The active-set method is exact. Iterations stop once the violation is within `tolerance`.
        `factor` is an earlier call's `last_factor`, if that still applies. Calls with the same
        Hessian may pass on the factors that they have `kept`.
        """
        if isinstance(problem.penalty, GroupNet):
            if lams[0] == 0 and block_of(problem.hessian)[1] == 1:
                problem = problem._replace(penalty=problem.penalty.net)
            elif self._method == "auto":
                return self._groups.minimize(problem, lams, starts, tolerance)
        coefs = np.empty((len(lams), starts.shape[1]))
        done, start = 0, starts[0]
        while done < len(lams):
            if most_active := self._room(problem, start, len(lams) - done):
                rest = slice(done, None)
                given = (
                    problem.for_lams(rest),
                    lams[rest],
                    factor or start,
                    most_active,
                    coefs[rest],
                )
                if kept is not None and np.count_nonzero(starts[-1]) >= _FEWEST_KEPT:
                    solved, self.last_factor = _with_kept_factors(kept, *given)
                else:
                    solved, self.last_factor = active_set(*given)
                if (done := done + solved) == len(lams):
                    break
                start = coefs[done].copy()

            factor = self.last_factor = None
            problem = held_if_quicker(problem)
            batch = begin_batch(problem, lams, starts, start, coefs, done)
            own, own_lams = problem.for_lams(batch), lams[batch]
            solved = self.iterate(own, own_lams, np.full(len(own_lams), tolerance), coefs[batch])
            if not solved and len(start) <= MOST_FACTORED and not self._only_method(problem):
                active_set(own, own_lams, coefs[done].copy(), len(start), coefs[batch])
            done, start = batch.stop, coefs[batch.stop - 1]
        return coefs

    def iterate(
        self,
        problem: Quadratic,
        lams: Floats,
        tolerances: Floats,
        coefs: Floats,
        budget: int = MOST_ITERATIONS,
    ) -> bool:
        """Iterate in place; by default for no longer than factoring would take. True if solved."""
        if isinstance(problem.penalty, GroupNet) and self._method == "auto":
            return self._groups.iterate(problem, lams, tolerances, coefs)
        size = coefs.shape[1]
        cost = _iteration_cost(problem.hessian.product_cost, size)
        only_method = self._only_method(problem)
        if only_method:
            # Each failure cuts the budget, so that a hopeless fit fails in bounded time.
            budget = max(max(budget, int(_CLASSIC_PATIENCE / cost)) >> self._failures, 100)
        elif size <= MOST_FACTORED:
            budget = min(int(_NEW_FACTOR_COST * size**3 / cost) + 100, budget)

        sweeping = self.trusts_sweeps(problem.hessian, problem.penalty, len(lams))
        method = only_method or (coordinate_descent if sweeping else conjugate_gradients)
        used, solved = method(problem, lams, tolerances, budget, coefs)
        self._learn(used, solved)
        return solved

    def trusts_sweeps(
        self, source: "Hessian | Likelihood", penalty: Penalty, lams: int = LANES
    ) -> bool:
        """Whether they suit, and no iteration has failed on this path."""
        untroubled = self._method == "auto" and not self._failures
        return untroubled and suits_sweeps(source, penalty, lams)

    def _learn(self, used: int, solved: bool) -> None:
        self._expected_iterations = expected_after(self._expected_iterations, used, solved)
        self._failures += not solved
        self.iterations, self.longest_run = self.iterations + used, max(self.longest_run, used)

    def _only_method(self, problem: Quadratic) -> Iteration | None:
        """The one that does all the work: as it was named, or as no other suits the penalty."""
        general = not isinstance(problem.penalty, ElasticNet)
        return proximal_gradient if general else _CLASSIC.get(self._method)

    def _room(self, problem: Quadratic, start: Floats, lams: int) -> int:
        """How many coefficients the active-set method may take on now; 0 if it should not run."""
        size = len(start)
        if self._only_method(problem):
            return 0
        if self._method == "active_set" or size <= ALWAYS_FACTORED:
            return size
        cost, active = problem.hessian.product_cost, int(np.count_nonzero(start))
        if not isinstance(problem.hessian, Gram):
            return size if self.will_factor(cost, problem.penalty, active, lams) else 0
        cubic_cost = _cubic_cost(problem.elastic_net, cold=lams == 1 and not active)
        if cubic_cost == _PATH_COST and lams > 2 * LANES:
            cubic_cost /= 5  # Far down a path on all the columns, few are left to join.
        room = self._break_even(cost, size, lams, cubic_cost)
        return room if active <= room else 0

    def _break_even(self, product_cost: float, size: int, lams: int, cubic_cost: float) -> int:
        """The size of active set up to which factoring beats iterating."""
        idle_lanes = max(LANES / lams, 1) ** 0.7  # Fewer lams make a product only a little cheaper.
        iterations = self._expected_iterations
        if held_cost(size) < 2 * product_cost:
            iterations = max(iterations, DENSE_ITERATIONS)
        iterating = iterations * _iteration_cost(product_cost, size) * idle_lanes
        return min(max(int((iterating / cubic_cost) ** (1 / 3)), ALWAYS_FACTORED), MOST_FACTORED)


def _with_kept_factors(
    kept: dict[float, Factor],
    problem: Quadratic,
    lams: Floats,
    start: Floats | Factor,
    most_active: int,
    out: Floats,
) -> tuple[int, Factor]:
    """`active_set`, from the factors that were kept for each weight of the ridge term."""
    _, l2, lower, upper = problem.elastic_net
    if not l2.any():
        if (known := kept.pop(0.0, None)) and not isinstance(start, Factor):
            start = known.rewound(start, (start != 0) & (lower < start) & (start < upper))
        solved, kept[0.0] = active_set(problem, lams, start, most_active, out)
        return solved, kept[0.0]
    if out.size * out.shape[1] > _MOST_KEPT_VALUES:
        return active_set(problem, lams, start, most_active, out)
    for k, lam in enumerate(lams.tolist()):
        own, known = slice(k, k + 1), kept.pop(lam, None)
        given = problem.for_lams(own), lams[own], known or start, most_active, out[own]
        solved, factor = active_set(*given, same_lam=known is not None)
        if not solved:
            return k, factor
        start = out[k].copy()
        kept[lam] = factor._replace(coef=start)
    return len(lams), factor


def _iteration_cost(product_cost: float, size: int) -> float:
    if is_worth_holding(product_cost, size):
        product_cost = held_cost(size)
    return product_cost + _COLUMN_COST * size + _CALL_COST


def _cubic_cost(penalty: ElasticNet, cold: bool) -> float:
    return _COLD_COST if cold else _NEW_FACTOR_COST if penalty.l2.any() else _PATH_COST
