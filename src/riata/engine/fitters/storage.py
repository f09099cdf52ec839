"""An array that is mostly zeros, as indicators and word counts are, stored without them."""

from dataclasses import replace

import numpy as np

from riata.design import Dataset, LocalBlocks, as_matrix
from riata.design.dense.matrix import DenseMatrix
from riata.engine.options import SolveOptions
from riata.solvers.quadratic.batches import ALWAYS_FACTORED
from riata.support.arrays import Floats

# Below this share of other values, sparse methods are several times as fast; near twice as many,
# they are level. The copy is not made of more values than this (200 MB, by row and by column).
_MOST_DENSITY, _MOST_VALUES = 0.1, 2**23
# Rows that tell the density, and lams that repay the copy. With an L1 term, even one may.
_SAMPLED_ROWS, _FEWEST_LAMS = 256, 4


def sparse_if_quicker(data: Dataset, options: SolveOptions, lams: Floats | None) -> Dataset:
    """For a likelihood, which passes over X many times for each lam."""
    long = lams is None or ((len(lams) >= _FEWEST_LAMS or options.l1_ratio > 0) and lams.min() > 0)
    usual = options.solver == "auto" and options.loss.is_smooth and not options.is_grouped
    if not (long and usual and data.columns > ALWAYS_FACTORED) or (sample := data.sample) is None:
        return data
    matrix = sample.matrix
    if not isinstance(matrix, DenseMatrix) or matrix.columns is not None or matrix.shifts:
        return data
    some = (array := matrix.array)[:: len(matrix.array) // _SAMPLED_ROWS + 1]
    if np.count_nonzero(some) > min(_MOST_DENSITY, _MOST_VALUES / matrix.stored) * some.size:
        return data

    from scipy import sparse  # Dense fits never need it.

    places = np.nonzero(array != 0)  # Quicker than SciPy's own search, and for any type.
    stored = sparse.csr_array((array[places].astype(np.float64), places), array.shape)
    return replace(data, blocks=LocalBlocks([replace(sample, matrix=as_matrix(stored))]))
