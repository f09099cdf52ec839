"""Squared loss for one target, or for several selected jointly, for the path engine."""

from dataclasses import dataclass, field

import numpy as np

from riata.design.gram import ImplicitGram
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.quadratic.active_set import Factor
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.coordinate import lams_at_once
from riata.solvers.quadratic.problem import Quadratic, repeated
from riata.support.arrays import Floats, Indices


def squared_loss(
    linear: Floats, pulls: Floats, coefs: Floats, target_spread: Floats | float
) -> Floats:
    """σ_y²/2 − cᵀβ + βᵀGβ/2 = (σ_y² − βᵀ(c + pull))/2, over the last axis."""
    loss: Floats = (target_spread**2 - np.vecdot(coefs, linear + pulls)) / 2
    return loss


@dataclass
class SquaredProblem:
    gram: ImplicitGram
    linear: Floats
    penalty: Penalty
    target_spread: float
    solver: QuadraticSolver
    outputs: int = 1  # Their coefficients follow one another, and have the same columns in use.
    _last: "_Restriction | None" = field(default=None, init=False)

    def batch_size(self) -> int:
        # Reading X bounds a pass, so eight lams cost little more than one. Their pulls should
        # stay small beside X, though.
        rows, columns = self.gram.design.matrix.shape
        lams = lams_at_once(self.gram, self.penalty)
        lams = lams if columns < 2**16 else min(max(rows // 24, 2), lams)
        return max(min(lams, 6 * lams // self.outputs), 1)

    def working_set(self, wanted: Indices) -> Indices:
        return wanted

    def restrict(self, variables: Indices, penalty: Penalty) -> "_Restriction":
        known, factor = None, self.solver.last_factor
        # A ridge term changes the diagonal with every lam.
        lasso = isinstance(penalty, ElasticNet) and not penalty.l2.any()
        if self._last is None or factor is None or not lasso:
            factor = None
        else:
            factor = factor.moved(self._last.variables, variables)
        if self._last is not None:
            known = self._last.gram.known()
        self._last = None  # Frees its copy of the columns before the next is made.
        gram = self.gram.restrict(variables[: len(variables) // self.outputs], known)
        hessian, linear = repeated(gram, self.outputs), self.linear[None, variables]
        quadratic = Quadratic(hessian, linear, penalty, self.target_spread)
        self._last = _Restriction(
            self.gram, self.linear, self.solver, variables, gram, quadratic, factor
        )
        return self._last


@dataclass
class _Restriction:
    whole_gram: ImplicitGram
    whole_linear: Floats
    solver: QuadraticSolver
    variables: Indices
    gram: ImplicitGram
    quadratic: Quadratic
    factor: Factor | None

    def is_iterative(self, active: int, lams: int) -> bool:
        cost, penalty = self.gram.product_cost, self.quadratic.penalty
        return not self.solver.will_factor(cost, penalty, active, lams)

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        return self.solver.minimize(self.quadratic, lams, starts, tolerance, self.factor)

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        by_output = coefs.reshape(-1, self.gram.design.matrix.shape[1])
        pulls = self.whole_gram.product_with(self.gram, by_output).reshape(len(coefs), -1)
        np.subtract(self.whole_linear, pulls, out=pulls)
        own, spread = pulls[:, self.variables], self.quadratic.target_spread
        return pulls, squared_loss(self.quadratic.linear, own, coefs, spread)
