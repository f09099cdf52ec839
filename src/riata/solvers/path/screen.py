"""A path's passes over wide, dense X through its sketch, with exact pulls wherever they matter."""

import numpy as np

from riata.design import Dataset
from riata.design.dense.matrix import DenseMatrix
from riata.design.dense.sketch import Sketch
from riata.design.gram import ImplicitGram
from riata.objective.normal_equations import NormalEquations
from riata.support.arrays import Floats, Indices

# Making a sketch takes about three passes, so a path should have twice as many batches of lams.
_FEWEST_LAMS = 48
# A smaller X stays in the cache, where a pass takes no longer than the further calls would.
_FEWEST_VALUES = 2**21
# The sketch's error is about √rows / 300 of a threshold. With many rows it clears few columns, and
# with few columns for each row, most are in the working set anyway.
_MOST_ROWS, _COLUMNS_FOR_EACH_ROW = 1000, 8
# A sketch is half of the quarter that a large X allows in further memory. The other half must hold
# the path's vectors and its working sets: these bytes for each column, and for each pair of rows.
_LARGE, _COLUMN_BYTES, _PAIR_BYTES = 2**24, 520, 60
# Gathering this share of the columns takes as long as a pass. A few such failures in a row end it.
_MOST_DOUBTFUL, _MOST_FAILURES = 0.1, 3


def sketch_if_quicker(data: Dataset, lams: int) -> Sketch | None:
    """For a lasso or elastic net at so many lams."""
    matrix = data.sample.matrix if data.sample else None
    if not (isinstance(matrix, DenseMatrix) and matrix.columns is None):
        return None
    rows, columns = matrix.shape
    suits = (
        lams * data.outputs >= _FEWEST_LAMS
        and matrix.stored >= _FEWEST_VALUES
        and rows <= min(_MOST_ROWS, columns / _COLUMNS_FOR_EACH_ROW)
        and not _LARGE < matrix.stored < _COLUMN_BYTES * columns + _PAIR_BYTES * rows**2
    )
    return Sketch.shared(matrix) if suits and matrix.array.flags.aligned else None


class Screen:
    """For one target, whose `thresholds` are those at lam = 1."""

    def __init__(
        self, sketch: Sketch, equations: NormalEquations, target: int, thresholds: Floats
    ) -> None:
        gram, sample, own = equations.gram, equations.data.sample, slice(target, target + 1)
        assert isinstance(gram, ImplicitGram)
        assert sample is not None
        centred = equations.target_scaling.take(own).apply_centring(sample.targets[:, own])
        self._weighted_target, self._linear = centred[:, 0] * gram.weights, equations.linear[target]
        self._sketch, self._design, self._centre = sketch, gram.design, equations.scaling.centre
        self._thresholds, self._failures = thresholds, 0

    def pulls(
        self, part: ImplicitGram, variables: Indices, coefs: Floats, lams: Floats
    ) -> Floats | None:
        """For coefficients on the columns of `part`; or None, if a pass over X is quicker.

        Pulls are exact on those columns and on any that might reach a threshold. The others are
        rough, but both they and the true ones are within it, so every breach is the true one.
        """
        if self._failures >= _MOST_FAILURES:
            return None
        design, totals = self._design, np.zeros(len(coefs))
        fitted = part.design.times(coefs, weights=part.weights)
        pulls, doubtful = self._sketch.screen(
            self._weighted_target - fitted, self._centre, design.inverse, lams, self._thresholds
        )
        doubtful[variables] = False
        others = np.flatnonzero(doubtful)
        if len(others) > _MOST_DOUBTFUL * len(doubtful):
            self._failures += 1
            return None
        self._failures = 0
        pulls[:, variables] = self._linear[variables] - part.design.correlate(fitted, totals)
        if len(others):
            exact = design.take_columns(others).correlate(fitted, totals)
            pulls[:, others] = self._linear[others] - exact
        return pulls
