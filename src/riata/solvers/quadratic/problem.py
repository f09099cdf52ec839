"""The one problem that every solver of this folder is given."""

from typing import NamedTuple

import numpy as np

from riata.design.gram import Hessian
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.support.arrays import Floats

# Extrapolate at most this many of the last step's lengths; further out, the trend says little.
_FURTHEST_REACH = 16.0


class RepeatedHessian:
    """The same block for each of several outputs, whose coefficients follow one another."""

    def __init__(self, block: Hessian, outputs: int) -> None:
        self.block, self.outputs = block, outputs

    @property
    def product_cost(self) -> float:
        return self.outputs * self.block.product_cost

    def product(self, vectors: Floats) -> Floats:
        each = vectors.reshape(len(vectors) * self.outputs, -1)
        return self.block.product(each).reshape(vectors.shape)

    def diagonal(self) -> Floats:
        return np.tile(self.block.diagonal(), self.outputs)

    def matrix(self) -> Floats:
        return np.asarray(np.kron(np.eye(self.outputs), self.block.matrix()), dtype=np.float64)


def repeated(block: Hessian, outputs: int) -> Hessian:
    return block if outputs == 1 else RepeatedHessian(block, outputs)


def block_of(hessian: Hessian) -> tuple[Hessian, int]:
    """What `repeated` was given."""
    return (
        (hessian.block, hessian.outputs) if isinstance(hessian, RepeatedHessian) else (hessian, 1)
    )


class Quadratic(NamedTuple):
    """Minimize (β − β₀)ᵀH(β − β₀)/2 − cᵀβ + penalty, at each of several descending lams."""

    hessian: Hessian
    linear: Floats  # c: one row for all lams, or a row for each
    penalty: Penalty
    target_spread: float  # σ_y, by which the certificate measures
    origin: Floats | None = None  # β₀, with the rows of c. Only iterations take any but 0.

    @property
    def elastic_net(self) -> ElasticNet:
        """The penalty, for the solvers that are particular to it."""
        assert isinstance(self.penalty, ElasticNet)
        return self.penalty

    def pulls_at(self, coefs: Floats) -> Floats:
        """c − H(β − β₀), as a new array."""
        moves = coefs if self.origin is None else coefs - self.origin
        return self.linear - (self.hessian.product(moves) if moves.any() else moves)

    def for_lams(self, lams: slice) -> "Quadratic":
        assert self.origin is None
        return self if len(self.linear) == 1 else self._replace(linear=self.linear[lams])


def first_batch(lams: int, size: int) -> int:
    """How many lams to take now, so that the last and hardest batch is a full one."""
    return (lams - 1) % size + 1


def extrapolate(known_lams: Floats, known: Floats, lams: Floats) -> Floats:
    """Continue the straight line through the last two rows of `known`, one row for each lam."""
    if len(known) < 2 or known_lams[-2] == known_lams[-1]:
        return np.repeat(known[-1:], len(lams), axis=0)
    reach = np.minimum((known_lams[-1] - lams) / (known_lams[-2] - known_lams[-1]), _FURTHEST_REACH)
    line: Floats = known[-1] + reach[:, None] * (known[-1] - known[-2])
    return line


def predict_coefs(known_lams: Floats, known: Floats, lams: Floats, penalty: Penalty) -> Floats:
    """Starts for the next lams: the path continued, but stopped at zero and at the bounds."""
    return penalty.confine(extrapolate(known_lams, known, lams), known[-1])
