"""Units in which each output's own block of a Hessian is I, for iterations under ridge.

With Lₖ the factor of output k's block, a move is Tγ for T = P·diag(Lₖ⁻ᵀ). For several classes, P
takes out each column's mean over them, which changes no probability and is best at 0.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riata.objective.likelihood import Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.quadratic.batches import is_worth_holding
from riata.support.arrays import Floats

# Each block's diagonal is raised by this share of its largest, so that it has a factor.
_LIFT = 1e-10


def suits_own_blocks(likelihood: Likelihood, penalty: Penalty) -> bool:
    """Whether the objective is smooth, and a product with the blocks is cheap beside a pass."""
    if not (likelihood.is_whole and isinstance(penalty, ElasticNet)):
        return False
    outputs, free = len(likelihood.parts), np.isinf(penalty.lower) & np.isinf(penalty.upper)
    smooth = not penalty.l1.any() and (free | (penalty.lower == penalty.upper)).all()
    return bool(smooth) and is_worth_holding(
        likelihood.product_cost / outputs, penalty.size // outputs
    )


def balanced(coefs: Floats, outputs: int, penalty: ElasticNet) -> Floats:
    """With the same probabilities and the least penalty."""
    own = coefs.reshape(len(coefs), outputs, -1)
    own = own - own.mean(axis=1, keepdims=True) * (penalty.l2[: own.shape[2]] > 0) * (outputs > 1)
    return np.asarray(own.reshape(coefs.shape).clip(penalty.lower, penalty.upper))


class OwnBlocks(NamedTuple):
    inverses: Floats  # Lₖ⁻¹; or only their diagonals, as rows

    @classmethod
    def at(
        cls, likelihood: Likelihood, penalty: ElasticNet, lam: float, coef: Floats, share: float = 1
    ) -> "OwnBlocks":
        """From about that share of the rows."""
        blocks, own = likelihood.own_blocks(coef, share), likelihood.parts[0]
        held = penalty.lower[own] == penalty.upper[own]
        for block in blocks:
            block[held], block[:, held] = 0, 0
            lift = _LIFT * block.diagonal().max() + 1e-100
            block[np.diag_indices_from(block)] += lam * penalty.l2[own] + lift
            block[:] = lapack.dtrtri(np.linalg.cholesky(block), lower=True)[0] * ~held
        return cls(blocks)

    @classmethod
    def diagonal(cls, outputs: int, penalty: ElasticNet, lam: float, bend: float) -> "OwnBlocks":
        """As if the columns were independent, and each row had that curvature."""
        scales = (penalty.lower < penalty.upper) / np.sqrt(bend + lam * penalty.l2)
        return cls(scales.reshape(outputs, 1, -1))

    def outward(self, vectors: Floats) -> Floats:
        """Tγ."""
        moves = self._balance(self._times(self._by_output(vectors), self.inverses))
        return np.asarray(moves.swapaxes(0, 1).reshape(vectors.shape))

    def inward(self, vectors: Floats) -> Floats:
        """Tᵀg."""
        slopes = self._times(self._balance(self._by_output(vectors)), self.inverses, True)
        return np.asarray(slopes.swapaxes(0, 1).reshape(vectors.shape))

    def _by_output(self, vectors: Floats) -> Floats:
        return vectors.reshape(len(vectors), len(self.inverses), -1).swapaxes(0, 1)

    @staticmethod
    def _times(vectors: Floats, inverses: Floats, transposed: bool = False) -> Floats:
        if inverses.shape[1] == 1:
            return vectors * inverses
        return vectors @ (inverses.swapaxes(1, 2) if transposed else inverses)

    @staticmethod
    def _balance(vectors: Floats) -> Floats:
        return vectors - vectors.mean(axis=0) if len(vectors) > 1 else vectors
