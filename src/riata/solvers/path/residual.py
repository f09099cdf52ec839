"""Huber or quantile loss as a problem for the path engine."""

import operator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from riata.objective.likelihood import Likelihood
from riata.objective.losses.robust import ResidualLoss
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.interior.near_rows import Nearness, NearRows, balancing_pulls, suits_pivots
from riata.solvers.path.likelihood import LikelihoodProblem
from riata.solvers.path.restriction import Restriction
from riata.solvers.quadratic.batches import MOST_FACTORED
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.support.native import LANES


@dataclass
class ResidualProblem(LikelihoodProblem):
    nearness: Nearness = field(kw_only=True)
    varying: Mask = field(kw_only=True)  # The coefficient of any other column is held at 0.
    automatic: bool = field(kw_only=True)  # No solver was asked for by name.

    def batch_size(self) -> int:
        """Where lams share no work, each should start from the last."""
        likelihood, size = self.likelihood, super().batch_size()
        if not likelihood.loss.is_smooth:
            return size if suits_pivots(likelihood) else 1
        # Near a perfect fit, each row that comes within δ changes a shared Hessian much.
        sweeps = self.sweeps.suit(likelihood, self.penalty, size)
        return LANES if likelihood.is_wide and not sweeps else size

    def measure(self, lams: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        """Rows on the fit get the pulls that come nearest to balancing a ridge penalty."""
        pulls, losses = super().measure(lams, coefs)
        loss, penalty = self.likelihood.loss, self.penalty
        if loss.is_smooth or not self.likelihood.is_one_block:
            return pulls, losses
        assert isinstance(loss, ResidualLoss)
        assert isinstance(penalty, ElasticNet)
        unmet = (lams[:, None] * penalty.l2 * coefs - pulls, penalty.lower < penalty.upper)
        task = partial(balancing_pulls, loss, self.unit, coefs, *unmet)
        return pulls + self.likelihood.blocks.reduce(task, operator.add), losses

    def restrict(self, variables: Indices, penalty: Penalty) -> Restriction:
        loss = self.likelihood.loss
        if loss.is_smooth:
            newton = self.newton(variables, penalty)
            if (
                self.automatic
                and isinstance(penalty, ElasticNet)
                and len(variables) <= MOST_FACTORED
            ):
                # Newton's steps are far quicker, but they stall where hardly any row is within δ.
                newton.rescue = self._near_rows(newton.likelihood, penalty, variables).minimize
            return newton
        if len(variables) > MOST_FACTORED:
            raise InputError(
                f"{loss.name} loss takes {MOST_FACTORED:,} coefficients at once, and this fit "
                f"needs {len(variables):,}. Use the lasso with a larger lam, or fewer columns."
            )
        assert isinstance(penalty, ElasticNet)
        return self._near_rows(self.likelihood.restrict(variables), penalty, variables)

    def _near_rows(
        self, likelihood: Likelihood, penalty: ElasticNet, variables: Indices
    ) -> NearRows:
        assert isinstance(likelihood.loss, ResidualLoss)
        lower, upper = np.where(self.varying[variables], [penalty.lower, penalty.upper], 0.0)
        penalty = penalty._replace(lower=lower, upper=upper)
        return NearRows(likelihood, likelihood.loss, penalty, self.target_spread, self.nearness)
