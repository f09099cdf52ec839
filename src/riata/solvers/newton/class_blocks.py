"""Newton's step for several classes under ridge, in units that make each class's own block I.

The whole Hessian is dear, at the square of the classes. Iterations under its diagonal are slow,
since columns are correlated and each class bends in other rows. With Lₖ the factor of class k's own
block, the step is Tγ for T = P·diag(Lₖ⁻ᵀ), and only the coupling of classes is left to iterate on.
P takes out each column's mean over the classes, which changes no probability and is best at 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from riata.objective.likelihood import Curvature, Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.quadratic.batches import is_worth_holding
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats

# Each block's diagonal is raised by this share of its largest, so that it has a factor.
_LIFT = 1e-10
# Under blocks that fit, a step takes about this many iterations, and seldom over the second figure.
_USUAL, _MOST_ITERATIONS = 6, 500
# Making the blocks takes as long as one lam's product for each this many columns.
_COLUMNS_PER_PRODUCT = 3


@dataclass
class ClassBlocks:
    likelihood: Likelihood
    penalty: ElasticNet
    _inverses: Floats | None = None  # Lₖ⁻¹
    _spare: float = 0.0  # one lam's products beyond the usual, since they were made

    @classmethod
    def if_suited(cls, likelihood: Likelihood, penalty: Penalty) -> "ClassBlocks | None":
        classes = len(likelihood.parts)
        if classes == 1 or not likelihood.is_whole or not isinstance(penalty, ElasticNet):
            return None
        free = np.isinf(penalty.lower) & np.isinf(penalty.upper)
        smooth = not penalty.l1.any() and (free | (penalty.lower == penalty.upper)).all()
        cheap = is_worth_holding(likelihood.product_cost / classes, penalty.size // classes)
        return cls(likelihood, penalty) if smooth and cheap else None

    def step(self, lams: Floats, coefs: Floats, pulls: Floats, shares: Floats) -> Floats:
        """The answers after a step that leaves about those shares of the gradients."""
        classes, count = len(self.likelihood.parts), len(lams)
        if self._inverses is None or self._spare > self.likelihood.columns / _COLUMNS_PER_PRODUCT:
            self._inverses, self._spare = self._factor(lams[count // 2], coefs[count // 2]), 0.0
        ridges = lams[:, None] * self.penalty.l2
        scaled = _Scaled(self.likelihood.curvature(coefs), ridges, self._inverses)
        linear, moves = scaled.inward(pulls - ridges * coefs), np.zeros(coefs.shape)
        nothing = np.zeros(self.penalty.size)
        no_penalty = ElasticNet(nothing, nothing, nothing - np.inf, nothing + np.inf)
        goals = shares * np.abs(linear).max(axis=1)
        problem = Quadratic(scaled, linear, no_penalty, 1.0)
        used, _ = conjugate_gradients(problem, lams, goals, _MOST_ITERATIONS, moves)
        self._spare += (used - _USUAL) * count
        ends = (coefs + scaled.outward(moves)).reshape(count, classes, -1)
        ends -= ends.mean(axis=1, keepdims=True) * (self.penalty.l2[: ends.shape[2]] > 0)
        return np.asarray(ends.reshape(coefs.shape).clip(self.penalty.lower, self.penalty.upper))

    def _factor(self, lam: float, coef: Floats) -> Floats:
        blocks = self.likelihood.own_blocks(coef)
        own = self.likelihood.parts[0]
        held = self.penalty.lower[own] == self.penalty.upper[own]
        for block in blocks:
            block[held], block[:, held] = 0, 0
            lift = _LIFT * block.diagonal().max() + 1e-100
            block[np.diag_indices_from(block)] += lam * self.penalty.l2[own] + lift
            block[:] = lapack.dtrtri(np.linalg.cholesky(block), lower=True)[0] * ~held
        return blocks


@dataclass
class _Scaled:
    """Tᵀ(H + ridge)T, for each lam."""

    curvature: Curvature
    ridges: Floats
    inverses: Floats

    @property
    def product_cost(self) -> float:
        return self.curvature.product_cost

    def outward(self, vectors: Floats) -> Floats:
        moves = self._by_class(vectors) @ self.inverses
        return np.asarray((moves - moves.mean(axis=0)).swapaxes(0, 1).reshape(vectors.shape))

    def inward(self, vectors: Floats) -> Floats:
        own = self._by_class(vectors)
        slopes = (own - own.mean(axis=0)) @ self.inverses.swapaxes(1, 2)
        return np.asarray(slopes.swapaxes(0, 1).reshape(vectors.shape))

    def product(self, vectors: Floats) -> Floats:
        moves = self.outward(vectors)
        return self.inward(self.curvature.product(moves) + self.ridges * moves)

    def diagonal(self) -> Floats:
        return np.ones(self.ridges.shape[1])

    def matrix(self) -> Floats:
        raise NotImplementedError("Each lam has its own.")

    def _by_class(self, vectors: Floats) -> Floats:
        return vectors.reshape(len(vectors), len(self.inverses), -1).swapaxes(0, 1)
