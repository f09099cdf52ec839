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

# A block's diagonal is raised by the first of these shares of its largest that gives it a factor.
_LIFTS = 1e-10, 1e-5, 1.0


def is_plain_ridge(likelihood: Likelihood, penalty: Penalty) -> bool:
    """Whether it has no kinks or bounds, all columns are in use, and the loss sums over rows."""
    if not (likelihood.is_whole and isinstance(penalty, ElasticNet)):
        return False
    free = np.isinf(penalty.lower) & np.isinf(penalty.upper)
    smooth = not penalty.l1.any() and (free | (penalty.lower == penalty.upper)).all()
    return bool(smooth and likelihood.loss.sums_over_rows)


def are_blocks_cheap(likelihood: Likelihood) -> bool:
    """Whether a product with them is, beside a pass."""
    return is_worth_holding(likelihood.product_cost / len(likelihood.parts), likelihood.columns + 1)


def balanced(coefs: Floats, outputs: int, penalty: ElasticNet) -> Floats:
    """With the same probabilities and the least penalty."""
    own = coefs.reshape(len(coefs), outputs, -1)
    own = own - own.mean(axis=1, keepdims=True) * (penalty.l2[: own.shape[2]] > 0) * (outputs > 1)
    return np.asarray(own.reshape(coefs.shape).clip(penalty.lower, penalty.upper))


class OwnBlocks(NamedTuple):
    inverses: Floats  # Lₖ⁻¹; or if they are diagonal, a row of their diagonal for each lam
    is_diagonal: bool = False

    @classmethod
    def at(
        cls, likelihood: Likelihood, penalty: ElasticNet, lam: float, coef: Floats, share: float = 1
    ) -> "OwnBlocks":
        """From about that share of the rows."""
        blocks, own = likelihood.own_blocks(coef, share), likelihood.parts[0]
        held = penalty.lower[own] == penalty.upper[own]
        for block in blocks:
            block[held], block[:, held] = 0, 0
            ridge, largest = lam * penalty.l2[own], block.diagonal().max() + 1e-100
            for lift in _LIFTS:
                lifted = block + np.diag(ridge + lift * largest)
                factor, failed = lapack.dpotrf(lifted.T, lower=True, overwrite_a=True)
                if not failed:
                    break
            block[:] = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] * ~held
        return cls(blocks)

    @classmethod
    def diagonal(
        cls, outputs: int, penalty: ElasticNet, lams: Floats, bends: float | Floats
    ) -> "OwnBlocks":
        """As if the columns were independent, and had that curvature."""
        whole = bends + lams[:, None] * penalty.l2
        scales = (penalty.lower < penalty.upper) / np.sqrt(np.where(whole > 0, whole, np.inf))
        return cls(scales.reshape(len(lams), outputs, -1).swapaxes(0, 1), is_diagonal=True)

    def outward(self, vectors: Floats) -> Floats:
        """Tγ."""
        moves = self._balance(self._times(self._by_output(vectors)))
        return np.asarray(moves.swapaxes(0, 1).reshape(vectors.shape))

    def inward(self, vectors: Floats) -> Floats:
        """Tᵀg."""
        slopes = self._times(self._balance(self._by_output(vectors)), transposed=True)
        return np.asarray(slopes.swapaxes(0, 1).reshape(vectors.shape))

    def _by_output(self, vectors: Floats) -> Floats:
        return vectors.reshape(len(vectors), len(self.inverses), -1).swapaxes(0, 1)

    def _times(self, vectors: Floats, transposed: bool = False) -> Floats:
        if self.is_diagonal:
            return vectors * self.inverses
        return vectors @ (self.inverses.swapaxes(1, 2) if transposed else self.inverses)

    @staticmethod
    def _balance(vectors: Floats) -> Floats:
        return vectors - vectors.mean(axis=0) if len(vectors) > 1 else vectors
