"""Newton's steps under ridge, by conjugate gradients in the units of `OwnBlocks`.

Iterations under the diagonal are slow where columns are correlated, and each class bends in other
rows. A whole Hessian for each lam is dear, at the square of the classes. In these units only the
coupling of classes, and the differences among lams, are left to iterate on.
"""

from dataclasses import dataclass

import numpy as np

from riata.objective.likelihood import Curvature, Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.own_blocks import OwnBlocks, are_blocks_cheap, balanced, is_plain_ridge
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats

# Under blocks that fit, a step takes about this many iterations, and seldom over the second figure.
_USUAL, _MOST_ITERATIONS = 6, 500
# Making the blocks takes as long as one lam's product for each this many columns.
_COLUMNS_PER_PRODUCT = 3
# One output's block takes a pass for each this many. It is not made while steps take fewer
# iterations than the second figure.
_COLUMNS_PER_PASS, _LONG_RUN = 25, 24


@dataclass
class ScaledSteps:
    likelihood: Likelihood
    penalty: ElasticNet
    _blocks: OwnBlocks | None = None
    _spare: float = 0.0  # one lam's products beyond the usual, since they were made

    @classmethod
    def if_suited(cls, likelihood: Likelihood, penalty: Penalty) -> "ScaledSteps | None":
        gains = len(likelihood.parts) > 1 or are_blocks_cheap(likelihood)
        if not (gains and is_plain_ridge(likelihood, penalty)):
            return None
        assert isinstance(penalty, ElasticNet)
        return cls(likelihood, penalty)

    def plain_iterations(self, solver: QuadraticSolver) -> int:
        """How many a step may still try under the diagonal, before blocks are worth making."""
        if len(self.likelihood.parts) > 1:
            return 0
        unspent = self.likelihood.columns // _COLUMNS_PER_PASS - solver.iterations
        return max(unspent, _LONG_RUN * (solver.longest_run < _LONG_RUN))

    def step(
        self, lams: Floats, coefs: Floats, pulls: Floats, shares: Floats, caution: float
    ) -> Floats:
        """The answers after a step that leaves about those shares of the gradients."""
        outputs, count = len(self.likelihood.parts), len(lams)
        curvature, ridges = (
            self.likelihood.curvature(coefs, caution),
            lams[:, None] * self.penalty.l2,
        )
        blocks = self._blocks_for(curvature, lams, coefs)
        scaled = _Scaled(curvature, ridges, blocks)
        linear, moves = blocks.inward(pulls - ridges * coefs), np.zeros(coefs.shape)
        nothing = np.zeros(self.penalty.size)
        no_penalty = ElasticNet(nothing, nothing, nothing - np.inf, nothing + np.inf)
        goals = shares * np.abs(linear).max(axis=1)
        problem = Quadratic(scaled, linear, no_penalty, 1.0)
        used, _ = conjugate_gradients(problem, lams, goals, _MOST_ITERATIONS, moves)
        self._spare += (used - _USUAL) * count
        return balanced(coefs + blocks.outward(moves), outputs, self.penalty)

    def _blocks_for(self, curvature: Curvature, lams: Floats, coefs: Floats) -> OwnBlocks:
        """Even diagonal ones keep the classes' sums at 0, along which iterations would creep."""
        likelihood, middle = self.likelihood, len(lams) // 2
        if not are_blocks_cheap(likelihood):
            return OwnBlocks.diagonal(
                len(likelihood.parts), self.penalty, lams, curvature.diagonal()
            )
        if self._blocks is None or self._spare > likelihood.columns / _COLUMNS_PER_PRODUCT:
            self._blocks = OwnBlocks.at(likelihood, self.penalty, lams[middle], coefs[middle])
            self._spare = 0.0
        return self._blocks


@dataclass
class _Scaled:
    """Tᵀ(H + ridge)T, for each lam."""

    curvature: Curvature
    ridges: Floats
    blocks: OwnBlocks

    @property
    def product_cost(self) -> float:
        return self.curvature.product_cost

    def product(self, vectors: Floats) -> Floats:
        moves = self.blocks.outward(vectors)
        return self.blocks.inward(self.curvature.product(moves) + self.ridges * moves)

    def diagonal(self) -> Floats:
        return np.ones(self.ridges.shape[1])

    def matrix(self) -> Floats:
        raise NotImplementedError("Each lam has its own.")
