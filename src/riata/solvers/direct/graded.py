"""Singular values and vectors of a square matrix whose columns have very unlike scales.

Each function gives U, s and V, with the small values as accurate as the large.
"""

import numpy as np
from scipy.linalg import lapack

from riata.support.arrays import Floats
from riata.support.threads import interruptibly, parallel_map

Singular = tuple[Floats, Floats, Floats]

# `graded_svd` loses as many digits as the singular values span: at most this, of sixteen.
_WIDEST_RANGE = 1e7
# With fewer columns, Jacobi's method takes a few milliseconds.
_FEWEST_COLUMNS = 100


def jacobi_svd(matrix: Floats) -> Singular:
    """For any scales, in about twenty times the time of an eigendecomposition."""
    singular, left, right, scales, _, _ = lapack.dgejsv(matrix, joba=0, jobr=0, jobp=0)
    return left, singular * (scales[0] / scales[1]), right


def graded_svd(matrix: Floats, inverse: Floats) -> Singular | None:
    """For F that is well-conditioned apart from its scales; None if they are too far apart.

    FFᵀ tells apart the vectors of large values, and its inverse those of small ones. Their scaled
    difference has the same eigenvectors U, and its eigenvalues s²/a − 1/(bs²) rise with s, so that
    one eigendecomposition tells apart both.
    """
    scales, size = np.linalg.norm(matrix, axis=0), len(matrix)
    if size < _FEWEST_COLUMNS or scales.max() > _WIDEST_RANGE * scales.min():
        return None
    factors = matrix / scales.max(), inverse.T * scales.min()
    large, small = parallel_map(lambda factor: factor @ factor.T, factors, size**3)
    large -= small
    left = interruptibly(lambda: np.linalg.eigh(large)[1], 5.0 * size**3)
    # V is both FᵀU/s and F⁻¹Us. Each entry is taken from the one that shrinks its error.
    forward, backward = parallel_map(lambda factor: factor @ left, (matrix.T, inverse), size**3)
    values = np.sqrt(np.einsum("jk,jk->k", forward, forward))
    forward /= values
    backward *= values
    return left, values, np.where(values > scales[:, None], forward, backward)
