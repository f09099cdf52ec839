"""A small matrix that stands in for the weighted rows, with none of a Gram matrix's lost digits."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from riata.design import Sample, Scaling
from riata.objective.normal_equations import NormalEquations
from riata.solvers.direct.ridge import significant_eigenpairs
from riata.support.arrays import EPSILON, Floats, Indices
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Values factored at a time, unless the columns ask for more.
_PANEL_VALUES = 2**18
# With this many rows, it is worth trying to spare their factorization. That succeeds if the Gram
# matrix is this well-conditioned apart from directions in which the rows, too, vanish.
_MANY_ROWS, _CLEAR_CONDITION, _VANISHING = 1000, 1e6, 1e-12
# Above the error of a root taken from the Gram matrix, and below any singular value that it keeps.
_GRAM_NOISE = 1e-9
_POWER_STEPS = 4  # which tell a condition number to within a small factor

_solve = partial(solve_triangular, check_finite=False)


class Root(NamedTuple):
    """R and z with RᵀR = G and Rᵀz = c."""

    matrix: Floats
    right: Floats
    noise: Floats  # what each column can be off by, in units of its spread
    most_rank: int
    order: Indices | None = None  # in which the columns form a triangle of full rank, if they do
    condition: float = np.inf  # of the Gram matrix of that triangle's columns

    @classmethod
    def of(cls, equations: NormalEquations) -> "Root":
        if (found := cls.from_gram(equations)) is not None:
            return found
        if equations.data.blocks is None:  # Only moments are kept.
            values, vectors = significant_eigenpairs(equations.gram.matrix())
            roots, noise = np.sqrt(values)[:, None], np.full(equations.data.columns, _GRAM_NOISE)
            right = vectors @ equations.linear.T / roots
            return cls(vectors * roots, right, noise, equations.row_rank)
        matrix, right = _from_rows(equations)
        # From the factorization, and from having been rounded at the size of an offset.
        offset = np.minimum(4 * np.abs(equations.scaling.centre) * equations.scaling.inverse, 1e8)
        steps = 20 + 2 * min(matrix.shape) + np.sqrt(equations.data.rows) / 4
        return cls(matrix, right, EPSILON * (steps + offset), equations.row_rank)

    @classmethod
    def from_gram(cls, equations: NormalEquations) -> "Root | None":
        """A pivoted Cholesky factor, if any dependence is as plain as that of one-hot columns."""
        data = equations.data
        if data.blocks is None or data.rows < max(data.columns, _MANY_ROWS):
            return None
        factor, pivots, rank, _ = lapack.dpstrf(equations.gram.matrix().T, tol=_GRAM_NOISE, lower=1)
        if not 0 < rank <= equations.row_rank:
            return None
        order, rows = pivots.astype(np.intp) - 1, np.triu(factor.T[:rank])
        triangle, rest = np.ascontiguousarray(rows[:, :rank]), rows[:, rank:]
        random = np.random.default_rng(0)
        if (condition := _condition(triangle, random.standard_normal(rank))) > _CLEAR_CONDITION:
            return None
        if rank < data.columns:
            # A random direction among those dropped shows any that the rows do not lack.
            probe, shares = np.empty(data.columns), random.standard_normal(data.columns - rank)
            probe[order] = np.append(-_solve(triangle, rest @ shares), shares)
            length = partial(_length, equations.scaling, probe)
            square, weight = data.blocks.reduce(length, operator.add)
            if square > _VANISHING**2 * weight * (probe @ probe):
                return None
        right = _solve(triangle, equations.linear.T[order[:rank]], trans="T")
        matrix, noise = rows.take(np.argsort(order), axis=1), np.full(data.columns, _GRAM_NOISE)
        return cls(matrix, right, noise, equations.row_rank, order, condition)


def _condition(triangle: Floats, start: Floats) -> float:
    """Of RᵀR, by power iteration on it and on its inverse."""
    large = small = start
    for _ in range(_POWER_STEPS):
        large = triangle @ (large / np.linalg.norm(large)) @ triangle
        small = _solve(triangle, _solve(triangle, small / np.linalg.norm(small), trans="T"))
    return float(np.linalg.norm(large) * np.linalg.norm(small))


def _length(scaling: Scaling, direction: Floats, sample: Sample) -> Floats:
    weights = sample.row_weights()
    values = scaling.apply(sample.matrix).times(direction[None])[0]
    return np.array([values * weights @ values, weights.sum()])


def _from_rows(equations: NormalEquations) -> tuple[Floats, Floats]:
    data = equations.data
    assert data.blocks is not None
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
