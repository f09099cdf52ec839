"""Least squares and ridge without bounds: the cheapest direct route that is accurate enough."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from riata.design.gram import ImplicitGram
from riata.design.matrix import is_sparse
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.direct.pivoted_qr import RankFactor, accurate_spectrum
from riata.solvers.direct.ridge import WORST_CONDITION, SmallSide, Spectrum, cholesky
from riata.solvers.direct.row_factor import Root
from riata.solvers.direct.sparse_sides import FEW_LAMS, iterate_sparse
from riata.solvers.quadratic.batches import MOST_FACTORED, MOST_ITERATIONS
from riata.support.arrays import Floats
from riata.support.threads import checkpoint, parallel_map, thread_count

# An eigendecomposition costs about as much as this many Cholesky factors.
_MOST_CHOLESKY = 6
# Penalties further apart than this, as from unlike scales, leave plain eigenvalues too few digits.
_GRADED = 1e7
# A direct answer with a larger violation has lost digits that a QR factor would keep.
_ROUNDING_LEVEL = 1e-10
# Sparse products are so cheap that iterating wins once the smaller side exceeds this...
_SPARSE_SIDE = 700
# ...or this, if the decomposition serves a whole path.
_SPARSE_PATH_SIDE = 2000
# Iterations that reach this violation, within this many, are as good as a factor.
_EXACT, _FEW_ITERATIONS = 1e-12, 100
# With time for fewer iterations than this, none is tried. Nor on a side so short that the exact
# answer takes about a millisecond.
_FEWEST_ITERATIONS, _EXACT_SIDE = 40, 300
# A factor's n³/3 operations run in vector registers; its matrix is passed over about eight times;
# and an iteration's calls take as long as this many stored values.
_CUBE_PER_VALUE, _SQUARE_IN_VALUES, _CALLS_IN_VALUES = 150, 8, 15_000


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


def by_iterating(
    equations: NormalEquations, l2: Floats, lams: Floats, tolerance: float
) -> Floats | None:
    """(lams, targets, columns) for sparse X, if iterations get there sooner than a factor would."""
    gram, data = equations.gram, equations.data
    if not (isinstance(gram, ImplicitGram) and is_sparse(gram.design.matrix)):
        return None
    side, stored = min(data.rows, data.columns), gram.design.matrix.stored
    # Each in the time that an iteration takes over one stored value.
    factoring = side**3 / _CUBE_PER_VALUE + _SQUARE_IN_VALUES * side**2
    factoring += stored**2 / max(data.rows, data.columns)
    if not lams.any() and side == data.columns:  # Dependent columns would have the rows factored.
        factoring += data.rows * side**2 / _CUBE_PER_VALUE
    budget = min(int(factoring / (stored + _CALLS_IN_VALUES) / data.outputs), MOST_ITERATIONS)
    budget = budget if side <= MOST_FACTORED else MOST_ITERATIONS
    # A path on the side of the columns is iterated as any other is.
    long = len(lams) > FEW_LAMS and (side == data.columns or is_affordable(equations, len(lams)))
    if side < _EXACT_SIDE or long or budget < _FEWEST_ITERATIONS or not l2.all():
        return None
    if tolerance <= _EXACT:  # So few iterations also show the problem well-conditioned.
        budget = min(budget, _FEW_ITERATIONS)
    return iterate_sparse(equations, l2, lams, tolerance, budget)


def least_squares(equations: NormalEquations, norm: Floats) -> LeastSquares:
    """The minimiser of least Σ norm·β²."""
    varying = np.flatnonzero(equations.scaling.spread)
    if len(varying) > equations.row_rank:
        if isinstance(equations.gram, ImplicitGram):
            if (found := by_iterating(equations, norm, np.zeros(1), _EXACT)) is not None:
                violation = np.abs(equations.pulls(found)[0]).max(axis=1)
                if (violation <= _ROUNDING_LEVEL * equations.target_scaling.spread).all():
                    return LeastSquares(found[0], None, np.inf)
            side = SmallSide(equations, norm)
            coefs = side.solve(0.0)
            if coefs is None:
                coefs = _without_dependent_rows(equations, side.spectrum())
            if coefs is not None:
                return LeastSquares(coefs, None, np.inf)
    elif len(varying) and (result := _by_cholesky(equations, varying)) is not None:
        return result

    root = Root.of(equations)
    factor = RankFactor(root)
    coefs = factor.solve(factor.project(root.right).T, norm)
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
        self._spectrum: Spectrum | None = None
        self._final = False  # Whether that is the most accurate spectrum there is.
        self._small_side: SmallSide | None = None

    @property
    def _side(self) -> SmallSide:
        self._small_side = self._small_side or SmallSide(self._equations, self._penalty.l2)
        return self._small_side

    def spectrum(self, least_lam: float = np.inf) -> Spectrum:
        """A spectrum that is accurate down to `least_lam`."""
        if self._spectrum is None:
            l2 = self._penalty.l2[self._equations.scaling.spread > 0]
            if 0 < _GRADED * l2.min(initial=np.inf) < l2.max(initial=0):
                self._refine(Root.from_gram(self._equations))
        spectrum = self._spectrum = self._spectrum or self._side.spectrum()
        return self._most_accurate() if least_lam < spectrum.trusted_from else spectrum

    def _most_accurate(self) -> Spectrum:
        if not self._final and _can_factor_rows(self._equations):
            self._refine(Root.of(self._equations))
        return self.spectrum()

    def _refine(self, root: Root | None) -> None:
        if root is not None:
            self._spectrum, self._final = accurate_spectrum(root, self._penalty.l2), True

    def left_out(self, lams: Floats) -> Floats | None:
        """Each row's residual in a fit without it, as (lams, targets, rows), if factors will do."""
        work = len(lams) * self._equations.data.rows**3
        if self._spectrum is not None or len(lams) > _MOST_CHOLESKY * thread_count(
            work / len(lams)
        ):
            return None
        found = parallel_map(self._side.left_out, lams, work)
        return None if any(each is None for each in found) else np.array(found)

    def solve(self, lams: Floats) -> tuple[Floats, Floats]:
        """The coefficients and their pulls, with the axes (lams, targets, columns)."""
        equations = self._equations
        if self._spectrum is None and len(lams) <= _MOST_CHOLESKY:
            coefs = np.zeros((len(lams), *equations.linear.shape))
            doubtful = np.ones(len(lams), dtype=np.bool_)
        else:
            if np.count_nonzero(lams < self.spectrum().trusted_from) > _MOST_CHOLESKY:
                self._refine(Root.from_gram(equations))
            spectrum = self.spectrum()
            coefs, doubtful = spectrum.coefs(lams), lams < spectrum.trusted_from
        null = None
        # A Cholesky factor does not mind how the columns are scaled, as eigenvalues do.
        for k in np.flatnonzero(doubtful):
            checkpoint()
            solved = self._side.solve(lams[k], null)
            if solved is None and null is None and (root := Root.from_gram(equations)) is not None:
                solved = self._side.solve(lams[k], null := RankFactor(root).null_space())
            if solved is None:
                break
            coefs[k], doubtful[k] = solved, False
        pulls = equations.pulls(coefs)
        doubtful |= equations.certify(lams, coefs, pulls, self._penalty)[0] > _ROUNDING_LEVEL
        if doubtful.any() and not self._final:
            coefs[doubtful] = self._most_accurate().coefs(lams[doubtful])
            pulls[doubtful] = equations.pulls(coefs[doubtful])
        return coefs, pulls


def _can_factor_rows(equations: NormalEquations) -> bool:
    """The factor of wide data is dense and as large as X, which large sparse data cannot afford."""
    gram, data = equations.gram, equations.data
    size = min(data.rows, data.columns) * data.columns
    if not isinstance(gram, ImplicitGram) or data.rows > data.columns:
        return True
    return size <= max(2**22, gram.design.matrix.stored)
