"""Least squares and ridge from a QR factor of the rows, for when the Gram matrix will not do.

A pivoted factor gives the rank and writes every column in terms of the independent ones:
√W Z = Q R M. Among the β with a given Mβ, the least ‖D^½β‖ is then a second, small QR.
"""

import numpy as np
from scipy import linalg

from riata.solvers.direct.ridge import Spectrum
from riata.solvers.direct.row_factor import Root
from riata.support.arrays import Floats, Indices


class RankFactor:
    """The pivoted factor of some columns of a root. `span` is Q, and `rank` its width."""

    def __init__(self, matrix: Floats, noise: Floats, most_rank: int) -> None:
        q, r, self._order = linalg.qr(matrix / noise, mode="economic", pivoting=True)
        self.rank = rank = min(int(np.count_nonzero(np.abs(r.diagonal()) > 1)), most_rank)
        r = r[:rank] * noise[self._order]
        self.span, self._triangle = q[:, :rank], r[:, :rank]
        self._dependence = linalg.solve_triangular(self._triangle, r[:, rank:])

    def whitening(self) -> Floats:
        """Rows B of coefficients whose combinations are orthonormal: BᵀB = G⁻¹ at full rank."""
        basis = np.zeros((self.rank, len(self._order)))
        inverse = linalg.solve_triangular(self._triangle, np.eye(self.rank))
        basis[:, self._order[: self.rank]] = inverse.T
        return basis

    def solve(self, projections: Floats, l2: Floats) -> Floats:
        """For each row of weights on Q's columns, the coefficients of least Σ l2·β²."""
        basic = linalg.solve_triangular(self._triangle, projections.T)
        coefs = np.zeros((len(self._order), basic.shape[1]))
        if self.rank:
            expansion, mixing, order = self._least_norm(l2)
            lengths = linalg.solve_triangular(mixing, basic[order], lower=True)
            dependent = expansion[self.rank :] @ lengths
            # Whatever the rounding in the dependent part, this keeps the fit itself exact.
            coefs[self._order] = np.vstack([basic - self._dependence @ dependent, dependent])
        return np.ascontiguousarray(coefs.T)

    def singular(self, l2: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the columns over √l2: left vectors, values, and the coefficients that give each."""
        basis = np.zeros((self.rank, len(self._order)))
        if not self.rank:
            return self.span, np.empty(0), basis
        expansion, mixing, order = self._least_norm(l2)
        left, values, right = _svd(
            self._triangle[:, order] @ mixing, graded=l2.max() > 1e4 * l2.min()
        )
        basis[:, self._order] = (expansion @ (right / values)).T
        return self.span @ left, values, basis

    def _least_norm(self, l2: Floats) -> tuple[Floats, Floats, Indices]:
        """E, L and an order such that β = Eu has Σ l2·β² = ‖u‖² and (Mβ)[order] = Lu."""
        scale = 1 / np.sqrt(l2[self._order])
        dependence = self._dependence
        if np.ptp(scale) > 0:
            # Rounding error in M would be magnified by the ratio of the scales.
            dependence = np.where(np.abs(dependence) > 1e-12, dependence, 0)
        stacked = np.vstack([np.eye(self.rank), dependence.T]) * scale[:, None]
        # With its largest rows first, pivoted QR is accurate row by row.
        rows = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
        q, r, order = linalg.qr(stacked[rows], mode="economic", pivoting=True)
        return q[np.argsort(rows)] * scale[:, None], r.T, order


def accurate_spectrum(root: Root, l2: Floats) -> Spectrum:
    """With the unpenalized columns projected out first."""
    free, penalized = np.flatnonzero(l2 == 0), np.flatnonzero(l2)
    first = RankFactor(root.matrix[:, free], root.noise[free], root.most_rank)
    overlap = first.span.T @ root.matrix[:, penalized]
    # What is left of a column is as noisy as the unpenalized ones that were taken from it.
    taken = np.abs(first.solve(overlap.T, np.ones(len(free)))) @ root.noise[free]
    rest = root.matrix[:, penalized] - first.span @ overlap
    second = RankFactor(rest, root.noise[penalized] + taken, root.most_rank - first.rank)
    left, values, basis = second.singular(l2[penalized])

    def combine(weights: Floats) -> Floats:
        coefs = np.empty((len(weights), len(l2)))
        coefs[:, penalized] = own = weights[:, first.rank :] @ basis
        coefs[:, free] = first.solve(weights[:, : first.rank] - own @ overlap.T, np.ones(len(free)))
        return coefs

    with np.errstate(over="ignore"):
        eigenvalues = np.append(np.full(first.rank, np.inf), values**2)
    explained = root.right.T @ first.span
    remainder = root.right.T - explained @ first.span.T
    return Spectrum(eigenvalues, np.hstack([explained, remainder @ left]), combine)


def _svd(matrix: Floats, graded: bool) -> tuple[Floats, Floats, Floats]:
    """U, s and V. Jacobi's method is slower, but accurate whatever the columns' scales."""
    if not graded:
        left, singular, right = linalg.svd(matrix)
        return left, singular, right.T
    singular, left, right, scales, _, _ = linalg.lapack.dgejsv(matrix, joba=0, jobr=0, jobp=0)
    return left, singular * (scales[0] / scales[1]), right
