"""Least squares and ridge without bounds: the cheapest direct route that is accurate enough."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riata.design.gram import Hessian, ImplicitGram
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.direct.pivoted_qr import RankFactor, accurate_spectrum
from riata.solvers.direct.ridge import WORST_CONDITION, SmallSide, Spectrum, cholesky
from riata.solvers.direct.row_factor import Root
from riata.solvers.quadratic.batches import MOST_FACTORED
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats
from riata.support.threads import checkpoint

# An eigendecomposition costs about as much as this many Cholesky factors.
_MOST_CHOLESKY = 6
# A direct answer with a larger violation has lost digits that a QR factor would keep.
_ROUNDING_LEVEL = 1e-10
# Sparse products are so cheap that iterating wins once the smaller side exceeds this...
_SPARSE_SIDE = 700
# ...or this, if the decomposition serves a whole path.
_SPARSE_PATH_SIDE = 2000
_FEW_ITERATIONS = 100


class LeastSquares(NamedTuple):
    coefs: Floats  # (targets, columns)
    whitening: Floats | None  # B with BᵀB = G⁻¹, if the minimiser is unique
    condition: float  # of G


def is_affordable(equations: NormalEquations, lams: int, penalized: bool = True) -> bool:
    """Whether to decompose a matrix of the smaller side, rather than iterate."""
    gram, data = equations.gram, equations.data
    if not isinstance(gram, ImplicitGram):
        return True
    side = min(data.rows, data.columns)
    if penalized and gram.design.matrix.stored < data.rows * data.columns / 10:
        return side <= (_SPARSE_SIDE if lams <= _MOST_CHOLESKY else _SPARSE_PATH_SIDE)
    return side <= MOST_FACTORED


def least_squares(equations: NormalEquations, norm: Floats) -> LeastSquares:
    """The minimiser of least Σ norm·β²."""
    varying = np.flatnonzero(equations.scaling.spread)
    if len(varying) > equations.row_rank:
        if isinstance(equations.gram, ImplicitGram):
            if (
                not is_affordable(equations, 1)
                and (found := _by_iterating(equations, norm)) is not None
            ):
                return LeastSquares(found, None, np.inf)
            side = SmallSide(equations, norm)
            coefs = side.solve(0.0)
            if coefs is None:
                coefs = _without_dependent_rows(equations, side.spectrum())
            if coefs is not None:
                return LeastSquares(coefs, None, np.inf)
    elif len(varying) and (result := _by_cholesky(equations, varying)) is not None:
        return result

    root = Root.of(equations)
    factor = RankFactor(root.matrix, root.noise, root.most_rank)
    coefs = factor.solve(root.right.T @ factor.span, norm)
    if factor.rank < len(varying):
        return LeastSquares(coefs, None, np.inf)
    whitening = factor.whitening()
    return LeastSquares(coefs, whitening, len(varying) * float(np.sum(whitening**2)))


def _without_dependent_rows(equations: NormalEquations, spectrum: Spectrum) -> Floats | None:
    """The spectrum's solution, if what it dropped is plainly nothing, as with repeated rows."""
    coefs, values = spectrum.coefs(np.zeros(1)), spectrum.eigenvalues
    if _can_factor_rows(equations):
        left = np.abs(equations.pulls(coefs)[0]).max(axis=1)
        unclear = values.max(initial=0) > WORST_CONDITION / 100 * values.min(initial=np.inf)
        if unclear or (left > _ROUNDING_LEVEL / 1000 * equations.target_scaling.spread).any():
            return None
    return np.asarray(coefs[0])


