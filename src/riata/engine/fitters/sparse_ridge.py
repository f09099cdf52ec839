"""Ridge on wide, sparse data under a likelihood, by iterating in the span of the rows."""

from collections.abc import Callable

import numpy as np

from riata.design import Dataset
from riata.design.matrix import is_sparse
from riata.engine.fits import PathArrays
from riata.engine.fitters.likelihood import LikelihoodFitter
from riata.engine.options import SolveOptions
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.newton.row_space import RowSpace
from riata.support.arrays import Floats
from riata.support.native import LANES
from riata.support.threads import parallel_map

# With no more columns than this, the usual fitter can also finish fits that are nearly separated.
_FEW_COLUMNS = 2000
# For each lam and stored value, over some twenty products.
_OPERATIONS = 200
# As there: without a threshold, the certificate is measured against a far coarser scale.
_MARGIN = 0.05


class SparseRidgeFitter(LikelihoodFitter):
    @staticmethod
    def suits(data: Dataset, options: SolveOptions) -> bool:
        loss, sample = options.loss, data.sample
        return (
            options.l1_ratio == 0
            and sample is not None
            and is_sparse(sample.matrix)
            and data.columns > max(2 * data.rows, _FEW_COLUMNS)
            and data.outputs == 1
            and loss.is_likelihood
            and loss.sums_over_rows
            and options.solver == "auto"
            and not options.bounded
            and bool(options.by_column.penalty_weights.all())
        )

    def fit(self, lams: Floats) -> PathArrays:
        """Where the rows overlap too much, by the usual steps after all."""
        if lams[-1] > 0 and isinstance(self.penalty, ElasticNet):
            fits = self._in_rows(lams, self.penalty.l2)
            if fits is not None and fits.violations.max() <= self._options.tol:
                return fits
        return super().fit(lams)

    def _in_rows(self, lams: Floats, l2: Floats) -> PathArrays | None:
        from riata.design.sparse.matrix import SparseMatrix  # It loads SciPy's sparse.

        likelihood = self._problem.likelihood
        rows = likelihood.only_block
        design = rows.whole.design
        matrix, scales = design.matrix, design.inverse**2 / l2
        assert isinstance(matrix, SparseMatrix)
        by_row, centres = matrix.by_row, design.mean * scales
        diagonal = by_row.power(2) @ scales - by_row @ (2 * centres) + centres @ design.mean
        diagonal = np.maximum(diagonal, 1e-9 * diagonal.max() + 1e-300)
        turned, goal = SparseMatrix(by_row.T), _MARGIN * self._options.tol * self.target_spread

        def product(count: int) -> Callable[[Floats], Floats]:
            plain = np.zeros(len(diagonal)), np.ones(len(diagonal))
            fused = turned.normal_operator(*plain, np.broadcast_to(scales, (count, len(scales))))
            return fused or (lambda vectors: matrix.times(matrix.correlate(vectors) * scales))

        def solve(own: Floats) -> tuple[Floats, Floats] | None:
            intercept = self._options.intercept
            space = RowSpace(likelihood.loss, rows, product(len(own)), diagonal, intercept)
            with np.errstate(all="ignore"):  # A failure shows in the certificate.
                return space.solve(own, self._intercepts[0], goal)

        batches = np.split(lams, range(len(lams) % LANES or LANES, len(lams), LANES))
        found = parallel_map(solve, batches, _OPERATIONS * len(lams) * matrix.stored)
        if not all(found):
            return None
        multipliers, intercepts = map(np.concatenate, zip(*filter(None, found), strict=True))
        slopes = matrix.correlate(multipliers) * scales
        centred = intercepts + slopes @ design.mean
        points = self._measured(lams, (slopes * self.scaling.spread)[:, None], centred[:, None])
        return self._in_callers_units(self._until_saturated(points))
