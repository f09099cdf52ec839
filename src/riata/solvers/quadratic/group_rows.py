"""Newton steps on the groups' norms η, worked on the side of the rows, for wide and dense X.

In the units b = l1·β, let H = ZᵀZ and ρ = l2/l1². Given η, the problem is a ridge whose answer is
b = E·pull, with E = η/(lam·(1 + ρη)). Its fitted values t = Zb solve (I + ZEZᵀ)t = ZEc, which has
only as many equations as rows. The norms are right where each group's ratio ‖pull/(1 + ρη)‖/lam is
1, or is less and η is 0. Groups enter and leave within a step, so a lam takes about three.

Both factors only steer, so they are made in single precision, and kept while they work.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from riata.design.dense.matrix import DenseMatrix
from riata.design.gram import ImplicitGram
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel
from riata.support.threads import checkpoint

Singles = NDArray[np.float32]

# A rough answer would cost almost as much as one to this tolerance.
_TOLERANCE = 2e-7
# A start that needs more steps than this is too far off.
_MOST_STEPS = 16
# The rows' factor is kept after a breach this small, and the groups' while steps leave this share.
_SMALL_BREACH, _GOOD_STEP = 1e-2, 0.2
# Raising the diagonal by this share lets dependent groups be factored.
_LIFT = 2e-6
# The columns are copied, so they may have this many values: 64 MB.
_MOST_VALUES = 2**23
# Nanoseconds for a lam: for each multiply-add of its factors, and in Python.
_FACTOR_COST, _CALL_COST = 0.03, 4e5


def cost_by_rows(problem: Quadratic, start: Floats) -> float:
    """Nanoseconds for each lam near `start`; infinite if the method does not suit the problem."""
    (block, outputs), penalty = block_of(problem.hessian), problem.penalty
    if not (isinstance(block, ImplicitGram) and isinstance(penalty, GroupNet)):
        return np.inf
    rows, columns = block.design.matrix.shape
    active = np.count_nonzero(start) / outputs
    dense = block.design.matrix.stored == rows * columns <= _MOST_VALUES
    if not (dense and active and len(problem.linear) == 1 and penalty.net.l1.all()):
        return np.inf
    groups = active * (len(penalty.starts) - 1) / columns
    side = groups if outputs == 1 else active
    work = rows**2 * (active + side / 2 + rows / 3) + side**2 * rows / 2 + groups**3 / 3
    return float(_FACTOR_COST * work + _CALL_COST)


@np.errstate(all="ignore")  # Steps that overflow are noticed, and given up.
def group_rows(problem: Quadratic, lams: Floats, tolerance: float, coefs: Floats) -> None:
    """Improve `coefs` in place, up to a lam at which the steps fail."""
    (block, outputs), penalty = block_of(problem.hessian), problem.penalty
    assert isinstance(block, ImplicitGram)
    assert isinstance(penalty, GroupNet)
    l1, l2, members, starts = penalty.take(np.arange(penalty.size // outputs)).arrays
    design, table = block.design, coefs.reshape(len(lams), outputs, -1)
    l1, firsts = l1[members], starts[:-1]
    columns = design.matrix.dense_rows(slice(None)).T[members] - design.mean[members, None]
    columns *= np.outer(design.inverse[members] / l1, np.sqrt(block.weights))
    # In units of the first lam, so that single precision has the range.
    linear = problem.linear.reshape(outputs, -1)[:, members] / l1 / lams[0]
    ridge = l2[members] / l1**2 * lams[0]
    steps = _Steps(
        np.ascontiguousarray(columns), linear, ridge, starts, min(tolerance / 2, _TOLERANCE)
    )
    given = np.sqrt(
        np.add.reduceat(((table[..., members] * (l1 / lams[0])) ** 2).sum(axis=1), firsts, axis=1)
    )
    error = trend = np.zeros(len(firsts))
    for k, lam in enumerate(lams):
        norms = np.maximum(given[k] + error + trend, 0)
        found = steps.solve(lam / lams[0], norms)
        if found is None:
            return
        table[k][:, members] = found * (lams[0] / l1)
        error, trend = norms - given[k], (norms - given[k] - error) * (k > 0)


@dataclass
class _Steps:
    columns: Floats  # Zᵀ, in the order of the groups
    linear: Floats  # (outputs, columns)
    ridge: Floats
    starts: Indices
    tolerance: float

    def __post_init__(self) -> None:
        self._singles, self._sizes = self.columns.astype(np.float32), np.diff(self.starts)
        self._fitted = np.zeros((len(self.linear), self.columns.shape[1]))
        self._pull, self._lines = self.linear, DenseMatrix(self.columns)
        # A bound on how far an error in t moves a group's pull.
        squares = np.add.reduceat(np.vecdot(self.columns, self.columns), self.starts[:-1])
        self._gain = float(np.sqrt(squares.max()))

    def solve(self, lam: float, norms: Floats) -> Floats | None:
        """b, from the `norms`, which are updated."""
        breach, moving = 1.0, np.zeros(len(norms), dtype=np.bool_)
        for _ in range(_MOST_STEPS):
            checkpoint()
            own = norms.repeat(self._sizes)
            shrink = 1 / (1 + self.ridge * own)
            spreads = own * shrink / lam
            gap = self._gap(spreads)
            if max(breach, self._gain * np.linalg.norm(gap) / lam) <= self.tolerance:
                return np.asarray(self._pull * spreads)
            if breach > _SMALL_BREACH:
                self._factor_rows(spreads)
            self._move(gap)
            if breach > self.tolerance:  # E has changed, and one round would leave too much.
                self._move(self._gap(spreads))
            units = self._pull * (shrink / lam)
            ratios = np.sqrt(np.add.reduceat((units * units).sum(axis=0), self.starts[:-1]))
            free, last = (norms > 0) | (ratios > 1), breach
            breach = np.abs(ratios - 1).max(where=free, initial=0)
            if not breach < np.inf:
                return None
            if breach <= self.tolerance:
                continue
            if (free & ~moving).any() or breach > _GOOD_STEP * last:
                moving = free
                if not self._factor_groups(moving, units * shrink, lam * self.ridge / shrink):
                    return None
            # This solves 1/ratio = 1, which is nearly linear in η.
            slopes = lam * ratios * ratios * (ratios - 1)
            norms[moving] = self._step(norms[moving], slopes[moving], ~free[moving])
        return None

    def _gap(self, spreads: Floats) -> Floats:
        return self._lines.correlate(self._pull * spreads) - self._fitted

    def _move(self, gap: Floats) -> None:
        """Close the gap Zb − t, as nearly as the factor allows."""
        self._fitted += _solve(self._rows, gap.T).T
        self._pull = self.linear - self._lines.times(self._fitted)

    def _factor_rows(self, spreads: Floats) -> None:
        used = np.flatnonzero(spreads)
        scaled = _weighted_sums(self._singles, np.sqrt(spreads), used, used + 1)
        matrix = np.eye(self.columns.shape[1], dtype=np.float32, order="F")
        if len(used):
            matrix = blas.ssyrk(1.0, scaled.T, 1.0, matrix, lower=True, overwrite_c=True)
        self._rows = lapack.spotrf(matrix, lower=True, clean=False, overwrite_a=True)[0]

    def _factor_groups(self, moving: Mask, units: Floats, bends: Floats) -> bool:
        """Of Vᵀ(I + ZEZᵀ)⁻¹V + diag(Σ bend·u²), where a group's column of V is its Z·u."""
        firsts, stops = self.starts[:-1][moving], self.starts[1:][moving]
        used = np.flatnonzero(moving.repeat(self._sizes))
        single = len(units) == 1
        lines = (
            _weighted_sums(self._singles, units[0], firsts, stops)
            if single
            else self._singles[used]
        )
        whitened = blas.strsm(1.0, self._rows, lines.T, lower=True, overwrite_b=True)
        if single or len(used) == len(firsts):  # Only one triangle is needed.
            matrix = blas.ssyrk(1.0, whitened, trans=True, lower=True).T
        else:
            matrix = whitened.T @ whitened
        if not single:  # The outputs share their products of columns.
            own = units[:, used].astype(np.float32)
            matrix *= own.T @ own.copy()
        if len(matrix) > len(firsts):
            places = np.searchsorted(used, firsts)
            matrix = np.add.reduceat(np.add.reduceat(matrix, places), places, axis=1)
        extra = np.add.reduceat(bends * (units * units).sum(axis=0), self.starts[:-1])[moving]
        np.fill_diagonal(matrix, matrix.diagonal() * (1 + _LIFT) + extra)
        self._groups, failed = lapack.spotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        return not failed

    def _step(self, norms: Floats, slopes: Floats, held: Mask) -> Floats:
        """The norms after Newton's step. Any that it would take below 0 are held there instead."""
        aims = moved = norms + _solve(self._groups, slopes[:, None])[:, 0]
        held = held | (moved < 0)
        while held.any():
            places = np.flatnonzero(held)
            pushes = _solve(self._groups, (np.arange(len(held)) == places[:, None]).T)
            moved = aims - pushes @ lapack.dposv(pushes[places], aims[places])[1]
            moved[places] = 0
            if not (moved < 0).any():
                break
            held |= moved < 0
        return np.asarray(moved)


def _solve(factor: Singles, right: Floats | Mask) -> Floats:
    return np.asarray(lapack.spotrs(factor, right, lower=True)[0], dtype=np.float64)


@kernel
def _weighted_sums(lines: Singles, weights: Floats, firsts: Indices, stops: Indices) -> Singles:
    """Σ weight·line over each run of lines."""
    sums = np.zeros((len(firsts), lines.shape[1]), dtype=np.float32)
    for g in range(len(firsts)):
        for j in range(firsts[g], stops[g]):
            weight = np.float32(weights[j])
            for i in range(lines.shape[1]):
                sums[g, i] += weight * lines[j, i]
    return sums
