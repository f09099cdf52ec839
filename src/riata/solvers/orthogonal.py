"""Least squares and ridge from a QR factor of the rows, for when the Gram matrix will not do.

A pivoted factor gives the rank and writes every column in terms of the independent ones:
√W Z = Q R M. Among the β with a given Mβ, the least ‖D^½β‖ is then a second, small QR.
"""

from functools import partial

import numpy as np
from scipy import linalg

from riata.design import Sample, Scaling
from riata.objective.normal_equations import NormalEquations
from riata.solvers.ridge import Spectrum, significant_eigenpairs
from riata.support.arrays import EPSILON, Floats
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Rows factored at a time, unless the columns ask for more.
_PANEL_VALUES = 2**18
# Unpenalized columns are given a penalty this much smaller than any other, which picks the least
# norm among them and changes nothing else in float64.
_NEGLIGIBLE = 1e-40


class RowFactor:
    def __init__(self, equations: NormalEquations) -> None:
        scaling, columns = equations.scaling, equations.data.columns
        root, right = _root(equations)
        # What a column's values can be off by, in units of its spread: from the factorization,
        # and from having been rounded at the size of its offset.
        offset = np.minimum(4 * np.abs(scaling.centre) * scaling.inverse, 1e8)
        noise = EPSILON * (20 + 2 * min(root.shape) + np.sqrt(equations.data.rows) / 4 + offset)
        q, r, self._order = linalg.qr(root / noise, mode="economic", pivoting=True)
        self.rank = rank = min(int(np.count_nonzero(np.abs(r.diagonal()) > 1)), equations.row_rank)
        r = r[:rank] * noise[self._order]
        self._triangle = r[:, :rank]
        self._dependence = linalg.solve_triangular(self._triangle, r[:, rank:])
        self._projections = right.T @ q[:, :rank]
        self._columns = columns

    def whitening(self) -> Floats:
        """Rows B of coefficients whose combinations are orthonormal: BᵀB = G⁻¹ at full rank."""
        basis = np.zeros((self.rank, self._columns))
        inverse = linalg.solve_triangular(self._triangle, np.eye(self.rank))
        basis[:, self._order[: self.rank]] = inverse.T
        return basis

    def least_squares(self, l2: Floats) -> Floats:
        """For each target, the minimiser of least Σ l2·β²."""
        basic = linalg.solve_triangular(self._triangle, self._projections.T)
        coefs = np.zeros((self._columns, basic.shape[1]))
        if self.rank:
            expansion, mixing, order = self._least_norm(l2)
            dependent = expansion[self.rank :] @ linalg.solve_triangular(
                mixing, basic[order], lower=True
            )
            # Whatever the rounding in the dependent part, this keeps the fit itself exact.
            coefs[self._order] = np.vstack([basic - self._dependence @ dependent, dependent])
        return np.ascontiguousarray(coefs.T)

    def spectrum(self, l2: Floats) -> Spectrum:
        free = np.count_nonzero(l2 == 0)
        l2 = np.where(l2 > 0, l2, _NEGLIGIBLE * l2[l2 > 0].min(initial=1))
        basis = np.zeros((self.rank, self._columns))
        if not self.rank:
            return Spectrum(np.empty(0), self._projections, lambda weights: weights @ basis)
        expansion, mixing, order = self._least_norm(l2)
        left, singular, right = _svd(self._triangle[:, order] @ mixing, graded=bool(np.ptp(l2)))
        basis[:, self._order] = (expansion @ (right / singular)).T
        with np.errstate(over="ignore"):
            eigenvalues = singular**2
        if free:
            eigenvalues[eigenvalues * l2.min() > np.sqrt(_NEGLIGIBLE) * 1e-6] = np.inf
        return Spectrum(eigenvalues, self._projections @ left, lambda weights: weights @ basis)

    def _least_norm(self, l2: Floats) -> tuple[Floats, Floats, np.ndarray]:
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


def _svd(matrix: Floats, graded: bool) -> tuple[Floats, Floats, Floats]:
    """U, s and V. Jacobi's method is slower, but accurate whatever the columns' scales."""
    if not graded:
        left, singular, right = linalg.svd(matrix, lapack_driver="gesvd")
        return left, singular, right.T
    singular, left, right, scales, _, _ = linalg.lapack.dgejsv(matrix, joba=0, jobr=0, jobp=0)
    return left, singular * (scales[0] / scales[1]), right


def _root(equations: NormalEquations) -> tuple[Floats, Floats]:
    """R and z with RᵀR = G and Rᵀz = c: from the rows, or from G where only moments are kept."""
    data = equations.data
    if data.blocks is None:
        values, vectors = significant_eigenpairs(equations.gram.matrix())
        roots = np.sqrt(values)[:, None]
        return vectors * roots, vectors @ equations.linear.T / roots
    factor = partial(_factor_rows, equations.scaling, equations.target_scaling, equations.intercept)
    triangle, weight = data.blocks.reduce(factor, partial(_stack, 1 + data.columns))
    # The first row is the intercept's, which takes up any rounding error in the centring.
    triangle = triangle[int(equations.intercept) :, 1:] / np.sqrt(weight)
    return triangle[:, : data.columns], triangle[:, data.columns :]


def _factor_rows(
    scaling: Scaling, target_scaling: Scaling, intercept: bool, sample: Sample
) -> tuple[Floats, float]:
    """The triangle of √w [1 Z y], and Σw."""
    rows, columns = sample.matrix.shape
    width = 1 + columns + sample.targets.shape[1]
    step, weights = max(4 * columns, _PANEL_VALUES // width, 1), sample.row_weights()

    def factor(part: slice) -> tuple[Floats, float]:
        result = np.empty((0, width)), 0.0
        for start in range(part.start, part.stop, step):
            checkpoint()
            chunk = slice(start, min(start + step, part.stop))
            panel = np.empty((len(weights[chunk]), width))
            panel[:, 0] = intercept
            panel[:, 1 : 1 + columns] = scaling.apply_centring(sample.matrix.dense_rows(chunk))
            panel[:, 1 + columns :] = target_scaling.apply_centring(sample.targets[chunk])
            panel *= np.sqrt(weights[chunk, None])
            panel[:, 1 : 1 + columns] *= scaling.inverse
            result = _stack(1 + columns, result, (panel, weights[chunk].sum()))
        return result

    first, *rest = parallel_map(factor, split_evenly(rows, min(thread_count(), rows // step)))
    for part in rest:
        first = _stack(1 + columns, first, part)
    return first


def _stack(
    most_rows: int, first: tuple[Floats, float], second: tuple[Floats, float]
) -> tuple[Floats, float]:
    stacked = np.vstack([first[0], second[0]])
    return np.asarray(np.linalg.qr(stacked, mode="r"))[:most_rows], first[1] + second[1]
