"""The optimality conditions, in standardized units.

Here and in the solvers, `pull` is minus the gradient of the loss: Zᵀ W (y − prediction).
"""

from riata.support.compiled import subroutine

# A threshold below this share of the target's spread no longer sharpens the certificate.
THRESHOLD_FLOOR = 1e-6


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
