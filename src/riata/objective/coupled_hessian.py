"""The Hessian of a loss whose rows are coupled, so that its curvature is known only by products.

That curvature is a diagonal less some M, and moving all scores together changes nothing.
"""

import numpy as np

from riata.design.affine import Affine
from riata.objective.losses.loss import RowCurvature
from riata.support.arrays import Floats
from riata.support.threads import checkpoint

# Columns are multiplied a few at a time: fewer on many rows, where their scores take much room.
_COLUMNS_AT_ONCE, _FEWER_AT_ONCE, _MANY_ROWS = 32, 8, 8192
# With no more coefficients than this, the exact Hessian costs no more than a probed one.
_FEW = 32
# With fewer rows than this for each, a probed one is too far off.
_ROWS_PER_COEFFICIENT = 40
# Combinations of probes with less than this share of the largest eigenvalue are rounding error.
_RESOLVED = 1e-8


def coupled_hessian(design: Affine, curvature: RowCurvature, rough_at: Floats | None) -> Floats:
    """Exact, unless it may be rough at the given scores, and probes are worth using."""
    rows, columns = design.design.matrix.shape
    worthwhile = _FEW <= columns < rows / _ROWS_PER_COEFFICIENT
    if worthwhile and rough_at is not None and (probes := curvature.probes(rough_at)) is not None:
        hessian = _probed(design, curvature, probes)
    else:
        hessian = _exact(design, curvature, columns + 1)
    hessian[-1] = hessian[:, -1] = 0
    return hessian


def _exact(design: Affine, curvature: RowCurvature, size: int) -> Floats:
    hessian, multiply = np.zeros((size, size)), curvature.product(design.weights)
    step = _COLUMNS_AT_ONCE if len(design.weights) < _MANY_ROWS else _FEWER_AT_ONCE
    for start in range(0, size - 1, step):
        checkpoint()
        some = np.arange(start, min(start + step, size - 1))
        hessian[some] = design.correlate(multiply(design.lines_of(some)))
    return np.asarray((hessian + hessian.T) / 2)


def _probed(design: Affine, curvature: RowCurvature, probes: Floats) -> Floats:
    """With MV(VᵀMV)⁺VᵀM for M (Nyström), which is no larger, and the same along the probes V."""
    own = curvature.diagonal()[0]
    common, weighted = curvature.product(design.weights)(probes.copy()), own * design.weights
    for line, probe in zip(common, probes, strict=True):
        np.subtract(weighted * probe, line, out=line)
    values, vectors = np.linalg.eigh(common @ probes.T)
    kept = values > _RESOLVED * values[-1]
    factor = (vectors[:, kept] / np.sqrt(values[kept])).T @ design.correlate(common)
    return np.asarray(design.cross(design, own) - factor.T @ factor)
