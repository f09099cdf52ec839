"""Whether squared loss is fitted from the whole Gram matrix, or from X's columns."""

from riata.design import Dataset
from riata.engine.options import SolveOptions
from riata.solvers.quadratic.batches import MOST_FACTORED

# A Gram matrix of fewer operations than this (about 0.5 ms) beats any screening.
_TRIVIAL_GRAM = 2e7
# A few lams take about six passes over X, which is the price of a Gram matrix this wide.
_GRAM_COLUMNS_FOR_FEW_LAMS = 400
# A path's passes and working sets cost as much as one this wide, if most columns can be active.
_GRAM_COLUMNS_IF_SQUARE, _SQUARE = 1400, 1.5


def prefers_moments(data: Dataset, options: SolveOptions, lams: int) -> bool:
    """Whether to form the whole Gram matrix, rather than work with X's columns."""
    sample, rows, columns = data.sample, data.rows, data.columns
    if sample is None or data.has_quick_moments:
        return True
    smooth = options.l1_ratio == 0
    if (rows + 30) * columns**2 <= _TRIVIAL_GRAM:
        return columns <= rows or (not smooth and (lams > 1 or columns <= 100))
    if sample.matrix.stored < rows * columns / 4 or columns > MOST_FACTORED:
        return False
    if lams * data.outputs > 10 or smooth:
        square = columns <= min(_SQUARE * rows, _GRAM_COLUMNS_IF_SQUARE)
        return columns < rows or (not smooth and (square or 40 * data.outputs > columns))
    return columns < min(rows, _GRAM_COLUMNS_FOR_FEW_LAMS)
