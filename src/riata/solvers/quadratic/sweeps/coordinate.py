"""Coordinate descent: in turn, βⱼ steps to soft(Hⱼⱼβⱼ + pullⱼ, lam·l1ⱼ) / (Hⱼⱼ + lam·l2ⱼ).

Sweeps soon find which coefficients are nonzero, and with momentum they cross most valleys too.
Where they stall, or know only a part of H, they alternate with runs of conjugate gradients.
"""

from collections.abc import Iterator

import numpy as np

from riata.design import LocalBlocks
from riata.design.gram import Hessian, ImplicitGram
from riata.design.matrix import is_sparse
from riata.objective.likelihood import Curvature, Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.lines import Lines
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.proximal import unsolved
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.curvature import Block, likelihood_blocks
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.solvers.quadratic.sweeps.runs import LONG_RUN, Request, Sweeps
from riata.support.arrays import Floats
from riata.support.native import LANES

# For each lam a sweep reads half the bytes that an iteration of conjugate gradients does.
SWEEPS_PER_ITERATION = 2
# Sweeps in a run, where they do not go on alone.
_SHORT_RUN = 8
# Iterations in the first run of conjugate gradients. A run forgets the directions of the last, so
# hard problems need long ones: each is half as long again.
_FIRST_RUN = 12
# Sweeps see each pull only in passing, so each run aims at this share of the last one's goal.
MARGIN = 0.5
# Sweeps that meet their goal go on alone for this many runs, each worth four digits.
RUNS_ALONE = 4
# A tolerance looser than this only serves to tell the working set, so reaching it is not checked.
ROUGH = 1e-3
# Sweeps over groups hold whole packs. For fewer lams than this, a pack for each row pays only
# while all the rows fit in a cache.
_FEWEST_LAMS, _CACHED_ROWS = 3, 2**15


def packs_pay(lams: int, rows: int) -> bool:
    """Whether it pays to hold a whole pack for each row, of which only `lams` places are used."""
    return lams >= _FEWEST_LAMS or rows <= _CACHED_ROWS


def suits_sweeps(source: Hessian | Likelihood, penalty: Penalty, lams: int = PACK) -> bool:
    """Whether sweeps beat conjugate gradients: for groups, or a lasso on sparse columns."""
    source = source.likelihood if isinstance(source, Curvature) else source
    if isinstance(source, ImplicitGram):
        matrices = [source.design.matrix]
    elif isinstance(source, Likelihood) and isinstance(source.blocks, LocalBlocks):
        if len(source.parts) > 1 or not source.loss.sums_over_rows:
            return False  # Its curvature couples outputs or rows, which sweeps cannot see.
        matrices = [rows.whole.design.matrix for rows in source.blocks.blocks]
    else:
        return False
    if isinstance(penalty, GroupNet):
        return packs_pay(lams, sum(each.shape[0] for each in matrices))
    signed = isinstance(penalty, ElasticNet) and bool(penalty.l1.any())
    return signed and all(is_sparse(matrix) for matrix in matrices)


def lams_at_once(source: Hessian | Likelihood, penalty: Penalty) -> int:
    """How many lams an iteration serves for the price of one."""
    return PACK if suits_sweeps(source, penalty) else LANES


def coordinate_descent(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian, penalty, spread = problem.hessian, problem.elastic_net, problem.target_spread
    alone = RUNS_ALONE if suits_sweeps(hessian, penalty) else 0
    blocks, used, run = list(_blocks(hessian, penalty)), 0, _FIRST_RUN
    goals = tolerances
    while used < most_iterations:
        for part, sweeps, centres in blocks:
            pulls = np.ascontiguousarray(problem.pulls_at(coefs))
            if not unsolved(problem, lams, tolerances, coefs, pulls).any():
                return used, True
            most = min(LONG_RUN, SWEEPS_PER_ITERATION * (most_iterations - used))
            goals = MARGIN * goals
            own = penalty.take(np.arange(penalty.size)[part])
            request = Request(own, spread, lams, goals, most if alone else _SHORT_RUN)
            count, done = sweeps.improve(request, pulls[:, part], coefs[:, part], centres)
            used += -(-count // SWEEPS_PER_ITERATION)
            alone = alone - 1 if alone and done else 0
        if not alone:
            used += conjugate_gradients(problem, lams, tolerances, run, coefs)[0]
            run = min(run + run // 2, most_iterations // 4)
    return used, False


def _blocks(hessian: Hessian, penalty: ElasticNet) -> Iterator[Block]:
    if isinstance(hessian, Curvature):
        yield from likelihood_blocks(hessian.likelihood, hessian.coefs, penalty)
    else:
        yield slice(None), sweeps_on(hessian), None


def sweeps_on(hessian: Hessian) -> Sweeps:
    """By its columns if it is implied, and otherwise by its matrix."""
    if isinstance(hessian, ImplicitGram):
        design, lines = hessian.design, Lines.of([hessian.design.matrix], by_row=False)
        columns = Columns.of(lines, np.sqrt(hessian.weights), design.inverse)
        if design.mean.any() or columns.places is None:
            return Sweeps.shared(columns, design.mean * design.inverse, hessian.diagonal())
        means = design.correlate(hessian.weights[None])[0]
        return Sweeps.shared(columns, means, hessian.diagonal() - means**2)._replace(tethered=True)
    matrix = hessian.matrix()
    size = max(matrix.diagonal().max(), 1e-100)
    rounded = np.multiply(matrix, 1 / size, out=np.empty(matrix.shape, np.float32))
    return Sweeps.on_matrix(rounded, np.arange(len(matrix)), size)
