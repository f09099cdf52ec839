"""Least squares on many sets of columns, of which neighbours share most.

The columns that all the sets have are eliminated once. That leaves a smaller problem of the same
kind, its Schur complement, for each half of the sets. In all it costs a few factors of the largest.
"""

import numpy as np
from scipy import linalg

from riata.support.arrays import Floats, Mask
from riata.support.threads import checkpoint

# A column that the others explain but for this share of its square needs a more careful method.
_LEAST_PIVOT = 1e-4


def overlapping_least_squares(gram: Floats, linear: Floats, used: Mask) -> Floats:
    """Solve G_AA·β = c_A for each row A of `used`, and each row c of `linear`.

    G has a diagonal of ones. The result is (sets, targets, columns), and NaN for a set whose
    columns are nearly dependent.
    """
    checkpoint()
    shared = used.all(axis=0)
    first, rest = np.flatnonzero(shared), np.flatnonzero(used.any(axis=0) & ~shared)
    coefs = np.zeros((len(used), *linear.shape))
    rows = gram[first]
    try:
        factor = np.asarray(np.linalg.cholesky(rows[:, first]), dtype=np.float64)
    except np.linalg.LinAlgError:
        return coefs + np.nan
    if (factor.diagonal() ** 2 < _LEAST_PIVOT).any():
        return coefs + np.nan
    across, own = _solved(factor, rows[:, rest]), _solved(factor, linear.T[first]).T
    aims = np.broadcast_to(own, (len(used), *own.shape))
    if len(rest):
        left = gram[np.ix_(rest, rest)] - across.T @ across, linear[:, rest] - own @ across
        halves = np.array_split(used[:, rest], 2)
        found = np.concatenate([overlapping_least_squares(*left, half) for half in halves])
        coefs[..., rest] = found
        aims = own - (found.reshape(-1, len(rest)) @ across.T).reshape(aims.shape)
    flat = aims.reshape(len(used) * len(linear), len(first))
    coefs[..., first] = _solved(factor, flat.T, transposed=True).T.reshape(aims.shape)
    return coefs


def _solved(factor: Floats, right: Floats, transposed: bool = False) -> Floats:
    if not right.size:
        return right
    return np.asarray(
        linalg.solve_triangular(
            factor, right, trans=int(transposed), lower=True, check_finite=False
        )
    )
