"""A likelihood as a problem for the path engine."""

from dataclasses import dataclass, field

import numpy as np

from riata.objective.likelihood import Likelihood
from riata.objective.penalties.group_net import GroupNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.newton import ProximalNewton
from riata.solvers.newton.swept import SweepRecord
from riata.solvers.path.follower import Restriction
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.support.arrays import Floats, Indices
from riata.support.native import LANES

# With no more coefficients than this, screening costs more than it saves.
_FEW_VARIABLES = 64
# With fewer rows than this for each coefficient, the end of a path is near a perfect fit.
_CROWDED_ROWS = 4
# The largest share of the columns in a working set. For a large X, that and the scores must stay
# under half of its size, and those of coupled rows take as much room as this many columns.
_MOST_COPIED, _MOST_OF_LARGE, _SCORES = 0.6, 0.4, 36


@dataclass
class LikelihoodProblem:
    likelihood: Likelihood
    penalty: Penalty
    target_spread: float
    solver: QuadraticSolver
    loss_noise: float
    null_loss: float = np.inf
    unit: float = 1.0  # of the scores
    sweeps: SweepRecord = field(default_factory=SweepRecord)

    def batch_size(self) -> int:
        # With few columns Python's share dominates, and a Hessian changes little along the path.
        if self.penalty.size <= _FEW_VARIABLES:
            return 34
        # Near a perfect fit it changes fast, and every further step factors groups anew.
        crowded = self.likelihood.has_fewer_rows(than=_CROWDED_ROWS * self.penalty.size)
        short = crowded and isinstance(self.penalty, GroupNet) and not self.likelihood.is_wide
        return LANES if short else 2 * LANES

    def working_set(self, wanted: Indices) -> Indices:
        """A working set is a copy of its columns, which is not worth making for most of them."""
        size, share = self.penalty.size, _MOST_COPIED
        if self.likelihood.is_large:
            share = _MOST_OF_LARGE - (not self.likelihood.loss.sums_over_rows) * _SCORES / size
        if size <= _FEW_VARIABLES or len(wanted) > share * size:
            return np.arange(size)
        return wanted

    def measure(self, lams: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        """The pulls and losses of answers that were found in some other way."""
        pulls, losses, _ = self.likelihood.evaluate(coefs, losses=True)
        return pulls, losses

    def restrict(self, variables: Indices, penalty: Penalty) -> Restriction:
        return self.newton(variables, penalty)

    def newton(self, variables: Indices, penalty: Penalty) -> ProximalNewton:
        likelihood = self.likelihood.restrict(variables)
        return ProximalNewton(
            likelihood,
            penalty,
            self.target_spread,
            self.solver,
            self.unit,
            self.sweeps,
            loss_noise=self.loss_noise,
            null_loss=self.null_loss,
        )
