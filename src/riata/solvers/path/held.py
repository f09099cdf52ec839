"""A least-squares path on a Gram matrix that is held: by one factor, or else by sweeps."""

from itertools import pairwise

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.path.stretches import cut_stretches
from riata.solvers.path.sweeping import (
    DENSE,
    SweepEstimate,
    expected_hardness,
    sweep_until_solved,
)
from riata.solvers.quadratic.active_set import active_set
from riata.solvers.quadratic.batches import ALWAYS_FACTORED
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.problem import Quadratic, first_batch, predict_coefs
from riata.solvers.quadratic.sweeps.coordinate import sweeps_on
from riata.solvers.quadratic.sweeps.difficulty import typical_ridge
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.support.arrays import Floats
from riata.support.threads import parallel_map, thread_count

# With fewer columns, a factor follows the whole path in a few milliseconds.
_FEWEST_COLUMNS = 600
# This share of the columns is expected to join.
_MOSTLY = 0.85


def follow_held(
    problem: Quadratic, lams: Floats, tolerance: float, rows: int, method: str
) -> Floats:
    """A row of coefficients for each descending lam."""
    solver, size = QuadraticSolver(method), problem.penalty.size
    lasso = (
        isinstance(problem.penalty, ElasticNet)
        and size >= _FEWEST_COLUMNS
        and problem.penalty.l1.any()
    )
    if not (lasso and solver.is_automatic and len(lams) >= PACK and lams[-1] > 0):
        return solver.minimize(problem, lams, np.zeros((1, size)), tolerance)

    # The first columns to join tell how hard sweeps would find the rest.
    coefs = np.empty((len(lams), size))
    done, factor = active_set(problem, lams, np.zeros(size), ALWAYS_FACTORED, coefs)
    if done == len(lams):
        return coefs
    used, ridge = factor.members, typical_ridge(problem.elastic_net, lams[-1])
    active = _MOSTLY * min(size, rows)
    hardness = expected_hardness(problem.hessian.matrix(), used, active, rows)
    estimate = SweepEstimate(rows, hardness)
    if done < 2 or not estimate.choose(active, ridge, DENSE * active * size):
        kept = None if problem.elastic_net.l2.any() else factor
        coefs[done:] = solver.minimize(problem, lams[done:], coefs[done, None], tolerance, kept)
        return coefs

    sweeps, known = sweeps_on(problem.hessian), coefs[done - 2 : done].copy()

    def solve(stretch: tuple[int, int]) -> None:
        (first, stop), last_lams, last = stretch, lams[done - 2 : done], known
        while first < stop:
            batch = slice(first, first + first_batch(stop - first, PACK))
            coefs[batch] = predict_coefs(last_lams, last, lams[batch], problem.penalty)
            swept = sweep_until_solved(
                sweeps, problem, lams[batch], tolerance, coefs[batch], estimate
            )
            if not swept:
                rest = slice(first, stop)
                coefs[rest] = QuadraticSolver().minimize(problem, lams[rest], last[-1:], tolerance)
                return
            last_lams, last, first = lams[batch], coefs[batch], batch.stop

    threads = thread_count(estimate.work * PACK)
    parallel_map(solve, pairwise(cut_stretches(lams, done, threads)))
    return coefs
