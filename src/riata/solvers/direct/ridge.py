"""Ridge without bounds: (A + lam·I)u = r, on whichever side of X is smaller.

With D = diag(l2), A is D^-½ G D^-½ if there are fewer columns than rows, else √W Z D⁻¹ Zᵀ √W.
Unpenalized columns are projected out first. One eigendecomposition serves every lam and target.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from riata.design.gram import ImplicitGram
from riata.objective.normal_equations import NormalEquations
from riata.solvers.quadratic.cholesky import solve_backward, solve_forward
from riata.support.arrays import EPSILON, Floats
from riata.support.compiled import kernel
from riata.support.native import LOWER, PLAIN, dpotrf, dtrtri
from riata.support.threads import interruptibly
from riata.support.triangles import Triangle

# A Gram matrix squares the condition number. Past this, half the digits would be lost, and the
# rows are factored instead.
WORST_CONDITION = 1e8
# A difference below this share of its terms has lost too many digits.
_LEAST_LEFT = 1e-4


@dataclass
class Spectrum:
    """Orthonormal combinations uⱼ of the weighted columns, each shrunk by eⱼ / (eⱼ + lam)."""

    eigenvalues: Floats  # eⱼ > 0; infinite for an unpenalized combination
    projections: Floats  # uⱼᵀ√W y, one row for each target
    combine: Callable[[Floats], Floats]  # rows of weights on the uⱼ → rows of coefficients
    trusted_from: float = 0.0  # the least lam at which it is accurate
    vectors: Floats | None = None  # the uⱼ as rows, where they are at hand

    def coefs(self, lams: Floats) -> Floats:
        """With the axes (lams, targets, columns)."""
        with np.errstate(over="ignore"):
            kept = 1 / (1 + lams[:, None, None] / self.eigenvalues)
        targets, rank = self.projections.shape
        flat = self.combine((kept * self.projections).reshape(len(lams) * targets, rank))
        return flat.reshape(len(lams), targets, -1)


def cholesky(matrix: Floats) -> tuple[Floats, float]:
    """The lower factor of a matrix with unit diagonal, which it overwrites, and its condition."""
    norm = lapack.dlange("1", matrix.T)
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed or not len(matrix):
        return factor, np.inf if failed else 1.0
    reciprocal, _ = lapack.dpocon(factor, norm, uplo="L")
    return factor, 1 / reciprocal if reciprocal > 0 else np.inf


def significant_eigenpairs(matrix: Floats, cancelled: float = 0.0) -> tuple[Floats, Floats]:
    """The eigenvalues that stand above rounding error, ascending, and their vectors as rows.

    `cancelled` is the size of any terms that were subtracted in forming the matrix.
    """
    values, vectors = interruptibly(lambda: np.linalg.eigh(matrix), 5.0 * len(matrix) ** 3)
    first = np.count_nonzero(values <= (10 + len(values)) * EPSILON * values.max(initial=cancelled))
    return values[first:], vectors.T[first:]


def _stacked(top: Floats, bottom: Floats) -> Floats:
    return np.vstack([top, bottom]) if len(top) else bottom


def _subtract_product(matrix: Floats, left: Floats, right: Floats) -> None:
    """matrix −= leftᵀ·right, with no temporary of its size."""
    if len(left):
        blas.dgemm(-1.0, right.T, left.T, 1.0, matrix.T, trans_b=True, overwrite_c=True)


@kernel
def _invert(root: Floats, null: Floats, lam: float, right: Floats) -> tuple[Floats, Floats]:
    """For K = (A + null·nullᵀ + lam·I)⁻¹: K times each row of `right`, and K's diagonal.

    A is given in `root`, which is overwritten.
    """
    size, failed, solutions = len(root), np.zeros(1, dtype=np.int32), np.zeros(right.shape)
    for i in range(size):
        for j in range(np.uintp(i), np.uintp(size)):
            root[i, j] += null[i] * null[j]
        root[i, i] += lam
    dpotrf((LOWER, size, root, size, failed))
    diagonal = np.full(size, np.inf)
    if failed[0]:
        return solutions, diagonal
    for k in range(len(right)):
        for i in range(size):
            solutions[k, i] = right[k, i]
        solve_forward(root, size, solutions[k])
        solve_backward(root, size, solutions[k])
    dtrtri((LOWER, PLAIN, size, root, size, failed))
    for i in range(size):
        total = 0.0
        for j in range(np.uintp(i), np.uintp(size)):
            total += root[i, j] * root[i, j]
        diagonal[i] = total
    return solutions, diagonal


class SmallSide:
    """The system (A + lam·I)u = r, and the way from u back to coefficients."""

    def __init__(self, equations: NormalEquations, l2: Floats) -> None:
        self._equations = equations
        self._penalized = np.flatnonzero((l2 > 0) & (equations.scaling.spread > 0))
        self._scale = 1 / np.sqrt(l2[self._penalized])
        self._project_out(np.flatnonzero(l2 == 0))
        gram = equations.gram
        by_rows = isinstance(gram, ImplicitGram) and equations.data.rows < len(self._penalized)
        self._rows = gram if by_rows and isinstance(gram, ImplicitGram) else None
        if self._rows is None:
            self._uncancelled, right = self._scale**2, equations.linear
            right = right - self._free_projections @ self._overlap if len(self._overlap) else right
            self._right = right[:, self._penalized] * self._scale
        else:
            matrix, self._right = self._by_rows(self._rows)
            self._triangle = Triangle(matrix)

    def solve(self, lam: float, dependences: Floats | None = None) -> Floats | None:
        """Coefficients for each target by a Cholesky factor, or None if that is inaccurate.

        `dependences` are rows of coefficients whose combinations vanish. The answer has no part
        along them, so A can be raised there, and a slight lam then costs no digits.
        """
        matrix = self._new_matrix()
        if dependences is not None and self._rows is None and not len(self._free_basis):
            null = dependences[:, self._penalized] / self._scale
            null = null[null.any(axis=1)]
            null /= np.linalg.norm(null / self._scale, axis=1, keepdims=True)
            _subtract_product(matrix, -null, null)
        if self._rows is not None:
            null = self._known_null * np.sqrt(max(matrix.trace(), 0) / len(matrix))
            _subtract_product(matrix, -null, null)
        matrix.flat[:: len(matrix) + 1] += lam
        if not (len(matrix) and matrix.diagonal().min() > 0):
            return None
        scale = 1 / np.sqrt(matrix.diagonal())
        matrix *= scale
        matrix *= scale[:, None]
        factor, condition = cholesky(matrix)
        if len(self._free_basis):  # Projecting them out has already cost digits.
            condition *= np.max((self._uncancelled + lam) * scale**2)
        if max(condition, self._free_condition) > WORST_CONDITION:
            return None
        solution, _ = lapack.dpotrs(factor, (self._right * scale).T, lower=True)
        return self._coefs(solution.T * scale, self._free_projections)

    def left_out(self, lam: float) -> Floats | None:
        """Each row's residuals in a fit without it: (Ky)ᵢ / Kᵢᵢ, for K = (A + lam·I)⁻¹.

        None unless this is the side of the rows, all have weight, and the factor is accurate.
        """
        if self._rows is None or len(self._free_basis) or not self._rows.weights.all():
            return None
        matrix = self._new_matrix()
        null, squares = self._known_null.sum(axis=0), matrix.diagonal().copy()
        lift = squares.sum() / len(matrix)
        solutions, diagonal = _invert(matrix, null * np.sqrt(max(lift, 0)), lam, self._right)
        inflation = diagonal * (squares + lam)
        if not (lift > 0 and len(diagonal) * inflation.max() < WORST_CONDITION):
            return None
        own = diagonal - null**2 / (lift + lam)  # The intercept is not penalized.
        if (own < _LEAST_LEFT * diagonal).any():
            return None
        return np.asarray(solutions / (own * self._roots))

    def spectrum(self) -> Spectrum:
        cancelled = self._uncancelled.max(initial=0) * min(self._free_condition, WORST_CONDITION)
        matrix = self._new_matrix()
        values, vectors = significant_eigenpairs(matrix, cancelled)
        free, largest = len(self._free_basis), values.max(initial=cancelled)
        # For the columns' side an eigenvector v gives u = √W Z D^-½ v / √e.
        lengths = np.sqrt(values) if self._rows is None else np.ones(len(values))
        shares = lengths / values

        nullity = len(matrix) - len(values)
        if self._rows is not None:
            nullity -= len(self._known_null)
        trusted_from = max(largest / WORST_CONDITION - values.min(initial=np.inf), 0.0)
        if nullity > 0:  # An eigenvalue cut as noise may be real, which matters for lams near it.
            trusted_from = max(trusted_from, largest * 1e-12)
        return Spectrum(
            np.concatenate([np.full(free, np.inf), values]),
            np.hstack([self._free_projections, self._right @ vectors.T / lengths]),
            lambda weights: self._coefs(weights[:, free:] * shares @ vectors, weights[:, :free]),
            trusted_from if self._free_condition <= WORST_CONDITION else np.inf,
            None if self._rows is None else _stacked(self._known_null[:free], vectors),
        )

    def _project_out(self, free: np.ndarray) -> None:
        """Find coefficients that make the unpenalized columns orthonormal, and their overlaps."""
        gram, columns = self._equations.gram, self._equations.data.columns
        self._free_basis = self._overlap = np.zeros((0, columns))
        self._free_condition = 1.0
        if len(free):
            if isinstance(gram, ImplicitGram):
                block = gram.restrict(free).matrix()
            else:
                block = gram.matrix()[np.ix_(free, free)]
            values, vectors = significant_eigenpairs(block)
            self._free_condition = values[-1] / values[0]
            self._free_basis = np.zeros((len(values), columns))
            self._free_basis[:, free] = vectors / np.sqrt(values)[:, None]
            self._overlap = gram.product(self._free_basis)
        self._free_projections = self._equations.linear @ self._free_basis.T

    def _new_matrix(self) -> Floats:
        """A, which the caller may overwrite. Between uses only half of it is kept, or none."""
        return self._by_columns() if self._rows is None else self._triangle.symmetric()

    def _by_columns(self) -> Floats:
        matrix = self._equations.gram.matrix()
        if len(self._penalized) < len(matrix):
            matrix = matrix[np.ix_(self._penalized, self._penalized)]
        else:
            matrix = matrix.copy()
        overlap = self._overlap[:, self._penalized]
        if len(matrix):
            _subtract_product(matrix, overlap, overlap)
        matrix *= self._scale
        matrix *= self._scale[:, None]
        return matrix

    def _by_rows(self, gram: ImplicitGram) -> tuple[Floats, Floats]:
        equations, sample = self._equations, self._equations.data.sample
        assert sample is not None
        self._used = used = np.flatnonzero(gram.weights)
        self._roots = roots = np.sqrt(gram.weights[used])
        inverse_l2 = np.zeros(equations.data.columns)
        inverse_l2[self._penalized] = self._scale**2
        matrix = gram.design.centred().row_gram(inverse_l2)
        if len(used) < len(matrix):
            matrix = matrix[np.ix_(used, used)]
        matrix = np.ascontiguousarray(matrix)
        matrix *= roots
        matrix *= roots[:, None]
        self._uncancelled = matrix.diagonal().copy()
        right = equations.target_scaling.apply_centring(sample.targets[used]).T * roots

        null = np.zeros((0, len(used)))
        if len(self._free_basis):
            null = gram.design.times(self._free_basis)[:, used] * roots
        if equations.intercept:
            null = np.vstack([null, roots])
        self._known_null = null
        _subtract_product(matrix, null, null @ matrix)
        _subtract_product(matrix, null @ matrix.T, null)
        return matrix, right - right @ null.T @ null

    def _coefs(self, solutions: Floats, free_weights: Floats) -> Floats:
        columns = self._equations.data.columns
        if self._rows is None:
            coefs = np.zeros((len(solutions), columns))
            coefs[:, self._penalized] = solutions * self._scale
        else:
            vectors = np.zeros((len(solutions), len(self._rows.weights)))
            vectors[:, self._used] = solutions * self._roots
            inverse_l2 = np.zeros(columns)
            inverse_l2[self._penalized] = self._scale**2
            coefs = self._rows.design.correlate(vectors)
            coefs *= inverse_l2
        if len(self._free_basis):
            coefs += (free_weights - coefs @ self._overlap.T) @ self._free_basis
        return coefs
