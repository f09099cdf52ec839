"""Ridge and least squares on sparse X, by iterating on the system of its rows or of its columns.

The rows' is (A + lam·I)u = √W y with A = √W Z D⁻¹ Zᵀ √W, as in `ridge`. On wide data it has fewer
unknowns, and scaling by its diagonal evens out long and short rows without changing the answer.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design.gram import ImplicitGram
from riata.design.matrix import Matrix
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.lines import Lines
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.problem import Quadratic
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, strict_kernel
from riata.support.native import LANES
from riata.support.threads import parallel_map

_SOLVE_WORK = 200  # operations for each stored value, in a typical solve
# Lams that are quicker to iterate on one by one than in lanes.
FEW_LAMS = 3
# A penalty this many times the tolerance settles the directions in which X does not vary.
_FELT = 1e3
# The columns can then be scaled by their diagonal, which can save nine iterations in ten. So their
# tolerance is lowered until the penalty is this many times it, or to the second figure.
_WELL_FELT, _FINEST = 1e5, 1e-14


class _Side(NamedTuple):
    """The `Hessian` P·R L D Lᵀ R·P + lift·ccᵀ, where the rows of L are the lines.

    P = I − ccᵀ if `projected`, and otherwise I.
    """

    starts: Indices
    places: NDArray[Any]
    values: Floats
    inner: Floats  # D
    outer: Floats  # R
    centre: Floats  # c
    projected: bool
    lift: float
    preconditioner: Floats
    rows: Matrix | None  # L, if its lines are the rows of X

    @property
    def product_cost(self) -> float:
        return float(len(self.values))

    def product(self, vectors: Floats) -> Floats:
        if self.rows is None or len(vectors) == 1:
            return _product(*self[:-2], vectors)
        along = (vectors @ self.centre)[:, None] * self.centre
        sums = self.rows.correlate((vectors - along) * self.outer)
        sums *= self.inner
        out = self.rows.times(sums) * self.outer
        return np.asarray(out + self.lift * along - (out @ self.centre)[:, None] * self.centre)

    def diagonal(self) -> Floats:
        return self.preconditioner

    def matrix(self) -> Floats:
        return self.product(np.eye(len(self.outer)))


def iterate_sparse(
    equations: NormalEquations, l2: Floats, lams: Floats, tolerance: float, most_iterations: int
) -> Floats | None:
    """(lams, targets, columns), or None if that many iterations do not get there.

    Every l2 is positive. At lam = 0 the answer is the one of least Σ l2·β².
    """
    gram, sample = equations.gram, equations.data.sample
    assert isinstance(gram, ImplicitGram)
    assert sample is not None
    design, roots = gram.design, np.sqrt(gram.weights)
    ridge_size = float(lams.min() * l2.min())
    if len(roots) >= len(l2) and ridge_size > _FELT * _FINEST:
        tolerance = min(tolerance, max(ridge_size / _WELL_FELT, _FINEST))
    felt = ridge_size > _FELT * tolerance
    by_rows = len(roots) < len(l2) and (felt or not _has_repeated_rows(gram))
    starts, places, values = Lines.of([design.matrix], by_rows)
    assert places is not None
    if by_rows:
        inner = design.inverse**2 / l2
        diagonal = gram.weights * _row_squares(starts, places, values, inner, design.mean)
        # Centring leaves A null along √w, where it is raised to a typical size.
        terms = inner, roots, roots * equations.intercept, True, float(diagonal.mean())
        right = equations.target_scaling.apply_centring(sample.targets).T * roots
    else:
        # From zero, and preconditioned by l2, conjugate gradients keep to the least norm.
        diagonal = gram.diagonal() if felt else l2 / l2.mean()
        terms = gram.weights, design.inverse, design.mean * design.inverse, False, -1.0
        right = equations.linear
    side = _Side(starts, places, values, *terms, diagonal, design.matrix if by_rows else None)
    free = np.full(len(diagonal), np.inf)
    ridge = ElasticNet(np.zeros(len(free)), np.ones(len(free)) if by_rows else l2, -free, free)
    solutions = np.zeros((len(lams), *right.shape))

    # A pull is a unit vector's product with the rows' residual, so it is typically as large as
    # one of its entries. The caller's certificate has the last word.
    def iterate(place: tuple[int, ...]) -> bool:
        (k, target), together = place, min(width, len(lams) - place[0] * width)
        some, spread = (
            slice(k * width, k * width + together),
            equations.target_scaling.spread[target],
        )
        own = np.ascontiguousarray(solutions[some, target])
        goal = lams[some], np.full(together, tolerance), most_iterations
        solved = conjugate_gradients(
            Quadratic(side, right[target, None], ridge, spread), *goal, own
        )
        solutions[some, target] = own
        return solved[1]

    width = 2 * LANES if len(lams) > FEW_LAMS else 1
    places_of_work = np.ndindex(-(-len(lams) // width), len(right))
    if not all(
        parallel_map(iterate, places_of_work, _SOLVE_WORK * len(lams) * len(right) * len(values))
    ):
        return None
    if not by_rows:
        return solutions
    coefs = design.correlate(solutions.reshape(-1, len(roots)) * roots) / l2
    return coefs.reshape(len(lams), len(right), -1)


def _has_repeated_rows(gram: ImplicitGram) -> bool:
    """With two targets for one row, the rows' system has no solution at lam = 0."""
    marks = gram.design.matrix.times(np.sqrt(np.arange(2.0, len(gram.design.mean) + 2))[None])[0]
    return not (np.diff(np.sort(marks)).all() and marks.all())


@kernel
def _row_squares(
    starts: Indices, places: NDArray[Any], values: Floats, scales: Floats, means: Floats
) -> Floats:
    """Σⱼ scalesⱼ·(xᵢⱼ − meansⱼ)² for each row, and no less than its rounding error."""
    squares, empty = np.empty(len(starts) - 1), 0.0
    for j in range(len(means)):
        empty += scales[j] * means[j] * means[j]
    for i in range(len(squares)):
        total = empty
        for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            j, value = places[entry], values[entry]
            total += scales[j] * value * (value - 2 * means[j])
        squares[i] = max(total, 1e-12 * empty)
    return squares


@strict_kernel  # Sums in vector registers would need gathers, which are slower.
def _product(
    starts: Indices,
    places: NDArray[Any],
    values: Floats,
    inner: Floats,
    outer: Floats,
    centre: Floats,
    projected: bool,
    lift: float,
    vectors: Floats,
) -> Floats:
    out = np.empty(vectors.shape)
    for k in range(len(vectors)):
        vector, sums, along, overlap = vectors[k], np.zeros(len(inner)), 0.0, 0.0
        for i in range(len(outer)):
            along += centre[i] * vector[i]
        for i in range(len(outer)):
            share = outer[i] * (vector[i] - projected * along * centre[i])
            for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                sums[places[entry]] += share * values[entry]
        for j in range(len(inner)):
            sums[j] *= inner[j]
        for i in range(len(outer)):
            one = other = 0.0  # Two sums need not wait for each other.
            for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                one, other = other + values[entry] * sums[places[entry]], one
            out[k, i] = outer[i] * (one + other)
            overlap += centre[i] * out[k, i]
        for i in range(len(outer)):
            out[k, i] += (lift * along - projected * overlap) * centre[i]
    return out
