"""The optimality conditions, in standardized units.

Here and in the solvers, `pull` is minus the gradient of the loss: Zᵀ W (y − prediction).
"""

import numpy as np

from riata.support.arrays import EPSILON, Floats
from riata.support.compiled import kernel, subroutine

# A threshold below this share of the target's spread no longer sharpens the certificate.
THRESHOLD_FLOOR = 1e-6
# The error of a pull, in ε of its terms. Against long double, tools/stress.py sees no more.
_ROUNDINGS = 2.0


@subroutine
def breach(pull: float, coef: float, threshold: float, lower: float, upper: float) -> float:
    """How steeply J falls along one coefficient, signed by the direction; 0 at an optimum.

    `pull` includes the ridge term, and `threshold` is lam·l1.
    """
    rising = pull - (threshold if coef >= 0 else -threshold)
    falling = pull + (threshold if coef <= 0 else -threshold)
    rising = rising if (rising > 0) & (coef < upper) else 0.0
    falling = falling if (falling < 0) & (coef > lower) else 0.0
    return rising + falling


@subroutine
def violation_scale(threshold: float, target_spread: float) -> float:
    """What a breach is divided by, so that the certificate does not depend on units."""
    return max(threshold, THRESHOLD_FLOOR * target_spread) if threshold > 0 else target_spread


@kernel
def with_rounding(
    violations: Floats, lams: Floats, coefs: Floats, l1: Floats, columns: Floats, spreads: Floats
) -> Floats:
    """Add what rounding may have hidden from the violations of (lams, outputs, columns).

    A pull is the difference of terms as large as σ_y and Σ|β|. Each is rounded, as is
    every β on its way to the caller's units, so the pull is known only to a few ε of their sum.
    `columns` are the spreads of X: the pull on a constant column is exactly 0.
    """
    least, unthresholded = np.inf, False
    for j in range(len(l1)):
        if columns[j] > 0:
            least = min(least, l1[j]) if l1[j] > 0 else least
            unthresholded |= l1[j] == 0
    result = np.empty(len(lams))
    for k in range(len(lams)):
        hidden = 0.0
        for output, spread in enumerate(spreads):
            size = 0.0
            for j in range(coefs.shape[2]):
                size += abs(coefs[k, output, j])
            scale = violation_scale(lams[k] * least if least < np.inf else 0.0, spread)
            scale = min(scale, spread) if unthresholded else scale
            if scale > 0 and (unthresholded or least < np.inf):
                hidden = max(hidden, _ROUNDINGS * EPSILON * (spread + size) / scale)
        result[k] = violations[k] + hidden
    return result
