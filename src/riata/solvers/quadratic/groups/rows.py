"""Newton steps on the groups' norms η, worked on the side of the rows, for wide and dense X.

In the units b = l1·β, let H = ZᵀZ and ρ = l2/l1². Given η and the fitted values t, let
u = (c − Zᵀt)/(lam·(1 + ρη)). Then b = ηu is optimal where Zb = t, and each group's ratio ‖u‖ is 1,
or is less and η is 0. Newton's step solves

    M·dt = Zb − t + V·dη,   Vᵀdt + D·dη = lam·(‖u‖ − 1),

where M = I + Z·diag(η/(lam·(1 + ρη)))·Zᵀ has only as many rows as X, a group's column of V is
Z·u/(‖u‖·(1 + ρη)), and D is diagonal and comes from ρ. Eliminating dt leaves S = VᵀM⁻¹V + D.
Along a path M and V change slowly, so one factor each of M and S serves a dozen lams, at about
four steps each. Groups that enter or leave only update the second.
"""

import numpy as np

from riata.design.gram import ImplicitGram
from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.groups.row_kernels import Factors, Point, Rows, factor, measure, step
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.threads import checkpoint, parallel_map, thread_count

# A rough answer would cost almost as much as one to this tolerance.
_TOLERANCE = 4e-7
# A start that needs more of these is too far off.
_MOST_STEPS, _MOST_FACTORS = 40, 10
# New factors cost about fourteen steps. They are made when a step leaves more than this share of
# the violation, or the last lam took more than this many steps.
_GOOD_STEP, _FEW_STEPS = 0.25, 6
# A lam takes as long as this many operations for each value. A thread makes factors of its own,
# which this many lams repay.
_OPERATIONS_PER_VALUE, _FEWEST_EACH = 20, 4
# The columns are copied, so they may have this many values: 64 MB.
_MOST_VALUES = 2**23
# Nanoseconds for a lam: for each value that its steps read, for each multiply-add of the factors
# that it shares with others, and in Python.
_READ_COST, _FACTOR_COST, _CALL_COST = 1.1, 0.003, 6e4


def cost_by_rows(problem: Quadratic, active: float) -> float:
    """Nanoseconds for each lam, with that many columns active; infinite if it does not suit."""
    (block, outputs), penalty = block_of(problem.hessian), problem.penalty
    if not (isinstance(block, ImplicitGram) and isinstance(penalty, GroupNet)):
        return np.inf
    rows, columns = block.design.matrix.shape
    dense = block.design.matrix.stored == rows * columns <= _MOST_VALUES
    if not (dense and len(problem.linear) == 1 and penalty.net.l1.all()):
        return np.inf
    groups = active * (len(penalty.starts) - 1) / columns
    lines = groups if outputs == 1 else active
    read = (outputs + 1) / 2 * rows * (active + lines + rows) + groups**2
    factoring = rows**2 * (active + lines + rows / 3) / 2 + lines**2 * rows / 2 + groups**3 / 6
    return float(_READ_COST * read + _FACTOR_COST * factoring + _CALL_COST)


