"""Sweeps over the groups with momentum between them, for sixteen lams side by side.

They find only a move, in single precision, as those over columns do. Each group takes a proximal
step under the diagonal of its own block of H, shortened for the correlations within it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from riata.design import Standardized
from riata.design.dense.matrix import DenseMatrix
from riata.design.gram import ImplicitGram
from riata.design.matrix import is_sparse
from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.lines import Lines
from riata.solvers.quadratic.groups.sweeps import kernels
from riata.solvers.quadratic.groups.sweeps.classes import Classes
from riata.solvers.quadratic.groups.sweeps.products import largest_eigenvalues
from riata.solvers.quadratic.groups.sweeps.table import (
    COEFFICIENT_PACKS,
    GROUP_PACKS,
    Layout,
    add_moves,
    tabulate,
)
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.coordinate import MARGIN, ROUGH, RUNS_ALONE
from riata.solvers.quadratic.sweeps.packs import PACK, Singles, zero_packs
from riata.solvers.quadratic.sweeps.runs import Request, Sweeps, run_in_turns
from riata.solvers.quadratic.sweeps.state import (
    ERROR,
    GAIN,
    GOAL,
    LAM,
    MOST_MOMENTUM,
    RIDGE,
    STATE_PACKS,
)
from riata.solvers.quadratic.sweeps.table import FAR
from riata.support.arrays import Floats, Indices

# The share of its step that a column takes: longest / (1 + crowding·√density), and no less than
# the shortest. A norm damps the spirals that make the lasso's shares so much shorter.
_LONGEST, _CROWDING, _SHORTEST = 1.2, 3.0, 0.75
# Steps are divided by the root of their group's largest eigenvalue L. Past 2/L they would diverge,
# and L is only estimated, so they stay below this many times 1/L.
_MOST_OVERSHOOT = 1.5
# Dense columns have a common factor if their largest eigenvalue is this many times what their
# shape and groups explain. Sweeps then spiral, and take five times as long.
_COMMON_FACTOR = 2.5
# Nanoseconds in a sweep of one output: for each dense or sparse value, coefficient and row.
_DENSE_COST, _SPARSE_COST, _COEFFICIENT_COST, _ROW_COST = 0.5, 1.6, 6.0, 2.0


def sweep_cost(problem: Quadratic, lams: int) -> float:
    """Nanoseconds in a sweep, for each lam; infinite if there are no columns to sweep."""
    block, outputs = block_of(problem.hessian)
    if not isinstance(block, ImplicitGram):
        return np.inf
    matrix = block.design.matrix
    if not (is_sparse(matrix) or isinstance(matrix, DenseMatrix)):
        return np.inf
    (rows, columns), each = matrix.shape, _SPARSE_COST if is_sparse(matrix) else _DENSE_COST
    return (
        outputs
        * (each * matrix.stored + _COEFFICIENT_COST * columns + _ROW_COST * rows)
        / min(lams, PACK)
    )


def group_sweeps(
    problem: Quadratic, lams: Floats, tolerance: float, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the sweeps used, and whether all met the tolerance."""
    (block, outputs), penalty, spread = (
        block_of(problem.hessian),
        problem.penalty,
        problem.target_spread,
    )
    assert isinstance(block, ImplicitGram)
    assert isinstance(penalty, GroupNet)
    sweeps = GroupSweeps.of(
        block.design, block.weights, penalty.take(np.arange(penalty.size // outputs))
    )
    goals, shape, used = np.full(len(lams), tolerance), (len(lams), outputs, -1), 0
    for run in range(0 if sweeps.spirals else RUNS_ALONE + 1):
        pulls = problem.pulls_at(coefs)
        if run and penalty.violations(pulls, coefs, lams, spread).max() <= tolerance:
            return used, True
        goals *= MARGIN
        request = Request(penalty, spread, lams, goals)
        count, done = sweeps.run(sweeps.shared, request, pulls.reshape(shape), coefs.reshape(shape))
        used += count
        if not done or tolerance > ROUGH:
            return used, done
    return used, False


@dataclass
class GroupSweeps:
    """The columns of a working set, arranged once for all its runs."""

    layout: Layout
    shared: Sweeps  # under the rows' own weights
    stiffness: Singles  # by which each diagonal is multiplied
    spirals: bool

    @classmethod
    def of(
        cls, design: Standardized, weights: Floats, penalty: GroupNet, reweighted: bool = False
    ) -> "GroupSweeps":
        """For one output's `penalty`. If `reweighted`, each run brings weights of its own."""
        l1, l2, members, groups = penalty.arrays
        sizes, own = np.diff(groups), l1[members]
        thresholds = np.maximum.reduceat(own, groups[:-1])
        scales = np.divide(thresholds.repeat(sizes), own, out=np.ones(len(own)), where=own > 0)
        layout = Layout(members, groups, thresholds, scales, l2[members] * scales**2)
        lines, centres = Lines.of([design.matrix], by_row=False), design.mean * design.inverse
        roots = np.ones(len(weights)) if reweighted else np.sqrt(weights)
        columns = Columns.of(lines, roots, design.inverse, members)
        if reweighted:
            shared = Sweeps.weighted(columns, np.tile(weights, (PACK, 1)), bool(centres.any()))
        else:
            shared = Sweeps.shared(columns, centres, (design.inverse > 0).astype(np.float64))
        within, spirals = _largest_eigenvalues(shared, groups), False
        if columns.places is None:
            explained = within.mean() * (1 + np.sqrt(len(members) / columns.rows)) ** 2
            spirals = _largest_eigenvalues(shared, groups[[0, -1]])[0] > _COMMON_FACTOR * explained
        within, density = within.repeat(sizes), np.diff(columns.starts) / columns.rows
        shares = np.maximum(_LONGEST / (1 + _CROWDING * np.sqrt(density)), _SHORTEST)
        stiffness = np.maximum(np.sqrt(within) / shares, within / _MOST_OVERSHOOT) * scales**2
        return cls(layout, shared, stiffness.astype(np.float32), spirals)

    def run(
        self,
        sweeps: Sweeps,
        request: Request,
        pulls: Floats,
        coefs: Floats,
        classes: Classes | None = None,
    ) -> tuple[int, bool]:
        """Move (lams, outputs, columns) in place, as `Sweeps.improve` does."""
        (_, starts, places, values, _, constant, _), layout = sweeps.columns, self.layout
        (count, outputs, _), lams, rows = coefs.shape, request.lams, sweeps.columns.rows
        slope, sizes = THRESHOLD_FLOOR * request.target_spread, sweeps.sizes[:count]
        units, work = np.array([slope / sizes, np.full(count, 1 / slope)]), self._work(outputs)
        tabulate(pulls, coefs, layout, lams, units, work.table, work.of_groups)
        state, given = work.state, [lams / slope, lams / sizes, request.tolerances]
        state[[LAM, MOST_MOMENTUM]] = 1
        state[[LAM, RIDGE, GOAL], :count] = np.minimum(given, FAR)
        curvatures = np.maximum(sweeps.diagonal, 1e-12, out=zero_packs(len(layout.members)))
        curvatures *= self.stiffness[:, None]
        columns = starts, places, values, sweeps.weights, sweeps.means, constant
        run = partial(kernels.run, *columns, layout, curvatures, classes, work)

        used, done = run(1)
        first_errors = state[ERROR, :count].copy()
        if not done:
            rest = request._replace(most_sweeps=request.most_sweeps - 1)
            used, done = run_in_turns(run, rest, outputs * (len(values) + rows))
            used += 1
        # A lam that has diverged stays where it was.
        sound = state[ERROR, :count] <= np.maximum(2 * first_errors, request.tolerances)
        sound &= np.isfinite(state[GAIN, :count])
        add_moves(work.table, work.of_groups, layout, units[0] * sound, coefs)
        if classes is not None:
            classes.scores[..., np.flatnonzero(~sound)] = 0
        return used, done and bool(sound.all())

    def _work(self, outputs: int) -> kernels.Work:
        layout = self.layout
        effects, last_effects = zero_packs(2, outputs, self.shared.columns.rows + 1)
        scratch, olds = zero_packs(2, outputs, np.diff(layout.groups).max())
        table = zero_packs(len(layout.members) * outputs, COEFFICIENT_PACKS)
        of_groups, state = (
            zero_packs(len(layout.thresholds), GROUP_PACKS),
            zero_packs(STATE_PACKS),
        )
        return kernels.Work(table, of_groups, effects, last_effects, scratch, olds, state)


def _largest_eigenvalues(sweeps: Sweeps, groups: Indices) -> Floats:
    columns = sweeps.columns
    trials = np.random.default_rng(0).random((1, np.diff(groups).max(), PACK), np.float32)
    trials -= 0.5
    fixed = *columns[1:4], sweeps.weights, sweeps.means, sweeps.diagonal
    return largest_eigenvalues(*fixed, groups, trials, zero_packs(1, columns.rows))
