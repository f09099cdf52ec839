"""A small matrix that stands in for the weighted rows, with none of a Gram matrix's lost digits."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design import Sample, Scaling
from riata.objective.normal_equations import NormalEquations
from riata.solvers.direct.ridge import significant_eigenpairs
from riata.support.arrays import EPSILON, Floats
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Values factored at a time, unless the columns ask for more.
_PANEL_VALUES = 2**18
# With this many rows to a column, it is worth trying to spare their factorization. That succeeds
# if the Gram matrix is this well-conditioned apart from directions in which the rows, too, vanish.
_TALL, _CLEAR_CONDITION, _VANISHING = 8, 1e6, 1e-12
# Above the error of a root taken from the Gram matrix, and below any singular value that it keeps.
_GRAM_NOISE = 1e-9


class Root(NamedTuple):
    """R and z with RᵀR = G and Rᵀz = c."""

    matrix: Floats
    right: Floats
    noise: Floats  # what each column can be off by, in units of its spread
    most_rank: int

    @classmethod
    def of(cls, equations: NormalEquations) -> "Root":
        if (found := _from_gram(equations)) is not None:
            return cls(*found, np.full(equations.data.columns, _GRAM_NOISE), equations.row_rank)
        matrix, right = _from_rows(equations)
        # From the factorization, and from having been rounded at the size of an offset.
        offset = np.minimum(4 * np.abs(equations.scaling.centre) * equations.scaling.inverse, 1e8)
        steps = 20 + 2 * min(matrix.shape) + np.sqrt(equations.data.rows) / 4
        return cls(matrix, right, EPSILON * (steps + offset), equations.row_rank)


def _from_gram(equations: NormalEquations) -> tuple[Floats, Floats] | None:
    """Where only moments are kept, or columns are plainly dependent, as one-hot ones are."""
    data = equations.data
    if data.blocks is not None and data.rows < max(_TALL * data.columns, 1000):
        return None
    values, vectors = significant_eigenpairs(equations.gram.matrix())
    if data.blocks is not None and len(values):
        if values[-1] > _CLEAR_CONDITION * values[0]:
            return None
        # A random direction among those dropped shows any that the rows do not lack.
        probe = np.random.default_rng(0).standard_normal(data.columns)
        probe -= vectors @ probe @ vectors
        square, weight = data.blocks.reduce(
            partial(_length, equations.scaling, probe), operator.add
        )
        if square > _VANISHING**2 * weight * data.columns:
            return None
    roots = np.sqrt(values)[:, None]
    return vectors * roots, vectors @ equations.linear.T / roots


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