@np.errstate(all="ignore")  # Steps that overflow are noticed, and given up.
def group_rows(problem: Quadratic, lams: Floats, tolerance: float, coefs: Floats) -> int:
    """Solve in place from the starts in `coefs`. Returns how many lams, in order, are solved."""
    (block, outputs), penalty = block_of(problem.hessian), problem.penalty
    assert isinstance(block, ImplicitGram)
    assert isinstance(penalty, GroupNet)
    l1, l2, members, starts = penalty.take(np.arange(penalty.size // outputs)).arrays
    table, l1, sizes = coefs.reshape(len(lams), outputs, -1), l1[members], np.diff(starts)
    columns = _lines(block, members, block.design.inverse[members] / l1)
    linear = np.ascontiguousarray((problem.linear.reshape(outputs, -1)[:, members] / l1).T)
    squares = np.vecdot(columns, columns)
    gains = np.sqrt(np.add.reduceat(squares, starts[:-1]))
    rows = Rows(columns, linear, l2[members] / l1**2, starts, squares, gains)

    given = table.take(members, axis=2) * l1
    norms = np.sqrt(np.add.reduceat((given * given).sum(axis=1), starts[:-1], axis=1))
    guesses = np.hstack([norms, (given.reshape(-1, len(l1)) @ columns).reshape(len(lams), -1)])
    # The certificate measures by the threshold, unless that is below its floor.
    floors = np.maximum(THRESHOLD_FLOOR * problem.target_spread / (lams * l1.max()), 1)
    goals = min(tolerance, _TOLERANCE) * floors

    def follow(places: range) -> int:
        """Returns the first that is not solved."""
        steps, (error, trend) = _Steps(rows), np.zeros((2, guesses.shape[1]))
        for k in places:
            # A guess is off by about as much as the last ones were.
            if not steps.solve(lams[k], guesses[k] + error + trend, goals[k]):
                return k
            table[k][:, members] = steps.point.units.T * (steps.point.norms.repeat(sizes) / l1)
            last, error = error, steps.unknowns - guesses[k]
            trend = error - last if k > places.start else trend
        return len(lams)

    # Threads take the lams in turn, so that each still starts near its last answer.
    work = _OPERATIONS_PER_VALUE * len(lams) * outputs * columns.size
    threads = max(min(thread_count(work), len(lams) // _FEWEST_EACH), 1)
    return min(parallel_map(follow, [range(first, len(lams), threads) for first in range(threads)]))


class _Steps:
    def __init__(self, rows: Rows) -> None:
        (size, length), groups, outputs = rows.columns.shape, len(rows.gains), rows.linear.shape[1]
        self.rows, self.unknowns = rows, np.empty(groups + outputs * length)  # η and then t
        self.point = Point(
            norms=self.unknowns[:groups],
            fitted=self.unknowns[groups:].reshape(outputs, length),
            measured=np.zeros((outputs, length)),
            reaches=np.full(groups, np.inf),
            units=np.zeros((size, outputs)),
            ratios=np.empty(groups),
            gap=np.empty((outputs, length)),
        )
        self._factors = Factors(
            of_rows=np.empty((length, length)),
            of_groups=np.empty((groups, groups)),
            members=np.empty(groups, dtype=np.intp),
            lines=np.empty((size, length)),
            shares=np.empty((size, outputs)),
            owners=np.empty(size, dtype=np.intp),
            places=np.empty(groups, dtype=np.intp),
            counts=np.empty(2, dtype=np.intp),
        )
        self._trace = 0.0  # of M, when it was factored; 0 if it must be again

    def solve(self, lam: float, start: Floats, goal: float) -> bool:
        rows, point, last, factored = self.rows, self.point, np.inf, 0
        self.unknowns[:] = start
        np.maximum(point.norms, 0, out=point.norms)
        for steps in range(_MOST_STEPS):
            checkpoint()
            violation, trace = measure(rows, lam, point)
            if violation <= goal:
                self._trace *= steps <= _FEW_STEPS
                return True
            if not violation < np.inf or factored > _MOST_FACTORS:
                break
            # The first step often leaves as much as it found, since it admits new groups.
            if not self._trace or (steps > 1 and violation > _GOOD_STEP * last):
                factor(rows, lam, point, self._factors)
                self._trace, factored = trace, factored + 1
            step(rows, lam, point, self._factors, trace / self._trace, goal / 10)
            last = violation
        return False


def _lines(gram: ImplicitGram, columns: Indices, scales: Floats) -> Floats:
    """Zᵀ for some columns, without the rows that have no weight."""
    values, rows = gram.design.matrix.dense_rows(slice(None)), np.flatnonzero(gram.weights)
    return _transposed(values, rows, columns, gram.design.mean, scales, np.sqrt(gram.weights))


@kernel
def _transposed(
    values: Floats, rows: Indices, columns: Indices, means: Floats, scales: Floats, roots: Floats
) -> Floats:
    lines = np.empty((len(columns), len(rows)))
    for top in range(0, len(rows), 32):  # So many rows' cache lines serve several columns.
        for j in range(len(columns)):
            column, mean, scale = np.uintp(columns[j]), means[columns[j]], scales[j]
            for i in range(np.uintp(top), np.uintp(min(top + 32, len(rows)))):
                row = np.uintp(rows[i])
                lines[j, i] = (values[row, column] - mean) * scale * roots[row]
    return lines
