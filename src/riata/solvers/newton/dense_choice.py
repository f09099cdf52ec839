"""Whether dense columns are swept, each lam under its own curvature, or share a factored Hessian.

Work is counted in sweeps, for one batch of lams.
"""

import numpy as np

from riata.design.dense.matrix import DenseMatrix
from riata.objective.likelihood import Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.quadratic.batches import ALWAYS_FACTORED
from riata.solvers.quadratic.sweeps.difficulty import (
    Overlap,
    Plan,
    expected_active,
    sweeps_if_independent,
)

# A likelihood's five or six runs take this many times the sweeps of least squares. Their moments
# and their copy of the columns take this many more than a shared Hessian's further steps.
_RESTARTS, _SET_UP = 1.35, 14
# Building Hessians takes a sweep for this many coefficients.
_COEFFICIENTS_PER_SWEEP = 15
# Values of a sweep for each cube of the active coefficients: to update a factor in every step once
# they are as many as the rows, or to make one for each lam because a ridge term is on the diagonal.
_UPDATES, _NEW_FACTORS = 0.95, 1.5
# About what a ridge term adds to the least curvature, far down a path.
_RIDGE = 0.03
# Classes are swept one at a time, and each undoes some of the others' work.
_COUPLED = 2
# Uneven curvature crowds columns, so that they gain little from overshooting.
_LONGEST_SHARE = 1.05
# Values that are copied in single precision (128 MB).
_MOST_VALUES = 2**25
# A wide lasso path ends with about the first of these shares of the rows in use, for each output,
# and seldom more than the second.
_FILLED, _FULLEST = 0.6, 0.9


class DenseChoice:
    """For one working set."""

    def __init__(self, likelihood: Likelihood, penalty: ElasticNet) -> None:
        self._block, self._outputs = likelihood.only_block, len(likelihood.parts)
        self._rows = int(np.count_nonzero(self._block.weights))
        self._ridged = bool(penalty.l2.any())
        self._size = self._active = float(penalty.size)
        self._overlap: Overlap | None = None

    @classmethod
    def if_open(cls, likelihood: Likelihood, penalty: Penalty) -> "DenseChoice | None":
        """None if there is no choice to make."""
        if penalty.size <= ALWAYS_FACTORED or not likelihood.is_one_block:
            return None
        loss, matrix = likelihood.loss, likelihood.only_block.whole.design.matrix
        sweepable = loss.sums_over_rows or loss.chain_order is not None
        if sweepable and isinstance(matrix, DenseMatrix) and isinstance(penalty, ElasticNet):
            return cls(likelihood, penalty) if penalty.l1.any() else None
        return None

    def prefers_sweeps(self, active: float, excess: float) -> bool:
        """With so many `active` already, if sweeps have been that many times those `expected`."""
        places = np.inf if self._ridged else _FULLEST * self._rows * self._outputs
        self._active = expected_active(active, self._size, max(places, active))
        if self._rows * self._size > _MOST_VALUES:
            return False
        # Overlap can only add to them, and takes a pass to measure.
        affordable = self.affordable / excess
        return self._if_independent < affordable and self.expected < affordable

    def mostly_sweeps(self) -> bool:
        """Asked of all the columns: whether a path will be well into sweeps by its end."""
        self._size = min(self._size, _FILLED * self._rows * self._outputs)
        return self.prefers_sweeps(self._size, excess=2.0)

    @property
    def affordable(self) -> float:
        """The sweeps that take as long as factors would."""
        # Fewer come and go on tall X, or where they are shared among classes.
        updates = _UPDATES * min(self._active / self._rows, 1) ** 0.5 / self._outputs
        factoring = (_NEW_FACTORS if self._ridged else updates) * self._active**3
        building = self._size / _COEFFICIENTS_PER_SWEEP
        return float(building + factoring / (self._rows * self._size) - _SET_UP)

    @property
    def expected(self) -> float:
        return self._if_independent * self.plan.hardness

    @property
    def plan(self) -> Plan:
        """From the columns of the output that has most."""
        if self._overlap is None:
            design = max((own.design for own in self._block.designs), key=lambda own: len(own.mean))
            self._overlap = Overlap.in_design(design, self._block.weights)
        plan = self._overlap.plan(self._active / self._outputs, self._rows)
        return plan._replace(share=min(plan.share, _LONGEST_SHARE))

    @property
    def _if_independent(self) -> float:
        own = self._active / self._outputs
        coupling = _COUPLED if self._outputs > 1 else 1
        return coupling * _RESTARTS * sweeps_if_independent(own, self._rows, _RIDGE * self._ridged)
