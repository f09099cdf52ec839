"""Least squares and ridge from a QR factor of the rows, for when the Gram matrix will not do.

A pivoted factor gives the rank and writes every column in terms of the independent ones:
√W Z = Q R M. Among the β with a given Mβ, the least ‖D^½β‖ is then a second, small QR.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from riata.solvers.direct.graded import graded_svd, jacobi_svd
from riata.solvers.direct.ridge import Spectrum
from riata.solvers.direct.row_factor import Root
from riata.support.arrays import EPSILON, Floats, Indices

# Entries of M below this are rounding error, which the ratio of the columns' scales would magnify.
_NO_DEPENDENCE = 1e-12


class _LeastNorm(NamedTuple):
    """Coordinates u in which Σ l2·β² = ‖u‖², for the β of least norm with its Mβ.

    Columns are counted in the factor's order. Those in no dependence are only scaled; for the
    others, β = Eu and (Mβ)[mixed] = Lu.
    """

    plain: Indices
    scale: Floats  # of the plain columns, as a column
    mixed: Indices
    involved: Indices  # the mixed and the dependent columns
    expansion: Floats  # E
    mixing: Floats  # L

    def coordinates(self, basic: Floats) -> Floats:
        """u for each column of values of Mβ."""
        mixed = linalg.solve_triangular(self.mixing, basic[self.mixed], lower=True)
        return np.vstack([basic[self.plain] / self.scale, mixed])

    def coefs(self, coordinates: Floats) -> Floats:
        coefs = np.empty((len(self.plain) + len(self.involved), coordinates.shape[1]))
        coefs[self.plain] = coordinates[: len(self.plain)] * self.scale
        coefs[self.involved] = self.expansion @ coordinates[len(self.plain) :]
        return coefs

    def effects(self, triangle: Floats) -> Floats:
        """What a unit of each coordinate adds to RMβ, as rows."""
        return np.vstack(
            [triangle.T[self.plain] * self.scale, self.mixing.T @ triangle.T[self.mixed]]
        )


class RankFactor:
    """The pivoted factor of a root, whose `rank` is the width of Q."""

    def __init__(self, root: Root) -> None:
        self._condition, self._span = root.condition, None
        if root.order is None:
            q, r, self._order = linalg.qr(root.matrix / root.noise, mode="economic", pivoting=True)
            rank = min(int(np.count_nonzero(np.abs(r.diagonal()) > 1)), root.most_rank)
            r, self._span = r[:rank] * root.noise[self._order], q[:, :rank]
        else:
            r, self._order = root.matrix.take(root.order, axis=1), root.order
        self.rank, self._triangle = len(r), r[:, : len(r)]
        self._dependence = linalg.solve_triangular(self._triangle, r[:, self.rank :])

    def project(self, vectors: Floats) -> Floats:
        """Qᵀ·vectors."""
        return vectors if self._span is None else self._span.T @ vectors

    def remainder(self, vectors: Floats) -> Floats:
        """What is left of the vectors outside Q's span."""
        return 0 * vectors if self._span is None else vectors - self._span @ self.project(vectors)

    def whitening(self) -> Floats:
        """Rows B of coefficients whose combinations are orthonormal: BᵀB = G⁻¹ at full rank."""
        basis = np.zeros((self.rank, len(self._order)))
        basis[:, self._order[: self.rank]] = self._inverse().T
        return basis

    def solve(self, projections: Floats, l2: Floats) -> Floats:
        """For each row of weights on Q's columns, the coefficients of least Σ l2·β²."""
        basic = linalg.solve_triangular(self._triangle, projections.T)
        coefs = np.zeros((len(self._order), basic.shape[1]))
        if self.rank:
            least = self._least_norm(l2)
            dependent = least.coefs(least.coordinates(basic))[self.rank :]
            # Whatever the rounding in the dependent part, this keeps the fit itself exact.
            coefs[self._order] = np.vstack([basic - self._dependence @ dependent, dependent])
        return np.ascontiguousarray(coefs.T)

    def singular(self, l2: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the columns over √l2: left vectors within Q, values, and the coefficients of each."""
        basis = np.zeros((len(self._order), self.rank))
        if not self.rank:
            return np.empty((0, 0)), np.empty(0), basis.T
        least = self._least_norm(l2)
        matrix, found = least.effects(self._triangle).T, None
        if self._condition < np.inf:
            found = graded_svd(matrix, least.coordinates(self._inverse()))
        if found is None and l2.max() <= 1e4 * l2.min():
            left, values, right = linalg.svd(matrix)
            found = left, values, right.T
        left, values, right = found or jacobi_svd(matrix)
        basis[self._order] = least.coefs(right / values)
        return left, values, basis.T

    def null_space(self) -> Floats:
        """Rows of coefficients whose combinations vanish: one for each dependent column."""
        null = np.empty((len(self._order) - self.rank, len(self._order)))
        null[:, self._order] = np.hstack([-self._clear_dependence().T, np.eye(len(null))])
        return null

    def _inverse(self) -> Floats:
        lower = self._triangle.T
        return np.asarray(linalg.lapack.dtrtri(lower, lower=True)[0] if self.rank else lower).T

    def _clear_dependence(self) -> Floats:
        noise = 10 * EPSILON * self._condition if self._condition < np.inf else 0.0
        clear = np.abs(self._dependence) > max(noise, _NO_DEPENDENCE)
        return np.where(clear, self._dependence, 0)

    def _least_norm(self, l2: Floats) -> _LeastNorm:
        scale = 1 / np.sqrt(l2[self._order])
        dependence = self._clear_dependence() if np.ptp(scale) > 0 else self._dependence
        mixed, plain = (
            np.flatnonzero(dependence.any(axis=1)),
            np.flatnonzero(~dependence.any(axis=1)),
        )
        involved = np.append(mixed, np.arange(self.rank, len(scale)))
        stacked = np.vstack([np.eye(len(mixed)), dependence[mixed].T]) * scale[involved, None]
        # With its largest rows first, pivoted QR is accurate row by row.
        rows = np.argsort(-np.abs(stacked).max(axis=1, initial=0), kind="stable")
        q, r, order = linalg.qr(stacked[rows], mode="economic", pivoting=True)
        expansion = q * scale[involved[rows], None]
        return _LeastNorm(plain, scale[plain, None], mixed[order], involved[rows], expansion, r.T)


def accurate_spectrum(root: Root, l2: Floats) -> Spectrum:
    """With the unpenalized columns projected out first."""
    free, penalized = np.flatnonzero(l2 == 0), np.flatnonzero(l2)
    first = RankFactor(Root(root.matrix[:, free], root.right, root.noise[free], root.most_rank))
    overlap, rest = np.empty((0, len(penalized))), root
    if len(free):
        overlap = first.project(root.matrix[:, penalized])
        # What is left of a column is as noisy as the unpenalized ones that were taken from it.
        taken = np.abs(first.solve(overlap.T, np.ones(len(free)))) @ root.noise[free]
        remainders = first.remainder(root.matrix[:, penalized]), first.remainder(root.right)
        rest = Root(*remainders, root.noise[penalized] + taken, root.most_rank - first.rank)
    second = RankFactor(rest)
    left, values, basis = second.singular(l2[penalized])

    def combine(weights: Floats) -> Floats:
        coefs = np.empty((len(weights), len(l2)))
        coefs[:, penalized] = own = weights[:, first.rank :] @ basis
        coefs[:, free] = first.solve(weights[:, : first.rank] - own @ overlap.T, np.ones(len(free)))
        return coefs

    with np.errstate(over="ignore"):
        eigenvalues = np.append(np.full(first.rank, np.inf), values**2)
    projections = np.hstack([first.project(root.right).T, second.project(rest.right).T @ left])
    return Spectrum(eigenvalues, projections, combine)