def _by_iterating(equations: NormalEquations, norm: Floats) -> Floats | None:
    """From zero, and preconditioned by `norm`, conjugate gradients keep to the least norm.

    None unless they soon reach rounding error, which also shows the rows well-conditioned.
    """
    gram = _Preconditioned(equations.gram, norm / norm.mean())
    zeros, free = np.zeros(len(norm)), np.full(len(norm), np.inf)
    coefs = np.zeros(equations.linear.shape)
    for target, spread in enumerate(equations.target_scaling.spread):
        own = slice(target, target + 1)
        problem = Quadratic(
            gram, equations.linear[own], ElasticNet(zeros, zeros, -free, free), spread
        )
        goal = np.array([_ROUNDING_LEVEL / 100])
        if not conjugate_gradients(problem, np.zeros(1), goal, _FEW_ITERATIONS, coefs[own])[1]:
            return None
    return coefs


class _Preconditioned:
    def __init__(self, gram: Hessian, diagonal: Floats) -> None:
        self.product_cost, self.product, self.matrix = gram.product_cost, gram.product, gram.matrix
        self.diagonal = lambda: diagonal


def _by_cholesky(equations: NormalEquations, varying: np.ndarray) -> LeastSquares | None:
    gram, columns = equations.gram.matrix(), equations.data.columns
    factor, condition = cholesky(
        gram.copy() if len(varying) == columns else gram[np.ix_(varying, varying)]
    )
    if condition > WORST_CONDITION:
        return None
    coefs = np.zeros(equations.linear.shape)
    coefs[:, varying] = lapack.dpotrs(factor, equations.linear[:, varying].T, lower=True)[0].T
    whitening = np.zeros((len(varying), columns))
    whitening[:, varying] = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return LeastSquares(coefs, whitening, condition)


class RidgeSolver:
    """Ridge at any positive lams. Decompositions are made when first needed, and kept."""

    def __init__(self, equations: NormalEquations, penalty: ElasticNet) -> None:
        self._equations, self._penalty = equations, penalty
        self._side = SmallSide(equations, penalty.l2)
        self._spectrum: Spectrum | None = None

    def spectrum(self, least_lam: float = np.inf) -> Spectrum:
        """A spectrum that is accurate down to `least_lam`."""
        if self._spectrum is None:
            self._spectrum = self._side.spectrum()
        if least_lam < self._spectrum.trusted_from and _can_factor_rows(self._equations):
            self._spectrum = accurate_spectrum(Root.of(self._equations), self._penalty.l2)
        return self._spectrum

    def solve(self, lams: Floats) -> tuple[Floats, Floats]:
        """The coefficients and their pulls, with the axes (lams, targets, columns)."""
        equations = self._equations
        if self._spectrum is None and len(lams) <= _MOST_CHOLESKY:
            coefs = np.zeros((len(lams), *equations.linear.shape))
            doubtful = np.ones(len(lams), dtype=np.bool_)
        else:
            spectrum = self.spectrum()
            coefs, doubtful = spectrum.coefs(lams), lams < spectrum.trusted_from
        # A Cholesky factor does not mind how the columns are scaled, as eigenvalues do.
        for k in np.flatnonzero(doubtful):
            checkpoint()
            if (solved := self._side.solve(lams[k])) is None:
                break
            coefs[k], doubtful[k] = solved, False
        pulls = equations.pulls(coefs)
        doubtful |= equations.certify(lams, coefs, pulls, self._penalty)[0] > _ROUNDING_LEVEL
        if doubtful.any():
            if _can_factor_rows(equations):
                self._spectrum = accurate_spectrum(Root.of(equations), self._penalty.l2)
            coefs[doubtful] = self.spectrum().coefs(lams[doubtful])
            pulls[doubtful] = equations.pulls(coefs[doubtful])
        return coefs, pulls


def _can_factor_rows(equations: NormalEquations) -> bool:
    """The factor of wide data is dense and as large as X, which large sparse data cannot afford."""
    gram, data = equations.gram, equations.data
    size = min(data.rows, data.columns) * data.columns
    if not isinstance(gram, ImplicitGram) or data.rows > data.columns:
        return True
    return size <= max(2**22, gram.design.matrix.stored)
